// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reports to a program's capture the CM messages that its ids send, or get events from. */
#include "../../fabric/udp.h"
#include "cm.h"
#include <common/capture_protocol.h>

void shfi_cm_capture(const struct shfi_cm_id *id, const struct shfi_cm_msg *msg,
		     bool was_received)
{
	struct shfi_captured_mad captured;
	struct shfi_mad mad;

	if (id->user->capture_fd < 0)
		return;
	shfi_cm_encode_mad(msg, &mad);
	shfi_mad_describe(&captured, id->device, &mad, was_received);
	/* No answer is asked for, because the service must never wait for another process. */
	shfi_capture_send(id->user->capture_fd, captured.record,
			  captured.packet, sizeof(captured.packet));
}
