/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Sending: packets gather into a burst, which leaves in one system call. */
#ifndef SHFI_ROCE_TX_SOCKET_H
#define SHFI_ROCE_TX_SOCKET_H

#include "../carrier/carrier.h"
#include "burst.h"

struct shfi_outlet {
	int fd;
	uint16_t port;
	bool bursts; /* else each packet leaves alone */
	/* What the socket had no room for. */
	uint8_t held_count;
	STAILQ_HEAD(, shfi_burst) held;
};

struct shfi_sender {
	struct shfi_wire *wire; /* for its counters */
	bool segments; /* else each packet leaves alone */
	bool choked; /* some outlet has begun to hold bursts */
	struct shfi_outlet *outlet; /* of the burst, or NULL if that is empty */
	struct shfi_burst burst;
};

/* Takes over @fd. */
void shfi_outlet_init(struct shfi_outlet *outlet, int fd, uint16_t port,
		      bool bursts);
void shfi_outlet_close(struct shfi_sender *sender, struct shfi_outlet *outlet);
/* Offers what is held to the socket again. Returns true if none is left. */
bool shfi_outlet_retry(struct shfi_sender *sender, struct shfi_outlet *outlet);

void shfi_sender_init(struct shfi_sender *sender, struct shfi_wire *wire);
/* Returns false if its payload cannot be read. */
bool shfi_sender_add(struct shfi_sender *sender, struct shfi_outlet *outlet,
		     const struct shfi_ip_route *route,
		     const struct shfi_outbound *outbound);
void shfi_sender_flush(struct shfi_sender *sender);

#endif
