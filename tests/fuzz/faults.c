// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The text of --fault. */
#include "fuzz.h"
#include <common/fault_spec.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size),
	     complaint[SHFI_COMPLAINT_SIZE] = "";
	struct shfi_fault_spec spec;

	if (shfi_parse_faults(text, &spec, complaint)) {
		for (enum shfi_packet_fault kind = 0; kind < SHFI_PACKET_FAULTS;
		     kind++)
			assert_true(spec.chances[kind] <= 1ULL << 32);
		assert_true(spec.delay <= 10000000000);
		assert_true(!spec.requests[SHFI_FAIL_REQUEST] || spec.status);
	} else {
		assert_true(*complaint);
	}
	free(text);
	return 0;
}
