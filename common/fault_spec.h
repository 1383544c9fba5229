/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The faults that a user asks to have injected, and the parser for their text form. */
#ifndef SHFI_COMMON_FAULT_SPEC_H
#define SHFI_COMMON_FAULT_SPEC_H

#include <common/verbs.h>

#include "text.h"

#define SHFI_FAULT_VARIABLE "SOFTHFI_FAULT"
#define SHFI_FAULT_TEXT_SIZE 2048
#define SHFI_MOST_COUNTED_FAULTS 64

enum shfi_packet_fault {
	SHFI_DROP,
	SHFI_DUPLICATE,
	SHFI_REORDER,
	SHFI_CORRUPT,
	SHFI_PACKET_FAULTS,
	SHFI_DROP_CM = SHFI_PACKET_FAULTS,
	SHFI_CHANCES
};

/* What a fault can be counted in. */
enum shfi_counted_call {
	SHFI_CALL_OPEN_DEVICE,
	SHFI_CALL_ALLOC_PD,
	SHFI_CALL_REG_MR,
	SHFI_CALL_ALLOC_MW,
	SHFI_CALL_CREATE_CQ,
	SHFI_CALL_CREATE_SRQ,
	SHFI_CALL_CREATE_QP,
	SHFI_CALL_MODIFY_QP,
	SHFI_CALL_CREATE_AH,
	SHFI_CALL_ATTACH_MCAST,
	SHFI_SET_UP_CALLS,
	SHFI_SEND_REQUEST = SHFI_SET_UP_CALLS,
	SHFI_CALLS
};

/* Pseudo-statuses for a request that breaks its QP or the device. No completion carries them. */
#define SHFI_WC_BREAKS_QP 0xfe
#define SHFI_WC_BREAKS_DEVICE 0xff

struct shfi_counted_fault {
	uint64_t number; /* from 1 */
	uint8_t call;
	uint8_t outcome; /* an errno, or a request's status */
};

struct shfi_fault_spec {
	bool queues_packets,
		counts_requests; /* whether any of each kind is set */
	bool has_seed;
	uint64_t chances[SHFI_CHANCES]; /* in 2^32 */
	uint64_t delay; /* in nanoseconds */
	uint64_t seed;
	unsigned int counted_count;
	struct shfi_counted_fault counted[SHFI_MOST_COUNTED_FAULTS];
};

/* Parts add up. Returns false, with a @complaint that names the bad part and the accepted forms. */
bool shfi_parse_faults(const char *text, struct shfi_fault_spec *spec,
		       char complaint[SHFI_COMPLAINT_SIZE]);

#endif
