/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A umad node's tray: memory in which the driver posts MADs that await a response, and in which the
 * service answers those that the fabric can answer at once. The service then wakes the application
 * itself, by a token in the node's socket. A subnet manager has few MADs on their way, so its pace is
 * that of the round trip, and this takes the driver's thread and most system calls out of that.
 */
#ifndef SHFI_EMBEDDED_TRAY_H
#define SHFI_EMBEDDED_TRAY_H

#include <stdatomic.h>

#include "protocol.h"
#include <common/compiler.h>

#define SHFI_TRAY_SLOTS 32

/* One word, so that a response is either in the tray before that is closed, or comes as a notice. */
union shfi_tray_progress {
	struct {
		uint32_t served;
		uint16_t tokens; /* one for each step that has brought responses */
		uint16_t is_closed; /* by the driver, for good */
	};
	uint64_t word;
};

/* The counts run freely. */
struct shfi_tray {
	_Atomic uint32_t posted;
	/* Nonzero while the service is bound to look at @posted again, and so needs no request. */
	_Atomic uint32_t is_watched;
	_Atomic uint32_t is_accepted; /* by the service */
	_Atomic uint64_t progress;
	/* A response takes its request's place. Without one, the agent is zero. */
	SHFI_APART struct shfi_mad_message slots[SHFI_TRAY_SLOTS];
};

#endif
