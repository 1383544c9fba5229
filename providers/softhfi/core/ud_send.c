// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "ud_send.h"

#include "../link/binding.h"
#include "../transport/ud.h"
#include "routes.h"
#include <common/log.h>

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

static SHFI_SIDE_PATH bool is_held_back(struct shfi_poll_set *watch,
					struct shfi_qp *qp,
					const struct shfi_send_wqe *wqe,
					uint32_t rate)
{
	if (!shfi_pacing_holds(&qp->req.pacing, qp->sq.tail, rate, wqe->length,
			       1, shfi_now()))
		return false;
	shfi_watch_add_errand(watch, &shfi_binding_of(qp)->errand);
	shfi_watch_schedule(watch, qp->req.pacing.due);
	return true;
}

/* With the QP locked. Returns false if there is nothing to send yet. */
static bool plan_leg(struct shfi_poll_set *watch, struct shfi_qp *qp,
		     struct leg *leg)
{
	struct shfi_send_wqe *wqe = shfi_ud_next(qp);
	uint32_t rate = wqe ? shfi_rate_of(qp->rate_limit, &wqe->ud.address) :
			      0;

	if (!wqe || (unlikely(rate) && is_held_back(watch, qp, wqe, rate)))
		return false;
	leg->position = qp->sq.tail;
	leg->cursor = wqe->ud.cursor;
	leg->address = wqe->ud.address;
	leg->dest_qp = wqe->ud.dest_qp;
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
	shfi_watch_schedule(lane->carrier.watch, lane->full_since + LIFETIME);
	return false;
}

static enum shfi_send_result send_on(struct shfi_carrier *carrier,
				     struct shfi_binding *binding,
				     const struct shfi_message *message)
{
	union shfi_path path = message->header.path;
	enum shfi_send_result result;

	if (unlikely(path.flags & SHFI_PATH_BARRED)) {
		shfi_count_at(&carrier->wire, path.source,
			      shfi_path_obstacle(path), 1);
		return shfi_refuse(
			SHFI_SENT,
			"QP %#x: dropped a datagram, as it has no P_Key, or no path between active ports",
			binding->qp.qp_num);
	}
	result = shfi_carrier_send(carrier, binding, message, &message->header);

	shfi_carrier_flush(carrier, false);
	if (result != SHFI_BLOCKED || !carrier->is_lane ||
	    !has_waited_enough(shfi_lane_of(carrier)))
		return result;
	shfi_count_at(&carrier->wire, path.source, SHFI_COUNT_DATAGRAMS_DROPPED,
		      1);
	return SHFI_SENT;
}

/* With the QP locked, and the carrier if there is one. Returns false to wait. */
static bool travel(struct shfi_qp *qp, struct shfi_carrier *carrier,
		   const struct leg *leg)
{
	struct shfi_send_wqe *wqe = shfi_ud_next(qp);
	enum shfi_send_result result = SHFI_SENT;
	struct shfi_message message;

	/* Another thread has got there first. */
	if (!wqe || qp->sq.tail != leg->position ||
	    wqe->ud.cursor != leg->cursor)
		return true;

	if (carrier) {
		shfi_ud_build(qp, wqe, leg->dest_qp ?: SHFI_MULTICAST_QPN,
			      &message);
		result = send_on(carrier, shfi_binding_of(qp), &message);
		if (result == SHFI_BLOCKED)
			return false;
	} else if (!is_multicast(&leg->address)) {
		shfi_info(
			"QP %#x: dropped a datagram, as dlid %u and remote_qpn %#x lead nowhere",
			qp->qp_num, leg->address.dlid, wqe->ud.dest_qp);
	}
	if (is_multicast(&leg->address) && leg->dest_qp && result != SHFI_FAULT)
		wqe->ud.cursor = leg->dest_qp;
	else
		shfi_ud_finish(qp, result == SHFI_FAULT);
	return true;
}

/* A multicast goes to each member here, and last to the other hosts. */
static struct shfi_carrier *lock_carrier(struct shfi_endpoint *endpoint,
					 const struct shfi_binding *binding,
					 struct leg *leg)
{
	bool remote = leg->address.reach == SHFI_REACHES_HOST && leg->dest_qp;
	struct shfi_lane *lane;

	if (is_multicast(&leg->address)) {
		leg->dest_qp =
			shfi_next_member(endpoint, &leg->address, leg->cursor);
		if (binding->deaf_to_itself &&
		    leg->dest_qp == binding->qp.qp_num)
			return NULL;
		remote = endpoint->roce && !leg->dest_qp;
	}
	if (remote) {
		shfi_lock(&endpoint->roce->carrier.lock);
		return &endpoint->roce->carrier;
	}
	lane = leg->dest_qp ?
		       shfi_lock_route(endpoint,
				       shfi_wanted_lane(binding->qp.qp_num,
							leg->dest_qp,
							leg->address.sl),
				       leg->dest_qp) :
		       NULL;
	return lane ? &lane->carrier : NULL;
}

SHFI_SIDE_PATH void shfi_send_datagrams(struct shfi_endpoint *endpoint,
					struct shfi_binding *binding)
{
	struct shfi_qp *qp = &binding->qp;
	struct leg leg;
	bool more;

	shfi_binding_lock(binding);
	more = plan_leg(&endpoint->watch, qp, &leg);
	shfi_binding_unlock(binding);
	while (more) {
		struct shfi_carrier *carrier =
			lock_carrier(endpoint, binding, &leg);

		shfi_binding_lock(binding);
		more = travel(qp, carrier, &leg);
		if (more)
			more = plan_leg(&endpoint->watch, qp, &leg);
		else
			shfi_watch_add_errand(&endpoint->watch,
					      &binding->errand);
		shfi_binding_unlock(binding);
		if (carrier)
			shfi_carrier_unlock(carrier);
	}
}
