/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Which packets and requests of this process meet the faults that were asked for. */
#ifndef SHFI_DEBUG_FAULT_H
#define SHFI_DEBUG_FAULT_H

#include <common/fault_spec.h>

/* It never changes once a device is open. */
extern struct shfi_fault_spec shfi_faults;

/* Statuses of a request, for the breakdowns that no completion reports. */
#define SHFI_WC_BREAKS_QP 0xfe
#define SHFI_WC_BREAKS_DEVICE 0xff

/* One series of packets. What befalls each follows from the seed and its place alone. */
struct shfi_fault_rng {
	uint32_t series, drawn;
};

/* Once, before any of the rest. */
/* With @queue_anyway, packets go one MTU at a time even if none is to be spoiled. */
void shfi_faults_init(bool queue_anyway);
/* Returns false, having said why, if the faults asked for could not be read. */
bool shfi_faults_are_sound(void);

/* For a QP's requests and its responses. QPs are told apart by the order of their making. */
void shfi_fault_rng_init(struct shfi_fault_rng rng[2]);
/* Returns a bit for each mishap of the next packet. */
unsigned int shfi_fault_rng_draw(struct shfi_fault_rng *rng);

/* Counts a send request. Returns the status that it is to fail with, or zero. */
uint8_t shfi_faults_next_request(void);

#endif
