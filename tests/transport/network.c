// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "network.h"

#define LATENCY (5 * SHFI_US)

struct flight {
	struct flight *next;
	uint64_t arrival;
	struct node *to;
	struct shfi_packet packet;
	char payload[];
};

uint32_t draw(struct network *network, uint32_t bound)
{
	network->seed =
		network->seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return (network->seed >> 33) % bound;
}

static bool happens(struct network *network, unsigned int chance)
{
	return draw(network, 1000) < chance;
}

static struct node *to_node(struct shfi_wire *wire)
{
	return container_of(wire, struct node, wire);
}

static void launch(struct node *node, const struct shfi_message *message,
		   const struct shfi_packet *header)
{
	struct flight *flight = malloc(sizeof(*flight) + header->length);
	struct network *network = node->network;
	struct flight **place = &network->flights;

	assert_true(shfi_message_payload(message, flight->payload,
					 header->length, SHFI_COPY_PLAIN));
	flight->to = node->peer;
	flight->packet = *header;
	flight->packet.payload = flight->payload;
	flight->arrival = network->now + LATENCY;
	if (happens(network, network->reordering))
		flight->arrival += draw(network, 40 * LATENCY);
	while (*place && (*place)->arrival <= flight->arrival)
		place = &(*place)->next;
	flight->next = *place;
	*place = flight;
}

static void send_packet(struct node *node, enum shfi_role role)
{
	struct shfi_message *message = &node->messages[role];
	struct network *network = node->network;
	struct shfi_packet header;

	shfi_message_header(message,
			    network->mtus_per_packet << node->qp.mtu_shift,
			    &header);
	node->packets_sent++;
	if (!happens(network, network->loss))
		launch(node, message, &header);
	if (happens(network, network->repetition))
		launch(node, message, &header);

	if (role == SHFI_REQUESTER)
		shfi_requester_receipt(&node->qp, shfi_packet_last_psn(&header),
				       SHFI_IN_DOUBT);
	if (header.flags & SHFI_LAST) {
		node->queued[role] = false;
		shfi_qp_sent(&node->qp, role, false);
	} else {
		shfi_message_skip(message, header.length);
	}
}

static enum shfi_send_result wire_send(struct shfi_wire *wire,
				       struct shfi_qp *qp,
				       const struct shfi_message *message)
{
	enum shfi_role role = shfi_role_of(message->header.op);
	struct node *node = to_node(wire);

	assert_false(node->queued[role]);
	if (happens(node->network, node->network->congestion))
		return SHFI_BLOCKED;
	if (message->header.op == SHFI_OP_ACK) {
		if (!happens(node->network, node->network->loss))
			launch(node, message, &message->header);
		return SHFI_SENT;
	}
	node->messages[role] = *message;
	node->queued[role] = true;
	return SHFI_QUEUED;
}

static void wire_cancel(struct shfi_wire *wire, struct shfi_qp *qp,
			enum shfi_role role)
{
	to_node(wire)->queued[role] = false;
}

static bool wire_confirm(struct shfi_wire *wire)
{
	return false;
}

static void wire_set_timer(struct shfi_wire *wire, struct shfi_qp *qp,
			   uint64_t delay)
{
	struct node *node = to_node(wire);

	node->deadline = delay == SHFI_NEVER ? SHFI_NEVER :
					       node->network->now + delay;
}

static const struct shfi_wire_ops wire_ops = { .send = wire_send,
					       .cancel = wire_cancel,
					       .confirm = wire_confirm,
					       .set_timer = wire_set_timer };

static void no_event(struct shfi_qp *qp, enum ibv_event_type event)
{
	fail_msg("%s", ibv_event_type_str(event));
}

