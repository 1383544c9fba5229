// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "routes.h"

#include <common/command.h>

static struct shfi_lane *lock_known_route(struct shfi_endpoint *endpoint,
					  unsigned int wanted, uint32_t dest_qp)
{
	struct shfi_link *link = shfi_endpoint_route(endpoint, dest_qp);
	struct shfi_lane *lane;

	if (!link)
		return NULL;
	lane = &link->lanes[wanted];
	shfi_lock(&lane->carrier.lock);
	/* The link may have closed meanwhile, and even been used again. */
	if (likely(lane->carrier.open &&
		   shfi_endpoint_route(endpoint, dest_qp) == link))
		return lane;
	shfi_unlock(&lane->carrier.lock);
	return NULL;
}

struct shfi_lane *shfi_lock_route(struct shfi_endpoint *endpoint,
				  unsigned int wanted, uint32_t dest_qp)
{
	struct shfi_lane *lane = lock_known_route(endpoint, wanted, dest_qp);
	struct shfi_link *link;

	if (likely(lane))
		return lane;
	if (shfi_endpoint_connect(endpoint, dest_qp, &link))
		return NULL;
	shfi_endpoint_release(endpoint, &link->lanes->carrier);
	return lock_known_route(endpoint, wanted, dest_qp);
}

static void refresh(struct shfi_endpoint *endpoint,
		    struct shfi_known_group *known,
		    const struct shfi_group *group)
{
	struct shfi_control request = { .op = SHFI_LIST_MEMBERS,
					.endpoint = endpoint->id,
					.group = *group };
	/* Read first, so that a change during the command is seen next time. */
	uint32_t changes = READ_ONCE(endpoint->memory->group_changes);

	if (known->changes == changes &&
	    !memcmp(&known->group, group, sizeof(*group)))
		return;
	known->changes = changes;
	known->group = *group;
	if (shfi_control(endpoint->cmd_fd, request,
			 SHFI_BUFFER(known->members)))
		known->group = (struct shfi_group){};
}

uint32_t shfi_next_member(struct shfi_endpoint *endpoint,
			  const struct shfi_address *group, uint32_t after)
{
	struct shfi_known_group *known =
		&endpoint->groups[(group->dlid ^ group->route.dgid[15]) %
				  SHFI_KNOWN_GROUPS];
	struct shfi_group name = { .lid = group->dlid };
	uint32_t next = 0;

	memcpy(name.gid, group->route.dgid, sizeof(name.gid));
	shfi_lock(&endpoint->groups_lock);
	refresh(endpoint, known, &name);
	for (uint32_t i = 0;
	     i < MIN(known->members.count, (uint32_t)SHFI_MAX_MEMBERS) && !next;
	     i++)
		if (known->members.qpns[i] > after)
			next = known->members.qpns[i];
	shfi_unlock(&endpoint->groups_lock);
	return next;
}
