// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "peer.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../util/fault.h"
#include "../util/observer.h"
#include "../util/seccomp.h"
#include <common/log.h>

bool shfi_is_dumpable(void)
{
	return prctl(PR_GET_DUMPABLE) == 1;
}

static void publish_info(struct shfi_peer *peer,
			 const struct shfi_liveness *liveness)
{
	peer->own_pid = getpid();
	peer->ours->liveness_fd = liveness->fd;
	peer->ours->identity = liveness->page->identity;
	peer->ours->identity_address = (uintptr_t)&liveness->page->identity;
	/* Release: pairs with try_process(), which then sees the rest of the peer info. */
	atomic_store_explicit(&peer->ours->pid, peer->own_pid,
			      memory_order_release);
}

void shfi_peer_open(struct shfi_peer *peer, int cmd_fd,
		    const struct shfi_accept_link_resp *offer,
		    struct shfi_peer_info sides[2],
		    const struct shfi_liveness *liveness)
{
	peer->route = offer->direct_route;
	peer->cmd_fd = cmd_fd;
	peer->pid = (pid_t)offer->peer_pid;
	peer->ours = &sides[offer->side];
	peer->theirs = &sides[offer->peer_side];
	peer->trust = SHFI_DISTRUSTED;
	if (peer->route == SHFI_DIRECT_NEVER)
		return;

	if (!shfi_is_dumpable()) {
		shfi_peer_distrust(peer, "this process is not dumpable");
	} else if (shfi_queues_packets) {
		shfi_peer_distrust(
			peer, "packets are captured, or have faults injected");
	} else if (shfi_observer) {
		shfi_peer_distrust(
			peer, "this process is checked, or has the worst case");
	} else if (peer->route == SHFI_DIRECT_BY_MAPPING) {
		/* The module makes every other check when a TID mapping is mapped. */
		peer->trust = SHFI_TRUSTED;
	} else if (liveness->page) {
		publish_info(peer, liveness);
		peer->trust = SHFI_UNTRIED;
	} else {
		shfi_peer_distrust(peer, "no descriptor was to be had");
	}
}

void shfi_peer_close(struct shfi_peer *peer)
{
	shfi_liveness_unwatch(peer->liveness);
	peer->liveness = NULL;
}

SHFI_COLD void shfi_peer_distrust(struct shfi_peer *peer, const char *why)
{
	shfi_info("no direct placement with process %d: %s", peer->pid, why);
	peer->trust = SHFI_DISTRUSTED;
	shfi_set_hint(&peer->ours->declines, true);
}

static bool calls_are_safe;

static void try_calls(void)
{
	calls_are_safe = shfi_survives_call(SYS_process_vm_readv) &&
			 shfi_survives_call(SYS_process_vm_writev);
}

int shfi_peer_find_identity(const struct shfi_peer *peer, uint64_t identity)
{
	uint64_t found = 0;
	struct iovec local = { &found, sizeof(found) };
	struct iovec remote = { (void *)(uintptr_t)peer->identity_address,
				sizeof(found) };

	if (process_vm_readv(peer->pid, &local, 1, &remote, 1, 0) < 0)
		return errno;
	return found == identity ? 0 : EFAULT;
}

/* Returns the reason why remote copies cannot be used with the peer, or NULL if they can. */
static const char *examine(struct shfi_peer *peer, pid_t its_own_pid)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint64_t identity = READ_ONCE(peer->theirs->identity);
	int err;

	/* Use only the back end's pid for the peer: the peer could publish any pid. */
	if (its_own_pid != peer->pid)
		return "it is in another PID namespace than the service";
	pthread_once(&once, try_calls);
	if (!calls_are_safe)
		return "a seccomp filter kills for process_vm_readv";
	peer->identity_address = READ_ONCE(peer->theirs->identity_address);
	err = shfi_peer_find_identity(peer, identity);
	if (err)
		return strerror(err);
	peer->liveness = shfi_liveness_watch(
		peer->pid, (int)READ_ONCE(peer->theirs->liveness_fd));
	if (!peer->liveness || peer->liveness->identity != identity)
		return "it cannot be seen in /proc";
	return NULL;
}

static void try_process(struct shfi_peer *peer)
{
	/* Acquire: pairs with publish_info(). Zero: the peer has not accepted the link yet. */
	pid_t pid = (pid_t)atomic_load_explicit(&peer->theirs->pid,
						memory_order_acquire);
	const char *obstacle;

	if (!pid)
		return;
	obstacle = examine(peer, pid);
	if (obstacle)
		shfi_peer_distrust(peer, obstacle);
	else
		/* Release: pairs with shfi_peer_is_trusted(). */
		atomic_store_explicit(&peer->trust, SHFI_TRUSTED,
				      memory_order_release);
}

SHFI_COLD bool shfi_peer_try(struct shfi_peer *peer)
{
	int saved_errno = errno;

	shfi_lock(&peer->lock);
	if (peer->trust == SHFI_UNTRIED && shfi_hint(&peer->theirs->declines))
		shfi_peer_distrust(peer, "it declines");
	if (peer->trust == SHFI_UNTRIED)
		SHFI_UNCANCELLED(try_process(peer));
	shfi_unlock(&peer->lock);
	errno = saved_errno;
	return peer->trust == SHFI_TRUSTED;
}
