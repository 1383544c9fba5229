// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* No call here goes through libc, which would let the thread be cancelled in it. */
#include "primer.h"

#include <errno.h>
#include <rdma/softhfi-udp.h>
#include <sys/syscall.h>
#include <unistd.h>

static long begin(const struct shfi_primer *primer, const void *bytes,
		  size_t size, int flags)
{
	struct iovec data = { (void *)bytes, size };
	struct shfi_udp_label label;
	struct msghdr message;

	shfi_label_write(&label, &primer->route, primer->segment);
	message = shfi_label_message(&label, &data);
	return syscall(SYS_sendmsg, primer->fd, &message, MSG_DONTWAIT | flags);
}

/* Whether it succeeds or fails, the socket is no longer primed. */
static long append(const struct shfi_primer *primer, const void *bytes,
		   size_t size)
{
	return syscall(SYS_sendto, primer->fd, bytes, size, MSG_DONTWAIT, NULL,
		       0);
}

int shfi_primer_send(struct shfi_primer *primer, struct shfi_wire *wire, int fd,
		     const struct shfi_burst *burst)
{
	uint16_t segment = burst->packets > 1 ? burst->segment : 0;
	bool expected =
		primer->state != SHFI_NO_GUESS && fd == primer->fd &&
		segment == primer->segment &&
		!memcmp(&burst->route, &primer->route, sizeof(burst->route));
	bool primed = expected && primer->state == SHFI_PRIMED;

	if (!expected) {
		shfi_primer_cancel(primer);
		primer->fd = fd;
		primer->route = burst->route;
		primer->segment = segment;
	}
	if (unlikely((primed ? append(primer, burst->data, burst->size) :
			       begin(primer, burst->data, burst->size, 0)) <
		     0)) {
		primer->state = SHFI_NO_GUESS;
		return errno;
	}
	primer->state = expected ? SHFI_SEEN_TWICE : SHFI_SEEN_ONCE;
	if (primed)
		shfi_count(wire, SHFI_COUNT_UDP_TX_PRIMED, burst->packets);
	return 0;
}

void shfi_primer_prime(struct shfi_primer *primer)
{
	if (primer->state == SHFI_SEEN_TWICE)
		primer->state = begin(primer, NULL, 0, MSG_MORE) ?
					SHFI_NO_GUESS :
					SHFI_PRIMED;
}

void shfi_primer_cancel(struct shfi_primer *primer)
{
	/* Linux discards a datagram that outgrows UDP, and never reads these bytes. */
	static uint8_t too_much[UINT16_MAX];

	if (primer->state != SHFI_PRIMED)
		return;
	append(primer, too_much, sizeof(too_much));
	primer->state = SHFI_SEEN_ONCE;
}

void shfi_primer_forget(struct shfi_primer *primer, int fd)
{
	if (primer->fd == fd)
		primer->state = SHFI_NO_GUESS;
}
