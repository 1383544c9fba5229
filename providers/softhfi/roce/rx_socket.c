// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads UDP datagrams, each of which may hold many packets, and gives the packets that are sound. */

#include "../debug/tap.h"
#include "../transport/codec.h"
#include "roce.h"

/* What the kernel adds to each datagram in a socket's buffer. */
#define DATAGRAM_OVERHEAD 1024

/* Returns the counter for what is wrong with a packet, or zero. */
static enum shfi_counter examine(struct shfi_rx_socket *rx,
				 const uint8_t *bytes, size_t size,
				 uint16_t place)
{
	int id;

	if (unlikely(size < SHFI_BTH_SIZE + SHFI_ICRC_SIZE))
		return SHFI_COUNT_UDP_MALFORMED;
	id = shfi_icrc_check(&rx->memo, &rx->route, bytes, size, place);
	shfi_tap_udp(&rx->route, MAX(id, 0), true, bytes, size);
	if (unlikely(id < 0))
		return SHFI_COUNT_UDP_CORRUPT;
	rx->id = id;
	rx->size = size;
	return shfi_codec_decode(bytes, size, &rx->packet);
}

static void begin_datagram(struct shfi_rx_socket *rx, uint32_t size)
{
	struct shfi_udp_control *control = &rx->controls[rx->index];

	control->control_size = rx->messages[rx->index].msg_hdr.msg_controllen;
	rx->segment = shfi_cmsg_read(control, &rx->route) ?: MAX(size, 1U);
	rx->charge += 2 * size + DATAGRAM_OVERHEAD;
	shfi_count(rx->channel, SHFI_COUNT_UDP_RX_BYTES, size);
}

bool shfi_rx_socket_next(struct shfi_rx_socket *rx)
{
	for (rx->has_packet = false;
	     !rx->has_packet && rx->index < rx->count;) {
		uint32_t size = rx->messages[rx->index].msg_len;
		enum shfi_counter fault;

		if (!rx->at)
			begin_datagram(rx, size);
		fault = examine(rx, rx->buffers[rx->index] + rx->at,
				MIN(rx->segment, size - rx->at),
				rx->at / rx->segment);
		shfi_count(rx->channel, SHFI_COUNT_UDP_RX_PACKETS, 1);
		if (unlikely(fault))
			shfi_count(rx->channel, fault, 1);
		rx->has_packet = !fault;
		rx->at += rx->segment;
		if (rx->at >= size) {
			rx->at = 0;
			rx->index++;
		}
	}
	return rx->has_packet;
}
