// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Follows each request from its post until the application has polled its completion, or a later one. */
#include "watch.h"

#define GRH_SIZE sizeof(struct ibv_grh)
#define LEAST_COVERED 64U

/* The completions that the process has polled. */
static uint64_t polls;

struct name {
	char text[80];
};

static struct name name_of(const struct shfi_watched_request *request)
{
	static const char *const operations[SHFI_OPS] = {
		[SHFI_OP_SEND] = "SEND",
		[SHFI_OP_WRITE] = "WRITE",
		[SHFI_OP_ATOMIC_WRITE] = "atomic write",
		[SHFI_OP_FLUSH] = "flush",
		[SHFI_OP_READ] = "READ",
		[SHFI_OP_COMPARE_SWAP] = "atomic",
		[SHFI_OP_FETCH_ADD] = "atomic",
	};
	const struct shfi_watched_queue *queue = request->queue;
	struct name name;

	if (queue->qp)
		snprintf(name.text, sizeof(name.text),
			 "the %s with wr_id %" PRIu64 " on QP %#x",
			 queue->receives ?
				 "receive" :
				 operations[shfi_op_of_opcode(request->opcode)],
			 request->wr_id, queue->qp->qp_num);
	else
		snprintf(name.text, sizeof(name.text),
			 "the receive with wr_id %" PRIu64 " on an SRQ",
			 request->wr_id);
	return name;
}

#define BUFFER "The %" PRIuPTR " bytes at %#" PRIxPTR
#define OF_BUFFER(buffer) \
	(buffer)->range.end - (buffer)->range.start, (buffer)->range.start

static bool fetches(const struct shfi_watched_request *request)
{
	return !request->queue->receives &&
	       shfi_op_fetches(shfi_op_of_opcode(request->opcode));
}

/* Records */

void shfi_queue_init(struct shfi_watched_queue *queue, struct shfi_qp *qp,
		     bool receives)
{
	queue->qp = qp;
	queue->receives = receives;
	for (int stage = 0; stage < SHFI_STAGES; stage++)
		TAILQ_INIT(&queue->requests[stage]);
}

void shfi_move_request(struct shfi_watched_request *request,
		       enum shfi_stage stage)
{
	if (request->list)
		TAILQ_REMOVE(request->list, request, entry);
	request->list = &request->queue->requests[stage];
	TAILQ_INSERT_TAIL(request->list, request, entry);
}

void shfi_drop_request(struct shfi_watched_request *request)
{
	struct shfi_watched_queue *queue = request->queue;

	for (uint32_t i = 0; i < request->count; i++)
		shfi_unwatch_buffer(&request->buffers[i]);
	if (request->remote.end)
		shfi_interval_remove(&queue->reads, &request->remote);
	queue->signalled -= request->is_signalled;
	queue->fetches -= fetches(request);
	TAILQ_REMOVE(request->list, request, entry);
	free(request);
}

void shfi_drop_requests(struct shfi_watched_queue *queue)
{
	for (int stage = 0; stage < SHFI_STAGES; stage++)
		for (struct shfi_watched_request *
			     request = TAILQ_FIRST(&queue->requests[stage]),
			    *next;
		     request; request = next) {
			next = TAILQ_NEXT(request, entry);
			shfi_drop_request(request);
		}
}

/*
 * Checks the keys of a list, with no lock of the records, and returns with that lock held. Each
 * buffer that can be used has its range, and is in its region's list. NULL if there is no memory.
 */
