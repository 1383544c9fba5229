// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Every way to revoke a TID entry, raced against a client that is using it. In every
 * other round the client is stopped, wherever it happens to be.
 */
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "warm.h"

#define ROUNDS 12

struct race {
	struct end end;
	struct ibv_mr *mr;
	struct ibv_mw *mw;
	uint8_t *memory; /* the server's, behind @mr */
	uint8_t *same; /* another mapping of it, which nothing takes away */
};

static void deregister(struct race *race)
{
	assert_int_equal(ibv_dereg_mr(race->mr), 0);
	race->mr = NULL;
}

static void reregister(struct race *race)
{
	assert_int_equal(ibv_rereg_mr(race->mr, IBV_REREG_MR_CHANGE_ACCESS,
				      NULL, NULL, 0, IBV_ACCESS_LOCAL_WRITE),
			 0);
}

static void bind_window(struct race *race, size_t length)
{
	struct ibv_mw_bind bind = {
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { race->mr, (uintptr_t)race->memory, length,
			       IBV_ACCESS_REMOTE_WRITE |
				       IBV_ACCESS_REMOTE_READ },
	};
	enum ibv_wc_status status;

	assert_int_equal(ibv_bind_mw(race->end.qp, race->mw, &bind), 0);
	/* The client may meet the unbound window, and fail the QP, before this. */
	status = next_completion(race->end.cq).status;
	assert_true(!status || (!length && status == IBV_WC_WR_FLUSH_ERR));
}

static void unbind(struct race *race)
{
	bind_window(race, 0);
}

static void take_access(struct race *race)
{
	struct ibv_qp_attr attr = { .qp_access_flags = 0 };

	assert_int_equal(
		ibv_modify_qp(race->end.qp, &attr, IBV_QP_ACCESS_FLAGS), 0);
}

static void fail_qp(struct race *race)
{
	move_qp(&race->end, IBV_QPS_ERR);
}

static void destroy_qp(struct race *race)
{
	assert_int_equal(ibv_destroy_qp(race->end.qp), 0);
	race->end.qp = NULL;
}

/*
 * As good as unmapped, and no later mapping can take the addresses. The race is
 * meant, so ThreadSanitizer is not to see the call.
 */
static void unmap(struct race *race)
{
	assert_ptr_equal(syscall(SYS_mmap, race->memory, LONG, PROT_NONE,
				 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
				 0L),
			 race->memory);
}

static void unmap_and_deregister(struct race *race)
{
	unmap(race);
	deregister(race);
}

