/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Shows a lane's packets to the capture, as they would be on a cable. */
#ifndef SHFI_DEBUG_CAPTURE_H
#define SHFI_DEBUG_CAPTURE_H

#include "../shm/lane.h"

/* For a packet that @binding has sent or been sent. That may be NULL, if it is gone. */
void shfi_lane_capture(struct shfi_lane *lane,
		       const struct shfi_binding *binding,
		       const struct shfi_packet *packet, bool was_received);

#endif
