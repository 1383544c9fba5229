// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The buffers that are the device's. A source has a checksum, unless the device itself may change it.
 * A destination that no other request shares may hold junk, or be poisoned, until the device gives it back.
 */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../memory/pages.h"
#include "watch.h"

#define MOST_COVERED (256U << 10)

static struct sets {
	struct shfi_interval *checked, *unchecked; /* sources */
	struct shfi_interval *exclusive, *shared; /* destinations */
} sets;
static atomic_size_t count;

static struct shfi_watched_buffer *buffer_of(struct shfi_interval *range)
{
	return range ? container_of(range, struct shfi_watched_buffer, range) :
		       NULL;
}

static struct shfi_watched_buffer *find(struct shfi_interval *set,
					uintptr_t start, uintptr_t end)
{
	return buffer_of(shfi_interval_find(set, start, end, NULL, NULL));
}

static void move(struct shfi_watched_buffer *buffer, struct shfi_interval **set)
{
	if (buffer->set)
		shfi_interval_remove(buffer->set, &buffer->range);
	if (set)
		shfi_interval_add(set, &buffer->range);
	if (!buffer->set != !set)
		count += set ? 1 : -1;
	buffer->set = set;
}

static char *start_of(const struct shfi_watched_buffer *buffer)
{
	return (char *)buffer->range.start;
}

static size_t length_of(const struct shfi_watched_buffer *buffer)
{
	return buffer->range.end - buffer->range.start;
}

/* The program may have replaced the signal handler that a guarded copy needs. */
static bool is_protected(const struct shfi_watched_buffer *buffer)
{
	return shfi_pages_are_protected(buffer->region->entry->pages);
}

struct shfi_watched_buffer *
shfi_find_destination(uintptr_t start, uintptr_t end,
		      bool (*accepts)(const struct shfi_interval *range,
				      const void *argument),
		      const void *argument)
{
	return buffer_of(
		shfi_interval_find(sets.exclusive, start, end, accepts, argument) ?:
			shfi_interval_find(sets.shared, start, end, accepts,
					   argument));
}

struct shfi_watched_buffer *shfi_find_buffer(uintptr_t start, uintptr_t end)
{
	return find(sets.checked, start, end)		?:
		       find(sets.unchecked, start, end) ?:
		       shfi_find_destination(start, end, NULL, NULL);
}

bool shfi_has_buffers(void)
{
	return count;
}

void shfi_buffers_forget(void)
{
	sets = (struct sets){};
	count = 0;
}

/* Junk */

static char *reach(const struct shfi_watched_buffer *buffer)
{
	return buffer->is_poisoned || is_protected(buffer) ?
		       shfi_forced(start_of(buffer)) :
		       start_of(buffer);
}

/* The memory may have been unmapped, so it is reached only by guarded copies. */
void shfi_cover(struct shfi_watched_buffer *buffer, uint32_t total)
{
	uint32_t length =
		MIN(total - MIN(total, buffer->offset), length_of(buffer));
	char *junk;

	length = MIN(length, MOST_COVERED);

	if (buffer->set != &sets.exclusive || buffer->covered || !length ||
	    !(buffer->saved = malloc(2UL * length)))
		return;
	junk = memset(buffer->saved + length, SHFI_JUNK, length);
	if (shfi_copy(buffer->saved, reach(buffer), length, SHFI_COPY_PLAIN) &&
	    shfi_copy(reach(buffer), junk, length, SHFI_COPY_PLAIN))
		buffer->covered = length;
	else
		shfi_uncover(buffer);
}

/* If anything else is there, the program has put the memory to another use, which must not be disturbed. */
void shfi_uncover(struct shfi_watched_buffer *buffer)
{
	uint32_t length = buffer->covered;
	char *found = length ? buffer->saved + length : NULL;

	if (length &&
	    shfi_copy(found, reach(buffer), length, SHFI_COPY_PLAIN) &&
	    *found == (char)SHFI_JUNK && !memcmp(found, found + 1, length - 1))
		shfi_copy(reach(buffer), buffer->saved, length,
			  SHFI_COPY_END_LAST);
	free(buffer->saved);
	buffer->saved = NULL;
	buffer->covered = 0;
}

static void uncover_range(struct shfi_interval *range, void *unused)
{
	shfi_uncover(buffer_of(range));
}

static void unpoison_range(struct shfi_interval *range, void *unused)
{
	struct shfi_watched_buffer *buffer = buffer_of(range);

	if (buffer->is_poisoned)
		shfi_unpoison(start_of(buffer), length_of(buffer));
	buffer->is_poisoned = false;
}

/* Beginning and ending */

struct shfi_watched_buffer *
shfi_watch_source(struct shfi_watched_buffer *buffer)
{
	uintptr_t start = buffer->range.start, end = buffer->range.end;
	struct shfi_watched_buffer *earlier;

	/* The device has to read it. */
	shfi_intervals_visit(sets.exclusive, start, end, unpoison_range, NULL);
	if (!shfi_checks(SHFI_IN_FLIGHT) || is_protected(buffer) ||
	    shfi_find_destination(start, end, NULL, NULL) ||
	    !shfi_checksum(start_of(buffer), length_of(buffer),
			   &buffer->checksum)) {
		move(buffer, &sets.unchecked);
		return NULL;
	}
	earlier = find(sets.checked, start, end);
	move(buffer, &sets.checked);
	if (!earlier || earlier->range.start != start ||
	    earlier->range.end != end || earlier->checksum == buffer->checksum)
		return NULL;
	move(earlier, &sets.unchecked);
	return earlier;
}

bool shfi_source_has_changed(const struct shfi_watched_buffer *buffer)
{
	size_t slack = buffer->range.start % getpagesize();
	uint32_t checksum;

	if (buffer->set != &sets.checked || is_protected(buffer))
		return false;
	if (shfi_checksum(start_of(buffer), length_of(buffer), &checksum))
		return checksum != buffer->checksum;
	/* Protecting its pages does no harm, and unmapping them does. */
	return syscall(SYS_msync, start_of(buffer) - slack,
		       length_of(buffer) + slack, MS_ASYNC) &&
	       errno == ENOMEM;
}

/* Benchmarks post one buffer many times over, and send from it too. */
void shfi_watch_destination(struct shfi_watched_buffer *buffer)
{
	uintptr_t start = buffer->range.start, end = buffer->range.end;
	bool is_shared = shfi_find_buffer(start, end);

	for (struct shfi_watched_buffer *other;
	     is_shared && (other = find(sets.exclusive, start, end));) {
		unpoison_range(&other->range, NULL);
		shfi_uncover(other);
		move(other, &sets.shared);
	}
	move(buffer, is_shared ? &sets.shared : &sets.exclusive);

	if (!is_shared && shfi_checks(SHFI_RECEIVE_BUFFER))
		buffer->is_poisoned =
			shfi_poison(start_of(buffer), length_of(buffer));
}

void shfi_unwatch_buffer(struct shfi_watched_buffer *buffer)
{
	if (!buffer->set)
		return;
	unpoison_range(&buffer->range, NULL);
	shfi_uncover(buffer);
	move(buffer, NULL);
	LIST_REMOVE(buffer, of_region);
}

void shfi_device_reaches(uintptr_t start, uintptr_t end, bool writes)
{
	if (shfi_provokes(SHFI_RECEIVE_BUFFER))
		shfi_intervals_visit(sets.exclusive, start, end, uncover_range,
				     NULL);
	for (struct shfi_watched_buffer *source;
	     writes && (source = find(sets.checked, start, end));)
		move(source, &sets.unchecked);
}
