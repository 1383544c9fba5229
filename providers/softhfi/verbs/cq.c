// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Making, resizing and destroying CQs. */
#include <sys/socket.h>

#include "comp_channel.h"
#include "verbs.h"

#define TIMESTAMPS                             \
	(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | \
	 IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)

/* Writes the event to an embedded completion channel with no call to the back end, unless that is full. */
static bool queue_own_event(struct shfi_cq *cq)
{
	struct ib_uverbs_comp_event_desc event = { (uintptr_t)&cq->ibv };
	ssize_t sent;

	/* Only the creator's count reaches the back end. */
	if (!cq->takes_own_events || cq->creator != shfi_pid)
		return false;
	if (shfi_comp_channel_takes_event(cq))
		sent = sizeof(event);
	else
		SHFI_UNCANCELLED(sent = send(cq->ibv.channel->fd, &event,
					     sizeof(event),
					     MSG_DONTWAIT | MSG_NOSIGNAL));
	if (sent > 0)
		cq->own_events++;
	return sent > 0;
}

static void deliver_event(struct shfi_event_source *source,
			  struct shfi_event event)
{
	struct shfi_cq *cq = container_of(source, struct shfi_cq, queue.events);

	if (event.type != SHFI_EVENT_COMPLETION || !queue_own_event(cq))
		shfi_raise_event(cq->session->cmd_fd, SHFI_METHOD_CQ_EVENT,
				 cq->ibv.handle, event);
	if (event.type == SHFI_EVENT_COMPLETION)
		shfi_comp_channel_note_event(cq->comp_channel);
}

static int check_size(const char *verb, int cqe)
{
	if (cqe >= 1 && cqe <= (int)shfi_profile.max_cqe)
		return 0;
	return shfi_refuse(EINVAL, "%s: cqe is %d, not from 1 to %u", verb, cqe,
			   shfi_profile.max_cqe);
}

static int check_init_attr(struct ibv_context *context,
			   const struct ibv_cq_init_attr_ex *attr,
			   uint32_t flags)
{
	if (attr->comp_mask &
	    ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD))
		return shfi_refuse(EINVAL, "create_cq: unknown comp_mask %#x",
				   attr->comp_mask);
	if (attr->wc_flags & ~(uint64_t)(IBV_WC_STANDARD_FLAGS | TIMESTAMPS))
		return shfi_refuse(
			EOPNOTSUPP,
			"create_cq: wc_flags %#llx are not all supported",
			(unsigned long long)attr->wc_flags);
	if (flags & ~(IBV_CREATE_CQ_ATTR_SINGLE_THREADED |
		      IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN))
		return shfi_refuse(EOPNOTSUPP,
				   "create_cq: flags %#x are not all supported",
				   flags);
	if ((attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) &&
	    (!attr->parent_domain || !to_shfi_pd(attr->parent_domain)->base))
		return shfi_refuse(
			EINVAL,
			"create_cq: parent_domain is not a parent domain");
	if (check_size("create_cq", (int)attr->cqe))
		return EINVAL;
	return shfi_check_limit("create_cq", "comp_vector", attr->comp_vector,
				context->num_comp_vectors - 1);
}

static int create_in_back_end(struct ibv_context *context, struct shfi_cq *cq,
			      const struct ibv_cq_init_attr_ex *attr)
{
	struct ib_uverbs_create_cq request = {
		.user_handle = (uintptr_t)&cq->ibv,
		.cqe = cq->queue.capacity,
		.comp_channel = attr->channel ? attr->channel->fd : -1,
	};
	struct ib_uverbs_create_cq_resp resp;
	struct shfi_create_cq_resp driver_resp;
	int err = SHFI_EXECUTE(context->cmd_fd, CREATE_CQ, request, resp,
			       .driver_out = SHFI_BUFFER(driver_resp));

	cq->takes_own_events = driver_resp.takes_own_events;
	cq->ibv.handle = resp.cq_handle;
	cq->ibv.cqe = (int)resp.cqe;
	return err;
}

static struct ibv_cq_ex *create(struct ibv_context *context,
				struct ibv_cq_init_attr_ex *attr)
{
	uint32_t flags =
		attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
	int err = check_init_attr(context, attr, flags) ?:
			  shfi_injected_error(context, SHFI_CALL_CREATE_CQ);
	struct shfi_cq *cq;

