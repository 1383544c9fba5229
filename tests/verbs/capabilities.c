// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Programs look at these flags before they use what the flags stand for. */
#include "end.h"

/* Global flush, persistent flush and atomic write. */
#define FLUSH_AND_ATOMIC_WRITE (7ULL << 38)

PAIR_TEST(flush_and_atomic_write_are_advertised)
{
	struct ibv_context *context = open_device();
	struct ibv_device_attr_ex device;

	assert_int_equal(ibv_query_device_ex(context, NULL, &device), 0);
	assert_int_equal(device.device_cap_flags_ex,
			 device.orig_attr.device_cap_flags |
				 FLUSH_AND_ATOMIC_WRITE);
	ibv_close_device(context);
}

PAIR_TEST(the_port_has_a_connection_manager)
{
	struct ibv_context *context = open_device();
	char path[IBV_SYSFS_PATH_MAX + 32], mask[16];
	struct ibv_port_attr port;
	FILE *file;

	assert_int_equal(ibv_query_port(context, 1, &port), 0);
	assert_true(port.port_cap_flags & IBV_PORT_CM_SUP);
	sprintf(path, "%s/ports/1/cap_mask", context->device->ibdev_path);
	file = fopen(path, "re");
	assert_non_null(file);
	assert_non_null(fgets(mask, sizeof(mask), file));
	/* Linux adds that flag only for the verbs. */
	assert_int_equal(strtoul(mask, NULL, 16),
			 port.port_cap_flags & ~IBV_PORT_IP_BASED_GIDS);
	fclose(file);
	ibv_close_device(context);
}
