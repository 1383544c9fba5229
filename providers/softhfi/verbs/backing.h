/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What ties an ordinary region to the pages that it was registered with. The module pins
 * them and shows them in an aperture. The embedded back end cannot, so they are watched.
 */
#ifndef SHFI_VERBS_BACKING_H
#define SHFI_VERBS_BACKING_H

#include "session.h"

struct shfi_backing {
	struct shfi_region region; /* as its key is to have it */
	struct shfi_reg_mr request; /* for the back end */
	struct shfi_pages *pages;
};

/* Before the back end is asked for the region. Returns an errno. */
int shfi_backing_prepare(struct shfi_backing *backing,
			 struct shfi_session *session,
			 const struct shfi_region *region, bool is_ordinary);
/* One of these follows. The first publishes the key. */
void shfi_backing_commit(struct shfi_backing *backing,
			 struct shfi_session *session, uint32_t key,
			 uint32_t handle);
void shfi_backing_release(struct shfi_backing *backing,
			  struct shfi_session *session);

/* Gives @region the pages that @entry has, if those will do for its access. */
bool shfi_backing_keep(struct shfi_key_entry *entry,
		       struct shfi_region *region);

/*
 * For a key that no request can be using. Its pages are no longer watched; the rest is for
 * shfi_backing_release(), once the back end has let go of the region.
 */
struct shfi_backing shfi_backing_detach(struct shfi_key_entry *entry);

#endif
