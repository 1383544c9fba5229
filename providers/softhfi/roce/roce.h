/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The carrier of an endpoint's QPs whose peers are on other hosts. They share one
 * socket to receive on. Each connected QP has a flow, and the flows to one process
 * have a remote in common, with a socket to send from and a window.
 */
#ifndef SHFI_ROCE_ROCE_H
#define SHFI_ROCE_ROCE_H

#include "../carrier/carrier.h"
#include "congestion.h"
#include "inlet.h"
#include "outlet.h"

/* In IP's traffic class. */
#define SHFI_ECN_MASK 3
#define SHFI_ECN_CAPABLE 2
#define SHFI_ECN_CONGESTED 3

/* How long an ACK may wait, to leave in one system call with the QP's own reply. */
#define SHFI_ACK_DELAY (10 * SHFI_US)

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

/* A burst is steered by its first packet, so each process gets a source port apart. */
struct shfi_remote {
	LIST_ENTRY(shfi_remote) entry;
	uint8_t host[SHFI_GID_SIZE];
	uint32_t process;
	unsigned int flows;
	struct shfi_outlet outlet;
	struct shfi_congestion congestion;
	struct shfi_line waiting; /* for the window */
};

struct shfi_flow {
	LIST_ENTRY(shfi_flow) entry;
	struct shfi_roce *roce;
	struct shfi_remote *remote;
	struct shfi_transport *tr;
	struct shfi_ip_route route;
	struct shfi_place turn, waiting, owing;

	/* By role. */
	struct shfi_message messages[2];
	bool queued[2];

	/* The requester's. Sequence numbers are as wide as its own. */
	uint64_t frontier; /* one past the last that has left since it went back */
	uint32_t charge; /* to the remote's window */
	/* Where each READ and atomic ends that the peer has yet to answer. */
	uint8_t first_asked, asked_count;
	uint64_t asked[SHFI_MAX_RD_ATOMIC];
	uint64_t timed_since;
	uint64_t expiry; /* of the QP's own timeout, while an earlier one runs */
	uint64_t stalled_at; /* one more than the oldest, once that has timed out */

	/* The responder's. */
	struct shfi_packet ack; /* while it is @owing */
	uint64_t owed_since;
	uint64_t notified_at;
	uint32_t msn;
	uint32_t unacknowledged; /* packets */
	bool chatty; /* the application answers at once */
	/* The last request that an ACK may name, if any: one that has no response. */
	bool has_plain;
	bool answers_as_read;
	uint32_t plain_psn;
};

struct shfi_roce {
	struct shfi_carrier carrier;

	/* These never change. */
	int cmd_fd, epoll_fd, inlet_fd;
	uint32_t endpoint;
	uint32_t buffer_size; /* of the inlet */
	const struct shfi_network *network;

	/* Who looks at the inlet. */
	bool hot; /* pollers do */
	bool armed; /* it wakes the thread */
	bool by_poller; /* of the packet being received */
	uint8_t attended; /* packets in a row that did not need the thread */
	uint64_t activity; /* when cooling was last considered */

	struct shfi_line ready; /* for a turn */
	struct shfi_line delayed; /* by a full socket, or by pacing */
	struct shfi_line owing; /* an ACK */
	uint64_t retry_at; /* for those that are delayed; or zero */

	SHFI_LIST_HEAD(, shfi_flow) flows;
	SHFI_LIST_HEAD(, shfi_remote) remotes;
	SHFI_LIST_HEAD(, shfi_subscription) subscriptions;
	struct shfi_outlet datagrams;

	struct shfi_sender sender;
	struct shfi_receiver receiver;
};

static inline struct shfi_roce *shfi_roce_of(struct shfi_carrier *carrier)
{
	return container_of(carrier, struct shfi_roce, carrier);
}

/* Functions that return int give zero or a positive errno. */

/* roce.c: these take the lock. */

