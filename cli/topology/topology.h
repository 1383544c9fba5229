/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The subnets that "softhfi topology" prints. These functions exit on failure. */
#ifndef SHFI_CLI_TOPOLOGY_TOPOLOGY_H
#define SHFI_CLI_TOPOLOGY_TOPOLOGY_H

#include "../../fabric/subnet/subnet.h"
#include "../cli.h"

/* file.c */
struct shfi_subnet *shfi_load_topology(const char *path);

/* fat_tree.c. @radix is the number of ports that each switch has, and is even. */
struct shfi_subnet *shfi_make_fat_tree(unsigned int hosts, unsigned int radix);

#endif
