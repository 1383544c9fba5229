/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A packet as the transport sees it. Each kind of channel has a codec between this and
 * its own format: shm/entry.h for shared memory, and codec.h for a cable.
 */
#ifndef SHFI_TRANSPORT_PACKET_H
#define SHFI_TRANSPORT_PACKET_H

#include <rdma/softhfi-abi.h>

#include "wq.h"

#define SHFI_MIN_MTU_SHIFT 8
#define SHFI_MAX_MTU_SHIFT 12

#define SHFI_PSN_MASK 0xffffffU
/* Half of the sequence space lies ahead, and the other half behind. */
#define SHFI_PSN_WINDOW 0x800000U

enum shfi_op {
	SHFI_OP_SEND,
	SHFI_OP_WRITE,
	SHFI_OP_ATOMIC_WRITE,
	SHFI_OP_FLUSH,
	SHFI_OP_READ,
	SHFI_OP_COMPARE_SWAP,
	SHFI_OP_FETCH_ADD,
	/* Asks whether responses are still to come. It takes no PSN. */
	SHFI_OP_PROBE,
	SHFI_OP_DATAGRAM,
	SHFI_OP_GLOBAL_DATAGRAM, /* with a GRH */
	SHFI_OP_READ_RESPONSE,
	SHFI_OP_ATOMIC_ACK,
	SHFI_OP_ACK,
	SHFI_OPS
};

enum shfi_packet_flags {
	SHFI_FIRST = 1 << 0,
	SHFI_LAST = 1 << 1,
	SHFI_IMMEDIATE = 1 << 2,
	SHFI_SOLICITED = 1 << 3,
	SHFI_ACK_REQUEST = 1 << 4,

	SHFI_INVALIDATE = 1 << 5,

	/* The service: reliable and connected if neither is set. */
	SHFI_UNRELIABLE = 1 << 6,
	SHFI_XRC = 1 << 7,

	SHFI_ONLY = SHFI_FIRST | SHFI_LAST,
	SHFI_PLAIN_FLAGS = SHFI_IMMEDIATE | SHFI_SOLICITED | SHFI_UNRELIABLE,
	SHFI_FLAGS_OF_LAST = SHFI_LAST | SHFI_IMMEDIATE | SHFI_SOLICITED |
			     SHFI_ACK_REQUEST | SHFI_INVALIDATE,
};

/* The syndrome of InfiniBand's acknowledge header. */
enum shfi_syndrome {
	SHFI_ACK = 0x1f,
	SHFI_RNR_NAK = 0x20,
	SHFI_NAK_SEQUENCE = 0x60,
	SHFI_NAK_INVALID = 0x61,
	SHFI_NAK_ACCESS = 0x62,
	SHFI_NAK_OPERATION = 0x63,

	SHFI_SYNDROME_VALUE = 0x1f, /* credits, or the RNR timer's code */
};

/* The headers that only some operations have. */
#define SHFI_EXTENDED_HEADERS                                                 \
	struct {                                                              \
		uint64_t va;                                                  \
		uint32_t rkey;                                                \
		uint32_t total; /* of the message, in its first packet */     \
		/* To add, to store, or found there. Or how much to flush. */ \
		uint64_t operand;                                             \
		uint64_t compare;                                             \
	};                                                                    \
	struct shfi_datagram_header datagram;                                 \
	char extended[32]

struct shfi_datagram_header {
	uint32_t qkey;
	uint32_t src_qp : 24, sl : 8;
	struct shfi_global_route route;
};

enum shfi_path_flags {
	SHFI_PATH_BARRED = 1 << 0, /* no QP may take the packet */
	SHFI_PATH_MIGRATED = 1 << 1, /* the BTH's MigReq */
	/* The sender is in IBV_MIG_REARM, and waits to hear whether its peer is too. */
	SHFI_PATH_REARMING = 1 << 2,
	SHFI_PATH_FECN = 1 << 3,
	SHFI_PATH_BECN = 1 << 4,
	/* It came by IP, and its channel has checked the addresses. No sender can set this. */
	SHFI_PATH_ROUTED = 1 << 5,
	SHFI_PATH_KEYLESS =
		1 << 6, /* it is barred as its P_Key index holds no key */
};

/* What an LRH and a BTH say of a packet's path. Ports are named by their indexes in the subnet. */
union shfi_path {
	struct {
		uint16_t source;
		uint16_t destination; /* or a multicast LID */
		uint8_t source_bits, destination_bits;
		uint8_t sl : 4, pkey_index : 4; /* in the table of @source */
		uint8_t flags;
	};
	uint64_t word;
};

