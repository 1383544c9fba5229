// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "wrapper.h"

#include "tap.h"

/* Few, as a sender that has to go back has wasted them all. */
#define MOST_DATA_PACKETS 128
/* Acknowledgements come on top of those. */
#define MOST_PACKETS (16 * MOST_DATA_PACKETS)

/* How long a packet waits for another to overtake it. */
#define OVERTAKING_TIME (200 * SHFI_US)

struct shfi_held_packet {
	TAILQ_ENTRY(shfi_held_packet) entry;
	uint64_t due;
	/* NULL for a datagram, and once its QP has left the channel. */
	struct shfi_qp *qp;
	uint8_t copies; /* that have yet to leave */
	bool gives_way;
	struct shfi_message message;
	char payload[];
};

static struct shfi_debug_wrapper *wrapper_of(struct shfi_channel *channel)
{
	return container_of(channel->ops, struct shfi_debug_wrapper, ops);
}

static void enqueue(struct shfi_debug_wrapper *wrapper,
		    struct shfi_held_packet *packet)
{
	struct shfi_held_packet *last =
		TAILQ_LAST(&wrapper->packets, shfi_held_packets);

	wrapper->count++;
	if (last && last->gives_way) {
		last->gives_way = packet->gives_way = false;
		last->due = packet->due;
		TAILQ_INSERT_BEFORE(last, packet, entry);
		return;
	}
	if (packet->gives_way)
		packet->due += OVERTAKING_TIME;
	TAILQ_INSERT_TAIL(&wrapper->packets, packet, entry);
}

static void dequeue(struct shfi_debug_wrapper *wrapper,
		    struct shfi_held_packet *packet)
{
	TAILQ_REMOVE(&wrapper->packets, packet, entry);
	wrapper->count--;
	free(packet);
}

static enum shfi_send_result hold(struct shfi_channel *channel,
				  struct shfi_qp *qp,
				  const struct shfi_message *message)
{
	struct shfi_debug_wrapper *wrapper = wrapper_of(channel);
	const struct shfi_header *header = &message->header;
	bool is_datagram = shfi_op_is_datagram(header->op);
	struct shfi_held_packet *packet;
	unsigned int faults;

	if ((is_datagram || (message->flags & SHFI_BY_SDMA)) &&
	    wrapper->count >= MOST_DATA_PACKETS)
		return SHFI_BLOCKED;
	packet = wrapper->count < MOST_PACKETS ?
			 malloc(sizeof(*packet) + header->length) :
			 NULL;
	/* Then it is lost like any other. */
	if (!packet)
		return SHFI_SENT;
	if (!shfi_message_gather(message, qp, packet->payload,
				 SHFI_COPY_PLAIN)) {
		free(packet);
		return SHFI_FAULT;
	}

	faults = shfi_faults_next_packet(&qp->rng[shfi_role_of(header->op)]);
	if (shfi_fault_page_cuts(header->dest_qp))
		faults = 1U << SHFI_DROP;
	shfi_count(channel, SHFI_COUNT_INJECTED_FAULTS, !!faults);
	if (faults & 1U << SHFI_DROP) {
		free(packet);
		return SHFI_SENT;
	}
	packet->due = shfi_now() + shfi_faults->spec.delay;
	packet->qp = is_datagram ? NULL : qp;
	packet->copies = faults & 1U << SHFI_DUPLICATE ? 2 : 1;
	packet->gives_way = faults & 1U << SHFI_REORDER;
	packet->message = (struct shfi_message){
		*header, packet->payload, 0,
		message->flags | SHFI_INLINE | SHFI_NO_RECEIPT |
			(faults & 1U << SHFI_CORRUPT ? SHFI_DAMAGED : 0)
	};
	enqueue(wrapper, packet);
	return SHFI_SENT;
}

/* Returns false if the channel has no room. */
static bool pass_on(struct shfi_channel *channel,
		    struct shfi_held_packet *packet)
{
	const struct shfi_message *message = &packet->message;

