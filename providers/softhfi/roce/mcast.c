// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Multicasts from other hosts. Each group that our QPs attach to has a socket. */

#include "roce.h"
#include <common/log.h>

struct shfi_subscription *shfi_roce_find_group(struct shfi_roce *roce,
					       const uint8_t *gid)
{
	struct shfi_subscription *subscription;

	LIST_FOREACH(subscription, &roce->subscriptions, entry)
		if (shfi_gid_equals(subscription->gid, gid))
			break;
	return subscription;
}

static void close_subscription(struct shfi_subscription *subscription)
{
	shfi_close_socket(subscription->fd);
	free(subscription);
}

static int open_subscription(struct shfi_roce *roce, const uint8_t *gid,
			     struct shfi_subscription **opened)
{
	struct shfi_subscription *subscription =
		calloc(1, sizeof(*subscription));
	struct shfi_control request = { .op = SHFI_OPEN_GROUP };
	struct shfi_socket_resp resp;
	int err;

	memcpy(request.group.gid, gid, SHFI_GID_SIZE);
	err = subscription ? shfi_roce_borrow_socket(roce, request, &resp) :
			     ENOMEM;
	if (err) {
		free(subscription);
		return err;
	}
	memcpy(subscription->gid, gid, SHFI_GID_SIZE);
	subscription->fd = resp.attachment.sock_fd;
	err = shfi_udp_join(subscription->fd, roce->channel.memory->network.device, gid) ?:
		      shfi_poll_set_add_fd(&roce->channel.endpoint->poll_set,
					   subscription->fd,
					   &roce->multicast_handler);
	if (err)
		close_subscription(subscription);
	else
		*opened = subscription;
	return err;
}

/* The endpoint's mutex keeps the list as it is, while the socket is asked for with no spin lock held. */
int shfi_roce_subscribe(struct shfi_roce *roce, const uint8_t *gid,
			uint32_t qpn)
{
	struct shfi_subscription *subscription;
	int err = 0;

	pthread_mutex_lock(&roce->channel.endpoint->mutex);
	subscription = shfi_roce_find_group(roce, gid);
	if (!subscription)
		err = open_subscription(roce, gid, &subscription);
	else if (subscription->count == SHFI_MAX_MEMBERS)
		err = ENOMEM;
	if (!err && subscription) {
		shfi_lock(&roce->channel.lock);
		if (!subscription->count)
			LIST_INSERT_HEAD(&roce->subscriptions, subscription,
					 entry);
		subscription->qpns[subscription->count++] = qpn;
		shfi_unlock(&roce->channel.lock);
	}
	pthread_mutex_unlock(&roce->channel.endpoint->mutex);
	return err ? shfi_refuse(err, "attach_mcast: cannot join the group: %s",
				 strerror(err)) :
		     0;
}

void shfi_roce_unsubscribe(struct shfi_roce *roce, const uint8_t *gid,
			   uint32_t qpn)
{
	struct shfi_subscription *subscription;

	pthread_mutex_lock(&roce->channel.endpoint->mutex);
	subscription = shfi_roce_find_group(roce, gid);
	shfi_lock(&roce->channel.lock);
	for (uint32_t i = 0; i < subscription->count; i++)
		if (subscription->qpns[i] == qpn)
			subscription->qpns[i] =
				subscription->qpns[--subscription->count];
	if (!subscription->count)
		LIST_REMOVE(subscription, entry);
	shfi_unlock(&roce->channel.lock);
	if (!subscription->count) {
		shfi_poll_set_remove_fd(&roce->channel.endpoint->poll_set,
					subscription->fd);
		close_subscription(subscription);
	}
	pthread_mutex_unlock(&roce->channel.endpoint->mutex);
}

void shfi_roce_receive_multicasts(struct shfi_fd_handler *handler)
{
	struct shfi_roce *roce =
		container_of(handler, struct shfi_roce, multicast_handler);
	struct shfi_subscription *subscription;

	shfi_lock(&roce->channel.lock);
	/* The buffers are in use while a packet waits for a blocking call. The sockets stay readable. */
	LIST_FOREACH(subscription, &roce->subscriptions, entry)
		if (!roce->rx.has_packet)
			shfi_roce_receive_batch(roce, subscription->fd, false);
	shfi_channel_service(&roce->channel, false);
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
