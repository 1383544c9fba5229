// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Kernel SRQs. */
#include <common/log.h>

#include "mr.h"
#include "qp.h"

static void deliver_event(struct shfi_event_source *source,
			  struct shfi_event event)
{
	struct ib_srq *ib =
		container_of(source, struct shfi_ksrq, queue.events)->ib;
	struct ib_event raised = { .device = ib->device,
				   .element.srq = ib,
				   .event = event.type };

	if (ib->event_handler)
		ib->event_handler(&raised, ib->srq_context);
}

struct shfi_ksrq *shfi_ksrq_create(struct ib_srq *ib, struct ib_srq_attr *attr)
{
	int err = shfi_faults_count(SHFI_CALL_CREATE_SRQ);
	struct shfi_ksrq *srq;

	if (err)
		return ERR_PTR(-err);
	if (!attr->max_wr || attr->max_wr > SHFI_MAX_SRQ_WR ||
	    attr->max_sge > SHFI_MAX_SGE)
		return shfi_refuse(
			ERR_PTR(-EINVAL),
			"create_srq: it takes from 1 to %d receives of up to %d SGEs",
			SHFI_MAX_SRQ_WR, SHFI_MAX_SGE);
	srq = calloc(1, sizeof(*srq));
	if (!srq)
		return ERR_PTR(-ENOMEM);
	srq->ib = ib;
	srq->max_sge = attr->max_sge = max(attr->max_sge, 1U);
	spin_lock_init(&srq->lock);
	srq->queue.domain = shfi_domain_of(ib->pd);
	srq->queue.events.deliver = deliver_event;
	err = shfi_work_queue_init(&srq->queue.queue, attr->max_wr,
				   shfi_recv_wqe_size(srq->max_sge));
	srq->queue.stride = srq->queue.queue.stride;
	srq->kep = err ? ERR_PTR(-err) : shfi_kendpoint_get(ib->device);
	if (!IS_ERR(srq->kep))
		return srq;
	err = (int)PTR_ERR(srq->kep);
	shfi_work_queue_destroy(&srq->queue.queue);
	free(srq);
	return ERR_PTR(err);
}

void shfi_ksrq_destroy(struct shfi_ksrq *srq)
{
	shfi_kendpoint_put(srq->kep);
	shfi_work_queue_destroy(&srq->queue.queue);
	free(srq);
}

int shfi_ksrq_modify(struct shfi_ksrq *srq, const struct ib_srq_attr *attr,
		     enum ib_srq_attr_mask mask)
{
	if (mask != IB_SRQ_LIMIT || attr->srq_limit > srq->queue.queue.depth)
		return shfi_refuse(
			-EINVAL,
			"modify_srq: it takes only a limit, of up to max_wr");
	shfi_kendpoint_lock(srq->kep);
	srq->queue.limit = attr->srq_limit;
	shfi_kendpoint_unlock(srq->kep);
	return 0;
}

void shfi_ksrq_query(struct shfi_ksrq *srq, struct ib_srq_attr *attr)
{
	*attr = (struct ib_srq_attr){ .max_wr = srq->queue.queue.depth,
				      .max_sge = srq->max_sge,
				      .srq_limit =
					      READ_ONCE(srq->queue.limit) };
}
