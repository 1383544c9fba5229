// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Mixed and checked traffic for TRUST_SECONDS, from three threads at each end: one polls, one
 * sleeps on events, and one keeps making and destroying what it uses.
 */
#include <pthread.h>
#include <stdatomic.h>

#include "../../embedded/protocol.h"
#include "census.h"
#include "rounds.h"

/* Each quarter of the buffer has a job. */
#define OUT 0
#define WRITTEN MIB
#define FETCHED (2 * MIB)
#define RECEIVED (3 * MIB)
#define STALL_SECONDS 60

enum habit {
	POLLS,
	SLEEPS,
	CHURNS,
	HABITS
};

struct worker {
	pthread_t thread;
	enum habit habit;
	struct pair pair;
	struct end end;
	unsigned int seed; /* the same at both ends */
	bool may_stop_peer;
	double until;
	atomic_ulong batches, bytes;
	atomic_bool is_done;
};

struct move {
	enum ibv_wr_opcode opcode;
	size_t at, length;
};

static size_t destination_of(const struct move *move)
{
	if (move->opcode == IBV_WR_SEND)
		return RECEIVED + move->at;
	return (move->opcode == IBV_WR_RDMA_READ ||
				move->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ?
			FETCHED :
			WRITTEN) +
	       move->at;
}

static bool takes_receive(const struct move *move)
{
	return move->opcode == IBV_WR_SEND ||
	       move->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static struct move plan_move(struct worker *worker, size_t at, size_t room)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,	   IBV_WR_SEND,
		IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,  IBV_WR_ATOMIC_FETCH_AND_ADD
	};
	struct move move = {
		opcodes[rand_r(&worker->seed) % ARRAY_SIZE(opcodes)], at, 8
	};
	size_t scale = room >> rand_r(&worker->seed) % 4 * 4,
	       most = MAX(scale, 16UL) - 8;

	if (move.opcode != IBV_WR_ATOMIC_FETCH_AND_ADD) {
		move.at += rand_r(&worker->seed) % 8;
		move.length = rand_r(&worker->seed) % most;
	}
	return move;
}

static void make_move(struct end *end, const struct move *move)
{
	bool fetches = destination_of(move) - move->at == FETCHED;
	struct request request;

	build(&request, end, move->opcode, (fetches ? FETCHED : OUT) + move->at,
	      move->length);
	aim(&request, end->peer.address + (fetches ? OUT : WRITTEN) + move->at,
	    end->peer.rkey);
	submit(end, &request);
}

static void post_receives(struct end *end, const struct move *moves,
			  size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (takes_receive(&moves[i]))
			post_recv(end, RECEIVED + moves[i].at, moves[i].length);
}

/* Both ends make the same moves at once, each with its own bytes. */
static void run_batch(struct worker *worker, struct end *end)
{
	size_t count = 1UL << rand_r(&worker->seed) % 6, completions = count;
	bool is_late = rand_r(&worker->seed) % 16 == 0,
	     client = worker->pair.client;
	unsigned int pattern = 2U * rand_r(&worker->seed);
	struct move moves[32];

	for (size_t i = 0; i < count; i++) {
		moves[i] = plan_move(worker, i * (MIB / count), MIB / count);
		fill(end->buffer + OUT + moves[i].at, moves[i].length,
		     pattern + client);
		completions += takes_receive(&moves[i]);
	}
	post_receives(end, moves, is_late ? 0 : count);
	meet_end(end);
	for (size_t i = 0; i < count; i++)
		make_move(end, &moves[i]);
	post_receives(end, moves, is_late ? count : 0);
	while (completions--)
		assert_string_equal(
			ibv_wc_status_str((worker->habit == SLEEPS ?
						   sleep_for_completion(end) :
						   next_completion(end->cq))
						  .status),
			"success");
	meet_end(end);
	for (size_t i = 0; i < count; i++) {
		uint64_t added, found;

		assert_true(holds(end->buffer + destination_of(&moves[i]),
				  moves[i].length, pattern + !client));
		worker->bytes += moves[i].length;
		if (moves[i].opcode != IBV_WR_ATOMIC_FETCH_AND_ADD)
			continue;
		/* Exactly once. */
		fill((uint8_t *)&found, sizeof(found), pattern + client);
		memcpy(&added, end->buffer + OUT + moves[i].at, sizeof(added));
		assert_true(added == found + 1);
	}
	worker->batches++;
}

/* Time enough for a peer that has to share its core, on a link that loses packets. */
static void be_patient(struct end *end)
{
	end->attr.timeout = 16;
}

