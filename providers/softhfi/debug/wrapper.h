/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Faults and captures wrap a channel, by standing in for some of its operations. Each packet is
 * copied into a queue, where it may be lost, doubled, overtaken, damaged or delayed. The channel
 * then behaves like a cable: packets hold one MTU, and ACKs are packets too.
 */
#ifndef SHFI_DEBUG_WRAPPER_H
#define SHFI_DEBUG_WRAPPER_H

#include "../transport/flow.h"

struct shfi_debug_wrapper {
	struct shfi_channel_ops ops;
	const struct shfi_channel_ops *inner;
	unsigned int count;
	TAILQ_HEAD(shfi_held_packets, shfi_held_packet) packets;
	struct shfi_peer_buffer buffer;
	struct shfi_congestion congestion;
};

/*
 * For a new channel, which it wraps if the user has asked for faults or a capture. A channel that has no
 * cable of its own gives the @buffer_size of its peer, and gets a congestion window and a capture here.
 */
void shfi_debug_init(struct shfi_debug_wrapper *wrapper,
		     struct shfi_channel *channel, uint32_t buffer_size);

/* These need the channel locked. The first wraps one that is in use, for good. */
void shfi_debug_wrap(struct shfi_channel *channel);
/* Sends what is queued with no more delay. */
void shfi_debug_flush(struct shfi_channel *channel);
/* Loses the packets that are left. */
void shfi_debug_clear(struct shfi_debug_wrapper *wrapper);

/* capture.c. @qp is the one that sent or received the packet, or NULL. */
void shfi_capture(struct shfi_channel *channel, const struct shfi_qp *qp,
		  const struct shfi_packet *packet, bool was_received);

#endif
