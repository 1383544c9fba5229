// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Offers a new link to its two ends at once, and keeps no descriptor of it. The offers wait in the
 * members' sockets, where they outlast the service.
 */
#include <unistd.h>

#include "service.h"

/* Returns -EAGAIN if the socket is full, or the user has too many descriptors in flight. */
static int send_offer(struct shfi_fabric_endpoint *to,
		      const struct shfi_fabric_endpoint *peer,
		      const struct shfi_call *accepted)
{
	struct shfi_connection *connection = to->watch->member->connection;
	struct shfi_link_offer offer = { .resp = accepted->resp.accept_link,
					 .endpoint = to->watch->number,
					 .peer_member =
						 peer->watch->member->number,
					 .peer_endpoint = peer->watch->number };
	struct shfi_envelope envelope = { .fd_count = 1,
					  .fds = { accepted->memory->fd } };

	if (!connection)
		return -EHOSTUNREACH;
	if (accepted->doorbell)
		envelope.fds[envelope.fd_count++] = accepted->doorbell->fd;
	if (shfi_send_message(event_get_fd(connection->caller.readable), &offer,
			      sizeof(offer), &envelope, MSG_DONTWAIT) >= 0)
		return 0;
	return shfi_is_hang_up(errno) ? -EHOSTUNREACH : -EAGAIN;
}

/* With a nonzero @err, only takes the endpoint's side of the link from the fabric. */
static int offer(struct shfi_fabric_endpoint *to,
		 const struct shfi_fabric_endpoint *peer, int err)
{
	struct shfi_call accepted = {};

	if (shfi_fabric_accept_link(to, &accepted))
		return err;
	err = err ?: send_offer(to, peer, &accepted);
	/* The fabric has another reference, by which it would hang up. Here the processes do that. */
	if (accepted.doorbell)
		close(shfi_file_give_up_fd(accepted.doorbell));
	shfi_file_put(accepted.doorbell);
	shfi_file_put(accepted.memory);
	return err;
}

int shfi_connect_endpoint(struct shfi_fabric_endpoint *endpoint,
			  struct shfi_call *call)
{
	uint32_t qpn = call->request.dest_qpn;
	struct shfi_fabric_endpoint *peer =
		shfi_fabric_owner(&shfi_fabric, qpn);
	int err;

	if ((!peer || peer->watch->member->is_restoring) &&
	    shfi_may_be_absentees(SHFI_RESERVED_BLOCK,
				  qpn / SHFI_QPN_BLOCK_SIZE))
		return -EAGAIN;
	err = shfi_fabric_connect(endpoint, call);
	if (err || !peer)
		return err;
	/* The peer is first, so that the caller never uses a link that its peer has not got. */
	err = offer(endpoint, peer, offer(peer, endpoint, 0));
	if (err) {
		call->request.link = call->resp.connect.link;
		shfi_fabric_drop_link(endpoint, call);
		shfi_fabric_drop_link(peer, call);
	}
	return err;
}

int shfi_restore_link(struct shfi_exchange *exchange)
{
	const struct shfi_link_offer *link = &exchange->request->link;
	struct shfi_fabric_endpoint *endpoint =
		shfi_find_endpoint(exchange->member, link->endpoint);
	struct shfi_member *peer = shfi_find_member(link->peer_member);

	if (!endpoint || !exchange->request->restores)
		return -EINVAL;
	return shfi_fabric_restore_link(
		endpoint, &link->resp,
		peer ? shfi_find_endpoint(peer, link->peer_endpoint) : NULL);
}
