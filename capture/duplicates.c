// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A packet between two captured processes is reported twice, in either order. Keep the first. */
#include <libdeflate.h>

#include "capture.h"

#define SLOTS (1 << 18)
#define MANAGEMENT_QP 1

/* A packet whose slot is taken evicts the occupant, presumed to be reported by one end only. */
static struct slot {
	uint64_t fingerprint;
	int surplus; /* times sent, less times received */
} slots[SLOTS];

/* Hashes the fields that both ends know, and that tell a packet from others in flight. */
static uint64_t fingerprint_of(const struct shfi_captured_packet *captured)
{
	const struct shfi_bth *bth = (const struct shfi_bth *)captured->packet;
	const struct shfi_record *record = &captured->record;
	uint32_t rest = captured->size;

	if (record->framing == SHFI_FRAMED_ROCE)
		rest = libdeflate_crc32(rest, record->route.destination,
					SHFI_GID_SIZE);
	if (SHFI_GET(bth->dest_qp) == MANAGEMENT_QP)
		rest = libdeflate_crc32(rest, bth,
					captured->size - SHFI_ICRC_SIZE);
	return ((uint64_t)bth->opcode << 48 | SHFI_GET(bth->dest_qp) << 24 |
		SHFI_GET(bth->psn)) ^
	       (uint64_t)rest << 32;
}

bool shfi_is_duplicate(const struct shfi_captured_packet *captured)
{
	uint64_t fingerprint = fingerprint_of(captured);
	struct slot *slot =
		&slots[libdeflate_crc32(0, &fingerprint, sizeof(fingerprint)) %
		       SLOTS];
	int step = captured->record.was_received ? -1 : 1;
	bool is_duplicate;

	if (slot->fingerprint != fingerprint)
		*slot = (struct slot){ .fingerprint = fingerprint };
	is_duplicate = slot->surplus * step < 0;
	slot->surplus += step;
	return is_duplicate;
}
