/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Fault injection: chooses which packets and requests of this process get the requested faults. */
#ifndef SHFI_DEBUG_FAULT_H
#define SHFI_DEBUG_FAULT_H

#include <common/fault_spec.h>

/* The requested faults. Constant once a device is open. */
extern struct shfi_fault_spec shfi_faults;

/* Pseudo-statuses for a request that breaks its QP or the device. No completion carries them. */
#define SHFI_WC_BREAKS_QP 0xfe
#define SHFI_WC_BREAKS_DEVICE 0xff

/*
 * The random generator for one series of packets. A packet's faults depend only on the seed, the
 * series and the packet's position in it, so a run can be repeated.
 */
struct shfi_fault_rng {
	uint32_t series, drawn;
};

/* First, and once. With @queue_anyway, packets take the fault queue even if no fault is set. */
void shfi_faults_init(bool queue_anyway);
/* Returns false, and logs why, if the fault specification could not be parsed. */
bool shfi_faults_are_sound(void);

/*
 * Sets up one generator for a QP's requests and one for its responses. Series are numbered in the
 * order in which the QPs are created.
 */
void shfi_fault_rng_init(struct shfi_fault_rng rng[2]);
/* Returns a bit for each kind of fault to inject into the next packet. */
unsigned int shfi_fault_rng_draw(struct shfi_fault_rng *rng);

/* Counts a send request. Returns the status that it is to fail with, or zero. */
uint8_t shfi_faults_next_request(void);

#endif
