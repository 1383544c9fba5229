/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A small subnet, and MADs and changes that mostly make sense in it. */
#ifndef SHFI_TESTS_FUZZ_MADS_H
#define SHFI_TESTS_FUZZ_MADS_H

#include "../../fabric/subnet/management.h"
#include "fuzz.h"

/* It has every kind of line, and a loop of switches. */
extern const char sample_topology[];

/* For a MAD that @port sends. */
void make_mad(struct shfi_mad_address *address, void *mad, uint32_t port,
	      struct input *input);
void make_port_change(struct shfi_port_change *change, struct input *input);

#endif
