/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A member's list of its objects, in memory that it shares with the service. The member only
 * writes it, and the service only reports from it, even while the member is stopped.
 */
#ifndef SHFI_EMBEDDED_LEDGER_H
#define SHFI_EMBEDDED_LEDGER_H

#include <stdint.h>

#define SHFI_MAX_HANDLES (1 << 22)

/* In an order in which they can be destroyed. */
enum shfi_kind {
	SHFI_KIND_NONE,
	SHFI_KIND_QP,
	SHFI_KIND_TARGET, /* one handle to an XRC target QP */
	SHFI_KIND_SRQ,
	SHFI_KIND_MW,
	SHFI_KIND_MR,
	SHFI_KIND_CQ,
	SHFI_KIND_XRCD,
	SHFI_KIND_PD,
	SHFI_KINDS
};

struct shfi_ledger_entry {
	uint8_t kind;
	uint8_t type; /* of a QP or an SRQ */
	uint16_t context;
	uint32_t pd; /* its handle, or zero */
	uint32_t users;
	uint32_t qpn;
	uint32_t endpoint, slot; /* of a QP */
	uint64_t size; /* of a region or a CQ */
};

struct shfi_ledger {
	uint32_t end; /* no handle is this high */
	struct shfi_ledger_entry entries[SHFI_MAX_HANDLES]; /* by handle */
};

#endif
