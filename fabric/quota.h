/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What each user holds, over all fabrics of a back end. The limits are in the ABI. */
#ifndef SHFI_FABRIC_QUOTA_H
#define SHFI_FABRIC_QUOTA_H

#include "platform.h"

enum shfi_quota {
	SHFI_QUOTA_CONTEXTS,
	SHFI_QUOTA_ENDPOINTS,
	SHFI_QUOTA_QPS,
	SHFI_QUOTA_OBJECTS, /* all others */
	SHFI_QUOTA_BLOCKS,
	SHFI_QUOTA_LINKS,
	SHFI_QUOTA_EVENTS,
	SHFI_QUOTA_PAGES, /* pinned for regions; this limit is the module's to set */
	SHFI_QUOTAS
};

/* -EDQUOT past the limit. */
int shfi_quota_take(__u32 uid, enum shfi_quota quota, __u64 amount);
void shfi_quota_return(__u32 uid, enum shfi_quota quota, __u64 amount);
__u64 shfi_quota_held(__u32 uid, enum shfi_quota quota);

/* Makes a holding of *@held one of @wanted. Only a rise can fail. */
int shfi_quota_change(__u32 uid, enum shfi_quota quota, __u32 *held,
		      __u32 wanted);

#endif
