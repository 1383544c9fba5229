// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Stores packets straight into the peer's header queue and eager buffers, and counts the credit. */
#include "lane.h"

/* Entries that only responses may take, so that requests cannot hold them up. */
#define RESERVED_ENTRIES 32
/* Datagrams cannot wait for ever, so connected QPs must leave them something. */
#define DATAGRAM_ENTRIES 16
#define DATAGRAM_BYTES (16U << 10)
/* How long a datagram waits for a peer that is consuming nothing. */
#define DATAGRAM_LIFETIME (250 * SHFI_MS)

/* Light traffic keeps to this much of the eager buffers, so that the rest take no memory. */
#define EAGER_WARM_SIZE (32U << 10)

/* A reference takes eager credit, so that only a few can stand before another QP's packets. */
#define REFERENCE_CHARGE (SHFI_EAGER_SIZE / 4)

/* With this many entries in flight, cache lines are claimed this far ahead of their use. */
#define STREAM_ENTRIES 4
#define PREFETCH_DISTANCE 8
#define PREFETCH_BYTES 2048
#define PREFETCH_MOST \
	2048 /* glibc copies more by an instruction that needs no claim */

/* A packet's part of the eager buffers. Positions run freely. */
struct eager_room {
	uint32_t start, end;
};

/* Finds room in one piece, and leaves @spare bytes free. Returns false if there is none. */
static bool find_eager(struct shfi_pio *pio, uint32_t length, uint32_t spare,
		       struct eager_room *room)
{
	uint32_t offset = pio->eager_head % SHFI_EAGER_SIZE;
	uint32_t next_lap = pio->eager_head - offset + SHFI_EAGER_SIZE;

	if (pio->head == pio->tail && offset >= EAGER_WARM_SIZE) {
		pio->eager_head = next_lap;
		pio->eager_tail = next_lap;
		offset = 0;
	}
	room->start = offset + length > SHFI_EAGER_SIZE ? next_lap :
							  pio->eager_head;
	room->end = room->start + roundup(length, SHFI_CACHE_LINE);
	return room->start + length + spare - pio->eager_tail <=
	       SHFI_EAGER_SIZE;
}

/*
 * Takes lines from the reader's cache before we need them. An entry's line is taken only in a
 * stream, as a reader that has caught up looks at the next entry, and would take it back.
 */
static void claim_lines_ahead(const struct shfi_pio *pio,
			      struct eager_room room)
{
	uint32_t size = room.end - room.start, next = room.end;

	if (pio->head - pio->tail >= STREAM_ENTRIES) {
		shfi_claim_line(shfi_ring_entry(pio->ring,
						pio->head + PREFETCH_DISTANCE));
		next = room.start + PREFETCH_BYTES;
	}
	for (uint32_t at = 0; at < size && size <= PREFETCH_MOST;
	     at += SHFI_CACHE_LINE)
		shfi_claim_line(pio->ring->eager +
				(next + at) % SHFI_EAGER_SIZE);
}

/* Notes who wants the receipt of the entry at the head. This has no effect until that is published. */
static void remember(struct shfi_pio *pio, struct shfi_qp *qp,
		     const struct shfi_header *header, struct eager_room room)
{
	struct shfi_sent_entry *sent =
		&pio->sent[pio->head % SHFI_RING_ENTRIES];
	uint32_t last_psn = header->length <= SHFI_ENTRY_ROOM ?
				    header->psn :
				    shfi_header_last_psn(header);
	enum shfi_receipt receipt = shfi_op_needs_response(header->op) ?
					    SHFI_ACCEPTED :
					    SHFI_EXECUTED;
	bool unanswered = shfi_op_is_response(header->op) ||
			  (header->flags & SHFI_UNRELIABLE);

	sent->requester = unanswered ? NULL : qp;
	sent->psn_and_receipt = (last_psn & SHFI_PSN_MASK) | receipt << 24;
	sent->eager_end = room.end;
}

