/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Send DMA: each lane's engine turns descriptors into packets. It is run for a
 * slice at a time by whichever thread holds the lane's lock.
 */
#ifndef SHFI_LINK_SDMA_H
#define SHFI_LINK_SDMA_H

#include "../shm/pio.h"

#define SHFI_SDMA_DESCRIPTORS 32

struct shfi_sdma_descriptor {
	struct shfi_message message; /* header template and gather list */
	uint32_t fragment_size;
	uint32_t completion;
};

enum shfi_sdma_state {
	SHFI_SDMA_FREE,
	SHFI_SDMA_QUEUED,
	SHFI_SDMA_COMPLETE,
	SHFI_SDMA_ERROR, /* its payload could not be read */
};

struct shfi_sdma_completion {
	struct shfi_qp *owner;
	enum shfi_role role;
	enum shfi_sdma_state state;
};

/* Mapped from the back end, and never shown to a peer. */
struct shfi_sdma_rings {
	struct shfi_sdma_descriptor descriptors[SHFI_SDMA_DESCRIPTORS];
	struct shfi_sdma_completion completions[SHFI_SDMA_DESCRIPTORS];
};

_Static_assert(sizeof(struct shfi_sdma_rings) <= SHFI_SDMA_RINGS_SIZE,
	       "the SDMA rings outgrew their memory");

struct shfi_sdma {
	struct shfi_sdma_rings *rings;
	uint32_t head, tail; /* of the descriptor ring; they run freely */
	/* A bit for each completion. */
	uint32_t taken;
	uint32_t finished;
	bool parked; /* the last run ended for want of credit */
};

/* Returns false if the rings are full. */
bool shfi_sdma_submit(struct shfi_sdma *sdma, struct shfi_qp *qp,
		      const struct shfi_message *message);

/* Sends about @budget bytes at most, and returns how many it sent. */
uint32_t shfi_sdma_run(struct shfi_sdma *sdma, struct shfi_pio *pio,
		       struct shfi_tid *direct, uint32_t budget);

/* Takes the completion of a finished descriptor, if there is one. */
bool shfi_sdma_reap(struct shfi_sdma *sdma,
		    struct shfi_sdma_completion *completion);

/* Withdraws a descriptor, finished or not. It yields no completion. */
void shfi_sdma_cancel(struct shfi_sdma *sdma, const struct shfi_qp *qp,
		      enum shfi_role role);

static inline bool shfi_sdma_idle(const struct shfi_sdma *sdma)
{
	return sdma->head == sdma->tail;
}

#endif
