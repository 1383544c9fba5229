/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Finds an endpoint's QP by its number. */
#ifndef SHFI_CARRIER_DIRECTORY_H
#define SHFI_CARRIER_DIRECTORY_H

#include <errno.h>
#include <rdma/softhfi-abi.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <common/compiler.h>

struct shfi_binding;
struct shfi_carrier;
struct shfi_xrc_srq;

struct shfi_directory_slot {
	/*
	 * A connected QP, guarded by the lock of @carrier. Packets from any other
	 * stop at that field, so never touch a QP that is being destroyed.
	 */
	struct shfi_carrier *carrier;
	struct shfi_binding *binding;
	/* These take packets from any carrier. Clearing one is followed by a quiesce. */
	struct shfi_binding *_Atomic datagram_qp;
	struct shfi_xrc_srq *_Atomic xrc_srq;
};

struct shfi_directory {
	struct shfi_directory_slot *_Atomic blocks[SHFI_QPN_BLOCKS];
};

static inline struct shfi_directory_slot *
shfi_directory_slot(struct shfi_directory *directory, uint32_t qpn)
{
	uint32_t block = qpn >> SHFI_QPN_BLOCK_BITS;
	struct shfi_directory_slot *slots;

	if (block >= SHFI_QPN_BLOCKS)
		return NULL;
	/* Acquire: pairs with shfi_directory_cover(). */
	slots = atomic_load_explicit(&directory->blocks[block],
				     memory_order_acquire);
	return slots ? &slots[qpn % SHFI_QPN_BLOCK_SIZE] : NULL;
}

/* Both take NULL. Acquire: each pairs with the store that makes its owner known. */
static inline struct shfi_binding *
shfi_directory_datagram_qp(struct shfi_directory_slot *slot)
{
	return slot ? atomic_load_explicit(&slot->datagram_qp,
					   memory_order_acquire) :
		      NULL;
}

static inline struct shfi_xrc_srq *
shfi_directory_xrc_srq(struct shfi_directory_slot *slot)
{
	return slot ? atomic_load_explicit(&slot->xrc_srq,
					   memory_order_acquire) :
		      NULL;
}

/* Makes sure that @qpn has a slot. One thread at a time. */
static inline int shfi_directory_cover(struct shfi_directory *directory,
				       uint32_t qpn)
{
	struct shfi_directory_slot *slots;

	if (shfi_directory_slot(directory, qpn))
		return 0;
	slots = calloc(SHFI_QPN_BLOCK_SIZE, sizeof(*slots));
	if (!slots)
		return ENOMEM;
	/* Release: shfi_directory_slot() sees empty slots. */
	atomic_store_explicit(&directory->blocks[qpn >> SHFI_QPN_BLOCK_BITS],
			      slots, memory_order_release);
	return 0;
}

static inline void shfi_directory_destroy(struct shfi_directory *directory)
{
	for (unsigned int block = 0; block < SHFI_QPN_BLOCKS; block++)
		free(directory->blocks[block]);
}

#endif
