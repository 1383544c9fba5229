// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Looks up the real functions behind the hooks. dlsym() is not safe in a signal handler, and it
 * discards the message that a caller of dlerror() is about to ask for. So all look-ups are done at
 * start-up: the preload is linked to be the first library that is initialised.
 */
#include "next.h"

#include <stdbool.h>
#include <string.h>

#include "compiler.h"

/* The hooked functions that have an older version too, and the version that programs now get. */
static const struct {
	const char *name, *version;
} current_versions[] = {
	{ "glob", "GLIBC_2.27" },
	{ "quick_exit", "GLIBC_2.24" },
#ifdef __x86_64__
	{ "nftw", "GLIBC_2.3.3" },
	{ "realpath", "GLIBC_2.3" },
#endif
	{ "ibv_close_device", "IBVERBS_1.1" },
	{ "ibv_get_async_event", "IBVERBS_1.1" },
	{ "ibv_get_cq_event", "IBVERBS_1.1" },
};

static void *library_of(void *function)
{
	Dl_info found;

	return dladdr(function, &found) ? found.dli_fbase : NULL;
}

/*
 * Before glibc 2.36, RTLD_NEXT may find the oldest version of a symbol. dlvsym() alone would pass
 * over another library's hook, which has no version.
 */
void *shfi_next_definition(const char *name)
{
	void *function = dlsym(RTLD_NEXT, name), *current;

	for (size_t i = 0; function && i < ARRAY_SIZE(current_versions); i++) {
		if (strcmp(name, current_versions[i].name) != 0)
			continue;
		current = dlvsym(RTLD_NEXT, name, current_versions[i].version);
		if (current != function &&
		    library_of(current) == library_of(function))
			return current;
	}
	return function;
}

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
	function = shfi_next_definition(next->name);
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
