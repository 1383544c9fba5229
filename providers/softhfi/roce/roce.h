/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * RoCEv2, for an endpoint's QPs whose peers are on other hosts. The QPs are spread over several
 * lanes, each a channel with its own lock, so threads on different QPs send side by side. All
 * packets arrive on one socket, which is a channel with no QPs, and hands them to the lanes.
 */
#ifndef SHFI_ROCE_ROCE_H
#define SHFI_ROCE_ROCE_H

#include <rdma/softhfi-icrc.h>
#include <rdma/softhfi-udp.h>

#include "../debug/wrapper.h"

#define SHFI_DATAGRAMS_AT_ONCE 8
/* The kernel merges packets up to this. */
#define SHFI_DATAGRAM_ROOM 65536

/* It starts zeroed, but for @channel. */
struct shfi_rx_socket {
	struct shfi_channel *channel; /* for its counters */
	uint64_t charge; /* about what all that has ever come took of the socket's buffer */

	/* The packet at hand, while @has_packet. */
	bool has_packet;
	struct shfi_packet packet;
	struct shfi_ip_route route;
	uint16_t id; /* of its IPv4 header */
	uint16_t size;

	/* Where the next packet is, among the @count datagrams that were last read. */
	int count, index;
	uint32_t at, segment;

	struct shfi_icrc_memo memo;
	struct mmsghdr messages[SHFI_DATAGRAMS_AT_ONCE];
	struct iovec rooms[SHFI_DATAGRAMS_AT_ONCE];
	struct shfi_udp_control controls[SHFI_DATAGRAMS_AT_ONCE];
	uint8_t buffers[SHFI_DATAGRAMS_AT_ONCE][SHFI_DATAGRAM_ROOM];
};

/*
 * A receiving host may merge packets that have one source port, and then steers them all by the
 * first. So datagrams are spread over this many sockets, by the block of their QP number. A host
 * hands blocks out in turn, so its processes seldom share a socket.
 */
#define SHFI_DATAGRAM_SOCKETS 64

/* Packets of one size, but for the last, which may be shorter. They leave in one system call. */
struct shfi_gso_batch {
	TAILQ_ENTRY(shfi_gso_batch) entry;
	struct shfi_ip_route route;
	uint16_t segment, packets;
	uint32_t size;
	uint8_t data[SHFI_BATCH_SIZE]; /* a batch that is held has only @size */
};

/* What one lane has for one socket. The lane's lock guards it. */
struct shfi_tx_queue {
	struct shfi_tx_socket *socket;
	struct shfi_congestion congestion;
	/* The batches that the socket had no room for. */
	unsigned int held_count;
	uint64_t moved_at; /* when the first of them came to be first */
	TAILQ_HEAD(, shfi_gso_batch) held;
	TAILQ_ENTRY(shfi_tx_queue) holding;
};

/* The same merging is why each remote process gets a socket, and so a source port, of its own. */
struct shfi_tx_socket {
	LIST_ENTRY(shfi_tx_socket) entry;
	uint8_t host[SHFI_GID_SIZE]; /* zero for a socket of datagrams */
	uint32_t process;
	unsigned int users; /* routes, and queues that hold batches */
	int fd;
	uint16_t port;
	struct shfi_peer_buffer buffer;
	struct shfi_tx_queue queues[SHFI_LANES];
};

/* A multicast group that QPs here have attached to. */
struct shfi_subscription {
	LIST_ENTRY(shfi_subscription) entry;
	uint8_t gid[SHFI_GID_SIZE];
	int fd;
	uint32_t count;
	uint32_t qpns[SHFI_MAX_MEMBERS];
};

struct shfi_roce_flow {
	struct shfi_flow flow;
	struct shfi_ip_route route;
	uint64_t notified_at; /* of congestion */
	uint64_t requested_at; /* the receive socket's charge at the peer's last request */
};

struct shfi_roce_lane {
	SHFI_APART struct shfi_channel channel;
	struct shfi_roce *roce;
	bool segments; /* else each packet leaves alone */
	TAILQ_HEAD(, shfi_tx_queue) holding;
	uint64_t retry_at; /* for those queues */
	struct shfi_debug_wrapper wrapper;
	struct shfi_tx_queue *queue; /* of @batch, or NULL if that is empty */
	struct shfi_gso_batch batch;
};

struct shfi_roce {
	/* Its lock guards the fields down to @rx, and is taken outside the lanes'. */
	SHFI_APART struct shfi_channel channel;
	struct shfi_fd_handler handler, multicast_handler;
	int fd;
	uint32_t socket_size;
	bool armed; /* packets wake the progress thread */
	/* Packets in a row that did not need that thread. */
	unsigned int attended;
	uint8_t doublings; /* of how many of those are enough */
	/* A bit for each that the batch at hand has gone to. */
	unsigned int locked_lanes;
	/* For noticing that the socket has overflowed. */
	uint32_t drops; /* the kernel's count, at the last look */
	uint64_t looked_at; /* the socket's charge then */
	SHFI_LIST_HEAD(, shfi_subscription) subscriptions;
	struct shfi_rx_socket rx;

