// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "codec.h"

/* An opcode is a service and an operation. */
#define OPERATIONS 32
enum service {
	RC = 0x00,
	UC = 0x20,
	UD = 0x60,
	CNP = 0x80,
	XRC = 0xa0,
};
#define CNP_OPCODE (CNP | 1)
#define CNP_PADDING 16

#define SOLICITED 0x80
#define PAD_SHIFT 4
#define VERSION_MASK 0x0f
#define ACK_REQUEST 0x80

/* What may follow a BTH, in this order. */
enum part {
	XRCETH = 1 << 0,
	DETH = 1 << 1,
	FETH = 1 << 2,
	RETH = 1 << 3,
	ATOMIC_ETH = 1 << 4,
	AETH = 1 << 5,
	ATOMIC_ACK_ETH = 1 << 6,
	IMMEDIATE = 1 << 7,
	IETH = 1 << 8,
	PAYLOAD = 1 << 9,
};

static const uint8_t part_sizes[] = { 4, SHFI_DETH_SIZE, 4, 16, 28, 4, 8, 4, 4,
				      0 };

#define OPCODE_FLAGS (SHFI_ONLY | SHFI_IMMEDIATE | SHFI_INVALIDATE)

static const struct format {
	uint8_t op, flags;
	uint16_t parts; /* zero if there is no such operation */
} formats[OPERATIONS] = {
	{ SHFI_OP_SEND, SHFI_FIRST, PAYLOAD },
	{ SHFI_OP_SEND, 0, PAYLOAD },
	{ SHFI_OP_SEND, SHFI_LAST, PAYLOAD },
	{ SHFI_OP_SEND, SHFI_LAST | SHFI_IMMEDIATE, IMMEDIATE | PAYLOAD },
	{ SHFI_OP_SEND, SHFI_ONLY, PAYLOAD },
	{ SHFI_OP_SEND, SHFI_ONLY | SHFI_IMMEDIATE, IMMEDIATE | PAYLOAD },
	{ SHFI_OP_WRITE, SHFI_FIRST, RETH | PAYLOAD },
	{ SHFI_OP_WRITE, 0, PAYLOAD },
	{ SHFI_OP_WRITE, SHFI_LAST, PAYLOAD },
	{ SHFI_OP_WRITE, SHFI_LAST | SHFI_IMMEDIATE, IMMEDIATE | PAYLOAD },
	{ SHFI_OP_WRITE, SHFI_ONLY, RETH | PAYLOAD },
	{ SHFI_OP_WRITE, SHFI_ONLY | SHFI_IMMEDIATE,
	  RETH | IMMEDIATE | PAYLOAD },
	{ SHFI_OP_READ, SHFI_ONLY, RETH },
	{ SHFI_OP_READ_RESPONSE, SHFI_FIRST, AETH | PAYLOAD },
	{ SHFI_OP_READ_RESPONSE, 0, PAYLOAD },
	{ SHFI_OP_READ_RESPONSE, SHFI_LAST, AETH | PAYLOAD },
	{ SHFI_OP_READ_RESPONSE, SHFI_ONLY, AETH | PAYLOAD },
	{ SHFI_OP_ACK, SHFI_ONLY, AETH },
	{ SHFI_OP_ATOMIC_ACK, SHFI_ONLY, AETH | ATOMIC_ACK_ETH },
	{ SHFI_OP_COMPARE_SWAP, SHFI_ONLY, ATOMIC_ETH },
	{ SHFI_OP_FETCH_ADD, SHFI_ONLY, ATOMIC_ETH },
	[0x16] = { SHFI_OP_SEND, SHFI_LAST | SHFI_INVALIDATE, IETH | PAYLOAD },
	[0x17] = { SHFI_OP_SEND, SHFI_ONLY | SHFI_INVALIDATE, IETH | PAYLOAD },
	[0x1c] = { SHFI_OP_FLUSH, SHFI_ONLY, FETH | RETH },
	[0x1d] = { SHFI_OP_ATOMIC_WRITE, SHFI_ONLY, RETH | PAYLOAD },
};

static unsigned int service_of(uint8_t opcode)
{
	return opcode & ~(OPERATIONS - 1);
}

