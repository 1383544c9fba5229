// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Stands in for ThreadSanitizer's library: turns addresses into the checker's locations. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "model.h"
#include <common/compiler.h>

#define MOST_SITES 512
#define NULL_PAGES (1 << 16)

#define CALLER site_at((char *)__builtin_return_address(0) - 1)

struct location {
	char *start;
	size_t size;
	bool is_data;
};

static const struct scenario *scenario;
static const struct weakening *weakening;
static struct location locations[MOST_LOCATIONS], newcomer;
static unsigned int location_count;
static bool threads_run;

/* The linker's bounds of the static variables. */
extern char etext[], end[];

static void look_up(const void *address, struct site *site)
{
	char command[128];
	FILE *answer;

	snprintf(command, sizeof(command), "addr2line -fse /proc/%d/exe %p",
		 getpid(), address);
	answer = popen(command, "r");
	if (!answer || fscanf(answer, "%63s %63[^:]:%u", site->function,
			      site->file, &site->line) != 3)
		errx(EXIT_FAILURE, "addr2line does not know %p", address);
	pclose(answer);
}

static const struct site *site_at(const void *address)
{
	static const void *addresses[MOST_SITES];
	static struct site sites[MOST_SITES];

	for (size_t tried = 0; tried < MOST_SITES; tried++) {
		size_t i = ((uintptr_t)address + tried) % MOST_SITES;

		if (!addresses[i])
			look_up(addresses[i] = address, &sites[i]);
		if (addresses[i] == address)
			return &sites[i];
	}
	errx(EXIT_FAILURE, "too many sites");
}

/* Locations */

static bool overlaps(const struct location *location, const char *start,
		     size_t size)
{
	return start < location->start + location->size &&
	       location->start < start + size;
}

static struct location *find(const char *start, size_t size)
{
	for (unsigned int i = 0; i < location_count; i++)
		if (overlaps(&locations[i], start, size))
			return &locations[i];
	return NULL;
}

/* A word takes the place of a part of it that was met first. */
static void add(struct location location)
{
	struct location *known = find(location.start, location.size);

	if (!known && location_count == MOST_LOCATIONS)
		errx(EXIT_FAILURE, "too many locations");
	*(known ?: &locations[location_count++]) = location;
}

void model_add_data(void *start, size_t size)
{
	add((struct location){ start, size, true });
}

static uint64_t value_at(const char *start, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, start, MIN(size, sizeof(value)));
	return value;
}

/* Accesses */

static void touch(const char *start, size_t size, bool writes,
		  const char *caller)
{
	for (unsigned int i = 0; threads_run && i < location_count; i++)
		if (locations[i].is_data &&
		    overlaps(&locations[i], start, size))
			checker_plain(i, writes, site_at(caller - 1));
}

static struct access weaken(struct access access, const struct site *site)
{
	if (weakening && weakening->operation == access.operation &&
	    !strcmp(weakening->function, site->function)) {
		access.order = weakening->order;
		access.failure_order = memory_order_relaxed;
	}
	return access;
}

/* Memory always has the newest value. @old is the one that the operation has read. */
static void apply(char *start, size_t size, struct access access, uint64_t old)
{
	if (access.operation == FETCH_AND)
		access.operand &= old;
	if (access.operation != LOAD &&
	    (access.operation != COMPARE_EXCHANGE || old == access.expected))
		memcpy(start, &access.operand, size);
}

/* An access to a part of a word becomes one to all of it. Only one thread may store such parts. */
static uint64_t access_word(const struct location *word, char *start,
			    size_t size, struct access access,
			    const struct site *site)
{
	uint64_t whole = value_at(word->start, word->size);
	size_t offset = start - word->start;

	if (size != word->size && access.operation > STORE)
		errx(EXIT_FAILURE, "%s changes part of a word", site->function);
	memcpy((char *)&whole + offset, &access.operand, size);
	access.operand = whole;
	whole = checker_atomic(word - locations, weaken(access, site), site);
	return value_at((char *)&whole + offset, size);
}

static uint64_t access_atomically(char *start, size_t size,
				  struct access access, const struct site *site)
{
	const struct location *location = find(start, size);
	uint64_t old;

	if ((uintptr_t)start < NULL_PAGES)
		checker_fail(site);
	old = value_at(start, size);
	if (threads_run && start >= etext && start < end) {
		/* It needs its first value before the threads start, so the search begins again. */
		if (!location || location->size < size) {
			newcomer = (struct location){ start, size, false };
			checker_fail(site);
		} else if (location->is_data) {
			checker_plain(location - locations,
				      access.operation != LOAD, site);
		} else {
			old = access_word(location, start, size, access, site);
		}
	}
	apply(start, size, access, old);
	return old;
}

void model_assert(bool holds)
{
	if (!holds)
		checker_fail(CALLER);
}

