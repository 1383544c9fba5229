/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The header of each captured packet, whether a provider or a back end reports it. */
#ifndef SHFI_CAPTURE_H
#define SHFI_CAPTURE_H

#include <rdma/softhfi-ip.h>

enum shfi_framing {
	SHFI_FRAMED_LOCAL,
	SHFI_FRAMED_GLOBAL, /* InfiniBand, with a GRH */
	SHFI_FRAMED_ROCE,
};

struct shfi_record {
	__aligned_u64 time; /* in nanoseconds, by CLOCK_REALTIME */
	/* Unused if the packet has only local (LID) addresses. */
	struct shfi_ip_route route;
	__u32 flow_label;
	__u16 slid, dlid;
	__u16 ip_id;
	__u8 sl;
	__u8 framing;
	__u8 was_received;
	__u8 wants_answer;
	__u8 has_icrc; /* if zero, the packet has only room for an ICRC */
	__u8 reserved;
};

_Static_assert(sizeof(struct shfi_record) == 64,
	       "the layout of a record changed");

#endif
