// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "qp.h"

/* The bytes that one run may move before it lets other threads have the lock. */
#define RUN_SIZE (128U << 10)
/* A turn is charged at least this, so that a run of empty messages ends too. */
#define LEAST_CHARGE 1024U

static struct shfi_sdma_descriptor *descriptor_at(struct shfi_sdma *sdma,
						  unsigned int nth)
{
	return &sdma->rings->descriptors[(sdma->first + nth) %
					 SHFI_SDMA_DESCRIPTORS];
}

static void move_descriptor(struct shfi_sdma_descriptor *to,
			    const struct shfi_sdma_descriptor *from)
{
	if (to != from)
		memcpy(to, from,
		       offsetof(struct shfi_sdma_descriptor, list) +
			       from->size);
}

/* A descriptor holds its own copy of the list, as far as the message reaches. */
static void copy_data(struct shfi_sdma_descriptor *descriptor,
		      const struct shfi_message *message)
{
	const struct ibv_sge *list = message->data;
	uint32_t end = message->offset + message->header.length, count = 0;

	if (message->flags & SHFI_INLINE) {
		memcpy(descriptor->inline_data, message->data, end);
		descriptor->size = end;
		return;
	}
	for (uint64_t covered = 0; covered < end; count++) {
		descriptor->list[count] = list[count];
		covered += list[count].length;
	}
	descriptor->size = count * sizeof(*list);
}

enum shfi_send_result shfi_sdma_submit(struct shfi_qp *qp,
				       const struct shfi_message *message,
				       enum shfi_sdma_type type)
{
	struct shfi_sdma *sdma = &qp->channel->sdma;
	struct shfi_sdma_descriptor *descriptor;
	unsigned int index;

	if (shfi_sdma_is_full(sdma))
		return SHFI_BLOCKED;
	index = __builtin_ctz(~sdma->taken);
	sdma->taken |= 1U << index;
	sdma->owners[index] = qp;
	sdma->rings->completions[index].status = SHFI_QUEUED;

	descriptor = descriptor_at(sdma, sdma->count++);
	descriptor->header = message->header;
	descriptor->offset = message->offset;
	descriptor->flags = message->flags | SHFI_BY_SDMA;
	descriptor->type = type;
	descriptor->comp_index = index;
	copy_data(descriptor, message);
	sdma->has_work = true;
	return SHFI_QUEUED;
}

void shfi_sdma_cancel(struct shfi_qp *qp, enum shfi_role role)
{
	struct shfi_sdma *sdma = &qp->channel->sdma;
	unsigned int kept = 0;

	for (unsigned int nth = 0; nth < sdma->count; nth++) {
		struct shfi_sdma_descriptor *descriptor =
			descriptor_at(sdma, nth);

		if (sdma->owners[descriptor->comp_index] == qp &&
		    shfi_role_of(descriptor->header.op) == role)
			sdma->taken &= ~(1U << descriptor->comp_index);
		else
			move_descriptor(descriptor_at(sdma, kept++),
					descriptor);
	}
	sdma->count = kept;
}

/* Moving the bytes */

static enum shfi_send_result
move_piece(struct shfi_channel *channel, struct shfi_qp *qp,
	   const struct shfi_sdma_descriptor *descriptor, uint32_t *length)
{
	struct shfi_message fragment = { descriptor->header, descriptor->list,
					 descriptor->offset,
					 descriptor->flags };
	struct shfi_header *header = &fragment.header;
	enum shfi_send_result result = SHFI_NO_TID;

	if (descriptor->type == SHFI_SDMA_EXPECTED)
		return channel->ops->place(channel, qp, &fragment, length);
	if (descriptor->type == SHFI_SDMA_REFERENCE)
		result = channel->ops->refer(channel, qp, &fragment);
	if (result == SHFI_NO_TID) {
		shfi_header_cut(header, MAX(channel->fragment_size,
					    1U << header->mtu_shift));
		result = channel->ops->send(channel, qp, &fragment);
	}
	*length = header->length;
	return result;
}

/* Moves the next piece. Returns SHFI_QUEUED if it has, and more of the descriptor is left. */
static enum shfi_send_result advance(struct shfi_channel *channel,
				     struct shfi_qp *qp,
				     struct shfi_sdma_descriptor *descriptor,
				     uint32_t *moved)
{
	struct shfi_counters *counters =
		shfi_counters_at(channel, descriptor->header.path.source);
	uint32_t length;
	enum shfi_send_result result =
		move_piece(channel, qp, descriptor, &length);

	if (result != SHFI_SENT)
		return result;
	counters->value[SHFI_COUNT_SDMA_PACKETS]++;
	counters->value[SHFI_COUNT_SDMA_BYTES] += length;
	*moved += length;
	channel->long_bytes += length;
	if (descriptor->header.op == SHFI_OP_READ_RESPONSE)
		WRITE_ONCE(channel->has_served, true);
	if (length == descriptor->header.length) {
		counters->value[SHFI_COUNT_SDMA_DESCRIPTORS]++;
		return SHFI_SENT;
	}
	descriptor->offset += length;
	shfi_header_skip(&descriptor->header, length);
	return SHFI_QUEUED;
}

