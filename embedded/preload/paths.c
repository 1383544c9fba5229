// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The calls that take a path. Each variant is an entry point of its own in libc. */
#undef _FORTIFY_SOURCE

#include <dirent.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "hook.h"

int __open_2(const char *path, int flags);
int __openat_2(int at, const char *path, int flags);
char *__realpath_chk(const char *path, char *resolved, size_t size);
ssize_t __readlink_chk(const char *path, char *target, size_t size,
		       size_t room);
ssize_t __readlinkat_chk(int at, const char *path, char *target, size_t size,
			 size_t room);

#define ISSM_PAUSE_US 20000

static int open_node(int role, int flags)
{
	int fd = shfi_open_node(role);

	/* As in Linux, a second subnet manager on a port waits for the first to end. */
	while (fd == -EAGAIN && role >= SHFI_FIRST_ISSM_NODE &&
	       !(flags & O_NONBLOCK))
		fd = usleep(ISSM_PAUSE_US) ? -errno : shfi_open_node(role);
	if (fd < 0) {
		errno = -fd;
		return -1;
	}
	if (!(flags & O_CLOEXEC))
		fcntl(fd, F_SETFD, 0);
	if (flags & O_NONBLOCK)
		fcntl(fd, F_SETFL, O_NONBLOCK);
	return fd;
}

/* The device would never learn of a write to a file of the tree, so none is allowed, even to root. */
static bool is_refused(const char *given, const char *redirected, bool writes)
{
	if (!writes || redirected == given ||
	    !(shfi_path_in_tree(redirected) ||
	      !strncmp(redirected, "/proc/self/fd/", 14)))
		return false;
	errno = EACCES;
	return true;
}

#define OPEN(at, call)                                                         \
	do {                                                                   \
		int role = shfi_node_at(at, path);                             \
		const char *given = path;                                      \
                                                                               \
		if (role != SHFI_NO_NODE && !(flags & (O_PATH | O_DIRECTORY))) \
			return open_node(role, flags);                         \
		REDIRECT(at, path, -1);                                        \
		return is_refused(given, path,                                 \
				  flags & (O_ACCMODE | O_CREAT | O_TRUNC)) ?   \
			       -1 :                                            \
			       call;                                           \
	} while (0)

static mode_t mode_in(int flags, va_list rest)
{
	return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ?
		       va_arg(rest, mode_t) :
		       0;
}

SHFI_EXPORT int open(const char *path, int flags, ...)
{
	va_list rest;
	mode_t mode;

	va_start(rest, flags);
	mode = mode_in(flags, rest);
	va_end(rest);
	OPEN(AT_FDCWD, NEXT(open)(path, flags, mode));
}

SHFI_EXPORT int openat(int at, const char *path, int flags, ...)
{
	va_list rest;
	mode_t mode;

	va_start(rest, flags);
	mode = mode_in(flags, rest);
	va_end(rest);
	OPEN(at, NEXT(openat)(at, path, flags, mode));
}

SHFI_EXPORT int __open_2(const char *path, int flags)
{
	OPEN(AT_FDCWD, NEXT(__open_2)(path, flags));
}

SHFI_EXPORT int __openat_2(int at, const char *path, int flags)
{
	OPEN(at, NEXT(__openat_2)(at, path, flags));
}

SHFI_EXPORT FILE *fopen(const char *path, const char *mode)
{
	const char *given = path;

	REDIRECT(AT_FDCWD, path, NULL);
	return is_refused(given, path, path != given && strpbrk(mode, "wa+")) ?
		       NULL :
		       NEXT(fopen)(path, mode);
}

SHFI_EXPORT FILE *freopen(const char *path, const char *mode, FILE *file)
{
	const char *given = path;

	REDIRECT(AT_FDCWD, path, NULL);
	return is_refused(given, path, path != given && strpbrk(mode, "wa+")) ?
		       NULL :
		       NEXT(freopen)(path, mode, file);
}

SHFI_EXPORT int chdir(const char *path)
{
	int result;

	REDIRECT(AT_FDCWD, path, -1);
	result = NEXT(chdir)(path);
	shfi_forget_working_directory();
	return result;
}

