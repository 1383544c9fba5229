// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Takes a stack at each post. Unwinding takes microseconds, and programs post from a few places. So
 * a stack is kept with the slots in which its return addresses lay, and is known again by those.
 */
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unwind.h>

#include "reporter.h"

#define BUCKETS 4096
/* Only the pages that are used take memory. Once it is full, new places have no stack. */
#define DEPOT_SIZE (256UL << 20)
#define MOST_FRAME_WORDS 4096

static const struct shfi_stack *_Atomic buckets[BUCKETS];
static char *_Atomic depot;
static atomic_size_t depot_used;

struct walk {
	uintptr_t below; /* the top of the last frame */
	struct shfi_stack *stack;
};

/* The slots lie in other functions' frames. */
#define READS_STACK __attribute__((no_sanitize("address", "thread")))

static READS_STACK const uintptr_t *find_slot(uintptr_t below, uintptr_t top,
					      uintptr_t address)
{
	const uintptr_t *slot = (const uintptr_t *)top;

	for (int words = 0; words < MOST_FRAME_WORDS && (uintptr_t)slot > below;
	     words++)
		if (*--slot == address)
			return slot;
	return NULL;
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context,
				     void *argument)
{
	uintptr_t top = _Unwind_GetCFA(context),
		  address = _Unwind_GetIP(context);
	struct walk *walk = argument;
	struct shfi_stack *stack = walk->stack;
	struct shfi_frame *frame = &stack->frames[stack->depth];

	if (!address)
		return _URC_END_OF_STACK;
	/* The unwinder begins with the frames of this file. */
	if (!stack->depth && top <= stack->base)
		return _URC_NO_REASON;
	*frame = (struct shfi_frame){ address,
				      find_slot(walk->below, top, address) };
	stack->is_recognisable &= !!frame->slot;
	stack->hash = (stack->hash ^ address) * 0x9e3779b97f4a7c15;
	walk->below = top;
	return ++stack->depth == SHFI_MOST_FRAMES ? _URC_END_OF_STACK :
						    _URC_NO_REASON;
}

/* From the inside out, so that each slot that is read lies in a frame that is known to be there. */
static READS_STACK bool is_current(const struct shfi_stack *stack)
{
	for (unsigned int i = 0; i < stack->depth; i++)
		if (*stack->frames[i].slot != stack->frames[i].address)
			return false;
	return true;
}

static const struct shfi_stack *keep(const struct shfi_stack *found,
				     const struct shfi_stack *_Atomic *bucket)
{
	size_t size = sizeof(*found) + found->depth * sizeof(*found->frames),
	       offset;
	struct shfi_stack *stack;

	for (const struct shfi_stack *known = *bucket; known;
	     known = known->next)
		if (known->hash == found->hash && known->base == found->base)
			return known;
	offset = atomic_fetch_add(&depot_used, size);
	if (!depot || offset + size > DEPOT_SIZE)
		return NULL;
	stack = memcpy(depot + offset, found, size);
	/* Sequentially consistent: pairs with each load of the bucket, for the frames. */
	while (!atomic_compare_exchange_weak(bucket, &stack->next, stack))
		;
	return stack;
}

static __attribute__((noinline)) const struct shfi_stack *
unwind(uintptr_t base, const struct shfi_stack *_Atomic *bucket)
{
	union {
		struct shfi_stack stack;
		char room[sizeof(struct shfi_stack) +
			  SHFI_MOST_FRAMES * sizeof(struct shfi_frame)];
	} found = { .stack = { .base = base, .is_recognisable = true } };

	_Unwind_Backtrace(add_frame, &(struct walk){ base, &found.stack });
	return keep(&found.stack, bucket);
}

__attribute__((noinline)) const struct shfi_stack *shfi_capture_stack(void)
{
	uintptr_t base = (uintptr_t)__builtin_frame_address(0);
	const struct shfi_stack *_Atomic *bucket =
		&buckets[(base / 16 ^ base >> 20 ^
			  (uintptr_t)__builtin_return_address(0)) %
			 BUCKETS];
	const struct shfi_stack *stack;

	for (stack = *bucket; stack; stack = stack->next)
		if (stack->base == base && stack->is_recognisable &&
		    is_current(stack))
			return stack;
	stack = unwind(base, bucket);
	/* This keeps the call from being a tail call, whose frame would lie above @base. */
	atomic_signal_fence(memory_order_seq_cst);
	return stack;
}

void shfi_stacks_init(void)
{
	void *memory = mmap(NULL, DEPOT_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	depot = memory == MAP_FAILED ? NULL : memory;
	/* The unwinder's first call may allocate, as may the loader on its behalf. */
	shfi_capture_stack();
}
