// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "orders.h"

#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>

#define COMMAND(name) IB_USER_VERBS_CMD_##name
#define SET(order, member, ...)                                       \
	((order)->request.in.member =                                 \
		 (typeof((order)->request.in.member)){ __VA_ARGS__ }, \
	 (order)->in_size = sizeof((order)->request.in.member))

void remember(struct orders *orders, enum kind kind, uint64_t value)
{
	orders->known[kind][orders->learnt[kind]++ % 4] = value;
}

uint64_t recall(struct orders *orders, struct input *input, enum kind kind)
{
	if (one_in(input, 32))
		kind = below(input, KINDS);
	return about(input, orders->known[kind][(orders->learnt[kind] - 1 -
						 ONE_OF(input, 0, 0, 1, 2, 3)) %
						4]);
}

#define AN(kind) recall(orders, input, kind)

static void make_queue(struct orders *orders, struct input *input,
		       struct order *order)
{
	struct shfi_request *request = &order->request;
	uint8_t type = about(input, ONE_OF(input, IBV_QPT_RC, IBV_QPT_UD,
					   IBV_QPT_XRC_RECV, IBV_QPT_UC,
					   IBV_QPT_XRC_SEND));

	request->driver_in.create_qp.endpoint = AN(ENDPOINT);
	order->driver_size = sizeof(request->driver_in.create_qp);
	if (request->selector == COMMAND(CREATE_QP))
		SET(order, create_qp, .user_handle = take(input, 1),
		    .pd_handle = AN(type == IBV_QPT_XRC_RECV ? XRCD : PD),
		    .send_cq_handle = AN(CQ), .recv_cq_handle = AN(CQ),
		    .srq_handle = AN(SRQ), .is_srq = one_in(input, 4),
		    .qp_type = type);
	else if (request->selector == COMMAND(OPEN_QP))
		SET(order, open_qp, .pd_handle = AN(XRCD), .qpn = AN(QPN),
		    .qp_type = IBV_QPT_XRC_RECV);
	else
		SET(order, create_xsrq, .user_handle = take(input, 1),
		    .srq_type = about(input, below(input, 2)),
		    .pd_handle = AN(PD), .xrcd_handle = AN(XRCD),
		    .cq_handle = AN(CQ));
}

static void make_something(struct orders *orders, struct input *input,
			   struct order *order)
{
	uint32_t access =
		about(input, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				     IBV_ACCESS_REMOTE_READ);

	switch (order->request.selector = ONE_OF(
			input, COMMAND(ALLOC_PD), COMMAND(CREATE_CQ),
			COMMAND(CREATE_QP), COMMAND(CREATE_QP),
			COMMAND(OPEN_QP), COMMAND(CREATE_XSRQ), COMMAND(REG_MR),
			COMMAND(REREG_MR), COMMAND(ALLOC_MW),
			COMMAND(OPEN_XRCD), COMMAND(CREATE_COMP_CHANNEL))) {
	case COMMAND(ALLOC_PD):
	case COMMAND(CREATE_COMP_CHANNEL):
		order->in_size = sizeof(uint64_t);
		break;
	case COMMAND(CREATE_CQ):
		SET(order, create_cq, .user_handle = take(input, 1),
		    .cqe = about(input, 1),
		    .comp_channel = one_in(input, 2) ? orders->channel : -1);
		break;
	case COMMAND(REG_MR):
		SET(order, reg_mr, .pd_handle = AN(PD), .access_flags = access);
		break;
	case COMMAND(REREG_MR):
		SET(order, rereg_mr, .mr_handle = AN(MR), .pd_handle = AN(PD),
		    .access_flags = access,
		    .flags = about(input, IBV_REREG_MR_FLAGS_SUPPORTED));
		break;
	case COMMAND(ALLOC_MW):
		SET(order, answered, .handle = AN(PD));
		((struct ib_uverbs_alloc_mw *)&order->request.in)->mw_type =
			about(input, IBV_MW_TYPE_2);
		break;
	case COMMAND(OPEN_XRCD):
		SET(order, open_xrcd,
		    .fd = one_in(input, 2) ? orders->channel : -1,
		    .oflags = about(input, O_CREAT));
		break;
	default:
		make_queue(orders, input, order);
	}
}

static void use_something(struct orders *orders, struct input *input,
			  struct order *order)
{
	static const struct {
		uint8_t command, kind;
		bool is_answered;
	} uses[] = {
		{ COMMAND(DEALLOC_PD), PD, false },
		{ COMMAND(DEREG_MR), MR, false },
		{ COMMAND(DEALLOC_MW), MW, false },
		{ COMMAND(CLOSE_XRCD), XRCD, false },
		{ COMMAND(DESTROY_CQ), CQ, true },
		{ COMMAND(DESTROY_QP), QP, true },
		{ COMMAND(DESTROY_SRQ), SRQ, true },
		{ COMMAND(RESIZE_CQ), CQ, true },
		{ COMMAND(QUERY_QP), QP, true },
		{ COMMAND(QUERY_PORT), PD, true },
	};
	unsigned int choice = below(input, ARRAY_SIZE(uses) + 3);
	struct shfi_request *request = &order->request;

	if (choice < ARRAY_SIZE(uses)) {
		request->selector = uses[choice].command;
		if (uses[choice].is_answered)
			SET(order, answered, .handle = AN(uses[choice].kind));
		else
			SET(order, answered,
			    .response = (uint32_t)AN(uses[choice].kind));
	} else if (choice == ARRAY_SIZE(uses)) {
		/* Any at all, also those that no provider gives. */
		request->selector = below(input, 64);
		SET(order, create_qp, .response = AN(QP), .user_handle = AN(QP),
		    .pd_handle = AN(QP));
	} else {
		request->selector = ONE_OF(input, COMMAND(ATTACH_MCAST),
					   COMMAND(DETACH_MCAST));
		SET(order, mcast, .gid = { 0xff, below(input, 2) },
		    .qp_handle = AN(QP),
		    .mlid = about(input, SHFI_FIRST_MULTICAST_LID));
	}
}

