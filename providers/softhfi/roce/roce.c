// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Who drives the sockets. A peer on another host cannot know whether we poll, so
 * by default every packet wakes the thread. Once pollers have shown that they are
 * enough, it stops listening for as long as their lease lasts.
 */
#include "roce.h"

#include <linux/sock_diag.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "../transport/xrc.h"
#include <common/log.h>

#define ENOUGH_ATTENDED 8
/* More than a socket's datagrams take. */
#define CATCH_UP_ROUNDS 2048
/* After a drop a whole buffer is left to read, so one look is sure to follow it. */
#define LOOKS_PER_BUFFER 8

static void set_armed(struct shfi_roce *roce, bool armed)
{
	struct epoll_event event = { .events = armed ? EPOLLIN : 0,
				     .data.ptr = roce };

	if (roce->armed != armed)
		epoll_ctl(roce->epoll_fd, EPOLL_CTL_MOD, roce->inlet_fd,
			  &event);
	WRITE_ONCE(roce->armed, armed);
}

static bool receive_batch(struct shfi_roce *roce, bool by_poller)
{
	struct shfi_backlog *backlog = &roce->carrier.backlog;
	uint64_t before = roce->receiver.charge;

	roce->by_poller = by_poller;
	roce->engine.time = 0;
	if (!shfi_receiver_run(&roce->receiver, roce->inlet_fd)) {
		backlog->turnover += backlog->capacity;
		backlog->doubted = false;
		return false;
	}
	backlog->turnover += roce->receiver.charge - before;
	WRITE_ONCE(roce->hot, true);
	return true;
}

static void drain(struct shfi_roce *roce, bool by_poller)
{
	for (int round = 0;
	     round < CATCH_UP_ROUNDS && receive_batch(roce, by_poller); round++)
		;
}

static uint32_t count_drops(const struct shfi_roce *roce)
{
	uint32_t values[SK_MEMINFO_VARS] = {};
	socklen_t size = sizeof(values);

	getsockopt(roce->inlet_fd, SOL_SOCKET, SO_MEMINFO, values, &size);
	return values[SK_MEMINFO_DROPS];
}

/*
 * An adapter sends faster than we receive, and a full socket drops the end of its burst.
 * No later packet shows that gap, so each QP whose requests were in the socket sends a
 * NAK. Its peer ignores that if it has nothing outstanding.
 */
static SHFI_SIDE_PATH void look_for_overflow(struct shfi_roce *roce)
{
	uint64_t since =
		roce->looked_at - MIN(roce->looked_at, roce->buffer_size);
	struct shfi_flow *flow;

	roce->looked_at = roce->receiver.charge;
	if (count_drops(roce) == roce->drops)
		return;
	drain(roce, roce->by_poller);
	roce->drops = count_drops(roce);
	LIST_FOREACH(flow, &roce->engine.flows, entry) {
		if (shfi_udp_flow_of(flow)->requested_at <= since)
			continue;
		shfi_responder_suspect_loss(flow->qp);
		shfi_flow_make_ready(flow);
	}
}

static void heed_overflow(struct shfi_roce *roce)
{
	if (unlikely(roce->receiver.charge - roce->looked_at >=
		     roce->buffer_size / LOOKS_PER_BUFFER))
		look_for_overflow(roce);
}

static bool receive(struct shfi_roce *roce, bool by_poller)
{
	if (!receive_batch(roce, by_poller))
		return false;
	/* The doubt ends with the backlog, and has to before the request is repeated. */
	if (unlikely(roce->carrier.backlog.doubted))
		drain(roce, by_poller);
	heed_overflow(roce);
	return true;
}

static void catch_up(struct shfi_roce *roce)
{
	drain(roce, true);
	heed_overflow(roce);
}

static void run_timers(struct shfi_roce *roce, uint64_t now)
{
	struct shfi_binding *binding;

	LIST_FOREACH(binding, &roce->carrier.timed, timed)
		if (binding->deadline <= now)
			break;
	/* What has arrived may be the very thing that a timer is waiting for. */
	if (binding)
		catch_up(roce);
	shfi_carrier_run_timers(&roce->carrier, now);
}

