/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The codec between a packet and InfiniBand's transport headers, as RoCEv2 and captures have them. */
#ifndef SHFI_TRANSPORT_CODEC_H
#define SHFI_TRANSPORT_CODEC_H

#include <rdma/softhfi-ip.h>

#include "packet.h"

/* A congestion notification, of which the transport knows nothing. */
#define SHFI_OP_CNP SHFI_OPS

struct shfi_layout {
	uint8_t opcode;
	uint8_t payload_offset;
	uint16_t size; /* up to the end of the ICRC */
};

/* For a packet of one MTU at most. */
struct shfi_layout shfi_codec_lay_out(const struct shfi_header *header);
/* Writes all but the payload and the ICRC. */
void shfi_codec_encode(uint8_t *to, struct shfi_layout layout,
		       const struct shfi_header *header);
/*
 * Returns the counter for what is wrong with it, or zero. @size is enough for a
 * BTH and an ICRC. The packet's MTU is the least that its length allows.
 */
enum shfi_counter shfi_codec_decode(const uint8_t *from, size_t size,
				    struct shfi_packet *packet);

#endif
