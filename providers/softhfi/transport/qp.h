/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A QP as the InfiniBand transport sees it: its state, queues and two halves. */
#ifndef SHFI_TRANSPORT_QP_H
#define SHFI_TRANSPORT_QP_H

#include "cq.h"
#include "path.h"
#include "requester.h"
#include "responder.h"
#include "srq.h"

#define SHFI_RNR_RETRY_FOREVER 7

/* How far a responder has got. */
struct shfi_sequence {
	uint32_t psn, msn;
};

struct shfi_qp {
	enum ibv_qp_state state;
	enum ibv_qp_type type;
	uint8_t service; /* the packet flags that go with @type */
	bool watched; /* each request needs a look, so none takes a short cut */
	bool controls_congestion;
	uint32_t qp_num;
	union shfi_path path; /* that its packets take */
	uint64_t admitted; /* the last path that it took a packet from */
	struct shfi_wire *wire; /* from RTR until reset; never for UD */
	struct shfi_domain domain;

	/* The attributes, as ibv_modify_qp() set them. */
	uint32_t dest_qp;
	uint32_t xrc_target; /* an initiator's peer; @dest_qp is then an SRQ */
	uint32_t srqn; /* the SRQ that @wire leads to, or zero */
	uint32_t qkey;
	uint32_t access;
	uint32_t rate_limit; /* in kbit/s, or zero */
	uint8_t migration; /* enum ibv_mig_state */
	bool has_refused_to_migrate; /* and said so */
	uint8_t mtu_shift;
	uint8_t timeout;
	uint8_t retry_cnt;
	uint8_t rnr_retry;
	uint8_t min_rnr_timer;
	uint8_t max_rd_atomic;
	uint8_t max_dest_rd_atomic;
	bool notify_drained;

	struct shfi_work_queue sq, rq;
	struct shfi_shared_queue *srq; /* @rq then holds the receive in use */
	struct shfi_endpoint_memory *memory; /* for the subnet */
	struct shfi_sequence *shared; /* where an XRC target's processes meet */
	struct shfi_completion_queue *send_cq, *recv_cq;
	struct shfi_qp_status *status;
	void (*raise)(struct shfi_qp *qp, enum ibv_event_type event);
	/* If set, it publishes @state, as others share @status. */
	void (*share_state)(struct shfi_qp *qp);

	struct shfi_requester req;
	struct shfi_responder resp;
	struct shfi_path_attr primary, alternate;
};

static inline void shfi_qp_count(struct shfi_qp *qp, enum shfi_counter counter,
				 uint64_t amount)
{
	shfi_count_at(qp->wire, qp->path.source, counter, amount);
}

/* For a packet that the QP drops. A UD QP has no wire of its own. */
static inline void shfi_count_violation(struct shfi_qp *qp,
					struct shfi_wire *wire,
					enum shfi_counter counter)
{
	shfi_count_at(wire, qp->path.source, counter, 1);
	WRITE_ONCE(qp->memory->has_violations, true);
}

void shfi_qp_publish_depths(struct shfi_qp *qp);

/* The transition must be a legal one. Errors flush, and reset discards. */
void shfi_qp_set_state(struct shfi_qp *qp, enum ibv_qp_state state);

/* All but the addresses, the state of migration and the sequence numbers. */
void shfi_qp_configure(struct shfi_qp *qp, const struct ibv_qp_attr *attr);

/* Completes whatever has been posted to a queue in error. */
void shfi_qp_flush(struct shfi_qp *qp);

/* Whether the state allows packets in and out. */
static inline bool shfi_state_is_live(enum ibv_qp_state state)
{
	return state >= IBV_QPS_RTR && state <= IBV_QPS_SQE;
}

static inline bool shfi_qp_is_live(const struct shfi_qp *qp)
{
	return shfi_state_is_live(qp->state);
}

/* After anything that it tells the transport, the link asks this. */
static inline bool shfi_qp_has_output(const struct shfi_qp *qp)
{
	return qp->req.next != qp->sq.head || qp->req.probe_due ||
	       qp->resp.due || qp->resp.ack_due;
}

/* Returns true if there is more to send, and the wire has no room. */
bool shfi_qp_transmit(struct shfi_qp *qp);
void shfi_qp_sent(struct shfi_qp *qp, enum shfi_role role, bool fault);
void shfi_qp_receive(struct shfi_qp *qp, const struct shfi_packet *packet);

/* For the two halves. */

static inline enum shfi_op shfi_op_for(enum ibv_wr_opcode opcode)
{
	static const uint8_t ops[SHFI_WR_OPCODES] = {
		[IBV_WR_SEND] = SHFI_OP_SEND,
		[IBV_WR_SEND_WITH_IMM] = SHFI_OP_SEND,
		[IBV_WR_SEND_WITH_INV] = SHFI_OP_SEND,
		[IBV_WR_RDMA_WRITE] = SHFI_OP_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = SHFI_OP_WRITE,
		[IBV_WR_ATOMIC_WRITE] = SHFI_OP_ATOMIC_WRITE,
		[SHFI_WR_FLUSH] = SHFI_OP_FLUSH,
		[IBV_WR_RDMA_READ] = SHFI_OP_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = SHFI_OP_COMPARE_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = SHFI_OP_FETCH_ADD,
	};

	return ops[opcode];
}

static inline enum shfi_op shfi_op_of(const struct shfi_send_wqe *wqe)
{
	return shfi_op_for(wqe->opcode);
}

