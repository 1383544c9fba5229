// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The members' MAD agents and subnet managers: which member gets a MAD that arrives at a port. */
#include <stdlib.h>
#include <unistd.h>

#include "service.h"

/* A member that is stopped loses MADs once this many messages wait for it, as QP1 would. */
#define LONGEST_OUTBOX 1024

struct shfi_agent {
	LIST_ENTRY(shfi_agent) of_adapter, of_member;
	struct shfi_member *member;
	struct shfi_agent_request request;
};

static struct shfi_adapter *adapter_at(const struct shfi_member *member,
				       uint32_t port)
{
	return shfi_view_has_port(shfi_fabric.subnet, &member->caller.view,
				  port) ?
		       shfi_infiniband_adapter(
			       shfi_fabric.subnet->ports[port].node) :
		       NULL;
}

/* Whether both want a request of some kind. */
static bool compete(const struct shfi_agent_request *a,
		    const struct shfi_agent_request *b)
{
	return a->port == b->port && a->class == b->class &&
	       a->class_version == b->class_version &&
	       (!shfi_class_has_oui(a->class) || a->oui == b->oui) &&
	       ((a->methods[0] & b->methods[0]) ||
		(a->methods[1] & b->methods[1]));
}

int shfi_register_agent(struct shfi_exchange *exchange)
{
	const struct shfi_agent_request *request = &exchange->request->agent;
	struct shfi_member *member = exchange->member;
	struct shfi_adapter *adapter = adapter_at(member, request->port);
	struct shfi_agent *agent;

	if (!adapter || !request->id || request->id >= SHFI_SERVICE_AGENT)
		return -EINVAL;
	LIST_FOREACH(agent, &adapter->agents, of_adapter) {
		if (compete(&agent->request, request))
			return -EINVAL;
		if (agent->request.id == request->id)
			return -EEXIST;
	}
	agent = member->agent_count < SHFI_MAX_AGENTS ? malloc(sizeof(*agent)) :
							NULL;
	if (!agent)
		return -ENOMEM;
	agent->member = member;
	agent->request = *request;
	member->agent_count++;
	LIST_INSERT_HEAD(&adapter->agents, agent, of_adapter);
	LIST_INSERT_HEAD(&member->agents, agent, of_member);
	return 0;
}

static void remove_agent(struct shfi_agent *agent)
{
	agent->member->agent_count--;
	LIST_REMOVE(agent, of_adapter);
	LIST_REMOVE(agent, of_member);
	free(agent);
}

int shfi_unregister_agent(struct shfi_exchange *exchange)
{
	const struct shfi_agent_request *request = &exchange->request->agent;
	struct shfi_agent *agent;

	LIST_FOREACH(agent, &exchange->member->agents, of_member)
		if (agent->request.id == request->id &&
		    agent->request.port == request->port)
			break;
	if (agent)
		remove_agent(agent);
	return agent ? 0 : -EINVAL;
}

static struct shfi_member **manager_at(const struct shfi_member *member,
				       uint32_t port)
{
	struct shfi_adapter *adapter = adapter_at(member, port);

	return adapter ? &adapter->managers[port - adapter->device.first_port] :
			 NULL;
}

static void release_port(struct shfi_member *member, uint32_t port)
{
	struct shfi_member **manager = manager_at(member, port);

	if (!manager || *manager != member)
		return;
	*manager = NULL;
	shfi_port_set_capabilities(&shfi_fabric, port, 0, SHFI_PORT_IS_SM);
}

int shfi_claim_port(struct shfi_exchange *exchange)
{
	struct shfi_member **manager =
		manager_at(exchange->member, exchange->request->port);

	if (!manager || *manager)
		return manager ? -EAGAIN : -EINVAL;
	*manager = exchange->member;
	shfi_port_set_capabilities(&shfi_fabric, exchange->request->port,
				   SHFI_PORT_IS_SM, 0);
	return 0;
}

