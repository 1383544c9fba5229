// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Stands in for the service's main.c, and for its clock, its luck and its allocator. */
#include "service.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>

#include <common/clock.h>

struct event_base *shfi_loop;
struct shfi_fabric shfi_fabric;
struct shfi_reservations shfi_reservations = { -1, SHFI_INFINIBAND_SERVICE };
char shfi_tree_name[NAME_MAX] = "tree";
bool shfi_stays;

struct shfi_choice usual_view = { .devices = 1, .ports = 1 };
bool is_disposable;

static struct shfi_reservations of_members = { -1, SHFI_INFINIBAND_SERVICE };
static int allocations_left = -1, doomed_allocation = -1;
static uint64_t now = SHFI_SECOND;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_calloc(size_t count, size_t size);
void *__real_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_malloc(size_t size);
uint32_t __wrap_shfi_random(void);
int __wrap_usleep(useconds_t microseconds);

static bool is_short(void)
{
	return allocations_left >= 0 && !allocations_left--;
}

void *__wrap_calloc(size_t count, size_t size)
{
	return is_short() ? NULL : __real_calloc(count, size);
}

void *__wrap_malloc(size_t size)
{
	return is_short() ? NULL : __real_malloc(size);
}

/* So that an input that has failed fails again. */
uint32_t __wrap_shfi_random(void)
{
	static uint32_t last;

	return last += 0x9e3779b9;
}

int __wrap_usleep(useconds_t microseconds)
{
	now += microseconds * (SHFI_MS / 1000);
	return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Not a wrapper, as libevent must see it too. libFuzzer goes by the time of day. */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock,
							 struct timespec *time)
{
	if (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE)
		return (int)syscall(SYS_clock_gettime, clock, time);
	time->tv_sec = (time_t)(now / SHFI_SECOND);
	time->tv_nsec = (long)(now % SHFI_SECOND);
	return 0;
}

void run_short(struct input *input)
{
	doomed_allocation = one_in(input, 16) ? (int)below(input, 8) : -1;
}

void run_service(void)
{
	allocations_left = doomed_allocation;
	event_base_loop(shfi_loop, EVLOOP_NONBLOCK | EVLOOP_ONCE);
	shfi_flush();
	allocations_left = doomed_allocation = -1;
}

void pass_time(unsigned int milliseconds)
{
	now += milliseconds * SHFI_MS;
	run_service();
}

void reserve(enum shfi_reserved kind, uint32_t number)
{
	if (of_members.directory < 0)
		of_members.directory = open(".", O_RDONLY | O_DIRECTORY);
	shfi_reserve(&of_members, kind, number, true);
}

static bool is_in_use(void)
{
	return shfi_connection_count || !TAILQ_EMPTY(&shfi_members) ||
	       shfi_anyone_is_absent();
}

void assert_service_is_empty(void)
{
	replace_fd(&of_members.directory, -1);
	for (int turn = 0; turn < 10000 && is_in_use(); turn++)
		pass_time(1000);
	/* A grace period may outlast its members. */
	pass_time(1000);
	shfi_drop_claim();
	assert_false(is_in_use() || shfi_cm_id_count ||
		     shfi_fabric.endpoints.count || shfi_fabric.blocks.count ||
		     shfi_fabric.groups.count || shfi_fabric.other_managers);
	for (enum shfi_quota quota = 0; quota < SHFI_QUOTAS; quota++)
		assert_int_equal(shfi_quota_held(getuid(), quota), 0);
}

static bool is_block_reserved(uint32_t block)
{
	return shfi_is_reserved(&shfi_reservations, SHFI_RESERVED_BLOCK, block);
}

void start_service(const char *netdev)
{
	snprintf(usual_view.netdev, sizeof(usual_view.netdev), "%s", netdev);
	shfi_reservations.directory = open(".", O_RDONLY | O_DIRECTORY);
	shfi_loop = event_base_new();
	shfi_fabric_init(&shfi_fabric, true);
	shfi_fabric.is_block_reserved = is_block_reserved;
	shfi_is_infiniband = !*netdev;
}
