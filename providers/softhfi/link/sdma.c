// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "sdma.h"

/* Whole MTUs of any size. Sixteen fill the eager ring, so both ends keep busy. */
#define FRAGMENT_SIZE (32U << 10)

static struct shfi_sdma_descriptor *descriptor_at(struct shfi_sdma *sdma,
						  uint32_t position)
{
	return &sdma->rings->descriptors[position % SHFI_SDMA_DESCRIPTORS];
}

bool shfi_sdma_submit(struct shfi_sdma *sdma, struct shfi_qp *qp,
		      const struct shfi_message *message)
{
	unsigned int index;

	if (sdma->taken == UINT32_MAX)
		return false;
	index = __builtin_ctz(~sdma->taken);
	sdma->taken |= 1U << index;
	sdma->rings->completions[index] = (struct shfi_sdma_completion){
		.owner = qp,
		.role = shfi_role_of(message->header.op),
		.state = SHFI_SDMA_QUEUED,
	};
	*descriptor_at(sdma, sdma->head++) = (struct shfi_sdma_descriptor){
		.message = *message,
		.fragment_size = FRAGMENT_SIZE,
		.completion = index,
	};
	return true;
}

static void finish_oldest(struct shfi_sdma *sdma, enum shfi_sdma_state state)
{
	unsigned int index = descriptor_at(sdma, sdma->tail++)->completion;

	sdma->rings->completions[index].state = state;
	sdma->finished |= 1U << index;
}

/* Each descriptor gets one fragment a turn, so a long one holds up no other. */
static void requeue_oldest(struct shfi_sdma *sdma)
{
	struct shfi_sdma_descriptor descriptor =
		*descriptor_at(sdma, sdma->tail++);

	*descriptor_at(sdma, sdma->head++) = descriptor;
}

/* Sends the next fragment, whose header it leaves in *@header. */
static enum shfi_send_result
send_fragment(struct shfi_sdma *sdma, struct shfi_pio *pio,
	      struct shfi_tid *direct,
	      const struct shfi_sdma_descriptor *descriptor,
	      struct shfi_packet *header)
{
	struct shfi_qp *qp =
		sdma->rings->completions[descriptor->completion].owner;
	const struct shfi_message *message = &descriptor->message;
	struct shfi_reference reference;

	if (shfi_direct_refer(direct, qp, message, &reference)) {
		shfi_message_header(message, reference.length, header);
		return shfi_pio_send_reference(pio, qp, header, &reference) ?
			       SHFI_SENT :
			       SHFI_BLOCKED;
	}
	shfi_message_header(message, descriptor->fragment_size, header);
	return shfi_pio_send(pio, qp, message, header);
}

uint32_t shfi_sdma_run(struct shfi_sdma *sdma, struct shfi_pio *pio,
		       struct shfi_tid *direct, uint32_t budget)
{
	struct shfi_wire *wire = direct->wire;
	uint32_t sent = 0;

	sdma->parked = false;
	while (!shfi_sdma_idle(sdma) && sent < budget) {
		struct shfi_sdma_descriptor *descriptor =
			descriptor_at(sdma, sdma->tail);
		struct shfi_message *message = &descriptor->message;
		struct shfi_packet header;
		enum shfi_send_result result =
			send_fragment(sdma, pio, direct, descriptor, &header);

		if (result == SHFI_BLOCKED) {
			sdma->parked = true;
			break;
		}
		if (result == SHFI_FAULT) {
			finish_oldest(sdma, SHFI_SDMA_ERROR);
			continue;
		}
		shfi_count_at(wire, header.path.source, SHFI_COUNT_SDMA_PACKETS,
			      1);
		shfi_count_at(wire, header.path.source, SHFI_COUNT_SDMA_BYTES,
			      header.length);
		/* A reference costs its sender no more than a fragment would. */
		sent += MIN(header.length, descriptor->fragment_size);
		if (header.flags & SHFI_LAST) {
			finish_oldest(sdma, SHFI_SDMA_COMPLETE);
		} else {
			shfi_message_skip(message, header.length);
			requeue_oldest(sdma);
		}
	}
	return sent;
}

static void release(struct shfi_sdma *sdma, unsigned int index)
{
	sdma->rings->completions[index].state = SHFI_SDMA_FREE;
	sdma->taken &= ~(1U << index);
	sdma->finished &= ~(1U << index);
}

bool shfi_sdma_reap(struct shfi_sdma *sdma,
		    struct shfi_sdma_completion *completion)
{
	unsigned int index;

	if (!sdma->finished)
		return false;
	index = __builtin_ctz(sdma->finished);
	*completion = sdma->rings->completions[index];
	release(sdma, index);
	return true;
}

static void remove_descriptor(struct shfi_sdma *sdma, unsigned int index)
{
	uint32_t kept = sdma->tail;

	for (uint32_t position = sdma->tail; position != sdma->head; position++)
		if (descriptor_at(sdma, position)->completion != index)
			*descriptor_at(sdma, kept++) =
				*descriptor_at(sdma, position);
	sdma->head = kept;
}

void shfi_sdma_cancel(struct shfi_sdma *sdma, const struct shfi_qp *qp,
		      enum shfi_role role)
{
	for (uint32_t taken = sdma->taken; taken; taken &= taken - 1) {
		unsigned int index = __builtin_ctz(taken);
		const struct shfi_sdma_completion *completion =
			&sdma->rings->completions[index];

		if (completion->owner == qp && completion->role == role) {
			remove_descriptor(sdma, index);
			release(sdma, index);
		}
	}
}
