/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Unreliable datagrams. The link decides where each goes, and when it is sent. */
#ifndef SHFI_TRANSPORT_UD_H
#define SHFI_TRANSPORT_UD_H

#include <rdma/softhfi-ip.h>

#include "qp.h"

/* On RoCE, a completion has this for its service level, as from adapters. */
static inline uint8_t shfi_network_type(const uint8_t *gid)
{
	return shfi_gid_is_ipv4(gid) ? 2 : 1;
}

/* The oldest request, if it is ready to go. One with a local error is failed. */
struct shfi_send_wqe *shfi_ud_next(struct shfi_qp *qp);

void shfi_ud_build(const struct shfi_qp *qp, const struct shfi_send_wqe *wqe,
		   uint32_t dest_qp, struct shfi_message *message);

/* The oldest request has left, or been dropped, or could not be read. */
void shfi_ud_finish(struct shfi_qp *qp, bool fault);

/* The size that a global datagram would have on a wire, from its BTH on. */
uint32_t shfi_ud_wire_size(const struct shfi_packet *packet);
/* The GRH of one between InfiniBand ports. */
void shfi_ud_grh(const struct shfi_subnet *subnet,
		 const struct shfi_packet *packet, struct ibv_grh *grh);
/* Returns false if the datagram was dropped. Only a global one needs @grh. */
bool shfi_ud_receive(struct shfi_qp *qp, struct shfi_wire *wire,
		     const struct shfi_packet *packet,
		     const struct ibv_grh *grh);

#endif
