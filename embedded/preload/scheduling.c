// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The calls that make a thread real-time, of which the provider's threads must keep ahead. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>

#include "pages.h"

void shfi_report_scheduling(void)
{
	void (*change_scheduling)(void) = softhfi_hooks.change_scheduling;
	int saved_errno = errno;

	if (change_scheduling)
		change_scheduling();
	errno = saved_errno;
}

static int reported(int result)
{
	shfi_report_scheduling();
	return result;
}

SHFI_EXPORT int sched_setscheduler(pid_t id, int policy,
				   const struct sched_param *parameters)
{
	return reported(NEXT(sched_setscheduler)(id, policy, parameters));
}

SHFI_EXPORT int sched_setparam(pid_t id, const struct sched_param *parameters)
{
	return reported(NEXT(sched_setparam)(id, parameters));
}

SHFI_EXPORT int pthread_setschedparam(pthread_t thread, int policy,
				      const struct sched_param *parameters)
{
	return reported(
		NEXT(pthread_setschedparam)(thread, policy, parameters));
}

SHFI_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attr,
			       void *(*run)(void *), void *argument)
{
	int err = NEXT(pthread_create)(thread, attr, run, argument);
	int inherits = PTHREAD_INHERIT_SCHED;

	if (attr)
		pthread_attr_getinheritsched(attr, &inherits);
	return inherits == PTHREAD_INHERIT_SCHED ? err : reported(err);
}

SHFI_EXPORT int pthread_setschedprio(pthread_t thread, int priority)
{
	return reported(NEXT(pthread_setschedprio)(thread, priority));
}
