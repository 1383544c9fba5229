/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What libFuzzer calls. */
#ifndef SHFI_TESTS_FUZZ_FUZZ_H
#define SHFI_TESTS_FUZZ_FUZZ_H

#include "../trust/input.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* tests/in-own-network has the first. The second is for another host to pose at. */
#define OWN_ADDRESS "198.51.100.1"
#define PEER_ADDRESS "198.51.100.2"

#endif
