// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The responders that stand in for a target, one for each process's SRQ. */
#include "xrc.h"

#include <common/log.h>

#define FIRST_BUCKETS 16

/* One process's responder for a target QP and one SRQ. Its carrier's lock guards it. */
struct shfi_xrc_responder {
	struct shfi_binding binding;
	LIST_ENTRY(shfi_xrc_responder) entry, answering;
	bool is_answering;
	struct shfi_xrc_srq *srq;
	struct shfi_target *target;
	uint32_t generation;
	uint64_t doubts_until; /* a turnover of the carrier's backlog */
};

static bool is_stale(const struct shfi_xrc_responder *responder)
{
	return READ_ONCE(responder->target->qpn) !=
		       responder->binding.qp.qp_num ||
	       READ_ONCE(responder->target->generation) !=
		       responder->generation;
}

static struct shfi_xrc_responder *to_stand_in(struct shfi_qp *qp)
{
	return container_of(qp, struct shfi_xrc_responder, binding.qp);
}

/* A failure waits for its NAK to leave, and by then the target may have started afresh. */
static void share_state(struct shfi_qp *qp)
{
	struct shfi_xrc_responder *responder = to_stand_in(qp);

	shfi_target_lock(responder->target);
	if (!is_stale(responder))
		responder->target->status.state = qp->state;
	shfi_target_unlock(responder->target);
}

static void raise_on_target(struct shfi_qp *qp, enum ibv_event_type event)
{
	struct shfi_xrc_responder *responder = to_stand_in(qp);

	if (!is_stale(responder))
		responder->srq->raise(responder->srq, qp->qp_num, event);
}

static void free_stand_in(struct shfi_xrc_responder *responder)
{
	shfi_work_queue_destroy(&responder->binding.qp.rq);
	free(responder);
}

static void stop_answering(struct shfi_xrc_responder *responder)
{
	if (responder->is_answering)
		LIST_REMOVE(responder, answering);
	responder->is_answering = false;
}

static void end_stand_in(struct shfi_carrier *carrier,
			 struct shfi_xrc_responder *responder, bool srq_ends)
{
	/* A receive that was taken for half a message goes back to its owner. */
	if (!srq_ends)
		shfi_qp_flush(&responder->binding.qp);
	shfi_carrier_remove(carrier, &responder->binding);
	stop_answering(responder);
	LIST_REMOVE(responder, entry);
	carrier->responders.count--;
	free_stand_in(responder);
}

/* The body may end the one that it has. */
#define for_each_stand_in(responder, next, all)                              \
	for (uint32_t bucket_ = 0; bucket_ < (all)->bucket_count; bucket_++) \
		for ((responder) = LIST_FIRST(&(all)->buckets[bucket_]);     \
		     (responder) &&                                          \
		     ((next) = LIST_NEXT(responder, entry), true);           \
		     (responder) = (next))

void shfi_xrc_sweep(struct shfi_carrier *carrier,
		    const struct shfi_xrc_srq *srq)
{
	struct shfi_xrc_responder *responder, *next;

	for_each_stand_in(responder, next, &carrier->responders)
		if (responder->srq == srq || !carrier->open ||
		    is_stale(responder))
			end_stand_in(carrier, responder, responder->srq == srq);
}

SHFI_SIDE_PATH void shfi_xrc_sweep_answering(struct shfi_carrier *carrier)
{
	struct shfi_xrc_responder *responder, *next;

	for (responder = LIST_FIRST(&carrier->responders.answering); responder;
	     responder = next) {
		next = LIST_NEXT(responder, answering);
		if (is_stale(responder))
			end_stand_in(carrier, responder, false);
		else if (!responder->binding.qp.resp.due)
			stop_answering(responder);
	}
}

void shfi_xrc_forget(struct shfi_carrier *carrier)
{
	struct shfi_xrc_responder *responder, *next;

	for_each_stand_in(responder, next, &carrier->responders)
		free_stand_in(responder);
	free(carrier->responders.buckets);
}

static struct shfi_xrc_bucket *bucket_of(const struct shfi_xrc_responders *all,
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
	struct shfi_xrc_responders *all = &carrier->responders, larger = {};
	struct shfi_xrc_responder *responder, *next;

	if (all->count < all->bucket_count)
		return true;
	shfi_xrc_sweep(carrier, NULL);
	if (2 * all->count < all->bucket_count)
		return true;

	larger.bucket_count = 2 * all->bucket_count ?: FIRST_BUCKETS;
	larger.buckets = calloc(larger.bucket_count, sizeof(*larger.buckets));
	if (!larger.buckets)
		return false;
	for_each_stand_in(responder, next, all)
		LIST_INSERT_HEAD(bucket_of(&larger, responder->srq,
					   responder->binding.qp.qp_num),
				 responder, entry);
	free(all->buckets);
	all->buckets = larger.buckets;
	all->bucket_count = larger.bucket_count;
	return true;
}

