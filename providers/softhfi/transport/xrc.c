// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The responders of XRC targets. A channel has one for each target and SRQ that it has served. */
#include "xrc.h"

#include <common/log.h>
#include <unistd.h>

struct responder {
	struct shfi_qp qp;
	LIST_ENTRY(responder) entry;
	struct shfi_xrc_srq *srq;
	struct shfi_xrc_target *target;
	uint32_t generation, modifications;
	uint64_t doubts_until; /* a turnover of the channel's backlog */
};

/* A hash table, by target and SRQ. The channel's lock guards it. */
struct shfi_xrc_responders {
	uint32_t count, sweep_at;
	SHFI_LIST_HEAD(bucket, responder) buckets[SHFI_MAX_TARGETS];
};

static struct responder *to_responder(const struct shfi_qp *qp)
{
	return container_of(qp, struct responder, qp);
}

static bool is_stale(const struct shfi_qp *qp)
{
	const struct responder *responder = to_responder(qp);

	return READ_ONCE(responder->target->qpn) != qp->qp_num ||
	       READ_ONCE(responder->target->generation) !=
		       responder->generation;
}

/* A failure waits for its NAK to leave, and by then the target may have been reset. */
static void share_failure(struct shfi_qp *qp)
{
	struct responder *responder = to_responder(qp);

	if (is_stale(qp))
		return;
	/* Whoever takes the mutex next moves the target to ERR. */
	WRITE_ONCE(responder->target->failed_generation, responder->generation);
	if (shfi_target_trylock(responder->target))
		shfi_target_unlock(responder->target);
}

static void raise_on_target(struct shfi_qp *qp, enum ibv_event_type event)
{
	if (!is_stale(qp))
		shfi_queue_event(&qp->srq->events, event, qp->qp_num);
}

static const struct shfi_qp_owner owner = { .raise = raise_on_target,
					    .share_state = share_failure,
					    .is_stale = is_stale };

static void free_responder(struct responder *responder)
{
	shfi_work_queue_destroy(&responder->qp.rq);
	free(responder);
}

static void end_responder(struct shfi_channel *channel,
			  struct responder *responder, bool srq_ends)
{
	/* A receive that was taken for half a message goes back to its owner. */
	if (!srq_ends)
		shfi_qp_flush(&responder->qp);
	shfi_channel_remove_qp(&responder->qp);
	LIST_REMOVE(responder, entry);
	channel->xrc_responders->count--;
	free_responder(responder);
}

void shfi_xrc_sweep(struct shfi_channel *channel,
		    const struct shfi_xrc_srq *srq)
{
	struct shfi_qp *qp = channel->xrc_responders ?
				     TAILQ_FIRST(&channel->qps) :
				     NULL,
		       *next;

	for (; qp; qp = next) {
		next = TAILQ_NEXT(qp, member);
		if (qp->owner == &owner && (to_responder(qp)->srq == srq ||
					    !channel->open || is_stale(qp)))
			end_responder(channel, to_responder(qp),
				      to_responder(qp)->srq == srq);
	}
}

void shfi_xrc_forget(struct shfi_qp *qp)
{
	if (qp->owner == &owner)
		free_responder(to_responder(qp));
}

static struct responder *create_responder(struct shfi_channel *channel,
					  struct shfi_xrc_srq *srq,
					  struct shfi_xrc_target *target,
					  uint32_t qpn)
{
	struct responder *responder = calloc(1, sizeof(*responder));
	struct shfi_route route = { .dest_qp = target->attr.dest_qp_num };
	struct shfi_backlog *backlog = &channel->rx->backlog;

	if (!responder)
		return NULL;
	responder->qp = (struct shfi_qp){
		.type = IBV_QPT_XRC_RECV,
		.service = SHFI_XRC,
		.qp_num = qpn,
		.domain = { srq->queue->domain.keys, srq->queue->domain.id,
			    qpn },
		.srq = srq->queue,
		.recv_cq = srq->cq,
		.resp.op = SHFI_OP_READ,
		.endpoint = channel->endpoint,
		.owner = &owner,
		.status = &target->status,
	};
	if (shfi_work_queue_init(&responder->qp.rq, 1, srq->queue->stride) ||
	    !channel->ops->route_back(channel, &route)) {
		free_responder(responder);
		return NULL;
	}
	responder->srq = srq;
	responder->target = target;
	responder->generation = target->generation;
	responder->modifications = target->modifications - 1;
	/*
	 * Whoever reset the target could not make this process read the packets that were waiting,
	 * and those may have the new connection's PSNs. So nothing that is waiting now is taken.
	 * An initiator repeats the requests that it still means.
	 */
	if (target->was_reset)
		responder->doubts_until = backlog->turnover + backlog->capacity;
	shfi_fault_rng_init(responder->qp.rng);
	shfi_channel_add_qp(&responder->qp, &route);
	return responder;
}

