/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The UDP sockets of the RoCE devices of one network namespace. Port 4791 is a SO_REUSEPORT group
 * of receive sockets. The first is the back end's own, for QP1. Each endpoint borrows another, and
 * a BPF filter steers packets to it by QP number.
 */
#ifndef SHFI_FABRIC_UDP_H
#define SHFI_FABRIC_UDP_H

#include <rdma/softhfi-capture.h>
#include <rdma/softhfi-icrc.h>

#include "fabric.h"

#define SHFI_MAD_OFFSET (SHFI_BTH_SIZE + SHFI_DETH_SIZE)
#define SHFI_MAD_PACKET_SIZE (SHFI_MAD_OFFSET + SHFI_MAD_SIZE + SHFI_ICRC_SIZE)

struct shfi_rx_socket {
	struct shfi_socket *socket;
	bool lent;
	bool was_with_process; /* which may have kept it */
};

struct shfi_fabric_udp {
	int family; /* AF_INET6 serves IPv4 too */
	/*
	 * Whether several users may hold receive sockets at once. Any holder can replace the
	 * group's filter, and so steer the others' packets to itself.
	 */
	bool users_share;
	__u32 user;
	__u32 rx_socket_count;
	struct shfi_rx_socket rx_sockets[SHFI_MAX_STEERED_BLOCKS + 1];

	struct shfi_socket *mad_tx_socket;
	__u16 mad_port;
	__u32 mad_psn;
	struct shfi_icrc_memo memo;

	__u32 next_address;
	struct shfi_ip_address addresses[SHFI_MAX_ADDRESSES];
	/* The device that has each of @addresses. */
	struct shfi_fabric_device *devices[SHFI_MAX_ADDRESSES];
};

/* A MAD, with the IP route that it takes. */
struct shfi_mad {
	struct shfi_ip_route route;
	__u16 slid, dlid; /* on InfiniBand, for a capture */
	_Alignas(8) __u8 data[SHFI_MAD_SIZE];
};

/* A MAD as a capture records it: the whole packet, from BTH to ICRC. */
struct shfi_captured_mad {
	struct shfi_record record;
	__u8 packet[SHFI_MAD_PACKET_SIZE];
};

/* udp.c */

/* Opens QP1's sockets, which makes a new fabric a RoCE one. -EADDRINUSE if the port is taken. */
int shfi_udp_open(struct shfi_fabric *fabric, bool users_share);
/* The same with the receive sockets of an earlier service, in order. It takes them over. */
int shfi_udp_reopen(struct shfi_fabric *fabric, int family,
		    struct shfi_socket *const *sockets, __u32 count);
void shfi_udp_close(struct shfi_fabric *fabric);
/* Handles SHFI_OPEN_RX_SOCKET, SHFI_OPEN_TX_SOCKET and SHFI_OPEN_GROUP. */
int shfi_udp_lend(struct shfi_fabric_endpoint *endpoint,
		  struct shfi_call *call);
void shfi_udp_take_back(struct shfi_fabric_endpoint *endpoint);

/* steering.c */

/* Rebuilds the filter. Call whenever a block of QP numbers changes its owner. */
int shfi_udp_steer(struct shfi_fabric *fabric);

/* udp_mad.c */

/* Fills in @captured for @mad, except for the timestamp, which is left to the caller. */
void shfi_mad_describe(struct shfi_captured_mad *captured,
		       const struct shfi_fabric_device *device,
		       const struct shfi_mad *mad, bool was_received);

/* Sends @mad to another host. The source port in its route is ignored. */
int shfi_udp_send_mad(struct shfi_fabric *fabric, const struct shfi_mad *mad);
/*
 * Takes one datagram from QP1's receive socket, or returns -EAGAIN. *@device is set to the device
 * that it arrived at, or to NULL if the datagram was dropped.
 */
int shfi_udp_receive_mad(struct shfi_fabric *fabric, struct shfi_mad *mad,
			 struct shfi_fabric_device **device);

#endif
