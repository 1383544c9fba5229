// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What a program may expect of a kernel, and so of the service. */
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <rdma/softhfi-abi.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "../verbs/inspect.h"
#include "census.h"

#define NOBODY 65534

/* Returns the first of the descriptors that it has taken. */
static int use_up_descriptors(void)
{
	int first = fcntl(STDERR_FILENO, F_DUPFD, count_descriptors() + 16);

	assert_return_code(setrlimit(RLIMIT_NOFILE,
				     &(struct rlimit){ first + 8, first + 8 }),
			   errno);
	while (dup(STDERR_FILENO) >= 0)
		;
	return first;
}

static struct rdma_cm_id *make_id(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;

	assert_non_null(channel);
	assert_return_code(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP),
			   errno);
	return id;
}

PAIR_TEST(a_program_with_no_descriptor_left_can_free_all)
{
	struct rdma_cm_id *id = make_id();
	struct end end;

	open_connected(&end, pair);
	ping_pong(&end, 3, 8);
	meet_end(&end);
	use_up_descriptors();
	assert_int_equal(ibv_destroy_qp(end.qp), 0);
	while (dup(STDERR_FILENO) >= 0)
		;
	assert_false(ibv_dereg_mr(end.mr) || ibv_destroy_cq(end.cq) ||
		     ibv_dealloc_pd(end.pd) || rdma_destroy_id(id));
	_exit(EXIT_SUCCESS);
}

PAIR_TEST(a_link_that_finds_no_descriptor_is_named_and_taken_later)
{
	int log = memfd_create("log", 0), first = -1;
	char text[200] = "";
	struct end end;

	open_typed(&end, pair, IBV_QPT_UD);
	connect_end(&end);
	if (!pair->client) {
		post_recv(&end, 0, GRH + 8);
		first = use_up_descriptors();
		dup2(log, STDERR_FILENO);
	}
	meet(pair);
	if (pair->client) {
		post(&end, IBV_WR_SEND, 0, 8);
	} else {
		wait_until(pread(log, text, sizeof(text) - 1, 0) > 0);
		dup2(first, STDERR_FILENO);
		assert_non_null(
			strstr(text, "this process has no descriptor left"));
		close_range(first, first + 8, 0);
	}
	succeed(&end);
	meet(pair);
	_exit(EXIT_SUCCESS);
}

PAIR_TEST(the_service_sheds_its_starters_limits_and_scheduling)
{
	struct rlimit limit;

	if (pair->client)
		return;
	getrlimit(RLIMIT_CPU, &limit);
	assert_false(
		setrlimit(RLIMIT_CPU,
			  &(struct rlimit){ 100, limit.rlim_max }) ||
		sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){}));
	wait_until(!end_service());
	assert_int_equal(ibv_close_device(open_device()), 0);
	assert_int_equal(prlimit(find_service(), RLIMIT_CPU, NULL, &limit), 0);
	assert_true(limit.rlim_cur == limit.rlim_max);
	assert_int_equal(sched_getscheduler(find_service()), SCHED_OTHER);
}

/* A service that is leaving may be reaped here. One that stays would keep this waiting. */
static void expect_no_child(void)
{
	while (wait(NULL) > 0)
		;
	assert_int_equal(errno, ECHILD);
}

/* Its child has started the first service, which has so become its own child. It starts the second. */
PAIR_TEST(a_subreaper_does_not_wait_for_the_service)
{
	struct end end, far;

	if (pair->client)
		return;
	assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
	wait_until(!end_service());
	if (!fork())
		_exit(!open_device());
	assert_return_code(wait(NULL), errno);
	open_end(&end, pair);
	expect_no_child();
	assert_true(end_service());
	far = end;
	join_here(&end, &far);
	expect_no_child();
	_exit(EXIT_SUCCESS);
}

PAIR_TEST(a_stopped_program_keeps_its_port_and_its_qps_from_a_new_service)
{
	struct sockaddr_in address = {
		AF_INET, htons(7472), { htonl(INADDR_LOOPBACK) }, {}
	};
	struct rdma_cm_id *id = make_id();
	struct end end;

	open_connected(&end, pair);
	if (!pair->client)
		assert_false(rdma_bind_addr(id, (void *)&address) ||
			     rdma_listen(id, 1));
	meet(pair);
	if (pair->client) {
		stop_peer(pair);
		assert_true(end_service());
		assert_int_equal(rdma_bind_addr(id, (void *)&address), -1);
		assert_int_equal(errno, EADDRINUSE);
		kill(pair->peer_pid, SIGCONT);
	}
	meet(pair);
	ping_pong(&end, 3, MIB);
	reconnect(&end);
	ping_pong(&end, 3, 8);
	finish(&end);
}

