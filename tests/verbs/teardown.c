// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What becomes of a thread that waits for an event while another tears down. */
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "end.h"
#include "inspect.h"

/* ThreadSanitizer takes the closing of a descriptor under its reader for a race. */
#ifndef __SANITIZE_THREAD__

/* That a thread stays blocked has no condition to wait for. */
#define GRACE_US 300000

struct waiter {
	int (*wait)(void *object);
	void *object;
	pthread_t thread;
	atomic_int tid;
	atomic_bool has_returned;
	int result, error;
};

static int get_cq_event(void *channel)
{
	struct ibv_cq *cq;
	void *context;

	return ibv_get_cq_event(channel, &cq, &context);
}

static int get_async_event(void *context)
{
	struct ibv_async_event event;

	return ibv_get_async_event(context, &event);
}

static int get_cm_event(void *channel)
{
	struct rdma_cm_event *event;

	return rdma_get_cm_event(channel, &event) ?: rdma_ack_cm_event(event);
}

static void *run_waiter(void *argument)
{
	struct waiter *waiter = argument;

	waiter->tid = gettid();
	errno = 0;
	waiter->result = waiter->wait(waiter->object);
	waiter->error = errno;
	waiter->has_returned = true;
	return NULL;
}

/* The kernel gives a number only for a thread that is blocked in a system call. */
static bool is_waiting(pid_t tid)
{
	char path[64], line[256] = "";
	FILE *file;
	long call;

	sprintf(path, "/proc/self/task/%d/syscall", tid);
	file = fopen(path, "re");
	assert_non_null(file);
	assert_non_null(fgets(line, sizeof(line), file));
	fclose(file);
	call = *line == 'r' ? -1 : strtol(line, NULL, 10);
	return call == SYS_read || call == SYS_write || call == SYS_recvfrom ||
	       call == SYS_futex_waitv;
}

static void start(struct waiter *waiter, int (*wait)(void *), void *object)
{
	*waiter = (struct waiter){ .wait = wait, .object = object };
	assert_int_equal(
		pthread_create(&waiter->thread, NULL, run_waiter, waiter), 0);
	wait_until(waiter->tid && is_waiting(waiter->tid));
}

static void expect_eio(struct waiter *waiter)
{
	assert_int_equal(pthread_join(waiter->thread, NULL), 0);
	assert_int_equal(waiter->result, -1);
	assert_int_equal(waiter->error, EIO);
}

static void expect_blocked(struct waiter *waiter)
{
	usleep(GRACE_US);
	assert_false(waiter->has_returned);
}

/* The blocked read keeps the kernel's channel, which therefore ends with its context. */
PAIR_TEST(a_waiter_on_a_destroyed_channel_gets_eio_when_the_device_is_closed)
{
	struct ibv_context *context = open_device();
	struct ibv_comp_channel *channel = ibv_create_comp_channel(context);
	struct ibv_cq *cq = ibv_create_cq(context, 8, NULL, channel, 0);
	struct waiter waiters[2];

	for (int i = 0; i < 2; i++)
		start(&waiters[i], get_cq_event, channel);
	assert_int_equal(ibv_destroy_comp_channel(channel), EBUSY);
	assert_int_equal(ibv_destroy_cq(cq), 0);
	assert_int_equal(ibv_destroy_comp_channel(channel), 0);
	for (int i = 0; i < 2; i++)
		expect_blocked(&waiters[i]);
	assert_int_equal(ibv_close_device(context), 0);
	for (int i = 0; i < 2; i++)
		expect_eio(&waiters[i]);
}

/* Just after traffic, an embedded waiter is asleep in the provider, and not yet in its read. */
static void start_after_traffic(struct waiter *waiter, struct end *end)
{
	ping_pong(end, 10, 8);
	meet_end(end);
	assert_int_equal(ibv_req_notify_cq(end->cq, 0), 0);
	/* An event need not have an entry, and the worst case raises some that have none. */
	while (is_readable(end->channel->fd)) {
		await_cq_event(end);
		assert_int_equal(ibv_req_notify_cq(end->cq, 0), 0);
	}
	start(waiter, get_cq_event, end->channel);
}