static void set_up(struct race *race, struct pair *pair, bool by_window)
{
	struct end *end = &race->end;
	int fd = memfd_create("race", MFD_CLOEXEC);

	assert_return_code(ftruncate(fd, LONG), errno);
	race->memory =
		mmap(NULL, LONG, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	race->same =
		mmap(NULL, LONG, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	open_end(end, pair);
	end->attr.timeout = 8;
	connect_end(end);
	race->mr = register_memory(end, race->memory, LONG,
				   ALL_ACCESS | IBV_ACCESS_MW_BIND);
	race->mw = by_window ? ibv_alloc_mw(end->pd, IBV_MW_TYPE_1) : NULL;
	if (by_window)
		bind_window(race, LONG);
	end->peer.address = (uintptr_t)race->memory;
	end->peer.rkey = by_window ? race->mw->rkey : race->mr->rkey;
	trade(pair, &end->peer, sizeof(end->peer));
}

static void clear_away(struct race *race)
{
	if (race->mw)
		assert_int_equal(ibv_dealloc_mw(race->mw), 0);
	if (race->mr)
		deregister(race);
	finish(&race->end);
	munmap(race->memory, LONG);
	munmap(race->same, LONG);
}

/* The client writes ones and reads them back. Twos are the server's, from after. */
static void race_once(struct pair *pair, int round,
		      void (*revoke)(struct race *race),
		      enum ibv_wc_status status)
{
	enum ibv_wr_opcode opcode = round % 3 == 2 ? IBV_WR_RDMA_READ :
						     IBV_WR_RDMA_WRITE;
	size_t length = round % 4 < 2 ? 8 : LONG;
	struct race race;
	struct end *end = &race.end;
	struct ibv_wc wc;

	set_up(&race, pair, revoke == unbind);
	if (pair->client) {
		memset(end->buffer, 1, length);
		warm_up(end, IBV_WR_RDMA_WRITE, length);
		meet_end(end);
		do
			post(end, opcode, 0, length);
		while (!(wc = next_completion(end->cq)).status);
		assert_int_equal(wc.status, status);
		assert_null(memchr(end->buffer, 2, length));
	} else {
		meet_end(end);
		usleep(500 + 37 * round);
		if (round % 2)
			stop_peer(pair);
		revoke(&race);
		memset(race.same, 2, length);
		kill(pair->peer_pid, SIGCONT);
	}
	meet_end(end);
	assert_null(memchr(race.same, 1, length));
	clear_away(&race);
}

#define RACE(name, revoke, status)                              \
	PAIR_TEST(no_byte_moves_after_##name)                   \
	{                                                       \
		for (int round = 0; round < ROUNDS; round++)    \
			race_once(pair, round, revoke, status); \
	}

RACE(dereg_mr, deregister, IBV_WC_REM_ACCESS_ERR)
RACE(rereg_mr, reregister, IBV_WC_REM_ACCESS_ERR)
RACE(an_unbind, unbind, IBV_WC_REM_ACCESS_ERR)
RACE(the_qp_loses_access, take_access, IBV_WC_REM_INV_REQ_ERR)
RACE(the_qp_fails, fail_qp, IBV_WC_RETRY_EXC_ERR)
RACE(destroy_qp, destroy_qp, IBV_WC_RETRY_EXC_ERR)

/* The module's pinned pages outlast their mapping. */
PAIR_TEST(no_byte_moves_after_unmapping_unless_the_pages_are_pinned)
{
	for (int round = 0; round < ROUNDS; round++)
		race_once(pair, round,
			  is_embedded() ? unmap : unmap_and_deregister,
			  IBV_WC_REM_ACCESS_ERR);
}

static void (*before_writing)(void);
static pid_t impostor;

static void stop(void)
{
	raise(SIGSTOP);
}

/* Few stops would fall by chance between the provider's check and its call. */
__attribute__((visibility("default"))) ssize_t
process_vm_writev(pid_t pid, const struct iovec *local,
		  unsigned long local_count, const struct iovec *remote,
		  unsigned long remote_count, unsigned long flags)
{
	if (before_writing)
		before_writing();
	return syscall(SYS_process_vm_writev, impostor ?: pid, local,
		       local_count, remote, remote_count, flags);
}

PAIR_TEST(a_write_that_was_stopped_at_its_last_step_does_not_land)
{
	struct end end;

	open_connected(&end, pair);
	if (pair->client)
		warm_up(&end, IBV_WR_RDMA_WRITE, 8);
	meet_end(&end);
	if (pair->client) {
		memset(end.buffer, 1, 8);
		before_writing = stop;
		if (!is_embedded())
			stop();
		post(&end, IBV_WR_RDMA_WRITE, 0, 8);
		expect(&end, IBV_WC_REM_ACCESS_ERR);
	} else {
		await_stop(pair->peer_pid);
		assert_int_equal(ibv_dereg_mr(end.mr), 0);
		end.mr = NULL;
		kill(pair->peer_pid, SIGCONT);
	}
	meet_end(&end);
	assert_true(pair->client || is_zero(end.buffer, 8));
	finish(&end);
}

/* A child of the server's stands for the process that got its id, and has the same addresses. */
PAIR_TEST(no_write_reaches_a_process_that_took_over_the_targets_id)
{
	struct end end;
	pid_t child = 0;
	int status;

	open_connected(&end, pair);
	if (pair->client)
		warm_up(&end, IBV_WR_RDMA_WRITE, 8);
	meet_end(&end);
	if (!pair->client && !(child = fork())) {
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		raise(SIGSTOP);
		_exit(!is_zero(end.buffer, 8));
	}
	assert_true(pair->client ||
		    waitpid(child, &status, WUNTRACED) == child);
	impostor = child;
	trade(pair, &impostor, sizeof(impostor));
	if (pair->client) {
		fill(end.buffer, 8, 1);
		post(&end, IBV_WR_RDMA_WRITE, 0, 8);
		succeed(&end);
		kill(impostor, SIGCONT);
	} else {
		assert_true(waitpid(child, &status, 0) == child && !status);
	}
	meet_end(&end);
	assert_true(holds(end.buffer, 8, 1));
	finish(&end);
}

static void become_another_program(void)
{
	execlp("sleep", "sleep", "600", NULL);
}

PAIR_TEST(a_peer_that_calls_exec_in_the_middle_of_a_write_is_not_waited_for)
{
	struct end end;

	open_connected(&end, pair);
	if (pair->client) {
		warm_up(&end, IBV_WR_RDMA_WRITE, 8);
		expect_own_death(pair, SIGKILL);
		before_writing = become_another_program;
		post(&end, IBV_WR_RDMA_WRITE, 0, 8);
		become_another_program();
	}
	/* Its end of the socket closes on exec. */
	wait_until(is_readable(pair->socket));
	close_end(&end);
	kill(pair->peer_pid, SIGKILL);
}

PAIR_TEST(nothing_is_fetched_after_dereg_mr)
{
	struct end end;

	open_warm(&end, pair);
	if (!pair->client)
		post_recv(&end, 0, MIB);
	meet_end(&end);
	if (pair->client) {
		stop_peer(pair);
		post(&end, IBV_WR_SEND, 0, MIB);
		assert_int_equal(counter(SHFI_COUNT_SDMA_RING_BYTES), MIB);
		assert_int_equal(ibv_dereg_mr(end.mr), 0);
		end.mr = NULL;
		memset(end.buffer, 2, MIB);
		kill(pair->peer_pid, SIGCONT);
		expect(&end, IBV_WC_LOC_PROT_ERR);
	}
	meet_end(&end);
	if (!pair->client) {
		expect_silence(&end, 0.01);
		assert_true(is_zero(end.buffer, MIB));
	}
	finish(&end);
}

static void outlive_the_target(struct pair *pair, bool by_exec)
{
	struct ibv_wc wc;
	struct end end;

	open_warm(&end, pair);
	if (!pair->client) {
		wait_until(peek(end.buffer));
		if (by_exec)
			execlp("true", "true", NULL);
		expect_own_death(pair, SIGKILL);
		raise(SIGKILL);
	}
	fill(end.buffer, LONG, 1);
	do
		post(&end, IBV_WR_RDMA_WRITE, 0, LONG);
	while (!(wc = next_completion(end.cq)).status);
	assert_int_equal(wc.status, IBV_WC_RETRY_EXC_ERR);
	close_end(&end);
}

PAIR_TEST(death_ends_a_tid_entry)
{
	outlive_the_target(pair, false);
}

PAIR_TEST(exec_ends_a_tid_entry)
{
	outlive_the_target(pair, true);
}
