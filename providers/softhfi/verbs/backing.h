/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Ties an ordinary (not on-demand) region to the pages that it was registered with. The module pins
 * them and maps them in an aperture. The embedded back end cannot, so pages.c watches them.
 */
#ifndef SHFI_VERBS_BACKING_H
#define SHFI_VERBS_BACKING_H

#include "session.h"

struct shfi_backing {
	struct shfi_region region; /* as it will be in the key table */
	struct shfi_reg_mr request; /* for the back end */
	struct shfi_pages *pages;
};

/* Call before asking the back end to register the region. Returns an errno. */
int shfi_backing_prepare(struct shfi_backing *backing,
			 struct shfi_session *session,
			 const struct shfi_region *region, bool is_ordinary);
/* Then commit, which publishes the key, if the back end succeeded; otherwise release. */
void shfi_backing_commit(struct shfi_backing *backing,
			 struct shfi_session *session, uint32_t key,
			 uint32_t handle);
void shfi_backing_release(struct shfi_backing *backing,
			  struct shfi_session *session);

/* Makes @region reuse the pages of @entry. Returns false if its access needs them pinned again. */
bool shfi_backing_keep(struct shfi_key_entry *entry,
		       struct shfi_region *region);

/*
 * Stops watching the pages of a key that no request can be using. Pass the result to
 * shfi_backing_release() once the back end has released the region.
 */
struct shfi_backing shfi_backing_detach(struct shfi_key_entry *entry);

#endif
