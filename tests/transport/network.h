/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Two QPs and a simulated link between them, in one thread and in simulated time. */
#ifndef SHFI_TESTS_TRANSPORT_NETWORK_H
#define SHFI_TESTS_TRANSPORT_NETWORK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "../../providers/softhfi/transport/flow.h"
#include <common/clock.h>

/* It needs the headers above. */
#include <cmocka.h>

#define DEPTH 16
#define MEMORY_SIZE (1 << 20)
#define KEY \
	(SHFI_KEY_SCRAMBLER << SHFI_KEY_TAG_BITS) /* the second of the table */

struct node {
	struct shfi_qp qp;
	struct shfi_channel channel;
	struct shfi_flow flow;
	struct shfi_congestion congestion;
	struct shfi_peer_buffer buffer;
	uint32_t other_traffic; /* what other QPs would have in the window */
	struct shfi_qp_status status;
	struct shfi_completion_queue send_cq, recv_cq;
	struct network *network;
	struct node *peer;
	bool owes_receipt; /* for the request packets up to @last_psn */
	uint32_t last_psn;
	unsigned int packets_sent;
	uint8_t *memory; /* registered as KEY, from address zero */
};

struct network {
	/* Chances in a thousand. */
	unsigned int loss, repetition, reordering, congestion;
	unsigned int mtus_per_packet;
	bool has_flows; /* as on RoCE */
	uint64_t seed;
	uint64_t now;
	struct node nodes[2];
	struct flight *flights;
};

/* Below @bound. */
uint32_t draw(struct network *network, uint32_t bound);

/* With the chances and the seed already set. Leaves both QPs in RTS. */
void network_open(struct network *network, unsigned int mtu_shift,
		  uint32_t psn);
void network_close(struct network *network);

/* Lets one thing happen. Returns false if nothing ever will. */
bool network_step(struct network *network);

struct shfi_send_wqe *queue_request(struct node *node,
				    enum ibv_wr_opcode opcode, uint64_t address,
				    uint32_t length);
void queue_receive(struct node *node, uint64_t address, uint32_t length);

#endif
