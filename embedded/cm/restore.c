// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Takes ids back from the members of an earlier service. To the ids, that service's death was a
 * loss of messages. Most are repeated by their senders. The rest came from ids that have ended.
 */
#include <infiniband/verbs.h>
#include <stdlib.h>

#include "cm.h"

static bool has_ports_in_view(const struct shfi_cm_id *id,
			      const struct shfi_caller *caller)
{
	return id->peer_port < shfi_fabric.subnet->port_count &&
	       (id->ifindex ? !id->port :
			      shfi_view_has_port(shfi_fabric.subnet,
						 &caller->view, id->port));
}

int shfi_cm_restore(struct shfi_exchange *exchange)
{
	struct shfi_cm_user *user = shfi_cm_user_of(exchange->member);
	struct shfi_adapter *adapter =
		shfi_adapter_in_view(exchange->caller, 0);
	struct shfi_cm_id *id = user ? calloc(1, sizeof(*id)) : NULL;
	int err = -EINVAL;

	if (!id)
		return -ENOMEM;
	memcpy(&id->record, &exchange->request->cm_id.record,
	       sizeof(id->record));
	id->last.device = NULL;
	id->last.is_remote = false;
	if (exchange->request->restores && adapter &&
	    id->ifindex == adapter->device.ifindex && id->handle &&
	    id->state <= SHFI_CM_ENDED &&
	    has_ports_in_view(id, exchange->caller) &&
	    (id->state != SHFI_CM_IDLE || !id->service) &&
	    (id->state > SHFI_CM_REQ_SENT || !id->has_peer_qp)) {
		id->device = &adapter->device;
		if (!id->ifindex)
			shfi_cm_use_port(id, id->port);
		err = shfi_cm_enter_id(user, id);
	}
	if (err) {
		free(id);
		return err;
	}
	id->unread = (int)(exchange->request->cm_id.unread % SHFI_CM_MAX_IDS);
	id->is_known_to_member = id->is_unsettled = true;
	if (id->service)
		shfi_cm_hold_port(id);
	if (id->is_child)
		shfi_cm_add_child(id, id->params.remote_id);
	if (id->has_peer_qp)
		shfi_cm_set_peer_qp(id, &id->peer_qp);
	return 0;
}

/* For an id that waits for its peer on this fabric, and has no message of its own to repeat. */
static void look_for_peer(struct shfi_cm_id *id)
{
	struct shfi_cm_id *peer =
		shfi_cm_find_id(id->params.remote_id, id->route.source);

	if (peer && peer->state < SHFI_CM_TIME_WAIT)
		return;
	if (id->state == SHFI_CM_CONNECTED) {
		id->state = SHFI_CM_DREQ_RECEIVED;
		shfi_cm_raise(id, SHFI_CM_DISCONNECTED, 0);
	} else if (peer && peer->last.attribute == SHFI_CM_REJ) {
		shfi_cm_post(&peer->last);
	} else {
		id->state = SHFI_CM_ENDED;
		shfi_cm_raise(id, SHFI_CM_REJECTED, SHFI_REJ_CONSUMER);
	}
}

void shfi_cm_settle(void)
{
	struct shfi_member *member;
	struct shfi_cm_id *id;
	uint32_t handle;

	shfi_cm_for_each_id(member, handle, id)
	{
		if (!id->is_unsettled || member->is_restoring ||
		    shfi_is_absent(id->peer_member))
			continue;
		id->is_unsettled = false;
		if (id->asks_for_path && id->state == SHFI_CM_ADDRESSED &&
		    !id->ifindex)
			shfi_cm_ask_for_path(id, 0);
		else if (id->peer_member && id->qp_type != IBV_QPT_UD &&
			 (id->state == SHFI_CM_REQ_RECEIVED ||
			  id->state == SHFI_CM_REP_RECEIVED ||
			  id->state == SHFI_CM_CONNECTED))
			look_for_peer(id);
		else
			shfi_cm_resume(id);
	}
	shfi_cm_deliver();
}
