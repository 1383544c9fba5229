/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The bytes that decide what an adversary does: a fuzzer's, or those of a seed. */
#ifndef SHFI_TESTS_TRUST_INPUT_H
#define SHFI_TESTS_TRUST_INPUT_H

#include "../verbs/pair.h"

struct input {
	const uint8_t *next;
	size_t left;
};

/* Zeroes follow the end. */
static inline uint64_t take(struct input *input, size_t size)
{
	uint64_t value = 0;

	for (; size && input->left; size--, input->left--)
		value = value << 8 | *input->next++;
	return value;
}

static inline unsigned int below(struct input *input, unsigned int limit)
{
	return take(input, limit > 256 ? 4 : 1) % limit;
}

/* Never at the end of the input. */
static inline bool one_in(struct input *input, unsigned int odds)
{
	return below(input, odds) == odds - 1;
}

#define ONE_OF(input, ...)                                    \
	({                                                    \
		uint64_t choices_[] = { __VA_ARGS__ };        \
                                                              \
		choices_[below(input, ARRAY_SIZE(choices_))]; \
	})

/* Mostly @right, but also just beside it, or anything. */
static inline uint64_t about(struct input *input, uint64_t right)
{
	switch (below(input, 16)) {
	case 13:
		return right + (int8_t)take(input, 1);
	case 14:
		return right ^ 1ULL << below(input, 64);
	case 15:
		return take(input, 8);
	default:
		return right;
	}
}

/* Now and then, changes a few of the bytes. */
static inline void garble(struct input *input, void *bytes, size_t size)
{
	for (int i = 0; i < 8 && one_in(input, i ? 2 : 8); i++) {
		size_t at = below(input, size);

		((uint8_t *)bytes)[at] = take(input, 1);
	}
}

/* It lasts until the next call. */
static inline struct input seeded_input(unsigned int seed)
{
	static uint8_t bytes[4096];

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = rand_r(&seed) >> 8;
	return (struct input){ bytes, sizeof(bytes) };
}

#endif
