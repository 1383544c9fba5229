// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The responders that stand in for a target, one for each process's SRQ. */
#include "xrc.h"

#include <common/log.h>

#define FIRST_BUCKETS 16

/* One process's responder for a target QP and one SRQ. Its carrier's lock guards it. */
struct shfi_stand_in {
	struct shfi_binding binding;
	LIST_ENTRY(shfi_stand_in) entry, answering;
	bool is_answering;
	struct shfi_xrc_srq *srq;
	struct shfi_target *target;
	uint32_t generation;
	uint64_t doubts_until; /* a turnover of the carrier's backlog */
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

static void stop_answering(struct shfi_stand_in *stand_in)
{
	if (stand_in->is_answering)
		LIST_REMOVE(stand_in, answering);
	stand_in->is_answering = false;
}

static void end_stand_in(struct shfi_carrier *carrier,
			 struct shfi_stand_in *stand_in, bool srq_ends)
{
	/* A receive that was taken for half a message goes back to its owner. */
	if (!srq_ends)
		shfi_transport_flush(&stand_in->binding.tr);
	shfi_carrier_remove(carrier, &stand_in->binding);
	stop_answering(stand_in);
	LIST_REMOVE(stand_in, entry);
	carrier->stand_ins.count--;
	free_stand_in(stand_in);
}

/* The body may end the one that it has. */
#define for_each_stand_in(stand_in, next, all)                               \
	for (uint32_t bucket_ = 0; bucket_ < (all)->bucket_count; bucket_++) \
		for ((stand_in) = LIST_FIRST(&(all)->buckets[bucket_]);      \
		     (stand_in) &&                                           \
		     ((next) = LIST_NEXT(stand_in, entry), true);            \
		     (stand_in) = (next))

void shfi_xrc_sweep(struct shfi_carrier *carrier,
		    const struct shfi_xrc_srq *srq)
{
	struct shfi_stand_in *stand_in, *next;

	for_each_stand_in(stand_in, next, &carrier->stand_ins)
		if (stand_in->srq == srq || !carrier->open ||
		    is_stale(stand_in))
			end_stand_in(carrier, stand_in, stand_in->srq == srq);
}

SHFI_SIDE_PATH void shfi_xrc_sweep_answering(struct shfi_carrier *carrier)
{
	struct shfi_stand_in *stand_in, *next;

	for (stand_in = LIST_FIRST(&carrier->stand_ins.answering); stand_in;
	     stand_in = next) {
		next = LIST_NEXT(stand_in, answering);
		if (is_stale(stand_in))
			end_stand_in(carrier, stand_in, false);
		else if (!stand_in->binding.tr.resp.due)
			stop_answering(stand_in);
	}
}

void shfi_xrc_forget(struct shfi_carrier *carrier)
{
	struct shfi_stand_in *stand_in, *next;

	for_each_stand_in(stand_in, next, &carrier->stand_ins)
		free_stand_in(stand_in);
	free(carrier->stand_ins.buckets);
}

static struct shfi_stand_in_list *bucket_of(const struct shfi_stand_ins *all,
					    const struct shfi_xrc_srq *srq,
					    uint32_t qpn)
{
	/* Fibonacci hashing, as the low bits of the addresses are alike. */
	uint64_t hash =
		((uintptr_t)srq + ((uint64_t)qpn << 20)) * 0x9e3779b97f4a7c15;

	return &all->buckets[hash >> (64 - __builtin_ctz(all->bucket_count))];
}

/* Each sweep leaves the table half empty, so its cost is spread over as many additions. */
static bool make_room(struct shfi_carrier *carrier)
{
	struct shfi_stand_ins *all = &carrier->stand_ins, larger = {};
	struct shfi_stand_in *stand_in, *next;

	if (all->count < all->bucket_count)
		return true;
	shfi_xrc_sweep(carrier, NULL);
	if (2 * all->count < all->bucket_count)
		return true;

	larger.bucket_count = 2 * all->bucket_count ?: FIRST_BUCKETS;
	larger.buckets = calloc(larger.bucket_count, sizeof(*larger.buckets));
	if (!larger.buckets)
		return false;
	for_each_stand_in(stand_in, next, all)
		LIST_INSERT_HEAD(bucket_of(&larger, stand_in->srq,
					   stand_in->binding.tr.qp_num),
				 stand_in, entry);
	free(all->buckets);
	all->buckets = larger.buckets;
	all->bucket_count = larger.bucket_count;
	return true;
}

static struct shfi_stand_in *create_stand_in(struct shfi_carrier *carrier,
					     struct shfi_xrc_srq *srq,
					     struct shfi_target *target,
					     uint32_t qpn)
{
	struct shfi_stand_in *stand_in =
		make_room(carrier) ? calloc(1, sizeof(*stand_in)) : NULL;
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
	/*
	 * Whoever reset the target could not make this process read what was waiting,
	 * and that may have the new connection's PSNs. So nothing that is waiting now is
	 * taken. An initiator repeats the requests that it still means.
	 */
	if (target->was_reset)
		stand_in->doubts_until =
			carrier->backlog.turnover + carrier->backlog.capacity;
	tr->type = IBV_QPT_XRC_RECV;
	tr->service = SHFI_XRC;
	tr->qp_num = qpn;
	tr->domain = srq->queue->domain;
	tr->domain.qp_num = qpn;
	tr->srq = srq->queue;
	tr->recv_cq = srq->cq;
	tr->status = &target->status;
	tr->shared = &target->next;
	tr->raise = raise_on_target;
	tr->share_state = share_state;
	shfi_dice_init(stand_in->binding.dice);
	shfi_carrier_add(carrier, &stand_in->binding);
	LIST_INSERT_HEAD(bucket_of(&carrier->stand_ins, srq, qpn), stand_in,
			 entry);
	carrier->stand_ins.count++;
	return stand_in;
}

static struct shfi_stand_in *find_stand_in(struct shfi_carrier *carrier,
					   struct shfi_xrc_srq *srq,
					   struct shfi_target *target,
					   uint32_t qpn)
{
	struct shfi_stand_in *stand_in;

	if (!carrier->stand_ins.count)
		return create_stand_in(carrier, srq, target, qpn);
	LIST_FOREACH(stand_in, bucket_of(&carrier->stand_ins, srq, qpn), entry)
		if (stand_in->srq == srq && stand_in->binding.tr.qp_num == qpn)
			break;
	if (stand_in && !is_stale(stand_in))
		return stand_in;
	if (stand_in)
		end_stand_in(carrier, stand_in, false);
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
	if (!tr->resp.failure.syndrome) {
		tr->resp.psn = target->next.psn;
		tr->resp.msn = target->next.msn;
	}
	carrier->ops->deliver(carrier, &stand_in->binding, packet);
	target->established = tr->resp.established;
	if (tr->resp.due && !stand_in->is_answering) {
		LIST_INSERT_HEAD(&carrier->stand_ins.answering, stand_in,
				 answering);
		stand_in->is_answering = true;
	}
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
	if (stand_in && carrier->backlog.turnover < stand_in->doubts_until)
		carrier->backlog.doubted = true;
	else if (stand_in)
		respond(carrier, stand_in, packet);
	shfi_target_unlock(target);
	return stand_in;
}
