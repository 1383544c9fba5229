// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The heap, the clock and the random numbers that the fabric's code asks for, in the service and in the preload. */
#include <stdlib.h>
#include <sys/random.h>

#include "../fabric/platform.h"
#include <common/clock.h>

void *shfi_zalloc(size_t size)
{
	return calloc(1, size);
}

void shfi_free(void *memory)
{
	free(memory);
}

__u32 shfi_random(void)
{
	__u32 number = 0;

	getrandom(&number, sizeof(number), 0);
	return number;
}

__u64 shfi_monotonic_ns(void)
{
	return shfi_now();
}
