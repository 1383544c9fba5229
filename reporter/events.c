// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Stands before the calls of libibverbs and librdmacm that read events, which no provider sees. */
#include <common/clock.h>
#include <common/next.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "reporter.h"

#define SLOTS 1024
#define CM(name) IN_LIBRARY("librdmacm.so.1", name)

/* Objects may share a slot, and then one of them has no stack in its report. */
static struct {
	const void *_Atomic object;
	const struct shfi_stack *_Atomic stack;
} last_reads[SLOTS];

/* By descriptor. */
static struct channel {
	atomic_int waiters;
	_Atomic uint64_t left_at;
	const struct shfi_stack *_Atomic stack;
} channels[SLOTS];

/* The connection manager's events that have been read, and not acknowledged. */
struct cm_event {
	LIST_ENTRY(cm_event) entry;
	const struct rdma_cm_event *event;
	const struct rdma_cm_id *id; /* whose destruction waits for it */
	enum rdma_cm_event_type type;
	const struct shfi_stack *stack;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, cm_event) cm_events;

void shfi_events_forget(void)
{
	pthread_mutex_init(&mutex, NULL);
	LIST_INIT(&cm_events);
	for (size_t i = 0; i < SLOTS; i++)
		channels[i].waiters = 0;
}

/* libibverbs */

static size_t slot_of(const void *object)
{
	return (uintptr_t)object / SHFI_CACHE_LINE % SLOTS;
}

static void note_read(const void *object, const struct shfi_stack *stack)
{
	last_reads[slot_of(object)].object = object;
	last_reads[slot_of(object)].stack = stack;
}

const struct shfi_stack *shfi_event_read_at(const void *object)
{
	return last_reads[slot_of(object)].object == object ?
		       last_reads[slot_of(object)].stack :
		       NULL;
}

const struct shfi_stack *shfi_event_awaited_at(int fd, uint64_t since)
{
	return fd < SLOTS && (channels[fd].waiters ||
			      channels[fd].left_at > since) ?
		       channels[fd].stack :
		       NULL;
}

static void leave(void *argument)
{
	struct channel *channel = argument;

	channel->left_at = shfi_now();
	channel->waiters--;
}

SHFI_EXPORT int ibv_get_cq_event(struct ibv_comp_channel *ibv,
				 struct ibv_cq **cq, void **cq_context)
{
	struct channel unlisted = {}, *channel = (unsigned int)ibv->fd < SLOTS ?
							 &channels[ibv->fd] :
							 &unlisted;
	const struct shfi_stack *stack = shfi_capture_stack();
	int result;

	channel->stack = stack;
	channel->waiters++;
	pthread_cleanup_push(leave, channel);
	result = VERB(ibv_get_cq_event)(ibv, cq, cq_context);
	pthread_cleanup_pop(true);
	if (!result)
		note_read(*cq, stack);
	return result;
}

SHFI_EXPORT int ibv_get_async_event(struct ibv_context *context,
				    struct ibv_async_event *event)
{
	int result = VERB(ibv_get_async_event)(context, event);

	/* Each kind of object is in the same place of the union. */
	if (!result)
		note_read(event->element.qp, shfi_capture_stack());
	return result;
}

/* librdmacm */

SHFI_EXPORT int rdma_get_cm_event(struct rdma_event_channel *channel,
				  struct rdma_cm_event **event)
{
	int result = CM(rdma_get_cm_event)(channel, event);
	struct cm_event *record;

	if (result || !shfi_is_checked(SHFI_UNACKNOWLEDGED) ||
	    !(record = malloc(sizeof(*record))))
		return result;
	*record = (struct cm_event){
		.event = *event,
		.id = (*event)->event == RDMA_CM_EVENT_CONNECT_REQUEST ?
			      (*event)->listen_id :
			      (*event)->id,
		.type = (*event)->event,
		.stack = shfi_capture_stack(),
	};
	pthread_mutex_lock(&mutex);
	LIST_INSERT_HEAD(&cm_events, record, entry);
	pthread_mutex_unlock(&mutex);
	return result;
}

static void forget(const struct rdma_cm_event *event)
{
	struct cm_event *record;

	pthread_mutex_lock(&mutex);
	LIST_FOREACH(record, &cm_events, entry)
		if (record->event == event)
			break;
	if (record)
		LIST_REMOVE(record, entry);
	pthread_mutex_unlock(&mutex);
	free(record);
}

SHFI_EXPORT int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	forget(event);
	return CM(rdma_ack_cm_event)(event);
}

static struct shfi_stuck_call *begin_wait(const struct rdma_cm_id *id)
{
	struct shfi_finding finding = { .kind = SHFI_UNACKNOWLEDGED,
					.is_error = true };
	struct cm_event oldest = {}, *record;
	unsigned int count = 0;

	pthread_mutex_lock(&mutex);
	/* librdmacm itself acknowledges the event that a synchronous id keeps. */
	LIST_FOREACH(record, &cm_events, entry) {
		if (record->id == id && record->event != id->event) {
			oldest = *record;
			count++;
		}
	}
	pthread_mutex_unlock(&mutex);
	if (!count)
		return NULL;
	finding.calls[0].label = "The wait is at";
	finding.calls[0].stack = shfi_capture_stack();
	finding.calls[1].label = "That event was read at";
	finding.calls[1].stack = oldest.stack;
	snprintf(
		finding.text, sizeof(finding.text),
		"rdma_cm id %p has events that were read and not acknowledged: %u, of which the oldest is %s.",
		(const void *)id, count, CM(rdma_event_str)(oldest.type));
	return shfi_begin_wait(&finding);
}

SHFI_EXPORT int rdma_destroy_id(struct rdma_cm_id *id)
{
	struct shfi_stuck_call *call = begin_wait(id);
	int result = CM(rdma_destroy_id)(id);

	shfi_end_wait(call);
	return result;
}

SHFI_EXPORT int rdma_migrate_id(struct rdma_cm_id *id,
				struct rdma_event_channel *channel)
{
	struct shfi_stuck_call *call = begin_wait(id);
	int result = CM(rdma_migrate_id)(id, channel);

	shfi_end_wait(call);
	return result;
}
