/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The steps of a thread that drives an endpoint's channels. */
#ifndef SHFI_CORE_WORK_H
#define SHFI_CORE_WORK_H

#include "../transport/channel.h"

/* A channel that has no traffic for between one and two of these is no longer polled. */
#define SHFI_COOLING_TIME (50 * SHFI_MS)

void shfi_run_timers(struct shfi_poll_set *set, uint64_t now);
/*
 * Services a channel if it has work, and returns true if it had. It adds the channel to
 * *@served if that work was for a one-sided request.
 */
bool shfi_work_on(struct shfi_channel *channel, bool may_pause,
		  uint64_t *served);
/* The same, but returns true only if there may be more. */
bool shfi_leaves_work(struct shfi_channel *channel, uint64_t *served);
/* Arms the hot channels that are @among those, of which some are @leased. Returns true if work is left. */
bool shfi_arm_channels(struct shfi_poll_set *set, uint64_t among,
		       uint64_t leased);
/* Once in each SHFI_COOLING_TIME. */
void shfi_cool_idle_channels(struct shfi_poll_set *set);

#endif
