// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The subnet management agent of adapters and switches: its answers to a Get. */
#include "subnet.h"

#define SMP_VERSION 1
#define SM_IS_MASTER 3
#define MFT_BLOCK_SIZE 32

/* M_KeyProtectBits. From the second on, a Get needs the key too. */
#define HIDES_M_KEY 1
#define GUARDS_GETS 2

#define ENFORCES_BOTH_WAYS 0xc0
#define HAS_ENHANCED_PORT_0 0x08

enum capability_2 {
	HAS_2X = 1 << 4,
	HAS_HDR = 1 << 5,
	HAS_NDR = 1 << 10,
	HAS_EXTENDED_SPEEDS_2 = 1 << 11,
	HAS_XDR = 1 << 12,
};

bool shfi_sma_takes(const struct shfi_subnet *subnet, __u32 port,
		    const struct shfi_mad_header *mad)
{
	return shfi_class_is_smp(mad->class) && shfi_mad_is_get_or_set(mad) &&
	       (SHFI_GET(mad->attribute) != SHFI_SM_INFO ||
		!(subnet->ports[shfi_end_port(subnet, port)].capabilities &
		  SHFI_PORT_IS_SM));
}

/* The M_KeyProtectBits that hold for an SMP, or -1 if it needs no key or has the right one. */
static int protection(const struct shfi_subnet *subnet, __u32 port,
		      const struct shfi_smp *smp)
{
	const struct shfi_port_info *info =
		shfi_kept_info(&subnet->ports[shfi_end_port(subnet, port)]);

	return SHFI_GET(info->m_key) &&
			       SHFI_GET(info->m_key) != SHFI_GET(smp->m_key) ?
		       info->protection_and_lmc >> 6 :
		       -1;
}

bool shfi_sma_admits(const struct shfi_subnet *subnet, __u32 port,
		     const struct shfi_smp *smp)
{
	return protection(subnet, port, smp) <
	       (smp->header.method == SHFI_MAD_GET ? GUARDS_GETS : 0);
}

/* What modifiers name */

__u32 shfi_sma_port(const struct shfi_subnet *subnet, __u32 port,
		    const struct shfi_smp *smp)
{
	const struct shfi_subnet_node *node = shfi_node_of(subnet, port);
	__u32 attribute = SHFI_GET(smp->header.attribute);
	__u32 modifier = SHFI_GET(smp->header.modifier);
	__u32 number = attribute == SHFI_PKEY_TABLE ? modifier >> 16 :
						      modifier & 0xff;

	/* Of an adapter's attributes, only PortInfo can name another port than the one that is asked. */
	if (node->type != SHFI_NODE_SWITCH &&
	    (!number || (attribute != SHFI_PORT_INFO &&
			 attribute != SHFI_FDR10_PORT_INFO)))
		return port;
	return shfi_node_port(node, number);
}

__u8 *shfi_sma_lft_block(const struct shfi_subnet *subnet, __u32 port,
			 const struct shfi_smp *smp)
{
	__u32 block = SHFI_GET(smp->header.modifier);

	return block < SHFI_FIRST_MULTICAST_LID / SHFI_SMP_DATA_SIZE ?
		       shfi_lft_of(subnet, shfi_node_of(subnet, port)) +
			       (size_t)block * SHFI_SMP_DATA_SIZE :
		       NULL;
}

__u16 *shfi_sma_mft_block(const struct shfi_subnet *subnet, __u32 port,
			  const struct shfi_smp *smp)
{
	const struct shfi_subnet_node *node = shfi_node_of(subnet, port);
	__u32 modifier = SHFI_GET(smp->header.modifier);
	__u32 row = (modifier & 0x1ff) * MFT_BLOCK_SIZE, word = modifier >> 28;

	return row < SHFI_MFT_CAP && word < shfi_mask_words(node) ?
		       shfi_mft_row(subnet, node, row) + word :
		       NULL;
}

int shfi_sma_vl_table(const struct shfi_smp *smp)
{
	__u32 block = SHFI_GET(smp->header.modifier) >> 16;

	return block == 1 || block == 3 ? block == 3 : -1;
}

/* Attributes */

void shfi_get_node_info(const struct shfi_subnet *subnet, __u32 port,
			struct shfi_node_info *info)
{
	const struct shfi_subnet_node *node = shfi_node_of(subnet, port);