static inline bool shfi_path_is_multicast(union shfi_path path)
{
	return path.destination >= SHFI_FIRST_MULTICAST_LID;
}

/* It holds no pointer, as it is also the header template of an SDMA descriptor. */
struct shfi_header {
	uint8_t op;
	uint8_t flags;
	uint8_t mtu_shift; /* the sender's path MTU */
	union {
		uint8_t syndrome; /* of a response */
		/*
		 * Of a request that needs a response: how many others its sender awaits.
		 * A ring carries this, as its reader would never see them pile up.
		 */
		uint8_t awaited;
	};
	uint32_t dest_qp; /* or, in an XRC request, the SRQ */
	uint32_t psn; /* the first; a packet takes one for each MTU it holds */
	uint32_t length; /* of the payload */
	union {
		__be32 imm;
		uint32_t invalidate_rkey;
		uint32_t msn; /* of a response */
	};
	uint32_t xrc_target;
	union {
		SHFI_EXTENDED_HEADERS;
	};
	union shfi_path path; /* within a host */
};

/* A packet that has been received. */
struct shfi_packet {
	struct shfi_header header;
	const void *payload;
	/* In place of @payload, if that has to be fetched. */
	struct shfi_source *source;
};

static inline unsigned int shfi_header_service(const struct shfi_header *header)
{
	return header->flags & (SHFI_UNRELIABLE | SHFI_XRC);
}

/* A whole message of an RC or UC QP, that asks for no ACK and no invalidation. */
static inline bool shfi_is_plain(unsigned int flags)
{
	return (flags & ~SHFI_PLAIN_FLAGS) == SHFI_ONLY;
}

static inline bool shfi_is_plain_send(enum shfi_op op, unsigned int flags)
{
	return op == SHFI_OP_SEND && shfi_is_plain(flags);
}

/* For a header that has the flags of its message's last packet. */
static inline bool shfi_header_takes_receive(const struct shfi_header *header)
{
	return header->op == SHFI_OP_SEND || (header->op == SHFI_OP_WRITE &&
					      (header->flags & SHFI_IMMEDIATE));
}

/* A request that gives the application no completion, so that it has no reason to be polling. */
static inline bool shfi_is_one_sided(enum shfi_op op, unsigned int flags)
{
	return op != SHFI_OP_SEND && op < SHFI_OP_DATAGRAM &&
	       !(flags & SHFI_IMMEDIATE);
}

static inline bool shfi_op_is_datagram(enum shfi_op op)
{
	return op == SHFI_OP_DATAGRAM || op == SHFI_OP_GLOBAL_DATAGRAM;
}

static inline bool shfi_op_is_response(enum shfi_op op)
{
	return op >= SHFI_OP_READ_RESPONSE;
}

/* Whether only a response can complete the request, and no ACK. */
static inline bool shfi_op_needs_response(enum shfi_op op)
{
	return op >= SHFI_OP_ATOMIC_WRITE && op <= SHFI_OP_PROBE;
}

/* Whether the response has data for the requester's buffer. */
static inline bool shfi_op_fetches(enum shfi_op op)
{
	return op >= SHFI_OP_READ && op <= SHFI_OP_FETCH_ADD;
}

/* A QP that has no path yet has the largest. */
static inline unsigned int shfi_mtu_shift(enum ibv_mtu mtu)
{
	return mtu ? SHFI_MIN_MTU_SHIFT + mtu - IBV_MTU_256 :
		     SHFI_MAX_MTU_SHIFT;
}

static inline uint32_t shfi_psn_count(uint32_t length, unsigned int mtu_shift)
{
	return likely(length <= 1U << SHFI_MIN_MTU_SHIFT) ?
		       1 :
		       ((length - 1) >> mtu_shift) + 1;
}

static inline uint32_t shfi_psn_distance(uint32_t from, uint32_t to)
{
	return (to - from) & SHFI_PSN_MASK;
}

/* The bytes that a request's PSNs stand for. */
static inline uint32_t shfi_request_span(const struct shfi_header *request)
{
	return request->op == SHFI_OP_READ ? request->total : request->length;
}

static inline uint32_t shfi_header_last_psn(const struct shfi_header *header)
{
	return header->psn + shfi_psn_count(header->length, header->mtu_shift) -
	       1;
}

/* Any packet but the last of its message holds whole MTUs. */
static inline bool shfi_header_is_full(const struct shfi_header *header)
{
	return header->length &&
	       !(header->length & ((1U << header->mtu_shift) - 1));
}

#endif
