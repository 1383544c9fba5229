// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wraps the verbs of CQs. */
#include <unistd.h>

#include "watch.h"

#define ARMING_PAUSE_US 100

/* The same for all CQs. */
static typeof(((struct ibv_cq_ex *)NULL)->start_poll) _Atomic next_start_poll;
static typeof(((struct ibv_cq_ex *)NULL)->next_poll) _Atomic next_next_poll;

static struct shfi_watched_cq *watched(struct ibv_cq *ibv)
{
	return shfi_watched_cq(&to_shfi_cq(ibv)->queue);
}

/* A forked child may have put a QP of its own on its parent's CQ. */
static void use(struct shfi_watched_cq *cq)
{
	if (unlikely(cq->user != shfi_pid))
		shfi_is_inherited(&cq->object, "CQ", cq->cq->ibv.handle);
}

/* Polling */

/* The fields after @first, and up to the end. */
#define FROM(wc, first) \
	&(wc)->first, sizeof(*(wc)) - offsetof(struct ibv_wc, first)

static void spoil_failure(struct ibv_wc *wc, uint64_t junk)
{
	/* A program that trusts the opcode does most harm with one of the other kind. */
	*wc = (struct ibv_wc){
		.wr_id = wc->wr_id,
		.status = wc->status,
		.vendor_err = wc->vendor_err,
		.qp_num = wc->qp_num,
		.opcode = junk % 4 ? (shfi_is_receive(wc) ? IBV_WC_SEND :
							    IBV_WC_RECV) :
				     (junk >> 8 & 0x3f) | 0x40,
		.byte_len = junk >> 32 | 1,
		.invalidated_rkey = junk >> 16,
		.src_qp = junk >> 40,
		.wc_flags = IBV_WC_WITH_IMM |
			    (junk >> 4 & (IBV_WC_GRH | IBV_WC_WITH_INV)),
		.pkey_index = junk >> 20,
		.slid = junk >> 24,
		.sl = junk >> 28,
		.dlid_path_bits = junk >> 36,
	};
}

static void spoil_success(struct ibv_wc *wc, bool is_datagram, uint64_t junk)
{
	if (!(wc->wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV)))
		wc->invalidated_rkey = junk >> 16 | 1;
	/* As on ConnectX. */
	if (wc->opcode == IBV_WC_SEND || wc->opcode == IBV_WC_RDMA_WRITE)
		wc->byte_len = junk >> 32;
	if (!is_datagram)
		wc->src_qp = junk >> 40;
}

/* With the lock of the records held. */
static void spoil(struct shfi_watched_cq *cq, struct ibv_wc *wc)
{
	if (shfi_provokes(SHFI_FAILED_FIELDS)) {
		const struct shfi_cq_source *source =
			shfi_find_source(cq, wc->qp_num, true);
		uint64_t junk = shfi_draw(&cq->junk, shfi_modes.seed);

		if (wc->status)
			spoil_failure(wc, junk);
		else
			spoil_success(wc, !source || source->is_datagram, junk);
	}
	if (wc->status && shfi_checks(SHFI_FAILED_FIELDS)) {
		shfi_mark_undefined(&wc->opcode, sizeof(wc->opcode));
		shfi_mark_undefined(&wc->byte_len,
				    sizeof(wc->byte_len) +
					    sizeof(wc->imm_data));
		shfi_mark_undefined(FROM(wc, src_qp));
	}
}

static SHFI_COLD void report_unpolled(struct shfi_watched_cq *cq)
{
	struct shfi_finding *finding = atomic_exchange(&cq->unpolled, NULL);

	if (!finding)
		return;
	finding->calls[2].label = "The CQ was polled again at";
	finding->calls[2].stack = shfi_reporter->capture();
	shfi_file(finding);
	free(finding);
}

static void before_poll(struct shfi_watched_cq *cq)
{
	use(cq);
	if (cq->poller != pthread_self())
		cq->poller = pthread_self();
	if (!cq->was_polled)
		cq->was_polled = true;
	if (unlikely(cq->unpolled))
		report_unpolled(cq);
	if (READ_ONCE(cq->held_count))
		shfi_release_entries(cq, shfi_now());
}

