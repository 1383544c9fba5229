// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The service is killed again and again, under programs that connect, send and check all the time. */
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "census.h"
#include "rounds.h"

#define SEED 17
#define PORT "7471"
#define LONGEST (64 * KIB)
#define LONGEST_LIFE_US 30000

enum worker {
	SERVER,
	STEADY_CLIENT,
	CLIENT,
	OTHER_CLIENT,
	NEWCOMERS,
	WORKERS
};

static struct {
	atomic_bool is_listening, is_over;
	atomic_uint rounds[WORKERS], served;
	atomic_bool has_qpn[1 << 24], has_port[1 << 16];
} * job;

/* A number is given up before its object is destroyed, so a claim fails only if two objects have it. */
static void claim(atomic_bool *number)
{
	assert_false(atomic_exchange(number, true));
}

struct peer {
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	uint8_t bytes[2 * LONGEST];
};

static struct rdma_cm_id *make_endpoint(int flags)
{
	struct rdma_addrinfo hints = { .ai_flags = flags,
				       .ai_port_space = RDMA_PS_TCP },
			     *address;
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 0 },
					 .sq_sig_all = 1 };
	struct rdma_cm_id *id;

	assert_int_equal(rdma_getaddrinfo("127.0.0.1", PORT, &hints, &address),
			 0);
	assert_return_code(rdma_create_ep(&id, address, NULL, &init), errno);
	rdma_freeaddrinfo(address);
	return id;
}

static struct peer *adopt(struct rdma_cm_id *id)
{
	struct peer *peer = malloc(sizeof(*peer));

	peer->id = id;
	peer->mr = rdma_reg_msgs(id, peer->bytes, sizeof(peer->bytes));
	assert_non_null(peer->mr);
	claim(&job->has_qpn[id->qp->qp_num]);
	return peer;
}

static void release(struct peer *peer)
{
	job->has_qpn[peer->id->qp->qp_num] = false;
	assert_int_equal(rdma_dereg_mr(peer->mr), 0);
	rdma_destroy_ep(peer->id);
	free(peer);
}

static void expect_message(struct peer *peer)
{
	assert_int_equal(rdma_post_recv(peer->id, NULL, peer->bytes, LONGEST,
					peer->mr),
			 0);
}

/* It sleeps for its completion, so completion channels are tested too. */
static size_t receive(struct peer *peer, unsigned int seed)
{
	struct ibv_wc wc;

	assert_int_equal(rdma_get_recv_comp(peer->id, &wc), 1);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_true(holds(peer->bytes, wc.byte_len, seed));
	return wc.byte_len;
}

static void send_message(struct peer *peer, size_t length, unsigned int seed)
{
	struct ibv_wc wc;

	fill(peer->bytes + LONGEST, length, seed);
	assert_int_equal(rdma_post_send(peer->id, NULL, peer->bytes + LONGEST,
					length, peer->mr, 0),
			 0);
	assert_int_equal(rdma_get_send_comp(peer->id, &wc), 1);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
}

static void expect_cm_event(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	assert_return_code(rdma_get_cm_event(id->channel, &event), errno);
	assert_string_equal(rdma_event_str(event->event), rdma_event_str(type));
	rdma_ack_cm_event(event);
}

/* Echoes messages until an empty one, and then waits for the client to disconnect. */
static void *serve_one(void *id)
{
	struct peer *peer = adopt(id);
	unsigned int seed;
	size_t length;

	memcpy(&seed, peer->id->event->param.conn.private_data, sizeof(seed));
	expect_message(peer);
	assert_return_code(rdma_accept(peer->id, NULL), errno);
	do {
		length = receive(peer, ++seed);
		expect_message(peer);
		if (length)
			send_message(peer, length, ++seed);
	} while (length);
	expect_cm_event(peer->id, RDMA_CM_EVENT_DISCONNECTED);
	assert_return_code(rdma_disconnect(peer->id), errno);
	release(peer);
	job->served++;
	return NULL;
}

static void serve(void)
{
	struct rdma_cm_id *listener = make_endpoint(RAI_PASSIVE), *id;
	pthread_t thread;

	assert_return_code(rdma_listen(listener, 16), errno);
	job->is_listening = true;
	for (;;) {
		assert_return_code(rdma_get_request(listener, &id), errno);
		job->rounds[SERVER]++;
		assert_false(pthread_create(&thread, NULL, serve_one, id) ||
			     pthread_detach(thread));
	}
}

