// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* CM timeouts: resending unanswered messages, giving up, and the time-wait state. */
#include <infiniband/verbs.h>
#include <sys/param.h>

#include "cm.h"

/* The total wait is as long as Linux's, but the first resends come sooner. */
#define FIRST_WAIT_MS 250
#define MAX_DOUBLINGS 4
#define MAX_RESENDS 20
#define WHOLE_WAIT_MS 69000
/* Longer than a process that is about to listen waits for a core on a busy machine. */
#define LISTENER_WAIT_MS 20
/* Twice a packet's lifetime. */
#define TIME_WAIT_MS 135

static void on_timer(evutil_socket_t fd, short what, void *id);

static void set_timer(struct shfi_cm_id *id, long milliseconds)
{
	struct timeval delay = { milliseconds / 1000,
				 milliseconds % 1000 * 1000 };

	if (!id->timer)
		id->timer = evtimer_new(shfi_loop, on_timer, id);
	if (id->timer)
		evtimer_add(id->timer, &delay);
}

void shfi_cm_enter_time_wait(struct shfi_cm_id *id)
{
	id->state = SHFI_CM_TIME_WAIT;
	set_timer(id, TIME_WAIT_MS);
}

static bool awaits_answer(const struct shfi_cm_id *id)
{
	return id->state == SHFI_CM_REQ_SENT || id->state == SHFI_CM_REP_SENT ||
	       id->state == SHFI_CM_DREQ_SENT;
}

static void give_up(struct shfi_cm_id *id, enum shfi_cm_event_type type,
		    int status)
{
	if (id->state == SHFI_CM_DREQ_SENT) {
		shfi_cm_raise(id, SHFI_CM_DISCONNECTED, -ETIMEDOUT);
		shfi_cm_enter_time_wait(id);
	} else {
		shfi_cm_raise(id, type, status);
		id->state = SHFI_CM_ENDED;
	}
}

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct shfi_cm_id *id = argument;

	if (id->state == SHFI_CM_TIME_WAIT) {
		shfi_cm_raise(id, SHFI_CM_TIMEWAIT_EXIT, 0);
		id->state = SHFI_CM_ENDED;
	} else if (awaits_answer(id) && id->resends == MAX_RESENDS) {
		give_up(id, SHFI_CM_UNREACHABLE, -ETIMEDOUT);
	} else if (awaits_answer(id)) {
		id->resends++;
		set_timer(id, FIRST_WAIT_MS << MIN(id->resends, MAX_DOUBLINGS));
		shfi_cm_capture(id, &id->last, false);
		shfi_cm_post(&id->last);
		shfi_cm_deliver();
	}
}

void shfi_cm_resume(struct shfi_cm_id *id)
{
	if (id->state == SHFI_CM_TIME_WAIT) {
		shfi_cm_enter_time_wait(id);
	} else if (awaits_answer(id)) {
		set_timer(id, FIRST_WAIT_MS);
		shfi_cm_post(&id->last);
	}
}

void shfi_cm_send(struct shfi_cm_id *id, enum shfi_cm_state state,
		  enum shfi_cm_attribute attribute,
		  const union shfi_cm_message *message)
{
	id->state = state;
	id->resends = 0;
	id->last = (struct shfi_cm_msg){ .route = id->route,
					 .attribute = attribute,
					 .transaction = id->transaction,
					 .sender = id->user->member->number,
					 .from = id->port,
					 .to = id->peer_port,
					 .pkey = shfi_cm_pkey(id),
					 .message = *message };
	shfi_cm_capture(id, &id->last, false);
	if (!shfi_cm_post(&id->last)) {
		if (awaits_answer(id))
			set_timer(id, FIRST_WAIT_MS);
	} else if (state == SHFI_CM_DREQ_SENT) {
		id->resends = MAX_RESENDS;
		set_timer(id, WHOLE_WAIT_MS);
	} else if (awaits_answer(id)) {
		/* The message arrives, but the answer is lost if the port has gone down by then. */
		id->resends = MAX_DOUBLINGS;
		set_timer(id, FIRST_WAIT_MS << MAX_DOUBLINGS);
	}
}

bool shfi_cm_resend_soon(struct shfi_cm_id *id)
{
	if (!id || id->state != SHFI_CM_REQ_SENT ||
	    id->resends != MAX_DOUBLINGS)
		return false;
	set_timer(id, LISTENER_WAIT_MS);
	return true;
}

void shfi_cm_keep_waiting(struct shfi_cm_id *id)
{
	if (id->state != SHFI_CM_DREQ_SENT)
		id->resends = MIN(id->resends, MAX_DOUBLINGS);
}

void shfi_cm_icmp_error(uint32_t comm_id, const uint8_t *host, int error)
{
	struct shfi_cm_id *id = shfi_cm_find_id(comm_id, host);

	if (!id || !awaits_answer(id))
		return;
	/* A host's service runs only while it has programs, so a closed port means no listener. */
	if (error != ECONNREFUSED)
		give_up(id, SHFI_CM_UNREACHABLE, -error);
	else if (id->qp_type == IBV_QPT_UD)
		give_up(id, SHFI_CM_UNREACHABLE, SHFI_SIDR_UNSUPPORTED);
	else
		give_up(id, SHFI_CM_REJECTED, SHFI_REJ_INVALID_SERVICE_ID);
}