PAIR_TEST(so_does_one_whose_qp_has_just_had_traffic)
{
	struct waiter waiter;
	struct end end;

	open_connected(&end, pair);
	start_after_traffic(&waiter, &end);
	assert_int_equal(ibv_dereg_mr(end.mr), 0);
	assert_int_equal(ibv_destroy_qp(end.qp), 0);
	assert_int_equal(ibv_dealloc_pd(end.pd), 0);
	assert_int_equal(ibv_destroy_cq(end.cq), 0);
	assert_int_equal(ibv_destroy_comp_channel(end.channel), 0);
	/* The client's context ends before its waiter has noticed the rest. */
	if (!pair->client)
		expect_blocked(&waiter);
	assert_int_equal(ibv_close_device(end.context), 0);
	expect_eio(&waiter);
}

PAIR_TEST(a_waiter_whose_cq_is_destroyed_keeps_no_packet_from_other_qps)
{
	struct waiter waiter;
	struct end end, other;

	open_end(&end, pair);
	/* One service level has one lane. */
	end.attr.ah_attr.sl = 1;
	connect_end(&end);
	other = end;
	other.cq = ibv_create_cq(end.context, 8, NULL, NULL, 0);
	other.init.send_cq = other.init.recv_cq = other.cq;
	connect_end(&other);
	ping_pong(&end, 10, 8);
	meet_end(&end);
	if (!pair->client) {
		wait_until(thread_rests_for(3000));
		assert_int_equal(ibv_req_notify_cq(end.cq, 0), 0);
		start(&waiter, get_cq_event, end.channel);
		assert_int_equal(ibv_destroy_qp(end.qp), 0);
		assert_int_equal(ibv_destroy_cq(end.cq), 0);
	}
	meet(pair);
	/* The client does not poll, as a poller would ring again. */
	if (pair->client) {
		end.buffer[MIB + 1] = 1;
		post(&other, IBV_WR_RDMA_WRITE, MIB + 1, 1);
	} else {
		wait_until(peek(end.buffer + MIB + 1));
	}
	meet(pair);
	assert_int_equal(ibv_dereg_mr(end.mr), 0);
}

static atomic_bool has_had_signal;

static void note_signal(int signo)
{
	has_had_signal = true;
}

PAIR_TEST(a_signal_ends_a_wait_unless_its_handler_restarts_calls)
{
	struct sigaction action = { .sa_handler = note_signal,
				    .sa_flags = pair->client ? SA_RESTART : 0 };
	struct waiter waiter;
	struct end end;

	assert_return_code(sigaction(SIGUSR1, &action, NULL), errno);
	open_connected(&end, pair);
	start_after_traffic(&waiter, &end);
	pthread_kill(waiter.thread, SIGUSR1);
	wait_until(has_had_signal);
	if (pair->client) {
		expect_blocked(&waiter);
		post(&end, IBV_WR_RDMA_WRITE, 0, 8);
	}
	assert_int_equal(pthread_join(waiter.thread, NULL), 0);
	assert_int_equal(waiter.result ? waiter.error : 0,
			 pair->client ? 0 : EINTR);
	if (pair->client)
		ibv_ack_cq_events(end.cq, 1);
	finish(&end);
}

PAIR_TEST(a_channel_that_outlives_its_device_gives_eio)
{
	struct ibv_context *context = open_device();
	struct ibv_comp_channel *awaited = ibv_create_comp_channel(context);
	struct ibv_comp_channel *polled = ibv_create_comp_channel(context);
	struct pollfd watched = { polled->fd, POLLIN, 0 };
	struct waiter waiter;

	fcntl(polled->fd, F_SETFL, O_NONBLOCK);
	assert_true(get_cq_event(polled) && errno == EAGAIN);
	start(&waiter, get_cq_event, awaited);
	assert_int_equal(ibv_close_device(context), 0);
	expect_eio(&waiter);
	assert_true(get_cq_event(awaited) && errno == EIO);
	assert_int_equal(poll(&watched, 1, -1), 1);
	assert_true(get_cq_event(polled) && errno == EIO);
	/* libibverbs cannot destroy them without their context. */
	free(awaited);
	free(polled);
}

