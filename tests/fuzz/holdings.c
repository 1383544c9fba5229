// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What the clients have been given, and how they restore that: mostly as it was. */
#include "service.h"

/* A client that has too much forgets the last. */
static struct order *add_holding(struct client *client, enum shfi_service_op op)
{
	struct order *holding;

	client->holding_count += client->holding_count <
				 ARRAY_SIZE(client->holdings);
	holding = &client->holdings[client->holding_count - 1];
	memset(holding, 0, sizeof(*holding));
	holding->request.op = op;
	return holding;
}

void hold(struct client *client, const struct order *order)
{
	const struct shfi_answer *answer = &client->answer;
	uint16_t op = order->request.op;
	struct order *holding;

	if ((op < SHFI_DO_OPEN_CONTEXT || op > SHFI_DO_CAPTURE) &&
	    op != SHFI_DO_REGISTER_AGENT && op != SHFI_DO_CLAIM_PORT)
		return;
	holding = add_holding(client, op);
	*holding = *order;
	enclose(holding, client->answer_fd);
	if (op == SHFI_DO_OPEN_CONTEXT)
		holding->request.device.ifindex = answer->device.ifindex;
	else if (op == SHFI_DO_TAKE_BLOCK)
		holding->request.block.number = answer->number;
	else if (op == SHFI_DO_OPEN_DOMAIN)
		holding->request.domain.id = answer->domain;
	else if (op == SHFI_DO_OPEN_TARGET)
		holding->request.target.qpn = answer->number;
}

void hold_link(struct client *client, const struct shfi_link_offer *offer)
{
	add_holding(client, SHFI_DO_RESTORE_LINK)->request.link = *offer;
}

void hold_id(struct client *client, const struct shfi_cm_snapshot *snapshot)
{
	struct order *holding = NULL;

	for (unsigned int i = 0; i < client->holding_count; i++)
		if (client->holdings[i].request.op == SHFI_DO_RESTORE_CM_ID &&
		    client->holdings[i].request.handle == snapshot->handle)
			holding = &client->holdings[i];
	holding = holding ?: add_holding(client, SHFI_DO_RESTORE_CM_ID);
	holding->request.handle = snapshot->handle;
	holding->request.cm_id.record = snapshot->record;
	if (snapshot->is_new)
		note_id(client, snapshot->handle);
}

const struct order *some_holding(const struct client *client,
				 enum shfi_service_op op, struct input *input)
{
	static const struct order nothing;
	const struct order *found = &nothing;
	uint64_t skips = ONE_OF(input, 0, 0, 1, 2);

	for (unsigned int i = client->holding_count; i--;) {
		if (client->holdings[i].request.op != op)
			continue;
		found = &client->holdings[i];
		if (!skips--)
			break;
	}
	return found;
}

/* A service that dies leaves its targets in the domain's memory. Ours has cleared them. */
static void put_back_targets(const struct client *client, int memory)
{
	for (unsigned int i = 0; i < client->holding_count; i++) {
		const struct shfi_service_request *held =
			&client->holdings[i].request;
		size_t slot = held->target.qpn % SHFI_QPN_BLOCK_SIZE;

		if (held->op == SHFI_DO_OPEN_TARGET)
			pwrite(memory, &held->target.qpn, sizeof(uint32_t),
			       (off_t)(offsetof(struct shfi_xrcd_memory,
						slots[0].qpn) +
				       slot * sizeof(struct shfi_target_slot)));
	}
}

static void mutate(struct order *order, struct input *input)
{
	struct shfi_service_request *request = &order->request;
	struct shfi_envelope *envelope = &order->envelope;

	if (request->op == SHFI_DO_RESTORE_CM_ID) {
		mutate_record(&request->cm_id.record, input);
		request->cm_id.unread = about(input, 0);
	} else if (request->op == SHFI_DO_RESTORE_LINK) {
		request->link.resp.link = about(input, request->link.resp.link);
		request->link.resp.side ^= one_in(input, 4);
		if (one_in(input, 4))
			request->link.peer_member =
				clients[below(input, CLIENTS)].number;
		request->link.endpoint = about(input, request->link.endpoint);
	} else if (request->op == SHFI_DO_OPEN_ENDPOINT) {
		request->endpoint = about(input, request->endpoint);
		request->rx_slot = about(input, below(input, 3));
	} else {
		request->handle = about(input, request->handle);
		request->endpoint = about(input, request->endpoint);
		request->block.run = about(input, request->block.run);
		request->block.number = about(input, request->block.number);
	}
	garble(input, request,
	       offsetof(typeof(*request), link) + sizeof(request->link));
	if (envelope->fd_count && one_in(input, 4)) {
		envelope->fd_count--;
		enclose(order, one_in(input, 2) ? -1 : some_descriptor(input));
	}
}

