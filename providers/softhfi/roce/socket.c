// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The sockets that an endpoint sends from, and the routes that use them. */
#include <common/log.h>

#include "roce.h"

static const uint8_t no_host[SHFI_GID_SIZE];

int shfi_roce_borrow_socket(struct shfi_roce *roce, struct shfi_control request,
			    struct shfi_socket_resp *resp)
{
	int err = shfi_endpoint_control(roce->channel.endpoint, request,
					SHFI_BUFFER(*resp));

	return err ?: resp->attachment.error;
}

void shfi_tx_socket_free(struct shfi_tx_socket *socket)
{
	for (struct shfi_tx_queue *queue = socket->queues;
	     queue < socket->queues + SHFI_LANES; queue++) {
		struct shfi_gso_batch *batch, *next;

		for (batch = TAILQ_FIRST(&queue->held); batch; batch = next) {
			next = TAILQ_NEXT(batch, entry);
			free(batch);
		}
	}
	shfi_close_socket(socket->fd);
	free(socket);
}

void shfi_tx_socket_hold(struct shfi_roce *roce, struct shfi_tx_socket *socket)
{
	shfi_lock(&roce->sockets_lock);
	socket->users++;
	shfi_unlock(&roce->sockets_lock);
}

void shfi_tx_socket_put(struct shfi_roce *roce, struct shfi_tx_socket *socket)
{
	bool is_unused;

	shfi_lock(&roce->sockets_lock);
	is_unused = !--socket->users;
	if (is_unused)
		LIST_REMOVE(socket, entry);
	shfi_unlock(&roce->sockets_lock);
	if (is_unused)
		shfi_tx_socket_free(socket);
}

/* Returns the socket for a process, with a user added; or else adds @opened, if there is one. */
static struct shfi_tx_socket *find_socket(struct shfi_roce *roce,
					  const uint8_t *host, uint32_t process,
					  struct shfi_tx_socket *opened,
					  unsigned int users)
{
	struct shfi_tx_socket *socket;

	shfi_lock(&roce->sockets_lock);
	LIST_FOREACH(socket, &roce->sockets, entry)
		if (socket->process == process &&
		    shfi_gid_equals(socket->host, host))
			break;
	if (!socket && (socket = opened))
		LIST_INSERT_HEAD(&roce->sockets, socket, entry);
	if (socket)
		socket->users += users;
	shfi_unlock(&roce->sockets_lock);
	return socket;
}

/* Another thread may be opening the same socket. */
static int open_socket(struct shfi_roce *roce, const uint8_t *host,
		       uint32_t process, unsigned int users,
		       struct shfi_tx_socket **socket)
{
	struct shfi_tx_socket *opened;
	struct shfi_socket_resp resp;
	int err;

	*socket = find_socket(roce, host, process, NULL, users);
	if (*socket)
		return 0;
	opened = calloc(1, sizeof(*opened));
	err = opened ? shfi_roce_borrow_socket(
			       roce,
			       (struct shfi_control){
				       .op = SHFI_OPEN_TX_SOCKET },
			       &resp) :
		       ENOMEM;
	if (err) {
		free(opened);
		return shfi_refuse(err, "no socket to send from: %s",
				   strerror(err));
	}
	memcpy(opened->host, host, SHFI_GID_SIZE);
	opened->process = process;
	opened->fd = resp.attachment.sock_fd;
	opened->port = resp.port;
	for (struct shfi_tx_queue *queue = opened->queues;
	     queue < opened->queues + SHFI_LANES; queue++) {
		queue->socket = opened;
		shfi_congestion_init(&queue->congestion, &opened->buffer,
				     roce->socket_size);
		TAILQ_INIT(&queue->held);
	}
	*socket = find_socket(roce, host, process, opened, users);
	if (*socket != opened)
		shfi_tx_socket_free(opened);
	return 0;
}

