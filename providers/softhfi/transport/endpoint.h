/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* An endpoint is one verbs context in one process. This is what all its channels share. */
#ifndef SHFI_TRANSPORT_ENDPOINT_H
#define SHFI_TRANSPORT_ENDPOINT_H

#include <common/command.h>
#include <rdma/softhfi-subnet.h>

#include "../util/list.h"
#include "packet.h"
#include "poll_set.h"
#include "qp_table.h"

#define SHFI_KNOWN_GROUPS 16

/* The members that a multicast group has on this host, as the back end last listed them. */
struct shfi_known_group {
	struct shfi_group group;
	uint32_t changes; /* the endpoint memory's count at the time */
	struct shfi_members_resp members;
};

struct shfi_endpoint {
	int cmd_fd;
	int notice_fd; /* rung by the back end, as when there are links to accept */
	uint32_t id; /* the back end's name for it */
	uint32_t fault_changes; /* that its channels have followed */
	struct shfi_endpoint_memory *memory;
	const struct shfi_subnet *subnet;
	size_t mapped_subnet_size; /* zero if the mapping is the embedded driver's */
	uint16_t first_port; /* the index in the subnet of the device's port 1 */
	/* In @memory with the module. Embedded, a mapping that the service does not share. */
	uint8_t (*sdma_rings)[SHFI_SDMA_RINGS_SIZE];
	/* Their channels are in the poll set. Only core/ looks behind these two. */
	struct shfi_links *links;
	struct shfi_roce *roce; /* NULL on InfiniBand */

	/* Guards changes to the links, the poll set's channels and the QP table's blocks. */
	pthread_mutex_t mutex;

	/* The QPs that wait for work that cannot be done under their lock. See core/deferred.h. */
	pthread_mutex_t deferred_mutex; /* held while that work runs */
	struct shfi_lock deferred_lock; /* guards the list */
	unsigned int deferred_count; /* READ_ONCE() gives a hint */
	TAILQ_HEAD(, shfi_qp) deferred;

	struct shfi_poll_set poll_set;
	struct shfi_qp_table qp_table;
	struct shfi_lock groups_lock;
	struct shfi_known_group groups[SHFI_KNOWN_GROUPS];

	/* Each channel has a list of the paths in @memory that it counts. Zero ends a list. */
	atomic_uint counted_paths;
	uint16_t next_counted_path[SHFI_OWN_COUNTED_PATHS];
};

/* The port's MTU in bytes. Buffers are sized for the largest, so the back end may not exceed that. */
static inline uint32_t shfi_endpoint_mtu(const struct shfi_endpoint *endpoint)
{
	uint32_t mtu = READ_ONCE(endpoint->memory->network.mtu);

	return MIN(mtu, 1U << SHFI_MAX_MTU_SHIFT);
}

/* A call to the back end, which can block. Returns zero or a positive errno. */
static inline int shfi_endpoint_control(struct shfi_endpoint *endpoint,
					struct shfi_control request,
					struct shfi_buffer response)
{
	request.endpoint = endpoint->id;
	return shfi_control(endpoint->cmd_fd, request, response);
}

#endif
