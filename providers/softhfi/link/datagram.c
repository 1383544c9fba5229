// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "datagram.h"

#include "../transport/datagram.h"
#include "../util/log.h"
#include "binding.h"
#include "routes.h"

/* How long a datagram waits for a peer that is taking none. */
#define LIFETIME (250 * SHFI_MS)

/* One copy of a request, on its way to one QP. */
struct leg {
	uint32_t position;
	uint32_t cursor; /* of a multicast: the last member that has had it */
	struct shfi_address address;
	uint32_t dest_qp; /* zero: there is no one left to send to */
};

static bool is_multicast(const struct shfi_address *address)
{
	return address->reach == SHFI_REACHES_GROUP;
}

/* With the QP locked. Returns false if there is nothing to send. */
static bool plan_leg(struct shfi_transport *tr, struct leg *leg)
{
	struct shfi_send_wqe *wqe = shfi_datagram_next(tr);

	if (!wqe)
		return false;
	leg->position = tr->sq.tail;
	leg->cursor = wqe->ud.cursor;
	leg->address = wqe->ud.address;
	leg->dest_qp = wqe->ud.address.reach == SHFI_REACHES_PORT ?
			       wqe->ud.dest_qp :
			       0;
	return true;
}

/* Returns true once the lane has been full for so long that we give up. */
static bool has_waited_enough(struct shfi_lane *lane)
{
	uint64_t now = shfi_now();

	if (!lane->full_since || lane->full_at != lane->pio.tail) {
		lane->full_since = now;
		lane->full_at = lane->pio.tail;
	}
	if (now - lane->full_since >= LIFETIME)
		return true;
	shfi_watch_schedule(lane->watch, lane->full_since + LIFETIME);
	return false;
}

/* With the QP locked, and the lane if there is one. Returns false to wait. */
static bool travel(struct shfi_transport *tr, struct shfi_lane *lane,
		   const struct leg *leg)
{
	struct shfi_send_wqe *wqe = shfi_datagram_next(tr);
	enum shfi_send_result result = SHFI_SENT;
	struct shfi_message message;

	/* Another thread has got there first. */
	if (!wqe || tr->sq.tail != leg->position ||
	    wqe->ud.cursor != leg->cursor)
		return true;

	if (lane) {
		shfi_datagram_build(tr, wqe, leg->dest_qp, &message);
		result = shfi_lane_send_datagram(lane, &message);
		if (result == SHFI_BLOCKED && !has_waited_enough(lane))
			return false;
		if (result == SHFI_BLOCKED)
			shfi_count(&lane->wire, SHFI_COUNT_DATAGRAMS_DROPPED,
				   1);
	} else if (!is_multicast(&leg->address)) {
		shfi_info(
			"QP %#x: dropped a datagram, as dlid %u and remote_qpn %#x lead nowhere",
			tr->qp_num, leg->address.dlid, wqe->ud.dest_qp);
	}
	if (is_multicast(&leg->address) && leg->dest_qp && result != SHFI_FAULT)
		wqe->ud.cursor = leg->dest_qp;
	else
		shfi_datagram_finish(tr, result == SHFI_FAULT);
	return true;
}

SHFI_SIDE_PATH void shfi_send_datagrams(struct shfi_endpoint *endpoint,
					struct shfi_binding *binding)
{
	struct shfi_transport *tr = &binding->tr;
	struct leg leg;
	bool more;

	shfi_binding_lock(binding);
	more = plan_leg(tr, &leg);
	shfi_binding_unlock(binding);
	while (more) {
		struct shfi_lane *lane = NULL;

		if (is_multicast(&leg.address))
			leg.dest_qp = shfi_next_member(endpoint, &leg.address,
						       leg.cursor);
		if (leg.dest_qp &&
		    !(is_multicast(&leg.address) && binding->deaf_to_itself &&
		      leg.dest_qp == tr->qp_num))
			lane = shfi_lock_route(endpoint, tr->qp_num,
					       leg.dest_qp);

		shfi_binding_lock(binding);
		more = travel(tr, lane, &leg);
		if (more)
			more = plan_leg(tr, &leg);
		else
			shfi_watch_add_errand(&endpoint->watch,
					      &binding->errand);
		shfi_binding_unlock(binding);
		if (lane)
			shfi_lane_unlock(lane);
	}
}