static void restore(struct client *client, struct order order, bool is_mutated,
		    struct input *input)
{
	struct shfi_envelope *envelope = &order.envelope;

	order.request.restores = client->is_restoring;
	if (order.request.op == SHFI_DO_OPEN_DOMAIN && envelope->fd_count)
		put_back_targets(client, envelope->fds[envelope->fd_count - 1]);
	if (is_mutated) {
		mutate(&order, input);
		run_short(input);
	}
	ask_as_member(client, &order);
}

void restore_something(struct client *client, struct input *input)
{
	const struct client *owner = &clients[below(input, CLIENTS)];

	if (owner->holding_count)
		restore(client,
			owner->holdings[below(input, owner->holding_count)],
			!one_in(input, 4), input);
}

static void mutate_settings(struct shfi_fabric_settings *settings,
			    struct input *input)
{
	for (int i = 0; i < 8 && !one_in(input, 3) && input->left; i++) {
		struct shfi_ip_address *address =
			&settings->addresses[below(input, SHFI_MAX_ADDRESSES)];

		*address = (struct shfi_ip_address){
			.device = about(input, below(input, 4)),
			.ifindex = about(input, below(input, 4)),
			.gid_index = about(input, below(input, 4))
		};
		inet_pton(AF_INET6, "::ffff:" OWN_ADDRESS, address->gid);
		garble(input, address, sizeof(*address));
	}
	garble(input, settings, sizeof(*settings));
}

void come_back(struct client *client, int file, struct input *input)
{
	struct shfi_join_request join = { .settings = client->settings };
	/* A snapshot that comes meanwhile may add one. */
	unsigned int count = client->holding_count;

	shfi_begin_request(&join.request, SHFI_DO_JOIN);
	join.request.restores = true;
	join.request.wants_no_answer = one_in(input, 64);
	join.request.handle =
		about(input, (one_in(input, 16) ? clients : client)->number);
	choose_view(&join.request.choice, input);
	if (is_disposable)
		mutate_settings(&join.settings, input);
	if (client->connection < 0)
		open_connection(client);
	run_short(input);
	if (!ask_to_join(client, &join, file < 0 ? client->subnet : file))
		return;
	for (unsigned int i = 0; i < count; i++)
		restore(client, client->holdings[i], one_in(input, 4), input);
	for (int i = 0; i < 8 && one_in(input, 3); i++)
		restore_something(client, input);
	if (!one_in(input, 8))
		restore(client,
			(struct order){ .request.op = SHFI_DO_END_RESTORING },
			false, input);
}

static void take_locks(const struct client *client, struct input *input)
{
	reserve(SHFI_RESERVED_MEMBER, client->number);
	reserve(SHFI_RESERVED_BLOCK,
		some_holding(client, SHFI_DO_TAKE_BLOCK, input)
			->request.block.number);
	if (one_in(input, 2))
		reserve(SHFI_RESERVED_PORT, 7000);
	if (one_in(input, 2))
		reserve(SHFI_RESERVED_RX_SLOT, 1);
}

void restart_service(struct input *input)
{
	/* With no locks it is as if the directory had been made anew. */
	bool has_locks = !one_in(input, 8);
	unsigned int first = below(input, CLIENTS);

	for (unsigned int i = 0; i < CLIENTS; i++) {
		hear(&clients[i]);
		replace_fd(&clients[i].connection, -1);
		replace_fd(&clients[i].commands, -1);
	}
	assert_service_is_empty();
	for (unsigned int i = 0; has_locks && i < CLIENTS; i++)
		take_locks(&clients[i], input);
	shfi_begin_grace("fuzz" SHFI_SOCKET_SUFFIX);
	for (unsigned int i = 0; i < CLIENTS; i++)
		if (!one_in(input, 8))
			come_back(&clients[(first + i) % CLIENTS], -1, input);
}