/* Publishes the entry at the head, whose body is written. */
static void publish(struct shfi_lane *lane, struct shfi_entry *entry,
		    uint8_t op, uint8_t flags)
{
	uint32_t head = lane->pio.head;

	shfi_entry_publish(
		entry, head,
		(struct shfi_entry_control){
			.op = op, .flags = flags, .credit = lane->returned });
	WRITE_ONCE(lane->pio.head, head + 1);
	lane->news |= shfi_is_one_sided(op, flags) ? SHFI_NEWS_ONE_SIDED :
						     SHFI_NEWS_FOR_POLLERS;
}

/* An entry has no room for a path, so each change of path is announced in an entry of its own. */
static SHFI_SIDE_PATH void announce(struct shfi_lane *lane,
				    union shfi_path path)
{
	struct shfi_pio *pio = &lane->pio;
	struct shfi_entry *entry = shfi_ring_entry(pio->ring, pio->head);

	pio->counters = shfi_counters_on(&lane->channel, path);
	entry->body.path = pio->path = path.word;
	pio->sent[pio->head % SHFI_RING_ENTRIES] =
		(struct shfi_sent_entry){ .eager_end = pio->eager_head };
	publish(lane, entry, SHFI_OP_PATH, 0);
}

/* Returns false if there is no credit. Otherwise the entry at the head is free, and @room too. */
static bool reserve(struct shfi_lane *lane, const struct shfi_header *header,
		    uint32_t eager_length, struct eager_room *room)
{
	struct shfi_pio *pio = &lane->pio;
	bool is_datagram = shfi_op_is_datagram(header->op);
	uint32_t reserved =
		shfi_op_is_response(header->op) ?
			0 :
			RESERVED_ENTRIES + (is_datagram ? 0 : DATAGRAM_ENTRIES);

	room->start = room->end = pio->eager_head;
	/* One entry more, for the path. That is announced only if the packet is sure to follow. */
	if (pio->head - pio->tail >= SHFI_RING_ENTRIES - reserved - 1 ||
	    (eager_length &&
	     !find_eager(pio, eager_length, is_datagram ? 0 : DATAGRAM_BYTES,
			 room)))
		return false;
	if (unlikely(header->path.word != pio->path))
		announce(lane, header->path);
	return true;
}

static void count(struct shfi_pio *pio, bool by_sdma, uint32_t length)
{
	pio->counters->value[by_sdma ? SHFI_COUNT_SDMA_RING_PACKETS :
				       SHFI_COUNT_PIO_PACKETS]++;
	pio->counters->value[by_sdma ? SHFI_COUNT_SDMA_RING_BYTES :
				       SHFI_COUNT_PIO_BYTES] += length;
}

/* Each caller has its own copy of this, with what it knows of the message folded in. */
static SHFI_ALWAYS_INLINE enum shfi_send_result
send_packet(struct shfi_lane *lane, struct shfi_qp *qp,
	    const struct shfi_message *message)
{
	const struct shfi_header *header = &message->header;
	bool is_small = shfi_entry_holds_payload(header);
	struct shfi_pio *pio = &lane->pio;
	struct shfi_entry *entry;
	struct eager_room room;

	if (!reserve(lane, header, is_small ? 0 : header->length, &room))
		return SHFI_BLOCKED;
	entry = shfi_ring_entry(pio->ring, pio->head);
	remember(pio, message->flags & SHFI_NO_RECEIPT ? NULL : qp, header,
		 room);
	if (is_small) {
		claim_lines_ahead(pio, room);
		shfi_entry_encode(&entry->body, header, 0);
		if (!shfi_message_gather(message, qp,
					 shfi_entry_payload(&entry->body,
							    header),
					 SHFI_COPY_PLAIN))
			return SHFI_FAULT;
	} else {
		if (!shfi_stores_gather(&pio->stores, message, qp,
					pio->ring->eager +
						room.start % SHFI_EAGER_SIZE))
			return SHFI_FAULT;
		shfi_entry_encode(&entry->body, header,
				  room.start % SHFI_EAGER_SIZE);
		pio->eager_head = room.end;
	}
	publish(lane, entry, header->op, header->flags);
	if (!is_small)
		claim_lines_ahead(pio, room);
	count(pio, message->flags & SHFI_BY_SDMA, header->length);
	if (lane->unanswered && !shfi_op_is_response(header->op)) {
		lane->unanswered = 0;
		WRITE_ONCE(lane->expecting_until,
			   shfi_cycles() + SHFI_PAUSE_CYCLES);
	}
	return SHFI_SENT;
}

