/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* This process's connection to softhfi-capture, which writes the capture file. */
#ifndef SHFI_DEBUG_TAP_H
#define SHFI_DEBUG_TAP_H

#include <common/capture_protocol.h>
#include <common/compiler.h>

/* Whether the user asked for a capture. Constant after shfi_tap_init(). */
extern bool shfi_tap_is_wanted;

void shfi_tap_init(void);
/* Returns false, and logs why, if a capture is wanted and could not be started. */
bool shfi_tap_is_sound(void);
/* Opens the CM tap, through which the module reports this process's CM messages from now on. */
void shfi_tap_management(int cmd_fd);

/* Returns once the packet is in the file, so that a crash loses none. */
void shfi_tap(struct shfi_record record, const void *packet, size_t size);

/* As shfi_tap(), for a RoCE packet with the addresses in @route and the IP identification @id. */
static inline void shfi_tap_udp(const struct shfi_ip_route *route, uint16_t id,
				bool was_received, const void *packet,
				size_t size)
{
	if (unlikely(shfi_tap_is_wanted))
		shfi_tap((struct shfi_record){ .route = *route,
					       .ip_id = id,
					       .framing = SHFI_FRAMED_ROCE,
					       .was_received = was_received,
					       .has_icrc = true },
			 packet, size);
}

#endif
