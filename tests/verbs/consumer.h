/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The kernel as one end of a connection, by way of the module in tests/kernel. */
#ifndef SHFI_TESTS_VERBS_CONSUMER_H
#define SHFI_TESTS_VERBS_CONSUMER_H

#include "../kernel/calls.h"
#include "end.h"

/* Where the kernel's values differ from libibverbs'. */
#define KERNEL_WC_WITH_INV 4
#define ARM_SOLICITED 1
#define ARM_ANY 2
#define REPORT_MISSED 4

struct consumer {
	int fd;
	uint8_t *arena;
	uint64_t address; /* of the arena, in the kernel */
	uint32_t dma_lkey;
	enum consumer_context context; /* of the calls that may have any */
	struct remote peer;
	struct consumer_call last;
};

void open_consumer(struct consumer *consumer, uint32_t cq_size, bool has_srq);
void close_consumer(struct consumer *consumer);
/* Returns the verb's result, and leaves the answer in @last. */
int call_kernel(struct consumer *consumer, struct consumer_call call);

uint32_t create_kernel_qp(struct consumer *consumer, uint32_t index,
			  enum ibv_qp_type type);
/* With the path, the peer and the PSN of @attr. */
void move_kernel_qp(struct consumer *consumer, uint32_t index,
		    const struct ibv_qp_attr *attr, enum ibv_qp_state state);
/* From any state. */
void connect_kernel_qp(struct consumer *consumer, uint32_t index,
		       const struct ibv_qp_attr *attr);
enum ibv_qp_state state_of_kernel_qp(struct consumer *consumer, uint32_t index);

/* For the first QP: signalled, by the local DMA key, with the same offset at both ends and that as its wr_id. */
struct consumer_call kernel_request(const struct consumer *consumer,
				    uint32_t opcode, size_t offset,
				    size_t length);
/* Maps the region, and returns the request that registers it. Its key is in @wr.rkey. */
struct consumer_call kernel_registration(struct consumer *consumer, uint32_t mr,
					 size_t offset, size_t length,
					 bool skips_pages, int access);
void post_in_kernel(struct consumer *consumer, struct consumer_call request);
int try_recv_in_kernel(struct consumer *consumer, uint32_t index, size_t offset,
		       size_t length);
bool poll_kernel(struct consumer *consumer);
/* Waits for a completion, and leaves it in @last.wc. */
void expect_in_kernel(struct consumer *consumer, enum ibv_wc_status status);

#endif
