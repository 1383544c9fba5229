// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Commands for the connection manager, mostly those that an id's state calls for. */
#include "service.h"

#define COMMAND(name) RDMA_USER_CM_CMD_##name

static struct owner {
	uint32_t handle;
	struct client *client;
} owners[8];
static unsigned int owner_count;

void forget_ids(void)
{
	for (owner_count = ARRAY_SIZE(owners); owner_count;)
		owners[--owner_count] = (struct owner){ 0, clients };
}

void note_id(struct client *client, uint32_t handle)
{
	owners[owner_count++ % ARRAY_SIZE(owners)] =
		(struct owner){ handle, client };
}

static struct owner some_owner(struct input *input)
{
	return owners[(owner_count - 1 - ONE_OF(input, 0, 0, 1, 1, 2, 3, 7)) %
		      ARRAY_SIZE(owners)];
}

static struct shfi_cm_id *id_of(struct owner owner)
{
	struct shfi_member *member = shfi_find_member(owner.client->number);

	return member && member->cm ?
		       shfi_table_get(&member->cm->ids, owner.handle) :
		       NULL;
}

/* A connect request tells a client of a new id. */
static void hear_all(void)
{
	for (unsigned int i = 0; i < CLIENTS; i++)
		hear(&clients[i]);
}

struct shfi_cm_id *some_id(struct input *input)
{
	hear_all();
	return id_of(some_owner(input));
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
		return one_in(input, 8) ?
			       SHFI_CM_TOOK_REQUEST + below(input, 2) :
			       below(input, 25);
	if (!id || one_in(input, 6))
		return COMMAND(CREATE_ID);
	switch (id->state) {
	case SHFI_CM_IDLE:
		return ONE_OF(input, COMMAND(BIND), COMMAND(RESOLVE_ADDR),
			      COMMAND(SET_OPTION));
	case SHFI_CM_BOUND:
		return ONE_OF(input, COMMAND(LISTEN), COMMAND(LISTEN),
			      COMMAND(JOIN_MCAST));
	case SHFI_CM_LISTENING:
		return ONE_OF(input, SHFI_CM_TOOK_REQUEST, COMMAND(CREATE_ID),
			      COMMAND(DESTROY_ID));
	case SHFI_CM_ADDRESSED:
		return COMMAND(RESOLVE_ROUTE);
	case SHFI_CM_ROUTED:
		return COMMAND(CONNECT);
	case SHFI_CM_REQ_RECEIVED:
	case SHFI_CM_REP_RECEIVED:
		return ONE_OF(input, COMMAND(ACCEPT), COMMAND(ACCEPT),
			      COMMAND(REJECT));
	default:
		return ONE_OF(input, COMMAND(DISCONNECT), COMMAND(NOTIFY),
			      COMMAND(DESTROY_ID));
	}
}

static void fill_in(struct shfi_cm_request *request,
		    const struct shfi_cm_id *id, struct input *input)
{
	typeof(request->in) *in = &request->in;
	struct rdma_ucm_conn_param param = {
		.qp_num = id ? about(input, id->handle) : 0,
		.private_data_len = about(input, 8),
		.valid = about(input, !id || id->state != SHFI_CM_REP_RECEIVED)
	};

	switch (request->command) {
	case COMMAND(CREATE_ID):
		in->create_id = (struct rdma_ucm_create_id){
			.uid = about(input, 1),
			.ps = ONE_OF(input, RDMA_PS_TCP, RDMA_PS_TCP,
				     RDMA_PS_UDP, RDMA_PS_IB),
			.qp_type = about(input,
					 ONE_OF(input, IBV_QPT_RC, IBV_QPT_UD,
						IBV_QPT_UC, IBV_QPT_XRC_SEND))
		};
		break;
	case COMMAND(BIND):
		put_address(&in->bind.addr, input);
		break;
	case COMMAND(RESOLVE_ADDR):
		put_address(&in->resolve_addr.dst_addr, input);
		if (one_in(input, 8))
			put_address(&in->resolve_addr.src_addr, input);
		break;
	case COMMAND(JOIN_MCAST):
		put_address(&in->join_mcast.addr, input);
		break;
	case COMMAND(CONNECT):
		in->connect = (struct rdma_ucm_connect){ .conn_param = param };
		break;
	case COMMAND(ACCEPT):
		in->accept = (struct rdma_ucm_accept){ .uid = about(input, 1),
						       .conn_param = param };
		break;
	case COMMAND(SET_OPTION):
		in->set_option =
			(struct rdma_ucm_set_option){ 0, 0, below(input, 2),
						      below(input, 5),
						      ONE_OF(input, 1, 4) };
		request->option_value = (int32_t)about(input, 1);
		break;
	case COMMAND(LISTEN):
		in->listen.backlog = about(input, below(input, 3));
		break;
	case COMMAND(NOTIFY):
		in->notify.event = about(input, IBV_EVENT_COMM_EST);
		break;
	case COMMAND(REJECT):
		in->reject.private_data_len = about(input, 8);
		in->reject.reason = about(input, 0);
		break;
	default:
		break;
	}
}

