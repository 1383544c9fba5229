// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "channels.h"

#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "../roce/roce.h"
#include "../shm/links.h"

int shfi_endpoint_add_qp(struct shfi_endpoint *endpoint, uint32_t qpn)
{
	struct shfi_qp_table *table = &endpoint->qp_table;

	shfi_fault_page_add_qp(qpn);
	pthread_mutex_lock(&endpoint->mutex);
	/* Release: pairs with shfi_find_slot(), which then sees empty slots. */
	if (!shfi_find_slot(table, qpn))
		atomic_store_explicit(
			&table->blocks[qpn >> SHFI_QPN_BLOCK_BITS],
			calloc(SHFI_QPN_BLOCK_SIZE,
			       sizeof(struct shfi_qp_slot)),
			memory_order_release);
	pthread_mutex_unlock(&endpoint->mutex);
	return shfi_find_slot(table, qpn) ? 0 : ENOMEM;
}

/* The mutex keeps each UD QP in being, as destroying one goes on to quiesce. */
void shfi_endpoint_for_each_qp(struct shfi_endpoint *endpoint,
			       void (*action)(struct shfi_qp *qp))
{
	struct shfi_channel *channel;
	struct shfi_qp *qp;

	pthread_mutex_lock(&endpoint->mutex);
	for (uint32_t block = 0; block < SHFI_QPN_BLOCKS; block++) {
		struct shfi_qp_slot *slots = endpoint->qp_table.blocks[block];

		for (int i = 0; slots && i < SHFI_QPN_BLOCK_SIZE; i++) {
			if (!(qp = slots[i].ud_qp))
				continue;
			shfi_qp_lock(qp);
			action(qp);
			shfi_qp_unlock(qp);
		}
	}
	pthread_mutex_unlock(&endpoint->mutex);
	shfi_for_each_channel(channel, &endpoint->poll_set) {
		shfi_lock(&channel->lock);
		TAILQ_FOREACH(qp, &channel->qps, member)
			action(qp);
		shfi_channel_unlock(channel);
	}
}

bool shfi_endpoint_revoke(struct shfi_endpoint *endpoint, uint32_t qp_num,
			  uint64_t timeout)
{
	struct shfi_channel *channel;
	bool passed = true;

	/* Pairs with the fence in shfi_channel_init(): a channel that we miss sees the key's change. */
	atomic_thread_fence(memory_order_seq_cst);
	shfi_for_each_channel(channel, &endpoint->poll_set) {
		if (!shfi_lock_within(&channel->lock, timeout)) {
			passed = false;
			continue;
		}
		if (channel->reference_size)
			channel->ops->revoke(channel, qp_num);
		shfi_unlock(&channel->lock);
	}
	return passed;
}

void shfi_endpoint_quiesce(struct shfi_endpoint *endpoint)
{
	pthread_mutex_lock(&endpoint->mutex);
	shfi_endpoint_revoke(endpoint, 0, SHFI_NEVER);
	pthread_mutex_unlock(&endpoint->mutex);
}

void shfi_endpoint_sweep(struct shfi_endpoint *endpoint,
			 const struct shfi_xrc_srq *srq)
{
	struct shfi_channel *channel;

	shfi_for_each_channel(channel, &endpoint->poll_set) {
		shfi_lock(&channel->lock);
		shfi_xrc_sweep(channel, srq);
		shfi_channel_unlock(channel);
	}
}

void shfi_endpoint_catch_up(struct shfi_endpoint *endpoint)
{
	struct shfi_channel *channel;

	/* A peer may write to a link before we have taken it. */
	shfi_links_accept(endpoint);
	shfi_for_each_channel(channel, &endpoint->poll_set)
		if (channel->rx == channel)
			shfi_channel_catch_up(channel);
}

void shfi_endpoint_follow_faults(struct shfi_endpoint *endpoint)
{
	uint32_t changes = shfi_faults_refresh(endpoint->cmd_fd);
	struct shfi_channel *channel;

	if (likely(changes == endpoint->fault_changes))
		return;
	endpoint->fault_changes = changes;
	/* A lane that is made after this sees the faults itself. */
	pthread_mutex_lock(&endpoint->mutex);
	shfi_for_each_channel(channel, &endpoint->poll_set) {
		shfi_lock(&channel->lock);
		if (shfi_queues_packets)
			shfi_debug_wrap(channel);
		shfi_channel_unlock(channel);
	}
	pthread_mutex_unlock(&endpoint->mutex);
	shfi_endpoint_for_each_qp(endpoint, shfi_qp_review);
}

/* exit() may have been called from a signal handler, with a lock held. */
void shfi_endpoint_send_what_waits(struct shfi_endpoint *endpoint)
{
	struct shfi_channel *channel;

	shfi_for_each_channel(channel, &endpoint->poll_set) {
		if (!shfi_lock_within(&channel->lock, 10 * SHFI_MS))
			continue;
		shfi_debug_flush(channel);
		channel->ops->unlock(channel);
	}
}

/* Life cycle */

static int open_channels(struct shfi_endpoint *endpoint,
			 enum shfi_direct_route direct_route)
{
	struct shfi_poll_set *set = &endpoint->poll_set;