static struct responder *find_responder(struct shfi_channel *channel,
					struct shfi_xrc_srq *srq,
					struct shfi_xrc_target *target,
					uint32_t qpn)
{
	struct shfi_xrc_responders *all = channel->xrc_responders ?:
						  calloc(1, sizeof(*all));
	struct responder *responder;
	struct bucket *bucket;

	if (!(channel->xrc_responders = all))
		return NULL;
	/* The numbers of targets are nearly consecutive. */
	bucket = &all->buckets[(qpn + (uintptr_t)srq / SHFI_CACHE_LINE * 31) %
			       ARRAY_SIZE(all->buckets)];
	LIST_FOREACH(responder, bucket, entry)
		if (responder->srq == srq && responder->qp.qp_num == qpn)
			break;
	if (responder && !is_stale(&responder->qp))
		return responder;
	if (responder)
		end_responder(channel, responder, false);
	/* Sweeping whenever their number has doubled spreads its cost over as many additions. */
	if (all->count >= all->sweep_at) {
		shfi_xrc_sweep(channel, NULL);
		all->sweep_at = 2 * all->count + 16;
	}
	responder = create_responder(channel, srq, target, qpn);
	if (responder) {
		LIST_INSERT_HEAD(bucket, responder, entry);
		all->count++;
	}
	return responder;
}

/* Another process's responder may have gone on with the target since this one last did. */
static void load_target(struct shfi_qp *qp,
			const struct shfi_xrc_target *target)
{
	qp->resp.awaits_first_packet = !target->established;
	if (!qp->resp.failure.syndrome) {
		qp->resp.psn = target->psn;
		qp->resp.msn = target->msn;
	}
	if (likely(to_responder(qp)->modifications == target->modifications &&
		   qp->state == target->status.state))
		return;
	to_responder(qp)->modifications = target->modifications;
	qp->attr = target->attr;
	shfi_qp_configure(qp);
	qp->primary.address = target->address;
	qp->state = target->status.state;
	qp->dest_qp = target->attr.dest_qp_num;
	shfi_path_refresh(qp);
}

/* The holder of a target's mutex may have lost its core. If it has been stopped, the request is refused. */
static int let_holder_run(struct shfi_channel *channel, const uint64_t *unused)
{
	SHFI_UNCANCELLED(usleep(1000));
	return 0;
}

struct shfi_qp *shfi_xrc_enter(struct shfi_channel *channel,
			       struct shfi_qp_slot *slot,
			       const struct shfi_header *request)
{
	struct shfi_xrc_srq *srq = slot ? slot->xrc_srq : NULL;
	struct shfi_backlog *backlog = &channel->rx->backlog;
	struct responder *responder = NULL;
	struct shfi_xrc_target *target;

	if (!srq || shfi_header_service(request) != SHFI_XRC ||
	    request->op > SHFI_OP_PROBE)
		return NULL;
	target = shfi_target_find(srq->domain, request->xrc_target);
	if (!target)
		return shfi_refuse(NULL,
				   "SRQ %#x: its XRC domain has no QP %#x",
				   request->dest_qp, request->xrc_target);
	if (!shfi_target_trylock(target)) {
		shfi_channel_call(channel, (struct shfi_blocking_call){
						   .run = let_holder_run });
		backlog->wants_repeat = true;
		return NULL;
	}
	if (READ_ONCE(target->qpn) == request->xrc_target &&
	    shfi_state_is_live(target->status.state) &&
	    channel->ops->is_from_peer(channel, target))
		responder = find_responder(channel, srq, target,
					   request->xrc_target);
	if (responder && backlog->turnover >= responder->doubts_until) {
		load_target(&responder->qp, target);
		return &responder->qp;
	}
	backlog->wants_repeat |= !!responder;
	shfi_target_unlock(target);
	return NULL;
}

void shfi_xrc_leave(struct shfi_qp *qp)
{
	struct shfi_xrc_target *target = to_responder(qp)->target;

	target->established = !qp->resp.awaits_first_packet;
	if (!qp->resp.failure.syndrome) {
		target->psn = qp->resp.psn;
		target->msn = qp->resp.msn;
	}
	shfi_target_unlock(target);
}
