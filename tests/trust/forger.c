// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "forger.h"

void begin_forging(struct forger *forger, const struct target *target,
		   uint32_t qpn)
{
	*forger = (struct forger){ .target = *target,
				   .qpn = qpn,
				   .response_psn = VICTIM_PSN };
	for (enum service service = 0; service < SERVICES; service++)
		forger->psns[service] = VICTIM_PSN;
}

static void aim_at_memory(const struct target *target, struct input *input,
			  struct shfi_header *packet)
{
	enum key key = one_in(input, 4) ? below(input, KEYS) : OPEN_KEY;
	uint64_t start = key == READ_KEY ? target->readable : target->open;

	packet->total =
		about(input, packet->length && (packet->flags & SHFI_LAST) ?
				     packet->length :
				     ONE_OF(input, 8, MTU, 3 * MTU, OPEN_SIZE));
	packet->va = about(input, start + ONE_OF(input, 0, 64,
						 OPEN_SIZE - packet->total));
	/* Astride an edge, or on a secret. */
	if (one_in(input, 8))
		packet->va += ONE_OF(input, -8, -64, 8, 64);
	packet->rkey = about(input, target->keys[key]);
	packet->operand = take(input, 2);
	packet->compare = take(input, 1);
}

static uint32_t next_psn(uint32_t *psn, struct input *input, uint32_t count)
{
	uint32_t next = about(input, *psn - one_in(input, 8)) & SHFI_PSN_MASK;

	if (next == *psn)
		*psn = (*psn + count) & SHFI_PSN_MASK;
	return next;
}

static enum shfi_op choose_op(struct input *input, enum service service)
{
	if (one_in(input, 16))
		return below(input, SHFI_OPS);
	if (service == UD)
		return ONE_OF(input, SHFI_OP_DATAGRAM, SHFI_OP_GLOBAL_DATAGRAM);
	return ONE_OF(input, SHFI_OP_SEND, SHFI_OP_WRITE, SHFI_OP_WRITE,
		      SHFI_OP_READ, SHFI_OP_READ, SHFI_OP_FETCH_ADD,
		      SHFI_OP_COMPARE_SWAP, SHFI_OP_ATOMIC_WRITE, SHFI_OP_FLUSH,
		      SHFI_OP_PROBE, SHFI_OP_READ_RESPONSE,
		      SHFI_OP_READ_RESPONSE, SHFI_OP_ATOMIC_ACK, SHFI_OP_ACK);
}

static void choose_shape(struct input *input, struct shfi_header *packet,
			 uint32_t most)
{
	uint32_t length = 0;

	if (packet->op <= SHFI_OP_WRITE || packet->op == SHFI_OP_READ_RESPONSE)
		packet->flags = ONE_OF(input, SHFI_ONLY, SHFI_ONLY,
				       SHFI_ONLY | SHFI_IMMEDIATE,
				       SHFI_ONLY | SHFI_INVALIDATE, SHFI_FIRST,
				       0, SHFI_LAST);
	if (packet->op == SHFI_OP_ATOMIC_WRITE)
		length = 8;
	else if (!(packet->flags & SHFI_LAST))
		length = ONE_OF(input, MTU, MTU, 2 * MTU);
	else if (packet->op <= SHFI_OP_WRITE ||
		 packet->op == SHFI_OP_READ_RESPONSE ||
		 shfi_op_is_datagram(packet->op))
		length = ONE_OF(input, 8, 0, 40, MTU, MTU, 3 * MTU,
				3 * MTU + 64, OPEN_SIZE);
	packet->flags |= one_in(input, 2) ? SHFI_ACK_REQUEST : 0;
	length = about(input, length);
	packet->length = MIN(length, most);
}

struct shfi_header forge(struct forger *forger, struct input *input,
			 uint32_t most)
{
	static const uint8_t services[] = { 0, SHFI_UNRELIABLE, SHFI_UNRELIABLE,
					    SHFI_XRC };
	enum service service = ONE_OF(input, RC, RC, UC, UD, XRC);
	const struct target *target = &forger->target;
	struct shfi_header packet = { .op = choose_op(input, service),
				      .flags = SHFI_ONLY,
				      .mtu_shift =
					      shfi_mtu_shift(IBV_MTU_1024) };

	choose_shape(input, &packet, most);
	packet.flags = about(input, packet.flags | services[service]);
	packet.dest_qp = about(input, service == XRC ? target->srqn :
						       target->qpns[service]) &
			 SHFI_PSN_MASK;
	packet.xrc_target = about(input, target->qpns[XRC]) & SHFI_PSN_MASK;
	packet.invalidate_rkey = target->keys[below(input, KEYS)];
	if (shfi_op_is_datagram(packet.op)) {
		packet.datagram.qkey = about(input, QKEY);
		packet.datagram.src_qp = about(input, forger->qpn);
	} else {
		aim_at_memory(target, input, &packet);
	}
	if (shfi_op_is_response(packet.op))
		packet.syndrome =
			about(input, ONE_OF(input, SHFI_ACK, SHFI_ACK, SHFI_ACK,
					    SHFI_RNR_NAK | 1, SHFI_NAK_SEQUENCE,
					    SHFI_NAK_ACCESS));
	packet.psn = next_psn(
		shfi_op_is_response(packet.op) ? &forger->response_psn :
						 &forger->psns[service],
		input,
		shfi_psn_count(packet.op == SHFI_OP_READ ? packet.total :
							   packet.length,
			       packet.mtu_shift));
	return packet;
}
