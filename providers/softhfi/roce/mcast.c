// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Multicasts from other hosts. Each group that our QPs attach to has a socket. */
#include <sys/epoll.h>
#include <unistd.h>

#include "roce.h"
#include <common/log.h>

struct shfi_subscription {
	LIST_ENTRY(shfi_subscription) entry;
	uint8_t gid[SHFI_GID_SIZE];
	int fd;
	uint32_t count;
	uint32_t qpns[SHFI_MAX_MEMBERS];
};

static struct shfi_subscription *find(struct shfi_roce *roce,
				      const uint8_t *gid)
{
	struct shfi_subscription *subscription;

	LIST_FOREACH(subscription, &roce->subscriptions, entry)
		if (shfi_gid_equals(subscription->gid, gid))
			break;
	return subscription;
}

/* Not by the back end: the module could not take the lock that this needs. */
static int join(struct shfi_roce *roce, int fd, const uint8_t *gid)
{
	struct epoll_event event = { .events = EPOLLIN,
				     .data.ptr = &roce->subscriptions };
	struct group_req request = { .gr_interface = roce->network->device };

	shfi_socket_address((union shfi_socket_address *)&request.gr_group, gid,
			    0);
	return setsockopt(fd, shfi_gid_is_ipv4(gid) ? IPPROTO_IP : IPPROTO_IPV6,
			  MCAST_JOIN_GROUP, &request, sizeof(request)) ||
			       epoll_ctl(roce->epoll_fd, EPOLL_CTL_ADD, fd,
					 &event) ?
		       errno :
		       0;
}

static void close_subscription(struct shfi_subscription *subscription)
{
	LIST_REMOVE(subscription, entry);
	SHFI_UNCANCELLED(close(subscription->fd));
	free(subscription);
}

static int open_subscription(struct shfi_roce *roce, const uint8_t *gid)
{
	struct shfi_subscription *subscription =
		calloc(1, sizeof(*subscription));
	struct shfi_control request = { .op = SHFI_OPEN_GROUP };
	struct shfi_socket_resp resp;
	int err;

	memcpy(request.group.gid, gid, SHFI_GID_SIZE);
	err = subscription ? shfi_roce_ask_for_socket(roce, request, &resp) :
			     ENOMEM;
	if (err) {
		free(subscription);
		return err;
	}
	memcpy(subscription->gid, gid, SHFI_GID_SIZE);
	subscription->fd = resp.attachment.bell_fd;
	LIST_INSERT_HEAD(&roce->subscriptions, subscription, entry);
	err = join(roce, subscription->fd, gid);
	if (err)
		close_subscription(subscription);
	return err;
}

int shfi_roce_subscribe(struct shfi_roce *roce, const uint8_t *gid,
			uint32_t qpn)
{
	int err = find(roce, gid) ? 0 : open_subscription(roce, gid);
	struct shfi_subscription *subscription;

	if (err)
		return shfi_refuse(err,
				   "attach_mcast: cannot join the group: %s",
				   strerror(err));
	subscription = find(roce, gid);
	if (subscription->count == SHFI_MAX_MEMBERS)
		return ENOMEM;
	subscription->qpns[subscription->count++] = qpn;
	return 0;
}

void shfi_roce_unsubscribe(struct shfi_roce *roce, const uint8_t *gid,
			   uint32_t qpn)
{
	struct shfi_subscription *subscription = find(roce, gid);

	for (uint32_t i = 0; i < subscription->count; i++)
		if (subscription->qpns[i] == qpn)
			subscription->qpns[i] =
				subscription->qpns[--subscription->count];
	if (subscription->count)
		return;
	/* Closing would not do, if a child has the socket. */
	epoll_ctl(roce->epoll_fd, EPOLL_CTL_DEL, subscription->fd, NULL);
	close_subscription(subscription);
}

uint32_t shfi_roce_next_subscriber(struct shfi_roce *roce, const uint8_t *gid,
				   uint32_t *place)
{
	struct shfi_subscription *subscription = find(roce, gid);

	return subscription && *place < subscription->count ?
		       subscription->qpns[(*place)++] :
		       0;
}

void shfi_roce_receive_multicasts(struct shfi_roce *roce)
{
	struct shfi_subscription *subscription;

	LIST_FOREACH(subscription, &roce->subscriptions, entry)
		shfi_receiver_run(&roce->receiver, subscription->fd);
}

void shfi_roce_forget_groups(struct shfi_roce *roce)
{
	struct shfi_subscription *subscription, *next;

	for (subscription = LIST_FIRST(&roce->subscriptions); subscription;
	     subscription = next) {
		next = LIST_NEXT(subscription, entry);
		close_subscription(subscription);
	}
}
