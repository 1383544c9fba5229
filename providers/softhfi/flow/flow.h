/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A flow takes a connected QP over a wire that may lose packets: one to another host,
 * or a lane with faults injected. It cuts messages into packets of one MTU, keeps to
 * a window, and acknowledges. Its carrier's lock guards all of this.
 */
#ifndef SHFI_FLOW_FLOW_H
#define SHFI_FLOW_FLOW_H

#include "../debug/fault_queue.h"
#include "../transport/congestion.h"

/* A flow's place in one queue. */
struct shfi_place {
	TAILQ_ENTRY(shfi_place) entry;
	struct shfi_line *line; /* NULL while it is in none */
};

TAILQ_HEAD(shfi_line, shfi_place);

static inline void shfi_line_leave(struct shfi_place *place)
{
	if (place->line)
		TAILQ_REMOVE(place->line, place, entry);
	place->line = NULL;
}

/* It keeps its place if it has one there. */
static inline void shfi_line_join(struct shfi_line *line,
				  struct shfi_place *place)
{
	if (place->line == line)
		return;
	shfi_line_leave(place);
	TAILQ_INSERT_TAIL(line, place, entry);
	place->line = line;
}

#define shfi_first_flow(line, member) \
	(TAILQ_EMPTY(line) ?          \
		 NULL :               \
		 container_of(TAILQ_FIRST(line), struct shfi_flow, member))

/* What the flows to one process share. */
struct shfi_course {
	struct shfi_congestion congestion;
	struct shfi_line waiting; /* for the window */
};

/* Gives the flows of one carrier their turns. */
struct shfi_engine {
	struct shfi_carrier *carrier;
	/* The carrier's: the bytes that leave at once, and in how many packets at most. */
	uint32_t burst_size, burst_packets;
	struct shfi_line ready; /* for a turn */
	struct shfi_line delayed; /* by a carrier with no room, or by pacing */
	struct shfi_line owing; /* an ACK */
	uint64_t retry_at; /* for those that are delayed; or zero */
	uint64_t time; /* noted for the run that is at hand; or zero */
	SHFI_LIST_HEAD(, shfi_flow) flows;
};

/* It begins a block from malloc(). */
struct shfi_flow {
	LIST_ENTRY(shfi_flow) entry;
	struct shfi_engine *engine;
	struct shfi_course *course;
	struct shfi_qp *qp;
	struct shfi_place turn, waiting, owing;

	/* By role. */
	struct shfi_message messages[2];
	bool queued[2];

	/* The requester's. Sequence numbers are as wide as its own. */
	uint64_t frontier; /* one past the last that has left since it went back */
	uint32_t charge; /* to the window */
	/* Where each READ and atomic ends that the peer has yet to answer. */
	uint8_t first_asked, asked_count;
	uint64_t asked[SHFI_MAX_RD_ATOMIC];
	uint64_t timed_since;
	uint64_t expiry; /* of the QP's own timeout, while an earlier one runs */
	uint64_t stalled_at; /* one more than the oldest, once that has timed out */

	/* The responder's. */
	struct shfi_packet ack; /* while it is @owing */
	uint32_t unacknowledged; /* packets */
	/* The last request that an ACK may name, if any: one that has no response. */
	bool has_plain;
	uint32_t plain_psn;
};

/*
 * A short message wants the time more than once, and reading it
 * takes as long as the rest. The caller must run the engine before it unlocks.
 */
static inline void shfi_engine_note_time(struct shfi_engine *engine)
{
	engine->time = shfi_now();
}

/* It may be behind by what it takes to receive one batch, and to send one packet. */
static inline uint64_t shfi_engine_time(const struct shfi_engine *engine)
{
	return engine->time ?: shfi_now();
}

static inline bool shfi_flow_is_stalled(const struct shfi_flow *flow)
{
	return flow->stalled_at == flow->qp->req.unacked + 1;
}

static inline void shfi_flow_make_ready(struct shfi_flow *flow)
{
	shfi_line_join(&flow->engine->ready, &flow->turn);
}

/* engine.c */

/* These are for zeroed memory. */
void shfi_engine_init(struct shfi_engine *engine, struct shfi_carrier *carrier,
		      uint32_t burst_size, uint32_t burst_packets);
void shfi_course_init(struct shfi_course *course, uint32_t buffer_size);
void shfi_flow_init(struct shfi_flow *flow, struct shfi_engine *engine,
		    struct shfi_course *course);

void shfi_flow_attach(struct shfi_flow *flow, struct shfi_binding *binding);
/* Sends what it owes, and frees it. */
void shfi_flow_close(struct shfi_flow *flow);
/* Frees the flows, and sends nothing. */
void shfi_engine_forget(struct shfi_engine *engine);

/* Sends every ACK, and the rest for a bounded time. Returns true if there was such a rest. */
bool shfi_engine_run(struct shfi_engine *engine);
/* The same, after a verb on the flow's QP. */
void shfi_flow_transmit(struct shfi_flow *flow);

/* turn.c */

/* Returns the number of packets that it sent. */
uint32_t shfi_flow_take_turn(struct shfi_flow *flow);
/* After anything that may have changed what the requester has in flight. */
void shfi_flow_settle(struct shfi_flow *flow);
/* Sends a packet with no payload. */
void shfi_flow_say(struct shfi_flow *flow, const struct shfi_packet *header);
void shfi_flow_pay_ack(struct shfi_flow *flow);

/* receive.c */

/* In place of shfi_transport_receive(). The answer waits for the engine to run. */
void shfi_flow_receive(struct shfi_flow *flow, struct shfi_packet *packet);

/* wire.c: members of struct shfi_wire_ops, and what goes with them. */

enum shfi_send_result shfi_flow_send(struct shfi_wire *wire, struct shfi_qp *qp,
				     const struct shfi_message *message);
/* This and shfi_flow_note_loss() also take a QP that has no flow. */
void shfi_flow_cancel(struct shfi_wire *wire, struct shfi_qp *qp,
		      enum shfi_role role);
void shfi_flow_set_timer(struct shfi_wire *wire, struct shfi_qp *qp,
			 uint64_t delay);
void shfi_flow_note_loss(struct shfi_wire *wire, struct shfi_qp *qp);
void shfi_flow_slow_down(struct shfi_flow *flow);
void shfi_flow_time_out(struct shfi_flow *flow);

#endif
