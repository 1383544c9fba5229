// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Takes the place of the transport's cq.c and event.c. Completions go into the consumer's CQ, and its
 * handlers are called as the endpoint is unlocked. Those may post, poll and arm, but not sleep.
 */
#include <providers/softhfi/transport/ud.h>

#include "qp.h"

/* It stays NULL, as no event is queued on a thread. */
struct shfi_queued_event *shfi_newest_event;

void shfi_deliver_queued_events(void)
{
}

/* Only an SRQ's come this way. */
void shfi_queue_event(struct shfi_event_source *source, uint32_t type,
		      uint32_t target_qpn)
{
	source->deliver(source, (struct shfi_event){ .type = type });
}

static void make_eventful(struct shfi_kqp *qp)
{
	if (list_empty(&qp->eventful))
		list_add_tail(&qp->eventful, &qp->kep->eventful_qps);
}

void shfi_kqp_raise(struct shfi_qp *transport, enum ib_event_type event)
{
	__set_bit(event, &shfi_kqp_of(transport)->events);
	make_eventful(shfi_kqp_of(transport));
}

static void convert(const struct shfi_kqp *qp, const struct ibv_wc *from,
		    struct ib_wc *wc)
{
	*wc = (struct ib_wc){
		.wr_id = from->wr_id,
		.status = from->status,
		.opcode = from->opcode,
		.byte_len = from->byte_len,
		.qp = qp->ib,
		.ex.imm_data = from->imm_data,
		.src_qp = from->src_qp,
		.slid = from->slid,
		.wc_flags = (int)from->wc_flags,
		.pkey_index = qp->transport.primary.pkey_index,
		.sl = from->sl,
		.dlid_path_bits = from->dlid_path_bits,
		.port_num = qp->transport.primary.port,
	};
	/* On RoCE, the transport has the type of the header in place of the service level. */
	if (qp->kep->endpoint.roce && (wc->wc_flags & IB_WC_GRH)) {
		wc->wc_flags |= IB_WC_WITH_NETWORK_HDR_TYPE;
		wc->network_hdr_type = wc->sl == SHFI_NETWORK_IPV4 ?
					       RDMA_NETWORK_IPV4 :
					       RDMA_NETWORK_IPV6;
	}
	if (qp->kep->endpoint.roce)
		wc->sl = 0;
}

/* The transport fills an entry in after it has been given it, so each is passed on when the next is wanted. */
static void pass_on(struct shfi_kendpoint *kep)
{
	struct shfi_kernel_cqe cqe = { .released = (u32 *)kep->cqe.released,
				       .position = kep->cqe.position };
	struct shfi_kcq *cq = kep->cqe_queue;
	enum shfi_cq_outcome outcome;

	if (!cq)
		return;
	kep->cqe_queue = NULL;
	convert(cq->qp, &kep->cqe.wc, &cqe.wc);
	shfi_kernel_cq_make_room(cq->ib);
	outcome = shfi_kernel_cq_add(cq->ib, &cqe, kep->cqe.solicited);
	if (outcome == SHFI_CQE_FIRES) {
		cq->owes_event = true;
		make_eventful(cq->qp);
	} else if (outcome == SHFI_CQE_LOST) {
		cq->queue.overrun = true;
		shfi_kqp_ring(cq->qp);
	}
}

struct shfi_cqe *shfi_cq_add_slowly(struct shfi_completion_queue *queue,
				    bool solicited)
{
	struct shfi_kcq *cq = container_of(queue, struct shfi_kcq, queue);
	struct shfi_kendpoint *kep = cq->qp->kep;

	pass_on(kep);
	kep->cqe_queue = cq;
	return &kep->cqe;
}

void shfi_cq_purge(struct shfi_completion_queue *queue, uint32_t qp_num)
{
	struct shfi_kcq *cq = container_of(queue, struct shfi_kcq, queue);

	pass_on(cq->qp->kep);
	shfi_kernel_cq_purge(cq->ib, cq->qp->ib);
}

static void announce(struct shfi_kcq *cq)
{
	if (cq->owes_event && cq->ib->comp_handler)
		cq->ib->comp_handler(cq->ib, cq->ib->cq_context);
	cq->owes_event = false;
}

/* In the order of their numbers, which has the last WQE's after the error that led to it. */
static void raise_events(struct shfi_kqp *qp)
{
	struct ib_event event = { .device = qp->ib->device,
				  .element.qp = qp->ib };

	for (; qp->events; qp->events &= qp->events - 1) {
		event.event = __ffs(qp->events);
		if (qp->ib->event_handler)
			qp->ib->event_handler(&event, qp->ib->qp_context);
	}
}

void shfi_kendpoint_deliver(struct shfi_kendpoint *kep)
{
	struct shfi_kqp *qp, *next;

	pass_on(kep);
	if (list_empty(&kep->eventful_qps))
		return;
	/* As after an interrupt, the softirqs that the handlers raise run at once. */
	local_bh_disable();
	list_for_each_entry_safe(qp, next, &kep->eventful_qps, eventful)
	{
		list_del_init(&qp->eventful);
		announce(&qp->recv_cq);
		announce(&qp->send_cq);
		raise_events(qp);
	}
	local_bh_enable();
}
