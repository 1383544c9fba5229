// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Hooks for the allocator functions in which glibc returns pages to the kernel, by internal calls
 * that cannot be hooked. Most frees return none, and must leave their region valid: registration
 * caches rely on that. Other allocators call munmap() and madvise(), and need nothing here.
 */
#include <alloca.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "pages.h"
#include <common/system.h>

/* What precedes each block of glibc's. */
struct chunk {
	size_t lead; /* from the start of its mapping, if it has one of its own */
	size_t size; /* with these flags */
};

#define IS_MMAPPED 2
#define NON_MAIN_ARENA 4
#define CHUNK_FLAGS 7

/* The arenas of threads consist of heaps, each aligned to its greatest size. */
struct heap {
	void *arena;
	struct heap *previous;
	size_t size;
};

#define HEAP_ALIGNMENT (64UL << 20)
/* From 2 on, this makes heaps of huge pages, with an alignment that glibc does not tell. */
#define HUGE_PAGES "glibc.malloc.hugetlb="
#define TUNABLES "GLIBC_TUNABLES="

/* A sanitizer maps a block of this size by itself, and unmaps it at a time of its choosing. */
#define SANITIZER_MAPPED_SIZE (128UL << 10)

extern __attribute__((weak)) int __sanitizer_get_ownership(const void *block);
extern __attribute__((weak)) size_t
__sanitizer_get_allocated_size(const void *block);

extern void *__curbrk;

static bool allocator_is_glibc, heaps_are_known;

/* A call of free(), or of realloc(). */
struct release {
	struct shfi_page_change change;
	void *block;
	bool resizes;
	size_t size;
};

static void *carry_out(const struct release *release)
{
	if (release->resizes)
		return NEXT(realloc)(release->block, release->size);
	NEXT(free)(release->block);
	return NULL;
}

static const struct chunk *chunk_of(const void *block)
{
	return (const struct chunk *)block - 1;
}

static uintptr_t end_of(const struct chunk *chunk)
{
	return (uintptr_t)chunk + (chunk->size & ~CHUNK_FLAGS);
}

static void *release_mapping(struct release *release, uintptr_t start,
			     uintptr_t end)
{
	uintptr_t kept_end = start;
	void *result;

	if (!shfi_report_pages(&release->change, start, end,
			       SHFI_PAGES_LEAVING))
		return carry_out(release);
	result = carry_out(release);
	if (result == release->block && allocator_is_glibc)
		kept_end = end_of(chunk_of(result));
	else if (result == release->block || (!result && release->size))
		kept_end = end;
	shfi_report_pages(&release->change, kept_end, end, SHFI_PAGES_GONE);
	shfi_report_pages(&release->change, start, end, SHFI_PAGES_STAYED);
	return result;
}

/*
 * Not sbrk(0): UCX replaces that with a function that reads the break and sets it again, which
 * would undo what another thread's malloc() has added in between.
 */
static uintptr_t current_break(void)
{
	return (uintptr_t)__atomic_load_n(&__curbrk, __ATOMIC_RELAXED);
}

static void *release_in_main_arena(struct release *release)
{
	uintptr_t before = current_break();
	void *result = carry_out(release);
	uintptr_t after = current_break();

	if (after < before)
		shfi_report_pages(&release->change, after, before,
				  SHFI_PAGES_GONE);
	return result;
}

/* An arena keeps its first heap for ever. Any other may be unmapped by now. */
static size_t size_now(struct heap *heap, bool is_first, size_t before)
{
	struct iovec to = { &before, sizeof(before) },
		     from = { &heap->size, sizeof(before) };
	int saved_errno = errno;

	if (is_first)
		return __atomic_load_n(&heap->size, __ATOMIC_RELAXED);
	if (process_vm_readv(shfi_gettid(), &to, 1, &from, 1, 0) < 0 &&
	    errno == EFAULT)
		before = 0;
	errno = saved_errno;
	return before;
}

