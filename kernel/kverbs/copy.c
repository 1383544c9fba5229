// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The only code that touches a consumer's memory. It takes the addresses that mr.h describes. */
#include "mr.h"

/* Returns the pointer for an address, and cuts *@length down to what lies together there. */
static void *reach(const void *address, size_t *length)
{
	u64 word = (uintptr_t)address, offset = word & SHFI_PAGED_OFFSET,
	    within;
	const struct shfi_pages *pages;

	if ((word & SHFI_PAGED_MASK) != SHFI_PAGED)
		return (void *)address;
	pages = shfi_kernel_keys[FIELD_GET(SHFI_PAGED_INDEX, word) %
				 SHFI_OWN_KEY_SLOTS]
			.pages;
	if (WARN_ON_ONCE(!pages || offset >> pages->shift >= pages->count))
		return NULL;
	within = offset & (BIT_ULL(pages->shift) - 1);
	*length = min_t(u64, *length, BIT_ULL(pages->shift) - within);
	return (void *)(uintptr_t)(pages->addresses[offset >> pages->shift] +
				   within);
}

static bool copy(void *to, const void *from, size_t length)
{
	for (size_t done = 0, piece; done < length; done += piece) {
		const void *source;
		void *target;

		piece = length - done;
		target = reach(to + done, &piece);
		source = reach(from + done, &piece);
		if (!target || !source)
			return false;
		memcpy(target, source, piece);
	}
	return true;
}

bool shfi_copy(void *to, const void *from, size_t length,
	       enum shfi_copy_mode mode)
{
	size_t body = length - shfi_last_word_size((uintptr_t)to, length);

	if (mode != SHFI_COPY_END_LAST)
		return copy(to, from, length);
	if (!copy(to, from, body))
		return false;
	/* Pairs with the barrier of a consumer that watches the end of its buffer. */
	smp_wmb();
	return copy(to + body, from + body, length - body);
}

bool shfi_atomic(uint64_t *target, const uint64_t *compare, uint64_t operand,
		 uint64_t *found)
{
	atomic64_t *word = reach(target, &(size_t){ sizeof(*target) });

	if (word)
		*found = compare ? atomic64_cmpxchg(word, (s64)*compare,
						    (s64)operand) :
				   atomic64_fetch_add((s64)operand, word);
	return word;
}
