/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A QP as the InfiniBand transport sees it: its state, its queues and its two halves. */
#ifndef SHFI_TRANSPORT_QP_H
#define SHFI_TRANSPORT_QP_H

#include "../util/fault.h"
#include "counter.h"
#include "cq.h"
#include "path.h"
#include "requester.h"
#include "responder.h"

#define SHFI_RNR_RETRY_FOREVER 7

/* A message of up to this length needs so little credit that it may pass waiting descriptors. */
#define SHFI_SHORT_MESSAGE SHFI_CACHE_LINE

/* A QP belongs to a verbs QP or to a kernel QP, or is an XRC responder. All but @raise may be NULL. */
struct shfi_qp_owner {
	void (*raise)(struct shfi_qp *qp, enum ibv_event_type event);
	/* Tells others of a new state, in place of @status, and before any request is flushed. */
	void (*share_state)(struct shfi_qp *qp);
	/* Whether another process has reset or destroyed the QP meanwhile. */
	bool (*is_stale)(const struct shfi_qp *qp);
	/* Does a local request, for an owner that can change a key with no deferred work. */
	enum ibv_wc_status (*change_key)(struct shfi_qp *qp,
					 const struct shfi_send_wqe *wqe);
};

struct shfi_qp {
	/*
	 * From RTR until reset; never for UD. Its lock is then the QP's, in place of @own_lock.
	 * Sequentially consistent, and stable while the QP is locked.
	 */
	struct shfi_channel *_Atomic channel;
	struct shfi_flow *flow;
	struct shfi_lock own_lock;
	uint8_t service; /* the header flags that go with @type */
	uint8_t mtu_shift;
	enum ibv_qp_state state;
	enum ibv_qp_type type;
	uint32_t qp_num;
	uint32_t dest_qp;
	/* Its process, if a lone request may take the fast paths of the posting verbs; or zero. */
	pid_t plain_sender;
	uint32_t xrc_target; /* an initiator's peer; @dest_qp is then an SRQ */
	union shfi_path path; /* that its packets take */
	uint64_t admitted; /* the last path that it took a packet from */
	struct shfi_domain domain;

	struct shfi_work_queue sq, rq;
	struct shfi_shared_queue *srq; /* @rq then holds the receive in use */
	struct shfi_completion_queue *send_cq, *recv_cq;
	/* By enum shfi_counted_op; or NULL. With any, its responder takes no fast path. */
	struct shfi_completion_counter **counters;
	/* What its receive completions have in common. */
	struct shfi_cqe recv_template;
	const struct shfi_domain *recv_domain; /* its own, or its SRQ's */
	struct shfi_requester req;
	struct shfi_responder resp;

	struct ibv_qp_attr
		attr; /* as ibv_modify_qp() set them, or as migration has changed them */
	struct shfi_path_attr primary, alternate;
	uint8_t migration; /* enum ibv_mig_state */
	bool blocks_own_multicasts;

	bool is_watched; /* each request is paced, or has its path looked at */
	bool controls_congestion;
	bool has_refused_to_migrate; /* and has raised the event for that */
	uint32_t subnet_changes; /* of a UD QP: as of @admitted */
	struct shfi_link_mtus link_mtus; /* of @path; for a UD QP, of @admitted */
	uint32_t srqn; /* the SRQ that an XRC initiator's channel leads to, or zero */

	struct shfi_endpoint *endpoint;
	const struct shfi_qp_owner *owner;
	struct shfi_qp_status *status;
	struct shfi_watched_qp *watched; /* see check/ */
	void *route_handle;
	uint64_t deadline; /* while it is @timed */
	/* In its channel's lists. */
	TAILQ_ENTRY(shfi_qp) member, ready, waiting, timed;
	TAILQ_ENTRY(shfi_qp) deferred; /* in its endpoint's */
	struct shfi_series_rng rng[2]; /* by role */
};

/* The lock */