static struct shfi_watched_request *
begin_request(struct shfi_watched_queue *queue,
	      const struct shfi_domain *domain, const struct ibv_sge *list,
	      uint32_t count, bool is_written)
{
	struct shfi_watched_request *request =
		malloc(sizeof(*request) + count * sizeof(*request->buffers));
	const struct shfi_stack *stack = shfi_reporter->capture();
	uint64_t usable = 0;
	uint32_t offset = 0;

	shfi_posting_stack = stack;
	for (uint32_t i = 0; i < count; i++)
		usable |= (uint64_t)shfi_check_sge(domain, &list[i], is_written)
			  << i;
	shfi_posting_stack = NULL;
	shfi_lock_records();
	if (!request)
		return NULL;
	*request = (struct shfi_watched_request){ .queue = queue,
						  .posted_at = stack,
						  .polls = polls };
	for (uint32_t i = 0; i < count; offset += list[i++].length) {
		struct shfi_watched_region *region =
			(usable >> i & 1) && !queue->is_counted ?
				shfi_find_region(domain->keys, list[i].lkey) :
				NULL;
		struct shfi_watched_buffer *buffer =
			&request->buffers[request->count];
		uintptr_t start;

		if (!region)
			continue;
		start = region->address +
			(list[i].addr - region->entry->region.iova);
		*buffer = (struct shfi_watched_buffer){
			.range = { .start = start,
				   .end = start + list[i].length },
			.request = request,
			.region = region,
			.offset = offset
		};
		LIST_INSERT_HEAD(&region->buffers, buffer, of_region);
		request->count++;
	}
	shfi_move_request(request, SHFI_POSTED);
	return request;
}

/* Posting receives */

void shfi_note_receives(struct shfi_watched_queue *queue,
			const struct shfi_domain *domain, uint32_t max_sge,
			const struct ibv_recv_wr *wr)
{
	for (; wr; wr = wr->next) {
		struct shfi_watched_request *request = begin_request(
			queue, domain, wr->sg_list,
			(uint32_t)wr->num_sge > max_sge ? 0 : wr->num_sge,
			true);

		if (request)
			request->wr_id = wr->wr_id;
		for (uint32_t i = 0; request && i < request->count; i++) {
			shfi_watch_destination(&request->buffers[i]);
			/* No adapter writes past a message, and UCX's SGEs reach into its next descriptor. */
			if (shfi_provokes(SHFI_RECEIVE_BUFFER))
				shfi_cover(&request->buffers[i],
					   MAX(queue->longest, LEAST_COVERED));
		}

		shfi_unlock_records();
	}
}

void shfi_withdraw_receives(struct shfi_watched_queue *queue,
			    const struct ibv_recv_wr *wr)
{
	struct shfi_watched_request *request, *first = NULL, *next;
	size_t refused = 1;

	for (const struct ibv_recv_wr *each = wr->next; each; each = each->next)
		refused++;
	shfi_lock_records();
	/* They are the newest, unless another thread has posted meanwhile. */
	TAILQ_FOREACH_REVERSE(request, &queue->requests[SHFI_POSTED],
			      shfi_watched_requests, entry)
	{
		refused -= !!refused;
		if (!refused && request->wr_id == wr->wr_id) {
			first = request;
			break;
		}
	}
	for (request = first; request && wr; request = next) {
		next = TAILQ_NEXT(request, entry);
		if (request->wr_id == wr->wr_id) {
			shfi_drop_request(request);
			wr = wr->next;
		}
	}
	shfi_unlock_records();
}

/* Posting send requests */

/* Whether @later may pass @earlier, which has not been retired. */
static bool may_pass(const struct shfi_watched_request *later,
		     const struct shfi_watched_request *earlier)
{
	uint32_t since_fence = later->position - later->queue->fenced_from;

	return earlier->queue == later->queue && fetches(earlier) &&
	       later->position - earlier->position <= since_fence;
}

static bool is_passed_locally(const struct shfi_interval *range,
			      const void *later)
{
	return may_pass(
		later,
		container_of(range, struct shfi_watched_buffer, range)->request);
}

static bool is_passed_remotely(const struct shfi_interval *range,
			       const void *argument)
{
	const struct shfi_watched_request *read = container_of(
						  range,
						  struct shfi_watched_request,
						  remote),
					  *later = argument;

	return read->rkey == later->rkey && may_pass(later, read);
}

static void report_passing(const struct shfi_watched_request *later,
			   const struct shfi_watched_request *earlier,
			   const struct shfi_interval *a,
			   const struct shfi_interval *b, const char *how)
{
	uintptr_t start = MAX(a->start, b->start);

	shfi_report(SHFI_FINDING(SHFI_FENCE, true,
				 { "It was posted at", later->posted_at },
				 { "The earlier one was posted at",
				   earlier->posted_at }),
		    BUFFER
		    " are %s %s, and are %s %s, which has not been retired.",
		    MIN(a->end, b->end) - start, start, how,
		    name_of(later).text,
		    b == &earlier->remote ? "read by" : "filled by",
		    name_of(earlier).text);
}

