/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * How "softhfi fault" reaches a running process, on either back end. While a process has a device
 * open it keeps this page in a memfd, which the command opens through /proc. So only those who may
 * inspect the process can inject faults into it.
 */
#ifndef SHFI_COMMON_FAULT_PAGE_H
#define SHFI_COMMON_FAULT_PAGE_H

#include <rdma/softhfi-abi.h>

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

/* The kernel's QPs have this file instead, which takes the structure below, and gives its text. */
#define SHFI_KERNEL_FAULTS_PATH "/sys/kernel/debug/softhfi_kverbs/faults"

struct shfi_kernel_faults {
	uint32_t abi_version;
	struct shfi_fault_spec spec;
	char text[SHFI_FAULT_TEXT_SIZE];
};

/* A fatal event would reach the device's processes too. The other calls never come to softhfi_kverbs. */
static inline bool shfi_suits_kernel(const struct shfi_counted_fault *fault)
{
	if (fault->call == SHFI_SEND_REQUEST)
		return fault->outcome <= IBV_WC_GENERAL_ERR ||
		       fault->outcome == SHFI_WC_BREAKS_QP;
	return fault->call == SHFI_CALL_REG_MR ||
	       fault->call == SHFI_CALL_CREATE_SRQ ||
	       fault->call == SHFI_CALL_CREATE_QP ||
	       fault->call == SHFI_CALL_MODIFY_QP;
}

#endif