/* Returns the QP's channel, locked; or NULL if it has none, or that is busy, or the QP has left it. */
static inline struct shfi_channel *shfi_qp_trylock(struct shfi_qp *qp)
{
	struct shfi_channel *channel = qp->channel;

	if (unlikely(!channel || !shfi_trylock(&channel->lock)))
		return NULL;
	if (likely(qp->channel == channel))
		return channel;
	shfi_unlock(&channel->lock);
	return NULL;
}

/* Returns the QP's channel, or NULL. */
struct shfi_channel *shfi_qp_lock(struct shfi_qp *qp);

static inline void shfi_qp_unlock(struct shfi_qp *qp)
{
	struct shfi_channel *channel = qp->channel;

	if (likely(channel))
		shfi_channel_unlock_nested(channel);
	else
		shfi_unlock(&qp->own_lock);
	shfi_deliver_events();
}

/* All that follows needs the QP locked. */

/*
 * Gives the QP @route in place of the one that it has, or no route if that is NULL, and leaves
 * it locked. A QP that is not @reachable takes no packets.
 */
void shfi_qp_move(struct shfi_qp *qp, const struct shfi_route *route,
		  bool reachable);

/* State and attributes: qp.c */

/* Without the QP's lock. sparse takes no enum for an atomic access. */
static inline enum ibv_qp_state shfi_state_hint(const struct shfi_qp *qp)
{
	return READ_ONCE(*(const unsigned int *)&qp->state);
}

/* Whether the state allows packets in and out. */
static inline bool shfi_state_is_live(enum ibv_qp_state state)
{
	return state >= IBV_QPS_RTR && state <= IBV_QPS_SQE;
}

static inline bool shfi_qp_is_live(const struct shfi_qp *qp)
{
	return shfi_state_is_live(qp->state);
}

static inline bool shfi_qp_is_stale(const struct shfi_qp *qp)
{
	return qp->owner->is_stale && qp->owner->is_stale(qp);
}

/* Works out what the fast paths go by, after a change to its state, path or channel. */
void shfi_qp_review(struct shfi_qp *qp);
/* After a change to @attr. */
void shfi_qp_configure(struct shfi_qp *qp);
/* Then takes the PSNs and the state of migration, if @mask names them, and goes to @state. */
void shfi_qp_modify(struct shfi_qp *qp, int mask, enum ibv_qp_state state);
/* Gives all attributes, with those that change by themselves. */
void shfi_qp_query(const struct shfi_qp *qp, struct ibv_qp_attr *attr);
void shfi_qp_publish_depths(struct shfi_qp *qp);

/* After this the channel holds nothing of the QP, and its peer touches none of its memory. */
void shfi_qp_stop(struct shfi_qp *qp);
/* Completes whatever has been posted to a queue that is in error. */
void shfi_qp_flush(struct shfi_qp *qp);
/* Asks for the QP's deferred work to be done, by the progress thread if none other does by @deadline. */
void shfi_qp_defer(struct shfi_qp *qp, uint64_t deadline);

/* These complete the oldest request with an error, and flush what must be flushed. */
void shfi_fail_send(struct shfi_qp *qp, enum ibv_wc_status status);
void shfi_fail_recv(struct shfi_qp *qp, enum ibv_wc_status status);
/* Flushes the QP for an error that no request can report. */
void shfi_fail_with_event(struct shfi_qp *qp, enum ibv_event_type event);
/* For a QP in any state: with IBV_EVENT_QP_FATAL, or with no event of its own. */
void shfi_fail_if_live(struct shfi_qp *qp);
void shfi_fail_with_device(struct shfi_qp *qp);

/* Packets in and out */

static inline bool shfi_qp_has_output(const struct shfi_qp *qp)
{
	return qp->req.next != qp->sq.head || qp->req.probe_due ||
	       qp->resp.due || qp->resp.ack_due;
}

