// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "spawn.h"

#include "system.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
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

/*
 * Like fork(), but no handlers run, no debugger follows, and the child is hidden from SIGCHLD and
 * wait(). qemu-user offers only an ordinary fork.
 */
static pid_t quiet_fork(void)
{
	pid_t child = (pid_t)syscall(SYS_clone, CLONE_UNTRACED, 0, 0, 0, 0);

	return child >= 0 || errno != EINVAL ?
		       child :
		       (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

bool shfi_adopts_orphans(void)
{
	int is_subreaper = 0;

	prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
	return is_subreaper || getpid() == 1;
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

/* The helper kills its parent, because valgrind would print a report for a parent that exited. */
static __attribute__((noreturn)) void start_orphan(char *const argv[],
						   const int *fds, int count)
{
	pid_t parent = (pid_t)syscall(SYS_getpid), helper = quiet_fork();

	if (!helper) {
		syscall(SYS_kill, parent, SIGKILL);
		become(argv, fds, count);
	}
	if (helper > 0)
		syscall(SYS_wait4, helper, NULL, __WALL, NULL);
	syscall(SYS_exit_group, 0);
	__builtin_unreachable();
}

typedef long system_call_t(long number, ...);

/* libc's own, which needs none of the process's data. A hook does, and so does a call through the PLT. */
static system_call_t *find_system_call(void)
{
	return dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), "syscall");
}

/*
 * An orphan would come back to an application that adopts them, and exec() makes any child
 * visible to wait(). So this process stays as the helper's parent, with no descriptors, and no
 * memory but the stack.
 */
static __attribute__((noreturn, no_sanitize_address, no_sanitize_thread)) void
start_and_stay(char *const argv[], const int *fds, int count,
	       system_call_t *volatile call)
{
	uintptr_t page = getpagesize(),
		  stack = (uintptr_t)__builtin_frame_address(0) / page * page;
	pid_t helper = quiet_fork();

	if (!helper)
		become(argv, fds, count);
	setsid();
	prctl(PR_SET_NAME, "softhfi-parent");
	shfi_close_range(0, ~0U, 0);
	call(SYS_chdir, "/");
	call(SYS_madvise, 0UL, stack - page, MADV_DONTNEED);
	call(SYS_madvise, stack + 2 * page, UINTPTR_MAX / 2 - stack - 2 * page,
	     MADV_DONTNEED);
	call(SYS_wait4, helper, NULL, __WALL, NULL);
	call(SYS_exit_group, 0);
	__builtin_unreachable();
}

/* As a grandchild, so that the application never sees it among its children. */
int shfi_spawn(char *const argv[], const int *fds, int count)
{
	static pid_t last_parent;
	bool stays = shfi_adopts_orphans();
	system_call_t *call = stays ? find_system_call() : NULL;
	sigset_t all, saved;
	pid_t child;
	int err;

	if (last_parent)
		waitpid(last_parent, NULL, WNOHANG | __WCLONE);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	child = quiet_fork();
	if (!child && stays)
		start_and_stay(argv, fds, count, call);
	if (!child)
		start_orphan(argv, fds, count);
	err = child < 0 ? -errno : 0;
	if (!err && stays)
		last_parent = child;
	else if (!err)
		waitpid(child, NULL, __WALL);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return err;
}

void shfi_shed_inheritance(int count)
{
	struct rlimit limit;
	sigset_t none;

	shfi_close_range(SHFI_FIRST_SPAWNED_FD + count, ~0U, 0);
	/* Or a file that the program opens would get the number, and be closed with the streams. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		if (resource == RLIMIT_CORE || resource == RLIMIT_STACK ||
		    getrlimit(resource, &limit))
			continue;
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
	signal(SIGTERM, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	umask(0);
}

void shfi_shed_scheduling(void)
{
	cpu_set_t cores;

	/*
	 * Allow all cores. Pinned to its starter's, the program could be starved by a real-time
	 * thread, and so could every process that waits for it.
	 */
	memset(&cores, UCHAR_MAX, sizeof(cores));
	sched_setaffinity(0, sizeof(cores), &cores);
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){});
	setpriority(PRIO_PROCESS, 0, 0);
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
