// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Sending: a lane's packets gather into a GSO batch, which leaves in one system call. */
#include <common/log.h>

#include "../debug/tap.h"
#include "../transport/codec.h"
#include "roce.h"

/* Payload waits as soon as one batch is held, so the rest are acknowledgements. */
#define MOST_HELD 16

/* For what has found no room in a socket, as no event tells when there is some again. */
#define RETRY_INTERVAL (SHFI_PACING_PERIOD / 8)

/* After this long, a destination that takes nothing loses packets rather than fill the SDMA ring. */
#define STUCK_TIME (20 * SHFI_MS)

/* Handing batches to the kernel */

static SHFI_COLD void lose(struct shfi_roce_lane *lane,
			   const struct shfi_gso_batch *batch, int err)
{
	shfi_count(&lane->channel, SHFI_COUNT_UDP_SEND_ERRORS, batch->packets);
	shfi_info("%u packets could not be sent: %s", batch->packets,
		  strerror(err));
}

/* Returns zero or a positive errno. */
static int offer(struct shfi_roce_lane *lane, int fd,
		 struct shfi_gso_batch *batch)
{
	struct shfi_udp_control control;
	int err;

	shfi_cmsg_write(&control, &batch->route,
			batch->packets > 1 ? batch->segment : 0);
	err = shfi_udp_send(fd, &control, batch->data, batch->size);
	if (err)
		return err;
	shfi_count(&lane->channel, SHFI_COUNT_UDP_TX_PACKETS, batch->packets);
	shfi_count(&lane->channel, SHFI_COUNT_UDP_TX_BYTES, batch->size);
	return 0;
}

/* Brings each packet to the front of the batch in turn. From now on, all packets leave alone. */
static SHFI_COLD void send_singly(struct shfi_roce_lane *lane, int fd,
				  struct shfi_gso_batch *batch)
{
	uint32_t size = batch->size;
	uint16_t id = 0;

	lane->segments = false;
	batch->packets = 1;
	for (uint32_t at = 0; at < size; at += batch->segment) {
		int err;

		batch->size = MIN(batch->segment, size - at);
		memmove(batch->data, batch->data + at, batch->size);
		shfi_icrc_renumber(&batch->route, batch->data, batch->size,
				   id++, 0);
		err = offer(lane, fd, batch);
		if (err)
			lose(lane, batch, err);
	}
}

/* Returns false if the socket has no room. */
static bool transmit(struct shfi_roce_lane *lane, int fd,
		     struct shfi_gso_batch *batch)
{
	int err = offer(lane, fd, batch);

	/* Linux will not segment a batch under IPsec, nor will older ones without checksum offload. */
	if (unlikely(err == EIO) && batch->packets > 1)
		send_singly(lane, fd, batch);
	else if (unlikely(err) && err != EAGAIN)
		lose(lane, batch, err);
	return err != EAGAIN;
}

/* Offers the socket what is held for it. Returns true if none is left. */
static bool retry_held(struct shfi_roce_lane *lane, struct shfi_tx_queue *queue)
{
	struct shfi_gso_batch *batch = TAILQ_FIRST(&queue->held), *next;

	for (; unlikely(batch) && transmit(lane, queue->socket->fd, batch);
	     batch = next) {
		next = TAILQ_NEXT(batch, entry);
		TAILQ_REMOVE(&queue->held, batch, entry);
		queue->held_count--;
		queue->moved_at = shfi_now();
		free(batch);
	}
	return !batch;
}

/* The packets may have been reported as sent, so their socket outlives its QPs until they have left. */
static SHFI_COLD void hold(struct shfi_roce_lane *lane,
			   struct shfi_tx_queue *queue)
{
	size_t size = offsetof(struct shfi_gso_batch, data) + lane->batch.size;
	struct shfi_gso_batch *copy =
		queue->held_count < MOST_HELD ? malloc(size) : NULL;

	if (!copy) {
		lose(lane, &lane->batch, ENOBUFS);
		return;
	}
	memcpy(copy, &lane->batch, size);
	TAILQ_INSERT_TAIL(&queue->held, copy, entry);
	if (!queue->held_count++)
		queue->moved_at = shfi_now();
	if (!SHFI_IS_LISTED(queue, holding))
		shfi_tx_socket_hold(lane->roce, queue->socket);
	SHFI_JOIN(&lane->holding, queue, holding);
}

static void flush(struct shfi_roce_lane *lane)
{
	struct shfi_tx_queue *queue = lane->queue;

	lane->queue = NULL;
	if (queue && (!retry_held(lane, queue) ||
		      !transmit(lane, queue->socket->fd, &lane->batch)))
		hold(lane, queue);
}

static SHFI_COLD void retry_all_held(struct shfi_roce_lane *lane)
{
	struct shfi_tx_queue *queue, *next;
	uint64_t now = shfi_now();

	for (queue = TAILQ_FIRST(&lane->holding);
	     queue && now >= lane->retry_at; queue = next) {
		next = TAILQ_NEXT(queue, holding);
		if (!retry_held(lane, queue))
			continue;
		SHFI_LEAVE(&lane->holding, queue, holding);
		shfi_tx_socket_put(lane->roce, queue->socket);
	}
	if (now >= lane->retry_at)
		lane->retry_at = now + RETRY_INTERVAL;
	shfi_channel_wake_at(&lane->channel, lane->retry_at);
}

