/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The faults that a user asks to have injected, and the parser for their text form. */
#ifndef SHFI_COMMON_FAULT_SPEC_H
#define SHFI_COMMON_FAULT_SPEC_H

#include <infiniband/verbs.h>

#include "compiler.h"

#define SHFI_FAULT_VARIABLE "SOFTHFI_FAULT"

enum shfi_packet_fault {
	SHFI_DROP,
	SHFI_DUPLICATE,
	SHFI_REORDER,
	SHFI_CORRUPT,
	SHFI_PACKET_FAULTS
};

enum shfi_request_fault {
	SHFI_FAIL_REQUEST,
	SHFI_FAIL_QP,
	SHFI_FAIL_DEVICE,
	SHFI_REQUEST_FAULTS
};

struct shfi_fault_spec {
	bool queues_packets,
		counts_requests; /* whether any of each kind is set */
	uint64_t chances[SHFI_PACKET_FAULTS]; /* in 2^32 */
	uint64_t delay; /* in nanoseconds */
	uint64_t seed;
	/* The request, counted from 1, at which each fault is injected; or zero. */
	uint64_t requests[SHFI_REQUEST_FAULTS];
	enum ibv_wc_status status;
};

#define SHFI_COMPLAINT_SIZE 400

/* Returns false, with a @complaint that names the bad part and the accepted forms. */
bool shfi_parse_faults(const char *text, struct shfi_fault_spec *spec,
		       char complaint[SHFI_COMPLAINT_SIZE]);

#endif
