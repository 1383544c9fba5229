// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "channels.h"

#include "../roce/roce.h"
#include "../shm/doorbell.h"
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

void shfi_endpoint_fail(struct shfi_endpoint *endpoint,
			void (*fail)(struct shfi_qp *qp))
{
	/* What the peers have taken by now must not be flushed. */
	shfi_endpoint_catch_up(endpoint);
	shfi_endpoint_for_each_qp(endpoint, fail);
}

void shfi_endpoint_take_notice(struct shfi_endpoint *endpoint)
{
	bool is_there = shfi_doorbell_read(endpoint->notice_fd) == SHFI_RUNG;

	if (READ_ONCE(endpoint->memory->network.gone)) {
		shfi_endpoint_fail(endpoint, shfi_fail_with_device);
		/* Release: pairs with shfi_memory_read(). The back end then takes the pages away. */
		STORE_RELEASE(endpoint->memory->has_stopped, true);
	}
	/* Acquire: pairs with shfi_memory_write(), for the fault page. */
	if (LOAD_ACQUIRE(endpoint->memory->wants_depths)) {
		/* "softhfi fault" asks for the depths too, and so knows when its change has been made. */
		shfi_endpoint_follow_faults(endpoint);
		shfi_endpoint_for_each_qp(endpoint, shfi_qp_publish_depths);
		/* Release: pairs with shfi_memory_read(). Whoever asked then reads the depths. */
		STORE_RELEASE(endpoint->memory->wants_depths, false);
	}
	/* With the back end gone, the links that we have carry on. */
	if (is_there)
		shfi_links_accept(endpoint);
	else
		shfi_poll_set_remove_fd(&endpoint->poll_set,
					endpoint->notice_fd);
}

void shfi_endpoint_hang_up(struct shfi_endpoint *endpoint)
{
	shfi_endpoint_send_what_waits(endpoint);
	if (endpoint->links)
		shfi_links_hang_up(endpoint->links);
	shfi_endpoint_control(
		endpoint, (struct shfi_control){ .op = SHFI_CLOSE_ENDPOINT },
		(struct shfi_buffer){});
}

void shfi_endpoint_free_channels(struct shfi_endpoint *endpoint)
{
	struct shfi_channel *channel;
	struct shfi_qp *qp, *next;

	shfi_for_each_channel(channel, &endpoint->poll_set) {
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
	for (unsigned int block = 0; block < SHFI_QPN_BLOCKS; block++)
		free(endpoint->qp_table.blocks[block]);
}