static void control_something(struct orders *orders, struct input *input,
			      struct order *order)
{
	struct shfi_control *control = &order->request.driver_in.control;

	order->request.method = SHFI_METHOD_CONTROL;
	order->driver_size = sizeof(*control);
	control->op = one_in(input, 2) ?
			      below(input, SHFI_LOSE_CM_MESSAGES + 2) :
			      ONE_OF(input, SHFI_OPEN_ENDPOINT, SHFI_CONNECT,
				     SHFI_CONNECT, SHFI_ACCEPT_LINK);
	control->endpoint = AN(ENDPOINT);
	if (control->op == SHFI_CONNECT) {
		control->dest_qpn = AN(QPN);
	} else if (control->op == SHFI_DROP_LINK ||
		   control->op == SHFI_CHECK_SOURCE) {
		control->link = AN(LINK);
		control->source_qpn = AN(QPN);
	} else if (control->op == SHFI_LIST_MEMBERS ||
		   control->op == SHFI_OPEN_GROUP) {
		control->group =
			(struct shfi_group){ .gid = { 0xff },
					     .lid = SHFI_FIRST_MULTICAST_LID };
	} else {
		control->port = (struct shfi_port_change){
			.number = about(input, 1),
			.mask = take(input, 2),
			.to = { .lid = about(input, 8),
				.lmc = below(input, 10),
				.state = below(input, 6),
				.width = take(input, 1),
				.speed = take(input, 2),
				.mtu = below(input, 8),
				.is_unplugged = below(input, 2) }
		};
	}
}

static void call_method(struct orders *orders, struct input *input,
			struct order *order)
{
	static const enum kind kinds[] = { CQ, QP, SRQ, XRCD, XRCD, MR };
	unsigned int choice = below(input, ARRAY_SIZE(kinds));
	struct shfi_request *request = &order->request;

	request->method = SHFI_METHOD_CQ_EVENT + choice;
	request->selector = AN(kinds[choice]);
	request->driver_in.event = (struct shfi_event){
		about(input,
		      ONE_OF(input, SHFI_EVENT_COMPLETION, IBV_EVENT_CQ_ERR,
			     IBV_EVENT_QP_FATAL, IBV_EVENT_SRQ_LIMIT_REACHED)),
		AN(QPN)
	};
}

/* After the garbling, or it might bring in terabytes of a sanitizer's shadow. */
static void bound_region(const struct orders *orders, struct input *input,
			 struct shfi_request *request)
{
	uint64_t length =
		ONE_OF(input, ORDERS_BUFFER_SIZE, ORDERS_BUFFER_SIZE, 1, 0);
	uint64_t start = one_in(input, 16) ? ONE_OF(input, 0, -8) :
					     orders->buffer;

	if (request->object != UVERBS_OBJECT_DEVICE)
		return;
	if (request->selector == COMMAND(REG_MR)) {
		request->in.reg_mr.start = request->in.reg_mr.hca_va = start;
		request->in.reg_mr.length = length;
	} else if (request->selector == COMMAND(REREG_MR)) {
		request->in.rereg_mr.start = request->in.rereg_mr.hca_va =
			start;
		request->in.rereg_mr.length = length;
	}
}

struct order next_order(struct orders *orders, struct input *input)
{
	unsigned int choice = below(input, 8);
	struct order order;

	memset(&order, 0, sizeof(order));
	order.request.object = choice < 5 ? UVERBS_OBJECT_DEVICE :
					    SHFI_OBJECT_DRIVER;
	if (choice < 3)
		make_something(orders, input, &order);
	else if (choice < 5)
		use_something(orders, input, &order);
	else if (choice < 7)
		control_something(orders, input, &order);
	else
		call_method(orders, input, &order);
	garble(input, &order.request.in, MAX(order.in_size, 1));
	garble(input, &order.request.driver_in, MAX(order.driver_size, 1));
	bound_region(orders, input, &order.request);
	return order;
}

void learn(struct orders *orders, const struct shfi_request *request,
	   const struct shfi_reply *reply)
{
	static const uint8_t makers[] = {
		[PD] = COMMAND(ALLOC_PD),   [CQ] = COMMAND(CREATE_CQ),
		[MR] = COMMAND(REG_MR),	    [MW] = COMMAND(ALLOC_MW),
		[QP] = COMMAND(CREATE_QP),  [SRQ] = COMMAND(CREATE_XSRQ),
		[XRCD] = COMMAND(OPEN_XRCD)
	};
	const union shfi_control_resp *resp = &reply->driver_out.control;
	uint32_t command = request->selector == COMMAND(OPEN_QP) ?
				   COMMAND(CREATE_QP) :
				   request->selector;

	if (request->object == UVERBS_OBJECT_DEVICE) {
		for (enum kind kind = 0; kind < ARRAY_SIZE(makers); kind++)
			if (command == makers[kind])
				remember(orders, kind, reply->out.number);
		if (command == COMMAND(CREATE_QP))
			remember(orders, QPN, reply->out.create_qp.qpn);
	} else if (request->method == SHFI_METHOD_CONTROL) {
		if (request->driver_in.control.op == SHFI_OPEN_ENDPOINT)
			remember(orders, ENDPOINT,
				 resp->open_endpoint.endpoint);
		else if (request->driver_in.control.op == SHFI_CONNECT)
			remember(orders, LINK, resp->connect.link);
	}
}
