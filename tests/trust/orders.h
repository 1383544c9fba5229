/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Set-up commands in any order, which mostly name objects that earlier ones have made. */
#ifndef SHFI_TESTS_TRUST_ORDERS_H
#define SHFI_TESTS_TRUST_ORDERS_H

#include "../../embedded/protocol.h"
#include "input.h"

enum kind {
	PD,
	CQ,
	MR,
	MW,
	QP,
	SRQ,
	XRCD,
	ENDPOINT,
	QPN,
	LINK,
	TOKEN,
	KINDS
};

#define ORDERS_BUFFER_SIZE (64 * KIB)

struct orders {
	uint64_t known[KINDS][4];
	unsigned int learnt[KINDS];
	uintptr_t buffer; /* for regions */
	int channel; /* a completion channel, or -1 */
};

struct order {
	struct shfi_request request;
	uint16_t in_size, driver_size;
	uint64_t token; /* of a window to close */
};

struct order next_order(struct orders *orders, struct input *input);
/* Of one that succeeded. */
void learn(struct orders *orders, const struct shfi_request *request,
	   const struct shfi_reply *reply);
void remember(struct orders *orders, enum kind kind, uint64_t value);
uint64_t recall(struct orders *orders, struct input *input, enum kind kind);

#endif