static void check_order(struct shfi_watched_request *request,
			const struct shfi_interval *remote)
{
	struct shfi_interval *read = NULL;

	for (uint32_t i = 0; i < request->count && !fetches(request); i++) {
		const struct shfi_interval *range = &request->buffers[i].range;
		const struct shfi_watched_buffer *filled =
			shfi_find_destination(range->start, range->end,
					      is_passed_locally, request);

		if (filled)
			report_passing(request, filled->request, range,
				       &filled->range, "sent by");
	}
	if (shfi_remote_access(shfi_op_of_opcode(request->opcode)) &
	    SHFI_REMOTE_CHANGES)
		read = shfi_interval_find(request->queue->reads, remote->start,
					  remote->end, is_passed_remotely,
					  request);
	if (read)
		report_passing(request,
			       container_of(read, struct shfi_watched_request,
					    remote),
			       remote, read, "changed at the peer by");
}

static bool is_peer_here(const struct shfi_qp *qp)
{
	const struct shfi_qp_slot *slot =
		shfi_find_slot(&qp->endpoint->qp_table, qp->dest_qp);

	return qp->primary.address.reach == SHFI_REACHES_PORT && slot &&
	       READ_ONCE(slot->channel);
}

static void report_own_key(const struct shfi_watched_request *request,
			   struct shfi_watched_region *region)
{
	region->was_miskeyed = true;
	shfi_report(
		SHFI_FINDING(SHFI_WRONG_KEY, true,
			     { "It was posted at", request->posted_at },
			     { "The region was registered at",
			       region->object.made_at }),
		"The rkey of %s is %#x. That is the %s of this process's own %" PRIu64
		" bytes at %#" PRIxPTR ".",
		name_of(request).text, request->rkey,
		request->rkey == region->lkey ? "lkey" : "rkey",
		region->entry->region.length, region->address);
}

static void check_operands(const struct shfi_watched_request *request,
			   const struct shfi_send_wqe *wqe)
{
	const struct shfi_qp *qp = request->queue->qp;
	const struct shfi_watched_qp *watched = qp->watched;
	struct shfi_finding *excess = SHFI_FINDING(
		SHFI_GRANT, false, { "It was posted at", request->posted_at },
		{ "The QP was made at", watched->object.made_at });
	struct shfi_watched_region *region;

	if ((wqe->flags & IBV_SEND_INLINE) &&
	    wqe->opcode != IBV_WR_ATOMIC_WRITE &&
	    wqe->length > watched->asked_inline)
		shfi_report(
			excess,
			"There are %u inline bytes in %s, whose max_inline_data is %u.",
			wqe->length, name_of(request).text,
			watched->asked_inline);
	if (fetches(request) && !qp->attr.max_rd_atomic)
		shfi_report(
			excess,
			"There is no depth for %s, whose max_rd_atomic is 0.",
			name_of(request).text);
	/* Another process's rkey may happen to be the same, so that is left until it fails. */
	if (request->rkey && shfi_modes.rkey_flip && is_peer_here(qp) &&
	    (region = shfi_find_region(qp->domain.keys, request->rkey)) &&
	    region->lkey == request->rkey)
		report_own_key(request, region);
}

static void watch_buffers(struct shfi_watched_request *request)
{
	for (uint32_t i = 0; i < request->count; i++) {
		struct shfi_watched_buffer *buffer = &request->buffers[i],
					   *changed = NULL;

		if (fetches(request))
			shfi_watch_destination(buffer);
		else
			changed = shfi_watch_source(buffer);
		if (changed &&
		    shfi_state_hint(changed->request->queue->qp) < IBV_QPS_SQE)
			shfi_report(
				SHFI_FINDING(
					SHFI_IN_FLIGHT,
					!changed->request->is_answered,
					{ "It was posted at",
					  changed->request->posted_at },
					{ "The changed bytes were posted again at",
					  request->posted_at }),
				BUFFER " were changed under %s.",
				OF_BUFFER(changed),
				name_of(changed->request).text);
	}
}

