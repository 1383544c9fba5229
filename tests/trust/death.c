// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Each process of the pair outlives a series of peers. A timer kills or stops each of those
 * at a random moment of its set-up, traffic or teardown.
 */
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#include "../verbs/inspect.h"
#include "../verbs/warm.h"
#include "census.h"
#include "rounds.h"

#define EXCHANGES 6

struct round {
	struct end end; /* with a QP and a region for this round alone */
	struct sockaddr_in listener;
	pid_t peer;
	int socket;
	unsigned int seed;
	bool is_over, ended_well;
};

static const size_t sizes[EXCHANGES] = { 8, LONG, 3000, LONG, LONG, 8 };
static const enum ibv_wr_opcode opcodes[EXCHANGES] = {
	IBV_WR_SEND,	   IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
	IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,  IBV_WR_RDMA_WRITE
};

/* The mortal's part */

static void set_timer(int signo, double delay)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL,
				  .sigev_signo = signo };
	long nanoseconds = (long)(delay * 1e9) + 1;
	timer_t timer;

	assert_false(timer_create(CLOCK_MONOTONIC, &event, &timer) ||
		     timer_settime(
			     timer, 0,
			     &(struct itimerspec){
				     .it_value = { nanoseconds / 1000000000,
						   nanoseconds % 1000000000 } },
			     NULL));
}

/* It asks for a connection that is never answered, so that there is one to die with. */
static void knock(struct sockaddr_in *listener)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	assert_false(
		rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) ||
		rdma_resolve_addr(id, NULL, (struct sockaddr *)listener,
				  10000) ||
		rdma_get_cm_event(channel, &event) ||
		rdma_resolve_route(id, 10000) ||
		rdma_get_cm_event(channel, &event) ||
		rdma_connect(id, &(struct rdma_conn_param){ .qp_num = 2 }));
}

/* The survivor may give up on it, so nothing that depends on that is sure to succeed. */
static __attribute__((noreturn)) void live(struct round *round, int socket)
{
	struct pair pair = { .socket = socket };
	struct end end;

	if (round->seed % 4 == 0)
		knock(&round->listener);
	open_end(&end, &pair);
	introduce(&end);
	move_to_rts(&end);
	post_recv(&end, 3 * MIB, 8);
	meet(&pair);
	for (int i = 0; i < EXCHANGES; i++)
		post(&end, opcodes[i], 0, sizes[i]);
	for (int i = 0; i <= EXCHANGES; i++)
		next_completion(end.cq);
	meet(&pair);
	close_end(&end);
	_exit(EXIT_SUCCESS);
}

/* The survivor's */

/* Nothing that the survivor does to its own objects may wait for a stopped peer. */
static void deal_with_stop(struct round *round)
{
	struct end *end = &round->end;

	assert_int_equal(ibv_dereg_mr(register_memory(end, end->buffer, MIB,
						      ALL_ACCESS)),
			 0);
	if (rand_r(&round->seed) % 2) {
		assert_return_code(kill(round->peer, SIGCONT), errno);
		return;
	}
	move_qp(end, IBV_QPS_RESET);
	assert_int_equal(ibv_dereg_mr(end->mr), 0);
	end->mr = register_memory(end, end->buffer, BUFFER_SIZE, ALL_ACCESS);
	assert_return_code(kill(round->peer, SIGKILL), errno);
	assert_int_equal(waitpid(round->peer, NULL, 0), round->peer);
	round->is_over = true;
}

