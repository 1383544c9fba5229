// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "carrier.h"

#include "../transport/ud.h"

void shfi_carrier_add(struct shfi_carrier *carrier,
		      struct shfi_binding *binding)
{
	binding->qp.wire = &carrier->wire;
	LIST_INSERT_HEAD(&carrier->bound, binding, bound);
	if (carrier->ops->adopt)
		carrier->ops->adopt(carrier, binding);
	shfi_cq_add_sources(binding->qp.send_cq,
			    shfi_watch_bit(carrier->index));
	shfi_cq_add_sources(binding->qp.recv_cq,
			    shfi_watch_bit(carrier->index));
}

static void stop_holding(struct shfi_binding *binding)
{
	if (binding->is_held)
		LIST_REMOVE(binding, held);
	binding->is_held = false;
}

void shfi_carrier_remove(struct shfi_carrier *carrier,
			 struct shfi_binding *binding)
{
	shfi_requester_stop(&binding->qp);
	shfi_responder_recall(&binding->qp);
	shfi_qp_revoke(&binding->qp);
	carrier->ops->release(carrier, binding);
	stop_holding(binding);
	LIST_REMOVE(binding, bound);
	binding->qp.wire = NULL;
}

void shfi_carrier_wake_at(struct shfi_carrier *carrier, uint64_t deadline)
{
	WRITE_ONCE(carrier->deadline, MIN(carrier->deadline, deadline));
	shfi_watch_schedule(carrier->watch, deadline);
}

void shfi_carrier_set_timer(struct shfi_carrier *carrier,
			    struct shfi_binding *binding, uint64_t deadline)
{
	WRITE_ONCE(carrier->timer_count, carrier->timer_count +
						 (deadline != SHFI_NEVER) -
						 !!binding->deadline);
	if (binding->deadline)
		LIST_REMOVE(binding, timed);
	binding->deadline = 0;
	if (deadline == SHFI_NEVER)
		return;
	binding->deadline = deadline;
	LIST_INSERT_HEAD(&carrier->timed, binding, timed);
	shfi_carrier_wake_at(carrier, deadline);
}

bool shfi_carrier_hold_back(struct shfi_wire *wire, struct shfi_qp *qp,
			    const struct shfi_send_wqe *wqe)
{
	struct shfi_carrier *carrier = shfi_carrier_of(wire);
	struct shfi_binding *binding = shfi_binding_of(qp);

	if (!shfi_pacing_holds(&qp->req.pacing, qp->req.started,
			       shfi_rate_of(qp->rate_limit,
					    &qp->primary.address),
			       wqe->length, wqe->packets, shfi_now()))
		return false;
	if (!binding->is_held)
		LIST_INSERT_HEAD(&carrier->held, binding, held);
	binding->is_held = true;
	shfi_carrier_wake_at(carrier, qp->req.pacing.due);
	return true;
}

static void resume_held(struct shfi_carrier *carrier, uint64_t now)
{
	struct shfi_binding *binding, *next;

	for (binding = LIST_FIRST(&carrier->held); binding; binding = next) {
		next = LIST_NEXT(binding, held);
		if (binding->qp.req.pacing.due > now) {
			shfi_carrier_wake_at(carrier,
					     binding->qp.req.pacing.due);
			continue;
		}
		stop_holding(binding);
		carrier->ops->resume(carrier, binding);
	}
}

void shfi_carrier_run_timers(struct shfi_carrier *carrier, uint64_t now)
{
	struct shfi_binding *binding, *next;

	WRITE_ONCE(carrier->deadline, SHFI_NEVER);
	resume_held(carrier, now);
	for (binding = LIST_FIRST(&carrier->timed); binding; binding = next) {
		next = LIST_NEXT(binding, timed);
		if (binding->deadline > now) {
			shfi_carrier_wake_at(carrier, binding->deadline);
			continue;
		}
		shfi_carrier_set_timer(carrier, binding, SHFI_NEVER);
		carrier->ops->time_out(carrier, binding);
	}
}

void shfi_carrier_defer(struct shfi_wire *wire, struct shfi_qp *qp)
{
	struct shfi_poll_set *watch = shfi_carrier_of(wire)->watch;

	shfi_watch_add_errand(watch, &shfi_binding_of(qp)->errand);
	shfi_watch_schedule(watch, 0);
}

bool shfi_carrier_deliver_datagram(struct shfi_carrier *carrier,
				   struct shfi_binding *binding,
				   const struct shfi_packet *packet,
				   const struct ibv_grh *grh)
{
	bool taken;

	shfi_lock(&binding->unbound_lock);
	taken = (!carrier->is_lane ||
		 shfi_path_admit(&binding->qp, &carrier->wire, packet->path)) &&
		shfi_ud_receive(&binding->qp, &carrier->wire, packet, grh);
	shfi_unlock(&binding->unbound_lock);
	return taken;
}

void shfi_carrier_for_each_qp(struct shfi_carrier *carrier,
			      shfi_qp_action_t *action)
{
	struct shfi_binding *binding;

	LIST_FOREACH(binding, &carrier->bound, bound)
		action(&binding->qp);
}

void shfi_for_each_datagram_qp(struct shfi_qp_table *directory,
			       shfi_qp_action_t *action)
{
	for (uint32_t block = 0; block < SHFI_QPN_BLOCKS; block++) {
		struct shfi_qp_slot *slots =
			shfi_qp_slot(directory, block << SHFI_QPN_BLOCK_BITS);

		for (int i = 0; slots && i < SHFI_QPN_BLOCK_SIZE; i++) {
			struct shfi_binding *binding =
				shfi_slot_ud_qp(&slots[i]);

			if (!binding)
				continue;
			shfi_lock(&binding->unbound_lock);
			action(&binding->qp);
			shfi_unlock(&binding->unbound_lock);
		}
	}
}