static uint32_t count_sges(const struct shfi_send_wqe *wqe)
{
	uint32_t count = 0;

	for (uint64_t covered = 0;
	     !(wqe->flags & IBV_SEND_INLINE) && covered < wqe->length; count++)
		covered += wqe->sge[count].length;
	return count;
}

void shfi_note_send(struct shfi_qp *qp, struct shfi_send_wqe *wqe)
{
	struct shfi_watched_queue *queue = &qp->watched->sq;
	bool is_sound = !wqe->status && qp->state < IBV_QPS_SQE &&
			!shfi_wqe_is_local(wqe);
	enum shfi_op op = shfi_op_of(wqe);
	struct shfi_watched_request *request = begin_request(
		queue, &qp->domain, wqe->sge, is_sound ? count_sges(wqe) : 0,
		shfi_op_fetches(op));

	if (wqe->flags & IBV_SEND_FENCE)
		queue->fenced_from = qp->sq.head;
	if (request) {
		struct shfi_interval remote = { .start = wqe->remote_addr,
						.end = wqe->remote_addr +
						       wqe->length };

		request->wr_id = wqe->wr_id;
		request->position = qp->sq.head;
		request->opcode = wqe->opcode;
		request->rkey = is_sound && op != SHFI_OP_SEND && wqe->length ?
					wqe->rkey :
					0;
		request->is_signalled = wqe->flags & IBV_SEND_SIGNALED;
		request->is_doomed = !is_sound;
		if (is_sound && shfi_modes.checks)
			check_operands(request, wqe);
		if (is_sound && queue->fetches && wqe->length &&
		    op != SHFI_OP_READ && shfi_checks(SHFI_FENCE))
			check_order(request, &remote);
		watch_buffers(request);
		queue->signalled += request->is_signalled;
		queue->fetches += fetches(request);
		if (is_sound && op == SHFI_OP_READ && !queue->is_counted &&
		    remote.end > remote.start) {
			request->remote = remote;
			shfi_interval_add(&queue->reads, &request->remote);
		}
	}
	shfi_unlock_records();
	if (is_sound)
		shfi_hold_request(qp, wqe);
}

void shfi_note_overflow(struct shfi_qp *qp, uint32_t position)
{
	struct shfi_watched_queue *queue = qp->watched ? &qp->watched->sq :
							 NULL;
	const struct shfi_watched_request *oldest;

	if (!queue || shfi_state_hint(qp) >= IBV_QPS_SQE)
		return;
	shfi_lock_records();
	oldest = TAILQ_FIRST(&queue->requests[SHFI_POSTED]);
	/* Another thread may have polled the last that was signalled, and so have made room. */
	if (!queue->signalled && shfi_work_queue_full(&qp->sq, position))
		shfi_report(
			SHFI_FINDING(SHFI_SEND_QUEUE, true,
				     { "It was posted at",
				       shfi_reporter->capture() },
				     { "The oldest in the queue was posted at",
				       oldest ? oldest->posted_at : NULL }),
			"A request is refused. All %u places in the send queue of QP %#x are taken, and no request there is signalled, so none will be freed.",
			qp->sq.depth, qp->qp_num);
	shfi_unlock_records();
}

/* Ending too soon */

static void file_release(const struct shfi_watched_request *request,
			 bool is_error)
{
	bool is_freed = request->released == SHFI_FREED;

	shfi_report(SHFI_FINDING(SHFI_IN_FLIGHT, is_error,
				 { is_freed ? "They were freed at" :
					      "They were deregistered at",
				   request->released_at },
				 { "The request was posted at",
				   request->posted_at }),
		    BUFFER " were %s under %s.",
		    OF_BUFFER(request->released_buffer),
		    is_freed ? "freed" : "deregistered", name_of(request).text);
}

static void report_release(struct shfi_watched_request *request)
{
	file_release(request, !request->is_answered);
	request->released = SHFI_KEPT;
}

/*
 * A program may end with receives posted, or with unsignalled requests that a reply has shown to be
 * done. So those are errors only if they go on to be retired.
 */
void shfi_release_buffer(struct shfi_watched_buffer *buffer,
			 enum shfi_release how)
{
	struct shfi_watched_request *request = buffer->request;
	const struct shfi_watched_queue *queue = request->queue;

