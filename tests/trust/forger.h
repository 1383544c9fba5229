/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Makes packets for a victim that are right, or nearly: garbage alone would get nowhere. */
#ifndef SHFI_TESTS_TRUST_FORGER_H
#define SHFI_TESTS_TRUST_FORGER_H

#include "../../providers/softhfi/transport/packet.h"
#include "victim.h"

struct forger {
	struct target target;
	uint32_t qpn; /* its own */
	/* The next, if the victim has taken all so far. */
	uint32_t psns[SERVICES], response_psn;
};

void begin_forging(struct forger *forger, const struct target *target,
		   uint32_t qpn);
/* All but the payload, which is to be of no more than @most bytes. */
struct shfi_header forge(struct forger *forger, struct input *input,
			 uint32_t most);

#endif
