/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Finds an endpoint's QP, or its XRC SRQ, by the number that a packet names. */
#ifndef SHFI_TRANSPORT_QP_TABLE_H
#define SHFI_TRANSPORT_QP_TABLE_H

#include <common/compiler.h>
#include <rdma/softhfi-abi.h>

struct shfi_qp_slot {
	/*
	 * A connected QP, guarded by the lock of @channel. A packet from any other channel stops
	 * at that field, and so never touches a QP that is being destroyed.
	 */
	struct shfi_channel *channel;
	struct shfi_qp *qp;

	/* Sequentially consistent. They take any channel's packets, so clearing one needs a quiesce. */
	struct shfi_qp *_Atomic ud_qp;
	struct shfi_xrc_srq *_Atomic xrc_srq;
};

/* A block of slots is allocated when the first QP with one of its numbers is created. */
struct shfi_qp_table {
	struct shfi_qp_slot *_Atomic blocks[SHFI_QPN_BLOCKS];
};

static inline struct shfi_qp_slot *shfi_find_slot(struct shfi_qp_table *table,
						  uint32_t qpn)
{
	uint32_t block = qpn >> SHFI_QPN_BLOCK_BITS;
	struct shfi_qp_slot *slots;

	if (block >= SHFI_QPN_BLOCKS)
		return NULL;
	/* Acquire: pairs with shfi_endpoint_add_qp(). */
	slots = atomic_load_explicit(&table->blocks[block],
				     memory_order_acquire);
	return slots ? &slots[qpn % SHFI_QPN_BLOCK_SIZE] : NULL;
}

/* It takes a NULL @slot, and needs the lock of @channel. */
static inline struct shfi_qp *shfi_slot_qp(struct shfi_qp_slot *slot,
					   const struct shfi_channel *channel)
{
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): Linux's READ_ONCE sizes a pointer */
	return slot && READ_ONCE(slot->channel) == channel ? slot->qp : NULL;
}

#endif
