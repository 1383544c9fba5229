/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The probe is a verbs program that the doctor runs: softhfi-probe DEVICE */
#ifndef SHFI_CLI_DOCTOR_PROBE_H
#define SHFI_CLI_DOCTOR_PROBE_H

#define SHFI_PROBE_NAME "softhfi-probe"
#define SHFI_PROBE_SECONDS 20

/* Each of its two processes registers this much. */
#define SHFI_PROBE_BYTES (32 << 10)
#define SHFI_PROBE_LOCKED_MEMORY (2 * SHFI_PROBE_BYTES)

/* Its exit status when libibverbs does not list the device. */
#define SHFI_PROBE_NO_DEVICE 3

#endif