/* Returns true if there is more to send, and the channel has no room. */
bool shfi_qp_transmit(struct shfi_qp *qp);
/* For a verb: starts on what has been posted to a connected QP, or flushes any QP in error. */
void shfi_qp_start(struct shfi_qp *qp, struct shfi_channel *channel);
/* Returns true if the packet was a request, and has been taken. */
bool shfi_qp_receive(struct shfi_qp *qp, struct shfi_packet *packet);

/* Whether packets with these @flags that come by @path, with that MTU, may try the PIO fast path. */
static inline bool shfi_qp_admits_plain(const struct shfi_qp *qp,
					union shfi_path path, uint8_t mtu_shift,
					uint8_t flags)
{
	return path.word == qp->admitted && mtu_shift == qp->mtu_shift &&
	       (flags & SHFI_UNRELIABLE) == qp->service;
}

/* A longer message must not take the credit that the SDMA engine is waiting for. */
static inline bool shfi_suits_pio(const struct shfi_channel *channel,
				  uint32_t length)
{
	return length < channel->pio_size &&
	       (length <= SHFI_SHORT_MESSAGE || !channel->sdma.count);
}

/* Returns SHFI_QUEUED for a message that the caller is to submit as a descriptor instead. */
static inline enum shfi_send_result
shfi_qp_try_pio(struct shfi_qp *qp, const struct shfi_message *message)
{
	struct shfi_channel *channel = qp->channel;
	uint32_t length = message->header.length;
	enum shfi_send_result result;

	if (!shfi_suits_pio(channel, length))
		return SHFI_QUEUED;
	result = channel->ops->send(channel, qp, message);
	if (unlikely(result == SHFI_BLOCKED) && length > SHFI_SHORT_MESSAGE)
		return SHFI_QUEUED;
	return result;
}

/* Copies out the payload of a message that @qp sends. Returns false if it cannot be read. */
static SHFI_ALWAYS_INLINE bool
shfi_message_gather(const struct shfi_message *message,
		    const struct shfi_qp *qp, void *to,
		    enum shfi_copy_mode mode)
{
	uint32_t offset = message->offset, length = message->header.length;
	const char *data = message->data;
	struct shfi_sgl list;

	if (message->flags & SHFI_INLINE)
		return mode == SHFI_COPY_PLAIN ?
			       shfi_copy_inline(to, data + offset, length) :
			       shfi_copy(to, data + offset, length, mode);
	list = shfi_message_list(&qp->domain, message->header.op,
				 message->data);
	return shfi_sgl_gather(&list, offset, to, length, mode);
}

/* For the two halves, and for UD */

static inline void shfi_qp_count(struct shfi_qp *qp, enum shfi_counter counter,
				 uint64_t amount)
{
	shfi_count_at(qp->channel, qp->path.source, counter, amount);
}

/* For a packet that the QP drops. A UD QP has no channel of its own. */
static inline void shfi_count_violation(struct shfi_qp *qp,
					struct shfi_channel *channel,
					enum shfi_counter counter)
{
	shfi_count_at(channel, qp->path.source, counter, 1);
	WRITE_ONCE(channel->memory->has_violations, true);
}

static inline enum shfi_op shfi_op_of_opcode(enum ibv_wr_opcode opcode)
{
	static const uint8_t ops[SHFI_WR_OPCODES] = {
		[IBV_WR_SEND] = SHFI_OP_SEND,
		[IBV_WR_SEND_WITH_IMM] = SHFI_OP_SEND,
		[IBV_WR_SEND_WITH_INV] = SHFI_OP_SEND,
		[IBV_WR_RDMA_WRITE] = SHFI_OP_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = SHFI_OP_WRITE,
		[IBV_WR_ATOMIC_WRITE] = SHFI_OP_ATOMIC_WRITE,
		[IBV_WR_FLUSH] = SHFI_OP_FLUSH,
		[IBV_WR_RDMA_READ] = SHFI_OP_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = SHFI_OP_COMPARE_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = SHFI_OP_FETCH_ADD,
	};

	return ops[opcode];
}

