/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The grants that the peer has given us on a lane, whose lock guards this. */
#ifndef SHFI_DIRECT_PASSES_H
#define SHFI_DIRECT_PASSES_H

#include "grants.h"

/* Our checked copy of a grant. */
struct shfi_pass {
	uint32_t generation; /* zero: there is none */
	uint32_t slot;
	struct shfi_terms terms;
	/* With the module: the mapping, and in it what the grant covers. */
	struct shfi_window_status *window;
	size_t window_size;
	char *covered;
};

struct shfi_passes {
	struct shfi_peer *peer;
	struct shfi_board *peer_board;
	struct shfi_pass *held; /* SHFI_GRANTS of them, from the first on */
};

/* These return a pass whose grant held a moment ago, or NULL. */
struct shfi_pass *shfi_pass_in_slot(struct shfi_passes *passes,
				    unsigned int slot, uint32_t generation);
struct shfi_pass *shfi_find_pass(struct shfi_passes *passes, uint32_t qp_num,
				 uint32_t key, uint64_t iova);

static inline void *shfi_in_window(const struct shfi_pass *pass, uint64_t iova)
{
	return pass->covered + (iova - shfi_covered_start(&pass->terms));
}

/* Its window has failed. The owner is asked for another. */
void shfi_pass_lapse(struct shfi_passes *passes, struct shfi_pass *pass);

/* After any access through a window: whether it reached the owner's memory. */
static inline bool shfi_window_held(struct shfi_passes *passes,
				    struct shfi_pass *pass)
{
	/* It is this thread's own page fault that sets the flag. */
	atomic_signal_fence(memory_order_seq_cst);
	if (likely(!READ_ONCE(pass->window->spoiled)))
		return true;
	shfi_pass_lapse(passes, pass);
	return false;
}

/* Those that the peer's QP has given. A window that is mapped keeps the module loaded. */
void shfi_passes_drop_qp(struct shfi_passes *passes, uint32_t qp_num);

/* Touches nothing that others see. */
void shfi_passes_forget(struct shfi_passes *passes);

#endif