/* Returns true once the ring has been full for so long that datagrams are dropped. */
static bool has_waited_enough(struct shfi_lane *lane)
{
	struct shfi_pio *pio = &lane->pio;
	uint64_t now = shfi_now();

	if (!pio->full_since || pio->full_at != pio->tail) {
		pio->full_since = now;
		pio->full_at = pio->tail;
	}
	if (pio->drops_datagrams || now - pio->full_since >= DATAGRAM_LIFETIME)
		return true;
	shfi_channel_wake_at(&lane->channel,
			     pio->full_since + DATAGRAM_LIFETIME);
	return false;
}

static SHFI_FLAT enum shfi_send_result
send_any(struct shfi_lane *lane, struct shfi_qp *qp,
	 const struct shfi_message *message)
{
	return send_packet(lane, qp, message);
}

SHFI_FLAT enum shfi_send_result
shfi_pio_send(struct shfi_channel *channel, struct shfi_qp *qp,
	      const struct shfi_message *message)
{
	struct shfi_lane *lane = shfi_lane_of(channel);
	enum shfi_send_result result;

	/* A ring has no CRC. The receiver's check of one would drop a damaged packet. */
	if (unlikely(!lane->channel.open || (message->flags & SHFI_DAMAGED)))
		return SHFI_SENT;
	/* A datagram that fits in its entry is compiled apart. */
	if (message->header.op == SHFI_OP_DATAGRAM &&
	    !(message->header.flags & SHFI_XRC) && !message->offset &&
	    message->header.length <= SHFI_ENTRY_ROOM - 8)
		result = send_packet(lane, qp, message);
	else
		result = send_any(lane, qp, message);
	if (likely(result != SHFI_BLOCKED) ||
	    !shfi_op_is_datagram(message->header.op) ||
	    !has_waited_enough(lane))
		return result;
	shfi_count_at(&lane->channel, message->header.path.source,
		      SHFI_COUNT_DATAGRAMS_DROPPED, 1);
	return SHFI_SENT;
}

/* The PIO fast path */

static SHFI_ALWAYS_INLINE bool send_from(struct shfi_lane *lane,
					 struct shfi_qp *qp,
					 struct shfi_message message,
					 const void *data)
{
	message.data = data;
	message.flags = SHFI_INLINE;
	/* Only the general steps announce a path. A closed lane has none, so it fails this test too. */
	return likely(message.header.path.word == lane->pio.path) &&
	       send_packet(lane, qp, &message) == SHFI_SENT;
}

static inline bool send_bare(struct shfi_lane *lane, struct shfi_qp *qp,
			     const void *data, uint32_t length)
{
	struct shfi_header header = { .op = SHFI_OP_SEND,
				      .flags = SHFI_ONLY,
				      .mtu_shift = qp->mtu_shift,
				      .dest_qp = qp->dest_qp,
				      .psn = qp->req.sent & SHFI_PSN_MASK,
				      .length = length,
				      .path.word = qp->path.word };

	return send_from(lane, qp, (struct shfi_message){ .header = header },
			 data);
}