/* Takes over one user of @socket. The route's handle is its lane's queue for that socket. */
static bool make_route(struct shfi_channel *channel,
		       struct shfi_tx_socket *socket,
		       const struct shfi_ip_route *ip, struct shfi_route *route)
{
	struct shfi_roce_lane *lane = shfi_roce_lane_of(channel);
	struct shfi_tx_queue *queue = &socket->queues[lane - lane->roce->lanes];
	struct shfi_roce_flow *flow = calloc(1, sizeof(*flow));

	if (!flow) {
		shfi_tx_socket_put(lane->roce, socket);
		return false;
	}
	flow->flow.congestion = &queue->congestion;
	flow->route = *ip;
	flow->route.source_port = socket->port;
	flow->route.traffic_class = (ip->traffic_class & ~SHFI_ECN_MASK) |
				    SHFI_ECN_CAPABLE;
	*route = (struct shfi_route){ channel, &flow->flow, queue,
				      route->dest_qp };
	return true;
}

int shfi_roce_open_route(struct shfi_roce *roce, const struct shfi_qp *qp,
			 const struct shfi_address *address,
			 struct shfi_route *route)
{
	/* An XRC initiator turns from one process to another, so it shares its socket with no QP. */
	uint32_t process = qp->type == IBV_QPT_XRC_SEND ?
				   ~qp->qp_num :
				   route->dest_qp >> SHFI_QPN_BLOCK_BITS;
	struct shfi_tx_socket *socket;
	struct shfi_ip_route ip;
	int err;

	if (!shfi_path_ip_route(&roce->channel.memory->network, &address->route,
				&ip))
		return EINVAL;
	err = open_socket(roce, ip.destination, process, 1, &socket);
	if (err)
		return err;
	return make_route(shfi_roce_lane_for(roce, qp->qp_num), socket, &ip,
			  route) ?
		       0 :
		       ENOMEM;
}

/* The arguments are a host's GID, in two words, and a process. */
static int open_for_responder(struct shfi_channel *channel,
			      const uint64_t *arguments)
{
	return open_socket(channel->endpoint->roce, (const uint8_t *)arguments,
			   arguments[2], 0, &(struct shfi_tx_socket *){ NULL });
}

/* An XRC responder answers to wherever its first request came from. */
bool shfi_roce_route_back(struct shfi_channel *channel,
			  struct shfi_route *route)
{
	struct shfi_roce *roce = shfi_roce_lane_of(channel)->roce;
	const struct shfi_ip_route *in = &roce->rx.route;
	struct shfi_ip_route out = { .ifindex = in->ifindex,
				     .traffic_class = in->traffic_class };
	struct shfi_blocking_call call = { open_for_responder,
					   { [2] = route->dest_qp >>
						   SHFI_QPN_BLOCK_BITS } };
	struct shfi_tx_socket *socket =
		find_socket(roce, in->source, call.arguments[2], NULL, 1);

	if (!socket) {
		memcpy(call.arguments, in->source, SHFI_GID_SIZE);
		shfi_channel_call(channel, call);
		return false;
	}
	memcpy(out.source, in->destination, SHFI_GID_SIZE);
	memcpy(out.destination, in->source, SHFI_GID_SIZE);
	return make_route(channel, socket, &out, route);
}

/*
 * The first socket is opened with the endpoint. It serves for good where no other is to be had,
 * as changing sockets later could reorder datagrams.
 */
int shfi_roce_prepare_datagram(struct shfi_roce *roce, uint32_t dest_qp)
{
	uint32_t index =
		(dest_qp >> SHFI_QPN_BLOCK_BITS) % SHFI_DATAGRAM_SOCKETS;
	struct shfi_tx_socket *socket, *none = NULL;
	int err;

	if (likely(roce->datagram_sockets[index]))
		return 0;
	err = open_socket(roce, no_host, index, 1, &socket);
	if (err && !(socket = roce->datagram_sockets[0]))
		return err;
	atomic_compare_exchange_strong(&roce->datagram_sockets[index], &none,
				       socket);
	return 0;
}
