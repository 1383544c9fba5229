// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "seccomp.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <common/compiler.h>

/* The child calls only syscall(), and the loader if that is not bound yet. */
#define CANARY_STACK (32 << 10)

/* Sanitizers treat clone() as a fork, and would change memory that the child shares with us. */
int __clone(int (*run)(void *), void *stack, int flags, void *argument, ...);

/* Runs in the child. It shares our memory, so it calls nothing that sanitizers intercept. */
static __attribute__((no_sanitize_address, no_sanitize_thread)) int
canary(void *number)
{
	/* A limit of 1 is the only one that also stops a core dump to a pipe. */
	static const struct rlimit64 no_dump = { 1, 1 };

	syscall(SYS_prlimit64, 0, RLIMIT_CORE, &no_dump, NULL);
	syscall(*(long *)number, 0L, 0L, 0L, 0L, 0L, 0L);
	return 0;
}

bool shfi_survives_call(long number)
{
	sigset_t all, saved;
	int status = -1;
	pid_t child = -1;
	char *stack;

	if (!prctl(PR_GET_SECCOMP))
		return true;
	stack = malloc(CANARY_STACK);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	/* The child has no exit signal, so the application's wait() does not see it. */
	if (stack)
		child = __clone(canary, stack + CANARY_STACK,
				CLONE_VM | CLONE_VFORK, &number);
	if (child > 0)
		SHFI_UNCANCELLED(waitpid(child, &status, __WALL));
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	free(stack);
	return !status;
}
