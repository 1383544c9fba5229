// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Which paths the preload answers for. */
#include "preload.h"

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

bool shfi_is_rdma_path(const char *path)
{
	return path && (starts_with(path, "/sys/class/infiniband") ||
			starts_with(path, "/dev/infiniband"));
}

bool shfi_is_cm_path(const char *path)
{
	return !strcmp(path, "/dev/infiniband/" SHFI_CM_NODE_NAME);
}

int shfi_node_device(const char *path)
{
	static const char stem[] = "/dev/infiniband/" SHFI_NODE_STEM;

	if (!path || !starts_with(path, stem))
		return path && shfi_is_cm_path(path) ? 0 : -1;
	path += strlen(stem);
	return *path >= '0' && *path < '0' + SHFI_MAX_DEVICES && !path[1] ?
		       *path - '0' :
		       -1;
}
