// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Making, connecting and closing ends, on port 1 of the first device. */
#include <sys/mman.h>

#include "support.h"

#define PORT 1
#define GID_INDEX 1
#define RECV_WR 32

static struct end *ends; /* newest first */
static struct ibv_pd *process_pd;
static pid_t process_pd_owner;

/* Each process opens the device for itself, once. */
static struct ibv_pd *own_pd(void)
{
	struct ibv_context *context;
	struct ibv_device **devices;

	if (process_pd_owner == getpid())
		return process_pd;
	devices = ibv_get_device_list(NULL);
	CHECK(devices && devices[0]);
	context = ibv_open_device(devices[0]);
	CHECK(context);
	ibv_free_device_list(devices);
	process_pd = ibv_alloc_pd(context);
	process_pd_owner = getpid();
	return process_pd;
}

char *map(void *addr, size_t length)
{
	char *pages = mmap(addr, length, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | (addr ? MAP_FIXED : 0),
			   -1, 0);

	CHECK(pages != MAP_FAILED);
	return pages;
}

struct ibv_mr *reg(struct end *e, void *addr, size_t length)
{
	struct ibv_mr *mr = ibv_reg_mr(e->pd, addr, length, ALL_ACCESS);

	CHECK(mr);
	return mr;
}

static struct ibv_cq *make_cq(struct end *e, int cqe, struct ibv_cq_ex **cqx)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = cqe ?: 128,
		.channel = e->channel,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM |
			    IBV_WC_EX_WITH_QP_NUM,
	};

	if (!e->setup.extended)
		return ibv_create_cq(e->context, attr.cqe, NULL, e->channel, 0);
	*cqx = ibv_create_cq_ex(e->context, &attr);
	return *cqx ? ibv_cq_ex_to_cq(*cqx) : NULL;
}

static void make_queues(struct end *e)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = RECV_WR,
						   .max_sge = 2 } };

	if (e->setup.events) {
		e->channel = ibv_create_comp_channel(e->context);
		CHECK(e->channel);
	}
	e->recv_cq = e->send_cq = make_cq(e, e->setup.send_cqe, &e->send_cqx);
	e->recv_cqx = e->send_cqx;
	if (!e->setup.one_cq)
		e->recv_cq = make_cq(e, e->setup.recv_cqe, &e->recv_cqx);
	CHECK(e->send_cq && e->recv_cq);
	if (e->setup.srq) {
		e->srq = ibv_create_srq(e->pd, &srq);
		CHECK(e->srq);
	}
}

static void share_queues(struct end *e, const struct end *sibling)
{
	e->channel = sibling->channel;
	e->send_cq = sibling->send_cq;
	e->recv_cq = sibling->recv_cq;
	e->send_cqx = sibling->send_cqx;
	e->recv_cqx = sibling->recv_cqx;
	e->srq = sibling->srq;
}

static void make_qp(struct end *e)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = e->send_cq,
		.recv_cq = e->recv_cq,
		.srq = e->srq,
		.cap = {
			.max_send_wr = e->setup.send_wr ?: 32,
			.max_recv_wr = e->srq ? 0 : RECV_WR,
			.max_send_sge = 2,
			.max_recv_sge = e->srq ? 0 : 2,
			.max_inline_data = e->setup.max_inline,
		},
		.qp_type = e->setup.type,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = e->pd,
	};

	if (e->setup.extended) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = IBV_QP_EX_WITH_SEND;
		if (attr.qp_type != IBV_QPT_UD)
			attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE;
		if (attr.qp_type == IBV_QPT_RC)
			attr.send_ops_flags |=
				IBV_QP_EX_WITH_RDMA_READ |
				IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	}
	if (e->id)
		TRY(rdma_create_qp_ex(e->id, &attr));
	e->qp = e->id ? e->id->qp : ibv_create_qp_ex(e->context, &attr);
	CHECK(e->qp);
	if (e->setup.extended)
		e->qpx = ibv_qp_to_qp_ex(e->qp);
	e->cap = attr.cap;
}

static void find_address(struct end *e)
{
	struct ibv_port_attr port;

	TRY(ibv_query_port(e->context, PORT, &port));
	e->mtu = port.active_mtu;
	e->global = port.link_layer == IBV_LINK_LAYER_ETHERNET;
	if (e->global)
		TRY(ibv_query_gid(e->context, PORT, GID_INDEX, &e->self.gid));
	e->self.lid = port.lid;
	e->self.qpn = e->qp->qp_num;
	e->self.addr = (uintptr_t)e->buf;
	e->self.rkey = e->mr->rkey;
}

struct end *open_end(struct setup setup, struct rdma_cm_id *id)
{
	struct end *e = calloc(1, sizeof(*e));