/* Tells the owner of a completion entry how its descriptor has ended. */
static void reap(struct shfi_sdma *sdma, unsigned int index,
		 enum shfi_role role)
{
	enum shfi_send_result status = sdma->rings->completions[index].status;
	struct shfi_qp *qp = sdma->owners[index];

	sdma->taken &= ~(1U << index);
	if (role == SHFI_REQUESTER)
		shfi_requester_sent(qp, status);
	else
		shfi_responder_sent(qp, status);
	shfi_sdma_schedule(qp);
}

/*
 * Gives the oldest descriptor a turn, and then puts it behind the others, so that a long
 * message holds up no other. One that is blocked stays first, or shorter ones would starve it.
 */
static enum shfi_send_result take_turn(struct shfi_channel *channel,
				       uint32_t *moved)
{
	struct shfi_sdma *sdma = &channel->sdma;
	struct shfi_sdma_descriptor *descriptor = descriptor_at(sdma, 0);
	struct shfi_qp *qp = sdma->owners[descriptor->comp_index];
	enum shfi_send_result result = SHFI_QUEUED;
	uint32_t before = *moved;

	if (unlikely(
		    shfi_qp_is_stale(qp) ||
		    (!channel->open && descriptor->type != SHFI_SDMA_EXPECTED)))
		result = SHFI_SENT;
	while (result == SHFI_QUEUED && *moved - before < channel->turn_size)
		result = advance(channel, qp, descriptor, moved);
	if (result == SHFI_BLOCKED)
		return result;
	if (result == SHFI_QUEUED || result == SHFI_DELAYED) {
		if (sdma->count > 1) {
			move_descriptor(descriptor_at(sdma, sdma->count),
					descriptor);
			sdma->first++;
		}
		return result;
	}
	/* Starting again at the front keeps a ring that is lightly used in the cache. */
	sdma->first = --sdma->count ? sdma->first + 1 : 0;
	*moved = MAX(*moved, before + LEAST_CHARGE);
	sdma->rings->completions[descriptor->comp_index].status = result;
	reap(sdma, descriptor->comp_index, shfi_role_of(descriptor->header.op));
	return result;
}

/* Moves the oldest descriptor that needs no credit to the front. Returns false if there is none. */
static SHFI_SIDE_PATH bool overtake(struct shfi_sdma *sdma)
{
	struct shfi_sdma_descriptor expected;
	unsigned int nth = 1;

	while (nth < sdma->count &&
	       descriptor_at(sdma, nth)->type != SHFI_SDMA_EXPECTED)
		nth++;
	if (nth == sdma->count)
		return false;
	move_descriptor(&expected, descriptor_at(sdma, nth));
	for (; nth; nth--)
		move_descriptor(descriptor_at(sdma, nth),
				descriptor_at(sdma, nth - 1));
	move_descriptor(descriptor_at(sdma, 0), &expected);
	return true;
}

/* Scheduling QPs */

void shfi_sdma_schedule(struct shfi_qp *qp)
{
	struct shfi_sdma *sdma = &qp->channel->sdma;

	if (!shfi_qp_has_output(qp))
		return;
	SHFI_JOIN(&sdma->ready, qp, ready);
	sdma->has_work = true;
}

SHFI_SIDE_PATH void shfi_sdma_wait(struct shfi_qp *qp)
{
	struct shfi_sdma *sdma = &qp->channel->sdma;

	SHFI_JOIN(&sdma->waiting, qp, waiting);
	sdma->has_work = true;
}

/* Changes whenever a QP that stays blocked has sent something. */
static uint32_t progress_of(const struct shfi_qp *qp)
{
	return qp->req.next - qp->resp.due;
}

/* Those that have been waiting come first, so freed credit and descriptors go round. */
static void serve_qps(struct shfi_sdma *sdma)
{
	struct shfi_qp *qp;

	while ((qp = TAILQ_FIRST(&sdma->waiting))) {
		uint32_t before = progress_of(qp);
		bool blocked = shfi_qp_transmit(qp);

		/* A QP keeps its place until it has had a turn. */
		if (blocked && progress_of(qp) == before)
			break;
		SHFI_LEAVE(&sdma->waiting, qp, waiting);
		if (blocked)
			shfi_sdma_wait(qp);
	}
	while ((qp = TAILQ_FIRST(&sdma->ready))) {
		SHFI_LEAVE(&sdma->ready, qp, ready);
		if (shfi_qp_transmit(qp))
			shfi_sdma_wait(qp);
	}
}

SHFI_FLAT void shfi_sdma_run(struct shfi_channel *channel)
{
	struct shfi_sdma *sdma = &channel->sdma;
	unsigned int delayed = 0; /* descriptors in a row */
	uint32_t moved = 0;

	shfi_channel_prepare(channel);
	WRITE_ONCE(channel->runnable, false);
	for (serve_qps(sdma); delayed < sdma->count; serve_qps(sdma)) {
		enum shfi_send_result result;

		if (moved >= RUN_SIZE) {
			shfi_channel_set_runnable(channel);
			break;
		}
		result = take_turn(channel, &moved);
		if (result == SHFI_BLOCKED && !overtake(sdma))
			break;
		delayed = result == SHFI_DELAYED ? delayed + 1 : 0;
	}
	sdma->has_work = sdma->count || !TAILQ_EMPTY(&sdma->waiting);
}
