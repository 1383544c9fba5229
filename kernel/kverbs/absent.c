// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * What the provider's sources name, and the kernel's endpoint does without. Most of these are never
 * called, as its links have no direct placement and its keys are of one kind. But a peer can write any
 * packet, so each refuses in the way that its caller expects.
 */
#include <providers/softhfi/debug/tap.h>
#include <providers/softhfi/memory/pages.h>
#include <providers/softhfi/shm/lane.h>
#include <providers/softhfi/util/futex.h>

#include "endpoint.h"

/* Direct placement */

void shfi_peer_open(struct shfi_peer *peer, int cmd_fd,
		    const struct shfi_accept_link_resp *offer,
		    struct shfi_peer_info sides[2],
		    const struct shfi_liveness *liveness)
{
	peer->trust = SHFI_DISTRUSTED;
}

void shfi_peer_close(struct shfi_peer *peer)
{
}

void shfi_peer_distrust(struct shfi_peer *peer, const char *why)
{
}

void shfi_liveness_destroy(struct shfi_liveness *liveness)
{
}

enum shfi_placement shfi_tid_choose(struct shfi_tid *tid,
				    const struct shfi_qp *qp, uint32_t position)
{
	return SHFI_AS_PACKETS;
}

enum shfi_send_result shfi_tid_place(struct shfi_tid *tid,
				     const struct shfi_qp *qp,
				     const struct shfi_message *rest,
				     uint32_t *length)
{
	return SHFI_NO_TID;
}

enum shfi_send_result shfi_tid_place_plain(struct shfi_tid *tid,
					   const struct shfi_qp *qp,
					   const struct shfi_send_wqe *wqe)
{
	return SHFI_NO_TID;
}

bool shfi_tid_refer(struct shfi_tid *tid, const struct shfi_qp *qp,
		    const struct shfi_message *message,
		    struct shfi_reference *reference)
{
	return false;
}

bool shfi_tid_fetch(struct shfi_source *source, void *to, uint32_t offset,
		    uint32_t length, enum shfi_copy_mode mode)
{
	return false;
}

void shfi_tid_invite(struct shfi_tid *tid, const struct shfi_qp *qp,
		     const struct shfi_header *request)
{
}

void shfi_tid_help(struct shfi_tid *tid)
{
}

void shfi_tid_revoke(struct shfi_tid *tid, uint32_t qp_num)
{
}

void shfi_tid_cache_drop(struct shfi_tid *tid, uint32_t qp_num)
{
}

/* XRC */

struct shfi_qp *shfi_xrc_enter(struct shfi_channel *channel,
			       struct shfi_qp_slot *slot,
			       const struct shfi_header *request)
{
	return NULL;
}

void shfi_xrc_leave(struct shfi_qp *qp)
{
}

void shfi_xrc_sweep(struct shfi_channel *channel,
		    const struct shfi_xrc_srq *srq)
{
}

void shfi_xrc_forget(struct shfi_qp *qp)
{
}

/* A process's kinds of memory */

bool shfi_window_bind(const struct shfi_domain *domain, uint32_t key,
		      const struct shfi_bind *bind, shfi_quiesce_t *quiesce,
		      void *argument)
{
	return false;
}

bool shfi_window_invalidate(const struct shfi_domain *domain, uint32_t key)
{
	return false;
}

void *shfi_pages_reach(struct shfi_pages *pages, void *address, uint64_t length)
{
	return NULL;
}

bool shfi_persist(void *start, size_t length)
{
	return false;
}

/* With the module no peer sleeps on a futex, so the caller rings its doorbell. */
bool shfi_futex_wake(_Atomic uint32_t *word, bool is_shared)
{
	return false;
}

/* Captures, and the cuts between processes */

bool shfi_tap_is_wanted;

void shfi_tap(struct shfi_record record, const void *packet, size_t size)
{
}

void shfi_capture(struct shfi_channel *channel, const struct shfi_qp *qp,
		  const struct shfi_packet *packet, bool was_received)
{
}

void shfi_fault_page_add_qp(uint32_t qpn)
{
}

bool shfi_fault_page_cuts(uint32_t dest_qp)
{
	return false;
}