/* Zero if there is no such opcode. */
static unsigned int parts_of(uint8_t opcode)
{
	const struct format *format = &formats[opcode % OPERATIONS];

	if (!format->parts)
		return 0;
	switch (service_of(opcode)) {
	case RC:
		return format->parts;
	case XRC:
		return format->parts |
		       (shfi_op_is_response(format->op) ? 0 : XRCETH);
	case UC:
		return format->op <= SHFI_OP_WRITE ? format->parts : 0;
	case UD:
		return format->op == SHFI_OP_SEND &&
				       (format->flags & ~SHFI_IMMEDIATE) ==
					       SHFI_ONLY ?
			       format->parts | DETH :
			       0;
	default:
		return 0;
	}
}

static unsigned int headers_size(unsigned int parts)
{
	unsigned int size = SHFI_BTH_SIZE;

	for (; parts; parts &= parts - 1)
		size += part_sizes[__builtin_ctz(parts)];
	return size;
}

static uint8_t opcode_of(const struct shfi_packet *packet)
{
	bool datagram = shfi_op_is_datagram(packet->op);
	uint8_t op = datagram ? SHFI_OP_SEND : packet->op;
	uint8_t operation = 0;

	while (operation < OPERATIONS - 1 &&
	       (formats[operation].op != op ||
		formats[operation].flags != (packet->flags & OPCODE_FLAGS)))
		operation++;
	if (datagram)
		return UD | operation;
	if (packet->flags & SHFI_UNRELIABLE)
		return UC | operation;
	return (packet->flags & SHFI_XRC ? XRC : RC) | operation;
}

struct shfi_layout shfi_codec_lay_out(const struct shfi_packet *packet)
{
	struct shfi_layout layout = { CNP_OPCODE, SHFI_BTH_SIZE + CNP_PADDING,
				      0 };

	if (likely(packet->op != SHFI_OP_CNP)) {
		layout.opcode = opcode_of(packet);
		layout.payload_offset = headers_size(parts_of(layout.opcode));
	}
	layout.size = layout.payload_offset + roundup(packet->length, 4) +
		      SHFI_ICRC_SIZE;
	return layout;
}

static void put(uint8_t **to, size_t size, uint64_t value)
{
	shfi_put_be(*to, size, value);
	*to += size;
}

static uint64_t take(const uint8_t **from, size_t size)
{
	*from += size;
	return shfi_get_be(*from - size, size);
}

static void put_parts(uint8_t *to, unsigned int parts,
		      const struct shfi_packet *packet)
{
	if (parts & XRCETH)
		put(&to, 4, packet->dest_qp);
	if (parts & DETH) {
		put(&to, 4, packet->datagram.qkey);
		put(&to, 4, packet->datagram.src_qp);
	}
	/* The transport has a flush's level above its type, in place of a length. */
	if (parts & FETH)
		put(&to, 4,
		    (packet->total >> 8 & 3) << 4 | (packet->total & 0xf));
	if (parts & (RETH | ATOMIC_ETH)) {
		put(&to, 8, packet->va);
		put(&to, 4, packet->rkey);
	}
	if (parts & RETH)
		put(&to, 4,
		    parts & FETH ? MIN(packet->operand, UINT32_MAX) :
				   packet->total);
	if (parts & ATOMIC_ETH) {
		put(&to, 8, packet->operand);
		put(&to, 8, packet->compare);
	}
	if (parts & AETH) {
		put(&to, 1, packet->syndrome);
		put(&to, 3, packet->msn);
	}
	if (parts & ATOMIC_ACK_ETH)
		put(&to, 8, packet->operand);
	if (parts & IMMEDIATE)
		memcpy(to, &packet->imm, sizeof(packet->imm));
	if (parts & IETH)
		put(&to, 4, packet->invalidate_rkey);
}

