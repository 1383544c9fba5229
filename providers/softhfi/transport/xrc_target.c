// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* XRC target QPs, in the memory that the processes of their domain share. */
#include "xrc.h"

void shfi_target_lock(struct shfi_target *target)
{
	if (pthread_mutex_lock(&target->mutex) == EOWNERDEAD)
		pthread_mutex_consistent(&target->mutex);
}

void shfi_target_unlock(struct shfi_target *target)
{
	pthread_mutex_unlock(&target->mutex);
}

/* Where @qpn is or would be, or NULL if the domain has no such block of numbers. */
static struct shfi_target *slot_of(struct shfi_xrcd_memory *domain,
				   uint32_t qpn)
{
	for (size_t run = 0; run < ARRAY_SIZE(domain->blocks); run++) {
		size_t slot =
			run * SHFI_QPN_BLOCK_SIZE + qpn % SHFI_QPN_BLOCK_SIZE;
		uint32_t block = READ_ONCE(domain->blocks[run]);

		if (block && block == qpn >> SHFI_QPN_BLOCK_BITS)
			return (struct shfi_target *)&domain->slots[slot];
	}
	return NULL;
}

struct shfi_target *shfi_target_create(struct shfi_xrcd_memory *domain,
				       uint32_t qpn)
{
	struct shfi_target *target = slot_of(domain, qpn);
	pthread_mutexattr_t shared;

	if (!target)
		return NULL;

	/* Responders for the slot's last QP may still take it. */
	if (!target->has_mutex) {
		pthread_mutexattr_init(&shared);
		pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
		pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
		pthread_mutexattr_settype(&shared, PTHREAD_MUTEX_RECURSIVE);
		pthread_mutex_init(&target->mutex, &shared);
		target->has_mutex = true;
	}
	shfi_target_lock(target);
	target->status = (struct shfi_qp_status){};
	target->attr = (struct ibv_qp_attr){};
	target->established = false;
	/* The slot's last QP had the same number. */
	target->was_reset = target->generation;
	WRITE_ONCE(target->generation, target->generation + 1);
	shfi_target_unlock(target);

	/* Release: shfi_target_find() sees a mutex that is ready. */
	__atomic_store_n(&target->qpn, qpn, __ATOMIC_RELEASE);
	return target;
}

struct shfi_target *shfi_target_find(struct shfi_xrcd_memory *domain,
				     uint32_t qpn)
{
	struct shfi_target *target = slot_of(domain, qpn);

	/* Acquire: pairs with shfi_target_create(). */
	if (target && __atomic_load_n(&target->qpn, __ATOMIC_ACQUIRE) == qpn)
		return target;
	return NULL;
}
