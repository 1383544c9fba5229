// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wraps the verbs of QPs and SRQs. */
#include "watch.h"

/* The same for all QPs. */
static typeof(((struct ibv_qp_ex *)NULL)->wr_complete) _Atomic next_wr_complete;
/* The QP that this thread is destroying, and not merely resetting. */
static SHFI_THREAD_LOCAL uint32_t ending_qp_num;

/* NULL for an XRC target, and for a QP that has been inherited, which is reported. */
static struct shfi_watched_qp *use(struct ibv_qp *ibv)
{
	struct shfi_watched_qp *qp = to_verbs_qp(ibv)->transport.watched;

	return qp && !shfi_is_inherited(&qp->object, "QP", ibv->qp_num) ? qp :
									  NULL;
}

/* Posting */

static int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr,
		     struct ibv_send_wr **bad_wr)
{
	use(ibv);
	return shfi_reported(shfi_next.post_send(ibv, wr, bad_wr));
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	use(&ex->qp_base);
	return shfi_reported(next_wr_complete(ex));
}

/* Only a queue that is empty and in use can be found so by a peer. */
static void come_late(struct shfi_watched_queue *queue, bool is_in_use)
{
	bool is_empty;

	if (!is_in_use || !shfi_provokes(SHFI_LATE_RECEIVE))
		return;
	shfi_lock_records();
	is_empty = TAILQ_EMPTY(&queue->requests[SHFI_POSTED]);
	shfi_unlock_records();
	if (is_empty)
		shfi_delay_receive();
}

static int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr,
		     struct ibv_recv_wr **bad_wr)
{
	struct shfi_verbs_qp *own = to_verbs_qp(ibv);
	struct shfi_watched_qp *qp = use(ibv);
	int err;

	if (!qp || !own->has_own_receives)
		return shfi_reported(shfi_next.post_recv(ibv, wr, bad_wr));
	come_late(&qp->rq,
		  shfi_state_is_live(shfi_state_hint(&own->transport)));
	shfi_note_receives(&qp->rq, &own->transport.domain,
			   own->cap.max_recv_sge, wr);
	err = shfi_next.post_recv(ibv, wr, bad_wr);
	if (err && *bad_wr) {
		shfi_withdraw_receives(&qp->rq, *bad_wr);
		if ((uint32_t)(*bad_wr)->num_sge > own->cap.max_recv_sge)
			shfi_note_misuse(
				SHFI_GRANT, SHFI_CALLERS_WARNING,
				&own->transport,
				"A receive with %d SGEs is refused, as QP %#x has a max_recv_sge of %u.",
				(*bad_wr)->num_sge, ibv->qp_num,
				own->cap.max_recv_sge);
	}
	return shfi_reported(err);
}

static int post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr,
			 struct ibv_recv_wr **bad_wr)
{
	struct shfi_srq *srq = to_shfi_srq(ibv);
	int err;

	if (shfi_is_inherited(&srq->watched->object, "SRQ", ibv->handle))
		return shfi_reported(shfi_next.post_srq_recv(ibv, wr, bad_wr));
	come_late(srq->watched, srq->users);
	shfi_note_receives(srq->watched, &srq->queue.domain, srq->max_sge, wr);
	err = shfi_next.post_srq_recv(ibv, wr, bad_wr);
	if (err && *bad_wr)
		shfi_withdraw_receives(srq->watched, *bad_wr);
	return shfi_reported(err);
}

/* Resetting and destroying a QP */

static void leave_cq(struct shfi_cq_source *source)
{
	if (source->cq)
		shfi_interval_remove(&source->cq->sources, &source->key);
	source->cq = NULL;
}

struct leftovers {
	unsigned int requests, flushes;
	const struct shfi_stack *posted_at; /* of one of them */
};

/* Completions, and the signalled requests that have none yet. */
static void count_leftovers(struct shfi_watched_cq *cq,
			    struct shfi_cq_source *source, uint32_t qp_num,
			    struct leftovers *left)
{
	struct shfi_completion_queue *entries = &cq->cq->queue;
	struct shfi_watched_queue *queue = source->queue;
	struct shfi_watched_request *request;