SHFI_EXPORT int fchdir(int fd)
{
	int result = NEXT(fchdir)(fd);

	shfi_forget_working_directory();
	return result;
}

/*
 * Gives the path that a redirected one stands for. The kernel resolves it, as libc would need the right
 * to every directory above the tree, which a program that has dropped root lacks.
 */
static __attribute__((noinline)) char *resolve_in_tree(const char *path,
						       char *resolved)
{
	int fd = NEXT(open)(path, O_PATH | O_CLOEXEC);
	char real[PATH_MAX];
	bool has_name = fd >= 0 && shfi_read_name(fd, real, sizeof(real));
	const char *meant = has_name ? shfi_path_in_tree(real) ?: real : NULL;

	if (fd >= 0)
		close(fd);
	if (!meant)
		return NULL;
	return resolved ? memcpy(resolved, meant, strlen(meant) + 1) :
			  strdup(meant);
}

#define HOOK_RESOLVING(name, buffer, parameters, arguments)           \
	SHFI_EXPORT char *name parameters                             \
	{                                                             \
		const char *given = path;                             \
                                                                      \
		REDIRECT(AT_FDCWD, path, NULL);                       \
		return path == given ? NEXT(name) arguments :         \
				       resolve_in_tree(path, buffer); \
	}

/* clang-format off */
HOOK_RESOLVING(realpath, resolved, (const char *path, char *resolved),
	       (path, resolved))
HOOK_RESOLVING(__realpath_chk, resolved,
	       (const char *path, char *resolved, size_t size),
	       (path, resolved, size))
HOOK_RESOLVING(canonicalize_file_name, NULL, (const char *path), (path))

HOOK(DIR *, NULL, opendir, (const char *path), (path))
HOOK(int, -1, access, (const char *path, int mode), (path, mode))
HOOK(int, -1, eaccess, (const char *path, int mode), (path, mode))
HOOK(int, -1, euidaccess, (const char *path, int mode), (path, mode))
HOOK_AT(int, -1, faccessat, (int at, const char *path, int mode, int flags),
	(at, path, mode, flags))
HOOK(ssize_t, -1, readlink, (const char *path, char *target, size_t size),
     (path, target, size))
HOOK_AT(ssize_t, -1, readlinkat,
	(int at, const char *path, char *target, size_t size),
	(at, path, target, size))
HOOK(ssize_t, -1, __readlink_chk,
     (const char *path, char *target, size_t size, size_t room),
     (path, target, size, room))
HOOK_AT(ssize_t, -1, __readlinkat_chk,
	(int at, const char *path, char *target, size_t size, size_t room),
	(at, path, target, size, room))
HOOK(ssize_t, -1, getxattr,
     (const char *path, const char *name, void *value, size_t size),
     (path, name, value, size))
HOOK(ssize_t, -1, lgetxattr,
     (const char *path, const char *name, void *value, size_t size),
     (path, name, value, size))
HOOK(ssize_t, -1, listxattr, (const char *path, char *names, size_t size),
     (path, names, size))
HOOK(ssize_t, -1, llistxattr, (const char *path, char *names, size_t size),
     (path, names, size))
HOOK(int, -1, statfs, (const char *path, struct statfs *status), (path, status))
HOOK(int, -1, statvfs, (const char *path, struct statvfs *status),
     (path, status))
HOOK(long, -1, pathconf, (const char *path, int name), (path, name))
HOOK(int, -1, inotify_add_watch, (int fd, const char *path, uint32_t mask),
     (fd, path, mask))
HOOK(int, errno, posix_spawn_file_actions_addopen,
     (posix_spawn_file_actions_t *actions, int fd, const char *path, int flags,
      mode_t mode),
     (actions, fd, path, flags, mode))
/* clang-format on */

ALIAS(open64, open);
ALIAS(openat64, openat);
ALIAS(__open64_2, __open_2);
ALIAS(__openat64_2, __openat_2);
ALIAS(fopen64, fopen);
ALIAS(freopen64, freopen);
ALIAS(statfs64, statfs);
ALIAS(statvfs64, statvfs);
