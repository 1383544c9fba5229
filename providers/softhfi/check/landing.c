// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The worst case lands a WRITE in pieces: most of it, then after a gap a few bytes that were withheld, and last its end. */
#include <unistd.h>

#include "watch.h"

#define PAUSE_US 50

static int pause_briefly(struct shfi_channel *channel, const uint64_t *unused)
{
	SHFI_UNCANCELLED(usleep(PAUSE_US));
	return 0;
}

/* Lands the first @length bytes of a packet that is at @offset of its message, but for those to withhold. */
static bool land_body(struct shfi_withheld *withheld, char *target,
		      const char *payload, uint32_t offset, uint32_t length)
{
	uint32_t start = MIN(MAX(withheld->start, offset) - offset, length);
	uint32_t end =
		MIN(MAX(withheld->start + withheld->length, offset) - offset,
		    length);

	if (start < end)
		memcpy(withheld->bytes + (offset + start - withheld->start),
		       payload + start, end - start);
	return shfi_copy(target, payload, start, SHFI_COPY_PLAIN) &&
	       shfi_copy(target + end, payload + end, length - end,
			 SHFI_COPY_PLAIN);
}

static bool land_rest(struct shfi_qp *qp, char *target, const char *payload,
		      uint32_t tail)
{
	const struct shfi_withheld *withheld = &qp->watched->withheld;
	void *start = shfi_key_translate(&qp->domain, qp->resp.rkey,
					 qp->resp.va + withheld->start,
					 withheld->length,
					 IBV_ACCESS_REMOTE_WRITE);

	return start &&
	       shfi_copy(start, withheld->bytes, withheld->length,
			 SHFI_COPY_PLAIN) &&
	       shfi_copy(target, payload, tail, SHFI_COPY_END_LAST);
}

/* During the gap the last packet stays in its channel, and comes here again and again. */
enum shfi_landing shfi_land(struct shfi_qp *qp,
			    const struct shfi_packet *packet, char *target)
{
	struct shfi_withheld *withheld = &qp->watched->withheld;
	const struct shfi_header *header = &packet->header;
	bool is_last = header->flags & SHFI_LAST;
	uint32_t tail = is_last ? MIN(header->length, sizeof(uint64_t)) : 0,
		 body = header->length - tail;
	const char *payload = packet->payload;
	uint64_t now = shfi_now();

	if ((header->flags & SHFI_FIRST) &&
	    (!withheld->until || withheld->total != qp->resp.total))
		shfi_choose_withheld(qp->watched, qp->resp.total);
	if (!withheld->total)
		return shfi_copy(target, payload, header->length,
				 is_last ? SHFI_COPY_END_LAST :
					   SHFI_COPY_PLAIN) ?
			       SHFI_LANDED :
			       SHFI_NOT_LANDED;
	if (!land_body(withheld, target, payload, qp->resp.offset, body))
		return SHFI_NOT_LANDED;
	if (!is_last)
		return SHFI_LANDED;
	withheld->until = withheld->until ?: now + withheld->gap;
	if (now < withheld->until) {
		/* Its argument keeps the call from being taken for the last one. */
		shfi_channel_call(
			qp->channel,
			(struct shfi_blocking_call){
				pause_briefly,
				{ qp->channel->rx->last_call.arguments[0] +
				  1 } });
		return SHFI_LANDING;
	}
	withheld->until = 0;
	return land_rest(qp, target + body, payload + body, tail) ?
		       SHFI_LANDED :
		       SHFI_NOT_LANDED;
}
