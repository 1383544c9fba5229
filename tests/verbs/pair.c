// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "pair.h"

#include <dirent.h>
#include <fnmatch.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#define MAX_TESTS 512
#define TIME_LIMIT 60

static struct test {
	char name[128];
	void (*run)(struct pair *pair);
} tests[MAX_TESTS];
static size_t test_count;

void register_test(const char *file, const char *name,
		   void (*run)(struct pair *pair))
{
	const char *base = strrchr(file, '/') + 1;
	struct test *test = &tests[test_count++];

	if (test_count == MAX_TESTS)
		abort();
	snprintf(test->name, sizeof(test->name), "%.*s/%s",
		 (int)strcspn(base, "."), base, name);
	test->run = run;
}

void trade(struct pair *pair, void *data, size_t size)
{
	assert_int_equal(send(pair->socket, data, size, MSG_NOSIGNAL), size);
	assert_int_equal(
		TEMP_FAILURE_RETRY(recv(pair->socket, data, size, MSG_WAITALL)),
		size);
}

void meet(struct pair *pair)
{
	char token = 0;

	trade(pair, &token, sizeof(token));
}

void await_peer_exit(struct pair *pair)
{
	struct pollfd peer = { pidfd_open(pair->peer_pid, 0), POLLIN, 0 };

	if (peer.fd < 0) {
		assert_int_equal(errno, ESRCH);
		return;
	}
	assert_int_equal(poll(&peer, 1, -1), 1);
	close(peer.fd);
}

void expect_own_death(struct pair *pair, int signo)
{
	pair->terms->signal = signo;
}

static bool is_stopped(pid_t pid)
{
	bool stopped = true;
	char path[320];
	DIR *threads;

	sprintf(path, "/proc/%d/task", pid);
	threads = opendir(path);
	assert_non_null(threads);
	for (struct dirent *thread; (thread = readdir(threads));) {
		char state = 0;
		FILE *file;

		sprintf(path, "/proc/%d/task/%s/stat", pid, thread->d_name);
		file = *thread->d_name == '.' ? NULL : fopen(path, "re");
		if (!file)
			continue;
		stopped &= fscanf(file, "%*d (%*[^)]) %c", &state) == 1 &&
			   state == 'T';
		fclose(file);
	}
	closedir(threads);
	return stopped;
}

void await_stop(pid_t pid)
{
	wait_until(is_stopped(pid));
}

void stop_peer(struct pair *pair)
{
	assert_return_code(kill(pair->peer_pid, SIGSTOP), errno);
	await_stop(pair->peer_pid);
}

void change_places(struct pair *pair)
{
	pid_t self = getpid(), helper = fork();

	assert_return_code(helper, errno);
	if (!helper) {
		kill(self, SIGSTOP);
		await_stop(self);
		kill(pair->peer_pid, SIGCONT);
		_exit(EXIT_SUCCESS);
	}
	assert_int_equal(waitpid(helper, NULL, 0), helper);
}

void pin_to_cpu(int nth)
{
	cpu_set_t allowed, one;

	assert_return_code(sched_getaffinity(0, sizeof(allowed), &allowed),
			   errno);
	CPU_ZERO(&one);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !nth--)
			CPU_SET(cpu, &one);
	assert_return_code(sched_setaffinity(0, sizeof(one), &one), errno);
}

double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static __attribute__((noreturn)) void run_side(const struct test *test,
					       struct pair *pair)
{
	static const int caught_by_cmocka[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE,
						SIGSYS };

	for (size_t i = 0; i < ARRAY_SIZE(caught_by_cmocka); i++)
		signal(caught_by_cmocka[i], SIG_DFL);
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	setvbuf(stdout, NULL, _IONBF, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setpgid(0, 0);

	pair->peer_pid = getpid();
	trade(pair, &pair->peer_pid, sizeof(pair->peer_pid));
	test->run(pair);
	exit(EXIT_SUCCESS);
}

static bool ended_as_expected(pid_t pid, int signo)
{
	siginfo_t info;

	/* Not reaped yet, so that its process group is still ours to kill. */
	waitid(P_PID, pid, &info, WEXITED | WNOWAIT);
	if ((info.si_code == CLD_EXITED) == !signo && info.si_status == signo)
		return true;
	fprintf(stderr, "\nprocess %d ended with %s %d\n", pid,
		info.si_code == CLD_EXITED ? "status" : "signal",
		info.si_status);
	return false;
}

static bool supervise(const pid_t pids[2], const volatile struct terms terms[2])
{
	struct pollfd sides[2] = { { pidfd_open(pids[0], 0), POLLIN, 0 },
				   { pidfd_open(pids[1], 0), POLLIN, 0 } };
	double deadline = seconds() + TIME_LIMIT;
	bool good = true;

	while (good && (sides[0].fd >= 0 || sides[1].fd >= 0)) {
		if (seconds() > deadline + terms[0].extra_seconds) {
			fprintf(stderr, "out of time\n");
			good = false;
		}
		poll(sides, 2, 1000);
		for (int side = 0; side < 2; side++) {
			if (!sides[side].revents)
				continue;
			good &= ended_as_expected(pids[side],
						  terms[side].signal);
			close(sides[side].fd);
			sides[side].fd = -1;
		}
	}
	for (int side = 0; side < 2; side++) {
		kill(-pids[side], SIGKILL);
		waitpid(pids[side], NULL, 0);
		if (sides[side].fd >= 0)
			close(sides[side].fd);
	}
	return good;
}

static void run_pair(void **state)
{
	struct terms *terms = mmap(NULL, 2 * sizeof(*terms),
				   PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	double start = seconds();
	int sockets[2];
	pid_t pids[2];

	assert_ptr_not_equal(terms, MAP_FAILED);
	assert_return_code(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0,
				      sockets),
			   errno);
	fflush(NULL);
	for (int side = 0; side < 2; side++) {
		struct pair pair = { .client = side,
				     .socket = sockets[side],
				     .terms = &terms[side] };

		pids[side] = fork();
		assert_return_code(pids[side], errno);
		if (!pids[side]) {
			close(sockets[!side]);
			run_side(*state, &pair);
		}
	}
	close(sockets[0]);
	close(sockets[1]);
	assert_true(supervise(pids, terms));
	munmap(terms, 2 * sizeof(*terms));
	if (seconds() - start > 2)
		printf("             took %.0f s\n", seconds() - start);
}

/* A pattern as the argument chooses tests, such as 'errors*' or '!(limits*)'. */
int main(int argc, char **argv)
{
	static struct CMUnitTest chosen[MAX_TESTS];
	size_t count = 0;

	for (size_t i = 0; i < test_count; i++)
		if (argc < 2 || !fnmatch(argv[1], tests[i].name, FNM_EXTMATCH))
			chosen[count++] =
				(struct CMUnitTest){ .name = tests[i].name,
						     .test_func = run_pair,
						     .initial_state =
							     &tests[i] };
	return !count ||
	       _cmocka_run_group_tests("verbs", chosen, count, NULL, NULL);
}
