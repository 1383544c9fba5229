// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Making, changing and destroying kernel QPs. */
#include "qp.h"

#include <common/log.h>
#include <providers/softhfi/core/modify.h>

#include "mr.h"

/* Under the lock, so that a request is either seen by the flush that follows, or is posted in the new state. */
static void share_state(struct shfi_qp *transport)
{
	struct shfi_kqp *qp = shfi_kqp_of(transport);

	transport->status->state = transport->state;
	spin_lock_irq(&qp->lock);
	qp->state = transport->state;
	if (qp->state == IB_QPS_RESET)
		qp->posted = 0;
	spin_unlock_irq(&qp->lock);
}

static const struct shfi_qp_owner owner = { .raise = shfi_kqp_raise,
					    .share_state = share_state,
					    .change_key = shfi_kmr_change_key };

static int check_init_attr(const struct ib_qp_init_attr *attr)
{
	u32 flags = attr->qp_type == IB_QPT_UD ?
			    IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK :
			    0;
	const struct ib_qp_cap *cap = &attr->cap;

	if ((attr->qp_type != IB_QPT_RC && attr->qp_type != IB_QPT_UD) ||
	    (attr->create_flags & ~flags))
		return shfi_refuse(
			-EOPNOTSUPP,
			"create_qp: qp_type %d with create_flags %#x is not supported",
			attr->qp_type, attr->create_flags);
	if (!attr->send_cq || !attr->recv_cq || cap->max_inline_data ||
	    max(cap->max_send_wr, attr->srq ? 0 : cap->max_recv_wr) >
		    SHFI_MAX_QP_WR ||
	    max(cap->max_send_sge, attr->srq ? 0 : cap->max_recv_sge) >
		    SHFI_MAX_SGE)
		return shfi_refuse(
			-EINVAL,
			"create_qp: it takes two CQs, queues of up to %d requests of %d SGEs, and no inline data",
			SHFI_MAX_QP_WR, SHFI_MAX_SGE);
	return -shfi_faults_count(SHFI_CALL_CREATE_QP);
}

static void describe(struct shfi_kqp *qp, const struct ib_qp_init_attr *attr)
{
	struct shfi_qp *transport = &qp->transport;

	spin_lock_init(&qp->lock);
	INIT_LIST_HEAD(&qp->rung);
	INIT_LIST_HEAD(&qp->eventful);
	qp->forced_flags =
		attr->sq_sig_type == IB_SIGNAL_ALL_WR ? IB_SEND_SIGNALED : 0;
	qp->send_cq = (struct shfi_kcq){ .qp = qp, .ib = attr->send_cq };
	qp->recv_cq = (struct shfi_kcq){ .qp = qp, .ib = attr->recv_cq };

	transport->type = attr->qp_type;
	transport->service = attr->qp_type == IB_QPT_RC ? 0 : SHFI_UNRELIABLE;
	transport->blocks_own_multicasts = attr->create_flags;
	transport->domain = shfi_domain_of(qp->ib->pd);
	transport->send_cq = &qp->send_cq.queue;
	transport->recv_cq = &qp->recv_cq.queue;
	transport->srq = attr->srq ? &shfi_ksrq_of(attr->srq)->queue : NULL;
	transport->owner = &owner;
	transport->endpoint = &qp->kep->endpoint;
	shfi_fault_rng_init(transport->rng);
}

/* As adapters do, it grants all the places that a queue's memory has. */
static int init_queues(struct shfi_kqp *qp, const struct ib_qp_cap *wanted)
{
	struct shfi_qp *transport = &qp->transport;
	struct ib_qp_cap *cap = &qp->cap;

	cap->max_rdma_ctxs = wanted->max_rdma_ctxs;
	cap->max_send_wr = shfi_power_of_two(wanted->max_send_wr);
	cap->max_send_sge = max(wanted->max_send_sge, 1U);
	if (!transport->srq) {
		cap->max_recv_wr = shfi_power_of_two(wanted->max_recv_wr);
		cap->max_recv_sge = max(wanted->max_recv_sge, 1U);
	}
	return -(
		shfi_work_queue_init(&transport->sq, cap->max_send_wr, sizeof(struct shfi_send_wqe) + cap->max_send_sge * sizeof(struct ib_sge)) ?:
			shfi_work_queue_init(
				&transport->rq, cap->max_recv_wr,
				transport->srq ?
					transport->srq->stride :
					shfi_recv_wqe_size(cap->max_recv_sge)));
}

/* With the endpoint locked. */
static int take_number(struct shfi_kqp *qp)
{
	struct shfi_endpoint *endpoint = &qp->kep->endpoint;
	struct shfi_qp *transport = &qp->transport;
	int slot =
		shfi_number_kernel_qp(qp->kep->context, endpoint->id, qp->ib);

	if (slot < 0)
		return slot;
	transport->qp_num = transport->domain.qp_num = qp->ib->qp_num;
	if (shfi_endpoint_add_qp(endpoint, transport->qp_num) ||
	    !(transport->status =
		      shfi_qp_status_map(qp->kep->memory_file, slot))) {
		shfi_unnumber_kernel_qp(qp->ib);
		return -ENOMEM;
	}
	*transport->status = (struct shfi_qp_status){};
	if (transport->type == IB_QPT_UD)
		shfi_find_slot(&endpoint->qp_table, transport->qp_num)->ud_qp =
			transport;
	return 0;
}

