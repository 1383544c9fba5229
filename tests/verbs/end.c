// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "end.h"

#include <poll.h>
#include <sys/mman.h>

/* Close enough to the end that every long test wraps. */
#define FIRST_PSN 0xfffff0

struct ibv_context *open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	assert_non_null(devices);
	for (struct ibv_device **device = devices; *device; device++)
		if (!strcmp(ibv_get_device_name(*device), here.device))
			context = ibv_open_device(*device);
	ibv_free_device_list(devices);
	assert_non_null(context);
	return context;
}

void *map_memory(size_t length)
{
	void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

/* So that one TID entry covers it, wherever it falls. */
static void *map_aligned(size_t length)
{
	uint8_t *room = map_memory(2 * length);
	size_t lead = length - (uintptr_t)room % length;

	munmap(room, lead);
	munmap(room + lead + length, length - lead);
	return room + lead;
}

struct ibv_mr *register_memory(struct end *end, void *address, size_t length,
			       int access)
{
	struct ibv_mr *mr = ibv_reg_mr(end->pd, address, length, access);

	assert_non_null(mr);
	return mr;
}

static void use_roce(struct ibv_qp_attr *attr)
{
	attr->ah_attr.is_global = true;
	attr->ah_attr.grh.dgid = here.peer_gid;
	attr->ah_attr.grh.sgid_index = IPV4_GID_INDEX;
	/* Here a peer that does not get to run is like one that is dead. */
	attr->timeout = 17;
}

void open_end(struct end *end, struct pair *pair)
{
	struct ibv_device_attr device;
	struct ibv_port_attr port;

	*end = (struct end){ .pair = pair, .context = open_device() };
	assert_int_equal(ibv_query_port(end->context, 1, &port), 0);
	end->pd = ibv_alloc_pd(end->context);
	assert_non_null(end->pd);
	end->channel = ibv_create_comp_channel(end->context);
	assert_non_null(end->channel);
	assert_int_equal(ibv_query_device(end->context, &device), 0);
	end->cq = ibv_create_cq(end->context, MIN(1 << 16, device.max_cqe), end,
				end->channel, 0);
	assert_non_null(end->cq);
	end->buffer = map_aligned(BUFFER_SIZE);
	end->mr = register_memory(end, end->buffer, BUFFER_SIZE, ALL_ACCESS);

	end->init = (struct ibv_qp_init_attr){
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.cap = { DEPTH, DEPTH, 8, 8, 256 },
		.qp_type = IBV_QPT_RC,
	};
	end->attr = (struct ibv_qp_attr){
		.port_num = 1,
		.qp_access_flags = ALL_ACCESS,
		.ah_attr = { .dlid = port.lid, .port_num = 1 },
		.path_mtu = IBV_MTU_1024,
		.rq_psn = FIRST_PSN,
		.sq_psn = FIRST_PSN,
		.max_dest_rd_atomic = 4,
		.max_rd_atomic = 4,
		.min_rnr_timer = 1,
		.timeout = 12,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	if (here.is_roce)
		use_roce(&end->attr);
}

void close_end(struct end *end)
{
	if (end->qp)
		assert_int_equal(ibv_destroy_qp(end->qp), 0);
	if (end->init.srq)
		assert_int_equal(ibv_destroy_srq(end->init.srq), 0);
	if (end->ah)
		assert_int_equal(ibv_destroy_ah(end->ah), 0);
	if (end->mr)
		assert_int_equal(ibv_dereg_mr(end->mr), 0);
	assert_int_equal(ibv_destroy_cq(end->cq), 0);
	assert_int_equal(ibv_destroy_comp_channel(end->channel), 0);
	assert_int_equal(ibv_dealloc_pd(end->pd), 0);
	assert_int_equal(ibv_close_device(end->context), 0);
	munmap(end->buffer, BUFFER_SIZE);
}

void introduce(struct end *end)
{
	struct ibv_qp_init_attr_ex ex = {
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = end->pd,
		.send_ops_flags = end->send_ops,
	};

	memcpy(&ex, &end->init,
	       offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	end->qp = end->send_ops ? ibv_create_qp_ex(end->context, &ex) :
				  ibv_create_qp(end->pd, &end->init);
	assert_non_null(end->qp);
	end->peer = (struct remote){ (uintptr_t)end->buffer, end->mr->rkey,
				     end->qp->qp_num };
	trade(end->pair, &end->peer, sizeof(end->peer));
	end->attr.dest_qp_num = end->peer.qpn;
}

static int attributes_of(enum ibv_qp_type type)
{
	if (type == IBV_QPT_UD)
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY |
		       IBV_QP_SQ_PSN;
	if (type == IBV_QPT_UC)
		return TO_INIT | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
		       IBV_QP_RQ_PSN | IBV_QP_SQ_PSN;
	return ~IBV_QP_QKEY;
}

void move_qp(struct end *end, enum ibv_qp_state state)
{
	static const int masks[IBV_QPS_ERR + 1] = {
		[IBV_QPS_INIT] = TO_INIT | IBV_QP_QKEY,
		[IBV_QPS_RTR] = TO_RTR,
		[IBV_QPS_RTS] = TO_RTS,
	};

	end->attr.qp_state = state;
	assert_int_equal(
		ibv_modify_qp(end->qp, &end->attr,
			      (masks[state] & attributes_of(end->qp->qp_type)) |
				      IBV_QP_STATE),
		0);
}

void move_to_rts(struct end *end)
{
	move_qp(end, IBV_QPS_INIT);
	move_qp(end, IBV_QPS_RTR);
	move_qp(end, IBV_QPS_RTS);
}

void connect_end(struct end *end)
{
	introduce(end);
	move_to_rts(end);
	meet_end(end);
}

void open_connected(struct end *end, struct pair *pair)
{
	open_end(end, pair);
	connect_end(end);
}

void open_typed(struct end *end, struct pair *pair, enum ibv_qp_type type)
{
	open_end(end, pair);
	end->init.qp_type = type;
	if (type == IBV_QPT_UD) {
		end->attr.qkey = QKEY;
		end->ah = ibv_create_ah(end->pd, &end->attr.ah_attr);
		assert_non_null(end->ah);
	}
}

void add_srq(struct end *end, uint32_t depth)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = depth,
						    .max_sge = 2 } };

	end->init.srq = ibv_create_srq(end->pd, &init);
	assert_non_null(end->init.srq);
}

