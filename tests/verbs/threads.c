// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The library's thread, beside threads that are real-time, that end, or that fork. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "warm.h"

static void become_real_time(void)
{
	/* Without the right to, this is a test of a thread that only spins. */
	assert_true(!sched_setscheduler(0, SCHED_FIFO,
					&(struct sched_param){ 1 }) ||
		    errno == EPERM);
}

/* The client WRITEs once the server spins. */
static void spin(struct end *end)
{
	double until =
		seconds() +
		0.9; /* after 0.95 s, Linux would give other threads a turn */

	if (end->pair->client) {
		wait_until(*end->pair->shared);
		fill(end->buffer, 8, 1);
		post(end, IBV_WR_RDMA_WRITE, 0, 8);
		succeed(end);
	}
	*end->pair->shared = true;
	while (!peek(end->buffer + 7))
		assert_true(seconds() < until);
}

static void spin_for_a_write(struct pair *pair,
			     bool is_real_time_from_the_start)
{
	struct end end;

	pin_to_cpu(pair->client);
	if (!pair->client && is_real_time_from_the_start)
		become_real_time();
	open_end(&end, pair);
	if (!pair->client)
		become_real_time();
	connect_end(&end);
	spin(&end);
	finish(&end);
}

PAIR_TEST(a_real_time_spinner_is_served)
{
	spin_for_a_write(pair, true);
}

PAIR_TEST(so_is_one_that_became_real_time_after_opening_the_device)
{
	spin_for_a_write(pair, false);
}

static void *spin_in_thread(void *end)
{
	spin(end);
	return NULL;
}

/* The module has no preload to tell it of a thread that makes no call. */
PAIR_TEST(so_is_one_that_was_created_real_time)
{
	pthread_attr_t attr;
	pthread_t thread;
	struct end end;

	pin_to_cpu(pair->client);
	open_connected(&end, pair);
	pthread_attr_init(&attr);
	pthread_attr_setinheritsched(&attr, PTHREAD_EXPLICIT_SCHED);
	pthread_attr_setschedpolicy(&attr, SCHED_FIFO);
	pthread_attr_setschedparam(&attr, &(struct sched_param){ 1 });
	if (pair->client || !is_embedded() ||
	    pthread_create(&thread, &attr, spin_in_thread, &end))
		spin(&end);
	else
		pthread_join(thread, NULL);
	pthread_attr_destroy(&attr);
	finish(&end);
}

/* ThreadSanitizer has a thread of its own, and AddressSanitizer would call the objects lost. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

static void *exchange_and_return(void *end)
{
	ping_pong(end, 10, 8);
	meet_end(end);
	return NULL;
}

/* The worker has used no set-up verb, so the library has never heard of it. */
PAIR_TEST(a_process_ends_with_the_last_of_its_own)
{
	static struct pair own;
	static struct end end;
	pthread_t worker;

	own = *pair;
	open_connected(&end, &own);
	assert_int_equal(
		pthread_create(&worker, NULL, exchange_and_return, &end), 0);
	pthread_exit(NULL);
}

static atomic_bool is_done;

static void *keep_busy(void *argument)
{
	struct end *end = argument;

	while (!is_done) {
		post_recv(end, MIB, 8);
		post(end, IBV_WR_SEND, 0, 8);
		succeed(end);
		succeed(end);
	}
	return NULL;
}

static void *keep_registering(void *argument)
{
	struct end *end = argument;

	while (!is_done)
		assert_int_equal(
			ibv_dereg_mr(register_memory(end, end->buffer, 8, 0)),
			0);
	return NULL;
}

PAIR_TEST(a_forked_child_meets_no_lock_that_they_held)
{
	double until = seconds() + 2;
	pthread_t threads[2];
	struct end end;
	int status;

	/* The other core is to be the busy thread's. */
	if (pair->client)
		return;
	open_end(&end, pair);
	end.qp = ibv_create_qp(end.pd, &end.init);
	end.attr.dest_qp_num = end.qp->qp_num;
	end.attr.ah_attr.grh.dgid = here.own_gid;
	move_to_rts(&end);
	assert_false(pthread_create(&threads[0], NULL, keep_busy, &end) ||
		     pthread_create(&threads[1], NULL, keep_registering, &end));
	for (int i = 0; i < 2000 && seconds() < until; i++) {
		pid_t child = fork();

		if (!child) {
			ibv_poll_cq(end.cq, 1, &(struct ibv_wc){});
			ibv_dereg_mr(ibv_reg_mr(end.pd, end.buffer, 8, 0) ?:
					     end.mr);
			_exit(ibv_destroy_qp(end.qp));
		}
		assert_true(waitpid(child, &status, 0) == child && !status);
	}
	is_done = true;
	assert_false(pthread_join(threads[0], NULL) ||
		     pthread_join(threads[1], NULL));
	close_end(&end);
}

#endif
