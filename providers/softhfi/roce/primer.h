/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Hands bursts to the kernel, where possible in two steps. A third of a short send
 * goes on reading its addresses, finding the route and allocating a buffer. A connected
 * socket would save some of that, but hides its IPv4 ids. So while a poller waits, it
 * primes the socket: it begins an empty datagram with MSG_MORE, addressed like the
 * last ones. The next burst, if it is alike, only has to be appended.
 */
#ifndef SHFI_ROCE_PRIMER_H
#define SHFI_ROCE_PRIMER_H

#include "../transport/wire.h"
#include "burst.h"

/* Starts zeroed. */
struct shfi_primer {
	enum {
		SHFI_NO_GUESS,
		SHFI_SEEN_ONCE,
		SHFI_SEEN_TWICE,
		SHFI_PRIMED,
	} state;
	/* What the next burst is expected to have. */
	int fd;
	struct shfi_ip_route route;
	uint16_t segment; /* zero for a single packet */
};

/* Returns zero or a positive errno. @wire is for its counters. */
int shfi_primer_send(struct shfi_primer *primer, struct shfi_wire *wire, int fd,
		     const struct shfi_burst *burst);
/* For a caller with time to spare. */
void shfi_primer_prime(struct shfi_primer *primer);
/* A primed socket does not notice that its route has changed, so none is left for long. */
void shfi_primer_cancel(struct shfi_primer *primer);
/* @fd is being closed. The socket is not touched, as a parent may still be using it. */
void shfi_primer_forget(struct shfi_primer *primer, int fd);

#endif
