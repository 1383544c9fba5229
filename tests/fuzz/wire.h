/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Another host, which sends RoCE packets that have the right ICRC. */
#ifndef SHFI_TESTS_FUZZ_WIRE_H
#define SHFI_TESTS_FUZZ_WIRE_H

#include <rdma/softhfi-icrc.h>

#include "fuzz.h"

void open_wire(void);
/* Its last four bytes are overwritten. */
void send_sealed(uint8_t *packet, size_t size, struct input *input);

#endif