	CHECK(e);
	e->setup = setup;
	e->setup.type = setup.type ?: IBV_QPT_RC;
	e->id = id;
	if (setup.sibling)
		e->pd = setup.sibling->pd;
	else
		e->pd = id ? ibv_alloc_pd(id->verbs) : own_pd();
	CHECK(e->pd);
	e->context = e->pd->context;
	if (setup.sibling)
		share_queues(e, setup.sibling);
	else
		make_queues(e);
	make_qp(e);
	e->buf = map(NULL, BUFFER_SIZE);
	e->mr = reg(e, e->buf, BUFFER_SIZE);
	find_address(e);
	e->owner = getpid();
	e->next = ends;
	ends = e;
	return e;
}

/* Takes the QP from RESET to RTS, towards e->peer. */
static void bring_up(struct end *e)
{
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = e->setup.type == IBV_QPT_RC ?
					   ALL_ACCESS :
					   IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = e->mtu,
		.dest_qp_num = e->peer.qpn,
		.ah_attr = { .dlid = e->peer.lid, .port_num = PORT },
		.max_rd_atomic = e->setup.rd_atomic ?: 4,
		.max_dest_rd_atomic = e->setup.dest_rd_atomic ?: 4,
		.min_rnr_timer = 14, /* 1.28 ms */
		.timeout = 16, /* 268 ms */
		.retry_cnt = 7,
		.rnr_retry = e->setup.no_rnr_retry ? 0 : 7,
	};
	int init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	int rtr = IBV_QP_STATE;
	int rts = IBV_QP_STATE | IBV_QP_SQ_PSN;

	if (e->global) {
		attr.ah_attr.is_global = 1;
		attr.ah_attr.grh.dgid = e->peer.gid;
		attr.ah_attr.grh.sgid_index = GID_INDEX;
		attr.ah_attr.grh.hop_limit = 64;
	}
	if (e->setup.type == IBV_QPT_UD) {
		init |= IBV_QP_QKEY;
		e->ah = ibv_create_ah(e->pd, &attr.ah_attr);
		CHECK(e->ah);
	} else {
		init |= IBV_QP_ACCESS_FLAGS;
		rtr |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
		       IBV_QP_RQ_PSN;
	}
	if (e->setup.type == IBV_QPT_RC) {
		rtr |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		rts |= IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT |
		       IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
	}
	attr.qp_state = IBV_QPS_INIT;
	TRY(ibv_modify_qp(e->qp, &attr, init));
	attr.qp_state = IBV_QPS_RTR;
	TRY(ibv_modify_qp(e->qp, &attr, rtr));
	attr.qp_state = IBV_QPS_RTS;
	TRY(ibv_modify_qp(e->qp, &attr, rts));
}

struct end *join(struct end *e, struct end *other)
{
	e->peer = other->self;
	other->peer = e->self;
	bring_up(e);
	bring_up(other);
	return e;
}

struct end *join_remote(struct end *e)
{
	tell(&e->self, sizeof(e->self));
	hear(&e->peer, sizeof(e->peer));
	bring_up(e);
	meet();
	return e;
}

void set_state(struct end *e, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	TRY(ibv_modify_qp(e->qp, &attr, IBV_QP_STATE));
}

void destroy_qp(struct end *e)
{
	if (e->id)
		rdma_destroy_qp(e->id);
	else
		TRY(ibv_destroy_qp(e->qp));
	e->qp = NULL;
}

static void destroy_queues(struct end *e)
{
	if (e->srq)
		TRY(ibv_destroy_srq(e->srq));
	if (e->recv_cq != e->send_cq)
		TRY(ibv_destroy_cq(e->recv_cq));
	TRY(ibv_destroy_cq(e->send_cq));
	if (e->channel)
		TRY(ibv_destroy_comp_channel(e->channel));
}

/* A case that has disposed of qp, mr or buf itself leaves it NULL. */
void close_end(struct end *e)
{
	struct end **link = &ends;

	if (e->qp)
		destroy_qp(e);
	if (e->ah)
		TRY(ibv_destroy_ah(e->ah));
	if (!e->setup.sibling)
		destroy_queues(e);
	if (e->mr)
		TRY(ibv_dereg_mr(e->mr));
	if (e->buf)
		TRY(munmap(e->buf, BUFFER_SIZE));
	if (e->id) {
		struct rdma_event_channel *channel = e->id->channel;

		TRY(ibv_dealloc_pd(e->pd));
		TRY(rdma_destroy_id(e->id));
		if (e->listener)
			TRY(rdma_destroy_id(e->listener));
		rdma_destroy_event_channel(channel);
	}
	while (*link != e)
		link = &(*link)->next;
	*link = e->next;
	free(e);
}

/* What was inherited through fork is left alone. */
void close_all(void)
{
	while (ends && ends->owner == getpid())
		close_end(ends);
	if (process_pd_owner == getpid()) {
		struct ibv_context *context = process_pd->context;

		TRY(ibv_dealloc_pd(process_pd));
		TRY(ibv_close_device(context));
	}
}
