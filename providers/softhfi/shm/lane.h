/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A lane: a pair of rings, and the carrier of the QPs that are bound to it. */
#ifndef SHFI_SHM_LANE_H
#define SHFI_SHM_LANE_H

#include "../carrier/carrier.h"
#include "../link/batching.h"
#include "../link/lossy.h"
#include "../link/sdma.h"
#include "doorbell.h"

/* Anything longer goes to the SDMA engine. */
#define SHFI_PIO_LIMIT (8U << 10)

/* What one turn at the lock may do, in each direction. */
#define SHFI_SLICE_BYTES (128U << 10)
#define SHFI_SLICE_PACKETS SHFI_BATCH

struct shfi_slice {
	uint32_t packets, bytes; /* so far */
};

static inline bool shfi_slice_is_left(const struct shfi_slice *slice)
{
	return slice->packets < SHFI_SLICE_PACKETS &&
	       slice->bytes < SHFI_SLICE_BYTES;
}

static inline bool shfi_slice_spend(struct shfi_slice *slice, uint32_t bytes)
{
	slice->packets++;
	slice->bytes += bytes;
	return shfi_slice_is_left(slice);
}

/* Fields that are accessed with READ_ONCE() are hints outside the lock. */
struct shfi_lane {
	SHFI_APART struct shfi_carrier carrier;
	bool hot;
	bool news; /* for the peer, since the lock was taken */
	bool runnable; /* the engine's slice ended before its work did */
	bool heard; /* from the peer, since our last request */
	bool confirmed; /* the packet being received */
	bool wants_ack; /* likewise */
	bool passive; /* as the peer has been told */
	bool placing; /* a QP waits for the next slice of direct placement */

	/* In cycles: when we sent a request that will probably get a reply, or zero. */
	uint64_t patient_since;
	struct shfi_batching batching;

	struct shfi_ring *inbox;
	struct shfi_credit credit; /* ours, of the inbox */
	uint32_t subnet_changes; /* that its QPs' paths have followed */
	union shfi_path path; /* of the packets that are coming */
	struct shfi_counters *rx_counters; /* of their port */
	uint8_t peer_first_port;

	uint32_t nudged; /* pio.tail at the last nudge, plus one */
	uint32_t activity; /* when cooling was last considered */

	/* When a datagram first found no credit, and pio.tail at the time. */
	uint64_t full_since;
	uint32_t full_at;

	TAILQ_HEAD(, shfi_binding) waiting; /* for credit or a descriptor */

	/* These never change. */
	struct shfi_lossy *lossy; /* with faults or a capture */
	struct shfi_endpoint_memory *memory;
	struct shfi_doorbell *doorbell;
	/* For a packet whose number is not that of a QP bound here. */
	void (*deliver_unbound)(struct shfi_lane *lane,
				struct shfi_qp_slot *slot,
				const struct shfi_packet *packet);

	struct shfi_tid direct;
	struct shfi_sdma sdma;
	struct shfi_pio pio;
};

static inline struct shfi_lane *shfi_lane_of(struct shfi_carrier *carrier)
{
	return container_of(carrier, struct shfi_lane, carrier);
}

/* Once, on zeroed memory in which the fields that never change are set. */
void shfi_lane_init(struct shfi_lane *lane,
		    struct shfi_endpoint_memory *memory);

/* These take the lock. */
void shfi_lane_open(struct shfi_lane *lane, struct shfi_link_memory *memory,
		    const struct shfi_accept_link_resp *offer,
		    struct shfi_peer *peer);
void shfi_lane_close(struct shfi_lane *lane);
/* Receives all that has arrived so far, and reads the tally. */
void shfi_lane_catch_up(struct shfi_lane *lane);
void shfi_lane_run_timers(struct shfi_lane *lane, uint64_t now);

/* The rest need the lock held. */

/* Also rings the peer's doorbell, if there is news and it is not watching. */
void shfi_lane_unlock(struct shfi_lane *lane);
void shfi_lane_unlock_and_ring(struct shfi_lane *lane);

void shfi_lane_set_hot(struct shfi_lane *lane, bool hot);

/* The caller then takes a second look. */
static inline void shfi_lane_ask_for_doorbell(struct shfi_lane *lane)
{
	shfi_ring_ask_for_doorbell(lane->inbox, lane->batching.settled);
	lane->batching.settled = false;
	lane->batching.batches = 0;
}

/* Tells the peer whether a request in the ring has to wait for our thread to wake. */
static inline void shfi_lane_set_passive(struct shfi_lane *lane, bool passive)
{
	if (unlikely(lane->passive != passive) && lane->carrier.open) {
		WRITE_ONCE(lane->passive, passive);
		shfi_set_hint(&lane->direct.owner.own_table->passive, passive);
	}
}

/* Receives and sends, for a bounded time. */
void shfi_lane_service(struct shfi_lane *lane);

