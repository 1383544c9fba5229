/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A link's doorbell: a socket to the peer. Unlike a shared eventfd, the peer
 * cannot make it block, and it hangs up when the peer is gone.
 */
#ifndef SHFI_SHM_DOORBELL_H
#define SHFI_SHM_DOORBELL_H

#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../transport/poll_set.h"
#include "../util/lock.h"

struct shfi_doorbell {
	int fd; /* -1 on an endpoint's link to itself */
	/* Threads ring after they drop the lane's lock; @fd waits for them. */
	atomic_uint ringers;
	atomic_bool halted; /* the peer broke the protocol */
};

/* With the lock of an open lane held. */
static inline void shfi_doorbell_hold(struct shfi_doorbell *doorbell)
{
	atomic_fetch_add_explicit(&doorbell->ringers, 1, memory_order_relaxed);
}

/* Ends the hold. A full socket is as good as a ring. */
static inline void shfi_doorbell_ring(struct shfi_doorbell *doorbell,
				      struct shfi_poll_set *watch)
{
	if (doorbell->fd < 0)
		shfi_watch_wake(watch);
	else
		SHFI_UNCANCELLED(
			send(doorbell->fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL));
	/* Release: pairs with shfi_doorbell_close(). */
	atomic_fetch_sub_explicit(&doorbell->ringers, 1, memory_order_release);
}

void shfi_doorbell_open(struct shfi_doorbell *doorbell, int fd);
/* After every lane has been closed. */
void shfi_doorbell_close(struct shfi_doorbell *doorbell);

enum shfi_ringing {
	SHFI_RUNG, /* if at all */
	SHFI_HUNG_UP,
	SHFI_SENT_FDS, /* which no softhfi does */
};

enum shfi_ringing shfi_hear_bell(int fd);
/* Hangs up, for every holder of the socket. Nothing that the peer has sent makes it wait. */
void shfi_close_bell(int fd);

#endif
