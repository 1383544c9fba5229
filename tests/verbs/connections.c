// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The connection manager, through the stock librdmacm. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <infiniband/ib.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "inspect.h"
#include "warm.h"

#define TIMEOUT_MS 10000
#define REJECT_NO_SERVICE 8
#define REJECT_AS_STALE 10
#define REJECT_BY_CONSUMER 28
#define TYPE_OF_SERVICE 104
/* Global and persistent, which libibverbs names from release 45 on. */
#define FLUSH_ACCESS (3 << 8)

union address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
	struct sockaddr_ib ib;
};

struct call {
	struct pair *pair;
	struct rdma_event_channel *channel;
	enum rdma_port_space space;
	struct rdma_cm_id *listener, *id;
	union address address; /* the listener's */
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	uint64_t send_ops; /* for an extended QP */
	uint8_t type_of_service; /* that the client asks for */
	/* Of the last event. */
	struct rdma_cm_event event;
	uint8_t data[256];
};

static union address parse(const char *host)
{
	union address address = { .ib.sib_family = strchr(host, ':') ?
							   AF_INET6 :
							   AF_INET };

	inet_pton(address.any.sa_family, host,
		  strchr(host, ':') ? (void *)&address.ipv6.sin6_addr :
				      (void *)&address.ipv4.sin_addr);
	return address;
}

static struct rdma_cm_id *create_id(struct call *call)
{
	struct rdma_cm_id *id;

	assert_return_code(
		rdma_create_id(call->channel, &id, NULL, call->space), errno);
	return id;
}

static struct rdma_cm_id *await(struct call *call, enum rdma_cm_event_type type,
				int status)
{
	struct rdma_cm_event *event;

	assert_return_code(rdma_get_cm_event(call->channel, &event), errno);
	assert_string_equal(rdma_event_str(event->event), rdma_event_str(type));
	assert_int_equal(event->status, status);
	call->event = *event;
	if (event->param.conn.private_data_len)
		memcpy(call->data, event->param.conn.private_data,
		       event->param.conn.private_data_len);
	rdma_ack_cm_event(event);
	return call->event.id;
}

/* The server listens on @address, and both learn the port. */
static void open_call(struct call *call, struct pair *pair,
		      enum rdma_port_space space, union address address)
{
	union address told = address;

	*call = (struct call){ .pair = pair,
			       .channel = rdma_create_event_channel(),
			       .space = space };
	assert_non_null(call->channel);
	if (!pair->client) {
		call->listener = create_id(call);
		assert_return_code(rdma_bind_addr(call->listener, &address.any),
				   errno);
		assert_return_code(rdma_listen(call->listener, 4), errno);
		memcpy(&told, rdma_get_local_addr(call->listener),
		       sizeof(told));
	}
	call->address = told;
	trade(pair, &told, sizeof(told));
	if (pair->client)
		call->address = told;
}

static void open_at_server(struct call *call, struct pair *pair)
{
	open_call(call, pair, RDMA_PS_TCP, parse(here.server));
}

static void add_qp(struct call *call)
{
	struct ibv_qp_init_attr_ex attr = {
		.cap = { 4, 4, 1, 1, 0 },
		.qp_type = call->id->qp_type,
		.sq_sig_all = 1,
		.comp_mask =
			IBV_QP_INIT_ATTR_PD |
			(call->send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.send_ops_flags = call->send_ops,
	};

	if (!call->pd) {
		call->pd = ibv_alloc_pd(call->id->verbs);
		call->cq = ibv_create_cq(call->id->verbs, 8, NULL, NULL, 0);
	}
	attr.send_cq = attr.recv_cq = call->cq;
	attr.pd = call->pd;
	assert_return_code(rdma_create_qp_ex(call->id, &attr), errno);
}

static void set_type_of_service(struct rdma_cm_id *id, uint8_t type)
{
	assert_return_code(rdma_set_option(id, RDMA_OPTION_ID,
					   RDMA_OPTION_ID_TOS, &type,
					   sizeof(type)),
			   errno);
}

static struct ibv_qp_attr attributes_of(struct call *call)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_int_equal(ibv_query_qp(call->id->qp, &attr,
				      IBV_QP_AV | IBV_QP_ACCESS_FLAGS, &init),
			 0);
	return attr;
}

