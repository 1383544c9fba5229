/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What the transport gives a channel to send: a header, and where its payload is. */
#ifndef SHFI_TRANSPORT_MESSAGE_H
#define SHFI_TRANSPORT_MESSAGE_H

#include "../memory/sgl.h"
#include "packet.h"

enum shfi_message_flags {
	SHFI_INLINE = 1 << 0, /* @data is the payload itself */
	/* A fragment from the SDMA engine, and not PIO. */
	SHFI_BY_SDMA = 1 << 1,
	SHFI_DAMAGED = 1 << 2, /* by a fault that the user asked for */
	SHFI_NO_RECEIPT = 1 << 3, /* see shfi_requester_receipt() */
};

struct shfi_message {
	struct shfi_header header;
	const void *data; /* a list of struct ibv_sge, unless SHFI_INLINE */
	uint32_t offset; /* of the payload in @data */
	uint32_t flags;
};

/* The list of a message, with the access that its keys must grant for its operation. */
static inline struct shfi_sgl
shfi_message_list(const struct shfi_domain *domain, enum shfi_op op,
		  const struct ibv_sge *sge)
{
	uint32_t access = SHFI_ACCESS_LOCAL;

	if (op == SHFI_OP_READ_RESPONSE)
		access = IBV_ACCESS_REMOTE_READ;
	else if (shfi_op_fetches(op))
		access |= IBV_ACCESS_LOCAL_WRITE;
	return (struct shfi_sgl){ domain, sge, access };
}

/*
 * The fragmenter. A header template describes all that is left of a message as one packet.
 * The first function edits a copy of it into the header of the next fragment, and the second
 * moves the template past that fragment. Every fragment but the last holds whole MTUs.
 */
static inline void shfi_header_cut(struct shfi_header *header, uint32_t most)
{
	if (header->length > most) {
		header->length = most;
		header->flags &= ~SHFI_FLAGS_OF_LAST;
	}
}

static inline void shfi_header_skip(struct shfi_header *header, uint32_t length)
{
	header->psn = (header->psn + (length >> header->mtu_shift)) &
		      SHFI_PSN_MASK;
	header->length -= length;
	header->flags &= ~SHFI_FIRST;
}

#endif