static void open_node(struct node *node, unsigned int mtu_shift, uint32_t psn)
{
	struct shfi_region region = { .domain = 1,
				      .length = MEMORY_SIZE,
				      .access = 0xff | SHFI_ACCESS_LOCAL };
	struct shfi_qp *qp = &node->qp;

	node->memory = calloc(1, MEMORY_SIZE);
	node->deadline = SHFI_NEVER;
	node->wire = (struct shfi_wire){ .ops = &wire_ops,
					 .counters = &node->counters };
	*qp = (struct shfi_qp){
		.wire = &node->wire,
		.domain = { aligned_alloc(SHFI_KEY_ENTRY_SIZE,
					  2 * SHFI_KEY_ENTRY_SIZE),
			    region.domain, 1 },
		.access = ~0U,
		.mtu_shift = mtu_shift,
		.timeout = 8,
		.retry_cnt = 7,
		.rnr_retry = SHFI_RNR_RETRY_FOREVER,
		.min_rnr_timer = 1,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.send_cq = &node->send_cq,
		.recv_cq = &node->recv_cq,
		.status = &node->status,
		.raise = no_event,
	};
	region.address = (uintptr_t)node->memory;
	shfi_key_prepare(qp->domain.keys, KEY, &region);
	shfi_key_publish(qp->domain.keys, KEY);
	assert_false(shfi_cq_resize(&node->send_cq, DEPTH) ||
		     shfi_cq_resize(&node->recv_cq, DEPTH));
	assert_false(shfi_work_queue_init(&qp->sq, DEPTH,
					  sizeof(struct shfi_send_wqe) +
						  sizeof(struct ibv_sge)));
	assert_false(shfi_work_queue_init(&qp->rq, DEPTH,
					  sizeof(struct shfi_recv_wqe) +
						  sizeof(struct ibv_sge)));
	shfi_requester_start(qp, psn);
	shfi_responder_start(qp, psn);
	shfi_qp_set_state(qp, IBV_QPS_RTS);
}

void network_open(struct network *network, unsigned int mtu_shift, uint32_t psn)
{
	for (int i = 0; i < 2; i++) {
		network->nodes[i].network = network;
		network->nodes[i].peer = &network->nodes[!i];
		open_node(&network->nodes[i], mtu_shift, psn);
	}
}

void network_close(struct network *network)
{
	for (struct flight *next; network->flights; network->flights = next) {
		next = network->flights->next;
		free(network->flights);
	}
	for (struct node *node = network->nodes; node < network->nodes + 2;
	     node++) {
		shfi_work_queue_destroy(&node->qp.sq);
		shfi_work_queue_destroy(&node->qp.rq);
		shfi_cq_destroy(&node->send_cq);
		shfi_cq_destroy(&node->recv_cq);
		free(node->qp.domain.keys);
		free(node->memory);
	}
}

/* Returns true if the node has more to send straight away. */
static bool run_node(struct node *node)
{
	bool blocked;

	if (node->deadline <= node->network->now) {
		node->deadline = SHFI_NEVER;
		shfi_requester_timeout(&node->qp);
	}
	for (enum shfi_role role = SHFI_REQUESTER; role <= SHFI_RESPONDER;
	     role++)
		if (node->queued[role])
			send_packet(node, role);
	blocked = shfi_qp_has_output(&node->qp) && shfi_qp_transmit(&node->qp);
	return blocked || node->queued[SHFI_REQUESTER] ||
	       node->queued[SHFI_RESPONDER];
}

bool network_step(struct network *network)
{
	struct flight *flight = network->flights;
	uint64_t next = SHFI_NEVER;

	if (flight && flight->arrival <= network->now) {
		network->flights = flight->next;
		shfi_qp_receive(&flight->to->qp, &flight->packet);
		free(flight);
	}
	for (struct node *node = network->nodes; node < network->nodes + 2;
	     node++) {
		if (run_node(node))
			next = MIN(next, network->now + 100);
		next = MIN(next, node->deadline);
	}
	if (network->flights)
		next = MIN(next, network->flights->arrival);
	if (next == SHFI_NEVER)
		return false;
	network->now = MAX(network->now, next);
	return true;
}

struct shfi_send_wqe *queue_request(struct node *node,
				    enum ibv_wr_opcode opcode, uint64_t address,
				    uint32_t length)
{
	struct shfi_send_wqe *wqe = shfi_wqe_at(&node->qp.sq, node->qp.sq.head);

	*wqe = (struct shfi_send_wqe){
		.wr_id = node->qp.sq.head++,
		.length = length,
		.rkey = KEY,
		.opcode = opcode,
		.flags = IBV_SEND_SIGNALED,
	};
	wqe->sge[0] = (struct ibv_sge){ address, length, KEY };
	return wqe;
}

void queue_receive(struct node *node, uint64_t address, uint32_t length)
{
	struct shfi_recv_wqe *wqe =
		shfi_wqe_at(&node->qp.rq, node->qp.rq.head++);

	*wqe = (struct shfi_recv_wqe){ .wr_id = address,
				       .length = length,
				       .num_sge = 1 };
	wqe->sge[0] = (struct ibv_sge){ address, length, KEY };
}
