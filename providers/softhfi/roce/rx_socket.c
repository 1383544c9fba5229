// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "rx_socket.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "../debug/tap.h"
#include "../transport/codec.h"

/* What the kernel adds to each in a socket's buffer. */
#define DATAGRAM_OVERHEAD 1024

/* Returns the counter for what is wrong with it, or zero. */
static enum shfi_counter examine(struct shfi_receiver *receiver,
				 const uint8_t *bytes, size_t size,
				 uint16_t place)
{
	struct shfi_inbound *inbound = &receiver->current;
	int id;

	if (unlikely(size < SHFI_BTH_SIZE + SHFI_ICRC_SIZE))
		return SHFI_COUNT_UDP_MALFORMED;
	id = shfi_icrc_check(&receiver->memo, &inbound->route, bytes, size,
			     place);
	shfi_tap_udp(&inbound->route, MAX(id, 0), true, bytes, size);
	if (unlikely(id < 0))
		return SHFI_COUNT_UDP_CORRUPT;
	inbound->id = id;
	inbound->size = size;
	return shfi_codec_decode(bytes, size, &inbound->packet);
}

static void take_datagram(struct shfi_receiver *receiver,
			  const struct shfi_udp_control *label,
			  const uint8_t *bytes, size_t size)
{
	size_t segment = shfi_cmsg_read(label, &receiver->current.route) ?:
									   size;
	uint16_t place = 0;
	size_t at = 0;

	receiver->charge += 2 * size + DATAGRAM_OVERHEAD;
	shfi_count(receiver->wire, SHFI_COUNT_UDP_RX_BYTES, size);
	do {
		enum shfi_counter fault = examine(
			receiver, bytes + at, MIN(segment, size - at), place++);

		shfi_count(receiver->wire, SHFI_COUNT_UDP_RX_PACKETS, 1);
		if (unlikely(fault))
			shfi_count(receiver->wire, fault, 1);
		else
			receiver->deliver(receiver);
		at += segment;
	} while (at < size);
}

/* Not through libc, which would let the thread be cancelled here. */
static long receive(int fd, struct mmsghdr *messages, int most)
{
	long size;

	if (most > 1)
		return syscall(SYS_recvmmsg, fd, messages, most, MSG_DONTWAIT,
			       NULL);
	size = syscall(SYS_recvmsg, fd, &messages->msg_hdr, MSG_DONTWAIT);
	messages->msg_len = size;
	return size >= 0;
}

bool shfi_receiver_run(struct shfi_receiver *receiver, int fd)
{
	/* Asking for a second would delay one that has come alone. */
	int most = receiver->streaming ? SHFI_DATAGRAMS_AT_ONCE : 1;
	struct mmsghdr messages[SHFI_DATAGRAMS_AT_ONCE];
	struct iovec rooms[SHFI_DATAGRAMS_AT_ONCE];
	long count;

	for (int i = 0; i < most; i++) {
		struct shfi_udp_control *label = &receiver->labels[i];

		rooms[i] = (struct iovec){ receiver->buffers[i],
					   SHFI_DATAGRAM_ROOM };
		messages[i] = (struct mmsghdr){
			shfi_cmsg_message(shfi_cmsg_clear(label), &rooms[i]), 0
		};
	}
	count = receive(fd, messages, most);
	for (int i = 0; i < MIN(count, most); i++) {
		receiver->labels[i].control_size =
			messages[i].msg_hdr.msg_controllen;
		take_datagram(receiver, &receiver->labels[i],
			      receiver->buffers[i], messages[i].msg_len);
	}
	receiver->streaming = count > 0;
	return count > 0;
}
