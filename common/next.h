/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* For a preloaded library: the functions that its hooks stand before. Each such library has its own next.c. */
#ifndef SHFI_COMMON_NEXT_H
#define SHFI_COMMON_NEXT_H

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

#define SHFI_EXPORT __attribute__((visibility("default")))

/*
 * These structures form one array, which next.c fills in before any other code of the process runs.
 */
struct shfi_next {
	_Alignas(16) const char *name;
	void *function;
};

void *shfi_next_definition(const char *name);
void *shfi_find_next(struct shfi_next *next);

/* The definition of @name that ours hides. */
#define NEXT(name)                                                                     \
	({                                                                             \
		static struct shfi_next hidden                                         \
			__attribute__((section("shfi_next"))) = { #name,               \
								  NULL };              \
		(typeof(&name))(__atomic_load_n(&hidden.function, __ATOMIC_RELAXED) ?: \
					shfi_find_next(&hidden));                      \
	})

/* The bounds of that array. */
extern struct shfi_next __start_shfi_next[]
	__attribute__((visibility("hidden"))),
	__stop_shfi_next[] __attribute__((visibility("hidden")));

/* A plugin's libraries are out of RTLD_NEXT's sight. The handle keeps one loaded for us. */
static inline void *shfi_find_verb(void *_Atomic *known, const char *library,
				   const char *name)
{
	void *verb = *known, *handle;

	if (verb)
		return verb;
	verb = shfi_next_definition(name);
	handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
	if (!verb && handle)
		verb = dlsym(handle, name);
	if (!verb)
		errx(EXIT_FAILURE,
		     "softhfi: %s was called, but %s is not loaded", name,
		     library);
	*known = verb;
	return verb;
}

/* The definition of @name that ours hides. */
#define IN_LIBRARY(library, name)                                      \
	({                                                             \
		static void *_Atomic known;                            \
                                                                       \
		(typeof(&name))shfi_find_verb(&known, library, #name); \
	})

#define VERB(name) IN_LIBRARY("libibverbs.so.1", name)

#endif
