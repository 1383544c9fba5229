// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "deferred.h"

#include "../link/binding.h"
#include "../memory/window.h"
#include "ud_send.h"
#include <common/log.h>

static void quiesce(void *endpoint)
{
	shfi_endpoint_quiesce(endpoint);
}

static enum ibv_wc_status change_window(struct shfi_endpoint *endpoint,
					const struct shfi_domain *domain,
					const struct shfi_send_wqe *wqe)
{
	if (wqe->opcode == IBV_WR_BIND_MW)
		return shfi_window_bind(domain, wqe->rkey, &wqe->bind, quiesce,
					endpoint) ?
			       IBV_WC_SUCCESS :
			       IBV_WC_MW_BIND_ERR;
	if (!shfi_window_invalidate(domain, wqe->rkey))
		return IBV_WC_MW_BIND_ERR;
	shfi_endpoint_quiesce(endpoint);
	return IBV_WC_SUCCESS;
}

/* With the QP locked. Returns the carrier that it has let go of, if any. */
static struct shfi_carrier *turn_to_srq(struct shfi_binding *binding,
					uint32_t srqn,
					struct shfi_carrier *carrier)
{
	struct shfi_carrier *former = shfi_binding_carrier(binding);

	binding->qp.srqn = srqn;
	binding->qp.dest_qp = srqn;
	if (carrier->is_lane)
		shfi_binding_move(binding, carrier, true);
	return former;
}

/* Another host steers each request to its SRQ by itself. */
static struct shfi_carrier *find_srq(struct shfi_endpoint *endpoint,
				     unsigned int wanted, uint32_t srqn,
				     bool is_remote)
{
	struct shfi_link *link;

	if (is_remote)
		return srqn ? &endpoint->roce->carrier : NULL;
	return shfi_endpoint_connect(endpoint, srqn, &link) ?
		       NULL :
		       &link->lanes[wanted].carrier;
}

static void run_connected(struct shfi_endpoint *endpoint,
			  struct shfi_binding *binding)
{
	struct shfi_qp *qp = &binding->qp;
	enum ibv_wc_status status = IBV_WC_SUCCESS;
	const struct shfi_send_wqe *waiting;
	struct shfi_carrier *carrier = NULL;
	struct shfi_send_wqe wqe;
	unsigned int sl;
	bool is_remote;

	shfi_binding_lock(binding);
	sl = qp->path.sl;
	waiting = shfi_requester_deferred(qp);
	if (waiting)
		wqe = *waiting;
	is_remote = waiting && !shfi_binding_carrier(binding)->is_lane;
	shfi_binding_unlock(binding);
	if (!waiting)
		return;

	if (shfi_wqe_is_local(&wqe))
		status = change_window(endpoint, &qp->domain, &wqe);
	else if (!(carrier = find_srq(
			   endpoint, shfi_wanted_lane(qp->qp_num, wqe.srqn, sl),
			   wqe.srqn, is_remote)))
		status = shfi_refuse(IBV_WC_RETRY_EXC_ERR,
				     "QP %#x: remote_srqn %#x leads nowhere",
				     qp->qp_num, wqe.srqn);

	/* It may have been flushed meanwhile, but nothing new can have been posted in its place. */
	shfi_binding_lock(binding);
	if (shfi_requester_deferred(qp)) {
		if (carrier)
			carrier = turn_to_srq(binding, wqe.srqn, carrier);
		shfi_requester_resume(qp, status);
		shfi_binding_transmit(binding);
	}
	shfi_binding_unlock(binding);
	shfi_endpoint_release(endpoint, carrier);
}

SHFI_SIDE_PATH void shfi_run_errands(struct shfi_endpoint *endpoint, bool wait)
{
	struct shfi_poll_set *watch = &endpoint->watch;
	struct shfi_errand *errand;

	if (wait)
		shfi_lock(&endpoint->errands_lock);
	else if (!shfi_trylock(&endpoint->errands_lock))
		return;
	/* Those that come back, as a datagram with no credit does, wait their turn. */
	for (unsigned int left = READ_ONCE(watch->errand_count);
	     left && (errand = shfi_watch_take_errand(watch, NULL)); left--) {
		struct shfi_binding *binding =
			container_of(errand, struct shfi_binding, errand);

		if (binding->qp.type == IBV_QPT_UD)
			shfi_send_datagrams(endpoint, binding);
		else
			run_connected(endpoint, binding);
	}
	shfi_unlock(&endpoint->errands_lock);
}

void shfi_cancel_errand(struct shfi_endpoint *endpoint,
			struct shfi_binding *binding)
{
	shfi_lock(&endpoint->errands_lock);
	shfi_watch_take_errand(&endpoint->watch, &binding->errand);
	shfi_unlock(&endpoint->errands_lock);
}
