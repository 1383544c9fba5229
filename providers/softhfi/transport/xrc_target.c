// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* XRC target QPs, in the memory that the processes of their domain share. */
#include "xrc.h"

/* Enough to outlast another responder's last steps, after the ACK that brought this request. */
#define LOCK_ATTEMPTS 1024

/* @result is that of taking the mutex. A responder that fails may not have been able to take it. */
static bool finish_locking(struct shfi_xrc_target *target, int result)
{
	if (result == EOWNERDEAD)
		pthread_mutex_consistent(&target->mutex);
	else if (result)
		return false;
	if (READ_ONCE(target->failed_generation) == target->generation)
		target->status.state = IBV_QPS_ERR;
	return true;
}

void shfi_target_lock(struct shfi_xrc_target *target)
{
	finish_locking(target, pthread_mutex_lock(&target->mutex));
}

bool shfi_target_trylock(struct shfi_xrc_target *target)
{
	for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++)
		if (finish_locking(target,
				   pthread_mutex_trylock(&target->mutex)))
			return true;
	return false;
}

void shfi_target_unlock(struct shfi_xrc_target *target)
{
	pthread_mutex_unlock(&target->mutex);
}

/* Returns the slot for @qpn, used or not; NULL if the domain does not own that block of QPNs. */
static struct shfi_xrc_target *slot_of(struct shfi_xrcd_memory *domain,
				       uint32_t qpn)
{
	for (size_t run = 0; run < ARRAY_SIZE(domain->blocks); run++) {
		size_t slot =
			run * SHFI_QPN_BLOCK_SIZE + qpn % SHFI_QPN_BLOCK_SIZE;
		uint32_t block = READ_ONCE(domain->blocks[run]);

		if (block && block == qpn >> SHFI_QPN_BLOCK_BITS)
			return (struct shfi_xrc_target *)&domain->slots[slot];
	}
	return NULL;
}

struct shfi_xrc_target *shfi_target_create(struct shfi_xrcd_memory *domain,
					   uint32_t qpn)
{
	struct shfi_xrc_target *target = slot_of(domain, qpn);
	pthread_mutexattr_t shared;

	if (!target)
		return NULL;

	/* Initialise the mutex only once: XRC responders of the slot's last QP may lock it. */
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
	/* An earlier QP in this slot had the same number, so its requests may still be unread. */
	target->was_reset = target->generation;
	WRITE_ONCE(target->generation, target->generation + 1);
	shfi_target_unlock(target);

	/* Release: pairs with shfi_target_find(), which then sees an initialised mutex. */
	STORE_RELEASE(target->qpn, qpn);
	return target;
}

struct shfi_xrc_target *shfi_target_find(struct shfi_xrcd_memory *domain,
					 uint32_t qpn)
{
	struct shfi_xrc_target *target = slot_of(domain, qpn);

	/* Acquire: pairs with shfi_target_create(). */
	if (target && LOAD_ACQUIRE(target->qpn) == qpn)
		return target;
	return NULL;
}
