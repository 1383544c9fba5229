/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* An endpoint's links: how it gets them from the back end, finds the right one, and gives them up. */
#ifndef SHFI_SHM_LINKS_H
#define SHFI_SHM_LINKS_H

#include "../tid/liveness.h"
#include "../transport/channel.h"

/* The endpoint's mutex guards changes. All the functions here take it as they need it. */
struct shfi_links {
	struct shfi_liveness liveness;
	unsigned int count;
	struct shfi_link *links[SHFI_OWN_LANES / SHFI_LANES];
	/* The link that is known to lead to each block of QP numbers. Sequentially consistent. */
	struct shfi_link *_Atomic by_block[SHFI_QPN_BLOCKS];
};

/* Service level 0 is spread over all the lanes, so that threads seldom meet at a lock. */
static inline unsigned int shfi_wanted_lane(uint32_t qpn, uint32_t dest_qp,
					    unsigned int sl)
{
	return (sl ?: MIN(qpn, dest_qp)) % SHFI_LANES;
}

/* Takes the links that the back end has for us. */
void shfi_links_accept(struct shfi_endpoint *endpoint);

/*
 * Opens a route to the endpoint that owns @route->dest_qp, by the @wanted lane. If the QP @qpn
 * is to be connected to that one, the two ends agree on a lane; otherwise @qpn is zero. Returns
 * an errno, which is EHOSTUNREACH if nobody has that number.
 */
int shfi_links_open_route(struct shfi_endpoint *endpoint, uint32_t qpn,
			  unsigned int wanted, struct shfi_route *route);

/* For one datagram: returns the @wanted lane to @dest_qp, open and locked, or NULL. */
struct shfi_channel *shfi_links_lock_lane(struct shfi_endpoint *endpoint,
					  unsigned int wanted,
					  uint32_t dest_qp);

/* Its first step, which makes no link. Unless it @waits, it returns NULL for a lane that is busy. */
struct shfi_channel *shfi_links_lock_known_lane(struct shfi_links *links,
						unsigned int wanted,
						uint32_t dest_qp, bool waits);

/* Closes the links whose peers have broken the protocol. */
void shfi_links_close_halted(struct shfi_endpoint *endpoint);

/* Tells the peers that the endpoint ends. */
void shfi_links_hang_up(struct shfi_links *links);
/* Frees them, and touches nothing that other processes see. */
void shfi_links_forget(struct shfi_links *links);

#endif