static SHFI_FLAT bool send_bare_eager(struct shfi_lane *lane,
				      struct shfi_qp *qp, const void *data,
				      uint32_t length)
{
	return send_bare(lane, qp, data, length);
}

/* Compiled apart for a payload that fits in the entry, which needs no call and few registers. */
SHFI_FLAT bool shfi_pio_send_bare(struct shfi_channel *channel,
				  struct shfi_qp *qp, const void *data,
				  uint32_t length)
{
	if (length > SHFI_ENTRY_ROOM)
		return send_bare_eager(shfi_lane_of(channel), qp, data, length);
	return send_bare(shfi_lane_of(channel), qp, data, length);
}

static SHFI_ALWAYS_INLINE bool send_request(struct shfi_lane *lane,
					    struct shfi_qp *qp,
					    const struct shfi_send_wqe *wqe,
					    enum ibv_wr_opcode opcode,
					    const void *data)
{
	struct shfi_message message;

	shfi_qp_build_request(qp, wqe, opcode, wqe->psn, &message);
	/* No XRC QP comes this way. */
	message.header.flags &= ~SHFI_XRC;
	return send_from(lane, qp, message, data);
}

static SHFI_FLAT bool send_any_request(struct shfi_lane *lane,
				       struct shfi_qp *qp,
				       const struct shfi_send_wqe *wqe,
				       const void *data)
{
	return send_request(lane, qp, wqe, wqe->opcode, data);
}

/* Likewise, and for each opcode. */
SHFI_FLAT bool shfi_pio_send_plain(struct shfi_channel *channel,
				   struct shfi_qp *qp,
				   const struct shfi_send_wqe *wqe,
				   const void *data)
{
	struct shfi_lane *lane = shfi_lane_of(channel);

#define SEND_IF(which, most)                                 \
	if (wqe->opcode == (which) && wqe->length <= (most)) \
	return send_request(lane, qp, wqe, which, data)
	SEND_IF(IBV_WR_RDMA_WRITE, SHFI_WRITE_ROOM);
	SEND_IF(IBV_WR_RDMA_READ, UINT32_MAX);
	SEND_IF(IBV_WR_ATOMIC_FETCH_AND_ADD, UINT32_MAX);
	SEND_IF(IBV_WR_ATOMIC_CMP_AND_SWP, UINT32_MAX);
	SEND_IF(IBV_WR_SEND, SHFI_ENTRY_ROOM);
	SEND_IF(IBV_WR_SEND_WITH_IMM, SHFI_ENTRY_ROOM);
	SEND_IF(IBV_WR_RDMA_WRITE_WITH_IMM, SHFI_WRITE_ROOM);
#undef SEND_IF
	return send_any_request(lane, qp, wqe, data);
}

static SHFI_ALWAYS_INLINE bool respond(struct shfi_lane *lane,
				       struct shfi_qp *qp,
				       const struct shfi_response *response,
				       const void *data)
{
	struct shfi_message message;

	shfi_qp_build_response(qp, response, &message);
	message.header.flags = SHFI_ONLY;
	return send_from(lane, qp, message, data);
}

static SHFI_FLAT bool respond_eager(struct shfi_lane *lane, struct shfi_qp *qp,
				    const struct shfi_response *response,
				    const void *data)
{
	return respond(lane, qp, response, data);
}

SHFI_FLAT bool shfi_pio_respond_plain(struct shfi_channel *channel,
				      struct shfi_qp *qp,
				      const struct shfi_response *response,
				      const void *data)
{
	struct shfi_lane *lane = shfi_lane_of(channel);

	if (response->op > SHFI_OP_READ)
		return respond(lane, qp, response, "");
	if (response->range.length > SHFI_ENTRY_ROOM)
		return respond_eager(lane, qp, response, data);
	return respond(lane, qp, response, data);
}

/* References */

