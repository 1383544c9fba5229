/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Finds an endpoint's QP by its number. */
#ifndef SHFI_TRANSPORT_QP_TABLE_H
#define SHFI_TRANSPORT_QP_TABLE_H

#include <errno.h>
#include <rdma/softhfi-abi.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <common/compiler.h>

struct shfi_binding;
struct shfi_carrier;
struct shfi_xrc_srq;

struct shfi_qp_slot {
	/*
	 * A connected QP, guarded by the lock of @carrier. Packets from any other
	 * stop at that field, so never touch a QP that is being destroyed.
	 */
	struct shfi_carrier *carrier;
	struct shfi_binding *binding;
	/* These take packets from any carrier. Clearing one is followed by a quiesce. */
	struct shfi_binding *_Atomic ud_qp;
	struct shfi_xrc_srq *_Atomic xrc_srq;
};

struct shfi_qp_table {
	struct shfi_qp_slot *_Atomic blocks[SHFI_QPN_BLOCKS];
};

static inline struct shfi_qp_slot *shfi_qp_slot(struct shfi_qp_table *directory,
						uint32_t qpn)
{
	uint32_t block = qpn >> SHFI_QPN_BLOCK_BITS;
	struct shfi_qp_slot *slots;

	if (block >= SHFI_QPN_BLOCKS)
		return NULL;
	/* Acquire: pairs with shfi_directory_cover(). */
	slots = atomic_load_explicit(&directory->blocks[block],
				     memory_order_acquire);
	return slots ? &slots[qpn % SHFI_QPN_BLOCK_SIZE] : NULL;
}

/* Both take NULL. Acquire: each pairs with the store that makes its owner known. */
static inline struct shfi_binding *shfi_slot_ud_qp(struct shfi_qp_slot *slot)
{
	return slot ? atomic_load_explicit(&slot->ud_qp, memory_order_acquire) :
		      NULL;
}

static inline struct shfi_xrc_srq *shfi_slot_xrc_srq(struct shfi_qp_slot *slot)
{
	return slot ? atomic_load_explicit(&slot->xrc_srq,
					   memory_order_acquire) :
		      NULL;
}

/* Makes sure that @qpn has a slot. One thread at a time. */
static inline int shfi_qp_table_cover(struct shfi_qp_table *directory,
				      uint32_t qpn)
{
	struct shfi_qp_slot *slots;

	if (shfi_qp_slot(directory, qpn))
		return 0;
	slots = calloc(SHFI_QPN_BLOCK_SIZE, sizeof(*slots));
	if (!slots)
		return ENOMEM;
	/* Release: shfi_directory_slot() sees empty slots. */
	atomic_store_explicit(&directory->blocks[qpn >> SHFI_QPN_BLOCK_BITS],
			      slots, memory_order_release);
	return 0;
}

static inline void shfi_qp_table_destroy(struct shfi_qp_table *directory)
{
	for (unsigned int block = 0; block < SHFI_QPN_BLOCKS; block++)
		free(directory->blocks[block]);
}

#endif
