/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What the transport asks a link to send: a header template and its payload.
 * The link cuts it into packets of a size that suits it.
 */
#ifndef SHFI_TRANSPORT_MESSAGE_H
#define SHFI_TRANSPORT_MESSAGE_H

#include <string.h>

#include "../memory/sgl.h"
#include "packet.h"

struct shfi_message {
	/* Describes all that is left to send, as though it were one packet. */
	struct shfi_packet header;
	struct shfi_sgl source;
	const char *inline_data; /* used instead of @source if set */
	uint32_t offset; /* into either */
};

/* Edits the template into the next packet's header. @most is whole MTUs. */
static inline void shfi_message_header(const struct shfi_message *message,
				       uint32_t most,
				       struct shfi_packet *header)
{
	*header = message->header;
	if (header->length > most) {
		header->length = most;
		header->flags &= ~SHFI_FLAGS_OF_LAST;
	}
}

/* Copies out the next packet's payload. */
static inline bool shfi_message_payload(const struct shfi_message *message,
					void *to, uint32_t length,
					enum shfi_copy_mode mode)
{
	if (!message->inline_data)
		return shfi_sgl_gather(&message->source, message->offset, to,
				       length, mode);
	memcpy(to, message->inline_data + message->offset, length);
	return true;
}

/* Moves past @length bytes, which are whole MTUs and not all that is left. */
static inline void shfi_message_skip(struct shfi_message *message,
				     uint32_t length)
{
	struct shfi_packet *header = &message->header;

	header->psn = (header->psn + (length >> header->mtu_shift)) &
		      SHFI_PSN_MASK;
	header->length -= length;
	header->flags &= ~SHFI_FIRST;
	message->offset += length;
}

#endif
