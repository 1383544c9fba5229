// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* One user's limits, on a real device. tests/fabric has those that would take too long here. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include "../../embedded/protocol.h"
#include "../verbs/inspect.h"
#include "census.h"
#include "intruder.h"

#define NOBODY 65534

static void flood(struct end *end, unsigned int count)
{
	while (count--)
		shfi_raise_event(
			end->context->cmd_fd, SHFI_METHOD_CQ_EVENT,
			end->cq->handle,
			(struct shfi_event){ .type = SHFI_EVENT_COMPLETION });
}

static void expect_wake_up(struct end *end)
{
	struct ibv_cq *cq;
	void *context;

	assert_int_equal(ibv_get_cq_event(end->channel, &cq, &context), 0);
	ibv_ack_cq_events(cq, 1);
}

PAIR_TEST(a_flood_of_events_is_bounded_and_loses_nobody_a_wake_up)
{
	struct census before, after;
	struct end end;

	pair->terms->extra_seconds = 200;
	open_connected(&end, pair);
	if (pair->client) {
		flood(&end, SHFI_USER_EVENTS + 2000);
		assert_int_equal(ibv_dealloc_pd(ibv_alloc_pd(end.context)), 0);
		before = take_census();
		flood(&end, SHFI_USER_EVENTS);
		assert_int_equal(ibv_dealloc_pd(ibv_alloc_pd(end.context)), 0);
		after = take_census();
		/* Each takes at least 64 bytes. */
		assert_true(after.held[BACK_END_MEMORY] + after.held[OWN_HEAP] -
				    before.held[BACK_END_MEMORY] -
				    before.held[OWN_HEAP] <
			    SHFI_USER_EVENTS * 16 / 1024);
	}
	meet_end(&end);
	for (int i = 0; i < 20; i++) {
		flood(&end, !pair->client);
		expect_wake_up(&end);
	}
	finish(&end);

	/* The events have gone with their CQ, and left room for as many. */
	meet(pair);
	open_end(&end, pair);
	flood(&end, 2000);
	for (int i = 0; i < 2000; i++)
		expect_wake_up(&end);
	close_end(&end);
}

PAIR_TEST(a_context_too_many_is_refused_with_the_reason)
{
	static int fds[SHFI_USER_CONTEXTS];
	int log = memfd_create("log", 0), count = 0, err = 0;
	char text[200] = "", path[128];
	struct ibv_context *context;
	struct rlimit files;

	if (pair->client)
		return;
	pair->terms->extra_seconds = 200;
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max =
		MAX(files.rlim_max, 3UL * SHFI_USER_CONTEXTS);
	assert_return_code(setrlimit(RLIMIT_NOFILE, &files), errno);
	context = open_device();
	sprintf(path, "/dev/infiniband/%s", context->device->dev_name);
	while (!err && count < SHFI_USER_CONTEXTS) {
		fds[count] = open(path, O_RDWR);
		assert_return_code(fds[count], errno);
		err = shfi_get_context(fds[count++]);
	}
	assert_int_equal(err, ENOMEM);
	/* The last test's may not all have closed yet. */
	assert_in_range(count, SHFI_USER_CONTEXTS - 8, SHFI_USER_CONTEXTS);
	while (!shfi_get_context(fds[count - 1]))
		fds[count++] = open(path, O_RDWR);

	dup2(log, STDERR_FILENO);
	wait_until(!ibv_open_device(context->device));
	assert_int_equal(errno, ENOMEM);
	assert_true(pread(log, text, sizeof(text) - 1, 0) > 0);
	assert_non_null(strstr(text, "this user may have no more contexts"));
	close(fds[0]);
	wait_until(ibv_open_device(context->device));
	_exit(EXIT_SUCCESS);
}

/* Each process may pin a third of the memory. The embedded back end pins nothing. */
PAIR_TEST(module_keeps_a_users_processes_from_pinning_all_memory)
{
	struct sysinfo system;
	size_t third, pinned = 0;
	struct end end;

	sysinfo(&system);
	third = system.totalram * system.mem_unit / 3;
	assert_false(
		setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ third, third }) ||
		setuid(NOBODY));
	open_end(&end, pair);
	meet(pair);
	if (pair->client)
		meet(pair);
	while (ibv_reg_mr(end.pd, end.buffer, BUFFER_SIZE, 0))
		pinned += BUFFER_SIZE;
	assert_int_equal(errno, ENOMEM);
	third /= pair->client ? 2 : 1;
	assert_in_range(pinned, third - 4 * BUFFER_SIZE, third + BUFFER_SIZE);
	if (!pair->client)
		meet(pair);
	meet(pair);
	_exit(EXIT_SUCCESS);
}

