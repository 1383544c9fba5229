// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Takes entries from a lane's header queue, passes their packets to QPs, and returns the credit. */
#include "../transport/ud.h"
#include "../transport/xrc.h"
#include "lane.h"

/* What one batch may hold, beside SHFI_BATCH_ENTRIES. */
#define BATCH_BYTES (128U << 10)
/* Credit is returned once for a batch, but at once for a packet of this size. */
#define PROMPT_CREDIT_SIZE (8U << 10)

/* So many entries in a row, with no request of ours between them, are a stream. */
#define STREAM_LENGTH 32

/* Looking for work, with no lock */

/* Whether a pause that ends at *@until, if there is one, still lasts. */
static inline bool lasts(uint64_t *until)
{
	uint64_t end = READ_ONCE(*until);

	if (end && end - shfi_cycles() <= 3 * SHFI_PAUSE_CYCLES)
		return true;
	if (end)
		WRITE_ONCE(*until, 0);
	return false;
}

/*
 * Reading a cache line takes it from the peer, who has to fetch it back before it can write. So a
 * poller pauses in two cases. In a stream it lets entries gather, and does not take each line as
 * it is being written. And it leaves the credit alone while a reply is likely to bring a copy.
 */
bool shfi_lane_poll(struct shfi_channel *channel, bool may_pause)
{
	struct shfi_lane *lane = shfi_lane_of(channel);
	uint64_t control;

	/* Acquire: pairs with shfi_lane_open(). */
	if (unlikely(!LOAD_ACQUIRE(channel->open)) ||
	    (may_pause && lasts(&lane->gathering_until) &&
	     !shfi_pio_in_flight(&lane->pio)))
		return false;
	if (shfi_ring_peek(READ_ONCE(lane->inbox),
			   READ_ONCE(lane->consumed.consumed), &control) ||
	    shfi_tid_has_offer(&lane->tid))
		return true;
	return shfi_pio_in_flight(&lane->pio) &&
	       !(may_pause && lasts(&lane->expecting_until)) &&
	       shfi_ring_credit(READ_ONCE(lane->pio.ring)).consumed !=
		       (uint16_t)READ_ONCE(lane->pio.tail);
}

/* Checking the sender. A UD QP and an XRC SRQ take packets from any link, so they must. */

static int ask_about_source(struct shfi_channel *channel,
			    const uint64_t *arguments)
{
	return shfi_endpoint_control(
		channel->endpoint,
		(struct shfi_control){ .op = SHFI_CHECK_SOURCE,
				       .link = arguments[0],
				       .source_qpn = arguments[1] },
		(struct shfi_buffer){});
}

/* Returns zero if the peer owns @qpn, EPERM if it does not, or why the back end has not said. */
static int check_source(struct shfi_lane *lane, uint32_t qpn)
{
	struct shfi_link *link = lane->link;
	uint32_t block = qpn >> SHFI_QPN_BLOCK_BITS;
	uint64_t bit = 1ULL << block % 64;
	int err;

	if (block >= SHFI_QPN_BLOCKS)
		return EPERM;
	/* Relaxed, here and below: the bit is all that there is to know. */
	if (atomic_load_explicit(&link->peer_blocks[block / 64],
				 memory_order_relaxed) &
	    bit)
		return 0;
	err = shfi_channel_call(&lane->channel,
				(struct shfi_blocking_call){
					ask_about_source, { link->id, qpn } });
	if (!err)
		atomic_fetch_or_explicit(&link->peer_blocks[block / 64], bit,
					 memory_order_relaxed);
	return err;
}

bool shfi_lane_is_from_peer(struct shfi_channel *channel,
			    const struct shfi_xrc_target *target)
{
	return target->address.reach == SHFI_REACHES_PORT &&
	       !check_source(shfi_lane_of(channel), target->attr.dest_qp_num);
}

/* Delivering a packet */

