/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Reads UDP datagrams, each of which may hold many packets, and gives the packets that are sound. */
#ifndef SHFI_ROCE_RX_SOCKET_H
#define SHFI_ROCE_RX_SOCKET_H

#include <rdma/softhfi-icrc.h>
#include <rdma/softhfi-udp.h>

#include "../transport/channel.h"

#define SHFI_DATAGRAMS_AT_ONCE 8
/* The kernel merges packets up to this. */
#define SHFI_DATAGRAM_ROOM 65536

/* It starts zeroed, but for @channel. */
struct shfi_rx_socket {
	struct shfi_channel *channel; /* for its counters */
	uint64_t charge; /* about what all that has ever come took of the socket's buffer */

	/* The packet at hand, while @has_packet. */
	bool has_packet;
	struct shfi_packet packet;
	struct shfi_ip_route route;
	uint16_t id; /* of its IPv4 header */
	uint16_t size;

	/* Where the next packet is, among the @count datagrams that were last read. */
	int count, index;
	uint32_t at, segment;

	struct shfi_icrc_memo memo;
	struct mmsghdr messages[SHFI_DATAGRAMS_AT_ONCE];
	struct iovec rooms[SHFI_DATAGRAMS_AT_ONCE];
	struct shfi_udp_control controls[SHFI_DATAGRAMS_AT_ONCE];
	uint8_t buffers[SHFI_DATAGRAMS_AT_ONCE][SHFI_DATAGRAM_ROOM];
};

/* Makes one system call, once all that was read before has been taken. False if there was nothing. */
bool shfi_rx_socket_read(struct shfi_rx_socket *rx, int fd);
/* Moves on to the next sound packet, and counts the others. Returns @rx->has_packet. */
bool shfi_rx_socket_next(struct shfi_rx_socket *rx);

#endif