static bool may_open_window(struct end *end, int access,
			    struct shfi_open_tid window)
{
	/* It begins and ends within a page. */
	struct ibv_mr *mr = register_memory(end, end->buffer + 8,
					    3UL * getpagesize(),
					    IBV_ACCESS_LOCAL_WRITE | access);
	bool is_open = shfi_open_tid(end->context->cmd_fd, mr->handle, window);

	assert_int_equal(ibv_dereg_mr(mr), 0);
	return is_open;
}

PAIR_TEST(module_shows_peers_only_whole_pages_with_the_regions_own_rights)
{
	const int read = IBV_ACCESS_REMOTE_READ,
		  write = IBV_ACCESS_REMOTE_WRITE;
	const uint32_t page = getpagesize();
	struct shfi_open_tid readable = { page - 8, 2 * page, false },
			     writable = { page - 8, 2 * page, true };
	struct end end;

	open_end(&end, pair);
	assert_true(may_open_window(&end, read, readable));
	assert_true(may_open_window(&end, read | write, writable));
	assert_true(may_open_window(&end, IBV_ACCESS_REMOTE_ATOMIC, writable));
	assert_false(may_open_window(&end, 0, readable));
	assert_false(may_open_window(&end, read, writable));
	assert_false(may_open_window(&end, write, writable));
	assert_false(may_open_window(&end, read,
				     (struct shfi_open_tid){ 0, page, false }));
	assert_false(may_open_window(
		&end, read, (struct shfi_open_tid){ page - 8, 8, false }));
	assert_false(may_open_window(&end, read,
				     (struct shfi_open_tid){ page - 8, 3 * page,
							     false }));
	close_end(&end);
}

/* What the back end writes for a program must not count as that program's writing. */
PAIR_TEST(a_limit_on_file_sizes_is_nothing_to_the_module)
{
	struct end end;

	open_end(&end, pair);
	if (!find_service())
		assert_false(setrlimit(RLIMIT_FSIZE, &(struct rlimit){}));
	connect_end(&end);
	ping_pong(&end, 3, 8);
	finish(&end);
}

/* A process can send its own context down any socket that the back end has given it. */
PAIR_TEST(a_context_cannot_outlive_its_process)
{
	struct intruder intruder = {};
	struct census before;
	struct end end;
	pid_t child;

	if (pair->client)
		return;
	open_end(&end, pair);
	before = take_census();
	child = fork();
	if (!child) {
		open_end(&intruder.end, pair);
		arrive(&intruder);
		shfi_send_message(
			intruder.notice, "", 1,
			&(struct shfi_envelope){
				.fd_count = 1,
				.fds = { intruder.end.context->cmd_fd } },
			MSG_DONTWAIT);
		_exit(EXIT_SUCCESS);
	}
	assert_int_equal(waitpid(child, NULL, 0), child);
	expect_return_to(&before);
	close_end(&end);
}

/* The back end trusts that memory, and every other program's traffic obeys it. */
PAIR_TEST(no_program_can_write_to_the_subnet)
{
	const size_t page = getpagesize();
	struct end end;
	uint32_t *subnet;
	int count, fd;

	open_connected(&end, pair);
	subnet = find_mapping("softhfi-subnet", &count);
	assert_non_null(subnet);
	fd = open("/proc/self/mem", O_RDWR | O_CLOEXEC);
	for (int turn = 0; turn < 2; turn++) {
		assert_true(mprotect(subnet, page, PROT_READ | PROT_WRITE));
		assert_true(madvise(subnet, page, MADV_REMOVE));
		assert_true(pwrite(fd, "", 1, (off_t)subnet) < 0);
		/* This maps the file anew, with whatever rights that has been opened for. */
		remap_file_pages(subnet, page, 0, 0, 0);
	}
	close(fd);
	ping_pong(&end, 2, 8);
	finish(&end);
}
