/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * How "softhfi fault" reaches a running process, on either back end. While a process has a device
 * open it keeps this page in a memfd, which the command opens through /proc. So only those who may
 * inspect the process can inject faults into it.
 */
#ifndef SHFI_COMMON_FAULT_PAGE_H
#define SHFI_COMMON_FAULT_PAGE_H

#include <rdma/softhfi-abi.h>
#include <stdatomic.h>

#include "fault_spec.h"

#define SHFI_FAULT_PAGE_NAME "softhfi-faults"

/* A bit for each block of QP numbers. */
struct shfi_block_set {
	_Atomic uint64_t words[SHFI_QPN_BLOCKS / 64];
};

/* The atomic fields are sequentially consistent. */
struct shfi_fault_page {
	/* The process writes these. */
	uint32_t abi_version;
	struct shfi_block_set own;

	/* The command writes these, and steps a count last. */
	_Atomic uint32_t text_changes, changes;
	struct shfi_block_set cut; /* no packet is sent to these */
	char text[SHFI_FAULT_TEXT_SIZE];

	char fabric[4096]; /* the directory that the process has chosen, if any */
};

#endif