	for (uint32_t i = 0; i < entries->count; i++) {
		const struct ibv_wc *wc = &shfi_cq_entry(entries, i)->wc;

		if (wc->qp_num != qp_num ||
		    shfi_is_receive(wc) != queue->receives)
			continue;
		++*(wc->status == IBV_WC_WR_FLUSH_ERR ? &left->flushes :
							&left->requests);
		/* An SRQ goes on, and must not keep their records. */
		if (queue->receives &&
		    (request = shfi_find_receive(cq, wc, SHFI_POSTED,
						 SHFI_SHOWN))) {
			left->posted_at = left->posted_at ?: request->posted_at;
			shfi_drop_request(request);
		}
	}
	if (queue->receives)
		return;
	TAILQ_FOREACH(request, &queue->requests[SHFI_POSTED], entry) {
		if (request->is_signalled)
			left->posted_at = left->posted_at ?: request->posted_at;
		left->requests +=
			request->is_signalled &&
			(int32_t)(request->position - queue->qp->sq.tail) >= 0;
	}
}

/* A program that has disconnected and is ending leaves flushes, and never polls again. */
static void report_leftovers(struct shfi_watched_cq *cq, uint32_t qp_num,
			     const struct leftovers *left)
{
	struct shfi_finding *finding = SHFI_FINDING(
				    SHFI_UNPOLLED, false,
				    { "That was at", shfi_reporter->capture() },
				    { "One of them was posted at",
				      left->posted_at }),
			    *copy;

	snprintf(
		finding->text, sizeof(finding->text),
		"QP %#x was %s with completions still to be polled: %u, of which %u are flushes.",
		qp_num, qp_num == ending_qp_num ? "destroyed" : "reset",
		left->requests + left->flushes, left->flushes);
	if (left->requests)
		shfi_file(finding);
	else if (left->flushes && shfi_checks(SHFI_UNPOLLED) &&
		 (copy = malloc(sizeof(*copy))))
		free(atomic_exchange(&cq->unpolled,
				     memcpy(copy, finding, sizeof(*copy))));
}

bool shfi_note_purge(struct shfi_watched_cq *cq, uint32_t qp_num)
{
	struct shfi_completion_queue *entries = &cq->cq->queue;
	bool leaves_entries = qp_num == ending_qp_num &&
			      shfi_provokes(SHFI_UNPOLLED);
	struct leftovers left = {};

	shfi_lock_records();
	for (int receives = 0; receives < 2; receives++) {
		struct shfi_cq_source *source =
			shfi_find_source(cq, qp_num, receives);

		if (!source)
			continue;
		count_leftovers(cq, source, qp_num, &left);
		if (source->queue->qp) {
			shfi_drop_requests(source->queue);
			source->queue->fenced_from = 0;
		}
		if (qp_num == ending_qp_num)
			leave_cq(source);
	}
	report_leftovers(cq, qp_num, &left);
	shfi_unlock_records();
	/* Polling those frees no place in a queue any more. */
	for (uint32_t i = 0; leaves_entries && i < entries->count; i++)
		if (shfi_cq_entry(entries, i)->wc.qp_num == qp_num)
			shfi_cq_entry(entries, i)->released =
				&entries->released;
	return leaves_entries;
}

static void forget_qp(struct shfi_watched *object)
{
	struct shfi_watched_qp *qp =
		container_of(object, struct shfi_watched_qp, object);

	shfi_drop_requests(&qp->sq);
	shfi_drop_requests(&qp->rq);
	leave_cq(&qp->sources[0]);
	leave_cq(&qp->sources[1]);
	free(qp);
}

static int destroy_qp(struct ibv_qp *ibv)
{
	struct shfi_watched_qp *qp = to_verbs_qp(ibv)->transport.watched;
	int err;

	ending_qp_num = qp && qp->object.pid == shfi_pid ? ibv->qp_num : 0;
	err = shfi_next.destroy_qp(ibv);
	ending_qp_num = 0;
	shfi_deliver_events();
	if (!err && qp)
		shfi_end_watch(&qp->object);
	return shfi_reported(err);
}

