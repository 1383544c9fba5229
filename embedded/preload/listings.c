// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Adds the RDMA directories to the end of listings of the system's directories that hold them. */
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "hook.h"

struct parent {
	const char *path;
	const char *names[3]; /* or none, for the parents of the devices */
};

static const struct parent parents[] = {
	{ "/sys/class",
	  { "infiniband", "infiniband_mad", "infiniband_verbs" } },
	{ "/dev", { "infiniband" } },
	{ "/sys/devices/platform", {} },
};

/* A stream that has passed its own last entry. */
struct listing {
	LIST_ENTRY(listing) entry;
	const DIR *stream;
	unsigned int next;
	struct dirent current;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, listing) listings;
static atomic_uint listing_count;

/* Returns NULL for any other directory. */
static const struct parent *parent_at(int at, const char *path)
{
	struct stat status, candidate;

	/* sysfs and /dev lie on no disk, which rules out most directories at once. */
	if (shfi_real_stat(at, path, &status, AT_EMPTY_PATH) ||
	    major(status.st_dev))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(parents); i++)
		if (!shfi_real_stat(AT_FDCWD, parents[i].path, &candidate, 0) &&
		    candidate.st_dev == status.st_dev &&
		    candidate.st_ino == status.st_ino)
			return &parents[i];
	return NULL;
}

static bool name_child(const struct parent *parent, unsigned int index,
		       struct dirent *child)
{
	char path[sizeof(child->d_name) + 32];
	struct stat status;

	*child = (struct dirent){ .d_ino = 1 + index,
				  .d_reclen = sizeof(*child),
				  .d_type = DT_DIR };
	if (parent->names[0])
		return index < ARRAY_SIZE(parent->names) &&
		       parent->names[index] &&
		       snprintf(child->d_name, sizeof(child->d_name), "%s",
				parent->names[index]);
	snprintf(child->d_name, sizeof(child->d_name), SHFI_PARENT_STEM "%u",
		 index);
	snprintf(path, sizeof(path), "%s/%s", parent->path, child->d_name);
	return !stat(path, &status);
}

/* Gives the next entry that the system lacks. Returns false when none is left. */
static bool next_child(const struct parent *parent, unsigned int *next,
		       struct dirent *child)
{
	char path[sizeof(child->d_name) + 32];
	struct stat status;

	while (name_child(parent, *next, child)) {
		++*next;
		snprintf(path, sizeof(path), "%s/%s", parent->path,
			 child->d_name);
		if (shfi_real_stat(AT_FDCWD, path, &status,
				   AT_SYMLINK_NOFOLLOW))
			return true;
	}
	return false;
}

/* With the mutex held. */
static struct listing *find_listing(const DIR *stream)
{
	struct listing *listing;

	LIST_FOREACH(listing, &listings, entry)
		if (listing->stream == stream)
			break;
	return listing;
}

static struct listing *keep_listing(const DIR *stream)
{
	struct listing *listing;

	pthread_mutex_lock(&mutex);
	listing = find_listing(stream);
	if (!listing && (listing = calloc(1, sizeof(*listing)))) {
		listing->stream = stream;
		LIST_INSERT_HEAD(&listings, listing, entry);
		listing_count++;
	}
	pthread_mutex_unlock(&mutex);
	return listing;
}

static void forget_listing(const DIR *stream)
{
	struct listing *listing;

	if (!listing_count)
		return;
	pthread_mutex_lock(&mutex);
	listing = find_listing(stream);
	if (listing) {
		LIST_REMOVE(listing, entry);
		listing_count--;
	}
	pthread_mutex_unlock(&mutex);
	free(listing);
}

/* In the tree a node is a regular file. */
static struct dirent *disguise(int directory, struct dirent *entry)
{
	if (entry->d_type == DT_REG &&
	    shfi_node_named(entry->d_name) != SHFI_NO_NODE &&
	    shfi_node_at(directory, entry->d_name) != SHFI_NO_NODE)
		entry->d_type = DT_CHR;
	return entry;
}

SHFI_EXPORT struct dirent *readdir(DIR *stream)
{
	struct dirent *entry = NEXT(readdir)(stream);
	const struct parent *parent;
	struct listing *listing;
	int saved_errno;

	if (entry)
		return disguise(dirfd(stream), entry);
	saved_errno = errno;
	parent = parent_at(dirfd(stream), "");
	listing = parent ? keep_listing(stream) : NULL;
	if (listing && next_child(parent, &listing->next, &listing->current))
		entry = &listing->current;
	errno = saved_errno;
	return entry;
}

SHFI_EXPORT int closedir(DIR *stream)
{
	forget_listing(stream);
	return NEXT(closedir)(stream);
}

SHFI_EXPORT void rewinddir(DIR *stream)
{
	forget_listing(stream);
	NEXT(rewinddir)(stream);
}

SHFI_EXPORT void seekdir(DIR *stream, long place)
{
	forget_listing(stream);
	NEXT(seekdir)(stream, place);
}

typedef int filter_t(const struct dirent *);
typedef int compare_t(const struct dirent **, const struct dirent **);

static int add_children(const struct parent *parent, struct dirent ***names,
			int count, filter_t *filter, compare_t *compare)
{
	struct dirent child, **longer;

	for (unsigned int next = 0; next_child(parent, &next, &child);) {
		if (filter && !filter(&child))
			continue;
		longer = reallocarray(*names, count + 1,
				      sizeof(struct dirent *));
		if (!longer)
			break;
		*names = longer;
		longer[count] = malloc(sizeof(child));
		if (longer[count])
			*longer[count++] = child;
	}
	if (compare && count)
		qsort(*names, count, sizeof(struct dirent *),
		      (int (*)(const void *, const void *))compare);
	return count;
}

static int complete_scan(int count, int at, const char *path,
			 struct dirent ***names, filter_t *filter,
			 compare_t *compare)
{
	int saved_errno = errno;
	const struct parent *parent = count < 0 ? NULL : parent_at(at, path);

	if (parent)
		count = add_children(parent, names, count, filter, compare);
	errno = saved_errno;
	return count;
}

SHFI_EXPORT int scandirat(int at, const char *path, struct dirent ***names,
			  filter_t *filter, compare_t *compare)
{
	REDIRECT(at, path, -1);
	return complete_scan(NEXT(scandirat)(at, path, names, filter, compare),
			     at, path, names, filter, compare);
}

SHFI_EXPORT int scandir(const char *path, struct dirent ***names,
			filter_t *filter, compare_t *compare)
{
	REDIRECT(AT_FDCWD, path, -1);
	return complete_scan(NEXT(scandir)(path, names, filter, compare),
			     AT_FDCWD, path, names, filter, compare);
}

ALIAS(readdir64, readdir);
ALIAS(scandir64, scandir);
ALIAS(scandirat64, scandirat);

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static __attribute__((constructor)) void init(void)
{
	pthread_atfork(lock, unlock, unlock);
}
