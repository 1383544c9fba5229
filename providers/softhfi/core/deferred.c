// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "deferred.h"

#include <common/log.h>

#include "channels.h"
#include "routes.h"

static void quiesce(void *endpoint)
{
	shfi_endpoint_quiesce(endpoint);
}

static enum ibv_wc_status change_window(struct shfi_qp *qp,
					const struct shfi_send_wqe *wqe)
{
	if (wqe->opcode == IBV_WR_BIND_MW)
		return shfi_window_bind(&qp->domain, wqe->rkey, &wqe->bind,
					quiesce, qp->endpoint) ?
			       IBV_WC_SUCCESS :
			       IBV_WC_MW_BIND_ERR;
	if (!shfi_window_invalidate(&qp->domain, wqe->rkey))
		return IBV_WC_MW_BIND_ERR;
	shfi_endpoint_quiesce(qp->endpoint);
	return IBV_WC_SUCCESS;
}

static void run_connected(struct shfi_qp *qp)
{
	enum ibv_wc_status status = IBV_WC_SUCCESS;
	const struct shfi_send_wqe *waiting;
	struct shfi_route route = {};
	struct shfi_address address;
	struct shfi_send_wqe wqe;

	shfi_qp_lock(qp);
	address = qp->primary.address;
	waiting = shfi_requester_deferred(qp);
	if (waiting)
		wqe = *waiting;
	shfi_qp_unlock(qp);
	if (!waiting)
		return;

	route.dest_qp = wqe.srqn;
	if (shfi_wqe_is_local(&wqe))
		status = change_window(qp, &wqe);
	else if (shfi_open_route_to_srq(qp, &address, &route))
		status = shfi_refuse(IBV_WC_RETRY_EXC_ERR,
				     "QP %#x: remote_srqn %#x leads nowhere",
				     qp->qp_num, wqe.srqn);

	/* It may have been flushed meanwhile, but nothing new can have been posted in its place. */
	shfi_qp_lock(qp);
	if (shfi_requester_deferred(qp)) {
		if (route.channel)
			shfi_qp_move(qp, &route, true);
		route.channel = NULL;
		if (!shfi_wqe_is_local(&wqe) && status == IBV_WC_SUCCESS)
			qp->srqn = qp->dest_qp = wqe.srqn;
		shfi_requester_resume(qp, status);
	}
	shfi_qp_unlock(qp);
	shfi_close_route(&route);
}

/* Takes @qp off the list if it is there; or, given NULL, the QP that has waited longest. */
static struct shfi_qp *take(struct shfi_endpoint *endpoint, struct shfi_qp *qp)
{
	shfi_lock(&endpoint->deferred_lock);
	qp = qp ?: TAILQ_FIRST(&endpoint->deferred);
	if (qp && SHFI_IS_LISTED(qp, deferred)) {
		SHFI_LEAVE(&endpoint->deferred, qp, deferred);
		WRITE_ONCE(endpoint->deferred_count,
			   endpoint->deferred_count - 1);
	}
	shfi_unlock(&endpoint->deferred_lock);
	return qp;
}

SHFI_SIDE_PATH void shfi_run_deferred(struct shfi_endpoint *endpoint, bool wait)
{
	struct shfi_qp *qp;

	if ((wait ? pthread_mutex_lock :
		    pthread_mutex_trylock)(&endpoint->deferred_mutex))
		return;
	/* A QP that comes back, as one whose datagram finds no credit does, waits for the next run. */
	for (unsigned int left = READ_ONCE(endpoint->deferred_count);
	     left && (qp = take(endpoint, NULL)); left--) {
		if (qp->type == IBV_QPT_UD) {
			shfi_qp_lock(qp);
			shfi_send_datagrams_and_unlock(qp);
		} else {
			run_connected(qp);
		}
	}
	pthread_mutex_unlock(&endpoint->deferred_mutex);
}

void shfi_cancel_deferred(struct shfi_qp *qp)
{
	pthread_mutex_lock(&qp->endpoint->deferred_mutex);
	take(qp->endpoint, qp);
	pthread_mutex_unlock(&qp->endpoint->deferred_mutex);
}
