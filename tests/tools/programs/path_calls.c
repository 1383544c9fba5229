// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Looks for the device by each call of libc's that takes a path, and prints those that fail. */
#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define DEVICE "/sys/class/infiniband/softhfi0"
#define STATE DEVICE "/ports/1/state"

#define TRY(condition) ((condition) || puts(#condition))

static int is_state(const char *path, const struct stat *status, int type)
{
	return !strcmp(path, STATE);
}

static int is_named_state(const char *path, const struct stat *status, int type,
			  struct FTW *place)
{
	return !strcmp(path, STATE) && !strcmp(path + place->base, "state") &&
	       place->level == 3;
}

static int is_class(const struct dirent *entry)
{
	return !strcmp(entry->d_name, "infiniband");
}

static bool fts_finds_state(void)
{
	FTS *walk = fts_open((char *[]){ DEVICE, NULL },
			     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	FTSENT *entry;

	while (walk && (entry = fts_read(walk)))
		if (!strcmp(entry->fts_name, "state"))
			return !access(entry->fts_path, R_OK);
	return false;
}

static bool glob_finds(const char *pattern, const char *path)
{
	glob_t found;

	return !glob(pattern, 0, NULL, &found) && found.gl_pathc == 1 &&
	       !strcmp(found.gl_pathv[0], path);
}

static int times_listed(DIR *stream)
{
	struct dirent *entry;
	int count = 0;

	while ((entry = readdir(stream)))
		count += is_class(entry);
	return count;
}

int main(void)
{
	int class = open("/sys/class", O_RDONLY),
	    nodes = open("/dev/infiniband", O_RDONLY);
	DIR *dev = opendir("/dev");
	char text[PATH_MAX] = "";
	struct dirent **names;
	struct statx extended;
	struct stat status;

	TRY(!access(STATE, R_OK) && !eaccess(STATE, R_OK) &&
	    !euidaccess(STATE, R_OK));
	TRY(!access("//sys/./class/net/../infiniband//softhfi0/", R_OK));
	TRY(!access("/sys/class/infiniband/../net", R_OK));
	TRY(!faccessat(class, "infiniband/softhfi0", R_OK, 0));
	TRY(openat(class, "infiniband/softhfi0/fw_ver", O_RDONLY) >= 0);
	TRY(open(STATE, O_WRONLY) < 0 && !fopen(STATE, "w"));
	TRY(!fstat(openat(nodes, "uverbs0", O_RDWR), &status) &&
	    S_ISCHR(status.st_mode));
	TRY(!fstatat(nodes, "rdma_cm", &status, 0) && S_ISCHR(status.st_mode));
	TRY(!statx(AT_FDCWD, "/dev/infiniband/uverbs0", 0, STATX_MODE,
		   &extended) &&
	    extended.stx_rdev_major == 231);
	TRY(!lstat(DEVICE, &status) && S_ISLNK(status.st_mode));
	TRY(readlink(DEVICE "/device", text, sizeof(text)) > 0);
	TRY(readlinkat(class, "infiniband/softhfi0", text, sizeof(text)) > 0);
	TRY(realpath(DEVICE "/device", text) &&
	    !strcmp(text, "/sys/devices/platform/softhfi-embedded.0"));
	TRY(!strcmp(canonicalize_file_name(DEVICE "/device") ?: "", text));
	TRY(freopen(STATE, "r", stdin) && fgets(text, sizeof(text), stdin) &&
	    !strcmp(text, "4: ACTIVE\n"));
	TRY(!statfs(STATE, &(struct statfs){}) &&
	    !statvfs(STATE, &(struct statvfs){}));
	TRY(pathconf(DEVICE, _PC_NAME_MAX) > 0);
	TRY(listxattr(STATE, NULL, 0) >= 0 && llistxattr(STATE, NULL, 0) >= 0);
	TRY(inotify_add_watch(inotify_init(), STATE, IN_ATTRIB) >= 0);
	TRY(glob_finds("/sys/class/inf*/*/ports/1/stat?", STATE));
	TRY(glob_finds("/dev/*/uverbs*", "/dev/infiniband/uverbs0"));
	TRY(ftw(DEVICE "/ports", is_state, 8) == 1);
	TRY(nftw(DEVICE "/", is_named_state, 8, FTW_PHYS) == 1 ||
	    nftw(DEVICE, is_named_state, 8, 0) == 1);
	TRY(fts_finds_state());
	TRY(scandir("/sys/class", &names, is_class, alphasort) == 1);
	TRY(scandirat(class, "infiniband", &names, NULL, alphasort) == 3);
	TRY(times_listed(dev) == 1 && (rewinddir(dev), times_listed(dev) == 1));
	TRY(!chdir("/sys/class") && !access("infiniband/softhfi0", R_OK));
	TRY(!chdir("/dev/infiniband") && !stat("uverbs0", &status) &&
	    S_ISCHR(status.st_mode) && !access("../null", R_OK));
	return EXIT_SUCCESS;
}
