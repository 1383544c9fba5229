/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Seeded choices, which a run can repeat. */
#ifndef SHFI_UTIL_RANDOM_H
#define SHFI_UTIL_RANDOM_H

#include <common/compiler.h>

/* A choice depends only on the seed, the series and the choice's position in that. */
struct shfi_series_rng {
	uint32_t series, drawn;
};

/* The finaliser of SplitMix64. */
static inline uint64_t shfi_mix(uint64_t value)
{
	value += 0x9e3779b97f4a7c15;
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

static inline uint64_t shfi_draw(struct shfi_series_rng *rng, uint64_t seed)
{
	return shfi_mix(shfi_mix(seed) ^
			((uint64_t)rng->series << 32 | rng->drawn++));
}

/* fault.c: one series for a QP's requests and one for its responses, in the order in which QPs are made. */
void shfi_fault_rng_init(struct shfi_series_rng rng[2]);

#endif