static void free_qp(struct shfi_kqp *qp)
{
	shfi_work_queue_destroy(&qp->transport.sq);
	shfi_work_queue_destroy(&qp->transport.rq);
	shfi_kendpoint_put(qp->kep);
	free(qp);
}

struct shfi_kqp *shfi_kqp_create(struct ib_qp *ib, struct ib_qp_init_attr *attr)
{
	int err = check_init_attr(attr);
	struct shfi_kendpoint *kep = err ? ERR_PTR(err) :
					   shfi_kendpoint_get(ib->device);
	struct shfi_kqp *qp;

	if (IS_ERR(kep))
		return ERR_CAST(kep);
	qp = calloc(1, sizeof(*qp));
	if (!qp) {
		shfi_kendpoint_put(kep);
		return ERR_PTR(-ENOMEM);
	}
	qp->ib = ib;
	qp->kep = kep;
	describe(qp, attr);
	shfi_kendpoint_lock(kep);
	err = init_queues(qp, &attr->cap) ?: take_number(qp);
	shfi_kendpoint_unlock(kep);
	if (err) {
		free_qp(qp);
		return ERR_PTR(err);
	}
	attr->cap = qp->cap;
	return qp;
}

static int resolve(struct shfi_qp *transport, const char *verb,
		   const struct rdma_ah_attr *attr,
		   struct shfi_address *address)
{
	return shfi_kendpoint_resolve(shfi_kqp_of(transport)->kep, attr,
				      address);
}

/* With the endpoint locked. */
static int modify(struct shfi_kqp *qp, const struct ib_qp_attr *attr, int mask)
{
	struct shfi_qp *transport = &qp->transport;
	struct shfi_qp_traits traits = {
		.qp_num = transport->qp_num,
		.qp_type = transport->type,
		.mtu = IB_MTU_4096,
		.ports = qp->ib->device->phys_port_cnt,
		.max_rd_atomic = SHFI_MAX_RD_ATOMIC,
		.max_dest_rd_atomic = SHFI_MAX_RD_ATOMIC,
		.is_roce = transport->endpoint->roce,
	};
	int err;

	/* An adapter has begun on all that was posted before. */
	shfi_kqp_answer_doorbell(&qp->rung);
	err = shfi_modify(transport, &traits, resolve, attr, mask);
	/* The core holds the references to the source GIDs. */
	transport->attr.ah_attr.grh.sgid_attr = NULL;
	transport->attr.alt_ah_attr.grh.sgid_attr = NULL;
	/* The thread has to arm whatever channel has become hot. */
	shfi_wake_thread(&transport->endpoint->poll_set);
	return -err;
}

int shfi_kqp_modify(struct shfi_kqp *qp, const struct ib_qp_attr *attr,
		    int mask)
{
	bool stops = (mask & IB_QP_STATE) && attr->qp_state == IB_QPS_ERR;
	/* A consumer that cannot drain a QP frees what its completions point to. */
	int err = stops ? 0 : -shfi_faults_count(SHFI_CALL_MODIFY_QP);

	if (err)
		return err;
	shfi_kendpoint_lock(qp->kep);
	err = modify(qp, attr, mask);
	shfi_kendpoint_unlock(qp->kep);
	return err;
}

void shfi_kqp_query(struct shfi_kqp *qp, struct ib_qp_attr *attr,
		    struct ib_qp_init_attr *init_attr)
{
	shfi_kendpoint_lock(qp->kep);
	shfi_qp_query(&qp->transport, attr);
	shfi_kendpoint_unlock(qp->kep);
	attr->cur_qp_state = attr->qp_state;
	attr->cap = qp->cap;
	*init_attr = (struct ib_qp_init_attr){
		.qp_context = qp->ib->qp_context,
		.send_cq = qp->send_cq.ib,
		.recv_cq = qp->recv_cq.ib,
		.srq = qp->ib->srq,
		.cap = qp->cap,
		.sq_sig_type = qp->forced_flags ? IB_SIGNAL_ALL_WR :
						  IB_SIGNAL_REQ_WR,
		.qp_type = qp->ib->qp_type,
	};
}

void shfi_kqp_destroy(struct shfi_kqp *qp)
{
	static const struct ib_qp_attr reset = { .qp_state = IB_QPS_RESET };
	struct shfi_kendpoint *kep = qp->kep;

	shfi_kendpoint_lock(kep);
	/* The buffers of requests that have not begun may have been freed already. */
	spin_lock_irq(&qp->lock);
	qp->posted = qp->transport.sq.head;
	spin_unlock_irq(&qp->lock);
	shfi_find_slot(&kep->endpoint.qp_table, qp->ib->qp_num)->ud_qp = NULL;
	modify(qp, &reset, IB_QP_STATE);
	shfi_kendpoint_cancel(kep, &qp->rung);
	qp->events = 0;
	shfi_qp_status_unmap(qp->transport.status);
	shfi_unnumber_kernel_qp(qp->ib);
	shfi_kendpoint_unlock(kep);
	free_qp(qp);
}
