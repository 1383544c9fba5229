/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Receiving: takes datagrams from a socket, and gives the packets that are sound. */
#ifndef SHFI_ROCE_RX_SOCKET_H
#define SHFI_ROCE_RX_SOCKET_H

#include <rdma/softhfi-icrc.h>
#include <rdma/softhfi-udp.h>

#include "../transport/wire.h"

#define SHFI_DATAGRAMS_AT_ONCE 8
/* The kernel merges packets up to this. */
#define SHFI_DATAGRAM_ROOM 65536

struct shfi_inbound {
	struct shfi_ip_route route;
	uint16_t id; /* of its IPv4 header */
	uint16_t size;
	struct shfi_packet packet;
};

struct shfi_receiver {
	struct shfi_wire *wire; /* for its counters */
	void (*deliver)(struct shfi_receiver *receiver);
	struct shfi_inbound current;
	uint64_t charge; /* about what all that has come took of the socket's buffer */
	bool streaming; /* the last look found something */
	struct shfi_icrc_memo memo;
	struct shfi_udp_control labels[SHFI_DATAGRAMS_AT_ONCE];
	uint8_t buffers[SHFI_DATAGRAMS_AT_ONCE][SHFI_DATAGRAM_ROOM];
};

/* Makes one system call. Returns false if there was nothing. */
bool shfi_receiver_run(struct shfi_receiver *receiver, int fd);

#endif
