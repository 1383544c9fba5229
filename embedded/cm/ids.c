// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The lifetime of an id. */
#include <stdlib.h>

#include "cm.h"

struct shfi_table shfi_cm_ids = { .min_size = 1024,
				  .max_size = 2 * SHFI_CM_MAX_IDS,
				  .limit = SHFI_CM_MAX_IDS };

struct shfi_cm_id *shfi_cm_create_id(uint16_t port_space, uint8_t qp_type)
{
	struct shfi_cm_id *id = calloc(1, sizeof(*id));

	if (!id || shfi_table_add(&shfi_cm_ids, id, &id->handle)) {
		free(id);
		return NULL;
	}
	id->port_space = port_space;
	id->qp_type = qp_type;
	id->qkey = port_space == RDMA_PS_IPOIB ? SHFI_IPOIB_QKEY :
						 SHFI_CM_UDP_QKEY;
	/* A round trip, and the adapter's delay. */
	id->ack_timeout = SHFI_PACKET_LIFETIME + 2;
	id->family_only = -1;
	return id;
}

void shfi_cm_destroy_id(struct shfi_cm_id *id)
{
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
