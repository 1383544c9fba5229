// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "spawn.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

void shfi_find_beside(char path[PATH_MAX], const char *name)
{
	static const char here;
	const char *slash = NULL;
	Dl_info self = { .dli_fname = "" };

	if (dladdr(&here, &self))
		slash = strrchr(self.dli_fname, '/');
	snprintf(path, PATH_MAX, "%.*s/%s",
		 slash ? (int)(slash - self.dli_fname) : 0, self.dli_fname,
		 name);
}

/* Like fork(), but with no handlers run and no SIGCHLD afterwards. */
static pid_t quiet_fork(void)
{
	return (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
}

static __attribute__((noreturn)) void become(char *const argv[], const int *fds,
					     int count)
{
	static char *const no_variables[] = { NULL };
	int copies[SHFI_MOST_SPAWNED_FDS];

	/*
	 * Copy the descriptors out of the way first, in case one has the number that another needs.
	 */
	for (int i = 0; i < count; i++)
		copies[i] =
			fcntl(fds[i], F_DUPFD, SHFI_FIRST_SPAWNED_FD + count);
	for (int i = 0; i < count; i++)
		syscall(SYS_dup3, copies[i], SHFI_FIRST_SPAWNED_FD + i, 0);
	setsid();
	execve(argv[0], argv, no_variables);
	syscall(SYS_exit_group, 127);
	__builtin_unreachable();
}

/* As a grandchild, so that the application never sees it among its children. */
int shfi_spawn(char *const argv[], const int *fds, int count)
{
	sigset_t all, saved;
	pid_t child;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	child = quiet_fork();
	if (!child) {
		if (!quiet_fork())
			become(argv, fds, count);
		syscall(SYS_exit_group, 0);
	}
	err = child < 0 ? -errno : 0;
	if (!err)
		waitpid(child, NULL, __WALL);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return err;
}

void shfi_shed_inheritance(int count)
{
	struct rlimit files;
	cpu_set_t cores;
	sigset_t none;

	closefrom(SHFI_FIRST_SPAWNED_FD + count);
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/*
	 * Allow all cores. Pinned to its starter's, the program could be starved by a real-time
	 * thread, and so could every process that waits for it.
	 */
	memset(&cores, UCHAR_MAX, sizeof(cores));
	sched_setaffinity(0, sizeof(cores), &cores);
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){});
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	umask(0);
}

void shfi_close_standard_streams(void)
{
	int null = open("/dev/null", O_RDWR);

	if (null < 0)
		return;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	if (null > STDERR_FILENO)
		close(null);
}
