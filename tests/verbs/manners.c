// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The library is a guest in its process. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "end.h"
#include "inspect.h"

#define FD_RANGE 256

static sigjmp_buf escape;
static volatile sig_atomic_t caught;

static void note_signal(int signo)
{
	caught++;
}

PAIR_TEST(signals_go_to_the_application_alone)
{
	struct sigaction action = { .sa_handler = note_signal };
	struct ibv_cq *cq;
	struct end end;

	/* The first use of a fabric starts its service, and that too is silent. */
	sigaction(SIGCHLD, &action, NULL);
	open_connected(&end, pair);
	ping_pong(&end, 2, 8);
	assert_int_equal(caught, 0);
	assert_int_equal(waitpid(-1, NULL, WNOHANG | __WALL), -1);

	for (int signo = 1; signo < 32; signo++)
		if (signo != SIGKILL && signo != SIGSTOP && signo != SIGSEGV &&
		    signo != SIGBUS)
			assert_true(thread_status("SigBlk", 16) >> (signo - 1) &
				    1);

	sigaction(SIGALRM, &action, NULL);
	ualarm(20000, 20000);
	assert_int_equal(ibv_get_cq_event(end.channel, &cq, &(void *){ NULL }),
			 -1);
	assert_int_equal(errno, EINTR);
	ualarm(0, 0);
	finish(&end);
}

static void escape_fault(int signo, siginfo_t *info, void *context)
{
	siglongjmp(escape, 1);
}

PAIR_TEST(the_applications_own_faults_go_where_they_did)
{
	struct sigaction action = { .sa_sigaction = escape_fault,
				    .sa_flags = SA_SIGINFO };
	volatile char *forbidden =
		mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	static struct end end;

	if (pair->client)
		sigaction(SIGSEGV, &action, NULL);
	else
		expect_own_death(pair, SIGSEGV);
	setrlimit(RLIMIT_CORE, &(struct rlimit){});
	open_connected(&end, pair);
	if (!sigsetjmp(escape, 1)) {
		*forbidden = 1;
		fail();
	}
	close_end(&end);
}

PAIR_TEST(descriptors_close_on_exec_and_none_is_left_behind)
{
	bool before[FD_RANGE];
	int descriptors, count;
	struct end end;

	for (int fd = 0; fd < FD_RANGE; fd++)
		before[fd] = fcntl(fd, F_GETFD) >= 0;
	ibv_free_device_list(ibv_get_device_list(NULL));
	descriptors = count_descriptors();

	open_connected(&end, pair);
	ping_pong(&end, 2, 8);
	for (int fd = 0; fd < FD_RANGE; fd++)
		assert_true(before[fd] || fcntl(fd, F_GETFD));
	assert_non_null(find_mapping(
		here.is_roce ? "softhfi-endpoint" : "softhfi-link", &count));
	finish(&end);

	assert_int_equal(count_descriptors(), descriptors);
	assert_null(find_mapping("softhfi-link", &count));
	assert_null(find_mapping("softhfi-endpoint", &count));
	assert_null(find_mapping("softhfi-ledger", &count));
}

static void join_child(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

PAIR_TEST(fork_leaves_the_parents_traffic_intact)
{
	struct request request;
	struct end end;

	open_connected(&end, pair);
	for (int round = 0; round < 10; round++) {
		size_t offset = pair->client ? 0 : 2 * MIB;
		pid_t child;

		fill(end.buffer + offset, MIB, round);
		meet_end(&end);
		post(&end, IBV_WR_RDMA_WRITE, offset, MIB);
		child = fork();
		if (!child) {
			/* As exit handlers and garbage collectors do. */
			build(&request, &end, IBV_WR_SEND, 0, 8);
			assert_int_equal(try_post(&end, &request), EINVAL);
			close_end(&end);
			_exit(EXIT_SUCCESS);
		}
		join_child(child);
		succeed(&end);
		meet_end(&end);
		assert_true(holds(end.buffer + 2 * MIB - offset, MIB, round));
	}
	finish(&end);
}

static struct {
	bool is_wanted;
	atomic_bool is_over;
	void *(*routine)(void *);
} slow_start;

static void *start_slowly(void *argument)
{
	usleep(100000);
	slow_start.is_over = true;
	return slow_start.routine(argument);
}

__attribute__((visibility("default"))) int
pthread_create(pthread_t *thread, const pthread_attr_t *attr,
	       void *(*routine)(void *), void *argument)
{
	typeof(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");

	if (!slow_start.is_wanted)
		return real(thread, attr, routine, argument);
	slow_start.is_wanted = false;
	slow_start.routine = routine;
	return real(thread, attr, start_slowly, argument);
}

/* Or a fork could copy its half-made state, and peers would take the process for dead. */
PAIR_TEST(the_librarys_thread_runs_by_the_time_there_is_a_qp)
{
	struct end end;

	slow_start.is_wanted = true;
	open_end(&end, pair);
	introduce(&end);
	assert_true(slow_start.is_over);
	finish(&end);
}

PAIR_TEST(a_child_makes_qps_of_its_own_on_its_parents_context)
{
	struct end end, own;
	pid_t child;

	open_connected(&end, pair);
	child = fork();
	if (!child) {
		own = end;
		own.mr = register_memory(&own, own.buffer, BUFFER_SIZE,
					 ALL_ACCESS);
		connect_end(&own);
		assert_int_not_equal(own.qp->qp_num, end.qp->qp_num);
		ping_pong(&own, 100, 5000);
		meet_end(&own);
		_exit(EXIT_SUCCESS);
	}
	join_child(child);
	assert_true(is_zero(end.buffer, BUFFER_SIZE));
	ping_pong(&end, 100, 5000);
	/* What the child did not destroy goes with the context. */
	meet_end(&end);
	_exit(EXIT_SUCCESS);
}