static bool deliver_datagram(struct shfi_lane *lane, struct shfi_qp *qp,
			     const struct shfi_packet *packet)
{
	int err = check_source(lane, packet->header.datagram.src_qp);
	struct ibv_grh grh;

	if (err == EPERM)
		shfi_lane_halt(lane, "a datagram in the name of another's QP");
	if (err)
		return false;
	if (packet->header.op == SHFI_OP_GLOBAL_DATAGRAM)
		shfi_ud_make_grh(&lane->channel, &packet->header, &grh);
	return shfi_ud_receive(qp, &lane->channel, packet, &grh);
}

/* Returns true if the packet has been taken. It leaves the QP, if there is one, in *@found. */
static bool deliver(struct shfi_lane *lane, struct shfi_packet *packet,
		    struct shfi_qp **found)
{
	const struct shfi_header *header = &packet->header;
	struct shfi_channel *channel = &lane->channel;
	struct shfi_qp_slot *slot =
		shfi_find_slot(&channel->endpoint->qp_table, header->dest_qp);
	struct shfi_qp *qp = shfi_op_is_datagram(header->op) ?
				     NULL :
				     shfi_slot_qp(slot, channel);
	bool taken = false;

	if (likely(qp)) {
		taken = shfi_qp_receive(qp, packet);
		if (header->op != SHFI_OP_SEND && taken &&
		    channel->reference_size)
			shfi_tid_invite(&lane->tid, qp, header);
	} else if (shfi_op_is_datagram(header->op) && slot &&
		   (qp = slot->ud_qp)) {
		taken = deliver_datagram(lane, qp, packet);
	} else if ((header->flags & SHFI_XRC) &&
		   (qp = shfi_xrc_enter(channel, slot, header))) {
		taken = shfi_qp_receive(qp, packet);
		shfi_xrc_leave(qp);
	}
	*found = qp;
	return taken;
}

/* By value, so that the caller's header can stay in registers. */
static SHFI_SIDE_PATH void invite(struct shfi_lane *lane, struct shfi_qp *qp,
				  struct shfi_header request)
{
	shfi_tid_invite(&lane->tid, qp, &request);
}

/* Consuming entries */

static void return_credit(struct shfi_lane *lane)
{
	if (lane->returned.consumed == lane->consumed.consumed)
		return;
	lane->returned = lane->consumed;
	shfi_ring_return_credit(lane->inbox, lane->returned);
	lane->news |= SHFI_NEWS_FOR_POLLERS;
}

static void consume(struct shfi_lane *lane, unsigned int packets,
		    uint32_t bytes)
{
	lane->rx_counters->value[SHFI_COUNT_RX_PACKETS] += packets;
	lane->rx_counters->value[SHFI_COUNT_RX_BYTES] += bytes;
	WRITE_ONCE(lane->consumed.consumed, lane->consumed.consumed + packets);
}

static void refuse(struct shfi_lane *lane, enum shfi_refusal refusal)
{
	lane->rx_counters->value[SHFI_COUNT_RX_REFUSED]++;
	shfi_ring_mark_refused(lane->inbox, lane->consumed.consumed, refusal);
	lane->consumed.refused++;
}

/* Returns false if no softhfi could have announced the path. */
static bool hear_path(struct shfi_lane *lane, union shfi_path path)
{
	struct shfi_channel *channel = &lane->channel;
	const struct shfi_subnet *subnet = channel->subnet;
	const struct shfi_subnet_port *ports = subnet->ports;
	bool is_multicast = shfi_path_is_multicast(path), is_ours;

	if (path.source >= subnet->port_count ||
	    ports[path.source].node != ports[lane->peer_first_port].node ||
	    (!is_multicast && path.destination >= subnet->port_count) ||
	    (path.flags & SHFI_PATH_ROUTED))
		return false;
	is_ours = !is_multicast && ports[path.destination].node ==
					   ports[channel->first_port].node;
	lane->path = path;
	/* A packet for another device is counted at our first port. */
	lane->rx_counters = shfi_counters_at(
		channel, is_ours ? path.destination : channel->first_port);
	WRITE_ONCE(lane->consumed.consumed, lane->consumed.consumed + 1);
	return true;
}