/* Sends what a QP has ready, for a bounded time. */
void shfi_lane_transmit(struct shfi_lane *lane, struct shfi_binding *binding);

/* The same from within shfi_lane_service(), which does the rest. */
void shfi_lane_take_output(struct shfi_lane *lane,
			   struct shfi_binding *binding);

/* By PIO or not at all, and with no receipt. */
enum shfi_send_result shfi_lane_send_packet(struct shfi_lane *lane,
					    const struct shfi_message *message,
					    const struct shfi_packet *header);
/* From within shfi_lane_service(). The caller then takes the QP's output. */
void shfi_lane_pass_up(struct shfi_binding *binding,
		       const struct shfi_packet *packet);
/* Has pollers and the thread come to service it. */
void shfi_lane_make_runnable(struct shfi_lane *lane);

/* The peer wrote @what. The progress thread then closes the whole link. */
void shfi_lane_halt(struct shfi_lane *lane, const char *what);

/* The QP is leaving the lane. */
void shfi_lane_stop_waiting(struct shfi_lane *lane,
			    struct shfi_binding *binding);

/* PIO must not take the eager space that the engine is waiting for. */
static inline bool shfi_lane_takes_pio(const struct shfi_lane *lane,
				       const struct shfi_packet *header)
{
	return shfi_entry_holds_payload(header) ||
	       (header->length <= SHFI_PIO_LIMIT &&
		shfi_sdma_idle(&lane->sdma));
}

static inline void shfi_lane_count_pio(struct shfi_lane *lane,
				       const struct shfi_packet *header)
{
	lane->pio.counters->value[SHFI_COUNT_PIO_PACKETS]++;
	lane->pio.counters->value[SHFI_COUNT_PIO_BYTES] += header->length;
	lane->news = true;
}

static inline void shfi_lane_count_arrivals(struct shfi_lane *lane,
					    uint32_t packets, uint32_t bytes)
{
	lane->rx_counters->value[SHFI_COUNT_RX_PACKETS] += packets;
	lane->rx_counters->value[SHFI_COUNT_RX_BYTES] += bytes;
}

/* Tells the peer that we have finished with @count more entries. */
static inline void shfi_lane_consume(struct shfi_lane *lane, unsigned int count)
{
	struct shfi_credit credit = { lane->credit.consumed + count,
				      lane->credit.refused };

	WRITE_ONCE(lane->credit.consumed, credit.consumed);
	shfi_ring_return_credit(lane->inbox, credit);
	lane->news = true;
}

/* Hints, which need no lock. */

static inline bool shfi_lane_has_mail(struct shfi_lane *lane)
{
	struct shfi_entry_control control;

	return shfi_ring_peek(READ_ONCE(lane->inbox),
			      READ_ONCE(lane->credit.consumed), &control);
}

static inline bool shfi_lane_has_credit_back(struct shfi_lane *lane)
{
	return shfi_pio_in_flight(&lane->pio) &&
	       shfi_ring_credit(READ_ONCE(lane->pio.ring)).consumed !=
		       (uint16_t)READ_ONCE(lane->pio.tail);
}

static inline bool shfi_lane_has_work(struct shfi_lane *lane)
{
	return READ_ONCE(lane->carrier.open) &&
	       (shfi_lane_has_mail(lane) || READ_ONCE(lane->runnable) ||
		shfi_lane_has_credit_back(lane) ||
		shfi_tid_has_offer(&lane->direct));
}

/* About a microsecond: time for a reply between cores that share no cache, and less than an adapter's ACK takes. */
#define SHFI_PATIENCE 2048

/*
 * A reply will bring the tally with it. Reading that directly would make the peer fetch
 * its line back before it could reply.
 */
static inline bool shfi_lane_is_patient(struct shfi_lane *lane)
{
	uint64_t since = READ_ONCE(lane->patient_since);

	if (!since)
		return false;
	if (shfi_cycles() - since < SHFI_PATIENCE)
		return true;
	WRITE_ONCE(lane->patient_since, 0);
	return false;
}

/* As shfi_lane_has_work(), for a poller, which lets a batch of a stream gather. */
static inline bool shfi_lane_poll(struct shfi_lane *lane)
{
	if (unlikely(READ_ONCE(lane->batching.since)) &&
	    !shfi_pio_in_flight(&lane->pio))
		return shfi_batching_is_due(&lane->batching,
					    READ_ONCE(lane->inbox),
					    READ_ONCE(lane->credit.consumed));
	return shfi_lane_has_mail(lane) || READ_ONCE(lane->runnable) ||
	       shfi_tid_has_offer(&lane->direct) ||
	       (!shfi_lane_is_patient(lane) && shfi_lane_has_credit_back(lane));
}

/* While it does, pollers must keep looking at the lane, however long that takes. */
static inline bool shfi_lane_awaits_acks(struct shfi_lane *lane)
{
	return shfi_pio_in_flight(&lane->pio) ||
	       shfi_carrier_has_timers(&lane->carrier);
}

#endif
