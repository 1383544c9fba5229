/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The preload answers for the RDMA device nodes and their sysfs. Descriptors
 * are real ones, so read(), poll(), mmap() and close() need no help.
 */
#ifndef SHFI_EMBEDDED_PRELOAD_PRELOAD_H
#define SHFI_EMBEDDED_PRELOAD_PRELOAD_H

#include <dlfcn.h>
#include <string.h>

#include "../client/client.h"

#define SHFI_EXPORT __attribute__((visibility("default")))

/*
 * These structures form one array, which next.c fills in before any other code of the process runs.
 */
struct shfi_next {
	_Alignas(16) const char *name;
	void *function;
};

void *shfi_find_next(struct shfi_next *next);

/* The definition of @name that ours hides. */
#define NEXT(name)                                                                   \
	({                                                                           \
		static struct shfi_next next                                         \
			__attribute__((section("shfi_next"))) = { #name,             \
								  NULL };            \
		(typeof(&name))(__atomic_load_n(&next.function, __ATOMIC_RELAXED) ?: \
					shfi_find_next(&next));                      \
	})

/* Whether @path is among the RDMA classes in sysfs, or the RDMA nodes. */
bool shfi_is_rdma_path(const char *path);
bool shfi_is_cm_path(const char *path);
/* The index of the device whose node this is, or -1. The connection manager's is the first. */
int shfi_node_device(const char *path);

static inline bool shfi_is_node_path(const char *path)
{
	return shfi_node_device(path) >= 0;
}

/*
 * Translates an RDMA path into the service's tree, and keeps the service running for as long as
 * this process does. Sets errno and returns NULL if there is no service.
 */
const char *shfi_redirect(const char *path, char buffer[PATH_MAX]);

/* Returns a descriptor, or sets errno and returns -1. */
int shfi_open_node(const char *path, int flags);

/* Until the process has opened rdma_cm, its write() calls need not be inspected. */
extern bool shfi_has_opened_cm;

#endif
