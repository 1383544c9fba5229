/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What each user holds, over all fabrics of a back end. The limits are in the ABI. */
#ifndef SHFI_FABRIC_QUOTA_H
#define SHFI_FABRIC_QUOTA_H

#include "platform.h"

enum shfi_quota {
	SHFI_QUOTA_CONTEXTS,
	SHFI_QUOTA_ENDPOINTS,
	SHFI_QUOTA_QPS,
	SHFI_QUOTA_OBJECTS, /* every other kind of verbs object */
	SHFI_QUOTA_BLOCKS,
	SHFI_QUOTA_LINKS,
	SHFI_QUOTA_EVENTS,
	/* Pages pinned for regions; the module applies this limit itself. */
	SHFI_QUOTA_PAGES,
	SHFI_QUOTAS
};

/* Returns -EDQUOT if the user would exceed the limit. */
int shfi_quota_take(__u32 uid, enum shfi_quota quota, __u64 amount);
void shfi_quota_return(__u32 uid, enum shfi_quota quota, __u64 amount);
__u64 shfi_quota_held(__u32 uid, enum shfi_quota quota);

/* Changes a charge of *@held into one of @wanted, and updates *@held. Only an increase can fail. */
int shfi_quota_change(__u32 uid, enum shfi_quota quota, __u32 *held,
		      __u32 wanted);

#endif
