/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* An endpoint with no provider: it takes a link from the back end, and writes what it likes. */
#ifndef SHFI_TESTS_TRUST_INTRUDER_H
#define SHFI_TESTS_TRUST_INTRUDER_H

#include "../../providers/softhfi/shm/entry.h"
#include "forger.h"
#include <common/command.h>

#define STRANGER 4242

struct intruder {
	struct end end; /* for a context, a PD and a CQ */
	uint32_t endpoint, qp_handle, qpn;
	int notice, bell;
	struct shfi_link_memory *memory;
	struct shfi_ring *out, *in;
	uint32_t position;
	struct shfi_credit credit;
	struct forger forger;
	unsigned long packets_heard;
};

/* With its end open. Makes a new endpoint, and a number for a victim to connect to. */
void arrive(struct intruder *intruder);
/* Once the victim has connected. */
void break_in(struct intruder *intruder, const struct target *target);
void leave(struct intruder *intruder);

/* Sends a packet, reads some, or spoils some of the link's memory. */
void misbehave(struct intruder *intruder, struct input *input);
void send_entry(struct intruder *intruder, const struct shfi_header *packet,
		struct input *input);
void ring(struct intruder *intruder);
/* Takes up to @most packets, none of which may hold a secret. */
void listen_in(struct intruder *intruder, unsigned int most);

#endif