void shfi_roce_unlock(struct shfi_channel *channel)
{
	struct shfi_roce_lane *lane = shfi_roce_lane_of(channel);

	flush(lane);
	if (unlikely(!TAILQ_EMPTY(&lane->holding)))
		retry_all_held(lane);
	shfi_channel_release(channel);
}

void shfi_roce_put_route(struct shfi_channel *channel,
			 const struct shfi_route *route)
{
	struct shfi_roce_lane *lane = shfi_roce_lane_of(channel);
	struct shfi_tx_queue *queue = route->handle;

	flush(lane);
	shfi_tx_socket_put(lane->roce, queue->socket);
}

/* Adding packets to the batch */

static bool may_follow(const struct shfi_roce_lane *lane,
		       const struct shfi_tx_queue *queue,
		       const struct shfi_ip_route *route, uint32_t size)
{
	const struct shfi_gso_batch *batch = &lane->batch;

	return lane->queue == queue && lane->segments &&
	       size <= batch->segment &&
	       batch->size == (uint32_t)batch->packets * batch->segment &&
	       batch->packets < SHFI_BATCH_PACKETS &&
	       batch->size + size <= SHFI_BATCH_SIZE &&
	       !memcmp(route, &batch->route, sizeof(*route));
}

static enum shfi_send_result add_packet(struct shfi_roce_lane *lane,
					struct shfi_qp *qp,
					struct shfi_tx_queue *queue,
					const struct shfi_ip_route *route,
					const struct shfi_message *message)
{
	struct shfi_layout layout = shfi_codec_lay_out(&message->header);
	struct shfi_gso_batch *batch = &lane->batch;
	uint8_t *packet;

	/* Datagrams that share a socket may be for different processes, so each leaves alone. */
	if (!may_follow(lane, queue, route, layout.size) ||
	    shfi_op_is_datagram(message->header.op)) {
		flush(lane);
		batch->route = *route;
		batch->segment = layout.size;
		batch->packets = 0;
		batch->size = 0;
	}
	packet = batch->data + batch->size;
	if (message->header.length &&
	    !shfi_message_gather(message, qp, packet + layout.payload_offset,
				 SHFI_COPY_PLAIN))
		return SHFI_FAULT;
	shfi_codec_encode(packet, layout, &message->header);
	/* Its place in the batch is the IPv4 id that Linux will give it. */
	shfi_icrc_seal(route, packet, layout.size, batch->packets++);
	/* An injected fault flips one bit, which the receiver cannot mistake for another IPv4 id. */
	packet[layout.size - SHFI_ICRC_SIZE - 1] ^=
		!!(message->flags & SHFI_DAMAGED);
	shfi_tap_udp(route, batch->packets - 1, false, packet, layout.size);
	batch->size += layout.size;
	lane->queue = queue;
	return SHFI_SENT;
}

static enum shfi_send_result send_datagram(struct shfi_roce_lane *lane,
					   struct shfi_qp *qp,
					   const struct shfi_message *message)
{
	struct shfi_tx_socket *socket =
		lane->roce->datagram_sockets[(message->header.dest_qp >>
					      SHFI_QPN_BLOCK_BITS) %
					     SHFI_DATAGRAM_SOCKETS];
	struct shfi_tx_queue *queue = &socket->queues[lane - lane->roce->lanes];
	struct shfi_ip_route route;

	if (!shfi_path_ip_route(&lane->channel.memory->network,
				&message->header.datagram.route, &route)) {
		shfi_count(&lane->channel, SHFI_COUNT_UDP_SEND_ERRORS, 1);
		return shfi_refuse(
			SHFI_SENT,
			"dropped a datagram, as its source GID has been removed");
	}
	if (!retry_held(lane, queue))
		return SHFI_BLOCKED;
	route.source_port = socket->port;
	return add_packet(lane, qp, queue, &route, message);
}

/* No window holds responses and UC back, so after a congestion notification they are paced. */
static bool has_to_wait(struct shfi_roce_lane *lane,
			struct shfi_tx_queue *queue,
			const struct shfi_header *header)
{
	bool is_unanswered = shfi_op_is_response(header->op) ||
			     (header->flags & SHFI_UNRELIABLE);

	if (!retry_held(lane, queue))
		return !shfi_sdma_is_full(&lane->channel.sdma) ||
		       shfi_now() - queue->moved_at < STUCK_TIME;
	return is_unanswered &&
	       !shfi_congestion_pace(&queue->congestion,
				     shfi_packet_cost(header->mtu_shift));
}

SHFI_FLAT enum shfi_send_result
shfi_roce_send(struct shfi_channel *channel, struct shfi_qp *qp,
	       const struct shfi_message *message)
{
	struct shfi_roce_lane *lane = shfi_roce_lane_of(channel);

	/* An answer may be on its way soon, so pollers are to look at the socket. */
	shfi_channel_keep_hot(channel->rx);
	if (shfi_op_is_datagram(message->header.op))
		return send_datagram(lane, qp, message);
	/* The fault queue may have outlived the packet's QP, which had its route. */
	if (unlikely(!qp))
		return SHFI_SENT;
	if ((message->flags & SHFI_BY_SDMA) &&
	    unlikely(has_to_wait(lane, qp->route_handle, &message->header))) {
		shfi_channel_wake_at(channel, shfi_now() + RETRY_INTERVAL);
		return SHFI_DELAYED;
	}
	return add_packet(lane, qp, qp->route_handle,
			  &shfi_roce_flow_of(qp)->route, message);
}
