/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A spin lock whose waiters yield, and then sleep. The holder may be a thread that shares the
 * waiter's core, and pthread_spin_lock() would then burn a whole time slice.
 */
#ifndef SHFI_UTIL_LOCK_H
#define SHFI_UTIL_LOCK_H

#include <common/compiler.h>

struct shfi_lock {
	atomic_bool held;
	bool wanted; /* a hint: a waiter has given up spinning */
};

/* Waits a little, and longer as @attempt, counted from zero, grows. */
void shfi_back_off(unsigned int attempt);

/* Returns false if the lock was not had within @timeout nanoseconds. */
bool shfi_lock_within(struct shfi_lock *lock, uint64_t timeout);

static inline bool shfi_trylock(struct shfi_lock *lock)
{
	/* Acquire: pairs with shfi_unlock(). */
	return !atomic_exchange_explicit(&lock->held, true,
					 memory_order_acquire);
}

/* After a false result, the caller sees all that earlier holders of the lock did. */
static inline bool shfi_is_locked(struct shfi_lock *lock)
{
	/* Pairs with the fence in shfi_channel_begin_batch(), by the hints that the caller has loaded. */
	atomic_thread_fence(memory_order_acquire);
	/* Acquire: pairs with shfi_unlock(). */
	return atomic_load_explicit(&lock->held, memory_order_acquire);
}

/*
 * Lets waiters go first, for a loop that holds the lock nearly all the time. A waiter on the same
 * core would otherwise get the lock only if the loop happened to be preempted between two iterations.
 */
static inline bool shfi_yield_if_wanted(struct shfi_lock *lock)
{
	if (likely(!READ_ONCE(lock->wanted)))
		return false;
	/* A waiter that is still there says so again. */
	WRITE_ONCE(lock->wanted, false);
	sched_yield();
	return true;
}

static inline bool shfi_trylock_last(struct shfi_lock *lock)
{
	shfi_yield_if_wanted(lock);
	return shfi_trylock(lock);
}

static inline void shfi_lock(struct shfi_lock *lock)
{
	if (unlikely(!shfi_trylock(lock)))
		shfi_lock_within(lock, UINT64_MAX);
}

static inline void shfi_unlock(struct shfi_lock *lock)
{
	/* Release: pairs with shfi_trylock() and shfi_is_locked(). */
	atomic_store_explicit(&lock->held, false, memory_order_release);
}

#endif
