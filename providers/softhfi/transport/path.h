/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Paths between the ports of one host: where a QP's packets go, which it takes, and
 * how it migrates. On RoCE there is one path, and it is always good.
 */
#ifndef SHFI_TRANSPORT_PATH_H
#define SHFI_TRANSPORT_PATH_H

#include <rdma/softhfi-ip.h>
#include <rdma/softhfi-subnet.h>

#include "channel.h"

/* A path as the application describes it. */
struct shfi_path_attr {
	struct shfi_address address;
	uint8_t port; /* from 1 */
	uint8_t pkey_index;
};

/* In IP's traffic class. */
#define SHFI_ECN_MASK 3
#define SHFI_ECN_CAPABLE 2
#define SHFI_ECN_CONGESTED 3

/* A path word that no packet has. */
#define SHFI_NO_PATH UINT64_MAX

/*
 * Does the switches' work. The path is barred if they would drop its packets or, with @is_reliable,
 * the answers to those.
 */
union shfi_path shfi_path_find(const struct shfi_endpoint *endpoint,
			       const struct shfi_path_attr *attr,
			       bool is_reliable, struct shfi_link_mtus *mtus);

/* The counter for a packet that is sent on a barred path. */
static inline enum shfi_counter shfi_path_obstacle(union shfi_path path)
{
	return path.flags & SHFI_PATH_KEYLESS ? SHFI_COUNT_TX_BAD_PKEY :
						SHFI_COUNT_TX_NO_PATH;
}

static inline uint16_t shfi_path_pkey(const struct shfi_subnet *subnet,
				      union shfi_path path)
{
	return subnet->ports[path.source].pkeys[path.pkey_index];
}

static inline uint32_t shfi_path_slid(const struct shfi_subnet *subnet,
				      union shfi_path path)
{
	return subnet->ports[path.source].lid | path.source_bits;
}

/* What stands in a GRH for the port, with @bits. */
void shfi_path_gid(const struct shfi_subnet *subnet, uint16_t port,
		   uint8_t bits, uint8_t gid[SHFI_GID_SIZE]);

/* The IP header that a GRH stands for on RoCE. Returns false if its source GID has been removed. */
bool shfi_path_ip_route(const struct shfi_network *network,
			const struct shfi_global_route *global,
			struct shfi_ip_route *route);

/* After a change to the QP's attributes, or to the subnet. */
void shfi_path_refresh(struct shfi_qp *qp);

/*
 * Whether the QP takes a packet that came by @path. If not, that is counted on @channel. There
 * is no need to ask about the path that is in the QP's @admitted.
 */
bool shfi_path_admit(struct shfi_qp *qp, struct shfi_channel *channel,
		     union shfi_path path);
/* The same for a connected QP, which also reacts to congestion, and may ask for an ACK in @header. */
bool shfi_path_admit_connected(struct shfi_qp *qp, struct shfi_header *header);

/* Makes the alternate path the primary one. */
void shfi_path_migrate(struct shfi_qp *qp);

#endif
