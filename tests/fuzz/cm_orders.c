// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Commands for the connection manager, mostly those that an id's state calls for. */
#include "service.h"

#define COMMAND(name) RDMA_USER_CM_CMD_##name

static struct owner {
	uint32_t handle;
	unsigned int client;
} owners[8];
static unsigned int owner_count;

static const struct owner *some_owner(struct input *input)
{
	return &owners[(owner_count - 1 - ONE_OF(input, 0, 0, 1, 1, 2, 3, 7)) %
		       ARRAY_SIZE(owners)];
}

struct shfi_cm_id *some_id(struct input *input)
{
	return shfi_table_get(&shfi_cm_ids, some_owner(input)->handle);
}

static void put_address(void *to, struct input *input)
{
	static const char *const hosts[] = { OWN_ADDRESS, PEER_ADDRESS,
					     "0.0.0.0",	  "127.0.0.1",
					     "224.0.0.9", "::",
					     "::1",	  "2001:db8::1",
					     "ff02::9" };
	const char *host = hosts[below(input, ARRAY_SIZE(hosts))];
	union shfi_cm_address *address = to;

	address->ipv4.sin_port = htons(ONE_OF(input, 7000, 7000, 7001, 0));
	address->family = strchr(host, ':') ? AF_INET6 : AF_INET;
	inet_pton(address->family, host,
		  strchr(host, ':') ? (void *)&address->ipv6.sin6_addr :
				      (void *)&address->ipv4.sin_addr);
	if (one_in(input, 8))
		address->ib =
			(struct shfi_sockaddr_ib){ .family = AF_IB,
						   .gid[15] = below(input, 2) };
}

static uint32_t next_command(const struct shfi_cm_id *id, struct input *input)
{
	if (one_in(input, 4))
		return one_in(input, 8) ? SHFI_CM_TOOK_TOKEN + below(input, 5) :
					  below(input, 25);
	if (!id || one_in(input, 6))
		return COMMAND(CREATE_ID);
	if (!TAILQ_EMPTY(&id->events) && !one_in(input, 4))
		return COMMAND(GET_EVENT);
	switch (id->state) {
	case SHFI_CM_IDLE:
		return ONE_OF(input, COMMAND(BIND), COMMAND(RESOLVE_ADDR));
	case SHFI_CM_BOUND:
		return ONE_OF(input, COMMAND(LISTEN), COMMAND(LISTEN),
			      COMMAND(JOIN_MCAST));
	case SHFI_CM_ADDRESSED:
		return COMMAND(RESOLVE_ROUTE);
	case SHFI_CM_ROUTED:
		return COMMAND(CONNECT);
	case SHFI_CM_REQ_RECEIVED:
	case SHFI_CM_REP_RECEIVED:
		return ONE_OF(input, COMMAND(ACCEPT), COMMAND(ACCEPT),
			      COMMAND(REJECT));
	default:
		return ONE_OF(input, COMMAND(DISCONNECT), COMMAND(MIGRATE_ID),
			      COMMAND(DESTROY_ID));
	}
}

static void fill_in(struct shfi_cm_request *request,
		    const struct shfi_cm_id *id, uint32_t handle,
		    struct input *input)
{
	typeof(request->in) *in = &request->in;
	struct rdma_ucm_conn_param param = {
		.private_data_len = about(input, 8),
		.valid = about(input, !id || id->state != SHFI_CM_REP_RECEIVED)
	};

	switch (request->command) {
	case COMMAND(CREATE_ID):
		in->create_id = (struct rdma_ucm_create_id){
			.uid = about(input, 1),
			.ps = ONE_OF(input, RDMA_PS_TCP, RDMA_PS_TCP,
				     RDMA_PS_UDP, RDMA_PS_IB),
			.qp_type = about(input, IBV_QPT_RC)
		};
		break;
	case COMMAND(BIND):
		in->bind.id = handle;
		put_address(&in->bind.addr, input);
		break;
	case COMMAND(RESOLVE_ADDR):
		in->resolve_addr.id = handle;
		put_address(&in->resolve_addr.dst_addr, input);
		break;
	case COMMAND(JOIN_MCAST):
		in->join_mcast.id = handle;
		put_address(&in->join_mcast.addr, input);
		break;
	case COMMAND(CONNECT):
		in->connect = (struct rdma_ucm_connect){ .conn_param = param,
							 .id = handle };
		break;
	case COMMAND(ACCEPT):
		in->accept = (struct rdma_ucm_accept){ .uid = about(input, 1),
						       .conn_param = param,
						       .id = handle };
		break;
	case COMMAND(SET_OPTION):
		in->set_option = (struct rdma_ucm_set_option){
			0, handle, below(input, 2), below(input, 5),
			ONE_OF(input, 1, 4)
		};
		request->option_value = (int32_t)about(input, 1);
		break;
	default:
		/* Every other command has the id first, or after the address of its response. */
		in->listen.id = in->destroy_id.id = handle;
	}
}

void give_cm_order(struct input *input)
{
	struct owner owner = *some_owner(input);
	const struct shfi_cm_id *id = shfi_table_get(&shfi_cm_ids,
						     owner.handle),
				*other = some_id(input);
	struct shfi_cm_request request;
	struct shfi_cm_reply reply;

	memset(&request, 0, sizeof(request));
	request.command = next_command(id, input);
	request.source_is_local = request.destination_is_local =
		!one_in(input, 8);
	request.cookie = other && other->channel ? other->channel->cookie : 0;
	fill_in(&request, id, about(input, owner.handle), input);
	garble(input, &request.in, sizeof(request.in));
	if (request.command == COMMAND(CREATE_ID) || one_in(input, 16))
		owner.client = below(input, CLIENTS);
	run_short(input);
	if (!ask(owner.client, &request, sizeof(request), -1, &reply,
		 sizeof(reply)) ||
	    reply.error)
		return;
	assert_true(reply.size <= sizeof(reply.out));
	if (request.command == COMMAND(CREATE_ID))
		owner.handle = reply.out.number;
	else if (request.command == COMMAND(GET_EVENT) &&
		 reply.out.event.event == SHFI_CM_CONNECT_REQUEST)
		owner.handle = reply.out.event.id;
	else
		return;
	owners[owner_count++ % ARRAY_SIZE(owners)] = owner;
}
