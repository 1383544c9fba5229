// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The responders that stand in for a target, one for each process's SRQ. */
#include "xrc.h"

#include "../util/log.h"

/* One process's responder for a target QP and one SRQ. Its carrier's lock guards it. */
struct shfi_stand_in {
	struct shfi_binding binding;
	LIST_ENTRY(shfi_stand_in) entry;
	struct shfi_xrc_srq *srq;
	struct shfi_target *target;
	uint32_t generation;
};

static bool is_stale(const struct shfi_stand_in *stand_in)
{
	return READ_ONCE(stand_in->target->qpn) !=
		       stand_in->binding.tr.qp_num ||
	       READ_ONCE(stand_in->target->generation) != stand_in->generation;
}

static struct shfi_stand_in *to_stand_in(struct shfi_transport *tr)
{
	return container_of(tr, struct shfi_stand_in, binding.tr);
}

/* A failure waits for its NAK to leave, and by then the target may have started afresh. */
static void share_state(struct shfi_transport *tr)
{
	struct shfi_stand_in *stand_in = to_stand_in(tr);

	shfi_target_lock(stand_in->target);
	if (!is_stale(stand_in))
		stand_in->target->status.state = tr->state;
	shfi_target_unlock(stand_in->target);
}

static void raise_on_target(struct shfi_transport *tr,
			    enum ibv_event_type event)
{
	struct shfi_stand_in *stand_in = to_stand_in(tr);

	if (!is_stale(stand_in))
		stand_in->srq->raise(stand_in->srq, tr->qp_num, event);
}

static void free_stand_in(struct shfi_stand_in *stand_in)
{
	shfi_work_queue_destroy(&stand_in->binding.tr.rq);
	free(stand_in);
}

void shfi_xrc_sweep(struct shfi_carrier *carrier,
		    const struct shfi_xrc_srq *srq)
{
	struct shfi_stand_in *stand_in, *next;

	for (stand_in = LIST_FIRST(&carrier->stand_ins); stand_in;
	     stand_in = next) {
		next = LIST_NEXT(stand_in, entry);
		if (stand_in->srq != srq && carrier->open &&
		    !is_stale(stand_in))
			continue;
		/* A receive that was taken for half a message goes back to its owner. */
		if (stand_in->srq != srq)
			shfi_transport_flush(&stand_in->binding.tr);
		shfi_carrier_remove(carrier, &stand_in->binding);
		LIST_REMOVE(stand_in, entry);
		free_stand_in(stand_in);
	}
}

void shfi_xrc_forget(struct shfi_carrier *carrier)
{
	struct shfi_stand_in *stand_in, *next;

	for (stand_in = LIST_FIRST(&carrier->stand_ins); stand_in;
	     stand_in = next) {
		next = LIST_NEXT(stand_in, entry);
		free_stand_in(stand_in);
	}
}

static struct shfi_stand_in *create_stand_in(struct shfi_carrier *carrier,
					     struct shfi_xrc_srq *srq,
					     struct shfi_target *target,
					     uint32_t qpn)
{
	struct shfi_stand_in *stand_in = calloc(1, sizeof(*stand_in));
	struct shfi_transport *tr;

	if (!stand_in)
		return NULL;
	tr = &stand_in->binding.tr;
	if (shfi_work_queue_init(&tr->rq, 1, srq->queue->stride)) {
		free(stand_in);
		return NULL;
	}
	stand_in->srq = srq;
	stand_in->target = target;
	stand_in->generation = target->generation;
	tr->type = IBV_QPT_XRC_RECV;
	tr->service = SHFI_XRC;
	tr->qp_num = qpn;
	tr->domain = srq->queue->domain;
	tr->domain.qp_num = qpn;
	tr->srq = srq->queue;
	tr->recv_cq = srq->cq;
	tr->status = &target->status;
	tr->shared_psn = &target->psn;
	tr->raise = raise_on_target;
	tr->share_state = share_state;
	shfi_dice_init(stand_in->binding.dice);
	shfi_carrier_add(carrier, &stand_in->binding);
	LIST_INSERT_HEAD(&carrier->stand_ins, stand_in, entry);
	return stand_in;
}

static struct shfi_stand_in *find_stand_in(struct shfi_carrier *carrier,
					   struct shfi_xrc_srq *srq,
					   struct shfi_target *target,
					   uint32_t qpn)
{
	struct shfi_stand_in *stand_in;

	LIST_FOREACH(stand_in, &carrier->stand_ins, entry)
		if (stand_in->srq == srq && stand_in->target == target &&
		    !is_stale(stand_in))
			return stand_in;
	shfi_xrc_sweep(carrier, NULL);
	return create_stand_in(carrier, srq, target, qpn);
}

static void respond(struct shfi_carrier *carrier,
		    struct shfi_stand_in *stand_in,
		    const struct shfi_packet *packet)
{
	struct shfi_transport *tr = &stand_in->binding.tr;
	struct shfi_target *target = stand_in->target;

	shfi_transport_configure(tr, &target->attr);
	tr->primary.address = target->address;
	if (carrier->is_lane)
		shfi_path_refresh(tr);
	tr->state = target->status.state;
	tr->dest_qp = target->attr.dest_qp_num;
	tr->resp.established = target->established;
	if (!tr->resp.failure.syndrome)
		tr->resp.psn = target->psn;
	carrier->ops->deliver(carrier, &stand_in->binding, packet);
	target->established = tr->resp.established;
}

bool shfi_xrc_deliver(struct shfi_carrier *carrier,
		      struct shfi_directory_slot *slot,
		      const struct shfi_packet *packet)
{
	struct shfi_xrc_srq *srq = shfi_directory_xrc_srq(slot);
	struct shfi_stand_in *stand_in = NULL;
	struct shfi_target *target;

	if (!srq || shfi_packet_service(packet) != SHFI_XRC ||
	    packet->op > SHFI_OP_PROBE)
		return false;
	target = shfi_target_find(srq->domain, packet->xrc_target);
	if (!target)
		return shfi_refuse(false,
				   "SRQ %#x: its XRC domain has no QP %#x",
				   packet->dest_qp, packet->xrc_target);
	shfi_target_lock(target);
	if (READ_ONCE(target->qpn) == packet->xrc_target &&
	    shfi_state_is_live(target->status.state) &&
	    carrier->ops->is_from_peer(carrier, target))
		stand_in =
			find_stand_in(carrier, srq, target, packet->xrc_target);
	if (stand_in)
		respond(carrier, stand_in, packet);
	shfi_target_unlock(target);
	return stand_in;
}
