// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The programs that the preload cannot get into. */
#include <err.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cli.h"

#define OWN_CLASS (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32)

static bool is_program(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode) &&
	       !access(path, X_OK);
}

/* As execvp() does. The caller frees it. */
static char *find_program(const char *command)
{
	const char *at = getenv("PATH") ?: "/bin:/usr/bin";

	if (strchr(command, '/'))
		return is_program(command) ? strdup(command) : NULL;
	do {
		int length = (int)strcspn(at, ":");
		char *path = shfi_format("%.*s%s%s", length, at,
					 length ? "/" : "", command);

		if (is_program(path))
			return path;
		free(path);
		at += length;
	} while (*at++);
	return NULL;
}

/* The loader ignores LD_PRELOAD for a program that gains any of this. */
static const char *privilege_of(const char *path)
{
	struct statvfs mount;
	struct stat status;

	if (stat(path, &status) || statvfs(path, &mount) ||
	    (mount.f_flag & ST_NOSUID) ||
	    prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) > 0)
		return NULL;
	if ((status.st_mode & S_ISUID) && status.st_uid != getuid())
		return "is setuid";
	if ((status.st_mode & S_ISGID) && status.st_gid != getgid())
		return "is setgid";
	if (getuid() && getxattr(path, "security.capability", NULL, 0) > 0)
		return "has file capabilities";
	return NULL;
}

static bool has_interpreter(int fd, const ElfW(Ehdr) * header)
{
	ElfW(Phdr) segment;

	for (size_t i = 0; i < header->e_phnum; i++)
		if (pread(fd, &segment, sizeof(segment),
			  (off_t)(header->e_phoff + i * sizeof(segment))) ==
			    sizeof(segment) &&
		    segment.p_type == PT_INTERP)
			return true;
	return false;
}

/* The loader has no interpreter either, and does preload what it runs. */
static bool is_loader(const char *path)
{
	return !strncmp(basename(path), "ld-", 3) ||
	       !strcmp(basename(path), "ld.so");
}

static const char *obstacle_in(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	const char *obstacle = NULL;
	ElfW(Ehdr) header;

	if (fd < 0)
		return NULL;
	if (read(fd, &header, sizeof(header)) == sizeof(header) &&
	    !memcmp(header.e_ident, ELFMAG, SELFMAG)) {
		if (header.e_ident[EI_CLASS] != OWN_CLASS)
			obstacle = "is built for another word size";
		else if (!has_interpreter(fd, &header) && !is_loader(path))
			obstacle = "is statically linked";
	}
	close(fd);
	return obstacle;
}

/* Only a warning: a launcher such as sudo or busybox has no use for the device. */
void shfi_warn_if_out_of_reach(const char *command)
{
	char *path = find_program(command);
	const char *why;

	if (!path)
		return;
	if ((why = privilege_of(path)))
		warnx("%s %s, so neither it nor its children will see softhfi0; run softhfi under it, or use the kernel module",
		      path, why);
	else if ((why = obstacle_in(path)))
		warnx("%s %s, so it will not see softhfi0, though its children may",
		      path, why);
	free(path);
}
