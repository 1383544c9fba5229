/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The carrier of an endpoint's QPs whose peers are on other hosts. They share one
 * socket to receive on. Each connected QP has a flow, and the flows to one process
 * have a remote in common, with a socket to send from and a window.
 */
#ifndef SHFI_ROCE_ROCE_H
#define SHFI_ROCE_ROCE_H

#include "../flow/flow.h"
#include "rx_socket.h"
#include "tx_socket.h"

/* In IP's traffic class. */
#define SHFI_ECN_MASK 3
#define SHFI_ECN_CAPABLE 2
#define SHFI_ECN_CONGESTED 3

/*
 * A receiving host may merge packets that have one source port, and then steers them all
 * by the first. So datagrams are spread over this many sockets, by the block of their QP
 * number. A host hands blocks out in turn, so its processes seldom share one.
 */
#define SHFI_DATAGRAM_OUTLETS 64

/* A burst is steered by its first packet, so each process gets a source port apart. */
struct shfi_remote {
	LIST_ENTRY(shfi_remote) entry;
	uint8_t host[SHFI_GID_SIZE];
	uint32_t process;
	unsigned int flows;
	struct shfi_outlet outlet;
	struct shfi_course course;
};

struct shfi_udp_flow {
	struct shfi_flow flow;
	struct shfi_ip_route route;
	uint64_t notified_at; /* of congestion */
	uint64_t requested_at; /* the receiver's charge at the peer's last request */
};

static inline struct shfi_udp_flow *shfi_udp_flow_of(struct shfi_flow *flow)
{
	return container_of(flow, struct shfi_udp_flow, flow);
}

static inline struct shfi_remote *shfi_remote_of(struct shfi_flow *flow)
{
	return container_of(flow->course, struct shfi_remote, course);
}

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
	bool chores_left; /* by the thread, for a poller to do */
	uint64_t activity; /* when cooling was last considered */
	uint64_t next_cooling;

	/* For noticing that the inlet has overflowed. */
	uint32_t drops; /* the kernel's count, at the last look */
	uint64_t looked_at; /* the receiver's charge then */

	struct shfi_engine engine;
	uint64_t retry_at; /* for outlets that hold bursts */
	SHFI_LIST_HEAD(, shfi_remote) remotes;
	SHFI_LIST_HEAD(, shfi_subscription) subscriptions;
	struct shfi_outlet
		datagrams[SHFI_DATAGRAM_OUTLETS]; /* open if they have a port */

	bool lacks_outlets; /* asking again for each datagram could reorder them */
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
/* For a poller, which @waits for the lock or gives up. Returns true if it found anything to do. */
bool shfi_roce_poll(struct shfi_roce *roce, bool waits);
/* The pollers may be about to sleep. */
void shfi_roce_hand_over(struct shfi_roce *roce);
/* For the thread: an event whose data is @roce, or the address of its subscriptions. */
void shfi_roce_answer(struct shfi_roce *roce, void *source);
/* Receives all that has arrived so far. */
void shfi_roce_catch_up(struct shfi_roce *roce);
/* For the thread, in each round. Returns true if work is left. */
bool shfi_roce_tend(struct shfi_roce *roce, bool leased);
/* If the lock is taken, this leaves them to the thread's next round. */
void shfi_roce_run_timers(struct shfi_roce *roce, uint64_t now);

/* The rest need the lock held. */

/* send.c: members of struct shfi_carrier_ops. */

enum shfi_send_result shfi_roce_emit(struct shfi_carrier *carrier,
				     const struct shfi_outbound *outbound);
bool shfi_roce_has_room(struct shfi_carrier *carrier, struct shfi_flow *flow);
void shfi_roce_flush(struct shfi_carrier *carrier);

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
int shfi_roce_open_flow(struct shfi_roce *roce,
			const struct shfi_binding *binding,
			const struct shfi_ip_route *route, uint32_t dest_qp,
			struct shfi_flow **flow);
void shfi_roce_close_flow(struct shfi_flow *flow);
int shfi_roce_open_outlet(struct shfi_roce *roce, struct shfi_outlet *outlet,
			  bool bursts);
/* Returns false if some socket still has no room. */
bool shfi_roce_retry_outlets(struct shfi_roce *roce);
void shfi_roce_forget_remotes(struct shfi_roce *roce);

/* receive.c */

/* Members of struct shfi_carrier_ops, for XRC targets. */
bool shfi_roce_is_from_peer(struct shfi_carrier *carrier,
			    const struct shfi_target *target);
void shfi_roce_deliver_to_stand_in(struct shfi_carrier *carrier,
				   struct shfi_binding *binding,
				   const struct shfi_packet *packet);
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
