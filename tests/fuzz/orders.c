// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Requests in any order, which mostly name what earlier ones have made. */
#include <fcntl.h>
#include <unistd.h>

#include "../../embedded/tray.h"
#include "service.h"

#define HELD(op) (some_holding(client, SHFI_DO_##op, input)->request)

/* More than a socket has room for. */
#define FLOOD 300

static uint32_t small_number(struct input *input)
{
	return about(input, 1 + below(input, 4));
}

static uint32_t some_qpn(const struct client *client, struct input *input)
{
	uint32_t block = HELD(TAKE_BLOCK).block.number;

	return about(input, block * SHFI_QPN_BLOCK_SIZE + below(input, 2));
}

static struct shfi_group some_group(struct input *input)
{
	struct shfi_group group = { .gid = { 0xff, below(input, 2) } };

	group.lid =
		about(input, shfi_is_infiniband ? SHFI_FIRST_MULTICAST_LID : 0);
	return group;
}

/* A view that is made stays, and would slow all later inputs. */
void choose_view(struct shfi_choice *view, struct input *input)
{
	static const char *const netdevs[] = { "near", "none", "", "lo",
					       "far" };
	unsigned int second = is_disposable ? 2 : 1;

	*view = usual_view;
	if (!one_in(input, is_disposable ? 4 : 16))
		return;
	view->devices = ONE_OF(input, second, 1, 0, SHFI_MAX_DEVICES + 1);
	view->ports = ONE_OF(input, second, 1, 0, SHFI_MAX_PORTS + 1);
	view->device = about(input, below(input, 2));
	view->manager = below(input, SHFI_MANAGER_CHOICES + 1);
	view->of_any_node = one_in(input, 4);
	if (one_in(input, 4))
		memset(view->node, 'h', ONE_OF(input, 1, sizeof(view->node)));
	/* A name with no end. */
	memset(view->netdev, 'x', sizeof(view->netdev));
	if (!one_in(input, 8))
		snprintf(view->netdev, sizeof(view->netdev), "%s",
			 netdevs[below(input, is_disposable ? 5 : 3)]);
}

static void put_control(struct shfi_control *control,
			const struct client *client, struct input *input)
{
	const struct client *peer = &clients[below(input, CLIENTS)];
	uint32_t any = 0;

	control->op = one_in(input, 2) ?
			      below(input, SHFI_LOSE_CM_MESSAGES + 2) :
			      ONE_OF(input, SHFI_CONNECT, SHFI_CONNECT,
				     usual_view.netdev[0] ?
					     SHFI_OPEN_RX_SOCKET :
					     SHFI_CHECK_SOURCE);
	/* A report names an endpoint by the fabric's number for it. */
	shfi_table_find(&shfi_fabric.endpoints, &any);
	control->endpoint = about(input, any);
	if (control->op == SHFI_CONNECT) {
		control->dest_qpn = some_qpn(peer, input);
	} else if (control->op == SHFI_DROP_LINK ||
		   control->op == SHFI_CHECK_SOURCE) {
		control->link = HELD(RESTORE_LINK).link.resp.link;
		control->source_qpn = some_qpn(peer, input);
	} else if (control->op == SHFI_LIST_MEMBERS ||
		   control->op == SHFI_OPEN_GROUP) {
		control->group = some_group(input);
	} else if (control->op == SHFI_FIND_PATH) {
		inet_pton(AF_INET6, "::ffff:" PEER_ADDRESS, control->dgid);
		control->sgid_index = small_number(input) - 1;
	} else if (control->op == SHFI_REPORT_QPS) {
		control->first_slot = about(input, 0);
	} else {
		make_port_change(&control->port, input);
	}
}

static void put_xrc(struct order *order, const struct client *client,
		    struct input *input)
{
	struct shfi_service_request *request = &order->request;

