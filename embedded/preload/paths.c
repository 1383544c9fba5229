// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The calls that take a path. Each variant is an entry point of its own in libc. */
#undef _FORTIFY_SOURCE

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "hook.h"

int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int directory, const char *path, int flags);
int __openat64_2(int directory, const char *path, int flags);
char *__realpath_chk(const char *path, char *resolved, size_t size);

#define HOOK(type, failure, name, parameters, arguments) \
	SHFI_EXPORT type name parameters                 \
	{                                                \
		REDIRECT(path, failure);                 \
		return NEXT(name) arguments;             \
	}

#define HOOK_CHECKED_OPEN(name, parameters, arguments)      \
	SHFI_EXPORT int name parameters                     \
	{                                                   \
		if (shfi_is_node_path(path))                \
			return shfi_open_node(path, flags); \
		REDIRECT(path, -1);                         \
		return NEXT(name) arguments;                \
	}

#define HOOK_OPEN(name, parameters, arguments)                             \
	SHFI_EXPORT int name parameters                                    \
	{                                                                  \
		mode_t mode = 0;                                           \
		va_list rest;                                              \
                                                                           \
		va_start(rest, flags);                                     \
		if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) \
			mode = va_arg(rest, mode_t);                       \
		va_end(rest);                                              \
		if (shfi_is_node_path(path))                               \
			return shfi_open_node(path, flags);                \
		REDIRECT(path, -1);                                        \
		return NEXT(name) arguments;                               \
	}

/* clang-format off */
HOOK_OPEN(open, (const char *path, int flags, ...), (path, flags, mode))
HOOK_OPEN(open64, (const char *path, int flags, ...), (path, flags, mode))
HOOK_OPEN(openat, (int at, const char *path, int flags, ...),
	  (at, path, flags, mode))
HOOK_OPEN(openat64, (int at, const char *path, int flags, ...),
	  (at, path, flags, mode))

HOOK_CHECKED_OPEN(__open_2, (const char *path, int flags), (path, flags))
HOOK_CHECKED_OPEN(__open64_2, (const char *path, int flags), (path, flags))
HOOK_CHECKED_OPEN(__openat_2, (int at, const char *path, int flags),
		  (at, path, flags))
HOOK_CHECKED_OPEN(__openat64_2, (int at, const char *path, int flags),
		  (at, path, flags))

HOOK(FILE *, NULL, fopen, (const char *path, const char *mode), (path, mode))
HOOK(FILE *, NULL, fopen64, (const char *path, const char *mode), (path, mode))
HOOK(DIR *, NULL, opendir, (const char *path), (path))
HOOK(int, -1, scandir,
     (const char *path, struct dirent ***names,
      int (*filter)(const struct dirent *),
      int (*compare)(const struct dirent **, const struct dirent **)),
     (path, names, filter, compare))
HOOK(int, -1, scandir64,
     (const char *path, struct dirent64 ***names,
      int (*filter)(const struct dirent64 *),
      int (*compare)(const struct dirent64 **, const struct dirent64 **)),
     (path, names, filter, compare))
HOOK(int, -1, chdir, (const char *path), (path))
HOOK(int, -1, access, (const char *path, int mode), (path, mode))
HOOK(int, -1, eaccess, (const char *path, int mode), (path, mode))
HOOK(int, -1, faccessat, (int at, const char *path, int mode, int flags),
     (at, path, mode, flags))
HOOK(ssize_t, -1, readlink, (const char *path, char *target, size_t size),
     (path, target, size))
HOOK(char *, NULL, realpath, (const char *path, char *resolved),
     (path, resolved))
HOOK(char *, NULL, __realpath_chk,
     (const char *path, char *resolved, size_t size), (path, resolved, size))
HOOK(ssize_t, -1, getxattr,
     (const char *path, const char *name, void *value, size_t size),
     (path, name, value, size))
HOOK(ssize_t, -1, lgetxattr,
     (const char *path, const char *name, void *value, size_t size),
     (path, name, value, size))
/* clang-format on */
