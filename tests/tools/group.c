// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Usage: group DEVICE
 * Attaches a QP to the broadcast group, without joining that. It sends a datagram for each line
 * "send", and answers every line with the number of datagrams that it has received.
 */
#include <arpa/inet.h>
#include <err.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEPTH 64
#define QKEY 0xb1b
#define GROUP "ff12:401b:ffff::ffff:ffff"
#define GROUP_LID 0xc000
#define LENGTH 512
#define POLLS 1000

#define need(value)                                      \
	({                                               \
		typeof(value) value_ = (value);          \
                                                         \
		if (!value_)                             \
			err(EXIT_FAILURE, "%s", #value); \
		value_;                                  \
	})

static struct ibv_context *open_named(const char *name)
{
	struct ibv_device **devices = need(ibv_get_device_list(NULL));

	while (strcmp(ibv_get_device_name(need(*devices)), name) != 0)
		devices++;
	return need(ibv_open_device(*devices));
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { DEPTH, DEPTH, 1, 1, 0 },
					 .qp_type = IBV_QPT_UD,
					 .sq_sig_all = 1 };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qkey = QKEY };
	struct ibv_qp *qp = need(ibv_create_qp(pd, &init));

	need(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				    IBV_QP_QKEY));
	attr.qp_state = IBV_QPS_RTR;
	need(!ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_RTS;
	need(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
	return qp;
}

int main(int argc, char **argv)
{
	static char buffer[LENGTH + sizeof(struct ibv_grh)];
	struct ibv_context *context = open_named(need(argv[1]));
	struct ibv_pd *pd = need(ibv_alloc_pd(context));
	struct ibv_cq *cq =
		need(ibv_create_cq(context, 2 * DEPTH, NULL, NULL, 0));
	struct ibv_mr *mr = need(
		ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE));
	struct ibv_qp *qp = create_qp(pd, cq);
	struct ibv_ah_attr address = { .dlid = GROUP_LID,
				       .is_global = 1,
				       .port_num = 1 };
	struct ibv_recv_wr receive = {
		.sg_list = &(struct ibv_sge){ (uintptr_t)buffer, sizeof(buffer),
					      mr->lkey },
		.num_sge = 1
	};
	struct ibv_send_wr send = { .sg_list = &(
					    struct ibv_sge){ (uintptr_t)buffer,
							     LENGTH, mr->lkey },
				    .num_sge = 1,
				    .opcode = IBV_WR_SEND,
				    .wr.ud = { NULL, 0xffffff, QKEY } };
	unsigned int received = 0;
	struct ibv_wc wc;
	char line[16];

	inet_pton(AF_INET6, GROUP, &address.grh.dgid);
	send.wr.ud.ah = need(ibv_create_ah(pd, &address));
	need(!ibv_attach_mcast(qp, &address.grh.dgid, GROUP_LID));
	for (int i = 0; i < DEPTH; i++)
		need(!ibv_post_recv(qp, &receive,
				    &(struct ibv_recv_wr *){ NULL }));
	while (fgets(line, sizeof(line), stdin)) {
		if (!strcmp(line, "send\n"))
			need(!ibv_post_send(qp, &send,
					    &(struct ibv_send_wr *){ NULL }));
		for (int i = 0; i < POLLS; i++)
			received += ibv_poll_cq(cq, 1, &wc) > 0 &&
				    wc.opcode == IBV_WC_RECV;
		printf("%u\n", received);
		fflush(stdout);
	}
	return EXIT_SUCCESS;
}