void connect_another(struct end *another, const struct end *end)
{
	*another = *end;
	connect_end(another);
}

void join_here(struct end *near, struct end *far)
{
	struct end *ends[] = { near, far };

	near->qp = ibv_create_qp(near->pd, &near->init);
	far->qp = ibv_create_qp(far->pd, &far->init);
	assert_true(near->qp && far->qp);
	for (int i = 0; i < 2; i++) {
		const struct end *peer = ends[!i];

		ends[i]->peer = (struct remote){ (uintptr_t)peer->buffer,
						 peer->mr->rkey,
						 peer->qp->qp_num };
		ends[i]->attr.dest_qp_num = peer->qp->qp_num;
		move_to_rts(ends[i]);
	}
}

void reconnect(struct end *end)
{
	meet_end(end);
	move_qp(end, IBV_QPS_RESET);
	meet_end(end);
	move_to_rts(end);
	meet_end(end);
}

enum ibv_qp_state state_of(struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_int_equal(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init), 0);
	return attr.qp_state;
}

/*
 * ThreadSanitizer cannot see order that goes by way of another process. Ending
 * a region shows it, by passing through every lane's lock, and does none of the
 * transport's work.
 */
void show_order(struct end *end)
{
#ifdef __SANITIZE_THREAD__
	assert_int_equal(ibv_dereg_mr(ibv_alloc_null_mr(end->pd)), 0);
#endif
}

void meet_end(struct end *end)
{
	show_order(end);
	meet(end->pair);
	show_order(end);
}

void let_caller_act(struct end *end)
{
	meet_end(end);
	if (end->pair->client) {
		puts("connected");
		assert_int_equal(getchar(), '\n');
	}
	meet_end(end);
}

void finish(struct end *end)
{
	meet_end(end);
	close_end(end);
}

