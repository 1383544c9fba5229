// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Makes the node, and descriptors opened from it, look like a character device. */
#include <errno.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "hook.h"

#define NODE_MODE (S_IFCHR | 0666)

/* What programs built for glibc before 2.33 call. */
int __xstat(int version, const char *path, struct stat *status);
int __xstat64(int version, const char *path, struct stat64 *status);
int __lxstat(int version, const char *path, struct stat *status);
int __lxstat64(int version, const char *path, struct stat64 *status);
int __fxstat(int version, int fd, struct stat *status);
int __fxstat64(int version, int fd, struct stat64 *status);

#define DISGUISE(status, device)                                              \
	do {                                                                  \
		(status)->st_mode = NODE_MODE;                                \
		(status)->st_rdev =                                           \
			makedev(SHFI_NODE_MAJOR, SHFI_NODE_MINOR + (device)); \
	} while (0)

#define HOOK_STAT(name, parameters, arguments)       \
	SHFI_EXPORT int name parameters              \
	{                                            \
		int device = shfi_node_device(path); \
		int result;                          \
                                                     \
		REDIRECT(path, -1);                  \
		result = NEXT(name) arguments;       \
		if (!result && device >= 0)          \
			DISGUISE(status, device);    \
		return result;                       \
	}

#define HOOK_FSTAT(name, parameters, arguments)                       \
	SHFI_EXPORT int name parameters                               \
	{                                                             \
		int result = NEXT(name) arguments;                    \
                                                                      \
		if (!result && S_ISSOCK(status->st_mode) &&           \
		    shfi_is_connection(fd))                           \
			DISGUISE(status, shfi_connection_device(fd)); \
		return result;                                        \
	}

/* clang-format off */
HOOK_STAT(stat, (const char *path, struct stat *status), (path, status))
HOOK_STAT(stat64, (const char *path, struct stat64 *status), (path, status))
HOOK_STAT(lstat, (const char *path, struct stat *status), (path, status))
HOOK_STAT(lstat64, (const char *path, struct stat64 *status), (path, status))
HOOK_STAT(fstatat, (int at, const char *path, struct stat *status, int flags),
	  (at, path, status, flags))
HOOK_STAT(fstatat64,
	  (int at, const char *path, struct stat64 *status, int flags),
	  (at, path, status, flags))
HOOK_STAT(__xstat, (int version, const char *path, struct stat *status),
	  (version, path, status))
HOOK_STAT(__xstat64, (int version, const char *path, struct stat64 *status),
	  (version, path, status))
HOOK_STAT(__lxstat, (int version, const char *path, struct stat *status),
	  (version, path, status))
HOOK_STAT(__lxstat64, (int version, const char *path, struct stat64 *status),
	  (version, path, status))

HOOK_FSTAT(fstat, (int fd, struct stat *status), (fd, status))
HOOK_FSTAT(fstat64, (int fd, struct stat64 *status), (fd, status))
HOOK_FSTAT(__fxstat, (int version, int fd, struct stat *status),
	   (version, fd, status))
HOOK_FSTAT(__fxstat64, (int version, int fd, struct stat64 *status),
	   (version, fd, status))
/* clang-format on */

SHFI_EXPORT int statx(int at, const char *path, int flags, unsigned int mask,
		      struct statx *status)
{
	int device = shfi_node_device(path);
	int result;

	REDIRECT(path, -1);
	result = NEXT(statx)(at, path, flags, mask, status);
	if (!result && device >= 0) {
		status->stx_mode = NODE_MODE;
		status->stx_rdev_major = SHFI_NODE_MAJOR;
		status->stx_rdev_minor = SHFI_NODE_MINOR + device;
	}
	return result;
}