	endpoint->sdma_rings =
		direct_route == SHFI_DIRECT_BY_MAPPING ?
			endpoint->memory->sdma_rings :
			shfi_map_sparse(sizeof(endpoint->memory->sdma_rings));
	if (!endpoint->sdma_rings)
		return errno;
	endpoint->links = calloc(1, sizeof(*endpoint->links));
	if (!endpoint->links)
		return ENOMEM;
	endpoint->links->liveness.fd = -1;
	if (direct_route == SHFI_DIRECT_BY_CALL)
		shfi_liveness_create(&endpoint->links->liveness);
	if ((set->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
	    (set->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
	    (set->tick_fd = timerfd_create(CLOCK_MONOTONIC,
					   TFD_CLOEXEC | TFD_NONBLOCK)) < 0)
		return errno;
	return endpoint->memory->network.device ? shfi_roce_open(endpoint) : 0;
}

static int map_subnet(struct shfi_endpoint *endpoint,
		      const struct shfi_open_endpoint_resp *resp)
{
	void *subnet = (void *)(uintptr_t)resp->subnet_address;

	if (!subnet) {
		subnet = mmap(NULL, resp->subnet_size, PROT_READ, MAP_SHARED,
			      endpoint->cmd_fd,
			      (off_t)SHFI_SUBNET_PAGE * getpagesize());
		if (subnet == MAP_FAILED)
			return errno;
		endpoint->mapped_subnet_size = resp->subnet_size;
	}
	endpoint->subnet = subnet;
	endpoint->first_port =
		endpoint->memory->first_port % endpoint->subnet->port_count;
	return 0;
}

int shfi_endpoint_open(struct shfi_endpoint *endpoint, int cmd_fd)
{
	struct shfi_open_endpoint_resp resp;
	void *memory = NULL;
	int err = shfi_control(
		cmd_fd, (struct shfi_control){ .op = SHFI_OPEN_ENDPOINT },
		SHFI_BUFFER(resp));

	if (err)
		return err;
	endpoint->cmd_fd = cmd_fd;
	endpoint->fault_changes = shfi_faults_refresh(cmd_fd);
	endpoint->id = resp.endpoint;
	endpoint->poll_set.epoll_fd = endpoint->poll_set.wake_fd = -1;
	endpoint->notice_fd = endpoint->poll_set.tick_fd = -1;
	endpoint->poll_set.deadline = SHFI_NEVER;
	TAILQ_INIT(&endpoint->deferred);
	pthread_mutex_init(&endpoint->mutex, NULL);
	pthread_mutex_init(&endpoint->deferred_mutex, NULL);

	err = shfi_attach(cmd_fd, &resp.attachment, sizeof(*endpoint->memory),
			  &memory);
	if (!err) {
		endpoint->memory = memory;
		endpoint->notice_fd = resp.attachment.sock_fd;
		err = map_subnet(endpoint, &resp) ?:
			      open_channels(endpoint, resp.direct_route);
	}
	if (err)
		shfi_endpoint_close(endpoint);
	return err;
}

void shfi_endpoint_close(struct shfi_endpoint *endpoint)
{
	shfi_endpoint_send_what_waits(endpoint);
	if (endpoint->links)
		shfi_links_hang_up(endpoint->links);
	shfi_endpoint_control(
		endpoint, (struct shfi_control){ .op = SHFI_CLOSE_ENDPOINT },
		(struct shfi_buffer){});
	shfi_endpoint_forget(endpoint);
}

void shfi_endpoint_forget(struct shfi_endpoint *endpoint)
{
	struct shfi_poll_set *set = &endpoint->poll_set;
	struct shfi_channel *channel;
	struct shfi_qp *qp, *next;

	shfi_for_each_channel(channel, set) {
		for (qp = TAILQ_FIRST(&channel->qps); qp; qp = next) {
			next = TAILQ_NEXT(qp, member);
			free(qp->flow);
			shfi_xrc_forget(qp);
		}
		free(channel->xrc_responders);
	}
	if (endpoint->links)
		shfi_links_forget(endpoint->links);
	if (endpoint->roce)
		shfi_roce_forget(endpoint->roce);
	if (endpoint->notice_fd >= 0)
		close(endpoint->notice_fd);
	if (set->wake_fd >= 0)
		close(set->wake_fd);
	if (set->tick_fd >= 0)
		close(set->tick_fd);
	if (set->epoll_fd >= 0)
		close(set->epoll_fd);
	if (endpoint->sdma_rings &&
	    endpoint->sdma_rings != endpoint->memory->sdma_rings)
		munmap(endpoint->sdma_rings,
		       sizeof(endpoint->memory->sdma_rings));
	if (endpoint->memory)
		munmap(endpoint->memory, sizeof(*endpoint->memory));
	if (endpoint->mapped_subnet_size)
		munmap((void *)endpoint->subnet, endpoint->mapped_subnet_size);
	for (unsigned int block = 0; block < SHFI_QPN_BLOCKS; block++)
		free(endpoint->qp_table.blocks[block]);
}
