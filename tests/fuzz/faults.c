// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The text of --fault, --check and --worst-case. */
#include "fuzz.h"
#include <common/fault_spec.h>
#include <common/misuse.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size),
	     complaint[SHFI_COMPLAINT_SIZE] = "";
	struct shfi_worst_case setting;
	struct shfi_fault_spec spec;

	if (shfi_parse_faults(text, &spec, complaint)) {
		for (enum shfi_packet_fault kind = 0; kind < SHFI_PACKET_FAULTS;
		     kind++)
			assert_true(spec.chances[kind] <= 1ULL << 32);
		assert_true(spec.delay <= 10000000000);
		for (unsigned int i = 0; i < spec.counted_count; i++)
			assert_true(spec.counted[i].number &&
				    spec.counted[i].outcome &&
				    spec.counted[i].call < SHFI_CALLS);
	} else {
		assert_true(*complaint);
	}
	*complaint = '\0';
	if (shfi_parse_worst_case(text, &setting, complaint))
		assert_false(setting.kinds & ~SHFI_EVERY_MISUSE);
	else
		assert_true(*complaint);
	*complaint = '\0';
	assert_true(shfi_parse_checks(text, &setting.kinds, complaint) ||
		    *complaint);
	free(text);
	return 0;
}
