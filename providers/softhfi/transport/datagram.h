/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Unreliable datagrams. The link decides where each goes, and when it is sent. */
#ifndef SHFI_TRANSPORT_DATAGRAM_H
#define SHFI_TRANSPORT_DATAGRAM_H

#include "transport.h"

/* The oldest request, if it is ready to go. One with a local error is failed. */
struct shfi_send_wqe *shfi_datagram_next(struct shfi_transport *tr);

void shfi_datagram_build(const struct shfi_transport *tr,
			 const struct shfi_send_wqe *wqe, uint32_t dest_qp,
			 struct shfi_message *message);

/* The oldest request has left, or been dropped, or could not be read. */
void shfi_datagram_finish(struct shfi_transport *tr, bool fault);

/* Returns false if the datagram was dropped. */
bool shfi_datagram_receive(struct shfi_transport *tr,
			   const struct shfi_packet *packet);

#endif
