/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* QPs on the first device, for the benchmark's own programs. */
#ifndef SHFI_BENCH_CONNECTION_H
#define SHFI_BENCH_CONNECTION_H

#include <infiniband/verbs.h>

#include "support.h"

#define ALL_ACCESS                                          \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
	 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define QKEY 1

static inline struct ibv_pd *open_pd(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_pd *pd;

	alarm(TIME_LIMIT);
	CHECK(list && *list && (context = ibv_open_device(*list)));
	ibv_free_device_list(list);
	CHECK(pd = ibv_alloc_pd(context));
	return pd;
}

static inline struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq,
				       uint32_t depth)
{
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { depth, depth, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	CHECK(qp);
	return qp;
}

/* The attributes that a QP of @type needs on its way to @state. */
static inline int attributes_for(enum ibv_qp_type type, enum ibv_qp_state state)
{
	bool is_reliable = type != IBV_QPT_UC && type != IBV_QPT_UD;

	if (state == IBV_QPS_INIT)
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
		       (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	if (state == IBV_QPS_RTS && type == IBV_QPT_XRC_RECV)
		return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT;
	if (state == IBV_QPS_RTS)
		return IBV_QP_SQ_PSN |
		       (is_reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
					      IBV_QP_RNR_RETRY |
					      IBV_QP_MAX_QP_RD_ATOMIC :
				      0);
	if (type == IBV_QPT_UD)
		return 0;
	return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	       (is_reliable && type != IBV_QPT_XRC_SEND ?
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER :
			0);
}

static inline void connect_by_path(struct ibv_qp *qp,
				   const struct ibv_ah_attr *path,
				   uint32_t dest_qp)
{
	struct ibv_qp_attr attr = { .port_num = 1,
				    .qp_access_flags = ALL_ACCESS,
				    .qkey = QKEY,
				    .path_mtu = IBV_MTU_4096,
				    .dest_qp_num = dest_qp,
				    .max_rd_atomic = 16,
				    .max_dest_rd_atomic = 16,
				    .min_rnr_timer = 1,
				    .timeout = 14,
				    .retry_cnt = 7,
				    .rnr_retry = 7,
				    .ah_attr = *path };

	while (++attr.qp_state <= IBV_QPS_RTS)
		CHECK(!ibv_modify_qp(qp, &attr,
				     IBV_QP_STATE |
					     attributes_for(qp->qp_type,
							    attr.qp_state)));
}

/* For a peer on the same port. */
static inline void move_to_rts(struct ibv_qp *qp, uint32_t dest_qp)
{
	struct ibv_port_attr port;

	CHECK(!ibv_query_port(qp->context, 1, &port));
	connect_by_path(
		qp, &(struct ibv_ah_attr){ .dlid = port.lid, .port_num = 1 },
		dest_qp);
}

static inline void post_receive(struct ibv_qp *qp, struct ibv_sge sge)
{
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	CHECK(!ibv_post_recv(qp, &wr, &bad));
}

static inline void post_send(struct ibv_qp *qp, struct ibv_sge sge)
{
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_SIGNALED };

	CHECK(!ibv_post_send(qp, &wr, &bad));
}

static inline struct ibv_sge whole(const struct ibv_mr *mr)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr, mr->length, mr->lkey };
}

#endif