static void churn(struct worker *worker)
{
	bool is_new = rand_r(&worker->seed) % 4 == 0;
	struct end end = worker->end;

	if (is_new)
		open_end(&end, &worker->pair);
	else
		end.mr = register_memory(&end, end.buffer, BUFFER_SIZE,
					 ALL_ACCESS);
	be_patient(&end);
	connect_end(&end);
	for (int batches = rand_r(&worker->seed) % 8; batches >= 0; batches--)
		run_batch(worker, &end);
	if (rand_r(&worker->seed) % 32 == 0 && worker->may_stop_peer) {
		stop_peer(&worker->pair);
		kill(worker->pair.peer_pid, SIGCONT);
	}
	meet_end(&end);
	if (is_new)
		close_end(&end);
	else
		assert_false(ibv_destroy_qp(end.qp) || ibv_dereg_mr(end.mr));
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (;;) {
		bool own = seconds() < worker->until, other = own;

		trade(&worker->pair, &other, sizeof(other));
		if (!own || !other)
			break;
		if (worker->habit == CHURNS)
			churn(worker);
		else
			run_batch(worker, &worker->end);
	}
	worker->is_done = true;
	return NULL;
}

static int open_own_socket(struct pair *pair)
{
	struct shfi_envelope envelope = { .fd_count = 1 };
	int ends[2];
	char token = 0;

	if (pair->client) {
		assert_int_equal(shfi_receive_message(pair->socket, &token, 1,
						      &envelope, 0),
				 1);
		return envelope.fds[0];
	}
	assert_false(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	envelope.fds[0] = ends[1];
	assert_int_equal(
		shfi_send_message(pair->socket, &token, 1, &envelope, 0), 1);
	close(ends[1]);
	return ends[0];
}

/* They share a context, and so its links and its thread. */
static void equip(struct worker *worker, const struct end *first)
{
	struct end *end = &worker->end;

	*end = *first;
	end->pair = &worker->pair;
	end->channel = ibv_create_comp_channel(end->context);
	end->cq = ibv_create_cq(end->context, 4 * DEPTH, end, end->channel, 0);
	end->init.send_cq = end->init.recv_cq = end->cq;
	end->buffer = map_memory(BUFFER_SIZE);
	end->mr = register_memory(end, end->buffer, BUFFER_SIZE, ALL_ACCESS);
	be_patient(end);
	connect_end(end);
}

static void run_workers(struct worker *workers, double duration)
{
	unsigned long seen[HABITS] = {};
	double moved[HABITS];
	int done = 0;

	for (int i = 0; i < HABITS; i++) {
		moved[i] = seconds();
		workers[i].until = moved[i] + duration;
		workers[i].is_done = false;
		assert_false(pthread_create(&workers[i].thread, NULL, work,
					    &workers[i]));
	}
	while (done < HABITS) {
		usleep(100000);
		done = 0;
		for (int i = 0; i < HABITS; i++) {
			if (workers[i].is_done || workers[i].batches != seen[i])
				moved[i] = seconds();
			seen[i] = workers[i].batches;
			done += workers[i].is_done;
			if (seconds() - moved[i] > STALL_SECONDS)
				fail_msg(
					"thread %d has stalled, with the seed at %u",
					i, workers[i].seed);
		}
	}
	for (int i = 0; i < HABITS; i++)
		pthread_join(workers[i].thread, NULL);
}

static void soak(struct pair *pair, const char *faults)
{
	static struct worker workers[HABITS];
	double duration = strtod(getenv("TRUST_SECONDS") ?: "4", NULL) / 2;
	struct census before;
	struct end first;

	pair->terms->extra_seconds = (int)duration + 2 * STALL_SECONDS;
	setenv("SOFTHFI_FAULT", faults, 1);
	open_end(&first, pair);
	for (int i = 0; i < HABITS; i++) {
		workers[i] = (struct worker){ .habit = i,
					      .pair = *pair,
					      .seed = i,
					      .may_stop_peer = pair->client &&
							       !*faults };
		workers[i].pair.socket = open_own_socket(pair);
		equip(&workers[i], &first);
	}
	run_workers(workers, duration / 8);
	meet(pair);
	before = take_census();
	meet(pair);
	run_workers(workers, duration * 7 / 8);
	meet(pair);
	/* Rings are touched, and windows opened, as the traffic goes. */
	before.held[SHARED_MEMORY] += 16384;
	before.held[PINNED_PAGES] += 4096;
	before.held[OWN_MAPPINGS] += 8;
	expect_return_to(&before);
	for (int i = 0; pair->client && i < HABITS; i++)
		printf("thread %d: %lu batches, %lu MiB each way\n", i,
		       workers[i].batches + 0, workers[i].bytes / MIB);
	meet(pair);
	_exit(EXIT_SUCCESS);
}

/* Each round has one end asleep, at a moment that varies. */
PAIR_TEST(no_wake_up_is_lost_in_a_million)
{
	unsigned int rounds = getenv("TRUST_SECONDS") ? scaled(1000000) : 1000;
	struct end end;

	pair->terms->extra_seconds = (int)rounds / 200;
	open_connected(&end, pair);
	wake_each_other(&end, rounds);
	finish(&end);
}

PAIR_TEST(with_no_faults)
{
	soak(pair, "");
}

PAIR_TEST(with_packets_lost_repeated_and_reordered)
{
	soak(pair, "drop=0.01,duplicate=0.01,reorder=0.01,seed=3");
}