PAIR_TEST(a_multicast_group_outlasts_the_service)
{
	union ibv_gid group = { .raw = { 0xff, 0x12, [15] = 17 } };
	struct end end;

	open_typed(&end, pair, IBV_QPT_UD);
	connect_end(&end);
	if (!pair->client) {
		assert_int_equal(ibv_attach_mcast(end.qp, &group, 0xc011), 0);
		post_recv(&end, 0, GRH + 8);
	}
	meet(pair);
	if (pair->client) {
		assert_true(end_service());
		end.ah = ibv_create_ah(end.pd,
				       &(struct ibv_ah_attr){ .grh.dgid = group,
							      .dlid = 0xc011,
							      .is_global = 1,
							      .port_num = 1 });
		end.peer.qpn = 0xffffff;
		post(&end, IBV_WR_SEND, 0, 8);
	}
	succeed(&end);
	meet(pair);
	_exit(EXIT_SUCCESS);
}

/* The service can write to these mappings, so what is in them must not aim any copy. */
PAIR_TEST(junk_in_the_services_memory_steers_no_access)
{
	static const char *const names[] = { "softhfi-endpoint",
					     "softhfi-ledger" };
	unsigned int state = 17 + pair->client;
	struct end end;
	int count;

	setenv("SOFTHFI_LOG", "none", 1);
	open_connected(&end, pair);
	assert_null(find_mapping("softhfi-keys", &count));
	assert_int_equal(ibv_dereg_mr(end.mr), 0);
	end.mr = register_memory(&end, end.buffer, MIB, ALL_ACCESS);
	reconnect(&end);
	fill(end.buffer, MIB, 1);
	for (int round = 0; round < 200; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			uint32_t *words = find_mapping(names[i], &count);

			assert_non_null(words);
			for (int n = 0; n < 32; n++)
				words[rand_r(&state) % (n % 2 ? 1024 : 65536)] =
					rand_r(&state) >> rand_r(&state) % 31;
		}
		post(&end, round % 2 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, 0,
		     1 + rand_r(&state) % MIB);
		next_completion(end.cq);
	}
	meet(pair);
	assert_true(is_zero(end.buffer + MIB, BUFFER_SIZE - MIB));
	_exit(EXIT_SUCCESS);
}

PAIR_TEST(a_daemon_goes_on_after_dropping_root)
{
	char path[PATH_MAX];
	union ibv_gid gid;
	struct end end;
	__be16 pkey;

	open_end(&end, pair);
	/* Without root, this is a test of a program that stays who it is. */
	if (!geteuid()) {
		assert_false(setgroups(0, NULL) || setgid(NOBODY) ||
			     setuid(NOBODY));
		snprintf(path, sizeof(path), "%s/softhfi.sock",
			 getenv("SOFTHFI_FABRIC"));
		assert_int_equal(access(path, F_OK), -1);
	}
	assert_false(ibv_query_gid(end.context, 1, 0, &gid) ||
		     ibv_query_pkey(end.context, 1, 0, &pkey));
	assert_int_equal(
		access("/sys/class/infiniband/softhfi0/ports/1/counters/port_rcv_data",
		       R_OK),
		0);
	assert_string_equal(realpath("/sys/class/infiniband/softhfi0/device",
				     path),
			    "/sys/devices/platform/softhfi-embedded.0");
	connect_end(&end);
	ping_pong(&end, 3, 8);
	make_id();
	assert_int_equal(ibv_close_device(open_device()), 0);
	finish(&end);
}

PAIR_TEST(an_unknown_command_gets_an_error_and_a_bad_pointer_no_signal)
{
	uint32_t unknown[2] = { 200 }; /* a header, with no input or output */
	void *bad =
		mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct rdma_cm_id *id = make_id();

	assert_int_equal(write(id->channel->fd, unknown, sizeof(unknown)), -1);
	assert_int_equal(errno, EINVAL);
	assert_int_equal(write(pair->socket, bad, 64), -1);
	assert_int_equal(errno, EFAULT);
	meet(pair);
}

static void expect_own_files(int first, int count)
{
	for (int fd = first; fd < first + count; fd++)
		assert_int_equal(lseek(fd, 0, SEEK_END), 0);
}

PAIR_TEST(a_daemon_may_close_all_descriptors_and_begin_again)
{
	struct end end, far;
	int status;

	open_device();
	make_id();
	close_range(STDERR_FILENO + 1, ~0U, 0);
	for (int i = 0; i < 32; i++)
		memfd_create("own", 0);
	if (!fork()) {
		expect_own_files(STDERR_FILENO + 1, 32);
		_exit(EXIT_SUCCESS);
	}
	assert_true(wait(&status) > 0 && !status);
	open_end(&end, pair);
	far = end;
	join_here(&end, &far);
	make_id();
	expect_own_files(STDERR_FILENO + 1, 32);
	_exit(EXIT_SUCCESS);
}

static long allocate_all_pds(void)
{
	struct ibv_context *context = open_device();
	long count = 0;

	while (ibv_alloc_pd(context) || ibv_alloc_pd(context = open_device()))
		count++;
	assert_int_equal(errno, ENOMEM);
	return count;
}