	*info = (struct shfi_node_info){ .base_version = SHFI_MAD_BASE_VERSION,
					 .class_version = SMP_VERSION,
					 .type = node->type,
					 .ports = node->ports,
					 .local_port =
						 subnet->ports[port].number };
	memcpy(info->system_guid, &node->system_guid,
	       sizeof(info->system_guid));
	memcpy(info->guid, &node->guid, sizeof(info->guid));
	memcpy(info->port_guid,
	       &subnet->ports[shfi_end_port(subnet, port)].guid,
	       sizeof(info->port_guid));
	SHFI_PUT(info->partition_cap, SHFI_PKEY_TABLE_LEN);
	SHFI_PUT(info->device_id, node->device_id);
	SHFI_PUT(info->revision, 1);
	SHFI_PUT(info->vendor, node->vendor);
}

static void put_speeds(const struct shfi_subnet_port *port,
		       struct shfi_port_info *info)
{
	const __u16 basic = SHFI_SPEED_FDR10 - 1;
	__u16 speed = port->speed;

#define EXTENDED(speeds) ((speeds) >> SHFI_EXTENDED_SPEED_SHIFT & 15)
#define XDR(speeds) ((speeds)&SHFI_SPEED_XDR ? 1 : 0)
	info->speeds_supported_and_state |= (port->speeds_supported & basic)
					    << 4;
	info->speed_and_speeds_enabled = ((speed & basic) ?: SHFI_SPEED_QDR)
						 << 4 |
					 (port->speeds_enabled & basic);
	/* A tool that does not know XDR takes it for NDR. */
	info->extended_speed_and_supported =
		EXTENDED(XDR(speed) ? SHFI_SPEED_NDR : speed) << 4 |
		EXTENDED(port->speeds_supported);
	info->extended_speeds_enabled = EXTENDED(port->speeds_enabled);
	info->xdr = XDR(speed) << 5 | XDR(port->speeds_supported) << 3 |
		    XDR(port->speeds_enabled);
#undef EXTENDED
#undef XDR
}

void shfi_get_port_info(const struct shfi_subnet_port *port,
			struct shfi_port_info *info)
{
	*info = *shfi_kept_info(port);
	info->widths_enabled = port->widths_enabled;
	info->widths_supported = port->widths_supported;
	info->width = port->width;
	info->speeds_supported_and_state = port->state;
	put_speeds(port, info);
	info->phys_state_and_default |= port->phys_state << 4;
	info->mtu_and_sm_sl |= port->mtu << 4;
	info->vl_cap_and_init_type = SHFI_FOUR_VLS << 4;
	memset(info->vl_arbitration_caps, SHFI_VL_ARBITRATION_CAP,
	       sizeof(info->vl_arbitration_caps));
	info->init_reply_and_mtu_cap = port->mtu_cap;
	info->vls_and_enforcement |= port->enforces;
	if (!shfi_is_end_port(port))
		return;
	memcpy(info->gid_prefix, port->gid_prefix, sizeof(info->gid_prefix));
	SHFI_PUT(info->lid, shfi_short_lid(port->lid));
	SHFI_PUT(info->sm_lid, port->sm_lid);
	SHFI_PUT(info->capabilities, port->capabilities);
	SHFI_PUT(info->capabilities_2,
		 HAS_2X | HAS_HDR | HAS_NDR | HAS_EXTENDED_SPEEDS_2 | HAS_XDR);
	info->protection_and_lmc |= port->lmc;
	info->guid_cap = 1;
	info->response_time = SHFI_RESPONSE_TIME;
}

void shfi_get_switch_info(const struct shfi_subnet_node *node,
			  struct shfi_switch_info *info)
{
	*info = (struct shfi_switch_info){
		.lifetime_and_change =
			node->lifetime << 3 |
			(node->has_port_changed ? SHFI_PORT_STATE_CHANGE : 0),
		.capabilities =
			ENFORCES_BOTH_WAYS |
			(node->has_enhanced_port_0 ? HAS_ENHANCED_PORT_0 : 0)
	};
	SHFI_PUT(info->lft_cap, SHFI_FIRST_MULTICAST_LID);
	SHFI_PUT(info->mft_cap, SHFI_MFT_CAP);
	SHFI_PUT(info->lft_top, node->lft_top);
	SHFI_PUT(info->mft_top, node->mft_top);
	SHFI_PUT(info->enforcement_cap, SHFI_PKEY_TABLE_LEN);
	memcpy(info->default_ports, node->default_ports,
	       sizeof(info->default_ports));
}

void shfi_get_sm_info(const struct shfi_subnet *subnet,
		      struct shfi_sm_info *info)
{
	*info = (struct shfi_sm_info){ .priority_and_state = SM_IS_MASTER };
	memcpy(info->guid, &subnet->ports[subnet->home].guid,
	       sizeof(info->guid));
	SHFI_PUT(info->activity, subnet->changes);
}

static __u16 get_of_port(const struct shfi_subnet *subnet, __u32 asked,
			 struct shfi_smp *smp)
{
	__u32 index = shfi_sma_port(subnet, asked, smp);
	struct shfi_fdr10_port_info *fdr10 = (void *)smp->data;
	struct shfi_port_info *info = (void *)smp->data;
	const struct shfi_subnet_port *port;