	if (request->op == SHFI_DO_OPEN_DOMAIN) {
		request->domain.oflags =
			ONE_OF(input, O_CREAT, O_CREAT, 0, O_CREAT | O_EXCL);
		request->domain.has_file = one_in(input, 2);
		/* Any file will do that both clients have. */
		if (request->domain.has_file)
			enclose(order, clients->ledger);
	} else if (request->op == SHFI_DO_OPEN_TARGET) {
		request->handle += 4;
		request->target.domain = HELD(OPEN_DOMAIN).handle;
		request->target.is_creator = !one_in(input, 3);
		client = &clients[below(input, CLIENTS)];
		if (!request->target.is_creator)
			request->target.qpn = HELD(OPEN_TARGET).target.qpn;
	} else if (request->op == SHFI_DO_RAISE_ON_TARGET) {
		request->handle = HELD(OPEN_DOMAIN).handle;
		request->event.type = about(input, IBV_EVENT_QP_FATAL);
		request->event.target_qpn = HELD(OPEN_TARGET).target.qpn;
	} else {
		request->handle += 4 * below(input, 2);
	}
}

static uint32_t some_port(struct input *input)
{
	return about(input, shfi_fabric.first_device ?
				    shfi_fabric.first_device->first_port :
				    0);
}

static void put_agent(struct shfi_agent_request *agent, struct input *input)
{
	agent->id = small_number(input);
	agent->port = some_port(input);
	agent->class = ONE_OF(input, SHFI_CLASS_SA, SHFI_CLASS_LID_ROUTED,
			      SHFI_CLASS_DIRECTED_ROUTE,
			      SHFI_CLASS_FIRST_WITH_OUI);
	agent->class_version = 1 + (agent->class == SHFI_CLASS_SA);
	agent->methods[0] = ONE_OF(input, 0, ~0ULL);
}

static void make_message(struct shfi_mad_message *message, struct input *input)
{
	struct shfi_mad_header *header = (void *)message->data;

	make_mad(&message->address, message->data, some_port(input), input);
	shfi_put_be(header->transaction, 4,
		    ONE_OF(input, small_number(input), SHFI_SERVICE_AGENT));
	message->size = about(input, SHFI_MAD_SIZE);
}

static void put_mad(struct order *order, struct input *input)
{
	make_message(&order->request.mad, input);
	if (order->request.mad.size > SHFI_MAD_SIZE)
		enclose(order,
			keep(shfi_file_holding(&order->request.mad.data,
					       below(input, SHFI_MAD_SIZE))));
}

static void put_tray(struct order *order, struct input *input)
{
	struct shfi_file *memory =
		shfi_memory_create("tray", sizeof(struct shfi_tray));
	union shfi_tray_progress progress = { .is_closed = one_in(input, 4) };
	struct shfi_tray tray = { .posted = small_number(input),
				  .progress = progress.word };

	if (!memory)
		return;
	for (int i = 0; i < 2; i++)
		make_message(&tray.slots[i], input);
	pwrite(memory->fd, &tray, sizeof(tray), 0);
	enclose(order, keep(shfi_file_give_up_fd(memory)));
	enclose(order, keep(shfi_open_queue()));
	shfi_file_put(memory);
}

static void put_management(struct order *order, struct input *input)
{
	struct shfi_service_request *request = &order->request;

	if (request->op == SHFI_DO_SEND_MAD)
		put_mad(order, input);
	else if (request->op == SHFI_DO_ADD_TRAY)
		put_tray(order, input);
	else if (request->op == SHFI_DO_CLAIM_PORT ||
		 request->op == SHFI_DO_RELEASE_PORT)
		request->port = some_port(input);
	else
		put_agent(&request->agent, input);
}

static void fill_in(struct order *order, const struct client *client,
		    struct input *input)
{
	struct shfi_service_request *request = &order->request;