static void look_at_peer(struct round *round)
{
	int status;

	if (round->is_over ||
	    !waitpid(round->peer, &status, WNOHANG | WUNTRACED))
		return;
	if (WIFSTOPPED(status)) {
		deal_with_stop(round);
		return;
	}
	assert_true(!status ||
		    (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
	round->is_over = true;
	round->ended_well = !status;
}

/* trade(), but false if the peer ends first. */
static bool try_trade(struct round *round, void *data, size_t size)
{
	send(round->socket, data, size, MSG_NOSIGNAL);
	while (!round->is_over &&
	       !poll(&(struct pollfd){ round->socket, POLLIN, 0 }, 1, 1))
		look_at_peer(round);
	return (!round->is_over || round->ended_well) &&
	       recv(round->socket, data, size, MSG_WAITALL) == (ssize_t)size;
}

/* Returns true if all went well. Every request completes, whatever happens. */
static bool converse(struct round *round)
{
	struct end *end = &round->end;
	int sends = 0, failures = 0;
	char token = 0;

	end->peer = (struct remote){ (uintptr_t)end->buffer, end->mr->rkey,
				     end->qp->qp_num };
	if (!try_trade(round, &end->peer, sizeof(end->peer)))
		return false;
	end->attr.dest_qp_num = end->peer.qpn;
	move_to_rts(end);
	post_recv(end, 3 * MIB, 8);
	if (!try_trade(round, &token, 1))
		return false;
	for (int i = 0; i < EXCHANGES; i++)
		post(end, opcodes[i], MIB, sizes[i]);
	while (sends < EXCHANGES) {
		struct ibv_wc wc;

		if (!ibv_poll_cq(end->cq, 1, &wc)) {
			look_at_peer(round);
			/* That has discarded the requests. */
			if (end->attr.qp_state == IBV_QPS_RESET)
				return false;
			continue;
		}
		assert_true(!wc.status || wc.status == IBV_WC_RETRY_EXC_ERR ||
			    wc.status == IBV_WC_WR_FLUSH_ERR);
		sends += wc.wr_id == MIB;
		failures += !!wc.status;
	}
	return try_trade(round, &token, 1) && !failures;
}

static void turn_callers_away(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event;

	while (!rdma_get_cm_event(channel, &event)) {
		struct rdma_cm_id *id = event->id;

		rdma_ack_cm_event(event);
		assert_int_equal(rdma_destroy_id(id), 0);
	}
}

/* With no @signo the peer lives out its life. Returns true if the traffic was undisturbed. */
static bool outlive(const struct end *end, struct rdma_cm_id *listener,
		    unsigned int seed, int signo, double delay)
{
	struct round round = { .end = *end,
			       .seed = seed,
			       .listener = listener->route.addr.src_sin };
	bool was_whole;
	int ends[2];

	round.end.mr = register_memory(&round.end, end->buffer, BUFFER_SIZE,
				       ALL_ACCESS);
	round.end.qp = ibv_create_qp(end->pd, &round.end.init);
	assert_false(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	round.socket = ends[0];
	round.peer = fork();
	if (!round.peer) {
		if (signo)
			set_timer(signo, delay);
		live(&round, ends[1]);
	}
	close(ends[1]);
	was_whole = converse(&round);
	wait_until((look_at_peer(&round), round.is_over));
	close(ends[0]);
	assert_false(ibv_destroy_qp(round.end.qp) ||
		     ibv_dereg_mr(round.end.mr));
	turn_callers_away(listener->channel);
	return was_whole;
}

static struct rdma_cm_id *listen_on_loopback(void)
{
	struct sockaddr_in address = {
		AF_INET, 0, { htonl(INADDR_LOOPBACK) }, {}
	};
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id = NULL;

	/* It would otherwise open them at some later time. */
	rdma_free_devices(rdma_get_devices(NULL));
	assert_false(fcntl(channel->fd, F_SETFL, O_NONBLOCK) ||
		     rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) ||
		     rdma_bind_addr(id, (struct sockaddr *)&address) ||
		     rdma_listen(id, 8));
	return id;
}

PAIR_TEST(peers_killed_or_stopped_at_any_moment_leave_nothing)
{
	unsigned int rounds = scaled(1000) / 2, seed = pair->client, whole = 0;
	struct rdma_cm_id *listener = listen_on_loopback();
	struct census before;
	double lifetime = 0;
	struct end end, twin;
	int links;

	pair->terms->extra_seconds = (int)rounds;
	open_end(&end, pair);
	end.attr.timeout = 6;
	/*
	 * A QP whose peer has gone by RTR sends into the link to its own process. That stays, and
	 * its rings take memory as they are first used, so both are done before the census.
	 */
	twin = end;
	join_here(&end, &twin);
	assert_return_code(madvise(find_mapping("softhfi-link", &links),
				   SHFI_LINK_MEMORY_SIZE, MADV_POPULATE_WRITE),
			   errno);
	for (unsigned int round = 0; round < 4; round++) {
		double start = seconds();

		assert_true(outlive(&end, listener, round, 0, 0));
		lifetime = seconds() - start;
	}
	meet(pair);
	before = take_census();
	meet(pair);
	for (unsigned int round = 0; round < rounds; round++) {
		bool was_whole = outlive(&end, listener, rand_r(&seed),
					 round % 2 ? SIGSTOP : SIGKILL,
					 lifetime * rand_r(&seed) / RAND_MAX);

		whole += was_whole;
		/* It follows the machine's speed, so that some kills come after the traffic. */
		if (round % 2 == 0)
			lifetime *= was_whole ? 0.85 : 1.04;
	}
	printf("%u of %u peers got through their traffic\n", whole, rounds);
	assert_true(outlive(&end, listener, 0, 0, 0));
	meet(pair);
	expect_return_to(&before);
	meet(pair);
	_exit(EXIT_SUCCESS);
}
