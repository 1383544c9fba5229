// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The life of an endpoint in a process: its mappings and its descriptors. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "../roce/roce.h"
#include "../shm/links.h"
#include "channels.h"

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
	shfi_endpoint_hang_up(endpoint);
	shfi_endpoint_forget(endpoint);
}

void shfi_endpoint_forget(struct shfi_endpoint *endpoint)
{
	struct shfi_poll_set *set = &endpoint->poll_set;

	shfi_endpoint_free_channels(endpoint);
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
}
