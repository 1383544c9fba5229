// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The lifetime of an id. */
#include <stdlib.h>

#include "cm.h"

struct shfi_table shfi_cm_ids = { .min_size = 1024,
				  .max_size = 2 * SHFI_CM_MAX_IDS,
				  .limit = SHFI_CM_MAX_IDS };

#define REMEMBERED 1024
#define BUCKETS 16384

/* The ids that connect requests have created, hashed by the peer's communication id. */
static LIST_HEAD(, shfi_cm_id) children[BUCKETS];

/* The peers of destroyed ids, remembered because duplicates of their REQs may still arrive. */
static struct {
	uint32_t remote_id;
	uint8_t host[SHFI_GID_SIZE];
} departed[REMEMBERED];
static unsigned int departures;

struct shfi_cm_id *shfi_cm_create_id(struct shfi_fabric_device *device,
				     uint16_t port_space, uint8_t qp_type)
{
	struct shfi_cm_id *id = calloc(1, sizeof(*id));

	if (!id || shfi_table_add(&shfi_cm_ids, id, &id->handle)) {
		free(id);
		return NULL;
	}
	TAILQ_INIT(&id->events);
	id->device = device;
	id->mtu = device->mtu;
	/*
	 * Handles are reused sooner than peers forget them, so mix in the table's count of wraps.
	 */
	id->comm_id = (shfi_cm_ids.laps * shfi_cm_ids.max_size | id->handle) %
			      (1U << 31) ^
		      shfi_cm_salt;
	id->transaction = id->comm_id;
	id->port_space = port_space;
	id->qp_type = qp_type;
	id->qkey = port_space == RDMA_PS_IPOIB ? SHFI_IPOIB_QKEY :
						 SHFI_CM_UDP_QKEY;
	/* A round trip, and the adapter's delay. */
	id->ack_timeout = SHFI_PACKET_LIFETIME + 2;
	id->family_only = -1;
	return id;
}

struct shfi_cm_id *shfi_cm_find_id(uint32_t comm_id, const uint8_t *host)
{
	struct shfi_cm_id *id = shfi_table_get(
		&shfi_cm_ids, (comm_id ^ shfi_cm_salt) % shfi_cm_ids.max_size);

	return id && id->comm_id == comm_id &&
			       shfi_gid_equals(id->route.destination, host) ?
		       id :
		       NULL;
}

void shfi_cm_add_child(struct shfi_cm_id *id, uint32_t remote_id)
{
	id->is_child = true;
	id->params.remote_id = remote_id;
	LIST_INSERT_HEAD(&children[remote_id % BUCKETS], id, child_entry);
}

struct shfi_cm_id *shfi_cm_find_child(uint32_t remote_id, const uint8_t *host)
{
	struct shfi_cm_id *id;

	LIST_FOREACH(id, &children[remote_id % BUCKETS], child_entry)
		if (id->params.remote_id == remote_id &&
		    shfi_gid_equals(id->route.destination, host))
			break;
	return id;
}

bool shfi_cm_had_child(uint32_t remote_id, const uint8_t *host)
{
	for (int i = 0; i < REMEMBERED; i++)
		if (departed[i].remote_id == remote_id &&
		    shfi_gid_equals(departed[i].host, host))
			return true;
	return false;
}

void shfi_cm_lose_device(const struct shfi_fabric_device *device)
{
	struct shfi_cm_id *id;
	uint32_t handle;

	shfi_table_for_each(&shfi_cm_ids, handle, id)
		if (id->device == device && id->has_device)
			shfi_cm_raise(id, SHFI_CM_DEVICE_REMOVAL, 0);
}

void shfi_cm_destroy_id(struct shfi_cm_id *id)
{
	if (id->is_child) {
		unsigned int slot = departures++ % REMEMBERED;

		LIST_REMOVE(id, child_entry);
		departed[slot].remote_id = id->params.remote_id;
		memcpy(departed[slot].host, id->route.destination,
		       SHFI_GID_SIZE);
	}
	shfi_cm_forget_peer_qp(id);
	shfi_cm_abandon(id);
	while (!LIST_EMPTY(&id->groups))
		shfi_cm_leave(LIST_FIRST(&id->groups));
	if (id->channel) {
		shfi_cm_withdraw_events(id, NULL);
		LIST_REMOVE(id, entry);
	}
	if (id->timer)
		event_free(id->timer);
	shfi_cm_release_port(id);
	shfi_table_remove(&shfi_cm_ids, id->handle);
	free(id);
}
