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

	/* Serialises shfi_peer_try(). Nests inside a lane's lock. */
	struct shfi_lock lock;
	atomic_uint trust; /* enum shfi_trust */
	const struct shfi_liveness_page *liveness;
	uint64_t identity_address; /* of that page, in the peer's memory */
};

/* @peer must be zeroed, or have been closed. */
void shfi_peer_open(struct shfi_peer *peer, int cmd_fd,
		    const struct shfi_accept_link_resp *offer,
		    struct shfi_peer_info sides[2],
		    const struct shfi_liveness *liveness);
void shfi_peer_close(struct shfi_peer *peer);

bool shfi_peer_try(struct shfi_peer *peer);

/* Turns direct placement off for this link, in both directions, and logs @why. */
void shfi_peer_distrust(struct shfi_peer *peer, const char *why);

/* Examines the peer on first use, so only a program that needs it makes those system calls. */
static inline bool shfi_peer_is_trusted(struct shfi_peer *peer)
{
	/* Acquire: pairs with try_process(), so that @peer->liveness is visible. */
	enum shfi_trust trust =
		atomic_load_explicit(&peer->trust, memory_order_acquire);

	if (unlikely(trust == SHFI_UNTRIED))
		return shfi_peer_try(peer);
	return trust == SHFI_TRUSTED && !shfi_hint(&peer->theirs->declines);
}

/* Reads the identity in the peer's memory. Returns zero, an errno, or EFAULT if it differs. */
int shfi_peer_find_identity(const struct shfi_peer *peer, uint64_t identity);

/* Whether other processes of the same user may access this process's memory. */
bool shfi_is_dumpable(void);

/*
 * Call after withdrawing the permission that @basis names. Returns once no remote copy under that
 * permission can move a byte. Does not wait for a stopped peer to resume.
 */
void shfi_peer_await_copy(struct shfi_peer *peer,
			  struct shfi_remote_copy *remote_copy, uint32_t basis);

#endif
