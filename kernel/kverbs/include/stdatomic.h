/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The part of C11's atomics that the provider uses. The other end of a ring is a process, so
 * the kernel's end has to keep to the same memory model. A compiler's own header needs libc.
 */
#ifndef SHFI_KVERBS_STDATOMIC_H
#define SHFI_KVERBS_STDATOMIC_H

typedef _Atomic bool atomic_bool;
typedef _Atomic int atomic_int;
typedef _Atomic unsigned int atomic_uint;

#define memory_order_relaxed __ATOMIC_RELAXED
#define memory_order_acquire __ATOMIC_ACQUIRE
#define memory_order_release __ATOMIC_RELEASE
#define memory_order_acq_rel __ATOMIC_ACQ_REL
#define memory_order_seq_cst __ATOMIC_SEQ_CST

#ifdef __clang__
#define atomic_load_explicit __c11_atomic_load
#define atomic_store_explicit __c11_atomic_store
#define atomic_exchange_explicit __c11_atomic_exchange
#define atomic_fetch_add_explicit __c11_atomic_fetch_add
#define atomic_fetch_sub_explicit __c11_atomic_fetch_sub
#define atomic_fetch_and_explicit __c11_atomic_fetch_and
#define atomic_fetch_or_explicit __c11_atomic_fetch_or
#define atomic_compare_exchange_strong_explicit \
	__c11_atomic_compare_exchange_strong
#else
#define atomic_load_explicit __atomic_load_n
#define atomic_store_explicit __atomic_store_n
#define atomic_exchange_explicit __atomic_exchange_n
#define atomic_fetch_add_explicit __atomic_fetch_add
#define atomic_fetch_sub_explicit __atomic_fetch_sub
#define atomic_fetch_and_explicit __atomic_fetch_and
#define atomic_fetch_or_explicit __atomic_fetch_or
#define atomic_compare_exchange_strong_explicit(object, expected, value,     \
						success, failure)            \
	__atomic_compare_exchange_n(object, expected, value, false, success, \
				    failure)
#endif

#define atomic_thread_fence __atomic_thread_fence
#define atomic_signal_fence __atomic_signal_fence
#define atomic_load(object) atomic_load_explicit(object, memory_order_seq_cst)
#define atomic_store(object, value) \
	atomic_store_explicit(object, value, memory_order_seq_cst)
#define atomic_exchange(object, value) \
	atomic_exchange_explicit(object, value, memory_order_seq_cst)
#define atomic_compare_exchange_strong(object, expected, value)          \
	atomic_compare_exchange_strong_explicit(object, expected, value, \
						memory_order_seq_cst,    \
						memory_order_seq_cst)
#define atomic_compare_exchange_weak atomic_compare_exchange_strong
#define atomic_compare_exchange_weak_explicit \
	atomic_compare_exchange_strong_explicit

#endif
