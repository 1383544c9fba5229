// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "guard.h"

#include <pthread.h>
#include <signal.h>

#include <common/log.h>
#include <common/tsan.h>

SHFI_THREAD_LOCAL sigjmp_buf *volatile shfi_recovery;

static struct sigaction former_segv, former_bus;

extern typeof(sigaction) __sigaction;

typedef void handler_t(int signo, siginfo_t *info, void *context);

/*
 * Prepares for a signal that is not ours as the application's former disposition would have.
 * Returns the handler to call, if there is one.
 */
static SHFI_COLD handler_t *pass_on(int signo, const siginfo_t *info)
{
	struct sigaction *saved = signo == SIGSEGV ? &former_segv : &former_bus;
	struct sigaction former = *saved;
	bool sent = info->si_code <= 0;

	if (former.sa_handler == SIG_IGN && sent)
		return NULL;
	if (former.sa_handler == SIG_DFL || former.sa_handler == SIG_IGN) {
		/* A real fault recurs when we return, with its original siginfo. */
		signal(signo, SIG_DFL);
		if (sent)
			raise(signo);
		return NULL;
	}
	if (former.sa_flags & SA_RESETHAND)
		saved->sa_handler = SIG_DFL;
	if (!(former.sa_flags & SA_NODEFER))
		sigaddset(&former.sa_mask, signo);
	pthread_sigmask(SIG_BLOCK, &former.sa_mask, NULL);
	/* As the kernel does, give all three arguments even to a handler that takes one. */
	return former.sa_sigaction;
}

#ifdef SHFI_SHORT_COPY
/* The bounds of the fixup table. The linker defines them only if the table is not empty. */
extern const struct shfi_fixup __start_shfi_fixups[]
	__attribute__((weak, visibility("hidden")));
extern const struct shfi_fixup __stop_shfi_fixups[]
	__attribute__((weak, visibility("hidden")));
#endif

/* Returns true if the fault was in shfi_short_copy(), which will now fail. */
static bool fix_up(ucontext_t *context)
{
#ifdef SHFI_SHORT_COPY
	greg_t *pc = &context->uc_mcontext.gregs[REG_RIP];

	for (const struct shfi_fixup *fixup = __start_shfi_fixups;
	     fixup != __stop_shfi_fixups; fixup++) {
		if (*pc >= (greg_t)&fixup->start + fixup->start &&
		    *pc < (greg_t)&fixup->end + fixup->end) {
			*pc = (greg_t)&fixup->resume + fixup->resume;
			return true;
		}
	}
#endif
	return false;
}

static void handle_fault(int signo, siginfo_t *info, void *context)
{
	handler_t *former;

	if (info->si_code > 0 && fix_up(context))
		return;
	if (shfi_recovery && info->si_code > 0) {
		/* Restore the mask here: saving it in sigsetjmp() would slow every access. */
		pthread_sigmask(SIG_SETMASK,
				&((ucontext_t *)context)->uc_sigmask, NULL);
		siglongjmp(*shfi_recovery, 1);
	}
	former = pass_on(signo, info);
	/* A tail call, so that the application's crash report has no frame of ours in it. */
	if (former)
		former(signo, info, context);
}

static void install_handler(void)
{
	/* ThreadSanitizer cannot report a crash from within a handler that it knows of. */
	typeof(&sigaction) install = shfi_hides_from_tsan() ? __sigaction :
							      sigaction;
	/* Block no signals here: pass_on() applies the former handler's mask. */
	struct sigaction action = {
		.sa_sigaction = handle_fault,
		.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART,
	};

	install(SIGSEGV, &action, &former_segv);
	install(SIGBUS, &action, &former_bus);
}

void shfi_guard_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_handler);
}

int shfi_start_guarded_thread(pthread_t *thread, void *(*run)(void *),
			      void *argument)
{
	sigset_t blocked, saved;
	int err;

	/* A fault that is blocked kills the process. */
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &saved);
	err = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return err;
}

SHFI_COLD bool shfi_guard_faulted(void)
{
	shfi_recovery = NULL;
	shfi_info("registered memory has been unmapped or protected");
	return false;
}
