// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A packet between two captured processes is seen twice, in either order. */
#include <libdeflate.h>

#include "capture.h"

#define SLOTS (1 << 18)
#define MANAGEMENT_QP 1

/* One that finds its slot taken pushes out a packet that only one end will ever report. */
static struct slot {
	uint64_t name;
	int surplus; /* of times sent over times received */
} slots[SLOTS];

/* What both ends know of a packet, and that tells it from others under way. */
static uint64_t name_of(const struct shfi_sighting *sighting)
{
	const struct shfi_bth *bth = (const struct shfi_bth *)sighting->packet;
	const struct shfi_record *record = &sighting->record;
	uint32_t rest = sighting->size;

	if (record->framing == SHFI_FRAMED_ROCE)
		rest = libdeflate_crc32(rest, record->route.destination,
					SHFI_GID_SIZE);
	if (SHFI_GET(bth->dest_qp) == MANAGEMENT_QP)
		rest = libdeflate_crc32(rest, bth,
					sighting->size - SHFI_ICRC_SIZE);
	return ((uint64_t)bth->opcode << 48 | SHFI_GET(bth->dest_qp) << 24 |
		SHFI_GET(bth->psn)) ^
	       (uint64_t)rest << 32;
}

bool shfi_is_echo(const struct shfi_sighting *sighting)
{
	uint64_t name = name_of(sighting);
	struct slot *slot =
		&slots[libdeflate_crc32(0, &name, sizeof(name)) % SLOTS];
	int step = sighting->record.was_received ? -1 : 1;
	bool is_echo;

	if (slot->name != name)
		*slot = (struct slot){ .name = name };
	is_echo = slot->surplus * step < 0;
	slot->surplus += step;
	return is_echo;
}