/* Objects are made with no call to the service, which sees only leases. */
PAIR_TEST(a_users_processes_share_one_limit_and_leave_others_theirs)
{
	long own, other;
	int status;

	setenv("SOFTHFI_LOG", "none", 1);
	/* Without root there is no other user. This one's child has its connection, and no object. */
	assert_int_equal(access("/dev/infiniband", F_OK), 0);
	if (!geteuid() && pair->client && !fork()) {
		/* This loads the provider, from a directory that the other user may be unable to read. */
		ibv_free_device_list(ibv_get_device_list(NULL));
		wait_until(*pair->shared);
		_exit(setuid(NOBODY) || !ibv_alloc_pd(open_device()));
	}
	own = other = allocate_all_pds();
	trade(pair, &other, sizeof(other));
	assert_in_range(own + other, SHFI_USER_OBJECTS - 1024,
			SHFI_USER_OBJECTS);
	*pair->shared = true;
	assert_true(wait(&status) < 0 || !status);
	meet(pair);
	_exit(EXIT_SUCCESS);
}

static struct ibv_pd *spare_pd;

static void free_and_exit(int signo)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler): programs do it all the same. */
	_exit(ibv_dealloc_pd(spare_pd));
}

/* The service is stopped, so the signal is sure to come in the middle of the call. */
PAIR_TEST(a_signal_handler_may_free_objects_during_a_call)
{
	struct ibv_context *context = open_device();
	pid_t service = find_service();

	spare_pd = ibv_alloc_pd(context);
	signal(SIGALRM, free_and_exit);
	meet(pair);
	if (!pair->client) {
		await_peer_exit(pair);
		assert_return_code(kill(service, SIGCONT), errno);
		return;
	}
	assert_return_code(kill(service, SIGSTOP), errno);
	await_stop(service);
	ualarm(50000, 0);
	ibv_query_port(context, 1, &(struct ibv_port_attr){});
	fail();
}

PAIR_TEST(a_handle_that_names_nothing_is_enoent)
{
	struct end end;

	open_end(&end, pair);
	end.cq->handle = end.mr->handle = end.pd->handle = 987654;
	assert_int_equal(ibv_destroy_cq(end.cq), ENOENT);
	assert_int_equal(ibv_dereg_mr(end.mr), ENOENT);
	assert_int_equal(ibv_dealloc_pd(end.pd), ENOENT);
	_exit(EXIT_SUCCESS);
}

/* A QP in error, on a CQ of its own, where a posted receive raises an event at once. */
static void make_event_source(struct end *source, const struct end *end)
{
	*source = *end;
	source->cq = ibv_create_cq(end->context, 4, NULL, end->channel, 0);
	source->init.send_cq = source->init.recv_cq = source->cq;
	source->qp = ibv_create_qp(end->pd, &source->init);
	move_qp(source, IBV_QPS_INIT);
	move_qp(source, IBV_QPS_ERR);
}

static void raise_event(struct end *source)
{
	assert_int_equal(ibv_req_notify_cq(source->cq, 0), 0);
	post_recv_list(source, 0, NULL, 0);
	next_completion(source->cq);
}

static struct ibv_cq *_Atomic last_acknowledged;
static atomic_bool has_destroyed_all;

static void *destroy_cqs(void *end)
{
	struct end source;

	for (int i = 0; i < 1000; i++) {
		make_event_source(&source, end);
		last_acknowledged = NULL;
		raise_event(&source);
		while (last_acknowledged != source.cq)
			sched_yield();
		assert_false(ibv_destroy_qp(source.qp) ||
			     ibv_destroy_cq(source.cq));
	}
	has_destroyed_all = true;
	return NULL;
}

/* Destroying a CQ searches its channel for its events, and takes the others' out meanwhile. */
PAIR_TEST(a_channel_that_polls_readable_has_an_event)
{
	struct end end, steady;
	pthread_t thread;
	struct ibv_cq *cq;
	void *context;

	if (pair->client)
		return;
	open_end(&end, pair);
	fcntl(end.channel->fd, F_SETFL, O_NONBLOCK);
	make_event_source(&steady, &end);
	raise_event(&steady);
	assert_int_equal(pthread_create(&thread, NULL, destroy_cqs, &end), 0);
	while (!has_destroyed_all) {
		assert_int_equal(
			poll(&(struct pollfd){ end.channel->fd, POLLIN, 0 }, 1,
			     -1),
			1);
		assert_return_code(ibv_get_cq_event(end.channel, &cq, &context),
				   errno);
		ibv_ack_cq_events(cq, 1);
		if (cq == steady.cq)
			raise_event(&steady);
		else
			last_acknowledged = cq;
	}
	pthread_join(thread, NULL);
	_exit(EXIT_SUCCESS);
}
