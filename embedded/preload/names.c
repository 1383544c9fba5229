// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Which paths the preload answers for, however they are spelled, and where it sends them. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "hook.h"

#define NODES "/dev/infiniband/"

/* Each root of an RDMA directory begins with one of these. */
static const char *const stems[] = { "/sys/class/infiniband", "/dev/infiniband",
				     "/sys/devices/platform/" SHFI_PARENT_STEM };

/* Only a process that has been sent to the tree can have a descriptor of a directory there. */
static atomic_bool has_visited_tree;
static _Atomic enum {
	UNKNOWN,
	MAYBE_IN_TREE,
	ELSEWHERE
} working_directory;

static const char *after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL :
						       text + strlen(prefix);
}

static bool is_rdma_path(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(stems); i++)
		if (after(path, stems[i]))
			return true;
	return false;
}

const char *shfi_path_in_tree(const char *path)
{
	static const char tree[] = SHFI_TREE_SUFFIX "/";

	for (const char *at = path; (at = strstr(at, tree)); at++) {
		const char *after_view = strchr(at + strlen(tree), '/');

		if (after_view && is_rdma_path(after_view))
			return after_view;
	}
	return NULL;
}

/* Not through libc, whose functions may be our own hooks, or allocate. */
bool shfi_read_name(int at, char *name, size_t size)
{
	static const char deleted[] = " (deleted)";
	char link[32] = "/proc/self/cwd";
	int saved_errno = errno;
	long length = at == AT_FDCWD ? syscall(SYS_getcwd, name, size) - 1 : 0;

	if (at != AT_FDCWD)
		snprintf(link, sizeof(link), "/proc/self/fd/%d", at);
	/* Only /proc names a directory that has gone, as the tree does with its service. */
	if (length <= 0)
		length = syscall(SYS_readlinkat, AT_FDCWD, link, name, size);
	errno = saved_errno;
	if (length <= 0 || (size_t)length == size)
		return false;
	name[length] = '\0';
	length -= (long)strlen(deleted);
	if (length > 0 && !strcmp(name + length, deleted) &&
	    shfi_path_in_tree(name))
		name[length] = '\0';
	return *name == '/';
}

/* A name that is too long for so little stack is looked at in full, each time. */
static __attribute__((noinline)) void find_working_directory(void)
{
	char name[512];

	working_directory = shfi_read_name(AT_FDCWD, name, sizeof(name)) &&
					    !shfi_path_in_tree(name) ?
				    ELSEWHERE :
				    MAYBE_IN_TREE;
}

void shfi_forget_working_directory(void)
{
	working_directory = UNKNOWN;
}

bool shfi_may_be_rdma_path(int at, const char *path)
{
	if (!path || !*path)
		return false;
	if (strstr(path, "infiniband") || strstr(path, SHFI_PARENT_STEM))
		return true;
	if (*path == '/')
		return false;
	if (at != AT_FDCWD)
		return has_visited_tree;
	if (working_directory == UNKNOWN)
		find_working_directory();
	return working_directory == MAYBE_IN_TREE;
}

static bool is_dots(const char *name, size_t length, size_t dots)
{
	return length == dots && strspn(name, ".") == dots;
}

/* Whether @path is one of the roots, and not something below. */
static bool is_root(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(stems); i++) {
		const char *rest = after(path, stems[i]);

		if (rest && !strchr(rest, '/'))
			return true;
	}
	return false;
}

/*
 * Appends @path to the absolute path in @whole, which is empty for the root. Below an RDMA root
 * there are symbolic links, so there ".." is left for the kernel to follow. Sets @has_left if it leads out of a root.
 */
static bool append(char whole[PATH_MAX], const char *path, bool *has_left)
{
	size_t end = strlen(whole);

	while (*(path += strspn(path, "/"))) {
		size_t length = strcspn(path, "/");

		if (end + length + 2 >= PATH_MAX)
			return false;
		if (is_dots(path, length, 2) &&
		    (!is_rdma_path(whole) || is_root(whole))) {
			*has_left |= is_root(whole);
			end = end ? strrchr(whole, '/') - whole : 0;
		} else if (!is_dots(path, length, 1)) {
			whole[end++] = '/';
			memcpy(whole + end, path, length);
			end += length;
		}
		whole[end] = '\0';
		path += length;
	}
	/* Such an ending asks for a directory, and makes a link be followed. */
	if (!end || path[-1] == '/' ||
	    (path[-1] == '.' && whole[end - 1] != '.'))
		memcpy(whole + end, "/", sizeof("/"));
	return true;
}

enum route {
	UNRELATED,
	INTO_TREE,
	WITHIN_TREE,
	OUT_OF_TREE,
};

