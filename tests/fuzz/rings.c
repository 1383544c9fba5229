// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A link's memory, against the whole provider. Each input has a new link. */
#include "../trust/intruder.h"
#include "fuzz.h"

static struct victim victim;
static struct intruder intruder;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	open_victim(&victim, NULL);
	open_end(&intruder.end, NULL);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };

	arrive(&intruder);
	expose(&victim, intruder.qpn);
	break_in(&intruder, &victim.target);
	/* A request makes the lane hot, so that polling serves it and no thread has to wake. */
	go_about_business(&victim, &(struct input){ (uint8_t[]){ 3, 3 }, 2 });
	while (input.left) {
		misbehave(&intruder, &input);
		go_about_business(&victim, &input);
	}
	listen_in(&intruder, SHFI_RING_ENTRIES);
	leave(&intruder);
	check_secrets(&victim);
	return 0;
}
