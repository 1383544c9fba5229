// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The calls that take pages from a file, and so from every mapping of it. */
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pages.h"

struct cut {
	struct shfi_page_change change;
	enum shfi_page_step step;
	struct stat file;
	uint64_t start, end; /* in the file */
	bool found;
};

/* A page that is cut only in part stays, with zeroes. */
static bool report_mapping(const struct shfi_mapping *mapping, void *argument)
{
	struct cut *cut = argument;
	uint64_t start = MAX(cut->start, mapping->offset);
	uint64_t end = MIN(cut->end - cut->end % getpagesize(),
			   mapping->offset + mapping->end - mapping->start);
	uintptr_t origin = mapping->start - mapping->offset;

	if (mapping->is_shared && mapping->inode == cut->file.st_ino &&
	    mapping->device == cut->file.st_dev && start < end)
		cut->found |= shfi_report_pages(&cut->change, origin + start,
						origin + end, cut->step);
	return true;
}

static void begin_cut(struct cut *cut, const char *call, int fd, off_t start,
		      uint64_t end)
{
	*cut = (struct cut){ .change = shfi_begin_change(call),
			     .step = SHFI_PAGES_LEAVING,
			     .start = start,
			     .end = end };
	if (shfi_has_regions() && start >= 0 &&
	    !shfi_real_stat(fd, "", &cut->file, AT_EMPTY_PATH) &&
	    start < cut->file.st_size)
		shfi_visit_mappings(0, report_mapping, cut);
}

static int end_cut(struct cut *cut, int result)
{
	cut->step = result ? SHFI_PAGES_STAYED : SHFI_PAGES_GONE;
	if (cut->found)
		shfi_visit_mappings(0, report_mapping, cut);
	return result;
}

SHFI_EXPORT int ftruncate(int fd, off_t length)
{
	struct cut cut;

	begin_cut(&cut, __func__, fd, length, UINT64_MAX);
	return end_cut(&cut, NEXT(ftruncate)(fd, length));
}

SHFI_EXPORT int fallocate(int fd, int mode, off_t start, off_t length)
{
	struct cut cut = {};

	if (mode & FALLOC_FL_PUNCH_HOLE)
		begin_cut(&cut, __func__, fd, start, (uint64_t)start + length);
	return end_cut(&cut, NEXT(fallocate)(fd, mode, start, length));
}

SHFI_EXPORT int ftruncate64(int fd, off64_t length)
	__attribute__((alias("ftruncate")));
SHFI_EXPORT int fallocate64(int fd, int mode, off64_t start, off64_t length)
	__attribute__((alias("fallocate")));