static void cool(struct shfi_roce *roce, uint64_t now)
{
	const struct shfi_counters *counters = roce->carrier.wire.counters;
	uint64_t activity = counters->value[SHFI_COUNT_UDP_TX_PACKETS] +
			    counters->value[SHFI_COUNT_UDP_RX_PACKETS];

	if (activity == roce->activity &&
	    !shfi_carrier_has_timers(&roce->carrier))
		WRITE_ONCE(roce->hot, false);
	roce->activity = activity;
	roce->next_cooling = now + SHFI_COOLING_TIME;
}

/* What each of the thread's rounds is for. The engine must run after it. */
static SHFI_SIDE_PATH void do_chores(struct shfi_roce *roce, bool leased)
{
	uint64_t now = shfi_now();

	WRITE_ONCE(roce->chores_left, false);
	if (roce->carrier.deadline <= now)
		run_timers(roce, now);
	if (now >= roce->next_cooling)
		cool(roce, now);
	if (!leased && !roce->armed)
		WRITE_ONCE(roce->attended, 0);
	set_armed(roce,
		  !leased || !roce->hot || roce->attended < ENOUGH_ATTENDED);
}

SHFI_FLAT bool shfi_roce_poll(struct shfi_roce *roce, bool waits)
{
	bool worked, unproven;

	if (!shfi_trylock_last(&roce->carrier.lock)) {
		if (!waits)
			return false;
		shfi_lock(&roce->carrier.lock);
	}
	unproven = roce->attended < ENOUGH_ATTENDED;
	if (unlikely(READ_ONCE(roce->chores_left)))
		do_chores(roce, true);
	worked = receive(roce, true);
	worked |= shfi_engine_run(&roce->engine);
	/* It may be asleep, if we have always been there first. */
	if (unlikely(unproven && roce->attended >= ENOUGH_ATTENDED))
		shfi_watch_wake(roce->carrier.watch);
	shfi_unlock(&roce->carrier.lock);
	return worked;
}

void shfi_roce_hand_over(struct shfi_roce *roce)
{
	shfi_lock(&roce->carrier.lock);
	/* They were left on the strength of a lease. */
	WRITE_ONCE(roce->chores_left, false);
	set_armed(roce, true);
	shfi_engine_run(&roce->engine);
	shfi_unlock(&roce->carrier.lock);
}

void shfi_roce_answer(struct shfi_roce *roce, void *source)
{
	shfi_lock(&roce->carrier.lock);
	if (source == roce)
		receive(roce, false);
	else
		shfi_roce_receive_multicasts(roce);
	shfi_engine_run(&roce->engine);
	shfi_unlock(&roce->carrier.lock);
}

void shfi_roce_catch_up(struct shfi_roce *roce)
{
	shfi_lock(&roce->carrier.lock);
	catch_up(roce);
	shfi_engine_run(&roce->engine);
	shfi_unlock(&roce->carrier.lock);
}

bool shfi_roce_tend(struct shfi_roce *roce, bool leased)
{
	bool left;

	/*
	 * A poller has the lock nearly all the time, and we may have taken its core,
	 * so waiting would slow it for long. If it never returns, another tick will.
	 */
	if (!leased) {
		shfi_lock(&roce->carrier.lock);
	} else if (!shfi_trylock(&roce->carrier.lock)) {
		WRITE_ONCE(roce->chores_left, true);
		return false;
	}
	do_chores(roce, leased);
	shfi_engine_run(&roce->engine);
	left = !TAILQ_EMPTY(&roce->engine.ready);
	shfi_unlock(&roce->carrier.lock);
	return left;
}

void shfi_roce_run_timers(struct shfi_roce *roce, uint64_t now)
{
	if (!shfi_trylock(&roce->carrier.lock))
		return;
	run_timers(roce, now);
	shfi_engine_run(&roce->engine);
	shfi_unlock(&roce->carrier.lock);
}