struct ibv_sge piece(struct end *end, size_t offset, size_t length)
{
	return (struct ibv_sge){ (uintptr_t)end->buffer + offset, length,
				 end->mr->lkey };
}

void aim(struct request *request, uint64_t address, uint32_t rkey)
{
	struct ibv_send_wr *wr = &request->wr;

	if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
	    wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr->wr.atomic.remote_addr = address;
		wr->wr.atomic.rkey = rkey;
	} else {
		wr->wr.rdma.remote_addr = address;
		wr->wr.rdma.rkey = rkey;
	}
}

void build(struct request *request, struct end *end, enum ibv_wr_opcode opcode,
	   size_t offset, size_t length)
{
	request->sge = piece(end, offset, length);
	request->wr = (struct ibv_send_wr){
		.wr_id = offset,
		.sg_list = &request->sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = htobe32(length),
	};
	aim(request, end->peer.address + offset, end->peer.rkey);
	request->wr.qp_type.xrc.remote_srqn = end->srqn;
	if (end->ah) {
		request->wr.wr.ud.ah = end->ah;
		request->wr.wr.ud.remote_qpn = end->peer.qpn;
		request->wr.wr.ud.remote_qkey = end->attr.qkey;
	}
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		request->wr.wr.atomic.compare_add = 1;
	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
		request->wr.wr.atomic.swap = 1;
}

int try_post(struct end *end, struct request *request)
{
	struct ibv_send_wr *bad = NULL;
	int err = ibv_post_send(end->qp, &request->wr, &bad);

	assert_ptr_equal(bad, err ? &request->wr : NULL);
	return err;
}

void submit(struct end *end, struct request *request)
{
	assert_int_equal(try_post(end, request), 0);
}

void post(struct end *end, enum ibv_wr_opcode opcode, size_t offset,
	  size_t length)
{
	struct request request;

	build(&request, end, opcode, offset, length);
	submit(end, &request);
}

void post_recv_list(struct end *end, uint64_t wr_id, struct ibv_sge *list,
		    int count)
{
	struct ibv_recv_wr *bad,
		wr = { .wr_id = wr_id, .sg_list = list, .num_sge = count };

	if (end->init.srq)
		assert_int_equal(ibv_post_srq_recv(end->init.srq, &wr, &bad),
				 0);
	else
		assert_int_equal(ibv_post_recv(end->qp, &wr, &bad), 0);
}

void post_recv(struct end *end, size_t offset, size_t length)
{
	struct ibv_sge sge = piece(end, offset, length);

	post_recv_list(end, offset, &sge, 1);
}

struct ibv_wc next_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &wc)))
		;
	assert_int_equal(count, 1);
	return wc;
}

void await_cq_event(struct end *end)
{
	struct ibv_cq *cq;
	void *context;

	assert_int_equal(ibv_get_cq_event(end->channel, &cq, &context), 0);
	assert_ptr_equal(cq, end->cq);
	assert_ptr_equal(context, end);
	ibv_ack_cq_events(cq, 1);
}

struct ibv_wc sleep_for_completion(struct end *end)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(end->cq, 1, &wc)) {
		assert_int_equal(ibv_req_notify_cq(end->cq, 0), 0);
		if (ibv_poll_cq(end->cq, 1, &wc))
			break;
		await_cq_event(end);
	}
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	return wc;
}

void wake_each_other(struct end *end, uint32_t rounds)
{
	unsigned int seed = end->pair->client;

	/* Each receive is posted ahead, as the timer of an RNR NAK would hide a lost wake-up. */
	if (end->pair->client)
		post_recv(end, 64, 4);
	for (uint32_t round = 0; round < rounds; round++) {
		/* Now and then, long enough for the lease to lapse. */
		double until = seconds() + (round % 100 < 2 ? 2e-3 : 2e-5) *
						   rand_r(&seed) / RAND_MAX;

		if (round % 2 != end->pair->client) {
			sleep_for_completion(end);
			assert_memory_equal(end->buffer + 64, &round, 4);
			continue;
		}
		if (round + 1 < rounds)
			post_recv(end, 64, 4);
		while (seconds() < until)
			;
		memcpy(end->buffer, &round, 4);
		post(end, IBV_WR_SEND, 0, 4);
		sleep_for_completion(end);
	}
}