/* On zeroed memory with the descriptors, endpoint, network, watch and directory set. */
int shfi_roce_open(struct shfi_roce *roce, struct shfi_counters *counters);
/* Lets go of this process's share, and sends nothing. */
void shfi_roce_forget(struct shfi_roce *roce);
/* For a poller. Returns true if it found anything to do. */
bool shfi_roce_poll(struct shfi_roce *roce);
/* The pollers may be about to sleep. */
void shfi_roce_hand_over(struct shfi_roce *roce);
/* For the thread: an event whose data is @roce, or the address of its subscriptions. */
void shfi_roce_answer(struct shfi_roce *roce, void *source);
/* For the thread, in each round. Returns true if work is left. */
bool shfi_roce_tend(struct shfi_roce *roce, bool leased);
void shfi_roce_cool(struct shfi_roce *roce);
void shfi_roce_run_timers(struct shfi_roce *roce, uint64_t now);
/* Sends the ACKs that are owed, unless the lock stays taken. */
void shfi_roce_say_goodbye(struct shfi_roce *roce);

/* The rest need the lock held. */

/* Sends what the flow's QP has ready, for a bounded time. */
void shfi_roce_transmit(struct shfi_flow *flow);
enum shfi_send_result
shfi_roce_send_datagram(struct shfi_roce *roce,
			const struct shfi_message *message);

/* paths.c */

/* Returns false if the address that it starts from has been removed. */
bool shfi_roce_route(const struct shfi_network *network,
		     const struct shfi_global_route *global,
		     struct shfi_ip_route *route);
/* An @ifindex of zero stands for any device's address, and else for our own's. */
bool shfi_roce_has_address(const struct shfi_network *network,
			   const uint8_t *gid, uint32_t ifindex);
int shfi_roce_ask_for_socket(struct shfi_roce *roce,
			     struct shfi_control request,
			     struct shfi_socket_resp *resp);
/* For the QP of @binding, which takes it up with shfi_flow_attach(). */
int shfi_flow_open(struct shfi_roce *roce, const struct shfi_binding *binding,
		   const struct shfi_ip_route *route, uint32_t dest_qp,
		   struct shfi_flow **flow);
void shfi_flow_attach(struct shfi_flow *flow, struct shfi_binding *binding);
void shfi_flow_close(struct shfi_flow *flow);
/* Returns false if some socket still has no room. */
bool shfi_roce_retry_outlets(struct shfi_roce *roce);
void shfi_roce_forget_paths(struct shfi_roce *roce);

/* flow.c */

/* Returns the number of packets that it added to the burst. */
uint32_t shfi_flow_take_turn(struct shfi_flow *flow);
/* After anything that may have changed what the requester has in flight. */
void shfi_flow_settle(struct shfi_flow *flow);
/* Adds a packet with no payload. */
void shfi_flow_say(struct shfi_flow *flow, const struct shfi_packet *header);
void shfi_flow_pay_ack(struct shfi_flow *flow);

static inline bool shfi_flow_is_stalled(const struct shfi_flow *flow)
{
	return flow->stalled_at == flow->tr->req.unacked + 1;
}

/* wire.c */

extern const struct shfi_wire_ops shfi_roce_wire_ops;
void shfi_flow_slow_down(struct shfi_flow *flow);
void shfi_flow_time_out(struct shfi_flow *flow);

/* receive.c */

extern const struct shfi_carrier_ops shfi_roce_carrier_ops;
/* The receiver's deliver(). */
void shfi_roce_deliver(struct shfi_receiver *receiver);

/* groups.c */

int shfi_roce_subscribe(struct shfi_roce *roce, const uint8_t *gid,
			uint32_t qpn);
void shfi_roce_unsubscribe(struct shfi_roce *roce, const uint8_t *gid,
			   uint32_t qpn);
/* The next QP here that has subscribed, from *@place on, or zero. */
uint32_t shfi_roce_next_subscriber(struct shfi_roce *roce, const uint8_t *gid,
				   uint32_t *place);
void shfi_roce_receive_multicasts(struct shfi_roce *roce);
void shfi_roce_forget_groups(struct shfi_roce *roce);

#endif
