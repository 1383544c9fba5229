// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Tells AddressSanitizer or valgrind which bytes are the device's, so that they catch the guilty access itself. */
#include <libdeflate.h>
#include <valgrind/memcheck.h>

#include "../tid/peer.h"
#include "watch.h"

#define OF_ASAN __attribute__((weak, visibility("default")))

OF_ASAN void __asan_poison_memory_region(const volatile void *start,
					 size_t length);
OF_ASAN void __asan_unpoison_memory_region(const volatile void *start,
					   size_t length);
OF_ASAN void *__asan_region_is_poisoned(void *start, size_t length);

static atomic_bool has_poisoned;

bool shfi_poison(void *start, size_t length)
{
	/* Without /proc, the device could not get past the poison. */
	if ((!__asan_poison_memory_region && !RUNNING_ON_VALGRIND) ||
	    !shfi_is_dumpable())
		return false;
	/* Taking the poison away again would hide the program's fault. */
	if (__asan_region_is_poisoned &&
	    __asan_region_is_poisoned(start, length))
		return false;
	has_poisoned = true;
	if (__asan_poison_memory_region)
		__asan_poison_memory_region(start, length);
	VALGRIND_MAKE_MEM_NOACCESS(start, length);
	return true;
}

void shfi_unpoison(void *start, size_t length)
{
	if (__asan_unpoison_memory_region)
		__asan_unpoison_memory_region(start, length);
	VALGRIND_MAKE_MEM_DEFINED(start, length);
}

void shfi_mark_undefined(void *start, size_t length)
{
	VALGRIND_MAKE_MEM_UNDEFINED(start, length);
}

/* Neither tool sees what the kernel copies, as neither sees an adapter's DMA. */
void *shfi_past_poison(void *address)
{
	return has_poisoned ? shfi_forced(address) : address;
}

static bool sum(const void *start, size_t length, uint32_t *checksum)
{
	SHFI_RETURN_GUARDED(*checksum = libdeflate_crc32(0, start, length));
}

bool shfi_checksum(const void *start, size_t length, uint32_t *checksum)
{
	bool is_read;

	VALGRIND_DISABLE_ERROR_REPORTING;
	is_read = sum(start, length, checksum);
	VALGRIND_MAKE_MEM_DEFINED(checksum, sizeof(*checksum));
	VALGRIND_ENABLE_ERROR_REPORTING;
	return is_read;
}
