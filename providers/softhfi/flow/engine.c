// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The lives of flows, and the order of their turns. */
#include "flow.h"

#include "../transport/xrc.h"

/* What one turn at the lock may send. */
#define SLICE_PACKETS 128

void shfi_engine_init(struct shfi_engine *engine, struct shfi_carrier *carrier,
		      uint32_t burst_size, uint32_t burst_packets)
{
	engine->carrier = carrier;
	engine->burst_size = burst_size;
	engine->burst_packets = burst_packets;
	TAILQ_INIT(&engine->ready);
	TAILQ_INIT(&engine->delayed);
	TAILQ_INIT(&engine->owing);
}

void shfi_course_init(struct shfi_course *course, uint32_t buffer_size)
{
	shfi_congestion_init(&course->congestion, buffer_size);
	TAILQ_INIT(&course->waiting);
}

void shfi_flow_init(struct shfi_flow *flow, struct shfi_engine *engine,
		    struct shfi_course *course)
{
	flow->engine = engine;
	flow->course = course;
	LIST_INSERT_HEAD(&engine->flows, flow, entry);
}

void shfi_flow_attach(struct shfi_flow *flow, struct shfi_binding *binding)
{
	flow->qp = &binding->qp;
	binding->flow = flow;
}

void shfi_flow_close(struct shfi_flow *flow)
{
	shfi_flow_pay_ack(flow);
	shfi_carrier_flush(flow->engine->carrier, true);
	shfi_spoiler_disown(flow->engine->carrier, flow);
	shfi_line_leave(&flow->turn);
	LIST_REMOVE(flow, entry);
	free(flow);
}

void shfi_engine_forget(struct shfi_engine *engine)
{
	struct shfi_flow *flow, *next;

	for (flow = LIST_FIRST(&engine->flows); flow; flow = next) {
		next = LIST_NEXT(flow, entry);
		free(flow);
	}
	shfi_spoiler_clear(engine->carrier);
}

bool shfi_engine_run(struct shfi_engine *engine)
{
	struct shfi_flow *flow;
	uint32_t sent = 0;

	shfi_xrc_check_answers(engine->carrier);
	if (unlikely(engine->retry_at) && shfi_now() >= engine->retry_at) {
		engine->retry_at = 0;
		while (!TAILQ_EMPTY(&engine->delayed))
			shfi_line_join(&engine->ready,
				       TAILQ_FIRST(&engine->delayed));
	}
	while (sent < SLICE_PACKETS &&
	       (flow = shfi_first_flow(&engine->ready, turn))) {
		shfi_line_leave(&flow->turn);
		sent += shfi_flow_take_turn(flow);
		if (sent)
			engine->time = 0;
	}
	while ((flow = shfi_first_flow(&engine->owing, owing)))
		shfi_flow_pay_ack(flow);
	engine->time = 0;
	shfi_carrier_flush(engine->carrier, false);
	shfi_carrier_acks_sent(engine->carrier);
	/* The caller may never come back for what is left. */
	if (unlikely(!TAILQ_EMPTY(&engine->delayed) ||
		     !TAILQ_EMPTY(&engine->ready))) {
		engine->retry_at = engine->retry_at ?:
					   shfi_now() + SHFI_RETRY_INTERVAL;
		shfi_carrier_wake_at(engine->carrier, engine->retry_at);
	}
	return sent;
}

SHFI_FLAT void shfi_flow_transmit(struct shfi_flow *flow)
{
	shfi_engine_note_time(flow->engine);
	shfi_flow_make_ready(flow);
	shfi_engine_run(flow->engine);
}
