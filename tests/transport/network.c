// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "network.h"

#include <sys/mman.h>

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

static struct network *current;

/* The transport reads the simulated time. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	*time = (struct timespec){ current->now / (1000 * SHFI_MS),
				   current->now % (1000 * SHFI_MS) };
	return 0;
}

static struct node *to_node(struct shfi_channel *channel)
{
	return container_of(channel, struct node, channel);
}

static void launch(struct node *node, const struct shfi_message *message)
{
	struct flight *flight =
		malloc(sizeof(*flight) + message->header.length);
	struct shfi_header *header = &flight->packet.header;
	struct network *network = node->network;
	struct flight **place = &network->flights;

	assert_true(shfi_message_gather(message, &node->qp, flight->payload,
					SHFI_COPY_PLAIN));
	flight->to = node->peer;
	flight->packet = (struct shfi_packet){ .header = message->header,
					       .payload = flight->payload };
	header->path.flags |= SHFI_PATH_ROUTED;
	if (!network->has_flows && (header->flags & SHFI_LAST))
		header->flags |= SHFI_ACK_REQUEST;
	flight->arrival = network->now + LATENCY;
	if (happens(network, network->reordering))
		flight->arrival += draw(network, 40 * LATENCY);
	while (*place && (*place)->arrival <= flight->arrival)
		place = &(*place)->next;
	flight->next = *place;
	*place = flight;
}

static enum shfi_send_result send_packet(struct shfi_channel *channel,
					 struct shfi_qp *qp,
					 const struct shfi_message *message)
{
	struct node *node = to_node(channel);
	struct network *network = node->network;

	if (happens(network, network->congestion))
		return SHFI_BLOCKED;
	node->packets_sent += message->header.op != SHFI_OP_ACK;
	if (!happens(network, network->loss))
		launch(node, message);
	if (happens(network, network->repetition))
		launch(node, message);
	if (!network->has_flows && !shfi_op_is_response(message->header.op)) {
		node->owes_receipt = true;
		node->last_psn = shfi_header_last_psn(&message->header);
	}
	return SHFI_SENT;
}

static void forget_receipts(struct shfi_channel *channel,
			    const struct shfi_qp *qp)
{
	to_node(channel)->owes_receipt = false;
}

static const struct shfi_channel_ops channel_ops = {
	.send = send_packet,
	.unlock = shfi_channel_release,
	.forget_receipts = forget_receipts
};

static void no_event(struct shfi_qp *qp, enum ibv_event_type event)
{
	fail_msg("%s", ibv_event_type_str(event));
}

static const struct shfi_qp_owner owner = { .raise = no_event };

static const struct shfi_subnet *one_port(void)
{
	static struct shfi_subnet *subnet;

	subnet = subnet ?: calloc(1, sizeof(*subnet) + sizeof(*subnet->ports));
	subnet->port_count = 1;
	subnet->is_roce = true;
	subnet->ports[0] =
		(struct shfi_subnet_port){ .state = SHFI_PORT_ACTIVE,
					   .mtu = SHFI_MTU_4096,
					   .pkeys = { SHFI_DEFAULT_PKEY } };
	return subnet;
}

static void open_channel(struct node *node, unsigned int mtu_shift)
{
	struct shfi_endpoint *endpoint = calloc(1, sizeof(*endpoint));
	struct shfi_channel *channel = &node->channel;
	struct network *network = node->network;

	endpoint->memory = mmap(NULL, sizeof(*endpoint->memory),
				PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	endpoint->sdma_rings = endpoint->memory->sdma_rings;
	endpoint->subnet = one_port();
	channel->ops = &channel_ops;
	channel->open = true;
	channel->fragment_size = channel->turn_size = network->mtus_per_packet
						      << mtu_shift;
	channel->pio_size = network->has_flows ? 0 : channel->fragment_size + 1;
	shfi_channel_init(channel, endpoint);
	shfi_congestion_init(&node->congestion, &node->buffer,
			     SHFI_LEAST_WINDOW);
	node->flow.congestion = &node->congestion;
}

static void open_node(struct node *node, unsigned int mtu_shift, uint32_t psn)
{
	struct shfi_region region = { .domain = 1,
				      .length = MEMORY_SIZE,
				      .access = 0xff | SHFI_ACCESS_LOCAL };
	struct shfi_qp *qp = &node->qp;

	node->memory = calloc(1, MEMORY_SIZE);
	open_channel(node, mtu_shift);
	*qp = (struct shfi_qp){
		.type = IBV_QPT_RC,
		.endpoint = node->channel.endpoint,
		.domain = { aligned_alloc(SHFI_KEY_ENTRY_SIZE,
					  2 * SHFI_KEY_ENTRY_SIZE),
			    region.domain, 1 },
		.mtu_shift = mtu_shift,
		.attr = { .qp_access_flags = ~0U,
			  .rq_psn = psn,
			  .sq_psn = psn,
			  .timeout = node->network->has_flows ? 14 : 8,
			  .retry_cnt = 7,
			  .rnr_retry = SHFI_RNR_RETRY_FOREVER,
			  .min_rnr_timer = 1,
			  .max_rd_atomic = 4,
			  .max_dest_rd_atomic = 4 },
		.send_cq = &node->send_cq,
		.recv_cq = &node->recv_cq,
		.status = &node->status,
		.owner = &owner,
	};
	memset(qp->domain.keys, 0, 2 * SHFI_KEY_ENTRY_SIZE);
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
	shfi_channel_add_qp(
		qp, &(struct shfi_route){ .channel = &node->channel,
					  .flow = node->network->has_flows ?
							  &node->flow :
							  NULL });
	shfi_qp_modify(qp,

		       IBV_QP_RQ_PSN | IBV_QP_SQ_PSN, IBV_QPS_RTS);
}

void network_open(struct network *network, unsigned int mtu_shift, uint32_t psn)
{
	current = network;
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
		munmap(node->channel.memory, sizeof(*node->channel.memory));
		free(node->channel.endpoint);
	}
}

static uint64_t deadline_of(const struct node *node)
{
	return node->channel.has_timers ? node->qp.deadline : SHFI_NEVER;
}

/* Returns true if the node has more to send straight away. */
static bool run_node(struct node *node)
{
	if (deadline_of(node) <= node->network->now)
		shfi_requester_run_timers(&node->qp, node->network->now);
	shfi_sdma_schedule(&node->qp);
	shfi_sdma_run(&node->channel);
	if (node->owes_receipt)
		shfi_requester_receipt(&node->qp, node->last_psn,
				       SHFI_IN_DOUBT);
	node->owes_receipt = false;
	return node->channel.sdma.has_work;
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
		next = MIN(next, deadline_of(node));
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
