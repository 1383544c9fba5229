// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A program that spins on the end of a WRITE then finds all of it. */
#include "../model.h"
#include "providers/softhfi/memory/copy.h"

static struct {
	uint64_t body;
	_Atomic uint64_t end;
} target;

static void set_up(void)
{
	target.body = 0;
	target.end = 0;
	MUST_NOT_RACE(target.body);
}

static void place(void)
{
	static const uint64_t payload[] = { 1, 1 };

	model_assert(shfi_copy_end_last_inline(
		(char *)&target, (const char *)payload, sizeof(payload)));
}

static void spin_on_end(void)
{
	if (atomic_load_explicit(&target.end, memory_order_acquire))
		model_assert(target.body);
}

SCENARIO(write_end_last, set_up, { place, spin_on_end },
	 .broken = { { "copy_end_last", STORE } });