static int modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	use(ibv);
	return shfi_reported(shfi_next.modify_qp(ibv, attr, mask));
}

static int attach_comp_cntr(struct ibv_qp *ibv, struct ibv_comp_cntr *cntr,
			    struct ibv_qp_attach_comp_cntr_attr *attr)
{
	struct shfi_watched_qp *qp = use(ibv);
	int err = shfi_next.qp_attach_comp_cntr(ibv, cntr, attr);

	for (int receives = 0; !err && qp && receives < 2; receives++)
		shfi_note_counter(qp->sources[receives].queue);
	return shfi_reported(err);
}

/* Making a QP */

static bool shows_no_slack(void)
{
	return shfi_checks(SHFI_GRANT) || shfi_provokes(SHFI_GRANT);
}

static int query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
		    struct ibv_qp_init_attr *init_attr)
{
	struct shfi_watched_qp *qp = use(ibv);
	int err = shfi_next.query_qp(ibv, attr, mask, init_attr);

	if (!err && qp && shows_no_slack())
		init_attr->cap.max_inline_data = attr->cap.max_inline_data =
			qp->asked_inline;
	return shfi_reported(err);
}

/* The entries that led to an event are in their CQs before it comes. */
static void deliver(struct shfi_event_source *source, struct shfi_event event)
{
	struct shfi_qp *qp =
		&container_of(source, struct shfi_verbs_qp, events)->transport;

	shfi_release_entries(shfi_watched_cq(qp->send_cq), SHFI_NEVER);
	shfi_release_entries(shfi_watched_cq(qp->recv_cq), SHFI_NEVER);
	qp->watched->deliver(source, event);
}

static void join_cq(struct shfi_cq_source *source,
		    struct shfi_completion_queue *cq, const struct shfi_qp *qp,
		    struct shfi_watched_queue *queue)
{
	uintptr_t key = shfi_source_key(qp->qp_num, queue->receives);

	*source = (struct shfi_cq_source){ { .start = key, .end = key + 1 },
					   shfi_watched_cq(cq),
					   queue,
					   qp->type == IBV_QPT_UD };
	source->cq->user = shfi_pid;
	shfi_interval_add(&source->cq->sources, &source->key);
}

/*
 * A check shows the program what it asked for and keeps the slack, so that going past that is only
 * a warning. The worst case has no slack.
 */
static void grant(struct shfi_verbs_qp *own, const struct ibv_qp_cap *asked,
		  struct ibv_qp_cap *cap)
{
	own->transport.watched->asked_inline =
		MIN(asked->max_inline_data, own->cap.max_inline_data);
	if (shfi_provokes(SHFI_GRANT)) {
		own->cap.max_inline_data = own->transport.watched->asked_inline;
		own->cap.max_send_sge = asked->max_send_sge;
		own->cap.max_recv_sge =
			MIN(asked->max_recv_sge, own->cap.max_recv_sge);
		own->plain_receiver = 0;
	}
	*cap = own->cap;
	if (shows_no_slack())
		cap->max_inline_data = own->transport.watched->asked_inline;
}

/* Takes a QP that has just been made, or NULL. */
static struct ibv_qp *watch_qp(struct ibv_qp *ibv, struct ibv_qp_cap asked,
			       struct ibv_qp_cap *cap)
{
	struct shfi_verbs_qp *own = ibv ? to_verbs_qp(ibv) : NULL;
	struct shfi_watched_qp *qp;
	int err;

