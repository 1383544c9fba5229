// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The lifetime of an id. */
#include <stdlib.h>

#include "cm.h"

unsigned int shfi_cm_id_count;

#define REMEMBERED 1024
#define BUCKETS 16384

/* Every id, hashed by its communication id. */
static LIST_HEAD(, shfi_cm_id) by_comm_id[BUCKETS];
/* The ids that connect requests have created, hashed by the peer's communication id. */
static LIST_HEAD(, shfi_cm_id) children[BUCKETS];

/* The peers of destroyed ids, remembered because duplicates of their REQs may still arrive. */
static struct {
	uint32_t remote_id;
	uint8_t host[SHFI_GID_SIZE];
} departed[REMEMBERED];
static unsigned int departures;

static struct shfi_cm_id *find(uint32_t comm_id)
{
	struct shfi_cm_id *id;

	LIST_FOREACH(id, &by_comm_id[comm_id % BUCKETS], comm_entry)
		if (id->comm_id == comm_id)
			break;
	return id;
}

/* Peers may remember those of an earlier service, so each starts at random. */
static uint32_t choose_comm_id(void)
{
	static uint32_t last;

	last = last ?: shfi_random();
	while (!++last || find(last))
		;
	return last;
}

int shfi_cm_enter_id(struct shfi_cm_user *user, struct shfi_cm_id *id)
{
	int err;

	if (shfi_cm_id_count == SHFI_CM_MAX_IDS)
		return -ENOMEM;
	if (find(id->comm_id))
		return -EEXIST;
	err = id->handle ? shfi_table_put(&user->ids, id, id->handle) :
			   shfi_table_add(&user->ids, id, &id->handle);
	if (err)
		return err;
	id->user = user;
	STAILQ_INIT(&id->events);
	LIST_INSERT_HEAD(&by_comm_id[id->comm_id % BUCKETS], id, comm_entry);
	shfi_cm_id_count++;
	return 0;
}

struct shfi_cm_id *shfi_cm_create_id(struct shfi_cm_user *user,
				     struct shfi_fabric_device *device,
				     uint16_t port_space, uint8_t qp_type)
{
	struct shfi_cm_id *id = calloc(1, sizeof(*id));

	if (id)
		id->comm_id = choose_comm_id();
	if (!id || shfi_cm_enter_id(user, id)) {
		free(id);
		return NULL;
	}
	id->device = device;
	id->ifindex = device->ifindex;
	id->port = id->peer_port = device->first_port;
	id->mtu = device->mtu;
	/*
	 * The PSN is random, so that a packet of the QP's previous connection is not accepted. It is
	 * chosen now, so that a command that is repeated at a new service sends the same one.
	 */
	id->params.rq_psn = shfi_random() & 0xffffff;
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
	struct shfi_cm_id *id = find(comm_id);

	return id && shfi_gid_equals(id->route.destination, host) ? id : NULL;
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
	struct shfi_member *member;
	struct shfi_cm_id *id;
	uint32_t handle;

	shfi_cm_for_each_id(member, handle,
			    id) if (id->device == device && id->has_device)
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
	shfi_sa_cancel(&id->path_request);
	shfi_cm_leave(id, 0);
	shfi_cm_forget_peer_qp(id);
	shfi_cm_abandon(id);
	shfi_cm_untouch(id);
	if (id->timer)
		event_free(id->timer);
	shfi_cm_release_port(id);
	LIST_REMOVE(id, comm_entry);
	shfi_table_remove(&id->user->ids, id->handle);
	shfi_cm_id_count--;
	free(id);
}
