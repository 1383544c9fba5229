// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Routes, and the lives of flows and remotes. */
#include <unistd.h>

#include "roce.h"
#include <common/command.h>
#include <common/log.h>

bool shfi_roce_route(const struct shfi_network *network,
		     const struct shfi_global_route *global,
		     struct shfi_ip_route *route)
{
	const struct shfi_ip_address *source =
		&network->addresses[global->source % SHFI_MAX_ADDRESSES];

	*route = (struct shfi_ip_route){ .ifindex = source->ifindex,
					 .traffic_class =
						 global->class_and_flow >> 20,
					 .hop_limit = global->hop_limit };
	route->traffic_class &= ~SHFI_ECN_MASK;
	memcpy(route->source, source->gid, SHFI_GID_SIZE);
	memcpy(route->destination, global->dgid, SHFI_GID_SIZE);
	return route->ifindex && shfi_gid_is_ipv4(route->source) ==
					 shfi_gid_is_ipv4(route->destination);
}

bool shfi_roce_has_address(const struct shfi_network *network,
			   const uint8_t *gid, uint32_t ifindex)
{
	for (int slot = 0; slot < SHFI_MAX_ADDRESSES; slot++) {
		const struct shfi_ip_address *address =
			&network->addresses[slot];

		if (address->device && shfi_gid_equals(address->gid, gid) &&
		    (!ifindex || (address->ifindex == ifindex &&
				  address->device == network->device)))
			return true;
	}
	return false;
}

int shfi_roce_ask_for_socket(struct shfi_roce *roce,
			     struct shfi_control request,
			     struct shfi_socket_resp *resp)
{
	request.endpoint = roce->endpoint;
	return shfi_control(roce->cmd_fd, request, SHFI_BUFFER(*resp)) ?:
		       resp->attachment.error;
}

int shfi_roce_open_outlet(struct shfi_roce *roce, struct shfi_outlet *outlet,
			  bool bursts)
{
	struct shfi_control request = { .op = SHFI_OPEN_TX_SOCKET };
	struct shfi_socket_resp resp;
	int err = shfi_roce_ask_for_socket(roce, request, &resp);

	if (!err)
		shfi_outlet_init(outlet, resp.attachment.bell_fd, resp.port,
				 bursts);
	return err;
}

static int open_remote(struct shfi_roce *roce, const uint8_t *host,
		       uint32_t process, struct shfi_remote **opened)
{
	struct shfi_remote *remote;
	int err;

	LIST_FOREACH(*opened, &roce->remotes, entry)
		if ((*opened)->process == process &&
		    shfi_gid_equals((*opened)->host, host))
			return 0;
	remote = calloc(1, sizeof(*remote));
	err = remote ? shfi_roce_open_outlet(roce, &remote->outlet, true) :
		       ENOMEM;
	if (err) {
		free(remote);
		return shfi_refuse(err, "no socket to send from: %s",
				   strerror(err));
	}
	memcpy(remote->host, host, SHFI_GID_SIZE);
	remote->process = process;
	shfi_course_init(&remote->course, roce->buffer_size);
	LIST_INSERT_HEAD(&roce->remotes, remote, entry);
	*opened = remote;
	return 0;
}

static void close_remote(struct shfi_roce *roce, struct shfi_remote *remote)
{
	LIST_REMOVE(remote, entry);
	shfi_outlet_close(&roce->sender, &remote->outlet);
	free(remote);
}

/* What its socket has yet to take may have been reported as sent. */
static void close_if_unused(struct shfi_roce *roce, struct shfi_remote *remote)
{
	if (!remote->flows && !remote->outlet.held_count)
		close_remote(roce, remote);
}

int shfi_roce_open_flow(struct shfi_roce *roce,
			const struct shfi_binding *binding,
			const struct shfi_ip_route *route, uint32_t dest_qp,
			struct shfi_flow **opened)
{
	/* An XRC initiator turns from one process to another, so it shares with none. */
	uint32_t process = binding->qp.type == IBV_QPT_XRC_SEND ?
				   ~binding->qp.qp_num :
				   dest_qp >> SHFI_QPN_BLOCK_BITS;
	struct shfi_udp_flow *udp = calloc(1, sizeof(*udp));
	struct shfi_remote *remote;
	int err =
		udp ? open_remote(roce, route->destination, process, &remote) :
		      ENOMEM;

	if (err) {
		free(udp);
		return err;
	}
	remote->flows++;
	udp->route = *route;
	udp->route.source_port = remote->outlet.port;
	udp->route.traffic_class = (route->traffic_class & ~SHFI_ECN_MASK) |
				   SHFI_ECN_CAPABLE;
	shfi_flow_init(&udp->flow, &roce->engine, &remote->course);
	*opened = &udp->flow;
	return 0;
}

void shfi_roce_close_flow(struct shfi_flow *flow)
{
	struct shfi_roce *roce = shfi_roce_of(flow->engine->carrier);
	struct shfi_remote *remote = shfi_remote_of(flow);

	shfi_flow_close(flow);
	remote->flows--;
	close_if_unused(roce, remote);
}

bool shfi_roce_retry_outlets(struct shfi_roce *roce)
{
	struct shfi_remote *remote, *next;
	bool clear = true;

	for (int i = 0; i < SHFI_DATAGRAM_OUTLETS; i++)
		clear &= shfi_outlet_retry(&roce->sender, &roce->datagrams[i]);

	for (remote = LIST_FIRST(&roce->remotes); remote; remote = next) {
		next = LIST_NEXT(remote, entry);
		clear &= shfi_outlet_retry(&roce->sender, &remote->outlet);
		close_if_unused(roce, remote);
	}
	return clear;
}

void shfi_roce_forget_remotes(struct shfi_roce *roce)
{
	struct shfi_remote *remote, *next;

	for (remote = LIST_FIRST(&roce->remotes); remote; remote = next) {
		next = LIST_NEXT(remote, entry);
		close_remote(roce, remote);
	}
}