void model_absent(void)
{
	const struct site *site = CALLER;

	errx(EXIT_FAILURE, "%s:%u calls what is not linked", site->file,
	     site->line);
}

void model_yield(void)
{
	checker_yield(CALLER);
}

/* What the compiler calls. An operation that has no hook here fails to link. */

#define HOOK(type, name, ...)   \
	type name(__VA_ARGS__); \
	type name(__VA_ARGS__)

#define PLAIN_HOOKS(size)                                               \
	HOOK(void, __tsan_read##size, void *start)                      \
	{                                                               \
		touch(start, size, false, __builtin_return_address(0)); \
	}                                                               \
	HOOK(void, __tsan_write##size, void *start)                     \
	{                                                               \
		touch(start, size, true, __builtin_return_address(0));  \
	}

#define ACCESS(word, ...)                                  \
	access_atomically((char *)(word), sizeof(*(word)), \
			  (struct access){ __VA_ARGS__ }, CALLER)

#define ATOMIC_HOOKS(bits, type)                                               \
	HOOK(type, __tsan_atomic##bits##_load, type *word, int order)          \
	{                                                                      \
		return ACCESS(word, LOAD, .order = order);                     \
	}                                                                      \
	HOOK(void, __tsan_atomic##bits##_store, type *word, type value,        \
	     int order)                                                        \
	{                                                                      \
		ACCESS(word, STORE, order, .operand = value);                  \
	}                                                                      \
	HOOK(type, __tsan_atomic##bits##_exchange, type *word, type value,     \
	     int order)                                                        \
	{                                                                      \
		return ACCESS(word, EXCHANGE, order, .operand = value);        \
	}                                                                      \
	HOOK(type, __tsan_atomic##bits##_fetch_and, type *word, type value,    \
	     int order)                                                        \
	{                                                                      \
		return ACCESS(word, FETCH_AND, order, .operand = value);       \
	}                                                                      \
	HOOK(bool, __tsan_atomic##bits##_compare_exchange_strong, type *word,  \
	     type *expected, type value, int order, int failure_order)         \
	{                                                                      \
		type wanted = *expected;                                       \
                                                                               \
		*expected = ACCESS(word, COMPARE_EXCHANGE, order,              \
				   failure_order, value, wanted);              \
		return *expected == wanted;                                    \
	}                                                                      \
	bool __tsan_atomic##bits##_compare_exchange_weak(type *, type *, type, \
							 int, int)             \
		__attribute__((alias("__tsan_atomic" #bits                     \
				     "_compare_exchange_strong")));

PLAIN_HOOKS(1)
PLAIN_HOOKS(2)
PLAIN_HOOKS(4)
PLAIN_HOOKS(8)
PLAIN_HOOKS(16)
ATOMIC_HOOKS(8, uint8_t)
ATOMIC_HOOKS(16, uint16_t)
ATOMIC_HOOKS(32, uint32_t)
ATOMIC_HOOKS(64, uint64_t)

HOOK(void, __tsan_read_range, void *start, size_t size)
{
	touch(start, size, false, __builtin_return_address(0));
}

HOOK(void, __tsan_write_range, void *start, size_t size)
{
	touch(start, size, true, __builtin_return_address(0));
}

HOOK(void *, model_memcpy, void *to, const void *from, size_t size)
{
	touch(from, size, false, __builtin_return_address(0));
	touch(to, size, true, __builtin_return_address(0));
	return memcpy(to, from, size);
}

HOOK(void, __tsan_atomic_thread_fence, int order)
{
	const struct site *site = CALLER;

	if (threads_run)
		checker_atomic(0,
			       weaken((struct access){ FENCE, .order = order },
				      site),
			       site);
}

HOOK(void, __tsan_atomic_signal_fence, int order)
{
}

HOOK(void, __tsan_init, void)
{
}

/* Searching */

static void before(void)
{
	threads_run = false;
	scenario->set_up();
	for (unsigned int i = 0; i < location_count; i++)
		checker_add(i, value_at(locations[i].start, locations[i].size));
	threads_run = true;
}

static void run_thread(unsigned int index)
{
	scenario->threads[index]();
}

static void after(void)
{
	threads_run = false;
	if (scenario->judge)
		scenario->judge();
}

struct search model_search(const struct scenario *wanted,
			   const struct weakening *variant)
{
	struct search search = { before, after, run_thread,
				 .preemptions = wanted->preemptions };

	if (scenario != wanted)
		location_count = 0;
	scenario = wanted;
	weakening = variant;
	for (;;) {
		newcomer.size = 0;
		checker_search(&search);
		if (!newcomer.size)
			break;
		add(newcomer);
	}
	search.shows_failure = search.failure && !variant;
	if (search.shows_failure)
		checker_search(&search);
	return search;
}
