// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Looks up the real functions behind the hooks. dlsym() is not safe in a signal handler, and it
 * discards the message that a caller of dlerror() is about to ask for. So all look-ups are done at
 * start-up: the preload is linked to be the first library that is initialised.
 */
#include "next.h"

#include <stdbool.h>
#include <string.h>

static void keep(void *block)
{
}

/* The loader, or a sanitizer, may call a hook even before the preload is initialised. */
void *shfi_find_next(struct shfi_next *next)
{
	static __thread __attribute__((
		tls_model("initial-exec"))) volatile bool is_looking;
	void *function;

	/* dlsym() frees its last message, which must not lead to another search. */
	if (is_looking && !strcmp(next->name, "free"))
		return keep;
	is_looking = true;
	function = dlsym(RTLD_NEXT, next->name);
	is_looking = false;

	__atomic_store_n(&next->function, function, __ATOMIC_RELAXED);
	return function;
}

static __attribute__((constructor)) void find_all(void)
{
	for (struct shfi_next *next = __start_shfi_next;
	     next < __stop_shfi_next; next++)
		shfi_find_next(next);
}
