// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "fault.h"

#include <stdatomic.h>
#include <stdlib.h>

#include <common/log.h>

struct shfi_fault_spec shfi_faults;

static char complaint[SHFI_COMPLAINT_SIZE];
static bool sound;

void shfi_faults_init(bool queue_anyway)
{
	sound = shfi_parse_faults(secure_getenv(SHFI_FAULT_VARIABLE) ?: "",
				  &shfi_faults, complaint);
	shfi_faults.queues_packets |= queue_anyway;
}

bool shfi_faults_are_sound(void)
{
	if (!sound)
		shfi_error(SHFI_FAULT_VARIABLE ": %s", complaint);
	return sound;
}

void shfi_fault_rng_init(struct shfi_fault_rng rng[2])
{
	static atomic_uint series;

	rng[0].series = atomic_fetch_add(&series, 2);
	rng[1].series = rng[0].series + 1;
}

/* The finaliser of SplitMix64. */
static uint64_t mix(uint64_t value)
{
	value += 0x9e3779b97f4a7c15;
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

unsigned int shfi_fault_rng_draw(struct shfi_fault_rng *rng)
{
	uint64_t state = mix(shfi_faults.seed) ^
			 ((uint64_t)rng->series << 32 | rng->drawn++);
	unsigned int faults = 0;

	for (int kind = 0; kind < SHFI_PACKET_FAULTS; kind++) {
		state = mix(state);
		if (state >> 32 < shfi_faults.chances[kind])
			faults |= 1U << kind;
	}
	return faults;
}

SHFI_COLD uint8_t shfi_faults_next_request(void)
{
	static _Atomic uint64_t posted;
	uint64_t number = ++posted;

	if (number == shfi_faults.requests[SHFI_FAIL_DEVICE])
		return SHFI_WC_BREAKS_DEVICE;
	if (number == shfi_faults.requests[SHFI_FAIL_QP])
		return SHFI_WC_BREAKS_QP;
	return number == shfi_faults.requests[SHFI_FAIL_REQUEST] ?
		       shfi_faults.status :
		       0;
}
