/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A link is the shared memory between two endpoints, and a lane is a quarter of it: a ring each
 * way, with a TID table for each end. A lane is the channel of the QPs that use it.
 */
#ifndef SHFI_SHM_LANE_H
#define SHFI_SHM_LANE_H

#include "../debug/wrapper.h"
#include "doorbell.h"
#include "entry.h"
#include "stores.h"

/* About a microsecond: time for a reply between cores that share no cache, and less than an ACK takes. */
#define SHFI_PAUSE_CYCLES 2048UL

/* What we remember of an entry until the peer has consumed it. */
struct shfi_sent_entry {
	struct shfi_qp *requester; /* NULL if nobody wants a receipt */
	uint32_t psn_and_receipt; /* its last PSN, and 8 bits above that */
	uint32_t eager_end;
};

/* Programmed I/O: the end of a ring that stores into it, and accounts for the credit. */
struct shfi_pio {
	struct shfi_ring *ring;
	uint64_t path; /* the last that was announced */
	struct shfi_counters *counters; /* of that path */

	/* These run freely. */
	uint32_t head, tail;
	uint32_t eager_head, eager_tail;
	uint16_t refused; /* as of the last credit return */
	bool drops_datagrams; /* that find no credit, with no wait */

	/* When a datagram first found no credit, and @tail at the time. */
	uint64_t full_since;
	uint32_t full_at;
	uint32_t nudged; /* @tail at the last nudge, plus one */
	struct shfi_stores stores;
	/* The last has no requester, and so ends a run of entries that have one. */
	struct shfi_sent_entry sent[SHFI_RING_ENTRIES + 1];
};

/* Fields that are accessed with READ_ONCE() are hints outside the lock. */
struct shfi_lane {
	SHFI_APART struct shfi_channel channel;
	struct shfi_link *link;
	uint8_t news; /* enum shfi_news: for the peer, since the lock was taken */
	uint8_t unanswered; /* entries from another endpoint, since our last request */
	uint16_t peer_first_port;
	/* In cycles, or zero: when a pause ends. See shfi_lane_poll(). */
	uint64_t expecting_until, gathering_until;

	struct shfi_ring *inbox;
	/* What we have consumed of the inbox, and how much of that the peer has been told. */
	struct shfi_credit consumed, returned;
	union shfi_path path; /* of the packets that are coming */
	struct shfi_counters *rx_counters; /* of their port */

	struct shfi_tid tid;
	struct shfi_debug_wrapper wrapper;
	struct shfi_pio pio;
};

/*
 * Pollers look at a link with no lock, so it is never freed before its endpoint. One that has
 * closed keeps its addresses, and is used again.
 */
struct shfi_link {
	uint64_t id; /* the back end's; zero once it has closed */
	atomic_uint users; /* the routes that lead by its lanes */
	struct shfi_link_memory *memory;
	struct shfi_fd_handler handler; /* of the doorbell */
	struct shfi_doorbell doorbell;
	struct shfi_peer peer;
	/* A bit for each block of QP numbers that is known to be the peer's. */
	_Atomic uint64_t peer_blocks[SHFI_QPN_BLOCKS / 64];
	struct shfi_lane lanes[SHFI_LANES];
};

static inline struct shfi_lane *shfi_lane_of(struct shfi_channel *channel)
{
	return container_of(channel, struct shfi_lane, channel);
}

/* Needs no lock. */
static inline bool shfi_pio_in_flight(const struct shfi_pio *pio)
{
	return READ_ONCE(pio->head) != READ_ONCE(pio->tail);
}

/* lane.c */

/* Once. It leaves @pio.sent untouched, so that an idle lane takes little memory. */
void shfi_lane_init(struct shfi_lane *lane, struct shfi_link *link,
		    struct shfi_endpoint *endpoint);
/* These take the lock. */
void shfi_lane_open(struct shfi_lane *lane,
		    const struct shfi_accept_link_resp *offer);
void shfi_lane_close(struct shfi_lane *lane);
/* Makes @route lead by the lane, whose link cannot close meanwhile. False if there is no memory. */
bool shfi_lane_route(struct shfi_channel *channel, struct shfi_route *route);

/* The rest need the lock held. Those that take a channel are members of its operations. */

/* The peer wrote @what. The progress thread then closes the whole link. */
void shfi_lane_halt(struct shfi_lane *lane, const char *what);

/* pio.c */

enum shfi_send_result shfi_pio_send(struct shfi_channel *channel,
				    struct shfi_qp *qp,
				    const struct shfi_message *message);
bool shfi_pio_send_bare(struct shfi_channel *channel, struct shfi_qp *qp,
			const void *data, uint32_t length);
bool shfi_pio_send_plain(struct shfi_channel *channel, struct shfi_qp *qp,
			 const struct shfi_send_wqe *wqe, const void *data);
bool shfi_pio_respond_plain(struct shfi_channel *channel, struct shfi_qp *qp,
			    const struct shfi_response *response,
			    const void *data);
enum shfi_send_result shfi_pio_refer(struct shfi_channel *channel,
				     struct shfi_qp *qp,
				     struct shfi_message *message);
/* Frees the entries that the peer has consumed, and gives their QPs the receipts. */
void shfi_pio_take_credit(struct shfi_lane *lane, struct shfi_credit credit);
void shfi_pio_forget_receipts(struct shfi_channel *channel,
			      const struct shfi_qp *qp);
bool shfi_pio_is_filling(struct shfi_channel *channel);

/* rx.c */

bool shfi_lane_poll(struct shfi_channel *channel, bool may_pause);
bool shfi_lane_receive(struct shfi_channel *channel, bool by_poller);
bool shfi_lane_is_from_peer(struct shfi_channel *channel,
			    const struct shfi_xrc_target *target);

void shfi_lane_set_passive(struct shfi_channel *channel, bool passive);

/* In entries. A batch is counted at its end. */
#define SHFI_LANE_BACKLOG (SHFI_RING_ENTRIES + SHFI_BATCH_ENTRIES)

#endif
