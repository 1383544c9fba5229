// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <iostream>
#include <relacy/relacy.hpp>

extern "C" {
#include "checker.h"
}

static struct search *current;

struct execution : rl::test_suite<execution, 2> {
	static execution *running;

	rl::atomic<uint64_t> atomics[MOST_LOCATIONS];
	rl::var<int> plain[MOST_LOCATIONS];

	void before()
	{
		running = this;
		current->before();
	}

	void thread(unsigned int index)
	{
		current->thread(index);
	}

	void after()
	{
		current->after();
	}
};

execution *execution::running;

static rl::debug_info info_of(const struct site *site)
{
	return rl::debug_info(site->function, site->file, site->line);
}

static rl::memory_order order_of(int order)
{
	switch (order) {
	case __ATOMIC_ACQUIRE:
		return rl::mo_acquire;
	case __ATOMIC_RELEASE:
		return rl::mo_release;
	case __ATOMIC_ACQ_REL:
		return rl::mo_acq_rel;
	case __ATOMIC_SEQ_CST:
		return rl::mo_seq_cst;
	default:
		return rl::mo_relaxed;
	}
}

void checker_search(struct search *search)
{
	std::ostream nowhere(nullptr);
	rl::test_params params;

	current = search;
	params.search_type = search->preemptions ? rl::sched_bound :
						   rl::sched_full;
	params.context_bound = search->preemptions;
	params.progress_stream = &nowhere;
	params.output_stream = search->shows_failure ? &std::cout : &nowhere;
	search->failure = rl::simulate<execution>(params) ?
				  nullptr :
				  rl::test_result_str(params.test_result);
	search->executions = params.stop_iteration;
}

void checker_add(unsigned int location, uint64_t value)
{
	execution::running->atomics[location].store(value, rl::mo_relaxed, $);
	execution::running->plain[location]($).store(0);
}

uint64_t checker_atomic(unsigned int location, struct access access,
			const struct site *site)
{
	rl::atomic<uint64_t> &word = execution::running->atomics[location];
	rl::memory_order order = order_of(access.order);
	rl::debug_info info = info_of(site);

	switch (access.operation) {
	case LOAD:
		return word.load(order, info);
	case STORE:
		word.store(access.operand, order, info);
		break;
	case FENCE:
		if (order != rl::mo_relaxed)
			rl::atomic_thread_fence(order, info);
		break;
	case EXCHANGE:
		return word.exchange(access.operand, order, info);
	case COMPARE_EXCHANGE:
		word.compare_exchange_strong(access.expected, access.operand,
					     order, info,
					     order_of(access.failure_order),
					     info);
		return access.expected;
	case FETCH_AND:
		return word.fetch_and(access.operand, order, info);
	}
	return 0;
}

void checker_plain(unsigned int location, bool writes, const struct site *site)
{
	rl::var<int> &data = execution::running->plain[location];

	if (writes)
		data(info_of(site)).store(0);
	else
		data(info_of(site)).load();
}

void checker_yield(const struct site *site)
{
	rl::yield(1, info_of(site));
}

void checker_fail(const struct site *site)
{
	rl::ctx().fail_test("", rl::test_result_user_assert_failed,
			    info_of(site));
}