/* Returns the length of the payload, or BATCH_BYTES if the batch has to end. */
static SHFI_ALWAYS_INLINE uint32_t receive_packet(struct shfi_lane *lane,
						  uint8_t op, uint8_t flags)
{
	struct shfi_entry_body *body =
		&shfi_ring_entry(lane->inbox, lane->consumed.consumed)->body;
	struct shfi_channel *channel = &lane->channel;
	enum shfi_refusal refusal = SHFI_TAKEN;
	struct shfi_packet packet;
	struct shfi_fetch fetch = { .source.fetch = shfi_tid_fetch,
				    .tid = &lane->tid };
	struct shfi_qp *qp;

	if (unlikely(op == SHFI_OP_PATH) &&
	    hear_path(lane, (union shfi_path){ .word = READ_ONCE(body->path) }))
		return 0;
	if (unlikely(!shfi_entry_decode(lane->inbox, body,
					shfi_entry_read_head(body), op, flags,
					&packet) ||
		     packet.header.mtu_shift < SHFI_MIN_MTU_SHIFT ||
		     packet.header.mtu_shift > SHFI_MAX_MTU_SHIFT ||
		     (shfi_entry_has_reference(&packet.header) &&
		      !shfi_entry_decode_reference(body, &packet.header,
						   &fetch.reference)))) {
		shfi_lane_halt(lane, "a malformed packet");
		return BATCH_BYTES;
	}
	if (unlikely(shfi_entry_has_reference(&packet.header)))
		packet.source = &fetch.source;
	packet.header.path = lane->path;
	channel->backlog.wants_repeat = false;
	if (!deliver(lane, &packet, &qp) && !shfi_op_is_response(op))
		refusal = channel->backlog.wants_repeat ||
					  (packet.source &&
					   packet.source->failed) ?
				  SHFI_SEND_AGAIN :
				  SHFI_REFUSED;
	if (!shfi_channel_finish_packet(channel))
		return BATCH_BYTES;
	if (unlikely(channel->ops->capture))
		channel->ops->capture(channel, qp, &packet, true);
	if (unlikely(refusal != SHFI_TAKEN))
		refuse(lane, refusal);
	consume(lane, 1, packet.header.length);
	channel->long_bytes += packet.header.length;
	/* The sender may be waiting for the buffers, and could refill them during the next copy. */
	if (packet.header.length >= PROMPT_CREDIT_SIZE)
		return_credit(lane);
	return channel->open ? packet.header.length : BATCH_BYTES;
}

static SHFI_FLAT uint32_t receive_any(struct shfi_lane *lane, uint64_t control)
{
	return receive_packet(lane, shfi_control_of(control).op,
			      shfi_control_of(control).flags);
}

/* The commonest datagram is compiled apart. */
static SHFI_FLAT uint32_t receive_datagram(struct shfi_lane *lane)
{
	return receive_packet(lane, SHFI_OP_DATAGRAM,
			      SHFI_ONLY | SHFI_UNRELIABLE);
}

/*
 * The PIO fast path: passes up to @most plain packets to their QP's first step, for as long as they
 * are alike and bring no new credit. Returns how many it took. Their own credit is returned once,
 * and ibv_poll_cq() returns none of their completions before that. Each caller has its own copy of
 * this, with @op and what it knows of @flags folded in.
 */