static inline enum shfi_op shfi_op_of(const struct shfi_send_wqe *wqe)
{
	return shfi_op_of_opcode(wqe->opcode);
}

static inline bool shfi_wqe_needs_response(const struct shfi_send_wqe *wqe)
{
	return unlikely(wqe->opcode >= IBV_WR_RDMA_READ) &&
	       shfi_op_needs_response(shfi_op_of(wqe));
}

/* Fills in what every packet of the QP has in common, and zeroes the rest. */
static inline void shfi_qp_begin_message(const struct shfi_qp *qp,
					 enum shfi_op op, uint64_t psn,
					 struct shfi_message *message)
{
	/* Requests show congestion by FECN, and responses report it by BECN. */
	union shfi_path unwanted = { .flags = shfi_op_is_response(op) ?
						      SHFI_PATH_FECN :
						      SHFI_PATH_BECN };

	*message = (struct shfi_message){
		.header = { .op = op,
			    .flags = SHFI_ONLY | qp->service,
			    .xrc_target = qp->xrc_target,
			    .mtu_shift = qp->mtu_shift,
			    .dest_qp = qp->dest_qp,
			    .psn = psn & SHFI_PSN_MASK,
			    .path.word = qp->path.word & ~unwanted.word },
	};
}

/* The same for a work request. Its @opcode is given apart, so that a constant can be folded in. */
static SHFI_ALWAYS_INLINE void
shfi_qp_build_request(const struct shfi_qp *qp, const struct shfi_send_wqe *wqe,
		      enum ibv_wr_opcode opcode, uint64_t psn,
		      struct shfi_message *message)
{
	struct shfi_header *header = &message->header;
	enum shfi_op op = shfi_op_of_opcode(opcode);

	shfi_qp_begin_message(qp, op, psn, message);
	header->length = shfi_op_fetches(op) ? 0 : wqe->length;
	header->total = wqe->length;
	if (opcode == IBV_WR_SEND_WITH_IMM ||
	    opcode == IBV_WR_RDMA_WRITE_WITH_IMM ||
	    opcode == IBV_WR_SEND_WITH_INV) {
		header->flags |= opcode == IBV_WR_SEND_WITH_INV ?
					 SHFI_INVALIDATE :
					 SHFI_IMMEDIATE;
		header->imm = wqe->imm;
	}
	if (op <= SHFI_OP_WRITE)
		header->flags |=
			wqe->flags & IBV_SEND_SOLICITED ? SHFI_SOLICITED : 0;
	message->data = wqe->sge;
	message->flags = wqe->flags & IBV_SEND_INLINE ? SHFI_INLINE : 0;
	if (op == SHFI_OP_SEND)
		return;
	header->va = wqe->remote_addr;
	header->rkey = wqe->rkey;
	if (shfi_op_needs_response(op))
		header->awaited = qp->req.reads + qp->req.atomics;
	if (op == SHFI_OP_COMPARE_SWAP || op == SHFI_OP_FETCH_ADD) {
		header->compare = wqe->compare_add;
		header->operand = op == SHFI_OP_FETCH_ADD ? wqe->compare_add :
							    wqe->swap;
	} else if (unlikely(op == SHFI_OP_FLUSH)) {
		header->operand = wqe->compare_add;
		header->total = wqe->swap;
	}
}

/* The same for the @response to a request. An atomic write and a flush are answered like a READ of nothing. */
static SHFI_ALWAYS_INLINE void
shfi_qp_build_response(const struct shfi_qp *qp,
		       const struct shfi_response *response,
		       struct shfi_message *message)
{
	if (response->op <= SHFI_OP_READ) {
		shfi_qp_begin_message(qp, SHFI_OP_READ_RESPONSE,
				      response->psn + response->skipped,
				      message);
		message->header.length = response->range.length;
	} else {
		shfi_qp_begin_message(qp, SHFI_OP_ATOMIC_ACK, response->psn,
				      message);
		message->header.operand = response->found;
	}
	message->data = &response->range;
	message->header.syndrome = SHFI_ACK;
	message->header.msn = response->msn;
}

