// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Steady polled traffic does not enter the kernel. A poller does yield while its peer is
 * off the CPU, so the traffic is judged in stretches, and only those in which both ends ran.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "warm.h"

/* That must be judged, after those that warm the connection up. */
#define ROUNDS 50000
#define WARMING_ROUNDS 1000
/* Several must fit in a time slice, even under a sanitizer. */
#define STRETCH 10
/* In seconds. A scheduler gives other work the CPU for longer than this. */
#define ABSENCE 500e-6
#define PATIENCE 240

struct census {
	struct end end;
	/* Makes a round trip. Returns false, at both ends, when there need be no more. */
	bool (*go_round)(struct census *census);
	size_t length;
	long sent, completed, received;
	bool peer_has_enough;

	atomic_int listener;
	atomic_long calls;
	double longest_round; /* that both ends can have run through */
	long rounds, judged_rounds, judged_calls;
};

/*
 * ThreadSanitizer makes system calls with its locks held. If the counter needed one of
 * those, each thread would wait for the other. So it goes around libc's wrappers too.
 */
#define LOCK_FREE __attribute__((no_sanitize("thread"), noinline))

/* From here on, each system call of this thread waits for count_calls(). */
static LOCK_FREE void report_system_calls(struct census *census)
{
	struct sock_filter notify =
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
	struct sock_fprog program = { 1, &notify };
	int listener;

	assert_return_code(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), errno);
	listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
	assert_return_code(listener, errno);
	census->listener = listener;
}

static LOCK_FREE void count_calls(struct census *census)
{
	struct pollfd listener = { .events = POLLIN };

	while (!(listener.fd = census->listener))
		syscall(SYS_sched_yield);
	while (syscall(SYS_ppoll, &listener, 1, NULL, NULL, 0) == 1 &&
	       (listener.revents & POLLIN)) {
		struct seccomp_notif_resp go_on = {
			.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE
		};
		struct seccomp_notif call = {};

		assert_return_code(syscall(SYS_ioctl, listener.fd,
					   SECCOMP_IOCTL_NOTIF_RECV, &call),
				   errno);
		census->calls++;
		go_on.id = call.id;
		assert_return_code(syscall(SYS_ioctl, listener.fd,
					   SECCOMP_IOCTL_NOTIF_SEND, &go_on),
				   errno);
	}
	close(listener.fd);
}

/* A call that is counted takes long, and that alone must not excuse its stretch. */
static double time_a_call(struct census *census)
{
	double shortest = PATIENCE;

	for (int i = 0; i < 20; i++) {
		double start = seconds();

		getppid();
		shortest = MIN(shortest, seconds() - start);
	}
	assert_true(census->calls >= 20);
	return shortest;
}

/* Returns false after the last. The clock is read with no system call. */
static bool run_stretch(struct census *census, bool *both_ran)
{
	double before = seconds(), now;

	*both_ran = true;
	for (int i = 0; i < STRETCH; i++, before = now) {
		if (!census->go_round(census))
			return false;
		now = seconds();
		*both_ran &= now - before < census->longest_round;
	}
	census->rounds += STRETCH;
	return true;
}

static void *post_and_poll(void *argument)
{
	struct census *census = argument;
	double deadline = seconds() + PATIENCE;
	bool both_ran, both_ran_before = false;

	report_system_calls(census);
	census->longest_round = ABSENCE + 4 * time_a_call(census);
	for (long before = census->calls; run_stretch(census, &both_ran);
	     before = census->calls) {
		/* An end that has been away has asked for the doorbell meanwhile. */
		if (both_ran && both_ran_before &&
		    census->rounds > WARMING_ROUNDS) {
			census->judged_rounds += STRETCH;
			census->judged_calls += census->calls - before;
		}
		both_ran_before = both_ran;
		if (seconds() > deadline)
			fail_msg(
				"both ends ran for only %ld of %ld round trips",
				census->judged_rounds, census->rounds);
	}
	return NULL;
}

static void take_census(struct pair *pair, struct census *census)
{
	pthread_t poster;

	pair->terms->extra_seconds = PATIENCE;
	pin_to_cpu(pair->client);
	open_connected(&census->end, pair);
	assert_int_equal(pthread_create(&poster, NULL, post_and_poll, census),
			 0);
	count_calls(census);
	pthread_join(poster, NULL);
	printf("%ld system calls in %ld round trips of %zu bytes, out of %ld\n",
	       census->judged_calls, census->judged_rounds, census->length,
	       census->rounds);
	finish(&census->end);
}

static bool has_enough(const struct census *census)
{
	return census->judged_rounds >= ROUNDS;
}

static void await_completions(struct census *census, long received)
{
	while (census->completed < census->sent ||
	       census->received < received) {
		if (succeed(&census->end).opcode == IBV_WC_SEND)
			census->completed++;
		else
			census->received++;
	}
}

/* Each message has a flag in its first byte, and its number in its last. */
static void send_flag(struct census *census, bool flag)
{
	census->end.buffer[0] = flag;
	census->end.buffer[census->length - 1] = ++census->sent;
	post(&census->end, IBV_WR_SEND, 0, census->length);
}

static bool receive_flag(struct census *census, long number)
{
	const uint8_t *in = census->end.buffer + MIB;

	await_completions(census, number);
	assert_int_equal(in[census->length - 1], (uint8_t)number);
	return in[0];
}

/* The server says whether it has enough, and the client whether this is the last. */
static bool ping_and_pong(struct census *census)
{
	struct end *end = &census->end;
	bool is_last;

	if (end->pair->client) {
		is_last = has_enough(census) && census->peer_has_enough;
		post_recv(end, MIB, census->length);
		send_flag(census, is_last);
		census->peer_has_enough = receive_flag(census, census->sent);
		return !is_last;
	}
	if (!census->sent)
		post_recv(end, MIB, census->length);
	is_last = receive_flag(census, census->sent + 1);
	post_recv(end, MIB, census->length);
	send_flag(census, has_enough(census));
	if (is_last)
		await_completions(census, census->sent);
	return !is_last;
}

static void expect_few_calls(struct pair *pair, size_t length)
{
	struct census census = { .go_round = ping_and_pong, .length = length };

	take_census(pair, &census);
	assert_true(has_enough(&census));
	assert_true(census.judged_calls < census.judged_rounds / 100);
}

PAIR_TEST(fewer_than_one_in_100_round_trips_of_8_bytes)
{
	expect_few_calls(pair, 8);
}

PAIR_TEST(fewer_than_one_in_100_round_trips_of_4_kib)
{
	expect_few_calls(pair, 4 * KIB);
}

static bool reach_a_sleeper(struct census *census)
{
	if (!census->end.pair->client || has_enough(census))
		return false;
	post(&census->end,
	     census->sent++ % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, 0,
	     census->length);
	succeed(&census->end);
	return true;
}

PAIR_TEST(a_warm_one_sided_request_makes_at_most_one_if_embedded_and_else_none)
{
	struct census census = { .go_round = reach_a_sleeper, .length = 8 };
	long wanted = is_embedded() && pair->client ? ROUNDS : 0;

	take_census(pair, &census);
	assert_int_equal(census.judged_rounds, pair->client ? ROUNDS : 0);
	/* The kernel may close a window, to move or collapse the pages behind it. */
	assert_in_range(census.judged_calls, 0, wanted + ROUNDS / 1000);
}