static void after_poll(struct shfi_watched_cq *cq, struct ibv_wc *wc, int count)
{
	const struct shfi_completion_queue *queue = &cq->cq->queue;

	if (count <= 0)
		return;
	if (unlikely(count + shfi_cq_count(queue) > cq->asked) &&
	    !queue->ignores_overrun && !READ_ONCE(queue->overrun))
		shfi_report(
			SHFI_FINDING(SHFI_CQ_SIZE, false,
				     { "It was made at", cq->object.made_at },
				     { "It was polled at",
				       shfi_reporter->capture() }),
			"CQ %p has held %u entries, and its size is %u.",
			(void *)cq->cq, count + shfi_cq_count(queue),
			cq->asked);
	shfi_lock_records();
	for (; count--; wc++) {
		shfi_retire(cq, wc);
		spoil(cq, wc);
	}
	shfi_unlock_records();
}

static int poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc)
{
	before_poll(watched(ibv));
	count = shfi_next.poll_cq(ibv, count, wc);
	after_poll(watched(ibv), wc, count);
	return shfi_reported(count);
}

static int after_step(struct shfi_watched_cq *cq, int err)
{
	after_poll(cq, &cq->cq->current, !err);
	return shfi_reported(err);
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	struct shfi_watched_cq *cq = watched(ibv_cq_ex_to_cq(ex));

	before_poll(cq);
	return after_step(cq, next_start_poll(ex, attr));
}

static int next_poll(struct ibv_cq_ex *ex)
{
	struct shfi_watched_cq *cq = watched(ibv_cq_ex_to_cq(ex));

	cq->was_polled = true;
	return after_step(cq, next_next_poll(ex));
}

/* Arming */

/* As if the thread had lost its core just before it armed the CQ. */
static void await_entry(struct shfi_watched_cq *cq)
{
	uint64_t end = shfi_now() + SHFI_LONGEST_ARMING;

	while (!shfi_cq_count(&cq->cq->queue) && !READ_ONCE(cq->held_count) &&
	       shfi_now() < end) {
		shfi_next.poll_cq(&cq->cq->ibv, 0, NULL);
		SHFI_UNCANCELLED(usleep(ARMING_PAUSE_US));
	}
}

static void fire(struct shfi_completion_queue *queue)
{
	shfi_lock(&queue->lock);
	if (queue->arming == SHFI_ARMED_ANY)
		shfi_cq_fire(queue);
	shfi_unlock(&queue->lock);
	shfi_deliver_events();
}

static int req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
	struct shfi_watched_cq *cq = watched(ibv);
	enum shfi_arming_choice choice = ibv->channel ? shfi_choose_arming() :
							SHFI_ARM_AT_ONCE;
	int err;

	use(cq);
	cq->armed_at = shfi_reporter->capture();
	cq->armer = pthread_self();
	cq->armings++;
	if (choice == SHFI_ARM_LATE)
		await_entry(cq);
	if (choice != SHFI_ARM_AND_FIRE)
		shfi_release_entries(cq, SHFI_NEVER);
	err = shfi_next.req_notify_cq(ibv, solicited_only);
	if (choice == SHFI_ARM_AND_FIRE)
		fire(&cq->cq->queue);
	return shfi_reported(err);
}

/* Making and destroying */

static void deliver(struct shfi_event_source *source, struct shfi_event event)
{
	struct shfi_watched_cq *cq = shfi_watched_cq(
		container_of(source, struct shfi_completion_queue, events));

	if (event.type == IBV_EVENT_CQ_ERR)
		shfi_report(
			SHFI_FINDING(SHFI_CQ_SIZE, true,
				     { "It was made at", cq->object.made_at }),
			"CQ %p, of size %u, has overrun.", (void *)cq->cq,
			cq->asked);
	cq->deliver(source, event);
}

static bool purge(struct shfi_cq_watcher *watcher, uint32_t qp_num)
{
	struct shfi_watched_cq *cq =
		container_of(watcher, struct shfi_watched_cq, watcher);

	shfi_release_all_locked(cq);
	return shfi_note_purge(cq, qp_num);
}