static inline struct shfi_sgl
shfi_request_buffer(const struct shfi_qp *qp, const struct shfi_send_wqe *wqe)
{
	return shfi_message_list(&qp->domain, shfi_op_of(wqe), wqe->sge);
}

/* What a request needs of its QP and its rkey. A flush names the access that it needs itself. */
static inline uint32_t shfi_remote_access(enum shfi_op op)
{
	static const uint8_t access[SHFI_OPS] = {
		[SHFI_OP_WRITE] = IBV_ACCESS_REMOTE_WRITE,
		[SHFI_OP_ATOMIC_WRITE] = IBV_ACCESS_REMOTE_WRITE,
		[SHFI_OP_READ] = IBV_ACCESS_REMOTE_READ,
		[SHFI_OP_COMPARE_SWAP] = IBV_ACCESS_REMOTE_ATOMIC,
		[SHFI_OP_FETCH_ADD] = IBV_ACCESS_REMOTE_ATOMIC,
	};

	return access[op];
}

static inline bool shfi_qp_allows_reads(const struct shfi_qp *qp)
{
	return qp->attr.qp_access_flags & IBV_ACCESS_REMOTE_READ;
}

/* Both the address that the request names, and the one that its key translates that to. */
static inline bool shfi_atomic_is_aligned(uint64_t va, const void *target)
{
	return !((va | (uintptr_t)target) % sizeof(uint64_t));
}

static inline bool shfi_execute_atomic(const struct shfi_header *request,
				       uint64_t *target, uint64_t *found)
{
	return shfi_atomic(target,
			   request->op == SHFI_OP_FETCH_ADD ? NULL :
							      &request->compare,
			   request->operand, found);
}

/* Adapters and rxe round their own limits up in the same way. */
static inline uint32_t shfi_response_slots(const struct shfi_qp *qp)
{
	return shfi_power_of_two(qp->attr.max_dest_rd_atomic);
}

/* Takes one from the SRQ if need be. */
static inline bool shfi_has_receive(struct shfi_qp *qp)
{
	return likely(!shfi_work_queue_empty(&qp->rq)) ||
	       (qp->srq && shfi_srq_take(qp->srq, &qp->rq));
}

/* The receive that is in use, or is next to be; or NULL. */
static inline const struct shfi_recv_wqe *shfi_claim_receive(struct shfi_qp *qp)
{
	return shfi_has_receive(qp) ? shfi_wqe_at(&qp->rq, qp->rq.tail) : NULL;
}

static inline struct shfi_sgl
shfi_receive_buffer(const struct shfi_qp *qp, const struct shfi_recv_wqe *wqe)
{
	return (struct shfi_sgl){ qp->recv_domain, wqe->sge,
				  SHFI_ACCESS_LOCAL | IBV_ACCESS_LOCAL_WRITE };
}

/* Work completions: completion.c */

/* Completes the send requests before the position @end. Returns false if the CQ has overrun. */
bool shfi_complete_sends(struct shfi_qp *qp, uint32_t end);
/* Completes @wqe, the oldest receive, for a message of @length that ends with @last. */
void shfi_complete_recv(struct shfi_qp *qp, const struct shfi_recv_wqe *wqe,
			const struct shfi_header *last, uint32_t length);
/* These complete the oldest request with an error, and do nothing else. */
void shfi_report_failed_send(struct shfi_qp *qp, enum ibv_wc_status status);
void shfi_report_failed_recv(struct shfi_qp *qp, enum ibv_wc_status status);

static inline void shfi_complete_send(struct shfi_qp *qp)
{
	shfi_complete_sends(qp, qp->sq.tail + 1);
}

#endif