	switch (request->op) {
	case SHFI_DO_WRITE_COUNTERS:
		strcpy(request->pattern, "port_rcv_d*");
		break;
	case SHFI_DO_NETLINK:
		if (one_in(input, 2))
			scribble_on_ledger(client, input);
		put_netlink(request, input);
		break;
	case SHFI_DO_FIND_LISTENER:
		request->place = about(input, 0);
		break;
	case SHFI_DO_CONTROL:
		put_control(&request->control, client, input);
		if (request->control.op >= SHFI_WANT_DEPTHS && one_in(input, 2))
			request->endpoint = 0;
		break;
	case SHFI_DO_OPEN_CONTEXT:
		request->context = small_number(input);
		request->device.index = about(input, one_in(input, 8));
		break;
	case SHFI_DO_OPEN_ENDPOINT:
		request->endpoint = small_number(input);
		break;
	case SHFI_DO_TAKE_BLOCK:
		request->block.run = small_number(input) - 1;
		break;
	case SHFI_DO_ATTACH:
	case SHFI_DO_DETACH:
		request->attachment.group = some_group(input);
		request->attachment.qpn = some_qpn(client, input);
		break;
	case SHFI_DO_LEASE:
		request->lease.quota =
			about(input, ONE_OF(input, SHFI_QUOTA_QPS,
					    SHFI_QUOTA_OBJECTS));
		request->lease.amount = about(input, take(input, 3));
		break;
	case SHFI_DO_QUERY_PORT:
		request->port = about(input, 1);
		break;
	case SHFI_DO_REGISTER_AGENT:
	case SHFI_DO_CLAIM_PORT:
	case SHFI_DO_UNREGISTER_AGENT ... SHFI_DO_SERVE_TRAY:
		put_management(order, input);
		break;
	case SHFI_DO_CAPTURE:
		enclose(order, keep(shfi_open_queue()));
		break;
	default:
		put_xrc(order, client, input);
	}
}

static struct order make_order(const struct client *client, unsigned int op,
			       struct input *input)
{
	struct order order = { .envelope.fd_count = 0 };
	struct shfi_service_request *request = &order.request;

	shfi_begin_request(request, op);
	request->restores = client->is_restoring && op >= SHFI_DO_CONTROL;
	request->context = HELD(OPEN_CONTEXT).context;
	request->endpoint = HELD(OPEN_ENDPOINT).endpoint;
	request->handle = 1 + below(input, 4);
	fill_in(&order, client, input);
	garble(input, request,
	       offsetof(typeof(*request), control) + sizeof(request->control));
	if (request->op == SHFI_DO_CHOOSE)
		choose_view(&request->choice, input);
	if (one_in(input, 32))
		enclose(&order, some_descriptor(input));
	return order;
}

/* The client reads nothing meanwhile, so the service has to keep what it cannot send. */
static void flood(struct client *client, const struct order *order)
{
	for (int i = 0; i < FLOOD; i++) {
		shfi_send_message(client->commands, &order->request,
				  sizeof(order->request), &order->envelope, 0);
		run_service();
	}
	do
		pass_time(2500);
	while (hear(client));
}

static void give(struct client *client, unsigned int op, struct input *input)
{
	struct order order = make_order(client, op, input);
	bool is_for_connection = op == SHFI_DO_CONTROL ? one_in(input, 4) :
							 op < SHFI_DO_CONTROL;
	size_t size = sizeof(order.request);

	run_short(input);
	if (is_for_connection != one_in(input, 32))
		ask_on_connection(client, &order,
				  one_in(input, 32) ? below(input, size) :
						      size);
	else if (op >= SHFI_DO_QUERY_PORT && one_in(input, 64))
		flood(client, &order);
	else if (ask_as_member(client, &order))
		hold(client, &order);
}

static void join_anew(struct client *client, struct input *input)
{
	static const uint8_t first_ops[] = { SHFI_DO_END_RESTORING,
					     SHFI_DO_OPEN_CONTEXT,
					     SHFI_DO_OPEN_ENDPOINT,
					     SHFI_DO_TAKE_BLOCK };
	struct shfi_join_request join = { .request.op = SHFI_DO_JOIN };

	choose_view(&join.request.choice, input);
	if (client->connection < 0)
		open_connection(client);
	client->holding_count = 0;
	run_short(input);
	if (!ask_to_join(client, &join, -1))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(first_ops); i++)
		give(client, first_ops[i], one_in(input, 16) ? input : PLAIN);
}

void join_clients(struct input *input)
{
	for (unsigned int i = 0; i < CLIENTS; i++)
		join_anew(&clients[i], input);
}