PAIR_TEST(a_channel_lasts_until_parent_and_child_have_both_closed_the_device)
{
	struct ibv_context *context = open_device();
	struct ibv_comp_channel *channel = ibv_create_comp_channel(context);
	struct waiter waiter;
	pid_t children[2];

	start(&waiter, get_cq_event, channel);
	for (int i = 0; i < 2; i++) {
		children[i] = fork();
		assert_return_code(children[i], errno);
		if (children[i])
			continue;
		if (!i)
			assert_false(ibv_destroy_comp_channel(channel) ||
				     ibv_close_device(context));
		raise(SIGSTOP);
		_exit(EXIT_FAILURE);
	}
	for (int i = 0; i < 2; i++)
		await_stop(children[i]);
	assert_int_equal(ibv_destroy_comp_channel(channel), 0);
	assert_int_equal(ibv_close_device(context), 0);
	expect_blocked(&waiter);
	kill(children[1], SIGKILL);
	expect_eio(&waiter);
	kill(children[0], SIGKILL);
	for (int i = 0; i < 2; i++)
		assert_int_equal(waitpid(children[i], NULL, 0), children[i]);
}

/* AddressSanitizer trips over the frames that a cancelled thread leaves on its stack. */
#ifndef __SANITIZE_ADDRESS__
PAIR_TEST(cancelled_waiters_leave_no_descriptor)
{
	struct rdma_event_channel *other = rdma_create_event_channel();
	struct ibv_context *context = open_device();
	int descriptors = count_descriptors();
	struct ibv_comp_channel *channel = ibv_create_comp_channel(context);
	struct waiter waiters[2];
	struct stat own, each;
	glob_t paths;
	void *result;

	assert_return_code(fstat(channel->fd, &own), errno);
	start(&waiters[0], get_cq_event, channel);
	start(&waiters[1], get_cm_event, other);
	assert_int_equal(ibv_destroy_comp_channel(channel), 0);
	for (int i = 0; i < 2; i++) {
		pthread_cancel(waiters[i].thread);
		assert_int_equal(pthread_join(waiters[i].thread, &result), 0);
		assert_ptr_equal(result, PTHREAD_CANCELED);
	}
	assert_return_code(glob("/proc/self/fd/*", 0, NULL, &paths), errno);
	for (size_t i = 0; i < paths.gl_pathc; i++)
		assert_true(stat(paths.gl_pathv[i], &each) ||
			    each.st_dev != own.st_dev ||
			    each.st_ino != own.st_ino ||
			    !S_ISSOCK(own.st_mode));
	globfree(&paths);
	/* There may be fewer, as the driver's thread closes what librdmacm has probed with in its own time. */
	assert_in_range(count_descriptors(), 0, descriptors);
	rdma_destroy_event_channel(other);
	assert_int_equal(ibv_close_device(context), 0);
}
#endif

PAIR_TEST(a_waiter_for_asynchronous_events_stays_blocked)
{
	struct ibv_context *context = open_device();
	static struct waiter waiter;

	start(&waiter, get_async_event, context);
	assert_int_equal(ibv_close_device(context), 0);
	expect_blocked(&waiter);
}

PAIR_TEST(a_waiter_for_connection_events_stays_blocked)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	static struct waiter waiter;

	start(&waiter, get_cm_event, channel);
	rdma_destroy_event_channel(channel);
	expect_blocked(&waiter);
}

/* So one that is woken just as its channel is destroyed does not fail with EBADF. */
PAIR_TEST(a_waiter_for_connection_events_outlives_its_descriptor)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct sockaddr_in server = { .sin_family = AF_INET };
	struct waiter waiter;
	struct rdma_cm_id *id;
	int fd = channel->fd;

	assert_true(inet_pton(AF_INET, here.server, &server.sin_addr));
	assert_return_code(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP),
			   errno);
	start(&waiter, get_cm_event, &(struct rdma_event_channel){ fd });
	channel->fd = dup(fd);
	close(fd);
	assert_return_code(rdma_resolve_addr(id, NULL,
					     (struct sockaddr *)&server, 10000),
			   errno);
	assert_int_equal(pthread_join(waiter.thread, NULL), 0);
	assert_int_equal(waiter.result, 0);
	assert_int_equal(rdma_destroy_id(id), 0);
	rdma_destroy_event_channel(channel);
}

#endif