	for (; packet->copies; packet->copies--) {
		if (wrapper_of(channel)->inner->send(channel, packet->qp,
						     message) != SHFI_SENT)
			return false;
		if (channel->ops->capture && channel->open &&
		    !(message->flags & SHFI_DAMAGED))
			shfi_capture(channel, packet->qp,
				     &(struct shfi_packet){ message->header,
							    packet->payload,
							    NULL },
				     false);
	}
	return true;
}

/* Passes on the packets that are due by @now, and has a timer see to the rest. */
static void release(struct shfi_channel *channel, uint64_t now)
{
	struct shfi_debug_wrapper *wrapper = wrapper_of(channel);
	bool was_full = wrapper->count >= MOST_DATA_PACKETS;
	struct shfi_held_packet *packet, *next;

	for (packet = TAILQ_FIRST(&wrapper->packets);
	     packet && packet->due <= now; packet = next) {
		next = TAILQ_NEXT(packet, entry);
		/* The SDMA engine can be told to wait for a destination, but a last flush cannot. */
		if (now == SHFI_NEVER)
			packet->message.flags &= ~SHFI_BY_SDMA;
		if (!pass_on(channel, packet))
			break;
		dequeue(wrapper, packet);
	}
	if (packet)
		shfi_channel_wake_at(channel, packet->due > now ?
						      packet->due :
						      shfi_now() + SHFI_MS);
	if (was_full && wrapper->count < MOST_DATA_PACKETS)
		shfi_channel_set_runnable(channel);
}

static void unlock(struct shfi_channel *channel)
{
	if (wrapper_of(channel)->count)
		release(channel, shfi_now());
	wrapper_of(channel)->inner->unlock(channel);
}

/* The QP's packets may have been reported as sent, so those that find no room go on without it. */
static void put_route(struct shfi_channel *channel,
		      const struct shfi_route *route)
{
	struct shfi_held_packet *packet;

	release(channel, SHFI_NEVER);
	TAILQ_FOREACH(packet, &wrapper_of(channel)->packets, entry)
		if (packet->qp && packet->qp->flow == route->flow)
			packet->qp = NULL;
	wrapper_of(channel)->inner->put_route(channel, route);
}

void shfi_debug_init(struct shfi_debug_wrapper *wrapper,
		     struct shfi_channel *channel, uint32_t buffer_size)
{
	TAILQ_INIT(&wrapper->packets);
	wrapper->inner = channel->ops;
	wrapper->ops = *channel->ops;
	wrapper->ops.send = hold;
	wrapper->ops.send_plain = NULL;
	wrapper->ops.unlock = unlock;
	wrapper->ops.put_route = put_route;
	if (buffer_size)
		shfi_congestion_init(&wrapper->congestion, &wrapper->buffer,
				     buffer_size);
	if (buffer_size && shfi_tap_is_wanted)
		wrapper->ops.capture = shfi_capture;
	channel->wrapper = wrapper;
	if (shfi_queues_packets)
		shfi_debug_wrap(channel);
}

void shfi_debug_wrap(struct shfi_channel *channel)
{
	struct shfi_debug_wrapper *wrapper = channel->wrapper;

	if (!wrapper || channel->ops == &wrapper->ops)
		return;
	WRITE_ONCE(channel->ops, &wrapper->ops);
	channel->pio_size = channel->fragment_size = 0;
	if (channel->reference_size)
		channel->ops->end_placement(channel);
	if (wrapper->congestion.buffer)
		shfi_channel_become_lossy(channel, &wrapper->congestion);
}

void shfi_debug_flush(struct shfi_channel *channel)
{
	if (channel->ops->send == hold)
		release(channel, SHFI_NEVER);
}

void shfi_debug_clear(struct shfi_debug_wrapper *wrapper)
{
	struct shfi_held_packet *packet, *next;

	for (packet = TAILQ_FIRST(&wrapper->packets); packet; packet = next) {
		next = TAILQ_NEXT(packet, entry);
		dequeue(wrapper, packet);
	}
}
