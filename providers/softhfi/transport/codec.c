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

static uint8_t opcode_of(const struct shfi_header *header)
{
	bool datagram = shfi_op_is_datagram(header->op);
	uint8_t op = datagram ? SHFI_OP_SEND : header->op;
	uint8_t operation = 0;

	while (operation < OPERATIONS - 1 &&
	       (formats[operation].op != op ||
		formats[operation].flags != (header->flags & OPCODE_FLAGS)))
		operation++;
	if (datagram)
		return UD | operation;
	if (header->flags & SHFI_UNRELIABLE)
		return UC | operation;
	return (header->flags & SHFI_XRC ? XRC : RC) | operation;
}

struct shfi_layout shfi_codec_lay_out(const struct shfi_header *header)
{
	struct shfi_layout layout = { CNP_OPCODE, SHFI_BTH_SIZE + CNP_PADDING,
				      0 };

	if (likely(header->op != SHFI_OP_CNP)) {
		layout.opcode = opcode_of(header);
		layout.payload_offset = headers_size(parts_of(layout.opcode));
	}
	layout.size = layout.payload_offset + roundup(header->length, 4) +
		      SHFI_ICRC_SIZE;
	return layout;
}

/* Writes or reads the field of @size bytes at *@at, and moves past it. Returns its value. */
static inline uint64_t move_field(uint8_t **at, bool writes, size_t size,
				  uint64_t value)
{
	*at += size;
	if (!writes)
		return shfi_get_be(*at - size, size);
	shfi_put_be(*at - size, size, value);
	return value;
}

#define FIELD(size, field) ((field) = move_field(&at, writes, size, field))

/* The one description of the headers after a BTH, for both directions. */
static SHFI_ALWAYS_INLINE void move_parts(uint8_t *at, bool writes,
					  unsigned int parts,
					  struct shfi_header *header)
{
	/* The transport has a flush's level above its type in @total, and its length in @operand. */
	uint32_t how = (header->total >> 8 & 3) << 4 | (header->total & 0xf);
	uint32_t imm = be32toh((SHFI_FORCE uint32_t)header->imm);

	if (parts & XRCETH)
		header->dest_qp = move_field(&at, writes, 4, header->dest_qp) &
				  SHFI_PSN_MASK;
	if (parts & DETH) {
		FIELD(4, header->datagram.qkey);
		FIELD(4, header->datagram.src_qp);
	}
	if (parts & FETH) {
		FIELD(4, how);
		header->total = (how >> 4 & 3) << 8 | (how & 0xf);
		header->operand = MIN(header->operand, UINT32_MAX);
	}
	if (parts & (RETH | ATOMIC_ETH)) {
		FIELD(8, header->va);
		FIELD(4, header->rkey);
	}
	if (parts & FETH)
		FIELD(4, header->operand);
	else if (parts & RETH)
		FIELD(4, header->total);
	if (parts & AETH) {
		FIELD(1, header->syndrome);
		FIELD(3, header->msn);
	}
	if (parts & (ATOMIC_ETH | ATOMIC_ACK_ETH))
		FIELD(8, header->operand);
	if (parts & ATOMIC_ETH)
		FIELD(8, header->compare);
	if (parts & IMMEDIATE)
		header->imm = (SHFI_FORCE __be32)htobe32(FIELD(4, imm));
	if (parts & IETH)
		FIELD(4, header->invalidate_rkey);
}

void shfi_codec_encode(uint8_t *to, struct shfi_layout layout,
		       const struct shfi_header *header)
{
	unsigned int parts = parts_of(layout.opcode), pad = -header->length % 4;
	struct shfi_header copy = *header;
	struct shfi_bth bth = { .opcode = layout.opcode,
				.flags = SHFI_BTH_MIGRATED | pad << PAD_SHIFT };

	SHFI_PUT(bth.pkey, SHFI_DEFAULT_PKEY);
	SHFI_PUT(bth.dest_qp,
		 parts & XRCETH ? header->xrc_target : header->dest_qp);
	SHFI_PUT(bth.psn, header->psn);
	if (header->flags & SHFI_SOLICITED)
		bth.flags |= SOLICITED;
	if ((header->flags & (SHFI_ACK_REQUEST | SHFI_UNRELIABLE)) ==
	    SHFI_ACK_REQUEST)
		bth.ack_request = ACK_REQUEST;
	if (unlikely(layout.opcode == CNP_OPCODE)) {
		bth.flags = 0;
		bth.congestion = SHFI_BTH_BECN;
		memset(to + sizeof(bth), 0, CNP_PADDING);
	}
	memcpy(to, &bth, sizeof(bth));
	move_parts(to + sizeof(bth), true, parts, &copy);
	memset(to + layout.payload_offset + header->length, 0, pad);
}

static void take_opcode(const struct shfi_bth *bth, struct shfi_header *header)
{
	const struct format *format = &formats[bth->opcode % OPERATIONS];
	unsigned int service = service_of(bth->opcode);

	header->op = service == UD ? SHFI_OP_GLOBAL_DATAGRAM : format->op;
	header->flags = format->flags;
	if (service == XRC)
		header->flags |= SHFI_XRC;
	else if (service != RC)
		header->flags |= SHFI_UNRELIABLE;
	if (bth->flags & SOLICITED)
		header->flags |= SHFI_SOLICITED;
	if (bth->ack_request & ACK_REQUEST)
		header->flags |= SHFI_ACK_REQUEST;
}

enum shfi_counter shfi_codec_decode(const uint8_t *from, size_t size,
				    struct shfi_packet *packet)
{
	const struct shfi_bth *bth = (const struct shfi_bth *)from;
	struct shfi_header *header = &packet->header;
	unsigned int parts = parts_of(bth->opcode);
	size_t offset = headers_size(parts);
	size_t overhead =
		offset + (bth->flags >> PAD_SHIFT & 3) + SHFI_ICRC_SIZE;

	*packet = (struct shfi_packet){
		.header = { .dest_qp = SHFI_GET(bth->dest_qp),
			    .psn = SHFI_GET(bth->psn) }
	};
	if (unlikely(!shfi_pkey_is_default(SHFI_GET(bth->pkey))))
		return SHFI_COUNT_UDP_MISADDRESSED;
	if (unlikely(bth->opcode == CNP_OPCODE)) {
		header->op = SHFI_OP_CNP;
		return 0;
	}
	if (unlikely(!parts || (bth->flags & VERSION_MASK) || size % 4 ||
		     size < overhead ||
		     size - overhead >
			     (parts & PAYLOAD ? 1U << SHFI_MAX_MTU_SHIFT : 0)))
		return SHFI_COUNT_UDP_MALFORMED;
	take_opcode(bth, header);
	header->xrc_target = parts & XRCETH ? header->dest_qp : 0;
	move_parts((uint8_t *)from + sizeof(*bth), false, parts, header);
	header->length = size - overhead;
	packet->payload = from + offset;
	header->mtu_shift = __builtin_ctz(shfi_power_of_two(
		MAX(header->length, 1U << SHFI_MIN_MTU_SHIFT)));
	return 0;
}