static void take_parts(const uint8_t *from, unsigned int parts,
		       struct shfi_packet *packet)
{
	if (parts & XRCETH) {
		packet->xrc_target = packet->dest_qp;
		packet->dest_qp = take(&from, 4) & SHFI_PSN_MASK;
	}
	if (parts & DETH) {
		packet->datagram.qkey = take(&from, 4);
		packet->datagram.src_qp = take(&from, 4) & SHFI_PSN_MASK;
	}
	if (parts & FETH) {
		uint32_t how = take(&from, 4);

		packet->total = (how >> 4 & 3) << 8 | (how & 0xf);
	}
	if (parts & (RETH | ATOMIC_ETH)) {
		packet->va = take(&from, 8);
		packet->rkey = take(&from, 4);
	}
	if (parts & FETH)
		packet->operand = take(&from, 4);
	else if (parts & RETH)
		packet->total = take(&from, 4);
	if (parts & ATOMIC_ETH) {
		packet->operand = take(&from, 8);
		packet->compare = take(&from, 8);
	}
	if (parts & AETH)
		packet->syndrome = take(&from, 4) >> 24;
	if (parts & ATOMIC_ACK_ETH)
		packet->operand = take(&from, 8);
	if (parts & IMMEDIATE)
		memcpy(&packet->imm, from, sizeof(packet->imm));
	if (parts & IETH)
		packet->invalidate_rkey = take(&from, 4);
}

void shfi_codec_encode(uint8_t *to, struct shfi_layout layout,
		       const struct shfi_packet *packet)
{
	unsigned int parts = parts_of(layout.opcode), pad = -packet->length % 4;
	struct shfi_bth bth = { .opcode = layout.opcode,
				.flags = SHFI_BTH_MIGRATED | pad << PAD_SHIFT };

	SHFI_PUT(bth.pkey, SHFI_DEFAULT_PKEY);
	SHFI_PUT(bth.dest_qp,
		 parts & XRCETH ? packet->xrc_target : packet->dest_qp);
	SHFI_PUT(bth.psn, packet->psn);
	if (packet->flags & SHFI_SOLICITED)
		bth.flags |= SOLICITED;
	if ((packet->flags & (SHFI_ACK_REQUEST | SHFI_UNRELIABLE)) ==
	    SHFI_ACK_REQUEST)
		bth.ack_request = ACK_REQUEST;
	if (unlikely(layout.opcode == CNP_OPCODE)) {
		bth.flags = 0;
		bth.congestion = SHFI_BTH_BECN;
		memset(to + sizeof(bth), 0, CNP_PADDING);
	}
	memcpy(to, &bth, sizeof(bth));
	put_parts(to + sizeof(bth), parts, packet);
	memset(to + layout.payload_offset + packet->length, 0, pad);
}

static void take_opcode(const struct shfi_bth *bth, struct shfi_packet *packet)
{
	const struct format *format = &formats[bth->opcode % OPERATIONS];
	unsigned int service = service_of(bth->opcode);

	packet->op = service == UD ? SHFI_OP_GLOBAL_DATAGRAM : format->op;
	packet->flags = format->flags;
	if (service == XRC)
		packet->flags |= SHFI_XRC;
	else if (service != RC)
		packet->flags |= SHFI_UNRELIABLE;
	if (bth->flags & SOLICITED)
		packet->flags |= SHFI_SOLICITED;
	if (bth->ack_request & ACK_REQUEST)
		packet->flags |= SHFI_ACK_REQUEST;
}

enum shfi_counter shfi_codec_decode(const uint8_t *from, size_t size,
				    struct shfi_packet *packet)
{
	const struct shfi_bth *bth = (const struct shfi_bth *)from;
	unsigned int parts = parts_of(bth->opcode);
	size_t offset = headers_size(parts);
	size_t overhead =
		offset + (bth->flags >> PAD_SHIFT & 3) + SHFI_ICRC_SIZE;

	*packet = (struct shfi_packet){ .dest_qp = SHFI_GET(bth->dest_qp),
					.psn = SHFI_GET(bth->psn) };
	if (unlikely(!shfi_pkey_is_default(SHFI_GET(bth->pkey))))
		return SHFI_COUNT_UDP_MISADDRESSED;
	if (unlikely(bth->opcode == CNP_OPCODE)) {
		packet->op = SHFI_OP_CNP;
		return 0;
	}
	if (unlikely(!parts || (bth->flags & VERSION_MASK) || size % 4 ||
		     size < overhead ||
		     size - overhead >
			     (parts & PAYLOAD ? 1U << SHFI_MAX_MTU_SHIFT : 0)))
		return SHFI_COUNT_UDP_MALFORMED;
	take_opcode(bth, packet);
	take_parts(from + sizeof(*bth), parts, packet);
	packet->length = size - overhead;
	packet->payload = from + offset;
	packet->mtu_shift = __builtin_ctz(shfi_power_of_two(
		MAX(packet->length, 1U << SHFI_MIN_MTU_SHIFT)));
	return 0;
}
