// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Connecting the two processes with rdma_cm. */
#include <netinet/in.h>

#include "support.h"

#define RESOLVE_MS 2000

static struct sockaddr_in loopback(in_port_t port)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET,
		.sin_port = port,
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
}

struct rdma_cm_event *cm_expect(struct rdma_event_channel *channel,
				enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	TRY(rdma_get_cm_event(channel, &event));
	if (event->event != type)
		fail("%s came in place of %s", rdma_event_str(event->event),
		     rdma_event_str(type));
	return event;
}

struct rdma_cm_id *cm_listen(struct rdma_event_channel *channel)
{
	struct sockaddr_in address = loopback(0);
	struct rdma_cm_id *id;

	CHECK(channel);
	TRY(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	TRY(rdma_bind_addr(id, (struct sockaddr *)&address));
	TRY(rdma_listen(id, 1));
	return id;
}

static void take_peer_address(struct end *e, const struct rdma_cm_event *event)
{
	CHECK(event->param.conn.private_data_len >= sizeof(e->peer));
	memcpy(&e->peer, event->param.conn.private_data, sizeof(e->peer));
}

struct end *cm_take_request(struct rdma_cm_id *listener, struct setup setup)
{
	in_port_t port = rdma_get_src_port(listener);
	struct rdma_cm_event *event;
	struct end *e;

	tell(&port, sizeof(port));
	event = cm_expect(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	e = open_end(setup, event->id);
	e->listener = listener;
	take_peer_address(e, event);
	TRY(rdma_ack_cm_event(event));
	return e;
}

struct end *cm_resolve(struct setup setup)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct sockaddr_in address;
	struct rdma_cm_id *id;
	in_port_t port;

	CHECK(channel);
	hear(&port, sizeof(port));
	address = loopback(port);
	TRY(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	TRY(rdma_resolve_addr(id, NULL, (struct sockaddr *)&address,
			      RESOLVE_MS));
	TRY(rdma_ack_cm_event(cm_expect(channel, RDMA_CM_EVENT_ADDR_RESOLVED)));
	TRY(rdma_resolve_route(id, RESOLVE_MS));
	TRY(rdma_ack_cm_event(
		cm_expect(channel, RDMA_CM_EVENT_ROUTE_RESOLVED)));
	return open_end(setup, id);
}

struct end *cm_prepare(bool server, struct setup setup)
{
	if (!server)
		return cm_resolve(setup);
	return cm_take_request(cm_listen(rdma_create_event_channel()), setup);
}

void cm_start(struct end *e)
{
	struct rdma_conn_param param = {
		.private_data = &e->self,
		.private_data_len = sizeof(e->self),
		.responder_resources = 4,
		.initiator_depth = 4,
		.retry_count = 7,
		.rnr_retry_count = e->setup.no_rnr_retry ? 0 : 7,
	};

	if (e->listener)
		TRY(rdma_accept(e->id, &param));
	else
		TRY(rdma_connect(e->id, &param));
}

void cm_await_established(struct end *e)
{
	struct rdma_cm_event *event =
		cm_expect(e->id->channel, RDMA_CM_EVENT_ESTABLISHED);

	if (!e->listener)
		take_peer_address(e, event);
	TRY(rdma_ack_cm_event(event));
}

struct end *cm_establish(struct end *e)
{
	cm_start(e);
	cm_await_established(e);
	return e;
}