enum shfi_send_result shfi_pio_refer(struct shfi_channel *channel,
				     struct shfi_qp *qp,
				     struct shfi_message *message)
{
	struct shfi_lane *lane = shfi_lane_of(channel);
	struct shfi_header *header = &message->header;
	struct shfi_pio *pio = &lane->pio;
	struct shfi_reference reference;
	struct shfi_entry *entry;
	struct eager_room room;

	if (!shfi_tid_refer(&lane->tid, qp, message, &reference))
		return SHFI_NO_TID;
	shfi_header_cut(header, reference.length);
	if (!reserve(lane, header, REFERENCE_CHARGE, &room))
		return SHFI_BLOCKED;
	entry = shfi_ring_entry(pio->ring, pio->head);
	shfi_entry_encode_reference(&entry->body, *header, &reference);
	remember(pio, qp, header, room);
	publish(lane, entry, header->op, header->flags);
	pio->eager_head = room.end;
	count(pio, true, header->length);
	return SHFI_SENT;
}

/* Credit */

static const struct shfi_sent_entry *sent_at(const struct shfi_pio *pio,
					     uint32_t position)
{
	return &pio->sent[position % SHFI_RING_ENTRIES];
}

static bool wants_same_receipt(const struct shfi_sent_entry *a,
			       const struct shfi_sent_entry *b)
{
	return a->requester == b->requester &&
	       a->psn_and_receipt >> 24 == b->psn_and_receipt >> 24;
}

SHFI_FLAT void shfi_pio_take_credit(struct shfi_lane *lane,
				    struct shfi_credit credit)
{
	struct shfi_pio *pio = &lane->pio;
	int freed = (int16_t)(credit.consumed - pio->tail);
	bool any_refused = credit.refused != pio->refused;
	uint32_t end = pio->tail + freed;

	/* The credit return in an entry can be older than one that we have read from the ring. */
	if (unlikely(freed < -SHFI_RING_ENTRIES ||
		     freed > (int)(pio->head - pio->tail)))
		shfi_lane_halt(lane, "an impossible count of packets");
	if (freed <= 0 || !lane->channel.open)
		return;
	pio->refused = credit.refused;
	for (uint32_t position = pio->tail; position != end;) {
		const struct shfi_sent_entry *sent = sent_at(pio, position++);
		struct shfi_qp *qp = sent->requester;
		uint8_t refusal = SHFI_TAKEN;

		/* One receipt will do for a run of a QP's packets that were all taken in the same way. */
		if (unlikely(any_refused))
			refusal =
				shfi_ring_take_refused(pio->ring, position - 1);
		else if (position != end && qp)
			for (const struct shfi_sent_entry first = *sent;
			     position != end &&
			     wants_same_receipt(sent + 1, &first);
			     position++)
				sent++;
		pio->eager_tail = sent->eager_end;
		WRITE_ONCE(pio->tail, position);
		if (!qp)
			continue;
		shfi_requester_receipt(
			qp, sent->psn_and_receipt & SHFI_PSN_MASK,
			refusal == SHFI_TAKEN ? sent->psn_and_receipt >> 24 :
			refusal == SHFI_SEND_AGAIN ? SHFI_RETURNED :
						     SHFI_IN_DOUBT);
		shfi_sdma_schedule(qp);
	}
}

void shfi_pio_forget_receipts(struct shfi_channel *channel,
			      const struct shfi_qp *qp)
{
	struct shfi_pio *pio = &shfi_lane_of(channel)->pio;

	for (uint32_t position = pio->tail; position != pio->head; position++)
		if (sent_at(pio, position)->requester == qp)
			pio->sent[position % SHFI_RING_ENTRIES].requester =
				NULL;
}

bool shfi_pio_is_filling(struct shfi_channel *channel)
{
	const struct shfi_pio *pio = &shfi_lane_of(channel)->pio;

	return pio->head - pio->tail > SHFI_RING_ENTRIES / 2 ||
	       pio->eager_head - pio->eager_tail > SHFI_EAGER_SIZE / 2;
}
