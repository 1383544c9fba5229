// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "fault.h"

static struct shfi_faults none;
struct shfi_faults *_Atomic shfi_faults = &none;
atomic_bool shfi_queues_packets, shfi_watches_requests;

void shfi_faults_install(struct shfi_faults *faults)
{
	faults->former = shfi_faults;
	shfi_faults = faults;
	if (faults->spec.queues_packets)
		shfi_queues_packets = true;
	if (faults->spec.counts_requests)
		shfi_watches_requests = true;
}

void shfi_fault_rng_init(struct shfi_series_rng rng[2])
{
	static atomic_uint series;

	rng[0].series =
		atomic_fetch_add_explicit(&series, 2, memory_order_relaxed);
	rng[1].series = rng[0].series + 1;
}

unsigned int shfi_faults_next_packet(struct shfi_series_rng *rng)
{
	const struct shfi_fault_spec *spec = &shfi_faults->spec;
	uint64_t state = shfi_draw(rng, spec->seed);
	unsigned int faults = 0;

	for (int kind = 0; kind < SHFI_PACKET_FAULTS;
	     kind++, state = shfi_mix(state))
		if (state >> 32 < spec->chances[kind])
			faults |= 1U << kind;
	return faults;
}

SHFI_SIDE_PATH uint8_t shfi_faults_count(enum shfi_counted_call call)
{
	struct shfi_faults *faults = shfi_faults;
	const struct shfi_fault_spec *spec = &faults->spec;
	uint64_t number = spec->counted_count ? ++faults->counts[call] : 0;
	uint8_t outcome = 0;

	/* Of several for one request, the gravest has the greatest status. */
	for (unsigned int i = 0; i < spec->counted_count; i++)
		if (spec->counted[i].call == call &&
		    spec->counted[i].number == number)
			outcome = MAX(outcome, spec->counted[i].outcome);
	return outcome;
}