int shfi_release_port(struct shfi_exchange *exchange)
{
	release_port(exchange->member, exchange->request->port);
	return 0;
}

void shfi_end_agents(struct shfi_member *member)
{
	struct shfi_agent *agent, *next;
	uint32_t port;

	for (agent = LIST_FIRST(&member->agents); agent; agent = next) {
		next = LIST_NEXT(agent, of_member);
		remove_agent(agent);
	}
	for (unsigned int nth = 0;
	     (port = shfi_nth_port(shfi_fabric.subnet, &member->caller.view,
				   nth)) != SHFI_NO_PORT;
	     nth++)
		release_port(member, port);
}

int shfi_send_mad_of(const struct shfi_member *member,
		     struct shfi_mad_packet *packet)
{
	if (!adapter_at(member, packet->address.port))
		return -EINVAL;
	shfi_mad_send(&shfi_fabric, packet);
	return 0;
}

int shfi_send_mad(struct shfi_exchange *exchange)
{
	struct shfi_mad_message message = exchange->request->mad;
	struct shfi_mad_packet packet = { message.address, message.size,
					  message.data };
	int size = (int)message.size, err;

	if (message.size > SHFI_MAD_SIZE)
		size = exchange->received.fd_count ?
			       shfi_read_whole_file(exchange->received.fds[0],
						    SHFI_MAX_RMPP_SIZE,
						    SHFI_MAD_SIZE,
						    &packet.data) :
			       -EINVAL;
	if (size < 0)
		return size;
	packet.size = size;
	err = shfi_send_mad_of(exchange->member,
			       (struct shfi_mad_packet[]){ packet });
	if (packet.data != message.data)
		free(packet.data);
	return err;
}

static bool takes(const struct shfi_agent_request *agent,
		  const struct shfi_mad_packet *packet)
{
	const struct shfi_mad_header *mad = packet->data;
	struct shfi_agent_request wanted = {
		.port = packet->address.port,
		.class = mad->class,
		.class_version = mad->class_version,
		.oui = shfi_get_be((const uint8_t *)mad + SHFI_OUI_OFFSET, 3)
	};

	if (shfi_mad_is_response(mad))
		return agent->port == wanted.port &&
		       agent->id == shfi_agent_of(mad);
	wanted.methods[mad->method / 64] = 1ULL << mad->method % 64;
	return compete(agent, &wanted);
}

struct shfi_mad_message *shfi_notify_of_mad(struct shfi_member *member)
{
	return member->outbox_length < LONGEST_OUTBOX ?
		       SHFI_NOTIFY(member, MAD, mad) :
		       NULL;
}

static void pass_on(const struct shfi_agent *agent,
		    const struct shfi_mad_packet *packet)
{
	struct shfi_member *member = agent->member;
	struct shfi_mad_message *message;
	int fd = -1;

	if (packet->size > SHFI_MAD_SIZE &&
	    (fd = shfi_file_holding(packet->data, packet->size)) < 0)
		return;
	message = shfi_slot_for(member, packet) ?: shfi_notify_of_mad(member);
	if (!message) {
		if (fd >= 0)
			close(fd);
		return;
	}
	message->address = packet->address;
	message->agent = agent->request.id;
	message->size = packet->size;
	memcpy(message->data, packet->data, sizeof(message->data));
	if (fd >= 0)
		shfi_end_message(member,
				 &(struct shfi_envelope){ .fd_count = 1,
							  .fds = { fd } });
}

bool shfi_receive_mad(struct shfi_fabric_device *device,
		      struct shfi_mad_packet *packet)
{
	struct shfi_agent *agent;

	if (shfi_mad_is_response(packet->data) &&
	    shfi_agent_of(packet->data) == SHFI_SERVICE_AGENT) {
		shfi_cm_take_sa_response(packet);
		return true;
	}
	LIST_FOREACH(agent, &shfi_adapter_of(device)->agents, of_adapter)
		if (takes(&agent->request, packet))
			break;
	if (agent)
		pass_on(agent, packet);
	return agent;
}