/* The steady client keeps its one connection until the end. */
static void visit(enum worker worker, unsigned int *state)
{
	struct peer *peer = adopt(make_endpoint(0));
	unsigned int seed = rand_r(state);
	uint16_t port = rdma_get_src_port(peer->id);

	claim(&job->has_port[port]);
	assert_return_code(
		rdma_connect(peer->id,
			     &(struct rdma_conn_param){ .private_data = &seed,
							.private_data_len =
								sizeof(seed),
							.retry_count = 7,
							.rnr_retry_count = 7 }),
		errno);
	do {
		size_t length =
			1 + rand_r(state) % (LONGEST >> rand_r(state) % 12);

		expect_message(peer);
		send_message(peer, length, ++seed);
		assert_int_equal(receive(peer, ++seed), length);
		job->rounds[worker]++;
	} while (worker == STEADY_CLIENT && !job->is_over);
	send_message(peer, 0, 0);
	job->has_port[port] = false;
	assert_return_code(rdma_disconnect(peer->id), errno);
	assert_string_equal(rdma_event_str(peer->id->event->event),
			    rdma_event_str(RDMA_CM_EVENT_DISCONNECTED));
	release(peer);
}

static void expect_success_of(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static void work(enum worker worker)
{
	unsigned int state = SEED + worker;

	if (worker == SERVER)
		serve();
	wait_until(job->is_listening);
	while (!job->is_over) {
		/* A newcomer has never seen the fabric, and may have to start its service. */
		pid_t child = worker == NEWCOMERS ? fork() : 0;

		if (child) {
			expect_success_of(child);
			rand_r(&state);
			continue;
		}
		visit(worker, &state);
		if (worker == NEWCOMERS)
			_exit(EXIT_SUCCESS);
	}
	_exit(EXIT_SUCCESS);
}

static void expect_all_alive(void)
{
	assert_int_equal(waitpid(-1, NULL, WNOHANG), 0);
}

static bool has_no_users(void)
{
	/* NOLINTNEXTLINE(cert-env33-c) */
	FILE *report = popen("rdma resource show", "re");
	char line[256] = "";

	assert_non_null(fgets(line, sizeof(line), report));
	assert_int_equal(pclose(report), 0);
	return strstr(line, "pd 0 cq 0 qp 0 cm_id 0 mr 0 ctx 0");
}

PAIR_TEST(at_random_moments_and_nothing_is_lost)
{
	unsigned int state = SEED, kills = scaled(200);
	pid_t workers[WORKERS];

	if (pair->client)
		return;
	pair->terms->extra_seconds = 120;
	job = mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE,
		   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (enum worker worker = 0; worker < WORKERS; worker++)
		if (!(workers[worker] = fork()))
			work(worker);
	for (unsigned int i = 0; i < kills; i++) {
		unsigned int before = job->rounds[SERVER];

		/* Most services get as far as a connection. The others die starting, or being restored to. */
		while (i % 4 && job->rounds[SERVER] == before && !usleep(200))
			expect_all_alive();
		usleep(rand_r(&state) %
		       (LONGEST_LIFE_US >> rand_r(&state) % 6));
		wait_until(end_service());
		expect_all_alive();
	}
	job->is_over = true;
	for (enum worker worker = STEADY_CLIENT; worker < WORKERS; worker++) {
		expect_success_of(workers[worker]);
		assert_true(job->rounds[worker] > 0);
	}
	/* Each connection has reached the server exactly once. */
	assert_int_equal(job->rounds[SERVER],
			 1 + job->rounds[CLIENT] + job->rounds[OTHER_CLIENT] +
				 job->rounds[NEWCOMERS]);
	while (job->served != job->rounds[SERVER] && !usleep(200))
		expect_all_alive();
	printf("%u kills, %u connections, %u messages on the steady one\n",
	       kills, job->served, job->rounds[STEADY_CLIENT]);
	/* This keeps the last service for the count. */
	assert_int_equal(access("/dev/infiniband", F_OK), 0);
	kill(workers[SERVER], SIGKILL);
	waitpid(workers[SERVER], NULL, 0);
	wait_until(has_no_users());
}
