/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A link's doorbell: a socket to the peer. Unlike a shared eventfd, the peer
 * cannot make it block, and it hangs up when the peer is gone.
 */
#ifndef SHFI_SHM_DOORBELL_H
#define SHFI_SHM_DOORBELL_H

#include "../util/lock.h"

struct shfi_doorbell {
	int fd; /* -1 on an endpoint's link to itself */
	/* Threads ring after they drop the lane's lock; @fd waits for them. */
	atomic_uint ringers;
	atomic_bool halted; /* the peer broke the protocol */
};

void shfi_doorbell_open(struct shfi_doorbell *doorbell, int fd);
/* After every lane has been closed. */
void shfi_doorbell_close(struct shfi_doorbell *doorbell);

/* If the socket is full, the peer has yet to hear an earlier ring, which will do. */
void shfi_doorbell_send(int fd);

enum shfi_ringing {
	SHFI_RUNG, /* if at all */
	SHFI_HUNG_UP,
	SHFI_SENT_FDS, /* which no softhfi does */
};

enum shfi_ringing shfi_doorbell_read(int fd);
/* Hangs up, for every holder of the socket. No descriptor that the peer has sent makes this wait. */
void shfi_doorbell_drop(int fd);

#endif
