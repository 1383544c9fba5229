/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A QP as the InfiniBand transport sees it: its state, queues and two halves. */
#ifndef SHFI_TRANSPORT_TRANSPORT_H
#define SHFI_TRANSPORT_TRANSPORT_H

#include "../queue/completion.h"
#include "requester.h"
#include "responder.h"

#define SHFI_RNR_RETRY_FOREVER 7

struct shfi_transport {
	enum ibv_qp_state state;
	uint32_t qp_num;
	struct shfi_wire *wire; /* from RTR until reset */
	struct shfi_domain domain;

	/* The attributes, as ibv_modify_qp() set them. */
	uint32_t dest_qp;
	uint32_t access;
	uint16_t dlid;
	uint8_t sl;
	uint8_t mtu_shift;
	uint8_t timeout;
	uint8_t retry_cnt;
	uint8_t rnr_retry;
	uint8_t min_rnr_timer;
	uint8_t max_rd_atomic;
	uint8_t max_dest_rd_atomic;
	bool notify_drained;

	struct shfi_work_queue sq, rq;
	struct shfi_completion_queue *send_cq, *recv_cq;
	struct shfi_qp_status *status;
	void (*raise)(struct shfi_transport *tr, enum ibv_event_type event);

	struct shfi_requester req;
	struct shfi_responder resp;
};

/* The transition must be a legal one. Errors flush, and reset discards. */
void shfi_transport_set_state(struct shfi_transport *tr,
			      enum ibv_qp_state state);

/* Completes whatever has been posted to a QP in error. */
void shfi_transport_flush(struct shfi_transport *tr);

/* Whether the state allows packets in and out. */
static inline bool shfi_transport_is_live(const struct shfi_transport *tr)
{
	return tr->state >= IBV_QPS_RTR && tr->state <= IBV_QPS_SQD;
}

/* After anything that it tells the transport, the link asks this. */
static inline bool shfi_transport_has_output(const struct shfi_transport *tr)
{
	return tr->req.next != tr->sq.head || tr->req.probe_due ||
	       tr->resp.due || tr->resp.ack_due;
}

/* Returns true if there is more to send, and the wire has no room. */
bool shfi_transport_transmit(struct shfi_transport *tr);
void shfi_transport_sent(struct shfi_transport *tr, enum shfi_role role,
			 bool fault);
void shfi_transport_receive(struct shfi_transport *tr,
			    const struct shfi_packet *packet);

/* For the two halves. */

/* Fills in what every packet of the QP has in common, and zeroes the rest. */
static inline void shfi_transport_begin(const struct shfi_transport *tr,
					struct shfi_message *message,
					enum shfi_op op, uint64_t psn)
{
	message->header = (struct shfi_packet){
		.op = op,
		.flags = SHFI_ONLY,
		.mtu_shift = tr->mtu_shift,
		.dest_qp = tr->dest_qp,
		.psn = psn & SHFI_PSN_MASK,
	};
	message->source = (struct shfi_sgl){ .domain = &tr->domain };
	message->inline_data = NULL;
	message->offset = 0;
}

/* These complete the oldest request with success. */
void shfi_complete_send(struct shfi_transport *tr);
void shfi_complete_recv(struct shfi_transport *tr,
			const struct shfi_packet *last, uint32_t length);

/* These complete the oldest request with an error, and flush the QP. */
void shfi_fail_send(struct shfi_transport *tr, enum ibv_wc_status status);
void shfi_fail_recv(struct shfi_transport *tr, enum ibv_wc_status status);

/* Flushes the QP for an error that no request can report. */
void shfi_fail_with_event(struct shfi_transport *tr, enum ibv_event_type event);

#endif