/* Gives the absolute path that the program means. */
static enum route resolve(int at, const char *path, char meant[PATH_MAX])
{
	const char *in_tree = NULL;
	bool has_left = false;

	*meant = '\0';
	if (*path != '/') {
		if (!shfi_read_name(at, meant, PATH_MAX))
			return UNRELATED;
		/* A program that walks the fabric's directory by its own name is to find it as it is. */
		if (at == AT_FDCWD || has_visited_tree)
			in_tree = shfi_path_in_tree(meant);
		if (in_tree)
			memmove(meant, in_tree, strlen(in_tree) + 1);
		else if (!meant[1])
			*meant = '\0';
	}
	if (!append(meant, path, &has_left))
		return UNRELATED;
	if (is_rdma_path(meant))
		/* A working directory may have outlasted its tree. */
		return in_tree && at != AT_FDCWD ? WITHIN_TREE : INTO_TREE;
	return in_tree || has_left ? OUT_OF_TREE : UNRELATED;
}

/* A number of one or two digits, as Linux would write it; or -1. */
static int read_index(const char *text)
{
	size_t length = strspn(text, "0123456789");

	return !text[length] && (length == 1 || (length == 2 && *text != '0')) ?
		       (int)strtol(text, NULL, 10) :
		       -1;
}

int shfi_node_named(const char *name)
{
	static const struct {
		const char *stem;
		int first_role, count;
	} kinds[] = {
		{ SHFI_NODE_STEM, 0, SHFI_MAX_DEVICES },
		{ SHFI_UMAD_STEM, SHFI_FIRST_UMAD_NODE, SHFI_MAX_UMAD_NODES },
		{ SHFI_ISSM_STEM, SHFI_FIRST_ISSM_NODE, SHFI_MAX_UMAD_NODES },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		const char *digits = after(name, kinds[i].stem);
		int index = digits ? read_index(digits) : -1;

		if (index >= 0 && index < kinds[i].count)
			return kinds[i].first_role + index;
	}
	return !strcmp(name, SHFI_CM_NODE_NAME) ? SHFI_CM_NODE : SHFI_NO_NODE;
}

static __attribute__((noinline)) int find_node(int at, const char *path)
{
	char meant[PATH_MAX];
	const char *name = resolve(at, path, meant) != UNRELATED ?
				   after(meant, NODES) :
				   NULL;

	return name ? shfi_node_named(name) : SHFI_NO_NODE;
}

int shfi_node_at(int at, const char *path)
{
	return shfi_may_be_rdma_path(at, path) ? find_node(at, path) :
						 SHFI_NO_NODE;
}

/* Counters change all the time, so their files are written when they are looked at. */
static int refresh_counters(const char *meant)
{
	const char *counters = strstr(meant, "counters"),
		   *name = strrchr(meant, '/') + 1;
	struct shfi_service_request request;

	if (!counters)
		return 0;
	shfi_begin_request(&request, SHFI_DO_WRITE_COUNTERS);
	snprintf(request.pattern, sizeof(request.pattern), "%s",
		 name > counters && *name && *name != '.' ? name : "*");
	return shfi_ask_as_visitor(&request, NULL);
}

/* A missing file may have been cleaned away. */
static int mend_tree(const char *real)
{
	struct shfi_service_request request;

	if (!syscall(SYS_faccessat, AT_FDCWD, real, F_OK) || errno != ENOENT)
		return 0;
	shfi_begin_request(&request, SHFI_DO_WRITE_TREE);
	return shfi_ask_as_visitor(&request, NULL);
}

static int enter_tree(const char *meant, char real[PATH_MAX])
{
	int err = shfi_find_tree(real);
	size_t length = err ? 0 : strlen(real);

	has_visited_tree = true;
	if (err)
		return err;
	if (length + snprintf(real + length, PATH_MAX - length, "%s", meant) >=
	    PATH_MAX)
		return -ENAMETOOLONG;
	return refresh_counters(meant) ?: mend_tree(real);
}

const char *shfi_redirect(int at, const char *path, char buffer[PATH_MAX])
{
	int saved_errno = errno, err = 0;
	char meant[PATH_MAX];

	switch (resolve(at, path, meant)) {
	case UNRELATED:
		return path;
	case OUT_OF_TREE:
		return memcpy(buffer, meant, strlen(meant) + 1);
	case WITHIN_TREE:
		has_visited_tree = true;
		err = refresh_counters(meant);
		break;
	case INTO_TREE:
		err = enter_tree(meant, buffer);
		path = buffer;
		break;
	}
	errno = err ? -err : saved_errno;
	return err ? NULL : path;
}