static SHFI_ALWAYS_INLINE unsigned int
receive_plain(struct shfi_lane *lane, uint64_t control, enum shfi_op op,
	      uint8_t flags, unsigned int most, uint32_t *bytes)
{
	struct shfi_entry *entry =
		shfi_ring_entry(lane->inbox, lane->consumed.consumed);
	uint32_t target = READ_ONCE(entry->body.head.dest_qp_and_mtu),
		 length = 0;
	struct shfi_qp *qp =
		shfi_slot_qp(shfi_find_slot(&lane->channel.endpoint->qp_table,
					    target & SHFI_PSN_MASK),
			     &lane->channel);
	bool is_response = shfi_op_is_response(op);
	bool invites = op != SHFI_OP_SEND && !is_response &&
		       shfi_tid_invites_short(&lane->tid);
	unsigned int count = 0;
	uint64_t unacked;

	if (unlikely(!qp ||
		     !shfi_qp_admits_plain(qp, lane->path, target >> 24,
					   flags) ||
		     (is_response && qp->resp.is_unusual)))
		return 0;
	unacked = qp->req.unacked;
	do {
		struct shfi_entry_head head =
			shfi_entry_read_head(&entry->body);
		struct shfi_packet packet;

		if (unlikely(head.dest_qp_and_mtu != target ||
			     (op <= SHFI_OP_WRITE &&
			      head.psn_and_syndrome > SHFI_PSN_MASK) ||
			     !shfi_entry_decode(lane->inbox, &entry->body, head,
						op, flags, &packet) ||
			     !(is_response ?
				       shfi_requester_take_plain(qp, &packet,
								 count) :
				       shfi_responder_take_plain(qp, &packet))))
			break;
		if (unlikely(invites))
			invite(lane, qp, packet.header);
		length += packet.header.length;
	} while (++count < most && shfi_entry_follows(++entry, control, count));
	if (is_response && count)
		shfi_requester_took_plain(qp, unacked);
	consume(lane, count, length);
	*bytes += length;
	return count;
}

static SHFI_FLAT uint32_t receive_entry(struct shfi_lane *lane,
					uint64_t control, unsigned int most)
{
	uint8_t flags = SHFI_ONLY |
			(shfi_control_of(control).flags & SHFI_PLAIN_FLAGS);
	uint32_t bytes = 0;

	if (shfi_control_of(control).op == SHFI_OP_DATAGRAM &&
	    shfi_control_of(control).flags == (SHFI_ONLY | SHFI_UNRELIABLE))
		return receive_datagram(lane);
	if (!shfi_is_plain(shfi_control_of(control).flags) ||
	    !lane->channel.ops->send_plain)
		return receive_any(lane, control);
#define RECEIVE_IF(which, its_flags)                                          \
	if (shfi_control_of(control).op == (which) &&                         \
	    shfi_control_of(control).flags == (its_flags))                    \
	return receive_plain(lane, control, which, its_flags, most, &bytes) ? \
		       bytes :                                                \
		       receive_any(lane, control)
	RECEIVE_IF(SHFI_OP_WRITE, SHFI_ONLY);
	RECEIVE_IF(SHFI_OP_READ, SHFI_ONLY);
	RECEIVE_IF(SHFI_OP_READ_RESPONSE, SHFI_ONLY);
	RECEIVE_IF(SHFI_OP_FETCH_ADD, SHFI_ONLY);
	RECEIVE_IF(SHFI_OP_COMPARE_SWAP, SHFI_ONLY);
	RECEIVE_IF(SHFI_OP_ATOMIC_ACK, SHFI_ONLY);
	RECEIVE_IF(SHFI_OP_SEND, flags);
	RECEIVE_IF(SHFI_OP_WRITE, flags);
#undef RECEIVE_IF
	return receive_any(lane, control);
}

/* @control is that of the first entry. Returns true if it has left the inbox empty. */
static bool receive_batch(struct shfi_lane *lane, uint64_t control,
			  uint32_t *bytes)
{
	uint16_t end = lane->consumed.consumed + SHFI_BATCH_ENTRIES;

	do {
		uint16_t left = end - lane->consumed.consumed;

		if (!left)
			return false;
		if (shfi_control_of(control).credit.consumed !=
		    (uint16_t)lane->pio.tail) {
			shfi_pio_take_credit(lane,
					     shfi_control_of(control).credit);
			if (unlikely(!lane->channel.open))
				return false;
		}
		if (unlikely(shfi_control_of(control).op != SHFI_OP_SEND ||
			     shfi_control_of(control).flags != SHFI_ONLY ||
			     lane->channel.ops->capture ||
			     !receive_plain(lane, control, SHFI_OP_SEND,
					    SHFI_ONLY, left, bytes)))
			*bytes += receive_entry(lane, control, left);
		if (*bytes >= BATCH_BYTES)
			return false;
	} while (
		shfi_ring_peek(lane->inbox, lane->consumed.consumed, &control));
	return true;
}