/* Fills in what every packet of the QP has in common, and zeroes the rest. */
static inline void shfi_qp_head(const struct shfi_qp *qp,
				struct shfi_packet *header, enum shfi_op op,
				uint64_t psn)
{
	*header = (struct shfi_packet){
		.op = op,
		.flags = SHFI_ONLY | qp->service,
		.xrc_target = qp->xrc_target,
		.mtu_shift = qp->mtu_shift,
		.dest_qp = qp->dest_qp,
		.psn = psn & SHFI_PSN_MASK,
		.path = qp->path,
	};
	/* As a whole word, which is how it is read next. */
	header->path.word &=
		~(union shfi_path){ .flags = shfi_op_is_response(op) ?
						     SHFI_PATH_FECN :
						     SHFI_PATH_BECN }
			 .word;
}

/* Adds what every connected request has. */
static inline void shfi_request_head(struct shfi_packet *header,
				     const struct shfi_send_wqe *wqe,
				     enum ibv_wr_opcode opcode)
{
	static const uint8_t flags[SHFI_WR_OPCODES] = {
		[IBV_WR_SEND_WITH_IMM] = SHFI_IMMEDIATE,
		[IBV_WR_SEND_WITH_INV] = SHFI_INVALIDATE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = SHFI_IMMEDIATE,
	};

	header->flags |= flags[opcode] | SHFI_ACK_REQUEST;
	header->va = wqe->remote_addr;
	header->rkey = wqe->rkey;
	header->total = wqe->length;
}

/* Adds what goes with a payload. */
static inline void shfi_request_load(struct shfi_packet *header,
				     const struct shfi_send_wqe *wqe)
{
	header->length = wqe->length;
	header->imm = wqe->imm;
	if (wqe->flags & IBV_SEND_SOLICITED)
		header->flags |= SHFI_SOLICITED;
}

static inline void shfi_qp_begin(const struct shfi_qp *qp,
				 struct shfi_message *message, enum shfi_op op,
				 uint64_t psn)
{
	shfi_qp_head(qp, &message->header, op, psn);
	message->source = (struct shfi_sgl){ .domain = &qp->domain,
					     .access = SHFI_ACCESS_LOCAL };
	message->inline_data = NULL;
	message->offset = 0;
}

/* Gives a message the payload of a request. */
static inline void shfi_qp_load(struct shfi_message *message,
				const struct shfi_send_wqe *wqe)
{
	shfi_request_load(&message->header, wqe);
	message->source.sge = wqe->sge;
	if (wqe->flags & IBV_SEND_INLINE)
		message->inline_data = (const char *)wqe->sge;
}

static inline struct shfi_sgl
shfi_request_buffer(const struct shfi_qp *qp, const struct shfi_send_wqe *wqe)
{
	return (struct shfi_sgl){
		.domain = &qp->domain,
		.sge = wqe->sge,
		.access = SHFI_ACCESS_LOCAL |
			  (shfi_op_fetches(shfi_op_of(wqe)) ?
				   IBV_ACCESS_LOCAL_WRITE :
				   0),
	};
}

static inline void shfi_qp_revoke(struct shfi_qp *qp)
{
	if (qp->wire && qp->wire->places)
		qp->wire->ops->revoke(qp->wire, qp);
}

/* Adapters and rxe round their own limits up so. */
static inline uint32_t shfi_response_slots(const struct shfi_qp *qp)
{
	return shfi_power_of_two(qp->max_dest_rd_atomic);
}

/* The receive in use or next to be, or NULL. */
static inline const struct shfi_recv_wqe *shfi_claim_receive(struct shfi_qp *qp)
{
	if (unlikely(shfi_work_queue_empty(&qp->rq)) &&
	    (!qp->srq || !shfi_srq_take(qp->srq, &qp->rq)))
		return NULL;
	return shfi_wqe_at(&qp->rq, qp->rq.tail);
}

static inline struct shfi_sgl
shfi_receive_buffer(const struct shfi_qp *qp, const struct shfi_recv_wqe *wqe)
{
	return (struct shfi_sgl){ qp->srq ? &qp->srq->domain : &qp->domain,
				  wqe->sge,
				  SHFI_ACCESS_LOCAL | IBV_ACCESS_LOCAL_WRITE };
}

struct shfi_taken_recv {
	uint64_t wr_id;
	uint32_t position; /* of the next */
};

static inline struct shfi_taken_recv shfi_take_recv(struct shfi_qp *qp)
{
	const struct shfi_recv_wqe *wqe = shfi_wqe_at(&qp->rq, qp->rq.tail++);

	return (struct shfi_taken_recv){ wqe->wr_id, qp->rq.tail };
}

/* The second half of shfi_complete_recv(). */
void shfi_report_recv(struct shfi_qp *qp, struct shfi_taken_recv receive,
		      const struct shfi_packet *last, uint32_t length);

/* These complete the oldest request with success. */
void shfi_complete_send(struct shfi_qp *qp);
void shfi_complete_recv(struct shfi_qp *qp, const struct shfi_packet *last,
			uint32_t length);

/* These complete the oldest request with an error, and flush what must be. */
void shfi_fail_send(struct shfi_qp *qp, enum ibv_wc_status status);
void shfi_fail_recv(struct shfi_qp *qp, enum ibv_wc_status status);

/* Flushes the QP for an error that no request can report. */
void shfi_fail_with_event(struct shfi_qp *qp, enum ibv_event_type event);
/* The same with IBV_EVENT_QP_FATAL, for a QP that may be in any state. */
void shfi_fail_if_live(struct shfi_qp *qp);

#endif