/* When a heap goes, the one before it is trimmed, or goes too. */
static void *release_in_heaps(struct release *release, struct heap *last,
			      size_t count)
{
	struct heap **heaps = alloca(count * sizeof(struct heap *));
	size_t *sizes = alloca(count * sizeof(*sizes)), size = 0;
	void *result;

	for (size_t i = 0; i < count; i++, last = last->previous) {
		heaps[i] = last;
		sizes[i] = __atomic_load_n(&last->size, __ATOMIC_RELAXED);
	}
	result = carry_out(release);
	for (size_t i = 0; i < count && !size; i++) {
		size = size_now(heaps[i], i == count - 1, sizes[i]);
		if (size < sizes[i])
			shfi_report_pages(&release->change,
					  (uintptr_t)heaps[i] + size,
					  (uintptr_t)heaps[i] + sizes[i],
					  SHFI_PAGES_GONE);
	}
	return result;
}

static void *release_to_glibc(struct release *release)
{
	const struct chunk *chunk = chunk_of(release->block);
	struct heap *heap = (void *)((uintptr_t)chunk & -HEAP_ALIGNMENT);
	size_t count = 1;

	if (chunk->size & IS_MMAPPED)
		return release_mapping(release, (uintptr_t)chunk - chunk->lead,
				       end_of(chunk));
	if (!(chunk->size & NON_MAIN_ARENA))
		return release_in_main_arena(release);
	if (!heaps_are_known)
		return carry_out(release);
	for (struct heap *other = heap->previous; other;
	     other = other->previous)
		count++;
	return release_in_heaps(release, heap, count);
}

static __attribute__((noinline)) void *release_watched(struct release release)
{
	uintptr_t start = (uintptr_t)release.block;

	release.change =
		shfi_begin_change(release.resizes ? "realloc" : "free");
	if (allocator_is_glibc)
		return release_to_glibc(&release);
	if (__sanitizer_get_ownership &&
	    __sanitizer_get_ownership(release.block) &&
	    __sanitizer_get_allocated_size(release.block) >=
		    SANITIZER_MAPPED_SIZE)
		return release_mapping(
			&release, start - start % getpagesize(),
			start + __sanitizer_get_allocated_size(release.block));
	return carry_out(&release);
}

SHFI_EXPORT void free(void *block)
{
	if (block && shfi_has_regions())
		release_watched((struct release){ .block = block });
	else if (block)
		NEXT(free)(block);
}

SHFI_EXPORT void *realloc(void *block, size_t size)
{
	if (!block || !shfi_has_regions())
		return NEXT(realloc)(block, size);
	return release_watched((struct release){
		.block = block, .resizes = true, .size = size });
}

/* Evaluates @expression, which may take any page. */
#define COMPARING_PRESENCE(expression)                                        \
	({                                                                    \
		struct shfi_page_change change = shfi_begin_change(__func__); \
		bool noted = shfi_has_regions() &&                            \
			     shfi_report_pages(&change, 0, UINTPTR_MAX,       \
					       SHFI_PAGES_NOTE_PRESENT);      \
		int result = (expression);                                    \
                                                                              \
		if (noted)                                                    \
			shfi_report_pages(&change, 0, UINTPTR_MAX,            \
					  SHFI_PAGES_CHECK_PRESENT);          \
		result;                                                       \
	})

SHFI_EXPORT int malloc_trim(size_t pad)
{
	return COMPARING_PRESENCE(NEXT(malloc_trim)(pad));
}

SHFI_EXPORT int dlclose(void *handle)
{
	return COMPARING_PRESENCE(NEXT(dlclose)(handle));
}

/* This constructor runs before getenv() works, so it reads the environment from its arguments. */
static __attribute__((constructor)) void
identify_allocator(int argc, char **argv, char **variables)
{
	const char *tuning = NULL;
	Dl_info allocator, glibc;

	for (; variables && *variables; variables++)
		if (!strncmp(*variables, TUNABLES, strlen(TUNABLES)))
			tuning = strstr(*variables, HUGE_PAGES);
	heaps_are_known = !tuning ||
			  strtoul(tuning + strlen(HUGE_PAGES), NULL, 0) < 2;
	allocator_is_glibc = dladdr(NEXT(free), &allocator) &&
			     dladdr(NEXT(gnu_get_libc_version), &glibc) &&
			     allocator.dli_fbase == glibc.dli_fbase;
}