	shfi_unwatch_buffer(buffer);
	if (request->released_buffer)
		return;
	request->released = how;
	request->released_buffer = buffer;
	request->released_at = shfi_reporter->capture();
	if (queue->receives || shfi_state_hint(queue->qp) >= IBV_QPS_SQE)
		return;
	if (request->is_signalled)
		report_release(request);
	else if (request->polls == polls)
		file_release(request, false);
}

/* Retiring */

struct shfi_cq_source *shfi_find_source(struct shfi_watched_cq *cq,
					uint32_t qp_num, bool receives)
{
	uintptr_t key = shfi_source_key(qp_num, receives);
	struct shfi_interval *found =
		shfi_interval_find(cq->sources, key, key + 1, NULL, NULL);

	return found ? container_of(found, struct shfi_cq_source, key) : NULL;
}

/* The later stages hold the older receives. */
static struct shfi_watched_request *find_in(struct shfi_watched_queue *queue,
					    uint64_t wr_id, int first, int last)
{
	struct shfi_watched_request *request = NULL;

	for (int stage = last; stage >= first && !request; stage--)
		TAILQ_FOREACH(request, &queue->requests[stage], entry)
			if (request->wr_id == wr_id)
				break;
	return request;
}

/* A completion does not name its XRC SRQ, so receives of several that share a wr_id cannot be told apart. */
static void give_up(struct shfi_watched_request *request)
{
	for (uint32_t i = 0; i < request->count; i++)
		shfi_unwatch_buffer(&request->buffers[i]);
	request->released = SHFI_KEPT;
}

void shfi_note_counter(struct shfi_watched_queue *queue)
{
	struct shfi_watched_request *request;

	shfi_lock_records();
	queue->is_counted = true;
	TAILQ_FOREACH(request, &queue->requests[SHFI_POSTED], entry)
		give_up(request);
	shfi_unlock_records();
}

struct shfi_watched_request *shfi_find_receive(struct shfi_watched_cq *cq,
					       const struct ibv_wc *wc,
					       enum shfi_stage first,
					       enum shfi_stage last)
{
	const struct shfi_cq_source *source =
		shfi_find_source(cq, wc->qp_num, true);
	struct shfi_watched_request *request = NULL;
	struct shfi_watched_queue *srq;

	if (source)
		return find_in(source->queue, wc->wr_id, first, last);
	LIST_FOREACH(srq, &cq->xrc_srqs, of_cq) {
		struct shfi_watched_request *match =
			find_in(srq, wc->wr_id, first, last);

		if (match && request) {
			give_up(request);
			give_up(match);
		}
		request = request ?: match;
	}
	return request;
}

static void check_sources(const struct shfi_watched_request *request,
			  const char *label)
{
	for (const struct shfi_watched_buffer *buffer = request->buffers;
	     buffer < request->buffers + request->count; buffer++)
		if (shfi_source_has_changed(buffer))
			shfi_report(SHFI_FINDING(SHFI_IN_FLIGHT,
						 !request->is_answered,
						 { "It was posted at",
						   request->posted_at },
						 { label,
						   shfi_reporter->capture() }),
				    BUFFER " were changed under %s.",
				    OF_BUFFER(buffer), name_of(request).text);
}

/*
 * A program may reuse a buffer when the peer has answered, as that proves that it was read. UCX's UD
 * transport does so, and rping does where the worst case has let the answer pass the send's
 * completion. So a change that follows such a receive on the same QP is only a warning.
 */
static void note_answer(const struct shfi_cq_source *source)
{
	struct shfi_watched_qp *qp =
		container_of(source, struct shfi_watched_qp, sources[1]);
	uint32_t completed = READ_ONCE(qp->sq.qp->sq.tail);

	if (!source->is_datagram &&
	    !(source->cq->watcher.hold && source->cq == qp->sources[0].cq))
		return;
	for (struct shfi_watched_request *request = TAILQ_LAST(
		     &qp->sq.requests[SHFI_POSTED], shfi_watched_requests);
	     request && !request->is_answered;
	     request = TAILQ_PREV(request, shfi_watched_requests, entry)) {
		if (!source->is_datagram &&
		    (int32_t)(request->position - completed) >= 0)
			continue;
		check_sources(request, "The change was found at");
		request->is_answered = true;
	}
}