	/* Guards the list and its @users; inside every other. */
	struct shfi_lock sockets_lock;
	SHFI_LIST_HEAD(, shfi_tx_socket) sockets;
	struct shfi_tx_socket *_Atomic datagram_sockets[SHFI_DATAGRAM_SOCKETS];

	void *block; /* from calloc(), with this structure in it */
	struct shfi_roce_lane lanes[SHFI_LANES];
};

static inline struct shfi_roce_lane *
shfi_roce_lane_of(struct shfi_channel *channel)
{
	return container_of(channel, struct shfi_roce_lane, channel);
}

static inline struct shfi_roce_flow *shfi_roce_flow_of(const struct shfi_qp *qp)
{
	return container_of(qp->flow, struct shfi_roce_flow, flow);
}

/* The lane of a QP, or of an XRC SRQ. */
static inline struct shfi_channel *shfi_roce_lane_for(struct shfi_roce *roce,
						      uint32_t qpn)
{
	return &roce->lanes[qpn % SHFI_LANES].channel;
}

/* Those that return int give zero or a positive errno. Those that take a channel are its operations. */

/* roce.c */

/* Sets @endpoint->roce, which the caller must forget even after a failure. */
int shfi_roce_open(struct shfi_endpoint *endpoint);
/* Frees it, and sends nothing. */
void shfi_roce_forget(struct shfi_roce *roce);

/* socket.c. All but the last three can block. */

int shfi_roce_borrow_socket(struct shfi_roce *roce, struct shfi_control request,
			    struct shfi_socket_resp *resp);
/* For a connected QP. @route has its @dest_qp. */
int shfi_roce_open_route(struct shfi_roce *roce, const struct shfi_qp *qp,
			 const struct shfi_address *address,
			 struct shfi_route *route);
/* Opens the socket for datagrams to @dest_qp, if need be. */
int shfi_roce_prepare_datagram(struct shfi_roce *roce, uint32_t dest_qp);
bool shfi_roce_route_back(struct shfi_channel *channel,
			  struct shfi_route *route);
void shfi_tx_socket_hold(struct shfi_roce *roce, struct shfi_tx_socket *socket);
void shfi_tx_socket_put(struct shfi_roce *roce, struct shfi_tx_socket *socket);
void shfi_tx_socket_free(struct shfi_tx_socket *socket);

/* tx.c */

enum shfi_send_result shfi_roce_send(struct shfi_channel *channel,
				     struct shfi_qp *qp,
				     const struct shfi_message *message);
void shfi_roce_unlock(struct shfi_channel *channel);
void shfi_roce_put_route(struct shfi_channel *channel,
			 const struct shfi_route *route);

/* udp.c */

int shfi_udp_send(int fd, struct shfi_udp_control *control, void *data,
		  size_t size);
/* Makes one system call, once all that was read before has been taken. False if there was nothing. */
bool shfi_rx_socket_read(struct shfi_rx_socket *rx, int fd);
int shfi_udp_buffer_size(int fd, uint32_t *size);
/* How many datagrams have found the socket full. */
uint32_t shfi_udp_drops(int fd);
int shfi_udp_join(int fd, uint32_t ifindex, const uint8_t *gid);
/* Unless the user wants each packet to leave alone. */
bool shfi_udp_may_segment(void);

/* rx_socket.c */

/* Moves on to the next sound packet, and counts the others. Returns @rx->has_packet. */
bool shfi_rx_socket_next(struct shfi_rx_socket *rx);

/* rx.c */

bool shfi_roce_is_from_peer(struct shfi_channel *channel,
			    const struct shfi_xrc_target *target);
/* With the receiving channel locked. Returns false if @fd had nothing. */
bool shfi_roce_receive_batch(struct shfi_roce *roce, int fd, bool by_poller);

/* mcast.c. The first two take the lock. */

int shfi_roce_subscribe(struct shfi_roce *roce, const uint8_t *gid,
			uint32_t qpn);
void shfi_roce_unsubscribe(struct shfi_roce *roce, const uint8_t *gid,
			   uint32_t qpn);
struct shfi_subscription *shfi_roce_find_group(struct shfi_roce *roce,
					       const uint8_t *gid);
void shfi_roce_receive_multicasts(struct shfi_fd_handler *handler);
void shfi_roce_forget_groups(struct shfi_roce *roce);

#endif
