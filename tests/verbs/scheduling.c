// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Idleness, crowded cores and threads. */
#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "end.h"
#include "inspect.h"

PAIR_TEST(an_idle_context_never_wakes)
{
	struct end end;

	open_connected(&end, pair);
	ping_pong(&end, 100, 8);
	post(&end, IBV_WR_RDMA_READ, 2 * MIB + pair->client, 1);
	succeed(&end);
	assert_int_equal(ibv_req_notify_cq(end.cq, 0), 0);
	meet_end(&end);
	wait_until(thread_rests_for(200000));
	assert_true(thread_rests_for(500000));

	/* Its lanes have gone cold meanwhile. */
	meet_end(&end);
	ping_pong(&end, 100, 8);
	finish(&end);
}

/* Spinning through a time slice for each message would take minutes. */
PAIR_TEST(both_ends_work_on_one_core)
{
	struct end end;

	pin_to_cpu(0);
	open_connected(&end, pair);
	ping_pong(&end, 40000, 8);
	ping_pong(&end, 10, MIB);
	finish(&end);
}

PAIR_TEST(there_can_be_more_processes_than_cores)
{
	enum {
		PAIRS = 6
	};
	int status;

	for (int i = 0; i < PAIRS; i++) {
		int sockets[2];
		struct end end;

		assert_return_code(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets),
				   errno);
		for (int side = 0; side < 2; side++) {
			struct pair own = { .client = side,
					    .socket = sockets[side] };

			if (fork())
				continue;
			pin_to_cpu(pair->client);
			here.peer_gid = here.own_gid;
			open_connected(&end, &own);
			ping_pong(&end, 500, 1000);
			finish(&end);
			exit(EXIT_SUCCESS);
		}
	}
	for (int i = 0; i < 2 * PAIRS; i++) {
		assert_return_code(wait(&status), errno);
		assert_int_equal(status, 0);
	}
}

static void *run_own_qp(void *argument)
{
	struct end *end = argument;

	for (int i = 0; i < 20; i++) {
		/* Set-up commands run beside the other threads' traffic. */
		struct ibv_mr *mr = register_memory(end, end->buffer, 8, 0);

		ping_pong(end, 50, 10000);
		assert_int_equal(ibv_dereg_mr(mr), 0);
	}
	return NULL;
}

PAIR_TEST(threads_drive_their_own_qps_at_once)
{
	enum {
		THREADS = 5
	};
	struct end end, own[THREADS];
	pthread_t threads[THREADS];

	open_end(&end, pair);
	for (size_t i = 0; i < THREADS; i++) {
		own[i] = end;
		own[i].buffer += i * 64 * KIB;
		own[i].cq = ibv_create_cq(end.context, 8, NULL, NULL, 0);
		own[i].init.send_cq = own[i].init.recv_cq = own[i].cq;
		connect_end(&own[i]);
	}
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, run_own_qp,
						&own[i]),
				 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	meet(pair);
	for (int i = 0; i < THREADS; i++) {
		assert_int_equal(ibv_destroy_qp(own[i].qp), 0);
		assert_int_equal(ibv_destroy_cq(own[i].cq), 0);
	}
	finish(&end);
}
