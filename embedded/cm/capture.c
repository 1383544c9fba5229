// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Shows a program's capture the messages that its ids send, and those that give them events. */
#include "../../fabric/udp.h"
#include "../../providers/softhfi/capture/protocol.h"
#include "cm.h"

void shfi_cm_capture(const struct shfi_cm_id *id,
		     const struct shfi_cm_letter *letter, bool was_received)
{
	struct shfi_record record = { .route = letter->route,
				      .framing = id->device->ifindex ?
							 SHFI_FRAMED_ROCE :
							 SHFI_FRAMED_LOCAL,
				      .slid = SHFI_LID_OF(id->device),
				      .dlid = SHFI_LID_OF(id->device),
				      .was_received = was_received };
	uint8_t packet[SHFI_MAD_PACKET_SIZE];
	struct shfi_mad mad;

	if (!id->channel || id->channel->capture_fd < 0)
		return;
	record.route.source_port = SHFI_ROCE_PORT;
	shfi_cm_wrap(letter, &mad);
	shfi_mad_lay_out(packet, &mad, 0);
	/* With no answer, as the service waits for nobody. */
	shfi_capture_send(id->channel->capture_fd, &record, packet,
			  sizeof(packet));
}
