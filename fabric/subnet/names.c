// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What people call nodes, widths and speeds. */
#include "subnet.h"

static const char *const speed_names[] = { "SDR", "DDR", "QDR", "FDR10", "FDR",
					   "EDR", "HDR", "NDR", "XDR" };
static const char *const width_names[] = { "1x", "4x", "8x", "12x", "2x" };

static __u32 bit_named(const char *const *names, __u32 count, const char *text,
		       size_t length)
{
	for (__u32 bit = 0; bit < count; bit++)
		if (strlen(names[bit]) == length &&
		    !strncasecmp(names[bit], text, length))
			return 1U << bit;
	return 0;
}

__u8 shfi_width_named(const char *text, size_t length)
{
	return bit_named(width_names,
			 sizeof(width_names) / sizeof(*width_names), text,
			 length);
}

__u16 shfi_speed_named(const char *text, size_t length)
{
	return bit_named(speed_names,
			 sizeof(speed_names) / sizeof(*speed_names), text,
			 length);
}

const char *shfi_speed_name(__u16 speed)
{
	return speed_names[__builtin_ctz(speed | SHFI_SPEED_XDR)];
}

static bool has_guid(const struct shfi_subnet_node *node, const char *name)
{
	char guid[20];

	if (strncasecmp(name, "0x", 2) != 0)
		return false;
	for (name += 2; *name == '0'; name++)
		;
	snprintf(guid, sizeof(guid), "%llx",
		 (unsigned long long)shfi_get_be((const __u8 *)&node->guid,
						 sizeof(node->guid)));
	return !strcasecmp(guid, name);
}

static bool is_named(const struct shfi_subnet_node *node, const char *name)
{
	return !strcmp(node->id, name) || !strcmp(node->description, name) ||
	       has_guid(node, name);
}

static bool is_in_host(const struct shfi_subnet_node *node, const char *name)
{
	size_t length = strlen(name);

	if (node->type == SHFI_NODE_SWITCH)
		return false;
	if (name[length - 1] == '*')
		return !strncmp(node->description, name, length - 1);
	return strcspn(node->description, " ") == length &&
	       !strncmp(node->description, name, length);
}

/* So that "h2" comes before "h10". */
static bool comes_before(const char *a, const char *b)
{
	return strlen(a) != strlen(b) ? strlen(a) < strlen(b) :
					strcmp(a, b) < 0;
}

/* A dump has a host's adapters in the order of their discovery, so they are sorted here. */
static __u32 collect(const struct shfi_subnet *subnet, const char *name,
		     bool (*matches)(const struct shfi_subnet_node *node,
				     const char *name),
		     __u16 *found, __u32 room)
{
	__u32 count = 0;

	for (__u32 index = 0; *name && index < subnet->node_count; index++) {
		const struct shfi_subnet_node *node =
			shfi_subnet_node(subnet, index);
		__u32 at = count;

		if (!matches(node, name) || count++ >= room)
			continue;
		for (;
		     at && comes_before(node->description,
					shfi_subnet_node(subnet, found[at - 1])
						->description);
		     at--)
			found[at] = found[at - 1];
		found[at] = index;
	}
	return count;
}

__u32 shfi_find_nodes(const struct shfi_subnet *subnet, const char *name,
		      __u16 *found, __u32 room)
{
	return collect(subnet, name, is_named, found, room) ?:
		       collect(subnet, name, is_in_host, found, room);
}

__u32 shfi_find_host(const struct shfi_subnet *subnet, const char *name,
		     __u16 *found, __u32 room)
{
	const char *description =
		shfi_subnet_node(subnet, subnet->first_host)->description;
	char host[SHFI_NAME_SIZE] = "";
	__u32 count;

	if (*name)
		return shfi_find_nodes(subnet, name, found, room);
	memcpy(host, description, strcspn(description, " "));
	count = collect(subnet, host, is_in_host, found, room);
	/* Adapters that nobody has named all begin with their maker's word. */
	if (count && count <= room && count <= SHFI_MAX_DEVICES)
		return count;
	*found = subnet->first_host;
	return 1;
}

__u32 shfi_find_port_by_gid(const struct shfi_subnet *subnet, const __u8 *gid)
{
	const struct shfi_subnet_port *port;

	shfi_for_each_port(port, subnet)
		if (shfi_is_end_port(port) && shfi_port_has_gid(port, gid))
			return port - subnet->ports;
	return SHFI_NO_PORT;
}
