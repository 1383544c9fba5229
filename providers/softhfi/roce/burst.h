/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What leaves in one system call. */
#ifndef SHFI_ROCE_BURST_H
#define SHFI_ROCE_BURST_H

#include <rdma/softhfi-ip.h>
#include <stdint.h>
#include <sys/queue.h>

/* What one UDP datagram holds, with room to spare for its headers. */
#define SHFI_BURST_SIZE 65280
/* Linux 6.1 takes no more. */
#define SHFI_MOST_SEGMENTS 64U

/* Packets of one size, but for the last, which may be shorter. */
struct shfi_burst {
	STAILQ_ENTRY(shfi_burst) entry;
	struct shfi_ip_route route;
	uint16_t segment, packets;
	uint32_t size;
	uint8_t data[SHFI_BURST_SIZE]; /* one that is held has only @size */
};

#endif