	if (index == SHFI_NO_PORT)
		return SHFI_MAD_INVALID;
	port = &subnet->ports[index];
	switch (SHFI_GET(smp->header.attribute)) {
	case SHFI_PORT_INFO:
		shfi_get_port_info(port, info);
		info->local_port = subnet->ports[asked].number;
		if (protection(subnet, asked, smp) == HIDES_M_KEY)
			SHFI_PUT(info->m_key, 0);
		return 0;
	case SHFI_FDR10_PORT_INFO:
		fdr10->supported =
			!!(port->speeds_supported & SHFI_SPEED_FDR10);
		fdr10->enabled = !!(port->speeds_enabled & SHFI_SPEED_FDR10);
		fdr10->active = port->speed == SHFI_SPEED_FDR10;
		return 0;
	case SHFI_PKEY_TABLE:
		if (SHFI_GET(smp->header.modifier) & 0xffff)
			return SHFI_MAD_INVALID;
		for (size_t i = 0; i < SHFI_PKEY_TABLE_LEN; i++)
			shfi_put_be(smp->data + 2 * i, 2, port->pkeys[i]);
		return 0;
	case SHFI_SL_TO_VL_TABLE:
		memcpy(smp->data, port->sl_to_vl, sizeof(port->sl_to_vl));
		return 0;
	default:
		if (shfi_sma_vl_table(smp) < 0)
			return SHFI_MAD_INVALID;
		memcpy(smp->data, port->vl_arbitration[shfi_sma_vl_table(smp)],
		       sizeof(*port->vl_arbitration));
		return 0;
	}
}

static __u16 get_of_switch(const struct shfi_subnet *subnet, __u32 port,
			   struct shfi_smp *smp)
{
	const struct shfi_subnet_node *node = shfi_node_of(subnet, port);
	const __u16 *masks;
	const __u8 *exits;

	if (node->type != SHFI_NODE_SWITCH)
		return SHFI_MAD_UNSUPPORTED;
	switch (SHFI_GET(smp->header.attribute)) {
	case SHFI_SWITCH_INFO:
		shfi_get_switch_info(node, (void *)smp->data);
		return 0;
	case SHFI_LINEAR_FORWARDING_TABLE:
		exits = shfi_sma_lft_block(subnet, port, smp);
		for (size_t i = 0; exits && i < sizeof(smp->data); i++)
			smp->data[i] = exits[i] - 1;
		return exits ? 0 : SHFI_MAD_INVALID;
	default:
		masks = shfi_sma_mft_block(subnet, port, smp);
		for (size_t i = 0; masks && i < MFT_BLOCK_SIZE; i++)
			shfi_put_be(smp->data + 2 * i, 2,
				    masks[i * shfi_mask_words(node)]);
		return masks ? 0 : SHFI_MAD_INVALID;
	}
}

__u16 shfi_sma_get(const struct shfi_subnet *subnet, __u32 port,
		   struct shfi_smp *smp)
{
	__u32 end = shfi_end_port(subnet, port);

	memset(smp->data, 0, sizeof(smp->data));
	if (smp->header.class_version != SMP_VERSION)
		return SHFI_MAD_BAD_VERSION;
	switch (SHFI_GET(smp->header.attribute)) {
	case SHFI_NODE_DESCRIPTION:
		memcpy(smp->data, shfi_node_of(subnet, port)->description,
		       sizeof(smp->data));
		return 0;
	case SHFI_NODE_INFO:
		shfi_get_node_info(subnet, port, (void *)smp->data);
		return 0;
	case SHFI_GUID_INFO:
		memcpy(smp->data, &subnet->ports[end].guid, sizeof(__be64));
		return SHFI_GET(smp->header.modifier) ? SHFI_MAD_INVALID : 0;
	case SHFI_SM_INFO:
		if (!subnet->is_self_managed || end != subnet->home)
			return SHFI_MAD_UNSUPPORTED;
		shfi_get_sm_info(subnet, (void *)smp->data);
		return 0;
	case SHFI_PORT_INFO:
	case SHFI_FDR10_PORT_INFO:
	case SHFI_PKEY_TABLE:
	case SHFI_SL_TO_VL_TABLE:
	case SHFI_VL_ARBITRATION_TABLE:
		return get_of_port(subnet, port, smp);
	case SHFI_SWITCH_INFO:
	case SHFI_LINEAR_FORWARDING_TABLE:
	case SHFI_MULTICAST_FORWARDING_TABLE:
		return get_of_switch(subnet, port, smp);
	default:
		return SHFI_MAD_UNSUPPORTED;
	}
}