static void give(struct owner owner, uint32_t command, struct input *input)
{
	struct order order = { .envelope.fd_count = 0 };
	struct shfi_cm_request *request = &order.request.cm;

	shfi_begin_request(&order.request, SHFI_DO_CM);
	order.request.restores = owner.client->is_restoring;
	order.request.wants_no_answer = one_in(input, 16);
	order.request.handle = about(input, owner.handle);
	request->command = command;
	request->source_is_local = request->destination_is_local =
		!one_in(input, 8);
	fill_in(request, id_of(owner), input);
	garble(input, &request->in, sizeof(request->in));
	run_short(input);
	ask_as_member(owner.client, &order);
	hear_all();
}

void give_cm_order(struct input *input)
{
	struct owner owner = some_owner(input);
	uint32_t command = next_command(id_of(owner), input);

	if (command == COMMAND(CREATE_ID) || one_in(input, 16))
		owner.client = &clients[below(input, CLIENTS)];
	give(owner, command, input);
}

void connect_ids(struct input *input)
{
	/* Each is for the newest id, but the last is for the one before that. */
	static const uint8_t steps[] = {
		COMMAND(CREATE_ID),    COMMAND(BIND),
		COMMAND(LISTEN),       COMMAND(CREATE_ID),
		COMMAND(RESOLVE_ADDR), COMMAND(RESOLVE_ROUTE),
		COMMAND(CONNECT),      COMMAND(ACCEPT),
		COMMAND(ACCEPT)
	};
	size_t count = ARRAY_SIZE(steps) - ONE_OF(input, 0, 0, 1, 2, 3, 6);
	unsigned int client = below(input, CLIENTS);

	for (size_t i = 0; i < count; i++) {
		unsigned int age = i == ARRAY_SIZE(steps) - 1;
		struct owner owner =
			owners[(owner_count - 1 - age) % ARRAY_SIZE(owners)];

		if (steps[i] == COMMAND(CREATE_ID))
			owner.client = &clients[client++ % CLIENTS];
		give(owner, steps[i], one_in(input, 8) ? input : PLAIN);
	}
}

/* Mostly into a record whose fields are each possible, but do not go together. */
void mutate_record(struct shfi_cm_blob *blob, struct input *input)
{
	struct shfi_cm_record record;

	memcpy(&record, blob, sizeof(record));
	if (one_in(input, 2))
		record.state = below(input, SHFI_CM_ENDED + 2);
	if (one_in(input, 4))
		record.last.attribute = SHFI_CM_REQ + below(input, 9);
	if (one_in(input, 4))
		record.params.remote_id = record.comm_id;
	if (one_in(input, 8))
		put_address(&record.source, input);
	if (one_in(input, 8))
		record.source.family = AF_IB;
	record.is_child ^= one_in(input, 4);
	record.has_peer_qp ^= one_in(input, 4);
	record.has_device ^= one_in(input, 8);
	record.handle = about(input, record.handle);
	record.comm_id = about(input, record.comm_id);
	record.service = about(input, record.service);
	record.qp_type = about(input, record.qp_type);
	record.peer_member = about(input, record.peer_member);
	garble(input, &record, sizeof(record));
	memcpy(blob, &record, sizeof(record));
}
