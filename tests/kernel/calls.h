/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The calls of softhfi_consumer, a module for the guest by which a test uses the kernel's verbs. Each
 * open file has two PDs, a CQ, and an arena that mmap() shows and the local DMA key reaches.
 */
#ifndef SHFI_TESTS_KERNEL_CALLS_H
#define SHFI_TESTS_KERNEL_CALLS_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define CONSUMER_NAME "softhfi-consumer"
#define CONSUMER_ARENA_SIZE (1 << 20)
#define CONSUMER_DEPTH 64
#define CONSUMER_QPS 4
/* The last of each belongs to the second PD. */
#define CONSUMER_MRS 6
/* IB_WR_REG_MR */
#define CONSUMER_REG_MR 0x20

enum consumer_op {
	CONSUMER_OPEN,
	CONSUMER_CREATE_QP, /* of the type in @value, and gives its number there */
	CONSUMER_MODIFY_QP, /* to the state in @value */
	CONSUMER_TOUCH_QP, /* modifies it, with no attribute */
	CONSUMER_QUERY_QP, /* gives the state in @value */
	CONSUMER_MAP_MR, /* and gives it a new key, in @value */
	CONSUMER_LIMIT_SRQ, /* to @value */
	/* These may be made in any context. */
	CONSUMER_POST_SEND,
	CONSUMER_POST_RECV,
	CONSUMER_POLL,
	CONSUMER_ARM, /* with the flags in @value */
};

enum consumer_context {
	CONSUMER_IN_TASK,
	CONSUMER_WITH_INTERRUPTS_OFF,
	CONSUMER_IN_INTERRUPT,
	CONSUMER_IN_HANDLER, /* the call returns at once, and is made by the CQ's next event */
};

struct consumer_call {
	__u32 op, context;
	__u32 index; /* of the QP or the region */
	__u32 value;
	/* Given by every call: the CQ's events so far, and a bit for each asynchronous event. */
	__u32 cq_events, async_events;
	union {
		struct {
			char device[64];
			__u32 cq_size, has_srq;
			__u32 dma_lkey; /* given, as is the next */
			__aligned_u64 arena;
		} open;
		struct {
			__u32 dest_qpn, psn, qkey;
			__u16 dlid;
			__u8 sl, sgid_index;
			__u8 dgid[16]; /* or zeroes */
		} path;
		struct {
			__u32 offset, length;
			__u32 skips_pages; /* so that each is followed by the next but one */
		} map;
		struct {
			__aligned_u64 wr_id, address, remote_address,
				compare_add, swap;
			__u32 opcode, flags, length, lkey, rkey, imm;
			__u32 mr, access;
		} wr;
		struct {
			__aligned_u64 wr_id;
			__u32 status, opcode, length, flags, imm, qpn, src_qp;
		} wc;
	};
};

#define CONSUMER_CALL _IOWR('h', 1, struct consumer_call)

#endif
