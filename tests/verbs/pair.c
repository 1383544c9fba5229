// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "pair.h"

#include <dirent.h>
#include <poll.h>
#include <sched.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

struct location here = { .device = "softhfi0", .server = "127.0.0.1" };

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

void end_process(struct pair *pair, enum ending ending)
{
	if (ending == BY_EXIT)
		exit(EXIT_SUCCESS);
	if (ending == BY_EXEC)
		execlp("true", "true", NULL);
	if (ending == BY_SIGNAL) {
		expect_own_death(pair, SIGKILL);
		raise(SIGKILL);
	}
	_exit(ending != BY_QUICK_EXIT);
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
