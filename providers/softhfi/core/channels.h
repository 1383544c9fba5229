/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The life of an endpoint, and what is done to all its channels at once. */
#ifndef SHFI_CORE_CHANNELS_H
#define SHFI_CORE_CHANNELS_H

#include "../transport/xrc.h"

/* endpoint.c */

/* On zeroed memory. Returns an errno. */
int shfi_endpoint_open(struct shfi_endpoint *endpoint, int cmd_fd);
/* Tells the peers and the back end, and then does shfi_endpoint_forget(). */
void shfi_endpoint_close(struct shfi_endpoint *endpoint);
/* Lets go of this process's share, and touches nothing that other processes see. */
void shfi_endpoint_forget(struct shfi_endpoint *endpoint);

/* channels.c */

/* The steps of those two that concern the channels. */
void shfi_endpoint_hang_up(struct shfi_endpoint *endpoint);
void shfi_endpoint_free_channels(struct shfi_endpoint *endpoint);
/* Before the process ends, as packets that were reported as sent may be queued. It waits for no lock for long. */
void shfi_endpoint_send_what_waits(struct shfi_endpoint *endpoint);

/* Gives @qpn a slot in the QP table. Returns an errno. */
int shfi_endpoint_add_qp(struct shfi_endpoint *endpoint, uint32_t qpn);
void shfi_endpoint_for_each_qp(struct shfi_endpoint *endpoint,
			       void (*action)(struct shfi_qp *qp));

/*
 * Waits for every packet that is being sent or received at this moment, and revokes the TID
 * entries of keys that have been withdrawn.
 */
void shfi_endpoint_quiesce(struct shfi_endpoint *endpoint);
/*
 * The same, with no mutex, and for the TID entries of @qp_num too. Returns false if it had to leave
 * out a channel, whose lock it could not have within @timeout.
 */
bool shfi_endpoint_revoke(struct shfi_endpoint *endpoint, uint32_t qp_num,
			  uint64_t timeout);
/* Calls shfi_xrc_sweep() on each channel. */
void shfi_endpoint_sweep(struct shfi_endpoint *endpoint,
			 const struct shfi_xrc_srq *srq);

/* For the progress thread: has the channels and QPs inject any faults that have been set meanwhile. */
void shfi_endpoint_follow_faults(struct shfi_endpoint *endpoint);

/* For the progress thread, when the back end has rung: the device may be gone, or there may be links to accept. */
void shfi_endpoint_take_notice(struct shfi_endpoint *endpoint);
/* Calls @fail for each QP, once all that has arrived has been received. */
void shfi_endpoint_fail(struct shfi_endpoint *endpoint,
			void (*fail)(struct shfi_qp *qp));

/* Receives all that has arrived so far. */
void shfi_endpoint_catch_up(struct shfi_endpoint *endpoint);

#endif