/* As with a QP's inline bytes, a check keeps the slack without showing it. */
static void grant(struct shfi_watched_cq *cq, int asked)
{
	struct shfi_completion_queue *queue = &cq->cq->queue;

	cq->asked = asked;
	if (shfi_checks(SHFI_CQ_SIZE) || shfi_provokes(SHFI_CQ_SIZE))
		cq->cq->ibv.cqe = asked;
	shfi_lock(&queue->lock);
	if (shfi_provokes(SHFI_CQ_SIZE))
		queue->size = asked;
	queue->quick_limit = 0;
	shfi_unlock(&queue->lock);
}

static void forget(struct shfi_watched *object)
{
	struct shfi_watched_cq *cq =
		container_of(object, struct shfi_watched_cq, object);

	shfi_holding_free(cq);
	free(cq->unpolled);
	free(cq);
}

/* Takes a CQ that has just been made, or NULL. */
static struct ibv_cq *watch(struct ibv_cq *ibv, struct ibv_context *context,
			    int asked, const struct ibv_comp_channel *channel)
{
	struct shfi_watched_cq *cq = ibv ? calloc(1, sizeof(*cq)) : NULL;
	struct shfi_cq *own;

	if (!ibv)
		return NULL;
	own = to_shfi_cq(ibv);
	if (!cq) {
		/* libibverbs has yet to fill this in. */
		ibv->context = context;
		shfi_next.destroy_cq(ibv);
		return shfi_fail(ENOMEM);
	}
	cq->cq = own;
	cq->user = shfi_pid;
	cq->channel_fd = channel ? channel->fd : -1;
	cq->watcher.purge = purge;
	cq->deliver = own->queue.events.deliver;
	shfi_series_init(&cq->junk);
	shfi_holding_init(cq);
	grant(cq, asked);
	own->queue.watcher = &cq->watcher;
	own->queue.events.deliver = deliver;
	own->queue.ignores_old_entries = shfi_checks(SHFI_ARMING) ||
					 shfi_provokes(SHFI_ARMING);
	next_start_poll = own->ex.start_poll;
	next_next_poll = own->ex.next_poll;
	own->ex.start_poll = start_poll;
	own->ex.next_poll = next_poll;
	shfi_lock_records();
	shfi_watch(&cq->object, context, forget);
	shfi_unlock_records();
	shfi_watchdog_add(cq);
	return ibv;
}

static struct ibv_cq *create_cq(struct ibv_context *context, int cqe,
				struct ibv_comp_channel *channel,
				int comp_vector)
{
	return watch(shfi_next.create_cq(context, cqe, channel, comp_vector),
		     context, cqe, channel);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context,
				      struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_cq_ex *ex = shfi_next.create_cq_ex(context, attr);

	return watch(ibv_cq_ex_to_cq(ex), context, (int)attr->cqe,
		     attr->channel) ?
		       ex :
		       NULL;
}

static int resize_cq(struct ibv_cq *ibv, int cqe)
{
	int err;

	shfi_release_entries(watched(ibv), SHFI_NEVER);
	err = shfi_next.resize_cq(ibv, cqe);
	if (!err)
		grant(watched(ibv), cqe);
	return err;
}

static int destroy_cq(struct ibv_cq *ibv)
{
	struct shfi_watched_cq *cq = watched(ibv);
	int err;

	shfi_watchdog_remove(cq);
	if (!cq->cq->users)
		shfi_await_events(&cq->arrivals);
	err = shfi_next.destroy_cq(ibv);
	if (err)
		shfi_watchdog_add(cq);
	else
		shfi_end_watch(&cq->object);
	return shfi_reported(err);
}

void shfi_watch_cqs(struct verbs_context_ops *ops)
{
	ops->create_cq = create_cq;
	ops->create_cq_ex = create_cq_ex;
	ops->resize_cq = resize_cq;
	ops->destroy_cq = destroy_cq;
	ops->poll_cq = poll_cq;
	ops->req_notify_cq = req_notify_cq;
}