static int open_sockets(struct shfi_roce *roce)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = roce };
	socklen_t size = sizeof(roce->buffer_size);
	struct shfi_socket_resp resp;
	int err = shfi_roce_ask_for_socket(
		roce, (struct shfi_control){ .op = SHFI_OPEN_RX_SOCKET },
		&resp);

	if (err == EUSERS)
		shfi_error(
			"another user has QPs on this host's RoCE devices, and the module's share_roce is off");
	if (err == ENETUNREACH)
		shfi_error(
			"the RoCE device's interface is in another network namespace");
	if (err)
		return err;
	roce->inlet_fd = resp.attachment.bell_fd;
	if (getsockopt(roce->inlet_fd, SOL_SOCKET, SO_RCVBUF,
		       &roce->buffer_size, &size) ||
	    epoll_ctl(roce->epoll_fd, EPOLL_CTL_ADD, roce->inlet_fd, &event))
		return errno;
	/* The charge errs upwards, and a batch is counted at its end. */
	roce->carrier.backlog.capacity =
		4ULL * (roce->buffer_size + sizeof(roce->receiver.buffers));
	roce->drops = count_drops(roce);
	return shfi_roce_open_outlet(roce, roce->datagrams, false);
}

static bool confirm(struct shfi_wire *wire)
{
	return false;
}

static const struct shfi_wire_ops wire_ops = {
	.send = shfi_flow_send,
	.cancel = shfi_flow_cancel,
	.confirm = confirm,
	.set_timer = shfi_flow_set_timer,
	.defer = shfi_carrier_defer,
	.hold_back = shfi_carrier_hold_back,
	.note_loss = shfi_flow_note_loss,
};

static void resume(struct shfi_carrier *carrier, struct shfi_binding *binding)
{
	shfi_flow_make_ready(binding->flow);
}

static void time_out(struct shfi_carrier *carrier, struct shfi_binding *binding)
{
	shfi_flow_time_out(binding->flow);
}

static void release(struct shfi_carrier *carrier, struct shfi_binding *binding)
{
	if (binding->flow)
		shfi_roce_close_flow(binding->flow);
	binding->flow = NULL;
}

static const struct shfi_carrier_ops carrier_ops = {
	.emit = shfi_roce_emit,
	.has_room = shfi_roce_has_room,
	.flush = shfi_roce_flush,
	.is_from_peer = shfi_roce_is_from_peer,
	.deliver = shfi_roce_deliver_to_stand_in,
	.resume = resume,
	.time_out = time_out,
	.release = release,
};

int shfi_roce_open(struct shfi_roce *roce, struct shfi_counters *counters)
{
	struct shfi_carrier *carrier = &roce->carrier;

	carrier->open = true;
	carrier->index = SHFI_MAX_LANES - 1;
	carrier->wire =
		(struct shfi_wire){ .ops = &wire_ops, .counters = counters };
	carrier->ops = &carrier_ops;
	carrier->deadline = SHFI_NEVER;
	shfi_engine_init(&roce->engine, carrier, SHFI_BURST_SIZE,
			 SHFI_MOST_SEGMENTS);
	roce->armed = true;
	roce->inlet_fd = -1;
	shfi_sender_init(&roce->sender, &carrier->wire);
	roce->receiver.wire = &carrier->wire;
	roce->receiver.deliver = shfi_roce_deliver;
	return open_sockets(roce);
}

void shfi_roce_forget(struct shfi_roce *roce)
{
	shfi_xrc_forget(&roce->carrier);
	shfi_engine_forget(&roce->engine);
	shfi_roce_forget_remotes(roce);
	shfi_roce_forget_groups(roce);
	for (int i = 0; i < SHFI_DATAGRAM_OUTLETS; i++)
		if (roce->datagrams[i].port)
			shfi_outlet_close(&roce->sender, &roce->datagrams[i]);
	if (roce->inlet_fd >= 0)
		close(roce->inlet_fd);
}
