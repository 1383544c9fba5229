/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The process at the other end of a link: whether it is trusted, and its state. */
#ifndef SHFI_TID_PEER_H
#define SHFI_TID_PEER_H

#include "../util/lock.h"
#include "liveness.h"
#include "table.h"

enum shfi_trust {
	SHFI_UNTRIED,
	SHFI_TRUSTED,
	SHFI_DISTRUSTED,
};

struct shfi_peer {
	/* These change only while every lane of the link is closed. */
	enum shfi_direct_route route;
	int cmd_fd;
	pid_t pid, own_pid;
	struct shfi_peer_info *ours, *theirs;

	struct shfi_lock lock; /* for the first trial; inside a lane's */
	atomic_uint trust; /* enum shfi_trust */
	const struct shfi_liveness_page *liveness;
	uint64_t identity_address; /* where it has that page */
};

/* @peer is zeroed, or has been closed. */
void shfi_peer_open(struct shfi_peer *peer, int cmd_fd,
		    const struct shfi_accept_link_resp *offer,
		    struct shfi_peer_info sides[2],
		    const struct shfi_liveness *liveness);
void shfi_peer_close(struct shfi_peer *peer);

bool shfi_peer_try(struct shfi_peer *peer);

/* The peer may reach no more of us, nor we of it. */
void shfi_peer_distrust(struct shfi_peer *peer, const char *why);

/* The first call makes system calls, which a program that needs none never does. */
static inline bool shfi_peer_is_trusted(struct shfi_peer *peer)
{
	/* Acquire: pairs with shfi_peer_try(), for @life. */
	enum shfi_trust trust =
		atomic_load_explicit(&peer->trust, memory_order_acquire);

	if (unlikely(trust == SHFI_UNTRIED))
		return shfi_peer_try(peer);
	return trust == SHFI_TRUSTED && !shfi_hint(&peer->theirs->declines);
}

/* In the peer's address space. */
static inline void *shfi_peer_probe_byte(const struct shfi_peer *peer)
{
	return (char *)(uintptr_t)peer->identity_address +
	       offsetof(struct shfi_liveness_page, probe_byte);
}

/* Returns zero, an errno, or EFAULT if something else is where the peer had it. */
int shfi_peer_find_identity(const struct shfi_peer *peer, uint64_t identity);

/* Whether this process lets others of its user at its memory. */
bool shfi_is_dumpable(void);

/*
 * The leave for a visit on @basis has been ended. This returns once no such
 * visit can move a byte, and does not wait for a peer that is stopped.
 */
void shfi_peer_await_copy(struct shfi_peer *peer,
			  struct shfi_remote_copy *remote_copy, uint32_t basis);

#endif