double retry_budget(const struct end *end)
{
	return (end->attr.retry_cnt + 1) * 4.096e-6 * (1U << end->attr.timeout);
}

void expect_silence(struct end *end, double duration)
{
	double until = seconds() + duration;
	struct ibv_wc wc;

	do
		assert_int_equal(ibv_poll_cq(end->cq, 1, &wc), 0);
	while (seconds() < until);
}

struct ibv_async_event expect_event(struct end *end, enum ibv_event_type type)
{
	struct ibv_async_event event;

	assert_int_equal(ibv_get_async_event(end->context, &event), 0);
	assert_string_equal(ibv_event_type_str(event.event_type),
			    ibv_event_type_str(type));
	ibv_ack_async_event(&event);
	return event;
}

bool is_readable(int fd)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) == 1;
}

void ping_pong(struct end *end, int rounds, size_t length)
{
	uint8_t *out = end->buffer, *in = end->buffer + MIB;
	int sent = 0, received = 0, completed = 0;

	post_recv(end, MIB, length);
	while (received < rounds || completed < rounds) {
		if (sent < rounds && completed == sent &&
		    sent < received + end->pair->client) {
			out[0] = out[length - 1] = ++sent;
			post(end, IBV_WR_SEND, 0, length);
		}
		if (succeed(end).opcode == IBV_WC_SEND) {
			completed++;
			continue;
		}
		received++;
		assert_true(in[0] == (uint8_t)received &&
			    in[length - 1] == (uint8_t)received);
		if (received < rounds)
			post_recv(end, MIB, length);
	}
}

static uint32_t expected_psn(struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_int_equal(ibv_query_qp(end->qp, &attr, IBV_QP_RQ_PSN, &init), 0);
	return attr.rq_psn;
}

void stall_a_read(struct end *end)
{
	struct pair *pair = end->pair;
	uint32_t before = expected_psn(end);

	meet_end(end);
	if (!pair->client) {
		wait_until(expected_psn(end) != before);
		await_stop(pair->peer_pid);
		return;
	}
	stop_peer(pair);
	post(end, IBV_WR_RDMA_READ, 0, BUFFER_SIZE);
	change_places(pair);
}

void reset_with_unread_sends(struct end *end)
{
	bool client = end->pair->client;

	for (int round = 0; round < 40; round++) {
		/* For a while after a poll, packets are left for the next one. */
		expect_silence(end, 0.002);
		meet_end(end);
		if (client) {
			post(end, IBV_WR_SEND, 0, 4);
			move_qp(end, IBV_QPS_RESET);
		}
		meet_end(end);
		move_qp(end, IBV_QPS_RESET);
		move_to_rts(end);
		if (!client)
			post_recv(end, 0, GRH + 8);
		meet_end(end);
		if (client) {
			post(end, IBV_WR_SEND, 0, 8);
			assert_int_equal(
				next_completion(end->qp->send_cq).status,
				IBV_WC_SUCCESS);
		} else {
			assert_int_equal(succeed(end).byte_len,
					 end->ah ? GRH + 8 : 8);
		}
	}
}

/* Speed matters: these run over many megabytes, also under emulation. */
#define UNWATCHED __attribute__((no_sanitize("address", "undefined")))

static uint8_t pattern(size_t index, unsigned int seed)
{
	return ((uint32_t)index * 2654435761U + seed * 0x2f0b4c47U) >> 24 | 1;
}

UNWATCHED void fill(uint8_t *bytes, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = pattern(i, seed);
}

UNWATCHED bool holds(const uint8_t *bytes, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		if (bytes[i] != pattern(i, seed))
			return false;
	return true;
}

bool is_zero(const uint8_t *bytes, size_t length)
{
	return !length || (!*bytes && !memcmp(bytes, bytes + 1, length - 1));
}

__attribute__((no_sanitize("thread"), noinline)) uint8_t
peek(const uint8_t *byte)
{
	uint8_t value = *(const volatile uint8_t *)byte;

	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return value;
}
