// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Carries CM messages: to ids of this fabric by a queue that loses none unasked, and to other hosts as MADs
 * on QP1.
 */
#include <time.h>

/* This header needs <time.h> first. */
#include <linux/errqueue.h>
#include <stdlib.h>

#include "../../fabric/udp.h"
#include "cm.h"

#define BASE_VERSION 1
#define CM_CLASS 7
#define CM_VERSION 2
#define METHOD_SEND 3

#define DATAGRAMS_AT_ONCE 64

struct cm_mad {
	uint8_t base_version, class, class_version, method;
	uint8_t status[4];
	uint8_t transaction[8];
	uint8_t attribute[2];
	uint8_t modifier[6];
	union shfi_cm_message message;
};

SHFI_ASSERT_SIZE(struct cm_mad, SHFI_MAD_SIZE);

struct queued_msg {
	STAILQ_ENTRY(queued_msg) entry;
	struct shfi_cm_msg msg;
};

uint32_t shfi_cm_salt;
const struct shfi_cm_msg *shfi_cm_arriving;

static STAILQ_HEAD(, queued_msg)
	local_queue = STAILQ_HEAD_INITIALIZER(local_queue);
static struct event *arrivals, *icmp_errors;

static uint32_t lid_of(uint32_t port)
{
	return port < shfi_fabric.subnet->port_count ?
		       shfi_fabric.subnet->ports[port].lid :
		       0;
}

void shfi_cm_encode_mad(const struct shfi_cm_msg *msg, struct shfi_mad *mad)
{
	struct cm_mad content = { BASE_VERSION, CM_CLASS, CM_VERSION,
				  METHOD_SEND, .message = msg->message };

	SHFI_PUT(content.transaction, msg->transaction);
	SHFI_PUT(content.attribute, msg->attribute);
	mad->route = msg->route;
	mad->slid = lid_of(msg->from);
	mad->dlid = lid_of(msg->to);
	memcpy(mad->data, &content, sizeof(content));
}

static void send_to_host(const struct shfi_cm_msg *msg)
{
	struct shfi_mad mad;

	shfi_cm_encode_mad(msg, &mad);
	/* A send can fail only to report an ICMP error for an earlier datagram, so try twice. */
	if (shfi_udp_send_mad(&shfi_fabric, &mad))
		shfi_udp_send_mad(&shfi_fabric, &mad);
}

bool shfi_cm_post(const struct shfi_cm_msg *msg)
{
	struct shfi_fabric_device *device =
		shfi_is_infiniband ? NULL :
				     shfi_device_for(&shfi_fabric, &msg->route);
	struct queued_msg *queued;

	if (shfi_cm_lossy_users && shfi_cm_loses_message_of(msg->sender))
		return false;
	if (!device && !shfi_is_infiniband) {
		send_to_host(msg);
		return false;
	}
	queued = (device ? device->active : shfi_cm_gets_through(msg)) ?
			 malloc(sizeof(*queued)) :
			 NULL;
	if (!queued)
		return false;
	queued->msg = *msg;
	queued->msg.device = device;
	queued->msg.route.ifindex = device ? device->ifindex : 0;
	queued->msg.is_remote = false;
	STAILQ_INSERT_TAIL(&local_queue, queued, entry);
	return !shfi_cm_lossy_users;
}

static void take(const struct shfi_cm_msg *msg)
{
	shfi_cm_arriving = msg;
	shfi_cm_receive(msg);
	shfi_cm_arriving = NULL;
}

void shfi_cm_deliver(void)
{
	struct queued_msg *queued;

	while ((queued = STAILQ_FIRST(&local_queue))) {
		STAILQ_REMOVE_HEAD(&local_queue, entry);
		take(&queued->msg);
		free(queued);
	}
}

static void on_arrival(evutil_socket_t fd, short what, void *unused)
{
	struct shfi_cm_msg msg = { .is_remote = true };
	struct shfi_mad mad;
	const struct cm_mad *content = (const void *)mad.data;

	for (int i = 0; i < DATAGRAMS_AT_ONCE &&
			!shfi_udp_receive_mad(&shfi_fabric, &mad, &msg.device);
	     i++) {
		if (!msg.device || content->base_version != BASE_VERSION ||
		    content->class != CM_CLASS ||
		    content->class_version != CM_VERSION ||
		    content->method != METHOD_SEND)
			continue;
		msg.route = mad.route;
		msg.attribute = SHFI_GET(content->attribute);
		msg.transaction = SHFI_GET(content->transaction);
		msg.message = content->message;
		take(&msg);
		shfi_cm_deliver();
	}
}

/* An ICMP error for an unreachable host or port quotes our MAD, which names the sending id. */
static void on_icmp_error(evutil_socket_t fd, short what, void *unused)
{
	uint8_t packet[SHFI_MAD_PACKET_SIZE] = {};
	const struct cm_mad *content = (const void *)(packet + SHFI_MAD_OFFSET);
	struct iovec piece = { packet, sizeof(packet) };
	struct shfi_udp_control cmsg;
	struct msghdr message =
		shfi_cmsg_message(shfi_cmsg_clear(&cmsg), &piece);
	const struct sock_extended_err *error;
	uint8_t host[SHFI_GID_SIZE];

	if (recvmsg(fd, &message, MSG_ERRQUEUE | MSG_DONTWAIT) < 0) {
		/* Nothing should arrive on the send socket, so discard whatever has. */
		recv(fd, packet, sizeof(packet), MSG_DONTWAIT);
		return;
	}
	if (!CMSG_FIRSTHDR(&message) || !message.msg_namelen)
		return;
	error = (const void *)((const char *)cmsg.control + CMSG_LEN(0));
	shfi_socket_gid(&cmsg.peer, host);
	shfi_cm_icmp_error(SHFI_GET(content->message.ids.local_id), host,
			   (int)error->ee_errno);
}

int shfi_cm_open_wire(void)
{
	struct shfi_fabric_udp *udp = shfi_fabric.udp;

	shfi_cm_salt = shfi_random();
	shfi_socket_set(udp->mad_tx_socket, IPPROTO_IP, IP_RECVERR, 1);
	shfi_socket_set(udp->mad_tx_socket, IPPROTO_IPV6, IPV6_RECVERR, 1);
	arrivals = shfi_watch_fd(shfi_socket_fd(udp->rx_sockets[0].socket),
				 on_arrival, NULL);
	if (!arrivals)
		return -ENOMEM;
	icmp_errors = shfi_watch_fd(shfi_socket_fd(udp->mad_tx_socket),
				    on_icmp_error, NULL);
	if (!icmp_errors)
		event_free(arrivals);
	return icmp_errors ? 0 : -ENOMEM;
}

void shfi_cm_hear_wire(bool hears)
{
	if (hears)
		event_add(arrivals, NULL);
	else
		event_del(arrivals);
}

void shfi_cm_close_wire(void)
{
	event_free(arrivals);
	event_free(icmp_errors);
}
