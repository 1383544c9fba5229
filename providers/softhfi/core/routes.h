/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Finds the channel that leads to an address: shared memory within the host, and RoCE beyond it.
 * This is the only place that chooses between them. Most of these can block.
 */
#ifndef SHFI_CORE_ROUTES_H
#define SHFI_CORE_ROUTES_H

#include "../transport/ud.h"

/* No QP has this number, so whatever is sent to it is refused. */
#define SHFI_NOWHERE 0

/* These two finish an address that has the fields of its address vector. They do not block. */
static inline void shfi_aim_in_subnet(struct shfi_address *address)
{
	address->reach = address->dlid >= SHFI_FIRST_MULTICAST_LID &&
					 address->global &&
					 address->route.dgid[0] == 0xff ?
				 SHFI_REACHES_GROUP :
				 SHFI_REACHES_PORT;
}

static inline void shfi_aim_by_ip(struct shfi_address *address,
				  const struct shfi_path_resp *path)
{
	address->route.source = path->source;
	address->dlid = 0;
	/* It is only the interface's speed, as the connection manager has read that. */
	address->rate = 0;
	address->sl = shfi_network_type(address->route.dgid);
	if (shfi_gid_is_multicast(address->route.dgid))
		address->reach = SHFI_REACHES_GROUP;
	else
		address->reach = path->is_local ? SHFI_REACHES_PORT :
						  SHFI_REACHES_HOST;
}

/* For a connected QP, and a @route that has its @dest_qp. That may become SHFI_NOWHERE. Returns an errno. */
int shfi_open_route(struct shfi_qp *qp, const struct shfi_address *address,
		    enum ibv_mtu path_mtu, struct shfi_route *route);
/* For an XRC initiator, to the SRQ in @route->dest_qp. It opens none if the QP's own route will do. */
int shfi_open_route_to_srq(struct shfi_qp *qp,
			   const struct shfi_address *address,
			   struct shfi_route *route);
/* For a route that no QP has taken. It may be one that was never opened. */
void shfi_close_route(const struct shfi_route *route);

/* Returns the channel for one datagram, locked; or NULL. A @dest_qp of zero stands for other hosts. */
struct shfi_channel *
shfi_lock_datagram_route(const struct shfi_qp *qp,
			 const struct shfi_address *address, uint32_t dest_qp);

/* The same for a lane that is known and free. It cannot block. */
struct shfi_channel *
shfi_trylock_datagram_route(const struct shfi_qp *qp,
			    const struct shfi_address *address,
			    uint32_t dest_qp);

/* Has the datagrams that other hosts send to a group come to @qp, or no longer. Returns an errno. */
int shfi_route_group(struct shfi_qp *qp, const uint8_t *gid, bool wanted);

#endif