/* The client's id gets as far as it can by itself. */
static void find_route(struct call *call)
{
	call->id = create_id(call);
	if (call->type_of_service)
		set_type_of_service(call->id, call->type_of_service);
	assert_return_code(rdma_resolve_addr(call->id, NULL, &call->address.any,
					     TIMEOUT_MS),
			   errno);
	await(call, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	assert_return_code(rdma_resolve_route(call->id, TIMEOUT_MS), errno);
	await(call, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

/* The client asks, and the server gets the request. */
static void request(struct call *call, struct rdma_conn_param *param)
{
	if (call->pair->client) {
		find_route(call);
		add_qp(call);
		assert_return_code(rdma_connect(call->id, param), errno);
	} else {
		call->id = await(call, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
		add_qp(call);
	}
}

static void establish(struct call *call)
{
	request(call, NULL);
	if (!call->pair->client)
		assert_return_code(rdma_accept(call->id, NULL), errno);
	await(call, RDMA_CM_EVENT_ESTABLISHED, 0);
}

static void swap_bytes(struct call *call)
{
	uint8_t bytes[200] = {};
	struct ibv_mr *mr = rdma_reg_msgs(call->id, bytes, sizeof(bytes));

	fill(bytes, 100, call->pair->client);
	assert_int_equal(rdma_post_recv(call->id, NULL, bytes + 100, 100, mr),
			 0);
	meet(call->pair);
	assert_int_equal(rdma_post_send(call->id, NULL, bytes, 100, mr, 0), 0);
	for (int i = 0; i < 2; i++)
		assert_int_equal(next_completion(call->cq).status,
				 IBV_WC_SUCCESS);
	assert_true(holds(bytes + 100, 100, !call->pair->client));
	assert_int_equal(rdma_dereg_mr(mr), 0);
}

static void drop_id(struct call *call)
{
	if (call->id->qp)
		rdma_destroy_qp(call->id);
	assert_int_equal(rdma_destroy_id(call->id), 0);
	call->id = NULL;
}

static void hang_up(struct call *call)
{
	meet(call->pair);
	if (call->pair->client)
		assert_return_code(rdma_disconnect(call->id), errno);
	await(call, RDMA_CM_EVENT_DISCONNECTED, 0);
	drop_id(call);
}

static void close_call(struct call *call)
{
	if (call->id)
		drop_id(call);
	if (call->pd) {
		assert_int_equal(ibv_destroy_cq(call->cq), 0);
		assert_int_equal(ibv_dealloc_pd(call->pd), 0);
	}
	if (call->listener)
		assert_int_equal(rdma_destroy_id(call->listener), 0);
	rdma_destroy_event_channel(call->channel);
}

static void connect_by(struct pair *pair, enum rdma_port_space space,
		       union address listening, const char *dialled)
{
	struct call call;

	open_call(&call, pair, space, listening);
	if (dialled) {
		in_port_t port = call.address.ipv4.sin_port;

		call.address = parse(dialled);
		call.address.ipv4.sin_port = port;
	}
	establish(&call);
	swap_bytes(&call);
	hang_up(&call);
	close_call(&call);
}

PAIR_TEST(loopback_wildcard_and_infiniband_addresses_connect)
{
	struct ibv_context *context = open_device();
	union address gid = { .ib = { .sib_family = AF_IB,
				      .sib_pkey = 0xffff } };

	connect_by(pair, RDMA_PS_TCP, parse("127.0.0.1"), NULL);
	connect_by(pair, RDMA_PS_TCP, parse("::1"), NULL);
	connect_by(pair, RDMA_PS_TCP, parse("0.0.0.0"), "127.0.0.1");
	connect_by(pair, RDMA_PS_TCP, parse("::"), "127.0.0.1");
	assert_int_equal(ibv_query_gid(context, 1, 0,
				       (union ibv_gid *)&gid.ib.sib_addr),
			 0);
	connect_by(pair, RDMA_PS_IB, gid, NULL);
	ibv_close_device(context);
}

PAIR_TEST(private_data_and_terms_arrive_both_ways)
{
	uint8_t data[197];
	struct rdma_conn_param param = {
		data, 57, 2, 5, .retry_count = 15, .rnr_retry_count = 3
	};
	struct rdma_conn_param *got;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	struct call call;

	open_at_server(&call, pair);
	got = &call.event.param.conn;
	fill(data, sizeof(data), 1);
	if (pair->client) {
		find_route(&call);
		add_qp(&call);
		assert_true(rdma_connect(call.id, &param) && errno == EINVAL);
		drop_id(&call);
	}
	param.private_data_len = 56;
	request(&call, &param);
	if (!pair->client) {
		assert_true(got->private_data_len == 56 &&
			    holds(call.data, 56, 1));
		assert_true(got->responder_resources == 5 &&
			    got->initiator_depth == 2);
		assert_true(got->retry_count == 7 && got->rnr_retry_count == 3);
		param = (struct rdma_conn_param){ data, 196, 4, 1,
						  .rnr_retry_count = 6 };
		assert_return_code(rdma_accept(call.id, &param), errno);
	}
	await(&call, RDMA_CM_EVENT_ESTABLISHED, 0);
	assert_true(!pair->client ||
		    (got->private_data_len == 196 && holds(call.data, 196, 1)));
	assert_int_equal(ibv_query_qp(call.id->qp, &attr, IBV_QP_STATE, &init),
			 0);
	assert_int_equal(attr.max_rd_atomic, pair->client ? 4 : 1);
	assert_int_equal(attr.max_dest_rd_atomic, pair->client ? 1 : 4);
	assert_int_equal(attr.rnr_retry, pair->client ? 6 : 3);
	hang_up(&call);
	close_call(&call);
}

PAIR_TEST(refusals_have_the_standard_reasons)
{
	uint8_t data[148];
	struct call call;

	open_at_server(&call, pair);
	fill(data, sizeof(data), 1);
	request(&call, NULL);
	if (pair->client) {
		await(&call, RDMA_CM_EVENT_REJECTED, REJECT_BY_CONSUMER);
		assert_true(holds(call.data, sizeof(data), 1));
	} else {
		assert_return_code(rdma_reject(call.id, data, sizeof(data)),
				   errno);
	}
	drop_id(&call);

	/* A listener that closes takes its unread request with it. */
	if (pair->client) {
		request(&call, NULL);
		await(&call, RDMA_CM_EVENT_REJECTED, REJECT_BY_CONSUMER);
		drop_id(&call);
	} else {
		wait_until(is_readable(call.channel->fd));
		assert_int_equal(rdma_destroy_id(call.listener), 0);
		call.listener = NULL;
		assert_false(is_readable(call.channel->fd));
	}
	meet(pair);
	if (pair->client) {
		request(&call, NULL);
		await(&call, RDMA_CM_EVENT_REJECTED, REJECT_NO_SERVICE);
	}
	close_call(&call);
}

/* Returns the first event, which is the listener's or else the client's rejection. */
static enum rdma_cm_event_type connect_and_then_listen(struct pair *pair)
{
	struct call call = { .pair = pair,
			     .channel = rdma_create_event_channel(),
			     .space = RDMA_PS_TCP,
			     .address = parse("127.0.0.1") };
	struct rdma_cm_event *event;
	enum rdma_cm_event_type type;

	call.listener = create_id(&call);
	assert_return_code(rdma_bind_addr(call.listener, &call.address.any),
			   errno);
	call.address.ipv4.sin_port = rdma_get_src_port(call.listener);
	request(&call, NULL);
	assert_return_code(rdma_listen(call.listener, 1), errno);
	assert_return_code(rdma_get_cm_event(call.channel, &event), errno);
	type = event->event;
	if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
		rdma_destroy_id(event->id);
	rdma_ack_cm_event(event);
	close_call(&call);
	return type;
}

/* As perftest's server does. A busy machine may make it later than that, so it has several tries. */
PAIR_TEST(embedded_a_listener_may_come_a_moment_after_the_request)
{
	int tries = 20;

	if (!pair->client || !is_embedded())
		return;
	while (connect_and_then_listen(pair) != RDMA_CM_EVENT_CONNECT_REQUEST)
		assert_true(--tries);
}

PAIR_TEST(addresses_that_are_taken_or_nobodys_are_refused)
{
	union address nobodys = parse("198.51.100.9");
	struct rdma_cm_event *event;
	struct call call;

	open_at_server(&call, pair);
	call.id = create_id(&call);
	assert_true(rdma_bind_addr(call.id, &call.address.any) &&
		    (errno == EADDRINUSE || errno == EADDRNOTAVAIL));
	assert_true(rdma_bind_addr(call.id, &nobodys.any) &&
		    errno == EADDRNOTAVAIL);
	assert_return_code(rdma_resolve_addr(call.id, NULL, &nobodys.any, 200),
			   errno);
	assert_return_code(rdma_get_cm_event(call.channel, &event), errno);
	assert_true(event->event == RDMA_CM_EVENT_ADDR_ERROR &&
		    event->status < 0);
	rdma_ack_cm_event(event);
	meet(pair);
	close_call(&call);
}

/* Another host must not take a new id's request for an old one that came again. */
PAIR_TEST(requests_are_heard_after_every_handle_has_been_used)
{
	struct call call;

	open_at_server(&call, pair);
	for (int round = 0; round < 2; round++) {
		request(&call, NULL);
		if (pair->client)
			await(&call, RDMA_CM_EVENT_REJECTED,
			      REJECT_BY_CONSUMER);
		else
			assert_return_code(rdma_reject(call.id, NULL, 0),
					   errno);
		drop_id(&call);
		/* The service has 1,023 to begin with. */
		for (int i = 0; pair->client && here.is_roce && i < 1022; i++)
			assert_int_equal(rdma_destroy_id(create_id(&call)), 0);
	}
	close_call(&call);
}

/* Linux's connection manager knows of flush from 6.2 on. */
static bool manager_grants_flush(void)
{
	struct utsname system;

	assert_return_code(uname(&system), errno);
	return is_embedded() || strverscmp(system.release, "6.2") >= 0;
}

static void write_and_flush(struct call *call, struct remote target)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(call->id->qp);

	ibv_wr_start(qp);
	ibv_wr_atomic_write(qp, target.rkey, target.address, "1234567");
	assert_int_equal(ibv_wr_complete(qp), 0);
	assert_int_equal(next_completion(call->cq).status, IBV_WC_SUCCESS);
#ifdef HAVE_IBV_WR_FLUSH
	if (!manager_grants_flush())
		return;
	ibv_wr_start(qp);
	ibv_wr_flush(qp, target.rkey, target.address, 8, IBV_FLUSH_GLOBAL,
		     IBV_FLUSH_RANGE);
	assert_int_equal(ibv_wr_complete(qp), 0);
	assert_int_equal(next_completion(call->cq).status, IBV_WC_SUCCESS);
#endif
}

PAIR_TEST(a_connection_allows_atomic_write_and_flush)
{
	uint8_t *word = map_memory(8);
	struct remote target = { .address = (uintptr_t)word };
	struct ibv_mr *mr;
	struct call call;

	open_at_server(&call, pair);
	call.send_ops = IBV_QP_EX_WITH_ATOMIC_WRITE;
#ifdef HAVE_IBV_WR_FLUSH
	call.send_ops |= IBV_QP_EX_WITH_FLUSH;
#endif
	establish(&call);
	if (manager_grants_flush())
		assert_int_equal(attributes_of(&call).qp_access_flags &
					 FLUSH_ACCESS,
				 FLUSH_ACCESS);
	mr = ibv_reg_mr(call.pd, word, 8, ALL_ACCESS | FLUSH_ACCESS);
	assert_non_null(mr);
	target.rkey = mr->rkey;
	trade(pair, &target, sizeof(target));
	write_and_flush(&call, target);
	meet(pair);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_string_equal((char *)word, "1234567");
	hang_up(&call);
	close_call(&call);
}

PAIR_TEST(the_accepting_side_takes_the_requests_type_of_service)
{
	struct call call;
	uint8_t class;

	open_at_server(&call, pair);
	call.type_of_service = TYPE_OF_SERVICE;
	if (!pair->client)
		set_type_of_service(call.listener, TYPE_OF_SERVICE / 2);
	meet(pair);
	request(&call, NULL);
	if (!pair->client) {
		set_type_of_service(call.id, TYPE_OF_SERVICE / 4);
		assert_return_code(rdma_accept(call.id, NULL), errno);
	}
	await(&call, RDMA_CM_EVENT_ESTABLISHED, 0);
	if (here.is_roce)
		assert_int_equal(attributes_of(&call).ah_attr.grh.traffic_class,
				 TYPE_OF_SERVICE);
	/* On InfiniBand the subnet administrator chooses it. */
	class = call.id->route.path_rec->traffic_class;
	trade(pair, &class, sizeof(class));
	assert_int_equal(call.id->route.path_rec->traffic_class, class);
	hang_up(&call);
	close_call(&call);
}

/* As request() and rdma_accept(), for QPs that the application keeps to itself. */
static void offer_numbers(struct call *call, uint32_t client, uint32_t server)
{
	struct rdma_conn_param param = { .qp_num = call->pair->client ?
							   client :
							   server };

	if (call->pair->client) {
		find_route(call);
		assert_return_code(rdma_connect(call->id, &param), errno);
	} else {
		call->id = await(call, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
		assert_return_code(rdma_accept(call->id, &param), errno);
	}
}

static void connect_numbers(struct call *call, uint32_t client, uint32_t server)
{
	offer_numbers(call, client, server);
	if (call->pair->client) {
		await(call, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
		assert_return_code(rdma_establish(call->id), errno);
	} else {
		await(call, RDMA_CM_EVENT_ESTABLISHED, 0);
	}
	meet(call->pair);
}

/*
 * One end has named a QP that is still connected. Its new id is rejected and its old
 * one is disconnected, in either order, and the other end learns only of the second.
 */
static void expect_staleness(struct call *call, struct rdma_cm_id *old,
			     bool is_culprit)
{
	struct rdma_event_channel *first = call->channel;

	if (is_culprit) {
		call->channel = rdma_create_event_channel();
		assert_return_code(rdma_migrate_id(old, call->channel), errno);
		await(call, RDMA_CM_EVENT_DISCONNECTED, 0);
		assert_int_equal(rdma_destroy_id(old), 0);
		rdma_destroy_event_channel(call->channel);
		call->channel = first;
		assert_ptr_equal(await(call, RDMA_CM_EVENT_REJECTED,
				       REJECT_AS_STALE),
				 call->id);
	} else {
		assert_ptr_equal(await(call, RDMA_CM_EVENT_DISCONNECTED, 0),
				 old);
		assert_int_equal(rdma_destroy_id(old), 0);
	}
	meet(call->pair);
	if (call->id)
		drop_id(call);
}

PAIR_TEST(a_request_from_a_qp_that_is_still_connected_is_stale)
{
	struct rdma_cm_id *old;
	struct call call;

	open_at_server(&call, pair);
	connect_numbers(&call, 77, 78);
	old = call.id;
	call.id = NULL;
	if (pair->client)
		offer_numbers(&call, 77, 0);
	expect_staleness(&call, old, pair->client);

	/* The number is free again, once its connection has ended. */
	connect_numbers(&call, 77, 78);
	hang_up(&call);
	close_call(&call);
}

PAIR_TEST(a_reply_from_a_qp_that_is_still_connected_is_stale)
{
	struct rdma_cm_id *old;
	struct call call;

	open_at_server(&call, pair);
	connect_numbers(&call, 87, 88);
	old = call.id;
	offer_numbers(&call, 89, 88);
	expect_staleness(&call, old, !pair->client);
	close_call(&call);
}

PAIR_TEST(a_child_may_not_use_its_parents_channel)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;
	struct call call;
	int status;
	pid_t child;

	open_at_server(&call, pair);
	establish(&call);
	meet(pair);
	if (pair->client)
		assert_return_code(rdma_disconnect(call.id), errno);
	else
		wait_until(is_readable(call.channel->fd));
	child = fork();
	if (!child) {
		assert_true(rdma_get_cm_event(call.channel, &event) &&
			    errno == EACCES);
		assert_true(
			rdma_create_id(call.channel, &id, NULL, call.space) &&
			errno == EACCES);
		assert_true(rdma_destroy_id(call.id) && errno == EACCES);
		rdma_destroy_event_channel(call.channel);
		call.channel = rdma_create_event_channel();
		assert_int_equal(rdma_destroy_id(create_id(&call)), 0);
		_exit(EXIT_SUCCESS);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	await(&call, RDMA_CM_EVENT_DISCONNECTED, 0);
	close_call(&call);
}

static void outlive_client(struct pair *pair, void (*end)(struct pair *pair))
{
	struct call call;

	open_at_server(&call, pair);
	establish(&call);
	meet(pair);
	if (pair->client)
		end(pair);
	await(&call, RDMA_CM_EVENT_DISCONNECTED, 0);
	assert_return_code(rdma_disconnect(call.id), errno);
	await(&call, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
	close_call(&call);
}

static void be_killed(struct pair *pair)
{
	expect_own_death(pair, SIGKILL);
	raise(SIGKILL);
}

static void exit_at_once(struct pair *pair)
{
	_exit(EXIT_SUCCESS);
}

/* The new program lives until the server has ended. */
static void run_another_program(struct pair *pair)
{
	dup2(pair->socket, STDIN_FILENO);
	assert_return_code(execle("/bin/cat", "cat", NULL, (char *[]){ NULL }),
			   errno);
}

PAIR_TEST(a_killed_peer_disconnects)
{
	outlive_client(pair, be_killed);
}

PAIR_TEST(a_peer_that_exits_at_once_disconnects)
{
	outlive_client(pair, exit_at_once);
}

PAIR_TEST(a_peer_that_runs_another_program_disconnects)
{
	outlive_client(pair, run_another_program);
}

static void ignore(int signo)
{
}

static void *wait_for_ever(void *channel)
{
	struct rdma_cm_event *event;

	return rdma_get_cm_event(channel, &event) && errno == EINTR ? channel :
								      NULL;
}

PAIR_TEST(a_channel_is_readable_exactly_while_it_has_events)
{
	struct rdma_event_channel *other = rdma_create_event_channel();
	struct rdma_cm_event *event;
	struct call call;
	pthread_t thread;
	void *result;

	open_at_server(&call, pair);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore }, NULL);
	pthread_create(&thread, NULL, wait_for_ever, other);
	wait_until(!pthread_kill(thread, SIGUSR1) &&
		   !pthread_tryjoin_np(thread, &result));
	assert_ptr_equal(result, other);

	fcntl(call.channel->fd, F_SETFL, O_NONBLOCK);
	call.id = create_id(&call);
	assert_return_code(rdma_resolve_addr(call.id, NULL, &call.address.any,
					     TIMEOUT_MS),
			   errno);
	wait_until(is_readable(call.channel->fd));
	assert_return_code(rdma_migrate_id(call.id, other), errno);
	assert_false(is_readable(call.channel->fd));
	assert_true(rdma_get_cm_event(call.channel, &event) && errno == EAGAIN);

	assert_true(is_readable(other->fd));
	assert_return_code(rdma_get_cm_event(other, &event), errno);
	assert_true(event->event == RDMA_CM_EVENT_ADDR_RESOLVED &&
		    event->id == call.id);
	rdma_ack_cm_event(event);
	assert_false(is_readable(other->fd));
	close_call(&call);
	rdma_destroy_event_channel(other);
}

PAIR_TEST(a_datagram_service_is_resolved_or_unreachable)
{
	struct call call;
	uint32_t qp_num;

	open_call(&call, pair, RDMA_PS_UDP, parse(here.server));
	request(&call, NULL);
	if (pair->client) {
		await(&call, RDMA_CM_EVENT_ESTABLISHED, 0);
		assert_int_equal(call.event.param.ud.qkey, RDMA_UDP_QKEY);
	} else {
		assert_return_code(rdma_accept(call.id, NULL), errno);
		assert_int_equal(rdma_destroy_id(call.listener), 0);
		call.listener = NULL;
	}
	qp_num = call.id->qp->qp_num;
	trade(pair, &qp_num, sizeof(qp_num));
	if (pair->client) {
		assert_int_equal(call.event.param.ud.qp_num, qp_num);
		drop_id(&call);
		request(&call, NULL);
		await(&call, RDMA_CM_EVENT_UNREACHABLE, 1);
	}
	close_call(&call);
}

PAIR_TEST(connections_leave_no_descriptor_or_mapping)
{
	int descriptors = 0, before = 0, after;
	struct call call;

	open_at_server(&call, pair);
	for (int round = 0; round < 200; round++) {
		establish(&call);
		swap_bytes(&call);
		hang_up(&call);
		if (!round) {
			descriptors = count_descriptors();
			find_mapping("softhfi", &before);
		}
	}
	find_mapping("softhfi", &after);
	assert_int_equal(count_descriptors(), descriptors);
	assert_int_equal(after, before);
	meet(pair);
	close_call(&call);
}