/* With no GRH, the bytes that it would take are undefined. */
static void spoil_grh(struct shfi_watched_buffer *buffer)
{
	char junk[GRH_SIZE], *start = (char *)buffer->range.start;
	size_t length = MIN(buffer->range.end - buffer->range.start,
			    GRH_SIZE - buffer->offset);

	shfi_unwatch_buffer(buffer);
	if (shfi_provokes(SHFI_GRH))
		shfi_copy(start, memset(junk, SHFI_JUNK, length), length,
			  SHFI_COPY_PLAIN);
	if (shfi_checks(SHFI_GRH))
		shfi_mark_undefined(start, length);
}

static void retire_receive(struct shfi_watched_cq *cq, const struct ibv_wc *wc)
{
	struct shfi_watched_request *request =
		shfi_find_receive(cq, wc, SHFI_POSTED, SHFI_SHOWN);
	const struct shfi_cq_source *source =
		shfi_find_source(cq, wc->qp_num, true);
	bool has_data = !wc->status && wc->opcode == IBV_WC_RECV;

	if (has_data && source)
		note_answer(source);
	if (!request)
		return;
	if (has_data)
		request->queue->longest =
			MAX(request->queue->longest, wc->byte_len);
	/* A message that came before its region ended has done no harm. */
	if (request->released &&
	    (wc->status == IBV_WC_LOC_PROT_ERR ||
	     (has_data && request->released == SHFI_FREED &&
	      wc->byte_len > request->released_buffer->offset)))
		report_release(request);
	for (uint32_t i = 0; has_data && source && source->is_datagram &&
			     !(wc->wc_flags & IBV_WC_GRH) && i < request->count;
	     i++)
		if (request->buffers[i].set &&
		    request->buffers[i].offset < GRH_SIZE)
			spoil_grh(&request->buffers[i]);
	shfi_drop_request(request);
}

static void explain_failure(struct shfi_watched_request *request,
			    enum ibv_wc_status status)
{
	const struct shfi_qp *qp = request->queue->qp;
	struct shfi_watched_region *region;

	if (status == IBV_WC_LOC_PROT_ERR && request->released)
		report_release(request);
	if (status == IBV_WC_RNR_RETRY_EXC_ERR)
		shfi_report(
			SHFI_FINDING(SHFI_LATE_RECEIVE, true,
				     { "It was posted at", request->posted_at },
				     { "Its failure was polled at",
				       shfi_reporter->capture() }),
			"The peer had no receive for %s, and its RNR retries have run out.",
			name_of(request).text);
	if (status == IBV_WC_REM_ACCESS_ERR && !is_peer_here(qp) &&
	    (region = shfi_find_region(qp->domain.keys, request->rkey)))
		report_own_key(request, region);
}

/* Requests may share a wr_id, so the send queue's own count says how far the polls have come. */
static void retire_sends(struct shfi_watched_queue *queue,
			 const struct ibv_wc *wc)
{
	struct shfi_watched_request *request = TAILQ_FIRST(
					    &queue->requests[SHFI_POSTED]),
				    *next;
	uint32_t released = queue->qp->sq.released;
	bool is_found = false;

	for (; request && (int32_t)(released - request->position) > 0 &&
	       !(is_found && !wc->status);
	     request = next) {
		bool is_own = !is_found && request->wr_id == wc->wr_id &&
			      (request->is_signalled || wc->status);

		next = TAILQ_NEXT(request, entry);
		if (!wc->status && request->released)
			report_release(request);
		if (!wc->status)
			check_sources(request, "It was retired at");
		else if (is_own && !request->is_doomed)
			explain_failure(request, wc->status);
		is_found |= is_own;
		shfi_drop_request(request);
	}
}

void shfi_retire(struct shfi_watched_cq *cq, const struct ibv_wc *wc)
{
	const struct shfi_cq_source *source;

	polls++;
	if (shfi_is_receive(wc))
		retire_receive(cq, wc);
	else if ((source = shfi_find_source(cq, wc->qp_num, false)))
		retire_sends(source->queue, wc);
}
