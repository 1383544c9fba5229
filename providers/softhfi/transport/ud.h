/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Unreliable datagrams. core/ud_send.c finds the channel for each. */
#ifndef SHFI_TRANSPORT_UD_H
#define SHFI_TRANSPORT_UD_H

#include <rdma/softhfi-ip.h>

#include "qp.h"

#define SHFI_NETWORK_IPV6 1
#define SHFI_NETWORK_IPV4 2

/* On RoCE, a completion has this for its service level, as from adapters. */
static inline uint8_t shfi_network_type(const uint8_t *gid)
{
	return shfi_gid_is_ipv4(gid) ? SHFI_NETWORK_IPV4 : SHFI_NETWORK_IPV6;
}

/* The oldest request, if it may go now. One with a local error is failed, and one that is paced deferred. */
struct shfi_send_wqe *shfi_ud_next(struct shfi_qp *qp);

/* Sends one copy of that request, with the lock of @channel held outside the QP's own. */
enum shfi_send_result shfi_ud_send(struct shfi_qp *qp,
				   struct shfi_channel *channel,
				   const struct shfi_send_wqe *wqe,
				   uint32_t dest_qp);

/* The oldest request has left, or has been dropped, or could not be read. */
void shfi_ud_finish(struct shfi_qp *qp, bool fault);

/* The GRH of a global datagram that has come with none, as between the ports of one host. */
void shfi_ud_make_grh(const struct shfi_channel *channel,
		      const struct shfi_header *header, struct ibv_grh *grh);

/* Takes the QP's lock. Returns false if the datagram was dropped. Only a global one needs @grh. */
bool shfi_ud_receive(struct shfi_qp *qp, struct shfi_channel *channel,
		     const struct shfi_packet *packet,
		     const struct ibv_grh *grh);

#endif