/* On a domain's blocks, or on the start of an endpoint's memory. */
static void scribble_on_memory(const struct client *client, struct input *input)
{
	const struct shfi_envelope *envelope =
		&some_holding(client,
			      ONE_OF(input, SHFI_DO_OPEN_DOMAIN,
				     SHFI_DO_OPEN_ENDPOINT),
			      input)
			 ->envelope;
	uint32_t word = about(input, HELD(TAKE_BLOCK).block.number);
	off_t offset = (off_t)ONE_OF(
		input, below(input, 16) * sizeof(word),
		offsetof(struct shfi_endpoint_memory, lanes_used),
		offsetof(struct shfi_endpoint_memory, paths_used),
		offsetof(struct shfi_endpoint_memory, paths[1].key) +
			below(input, 2) * sizeof(word),
		offsetof(struct shfi_endpoint_memory, has_violations));

	if (envelope->fd_count)
		pwrite(envelope->fds[envelope->fd_count - 1], &word,
		       sizeof(word), offset);
}

/* An event on a target needs all of these first. */
static void use_target(struct client *client, struct input *input)
{
	give(client, SHFI_DO_OPEN_DOMAIN, PLAIN);
	give(client, SHFI_DO_OPEN_TARGET, PLAIN);
	give(client, SHFI_DO_RAISE_ON_TARGET, input);
}

static void come_or_go(struct client *client, struct input *input)
{
	switch (below(input, 8)) {
	case 0:
		replace_fd(&client->commands, -1);
		break;
	case 1:
		replace_fd(&client->connection, -1);
		break;
	case 2:
		inherit_connection(client, &clients[below(input, CLIENTS)]);
		break;
	case 3:
		join_anew(client, input);
		break;
	case 4:
		come_back(client, -1, input);
		break;
	default:
		restart_service(input);
	}
}

void give_order(struct input *input)
{
	struct client *client = &clients[below(input, CLIENTS)];
	unsigned int kind = below(input, 64);

	hear(client);
	if (client->commands < 0 && !one_in(input, 4))
		come_back(client, -1, input);
	if (kind < 20)
		give(client, below(input, SHFI_SERVICE_OPS + 1), input);
	else if (kind < 38)
		give(client,
		     ONE_OF(input, SHFI_DO_CONTROL, SHFI_DO_CONTROL,
			    SHFI_DO_CONTROL, SHFI_DO_NETLINK, SHFI_DO_ATTACH,
			    SHFI_DO_OPEN_DOMAIN, SHFI_DO_OPEN_TARGET,
			    SHFI_DO_REGISTER_AGENT, SHFI_DO_SEND_MAD,
			    SHFI_DO_ADD_TRAY, SHFI_DO_SERVE_TRAY),
		     input);
	else if (kind < 50)
		give_cm_order(input);
	else if (kind < 52)
		connect_ids(input);
	else if (kind < 53)
		use_target(client, input);
	else if (kind < 55)
		scribble_on_ledger(client, input);
	else if (kind < 56)
		scribble_on_memory(client, input);
	else if (kind < 58)
		restore_something(client, input);
	else if (kind < 59)
		pass_time(ONE_OF(input, 25, 300, 5000));
	else
		come_or_go(client, input);
}

static void assert_all_is_made(void)
{
	assert_int_equal(shfi_quota_held(getuid(), SHFI_QUOTA_LINKS), 1);
	assert_int_equal(shfi_quota_held(getuid(), SHFI_QUOTA_QPS), 1);
	assert_int_equal(shfi_fabric.groups.count, 1);
	assert_int_equal(shfi_cm_id_count, 3);
	assert_int_equal(some_id(PLAIN)->state, SHFI_CM_CONNECTED);
}

/* Or a change to the protocol could leave the fuzzers passing, with every request refused. */
void rehearse(void)
{
	begin_input();
	join_clients(PLAIN);
	give(&clients[1], SHFI_DO_CONTROL, PLAIN);
	give(clients, SHFI_DO_ATTACH, PLAIN);
	use_target(clients, PLAIN);
	connect_ids(PLAIN);
	assert_all_is_made();
	restart_service(PLAIN);
	assert_all_is_made();
	end_input();
}
