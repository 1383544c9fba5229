// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Steady polled traffic does not enter the kernel. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "warm.h"

#define ROUNDS 50000

struct census {
	struct end end;
	void (*traffic)(struct end *end, int rounds, size_t length);
	size_t length;
	atomic_int listener;
	atomic_long calls;
	long counted;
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

static void *post_and_poll(void *argument)
{
	struct census *census = argument;
	long before;

	report_system_calls(census);
	getppid();
	assert_true(census->calls > 0);

	census->traffic(&census->end, 1000, census->length);
	before = census->calls;
	census->traffic(&census->end, ROUNDS, census->length);
	census->counted = census->calls - before;
	return NULL;
}

static long take_census(struct pair *pair, struct census census)
{
	pthread_t poster;

	pin_to_cpu(pair->client);
	open_connected(&census.end, pair);
	assert_int_equal(pthread_create(&poster, NULL, post_and_poll, &census),
			 0);
	count_calls(&census);
	pthread_join(poster, NULL);
	printf("%ld system calls in %d round trips of %zu bytes\n",
	       census.counted, ROUNDS, census.length);
	finish(&census.end);
	return census.counted;
}

PAIR_TEST(fewer_than_one_in_100_round_trips_of_8_bytes)
{
	struct census census = { .traffic = ping_pong, .length = 8 };

	assert_true(take_census(pair, census) < ROUNDS / 100);
}

PAIR_TEST(fewer_than_one_in_100_round_trips_of_4_kib)
{
	struct census census = { .traffic = ping_pong, .length = 4 * KIB };

	assert_true(take_census(pair, census) < ROUNDS / 100);
}

static void reach_a_sleeper(struct end *end, int rounds, size_t length)
{
	for (int i = 0; i < rounds && end->pair->client; i++) {
		post(end, i % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, 0,
		     length);
		succeed(end);
	}
}

PAIR_TEST(a_warm_one_sided_request_makes_one_if_embedded_and_else_none)
{
	struct census census = { .traffic = reach_a_sleeper, .length = 8 };
	long wanted = is_embedded() && pair->client ? ROUNDS : 0;

	/* The kernel may close a window, to move or collapse the pages behind it. */
	assert_in_range(take_census(pair, census), wanted,
			wanted + ROUNDS / 1000);
}
