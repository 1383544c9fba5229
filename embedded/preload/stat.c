// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Makes the nodes, and descriptors opened from them, look like character devices. */
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "hook.h"

#define NODE_MODE (S_IFCHR | 0666)

/* What programs built for glibc before 2.33 call. */
int __xstat(int version, const char *path, struct stat *status);
int __lxstat(int version, const char *path, struct stat *status);
int __fxstat(int version, int fd, struct stat *status);
int __fxstatat(int version, int at, const char *path, struct stat *status,
	       int flags);

static dev_t number_of(int role)
{
	if (role >= SHFI_FIRST_ISSM_NODE)
		return makedev(SHFI_NODE_MAJOR,
			       SHFI_ISSM_MINOR + role - SHFI_FIRST_ISSM_NODE);
	if (role >= SHFI_FIRST_UMAD_NODE)
		return makedev(SHFI_NODE_MAJOR, role - SHFI_FIRST_UMAD_NODE);
	return role == SHFI_CM_NODE ?
		       makedev(SHFI_CM_NODE_MAJOR, SHFI_CM_NODE_MINOR) :
		       makedev(SHFI_NODE_MAJOR, SHFI_NODE_MINOR + role);
}

/* The role of the node that a call has described, given what it has found. */
static int node_of(int at, const char *path, mode_t mode)
{
	struct shfi_socket_name name;

	if (path && *path)
		return S_ISREG(mode) ? shfi_node_at(at, path) : SHFI_NO_NODE;
	return S_ISSOCK(mode) && shfi_has_opened_node &&
			       shfi_read_socket_name(at, &name) &&
			       name.role < SHFI_CONNECTION ?
		       name.role :
		       SHFI_NO_NODE;
}

static int disguise(int result, int at, const char *path, struct stat *status)
{
	int role = result ? SHFI_NO_NODE : node_of(at, path, status->st_mode);

	if (role != SHFI_NO_NODE) {
		status->st_mode = NODE_MODE;
		status->st_rdev = number_of(role);
	}
	return result;
}

/* glibc before 2.33 lacks half of these functions, but a program that looks for one finds our hook. */
#define STAT(name, arguments, at, path, flags)                  \
	({                                                      \
		typeof(&name) next = NEXT(name);                \
                                                                \
		next ? next arguments :                         \
		       shfi_real_stat(at, path, status, flags); \
	})

#define HOOK_STAT(name, at, flags, parameters, arguments)                   \
	SHFI_EXPORT int name parameters                                     \
	{                                                                   \
		const char *given = path;                                   \
                                                                            \
		REDIRECT(at, path, -1);                                     \
		return disguise(STAT(name, arguments, at, path, flags), at, \
				given, status);                             \
	}

/* clang-format off */
HOOK_STAT(stat, AT_FDCWD, 0, (const char *path, struct stat *status),
	  (path, status))
HOOK_STAT(lstat, AT_FDCWD, AT_SYMLINK_NOFOLLOW,
	  (const char *path, struct stat *status), (path, status))
HOOK_STAT(fstatat, at, flags,
	  (int at, const char *path, struct stat *status, int flags),
	  (at, path, status, flags))
HOOK_STAT(__xstat, AT_FDCWD, 0,
	  (int version, const char *path, struct stat *status),
	  (version, path, status))
HOOK_STAT(__lxstat, AT_FDCWD, AT_SYMLINK_NOFOLLOW,
	  (int version, const char *path, struct stat *status),
	  (version, path, status))
HOOK_STAT(__fxstatat, at, flags,
	  (int version, int at, const char *path, struct stat *status,
	   int flags),
	  (version, at, path, status, flags))
/* clang-format on */

SHFI_EXPORT int fstat(int fd, struct stat *status)
{
	return disguise(STAT(fstat, (fd, status), fd, "", AT_EMPTY_PATH), fd,
			NULL, status);
}

SHFI_EXPORT int __fxstat(int version, int fd, struct stat *status)
{
	return disguise(STAT(__fxstat, (version, fd, status), fd, "",
			     AT_EMPTY_PATH),
			fd, NULL, status);
}

SHFI_EXPORT int statx(int at, const char *path, int flags, unsigned int mask,
		      struct statx *status)
{
	const char *given = path;
	int result, role;

	REDIRECT(at, path, -1);
	result = NEXT(statx)(at, path, flags, mask, status);
	role = result ? SHFI_NO_NODE : node_of(at, given, status->stx_mode);
	if (role != SHFI_NO_NODE) {
		status->stx_mode = NODE_MODE;
		status->stx_rdev_major = major(number_of(role));
		status->stx_rdev_minor = minor(number_of(role));
	}
	return result;
}

ALIAS(stat64, stat);
ALIAS(lstat64, lstat);
ALIAS(fstat64, fstat);
ALIAS(fstatat64, fstatat);
ALIAS(__xstat64, __xstat);
ALIAS(__lxstat64, __lxstat);
ALIAS(__fxstat64, __fxstat);
ALIAS(__fxstatat64, __fxstatat);