static struct shfi_xrc_responder *create_stand_in(struct shfi_carrier *carrier,
						  struct shfi_xrc_srq *srq,
						  struct shfi_target *target,
						  uint32_t qpn)
{
	struct shfi_xrc_responder *responder =
		make_room(carrier) ? calloc(1, sizeof(*responder)) : NULL;
	struct shfi_qp *qp;

	if (!responder)
		return NULL;
	qp = &responder->binding.qp;
	if (shfi_work_queue_init(&qp->rq, 1, srq->queue->stride)) {
		free(responder);
		return NULL;
	}
	responder->srq = srq;
	responder->target = target;
	responder->generation = target->generation;
	/*
	 * Whoever reset the target could not make this process read what was waiting,
	 * and that may have the new connection's PSNs. So nothing that is waiting now is
	 * taken. An initiator repeats the requests that it still means.
	 */
	if (target->was_reset)
		responder->doubts_until =
			carrier->backlog.turnover + carrier->backlog.capacity;
	qp->type = IBV_QPT_XRC_RECV;
	qp->service = SHFI_XRC;
	qp->qp_num = qpn;
	qp->domain = srq->queue->domain;
	qp->domain.qp_num = qpn;
	qp->srq = srq->queue;
	qp->recv_cq = srq->cq;
	qp->status = &target->status;
	qp->shared = &target->next;
	qp->raise = raise_on_target;
	qp->share_state = share_state;
	shfi_fault_rng_init(responder->binding.rng);
	shfi_carrier_add(carrier, &responder->binding);
	LIST_INSERT_HEAD(bucket_of(&carrier->responders, srq, qpn), responder,
			 entry);
	carrier->responders.count++;
	return responder;
}

static struct shfi_xrc_responder *find_stand_in(struct shfi_carrier *carrier,
						struct shfi_xrc_srq *srq,
						struct shfi_target *target,
						uint32_t qpn)
{
	struct shfi_xrc_responder *responder;

	if (!carrier->responders.count)
		return create_stand_in(carrier, srq, target, qpn);
	LIST_FOREACH(responder, bucket_of(&carrier->responders, srq, qpn),
		     entry)
		if (responder->srq == srq &&
		    responder->binding.qp.qp_num == qpn)
			break;
	if (responder && !is_stale(responder))
		return responder;
	if (responder)
		end_stand_in(carrier, responder, false);
	return create_stand_in(carrier, srq, target, qpn);
}

static void respond(struct shfi_carrier *carrier,
		    struct shfi_xrc_responder *responder,
		    const struct shfi_packet *packet)
{
	struct shfi_qp *qp = &responder->binding.qp;
	struct shfi_target *target = responder->target;

	shfi_qp_configure(qp, &target->attr);
	qp->primary.address = target->address;
	if (carrier->is_lane)
		shfi_path_refresh(qp);
	qp->state = target->status.state;
	qp->dest_qp = target->attr.dest_qp_num;
	qp->resp.established = target->established;
	if (!qp->resp.failure.syndrome) {
		qp->resp.psn = target->next.psn;
		qp->resp.msn = target->next.msn;
	}
	carrier->ops->deliver(carrier, &responder->binding, packet);
	target->established = qp->resp.established;
	if (qp->resp.due && !responder->is_answering) {
		LIST_INSERT_HEAD(&carrier->responders.answering, responder,
				 answering);
		responder->is_answering = true;
	}
}

bool shfi_xrc_deliver(struct shfi_carrier *carrier, struct shfi_qp_slot *slot,
		      const struct shfi_packet *packet)
{
	struct shfi_xrc_srq *srq = shfi_slot_xrc_srq(slot);
	struct shfi_xrc_responder *responder = NULL;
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
		responder =
			find_stand_in(carrier, srq, target, packet->xrc_target);
	if (responder && carrier->backlog.turnover < responder->doubts_until)
		carrier->backlog.doubted = true;
	else if (responder)
		respond(carrier, responder, packet);
	shfi_target_unlock(target);
	return responder;
}
