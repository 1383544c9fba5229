// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Hooks for the calls that make a thread real-time. The provider's threads must outrank it. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>

#include "pages.h"

void shfi_report_scheduling(int priority)
{
	void (*change_scheduling)(int) = softhfi_hooks.change_scheduling;
	int saved_errno = errno;

	if (change_scheduling)
		change_scheduling(priority);
	errno = saved_errno;
}

static int priority_in(const struct sched_param *parameters)
{
	return parameters ? parameters->sched_priority : 0;
}

/* Evaluates @expression, which gives a thread @priority. */
#define REPORTED(expression, priority)                  \
	({                                              \
		int wanted = (priority), result;        \
                                                        \
		if (wanted > 0)                         \
			shfi_report_scheduling(wanted); \
		result = (expression);                  \
		if (wanted > 0 && !result)              \
			shfi_report_scheduling(0);      \
		result;                                 \
	})

SHFI_EXPORT int sched_setscheduler(pid_t id, int policy,
				   const struct sched_param *parameters)
{
	return REPORTED(NEXT(sched_setscheduler)(id, policy, parameters),
			priority_in(parameters));
}

SHFI_EXPORT int sched_setparam(pid_t id, const struct sched_param *parameters)
{
	return REPORTED(NEXT(sched_setparam)(id, parameters),
			priority_in(parameters));
}

SHFI_EXPORT int pthread_setschedparam(pthread_t thread, int policy,
				      const struct sched_param *parameters)
{
	return REPORTED(NEXT(pthread_setschedparam)(thread, policy, parameters),
			priority_in(parameters));
}

SHFI_EXPORT int pthread_setschedprio(pthread_t thread, int priority)
{
	return REPORTED(NEXT(pthread_setschedprio)(thread, priority), priority);
}

SHFI_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attr,
			       void *(*run)(void *), void *argument)
{
	struct sched_param parameters = {};
	int inherits;

	if (attr && !pthread_attr_getinheritsched(attr, &inherits) &&
	    inherits == PTHREAD_EXPLICIT_SCHED)
		pthread_attr_getschedparam(attr, &parameters);
	return REPORTED(NEXT(pthread_create)(thread, attr, run, argument),
			parameters.sched_priority);
}
