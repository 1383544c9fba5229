// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The calls that walk directories inside libc, where no other hook sees them. */
#include <dirent.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "hook.h"

static void *open_stream(const char *path)
{
	return opendir(path);
}

static struct dirent *read_stream(void *stream)
{
	return readdir(stream);
}

static void close_stream(void *stream)
{
	closedir(stream);
}

SHFI_EXPORT int glob(const char *pattern, int flags,
		     int (*on_error)(const char *, int), glob_t *found)
{
	int result;

	if (!found || flags & GLOB_ALTDIRFUNC)
		return NEXT(glob)(pattern, flags, on_error, found);
	found->gl_opendir = open_stream;
	found->gl_readdir = read_stream;
	found->gl_closedir = close_stream;
	found->gl_stat = stat;
	found->gl_lstat = lstat;
	result = NEXT(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
	if (!result)
		found->gl_flags &= ~GLOB_ALTDIRFUNC;
	return result;
}

/* A walk in the tree, whose visitor is to see the paths below the root that it gave. */
struct walk {
	const char *given;
	int given_length, real_length;
	__nftw_func_t visit;
	__ftw_func_t visit_simply;
};

static _Thread_local const struct walk *current;

static int length_without_slashes(const char *path)
{
	size_t length = strlen(path);

	while (length > 1 && path[length - 1] == '/')
		length--;
	return (int)length;
}

static int visit_as_given(const char *real, const struct stat *status, int type,
			  struct FTW *place)
{
	const struct walk *walk = current;
	char path[PATH_MAX];
	const char *slash;
	struct FTW shown;

	snprintf(path, sizeof(path), "%.*s%s", walk->given_length, walk->given,
		 real + walk->real_length);
	if (!walk->visit)
		return walk->visit_simply(path, status,
					  type == FTW_SLN ? FTW_NS : type);
	slash = strrchr(path, '/');
	shown = (struct FTW){ .base = slash ? (int)(slash + 1 - path) : 0,
			      .level = place->level };
	return walk->visit(path, status, type, &shown);
}

static int walk_tree(struct walk *walk, const char *real, int descriptors,
		     int flags)
{
	const struct walk *outer = current;
	int result;

	walk->given_length = length_without_slashes(walk->given);
	walk->real_length = length_without_slashes(real);
	current = walk;
	result = NEXT(nftw)(real, visit_as_given, descriptors, flags);
	current = outer;
	return result;
}

SHFI_EXPORT int nftw(const char *path, __nftw_func_t visit, int descriptors,
		     int flags)
{
	struct walk walk = { .given = path, .visit = visit };

	REDIRECT(AT_FDCWD, path, -1);
	return path == walk.given ?
		       NEXT(nftw)(path, visit, descriptors, flags) :
		       walk_tree(&walk, path, descriptors, flags);
}

SHFI_EXPORT int ftw(const char *path, __ftw_func_t visit, int descriptors)
{
	struct walk walk = { .given = path, .visit_simply = visit };

	REDIRECT(AT_FDCWD, path, -1);
	return path == walk.given ? NEXT(ftw)(path, visit, descriptors) :
				    walk_tree(&walk, path, descriptors, 0);
}

/* The entries of such a walk have the tree's own paths, which any call accepts. */
SHFI_EXPORT FTS *fts_open(char *const *paths, int options,
			  int (*compare)(const FTSENT **, const FTSENT **))
{
	size_t count = 0, ours = 0;
	char(*buffers)[PATH_MAX];
	const char **real;
	FTS *walk = NULL;
	bool has_failed;

	for (; paths && paths[count]; count++)
		ours += shfi_may_be_rdma_path(AT_FDCWD, paths[count]);
	if (!ours)
		return NEXT(fts_open)(paths, options, compare);
	real = calloc(count + 1, sizeof(*real));
	buffers = calloc(count, sizeof(*buffers));
	has_failed = !real || !buffers;
	for (size_t i = 0; !has_failed && i < count; i++) {
		real[i] = *paths[i] ? shfi_redirect(AT_FDCWD, paths[i],
						    buffers[i]) :
				      paths[i];
		has_failed = !real[i];
	}
	if (!has_failed)
		walk = NEXT(fts_open)((char *const *)real, options, compare);
	free(buffers);
	free(real);
	return walk;
}

ALIAS(glob64, glob);
ALIAS(nftw64, nftw);
ALIAS(ftw64, ftw);
ALIAS(fts64_open, fts_open);
