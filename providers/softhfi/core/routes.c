// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "routes.h"

#include <common/log.h>

#include "../roce/roce.h"
#include "../shm/links.h"

static int open_to_host(struct shfi_qp *qp, const struct shfi_address *address,
			enum ibv_mtu path_mtu, struct shfi_route *route)
{
	uint32_t wanted = 1U << shfi_mtu_shift(path_mtu),
		 mtu = shfi_endpoint_mtu(qp->endpoint);

	if (wanted > mtu)
		return shfi_refuse(
			EINVAL,
			"modify_qp %#x: path_mtu is %u bytes, and the interface allows %u",
			qp->qp_num, wanted, mtu);
	return shfi_roce_open_route(qp->endpoint->roce, qp, address, route);
}

/*
 * An adapter does not know that a path leads nowhere until its retries have run out. To get the
 * same, such a QP sends to its own endpoint, and to no QP there. An XRC initiator starts on that
 * link too, until a request names an SRQ.
 */
int shfi_open_route(struct shfi_qp *qp, const struct shfi_address *address,
		    enum ibv_mtu path_mtu, struct shfi_route *route)
{
	uint32_t qpn = qp->qp_num, dest_qp = route->dest_qp;
	unsigned int lane = shfi_wanted_lane(qpn, dest_qp, address->sl);
	bool is_here = address->reach == SHFI_REACHES_PORT;
	bool is_initiator = qp->type == IBV_QPT_XRC_SEND;
	int err = EHOSTUNREACH;

	if (address->reach == SHFI_REACHES_HOST)
		return open_to_host(qp, address, path_mtu, route);
	if (is_here && !is_initiator)
		err = shfi_links_open_route(qp->endpoint, qpn, lane, route);
	if (err == EHOSTUNREACH) {
		route->dest_qp = qpn;
		err = shfi_links_open_route(qp->endpoint, 0, lane, route);
		route->dest_qp = is_here && is_initiator ? dest_qp :
							   SHFI_NOWHERE;
	}
	if (err)
		return shfi_refuse(err, "modify_qp %#x: no link to QP %#x: %s",
				   qpn, dest_qp, strerror(err));
	if (route->dest_qp == SHFI_NOWHERE)
		shfi_info(
			"modify_qp %#x: dlid %u%s and dest_qp_num %#x lead nowhere, so sends will fail",
			qpn, address->dlid, address->global ? ", dgid" : "",
			dest_qp);
	return 0;
}

int shfi_open_route_to_srq(struct shfi_qp *qp,
			   const struct shfi_address *address,
			   struct shfi_route *route)
{
	/* Another host steers each request to its SRQ by itself. */
	if (address->reach == SHFI_REACHES_HOST)
		return route->dest_qp ? 0 : EHOSTUNREACH;
	return shfi_links_open_route(
		qp->endpoint, 0,
		shfi_wanted_lane(qp->qp_num, route->dest_qp, address->sl),
		route);
}

void shfi_close_route(const struct shfi_route *route)
{
	if (!route->channel)
		return;
	shfi_lock(&route->channel->lock);
	route->channel->ops->put_route(route->channel, route);
	shfi_channel_unlock(route->channel);
	free(route->flow);
}

struct shfi_channel *
shfi_lock_datagram_route(const struct shfi_qp *qp,
			 const struct shfi_address *address, uint32_t dest_qp)
{
	struct shfi_roce *roce = qp->endpoint->roce;
	struct shfi_channel *channel;

	if (dest_qp && address->reach != SHFI_REACHES_HOST)
		return shfi_links_lock_lane(
			qp->endpoint,
			shfi_wanted_lane(qp->qp_num, dest_qp, address->sl),
			dest_qp);
	if (!roce || (!dest_qp && address->reach != SHFI_REACHES_GROUP))
		return NULL;
	shfi_roce_prepare_datagram(roce, dest_qp ?: SHFI_MULTICAST_QPN);
	channel = shfi_roce_lane_for(roce, qp->qp_num);
	shfi_lock(&channel->lock);
	return channel;
}

struct shfi_channel *
shfi_trylock_datagram_route(const struct shfi_qp *qp,
			    const struct shfi_address *address,
			    uint32_t dest_qp)
{
	if (unlikely(address->reach != SHFI_REACHES_PORT))
		return NULL;
	return shfi_links_lock_known_lane(qp->endpoint->links,
					  shfi_wanted_lane(qp->qp_num, dest_qp,
							   address->sl),
					  dest_qp, false);
}

int shfi_route_group(struct shfi_qp *qp, const uint8_t *gid, bool wanted)
{
	struct shfi_roce *roce = qp->endpoint->roce;

	if (roce && !wanted)
		shfi_roce_unsubscribe(roce, gid, qp->qp_num);
	return roce && wanted ? shfi_roce_subscribe(roce, gid, qp->qp_num) : 0;
}
