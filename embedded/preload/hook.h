/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* For the hooks that take a path. */
#ifndef SHFI_EMBEDDED_PRELOAD_HOOK_H
#define SHFI_EMBEDDED_PRELOAD_HOOK_H

#include <alloca.h>
#include <fcntl.h>

#include "preload.h"

#define SHFI_NO_NODE (-1)

/* A quick test that needs no memory. It is false for most paths that are not RDMA's, and for no other. */
bool shfi_may_be_rdma_path(int at, const char *path);

/*
 * Returns what to give libc in place of @path, which is relative to the directory @at. That is
 * @buffer for a path that leads into the service's tree or out of it, and otherwise @path. Sets
 * errno and returns NULL if the tree is needed and there is no service.
 */
const char *shfi_redirect(int at, const char *path, char buffer[PATH_MAX]);

/* Returns the path that a file of the tree stands for, which is the end of @path, or else NULL. */
const char *shfi_path_in_tree(const char *path);

/* The role of the node that @path names, or SHFI_NO_NODE. It needs no service. */
int shfi_node_at(int at, const char *path);
/* The same for a name in /dev/infiniband. */
int shfi_node_named(const char *name);

/* Gives the absolute path of a descriptor, or of AT_FDCWD. Keeps errno. */
bool shfi_read_name(int at, char *name, size_t size);
void shfi_forget_working_directory(void);

/* Only a path that passes the quick test takes a page of stack. */
#define REDIRECT(at, path, failure)                                         \
	do {                                                                \
		if (shfi_may_be_rdma_path(at, path)) {                      \
			(path) = shfi_redirect(at, path, alloca(PATH_MAX)); \
			if (!(path))                                        \
				return failure;                             \
		}                                                           \
	} while (0)

#define HOOK_AT(type, failure, name, parameters, arguments) \
	SHFI_EXPORT type name parameters                    \
	{                                                   \
		REDIRECT(at, path, failure);                \
		return NEXT(name) arguments;                \
	}

#define HOOK(type, failure, name, parameters, arguments) \
	SHFI_EXPORT type name parameters                 \
	{                                                \
		REDIRECT(AT_FDCWD, path, failure);       \
		return NEXT(name) arguments;             \
	}

#endif
