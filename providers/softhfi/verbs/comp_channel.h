/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What the provider knows of a completion channel: who waits on it, and for which channels. */
#ifndef SHFI_VERBS_COMP_CHANNEL_H
#define SHFI_VERBS_COMP_CHANNEL_H

#include "objects.h"

/* Once, to offer the preload its hook. */
void shfi_comp_channels_init(void);

/* The first returns zero or ENOMEM. The second does nothing for a CQ that has not joined one. */
int shfi_comp_channel_join(struct shfi_cq *cq, struct ibv_comp_channel *ibv);
void shfi_comp_channel_leave(struct shfi_cq *cq);

/* Whether the event of @cq goes straight to this thread, which waits for it, and need not be queued. */
bool shfi_comp_channel_takes_event(struct shfi_cq *cq);
/* After a CQ has been armed, and after its event has been queued. */
void shfi_comp_channel_note_arming(struct shfi_cq *cq,
				   struct shfi_progress *progress);
void shfi_comp_channel_note_event(struct shfi_comp_channel *channel);

/* No waiter touches the session after this. */
void shfi_comp_channels_end(struct shfi_session *session);

/* Around fork(), outside every lock of a session. */
void shfi_comp_channels_pause(void);
void shfi_comp_channels_resume(bool in_child);

#endif
