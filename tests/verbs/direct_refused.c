// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Where direct placement is not allowed it is not taken, and all still works. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "warm.h"

static void forbid_process_vm(uint32_t action)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1,
			 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, action),
	};
	struct sock_fprog program = { ARRAY_SIZE(rules), rules };

	assert_return_code(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), errno);
	assert_return_code(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				   SECCOMP_FILTER_FLAG_TSYNC, &program),
			   errno);
}

static uint64_t bytes_moved_directly(void)
{
	return counter(SHFI_COUNT_DIRECT_BYTES) +
	       counter(SHFI_COUNT_FETCHED_BYTES) +
	       counter(SHFI_COUNT_HELPED_BYTES);
}

static void move_once(struct end *end, bool leads, enum ibv_wr_opcode opcode,
		      size_t length)
{
	bool gives = leads == (opcode != IBV_WR_RDMA_READ);
	bool receives = !leads && opcode == IBV_WR_SEND;

	memset(end->buffer, 0, length);
	if (gives)
		fill(end->buffer, length, opcode);
	if (receives)
		post_recv(end, 0, length);
	meet_end(end);
	if (leads)
		post(end, opcode, 0, length);
	if (leads || receives)
		succeed(end);
	meet_end(end);
	assert_true(holds(end->buffer, length, opcode));
}

/* Each end leads in turn. Returns how many bytes this one moved directly. */
static uint64_t move_every_way(struct end *end)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND,
						      IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ };
	uint64_t before = bytes_moved_directly();

	for (size_t i = 0; i < 4 * ARRAY_SIZE(opcodes); i++) {
		bool leads = end->pair->client == i % 2;

		move_once(end, leads, opcodes[i / 2 % 3], LONG);
		move_once(end, leads, opcodes[i / 2 % 3], 8);
	}
	assert_int_equal(counter(SHFI_COUNT_RETRIES), 0);
	return bytes_moved_directly() - before;
}

PAIR_TEST(not_with_a_peer_that_is_not_dumpable)
{
	struct end end;

	if (pair->client)
		assert_return_code(prctl(PR_SET_DUMPABLE, 0), errno);
	open_connected(&end, pair);
	assert_int_equal(move_every_way(&end), 0);
	finish(&end);
}

PAIR_TEST(not_with_one_that_stops_being_dumpable_after_it_has_connected)
{
	struct end end;

	open_connected(&end, pair);
	if (pair->client)
		assert_return_code(prctl(PR_SET_DUMPABLE, 0), errno);
	assert_int_equal(move_every_way(&end), 0);
	finish(&end);
}

static void work_in_sandbox(struct pair *pair, uint32_t action)
{
	struct end end;

	if (pair->client)
		forbid_process_vm(action);
	open_connected(&end, pair);
	assert_int_equal(!move_every_way(&end), is_embedded());
	finish(&end);
}

PAIR_TEST(not_by_a_system_call_that_fails)
{
	work_in_sandbox(pair, SECCOMP_RET_ERRNO | EPERM);
}

PAIR_TEST(not_by_a_system_call_that_kills)
{
	work_in_sandbox(pair, SECCOMP_RET_KILL_PROCESS);
}

PAIR_TEST(a_sandbox_that_closes_later_costs_no_retry)
{
	struct end end;

	open_end(&end, pair);
	end.attr.retry_cnt = 0;
	connect_end(&end);
	assert_true(move_every_way(&end));
	if (!pair->client)
		forbid_process_vm(SECCOMP_RET_ERRNO | ENOSYS);
	move_once(&end, pair->client, IBV_WR_SEND, BUFFER_SIZE);
	assert_int_equal(!move_every_way(&end), is_embedded());
	finish(&end);
}