SHFI_SIDE_PATH void shfi_lane_set_passive(struct shfi_channel *channel,
					  bool passive)
{
	struct shfi_lane *lane = shfi_lane_of(channel);

	WRITE_ONCE(channel->passive, passive);
	shfi_set_hint(&lane->tid.own_table->passive, passive);
}

/* This credit return never lags, as an entry's copy may. If it went back, every poll would find work. */
static void read_credit(struct shfi_lane *lane)
{
	struct shfi_credit credit = shfi_ring_credit(lane->pio.ring);

	if (unlikely((int16_t)(credit.consumed - lane->pio.tail) < 0))
		shfi_lane_halt(lane, "a count of packets that went back");
	else if (credit.consumed != (uint16_t)lane->pio.tail)
		shfi_pio_take_credit(lane, credit);
}

static bool has_whole_batch(struct shfi_lane *lane)
{
	return shfi_ring_peek(lane->inbox,
			      lane->consumed.consumed + SHFI_BATCH_ENTRIES - 1,
			      &(uint64_t){ 0 });
}

/* Before each batch of a stream. */
static SHFI_SIDE_PATH void follow_stream(struct shfi_lane *lane)
{
	if (has_whole_batch(lane))
		for (int i = 1; i < SHFI_BATCH_ENTRIES - 1; i++)
			__builtin_prefetch(shfi_ring_entry(
				lane->inbox, lane->consumed.consumed + i));
}

/*
 * After any batch. A stream ends with one that was not worth waiting for. A sender takes longer over
 * entries that have eager payload or that miss the PIO fast path, so then the pause is longer.
 */
static void note_batch(struct shfi_lane *lane, uint16_t count, bool was_quick)
{
	if (lane->unanswered < STREAM_LENGTH) {
		lane->unanswered += count;
	} else if (count < SHFI_BATCH_ENTRIES / 4) {
		lane->unanswered = 1;
	} else if (!has_whole_batch(lane)) {
		WRITE_ONCE(lane->gathering_until,
			   shfi_cycles() +
				   (was_quick ? 1 : 3) * SHFI_PAUSE_CYCLES);
	}
}

SHFI_FLAT bool shfi_lane_receive(struct shfi_channel *channel, bool by_poller)
{
	struct shfi_lane *lane = shfi_lane_of(channel);
	uint64_t control;
	uint16_t first = lane->consumed.consumed;
	bool emptied = true;
	uint32_t bytes = 0;

	shfi_channel_begin_batch(channel);
	if (unlikely(shfi_tid_has_offer(&lane->tid)))
		shfi_tid_help(&lane->tid);
	if (shfi_ring_peek(lane->inbox, first, &control)) {
		if (unlikely(channel->passive == by_poller) &&
		    !READ_ONCE(channel->endpoint->poll_set.lingers))
			shfi_lane_set_passive(channel, !by_poller);
		if (unlikely(lane->unanswered >= STREAM_LENGTH))
			follow_stream(lane);
		emptied = receive_batch(lane, control, &bytes);
		return_credit(lane);
		/*
		 * On an endpoint's link to itself, no cache line has another core to go to. After a batch
		 * that was ended by its bytes, or whose sender awaits responses, a pause would only leave
		 * both ends idle.
		 */
		if (lane->inbox != lane->pio.ring && bytes < BATCH_BYTES &&
		    !shfi_op_needs_response(shfi_control_of(control).op))
			note_batch(
				lane, lane->consumed.consumed - first,
				shfi_control_of(control).op <= SHFI_OP_WRITE &&
					shfi_is_plain(shfi_control_of(control)
							      .flags) &&
					bytes <= SHFI_BATCH_ENTRIES *
							 SHFI_ENTRY_ROOM);
	}
	channel->backlog.turnover +=
		emptied ? SHFI_LANE_BACKLOG :
			  (uint16_t)(lane->consumed.consumed - first);
	/* Only once all entries are read: the credit in those left could seem a lap old, and so invalid. */
	if (emptied && shfi_pio_in_flight(&lane->pio))
		read_credit(lane);
	return true;
}
