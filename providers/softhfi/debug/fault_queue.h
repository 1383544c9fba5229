/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The way out of a carrier, for single packets. With faults injected, each is copied
 * into a queue, where it may be lost, doubled, overtaken, damaged or kept waiting.
 * All of these need the carrier's lock held.
 */
#ifndef SHFI_DEBUG_FAULT_QUEUE_H
#define SHFI_DEBUG_FAULT_QUEUE_H

#include "../carrier/carrier.h"

/* Few, as a sender that has to go back has wasted them all. */
#define SHFI_MOST_PARCELS 128

/* For shfi_carrier_send(). */
enum shfi_send_result shfi_spoil(struct shfi_carrier *carrier,
				 struct shfi_binding *binding,
				 const struct shfi_message *message,
				 const struct shfi_packet *header);
/* Emits those that are due by @now, and has a timer see to the rest. */
void shfi_spoiler_release(struct shfi_carrier *carrier, uint64_t now);
/* The flow is ending. Its packets that wait for a lane's credit go on without it. */
void shfi_spoiler_disown(struct shfi_carrier *carrier,
			 const struct shfi_flow *flow);
/* Loses those that are left. */
void shfi_spoiler_clear(struct shfi_carrier *carrier);

static inline bool shfi_carrier_has_room(struct shfi_carrier *carrier,
					 struct shfi_flow *flow)
{
	return carrier->parcel_count < SHFI_MOST_PARCELS &&
	       carrier->ops->has_room(carrier, flow);
}

/* Sends @header with the next bytes of @message. Only a datagram is ever blocked. */
static inline enum shfi_send_result
shfi_carrier_send(struct shfi_carrier *carrier, struct shfi_binding *binding,
		  const struct shfi_message *message,
		  const struct shfi_packet *header)
{
	if (unlikely(shfi_faults.queues_packets))
		return shfi_spoil(carrier, binding, message, header);
	return carrier->ops->emit(
		carrier, &(struct shfi_outbound){ binding->flow, message,
						  header, false });
}

/* After some of those. With @all, nothing is kept waiting that can leave. */
static inline void shfi_carrier_flush(struct shfi_carrier *carrier, bool all)
{
	if (unlikely(carrier->parcel_count))
		shfi_spoiler_release(carrier, all ? SHFI_NEVER : shfi_now());
	carrier->ops->flush(carrier);
}

#endif