	if (err)
		return shfi_fail(err);
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return NULL;
	cq->creator = shfi_pid;
	cq->session = shfi_session_of(context);
	cq->parent = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD ?
			     to_shfi_pd(attr->parent_domain) :
			     NULL;
	cq->single_threaded = (flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED) ||
			      (cq->parent && cq->parent->td);
	cq->queue.stamps = attr->wc_flags & TIMESTAMPS;
	cq->queue.ignores_overrun = flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
	cq->queue.storage = (struct shfi_storage){
		.allocator = cq->parent ? &cq->parent->allocator : NULL,
		.kind = SHFI_STORAGE_CQ
	};
	cq->queue.armed_cqs[0] = &cq->session->armed_cqs;
	cq->queue.events.deliver = deliver_event;

	err = shfi_cq_resize(&cq->queue, attr->cqe);
	if (!err && attr->channel)
		err = shfi_comp_channel_join(cq, attr->channel);
	if (!err)
		err = create_in_back_end(context, cq, attr);
	if (err) {
		shfi_comp_channel_leave(cq);
		shfi_cq_destroy(&cq->queue);
		free(cq);
		return shfi_fail(shfi_refuse(err,
					     "create_cq: %s (max_cq is %d)",
					     strerror(err), SHFI_MAX_CQ));
	}
	if (cq->parent)
		cq->parent->users++;
	pthread_mutex_lock(&cq->session->mutex);
	LIST_INSERT_HEAD(&cq->session->cqs, cq, entry);
	pthread_mutex_unlock(&cq->session->mutex);
	shfi_init_poll_ops(&cq->ex);
	return &cq->ex;
}

struct ibv_cq_ex *shfi_create_cq_ex(struct ibv_context *context,
				    struct ibv_cq_init_attr_ex *attr)
{
	int err = shfi_check_feature("create_cq_ex", SHFI_HAS_CQ_EX);

	return err ? shfi_fail(err) : create(context, attr);
}

struct ibv_cq *shfi_create_cq(struct ibv_context *context, int cqe,
			      struct ibv_comp_channel *channel, int comp_vector)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = cqe,
					    .channel = channel,
					    .comp_vector = comp_vector };

	return ibv_cq_ex_to_cq(create(context, &attr));
}

int shfi_resize_cq(struct ibv_cq *ibv, int cqe)
{
	struct ib_uverbs_resize_cq request = { .cq_handle = ibv->handle };
	struct shfi_cq *cq = to_shfi_cq(ibv);
	struct ib_uverbs_resize_cq_resp resp;
	int err = check_size("resize_cq", cqe);

	if (!err)
		err = shfi_cq_resize(&cq->queue, cqe);
	if (err)
		return err;
	ibv->cqe = (int)cq->queue.capacity;
	/* Only so that "rdma resource" has the size. */
	request.cqe = ibv->cqe;
	if (cq->creator == shfi_pid)
		SHFI_EXECUTE(ibv->context->cmd_fd, RESIZE_CQ, request, resp);
	return 0;
}

/* Moderation bounds how long an event may be held back. With no interrupt to save, none is. */
int shfi_modify_cq(struct ibv_cq *ibv, struct ibv_modify_cq_attr *attr)
{
	if (attr->attr_mask != IBV_CQ_ATTR_MODERATE)
		return shfi_refuse(
			EINVAL,
			"modify_cq: attr_mask is not IBV_CQ_ATTR_MODERATE");
	return shfi_check_feature("modify_cq", SHFI_HAS_CQ_MODERATION) ?:
		       shfi_check_limit("modify_cq", "cq_period",
					attr->moderate.cq_period,
					SHFI_MAX_CQ_PERIOD);
}

int shfi_destroy_cq(struct ibv_cq *ibv)
{
	struct shfi_cq *cq = to_shfi_cq(ibv);
	int err = shfi_check_unused("destroy_cq", cq->users);

	if (err)
		return err;
	shfi_await_events(&cq->queue.events);
	if (cq->creator == shfi_pid)
		err = shfi_destroy_cq_in_back_end(ibv);
	if (err)
		return shfi_refuse(err, "destroy_cq: %s", strerror(err));
	pthread_mutex_lock(&cq->session->mutex);
	LIST_REMOVE(cq, entry);
	pthread_mutex_unlock(&cq->session->mutex);
	shfi_cq_set_arming(&cq->queue, SHFI_UNARMED);
	shfi_comp_channel_leave(cq);
	shfi_cq_destroy(&cq->queue);
	if (cq->parent)
		cq->parent->users--;
	free(cq);
	return 0;
}
