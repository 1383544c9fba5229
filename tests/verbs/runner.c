// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Starts the two processes of each test, and sees that they end in time. */
#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "pair.h"

#define MAX_TESTS 512
#define TIME_LIMIT 60
#define NOBODY 65534
/* The socket of a side that has started afresh. */
#define SIDE_FD 100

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

/* The preload hides every other device, such as rxe. */
static void start_without_preload(const struct test *test,
				  const struct pair *pair)
{
	unsetenv("LD_PRELOAD");
	unsetenv("RDMAV_DRIVERS");
	dup2(pair->socket, SIDE_FD);
	assert_return_code(execl("/proc/self/exe", "verbs-tests", test->name,
				 pair->client ? "client" : "server", NULL),
			   errno);
}

/* @hosts has the namespace, device and IPv4 address of the server, then the client's. */
static void go_to_own_host(const char *hosts, const struct test *test,
			   const struct pair *pair)
{
	struct {
		char namespace[64], device[64], address[INET_ADDRSTRLEN];
	} sides[2];
	bool client = pair->client;
	int namespace;

	assert_int_equal(sscanf(hosts, "%63s %63s %15s %63s %63s %15s",
				sides[0].namespace, sides[0].device,
				sides[0].address, sides[1].namespace,
				sides[1].device, sides[1].address),
			 6);
	if (getenv("LD_PRELOAD") &&
	    strcmp(sides[client].device, here.device) != 0)
		start_without_preload(test, pair);
	namespace = open(sides[client].namespace, O_RDONLY | O_CLOEXEC);
	assert_return_code(setns(namespace, CLONE_NEWNET), errno);
	close(namespace);
	if (!getuid())
		assert_false(setgid(NOBODY) || setuid(NOBODY) ||
			     prctl(PR_SET_DUMPABLE, 1));
	here = (struct location){ .is_roce = true,
				  .peer_gid.raw = { [10] = 0xff, 0xff } };
	memcpy(here.device, sides[client].device, sizeof(here.device));
	memcpy(here.server, sides[0].address, sizeof(here.server));
	here.own_gid = here.peer_gid;
	assert_true(inet_pton(AF_INET, sides[client].address,
			      here.own_gid.raw + 12));
	assert_true(inet_pton(AF_INET, sides[!client].address,
			      here.peer_gid.raw + 12));
}

static __attribute__((noreturn)) void run_side(const struct test *test,
					       struct pair *pair)
{
	static const int caught_by_cmocka[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE,
						SIGSYS };

	const char *hosts = getenv("VERBS_HOSTS");

	for (size_t i = 0; i < ARRAY_SIZE(caught_by_cmocka); i++)
		signal(caught_by_cmocka[i], SIG_DFL);
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	setvbuf(stdout, NULL, _IONBF, 0);
	if (hosts)
		go_to_own_host(hosts, test, pair);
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
				     .terms = &terms[side],
				     .shared = &terms->word };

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

static bool is_chosen(const struct test *test, const char *pattern)
{
	if (!getenv("VERBS_HOSTS") && !fnmatch("roce*", test->name, 0))
		return false;
	if (!getenv("VERBS_SOFTHFI") && !fnmatch("fabric*", test->name, 0))
		return false;
	if (!getenv("VERBS_DMABUF") && !fnmatch("dmabuf*", test->name, 0))
		return false;
	if (!getenv("VERBS_KERNEL") && !fnmatch("kernel*", test->name, 0))
		return false;
	return !pattern || !fnmatch(pattern, test->name, FNM_EXTMATCH);
}

/* A pattern as the argument chooses tests, such as 'errors*' or '!(limits*)'. */
int main(int argc, char **argv)
{
	static struct CMUnitTest chosen[MAX_TESTS];
	size_t count = 0;

	for (size_t i = 0; i < test_count; i++)
		if (is_chosen(&tests[i], argv[1]))
			chosen[count++] =
				(struct CMUnitTest){ .name = tests[i].name,
						     .test_func = run_pair,
						     .initial_state =
							     &tests[i] };
	if (count == 1 && argc == 3)
		run_side(chosen[0].initial_state,
			 &(struct pair){ .client = !strcmp(argv[2], "client"),
					 .socket = SIDE_FD,
					 .terms = &(struct terms){} });
	return !count ||
	       _cmocka_run_group_tests("verbs", chosen, count, NULL, NULL);
}