	if (!own || own->target)
		return ibv;
	qp = calloc(1, sizeof(*qp));
	err = qp ? shfi_watchdog_start() : ENOMEM;
	if (err || !qp) {
		shfi_next.destroy_qp(ibv);
		free(qp);
		return shfi_fail(err);
	}
	shfi_queue_init(&qp->sq, &own->transport, false);
	shfi_queue_init(&qp->rq, &own->transport, true);
	shfi_series_init(&qp->requests);
	shfi_series_init(&qp->responses);
	shfi_series_init(&qp->writes);
	shfi_lock_records();
	shfi_watch(&qp->object, ibv->context, forget_qp);
	join_cq(&qp->sources[0], own->transport.send_cq, &own->transport,
		&qp->sq);
	join_cq(&qp->sources[1], own->transport.recv_cq, &own->transport,
		ibv->srq ? to_shfi_srq(ibv->srq)->watched : &qp->rq);
	shfi_unlock_records();

	shfi_qp_lock(&own->transport);
	own->transport.watched = qp;
	qp->deliver = own->events.deliver;
	own->events.deliver = deliver;
	shfi_qp_unlock(&own->transport);
	grant(own, &asked, cap);
	if (own->verbs.qp_ex.wr_complete) {
		next_wr_complete = own->verbs.qp_ex.wr_complete;
		own->verbs.qp_ex.wr_complete = wr_complete;
	}
	return ibv;
}

static struct ibv_qp *create_qp(struct ibv_pd *pd,
				struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_cap asked = attr->cap;

	return watch_qp(shfi_next.create_qp(pd, attr), asked, &attr->cap);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context,
				   struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp_cap asked = attr->cap;

	return watch_qp(shfi_next.create_qp_ex(context, attr), asked,
			&attr->cap);
}

/* SRQs */

static void forget_srq(struct shfi_watched *object)
{
	struct shfi_watched_queue *queue =
		container_of(object, struct shfi_watched_queue, object);

	shfi_drop_requests(queue);
	if (queue->of_cq.le_prev)
		LIST_REMOVE(queue, of_cq);
	free(queue);
}

/* Takes an SRQ that has just been made, or NULL. */
static struct ibv_srq *watch_srq(struct ibv_srq *ibv)
{
	struct shfi_srq *srq = ibv ? to_shfi_srq(ibv) : NULL;

	if (!srq)
		return NULL;
	srq->watched = calloc(1, sizeof(*srq->watched));
	if (!srq->watched || (srq->cq && shfi_watchdog_start())) {
		free(srq->watched);
		shfi_next.destroy_srq(ibv);
		return shfi_fail(ENOMEM);
	}
	shfi_queue_init(srq->watched, NULL, true);
	shfi_lock_records();
	shfi_watch(&srq->watched->object, ibv->context, forget_srq);
	if (srq->cq) {
		shfi_watched_cq(&srq->cq->queue)->user = shfi_pid;
		LIST_INSERT_HEAD(&shfi_watched_cq(&srq->cq->queue)->xrc_srqs,
				 srq->watched, of_cq);
	}
	shfi_unlock_records();
	return ibv;
}

static struct ibv_srq *create_srq(struct ibv_pd *pd,
				  struct ibv_srq_init_attr *attr)
{
	return watch_srq(shfi_next.create_srq(pd, attr));
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context,
				     struct ibv_srq_init_attr_ex *attr)
{
	return watch_srq(shfi_next.create_srq_ex(context, attr));
}

static int destroy_srq(struct ibv_srq *ibv)
{
	struct shfi_watched_queue *queue = to_shfi_srq(ibv)->watched;
	int err = shfi_next.destroy_srq(ibv);

	if (!err)
		shfi_end_watch(&queue->object);
	return err;
}

void shfi_watch_qps(struct verbs_context_ops *ops)
{
	ops->post_send = post_send;
	ops->post_recv = post_recv;
	ops->post_srq_recv = post_srq_recv;
	ops->create_qp = create_qp;
	ops->create_qp_ex = create_qp_ex;
	ops->modify_qp = modify_qp;
	ops->qp_attach_comp_cntr = attach_comp_cntr;
	ops->query_qp = query_qp;
	ops->destroy_qp = destroy_qp;
	ops->create_srq = create_srq;
	ops->create_srq_ex = create_srq_ex;
	ops->destroy_srq = destroy_srq;
}
