// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The subnet management agent of adapters and switches: what a Set does. */
#include "management.h"

#define LMC_MASK 0x07
#define PROTECTION_MASK 0xc0
#define ENFORCEMENT_MASK (SHFI_ENFORCES_INBOUND | SHFI_ENFORCES_OUTBOUND)
#define EXTENDED_SPEEDS_OFF 30
#define BASIC_SPEEDS (SHFI_SPEED_FDR10 - 1)
#define EXTENDED_SPEEDS (15 << SHFI_EXTENDED_SPEED_SHIFT)

/* In most of PortInfo's fields, zero asks for no change. */

static __u8 wanted_state(const struct shfi_port_info *info)
{
	return info->speeds_supported_and_state & 15;
}

static __u8 wanted_phys_state(const struct shfi_port_info *info)
{
	return info->phys_state_and_default >> 4;
}

static bool may_enter(const struct shfi_subnet_port *port, __u8 state)
{
	if (state == SHFI_PORT_ARMED || state == SHFI_PORT_ACTIVE)
		return port->state == state || port->state == state - 1;
	return state <= SHFI_PORT_DOWN;
}

static bool is_valid_for_end(const struct shfi_subnet_port *port,
			     const struct shfi_port_info *info)
{
	__u32 lid = SHFI_GET(info->lid), sm_lid = SHFI_GET(info->sm_lid);

	return (!shfi_lid_is_long(lid) || lid == shfi_short_lid(port->lid)) &&
	       (!shfi_lid_is_long(sm_lid) || sm_lid == port->sm_lid);
}

static bool is_valid_for_link(const struct shfi_subnet_port *port,
			      const struct shfi_port_info *info)
{
	__u8 speeds = info->speed_and_speeds_enabled & 15;

	return may_enter(port, wanted_state(info)) &&
	       wanted_phys_state(info) <= SHFI_PHYS_DISABLED &&
	       info->mtu_and_sm_sl >> 4 <= port->mtu_cap &&
	       info->vls_and_enforcement >> 4 <= SHFI_FOUR_VLS &&
	       (!info->widths_enabled ||
		(info->widths_enabled & port->widths_supported)) &&
	       (!speeds || (speeds & port->speeds_supported));
}

static void set_end(struct shfi_subnet *subnet, __u32 index,
		    const struct shfi_port_info *info)
{
	struct shfi_subnet_port *port = &subnet->ports[index];
	struct shfi_port_info *kept = shfi_kept_info(port);
	__u32 lid = SHFI_GET(info->lid);

	shfi_port_set_lid(subnet, index,
			  shfi_lid_is_long(lid) ? port->lid : lid,
			  info->protection_and_lmc & LMC_MASK);
	memcpy(port->gid_prefix, info->gid_prefix, sizeof(port->gid_prefix));
	port->sm_lid = SHFI_GET(info->sm_lid);
	port->reregistrations +=
		!!(info->reregister_and_timeout & SHFI_REREGISTER);
	memcpy(kept->m_key, info->m_key, sizeof(kept->m_key));
	memcpy(kept->m_key_lease, info->m_key_lease, sizeof(kept->m_key_lease));
	kept->protection_and_lmc = info->protection_and_lmc & PROTECTION_MASK;
	kept->mtu_and_sm_sl = info->mtu_and_sm_sl & 15;
	kept->reregister_and_timeout = info->reregister_and_timeout &
				       SHFI_SUBNET_TIMEOUT_MASK;
}

static void enable_speeds(struct shfi_subnet_port *port, __u16 field,
			  __u16 speeds)
{
	port->speeds_enabled = (port->speeds_enabled & ~field) |
			       (speeds & field & port->speeds_supported);
}

/* Widths and speeds take effect when the link next trains. */
static void set_rates(struct shfi_subnet_port *port,
		      const struct shfi_port_info *info)
{
	__u8 extended = info->extended_speeds_enabled & 31;

	if (info->widths_enabled)
		port->widths_enabled = info->widths_enabled &
				       port->widths_supported;
	if (info->speed_and_speeds_enabled & 15)
		enable_speeds(port, BASIC_SPEEDS,
			      info->speed_and_speeds_enabled);
	if (extended == EXTENDED_SPEEDS_OFF)
		enable_speeds(port, EXTENDED_SPEEDS | SHFI_SPEED_XDR, 0);
	else if (extended)
		enable_speeds(port, EXTENDED_SPEEDS | SHFI_SPEED_XDR,
			      extended << SHFI_EXTENDED_SPEED_SHIFT);
	if (extended && extended != EXTENDED_SPEEDS_OFF && (info->xdr & 1))
		enable_speeds(port, SHFI_SPEED_XDR, SHFI_SPEED_XDR);
}

static void set_link(struct shfi_fabric *fabric, __u32 index,
		     const struct shfi_port_info *info)
{
	struct shfi_subnet_port *port = &fabric->subnet->ports[index];
	struct shfi_port_info *kept = shfi_kept_info(port);

	set_rates(port, info);
	port->mtu = info->mtu_and_sm_sl >> 4 ?: port->mtu;
	if (port->is_of_switch)
		port->enforces = info->vls_and_enforcement & ENFORCEMENT_MASK;
	kept->vls_and_enforcement = (info->vls_and_enforcement & 0xf0) ?:
					    kept->vls_and_enforcement;
	kept->phys_state_and_default = (info->phys_state_and_default & 15) ?:
					       kept->phys_state_and_default;
	kept->vl_high_limit = info->vl_high_limit;
	kept->stalls_and_queue_life = info->stalls_and_queue_life;
	kept->error_thresholds = info->error_thresholds;
	if (wanted_phys_state(info))
		shfi_port_enable(fabric, index,
				 wanted_phys_state(info) != SHFI_PHYS_DISABLED);
	else if (wanted_state(info) == SHFI_PORT_DOWN)
		shfi_port_train(fabric, index);
	else if (wanted_state(info))
		port->state = wanted_state(info);
}

static __u16 set_port_info(struct shfi_fabric *fabric, __u32 index,
			   const struct shfi_port_info *info)
{
	const struct shfi_subnet_port *port = &fabric->subnet->ports[index];

	if ((shfi_is_end_port(port) && !is_valid_for_end(port, info)) ||
	    (port->number && !is_valid_for_link(port, info)))
		return SHFI_MAD_INVALID;
	if (shfi_is_end_port(port))
		set_end(fabric->subnet, index, info);
	if (port->number)
		set_link(fabric, index, info);
	return 0;
}

/* The caller has seen by a Get that the modifier is good. */
static __u16 set_of_port(struct shfi_fabric *fabric, __u32 asked,
			 const struct shfi_smp *smp)
{
	__u32 index = shfi_sma_port(fabric->subnet, asked, smp);
	struct shfi_subnet_port *port = &fabric->subnet->ports[index];
	const struct shfi_fdr10_port_info *fdr10 = (const void *)smp->data;

	switch (SHFI_GET(smp->header.attribute)) {
	case SHFI_PORT_INFO:
		return set_port_info(fabric, index, (const void *)smp->data);
	case SHFI_FDR10_PORT_INFO:
		enable_speeds(port, SHFI_SPEED_FDR10,
			      fdr10->enabled & 1 ? SHFI_SPEED_FDR10 : 0);
		break;
	case SHFI_PKEY_TABLE:
		for (size_t i = 0; i < SHFI_PKEY_TABLE_LEN; i++)
			port->pkeys[i] = shfi_get_be(smp->data + 2 * i, 2);
		break;
	case SHFI_SL_TO_VL_TABLE:
		memcpy(port->sl_to_vl, smp->data, sizeof(port->sl_to_vl));
		break;
	default:
		memcpy(port->vl_arbitration[shfi_sma_vl_table(smp) > 0],
		       smp->data, sizeof(*port->vl_arbitration));
	}
	return 0;
}

static __u16 set_switch_info(struct shfi_subnet_node *node,
			     const struct shfi_switch_info *info)
{
	if (shfi_lid_is_long(SHFI_GET(info->lft_top)))
		return SHFI_MAD_INVALID;
	node->lft_top = SHFI_GET(info->lft_top);
	node->mft_top = SHFI_GET(info->mft_top);
	node->lifetime = info->lifetime_and_change >> 3;
	memcpy(node->default_ports, info->default_ports,
	       sizeof(node->default_ports));
	if (info->lifetime_and_change & SHFI_PORT_STATE_CHANGE)
		node->has_port_changed = false;
	return 0;
}

static void set_lft(struct shfi_fabric *fabric, __u32 port,
		    const struct shfi_smp *smp)
{
	__u8 *exits = shfi_sma_lft_block(fabric->subnet, port, smp);

	for (size_t i = 0; i < sizeof(smp->data); i++)
		exits[i] = smp->data[i] + 1;
	/* Another manager is routing, so the built-in one need not when it takes over. */
	if (fabric->other_managers)
		fabric->subnet->needs_routing = false;
}

static void set_mft(const struct shfi_subnet *subnet, __u32 port,
		    const struct shfi_smp *smp)
{
	__u16 *masks = shfi_sma_mft_block(subnet, port, smp);

	for (size_t i = 0; i < sizeof(smp->data) / 2; i++)
		masks[i * shfi_mask_words(shfi_node_of(subnet, port))] =
			shfi_get_be(smp->data + 2 * i, 2);
}

static __u16 apply(struct shfi_fabric *fabric, __u32 port,
		   const struct shfi_smp *smp)
{
	switch (SHFI_GET(smp->header.attribute)) {
	case SHFI_PORT_INFO:
	case SHFI_FDR10_PORT_INFO:
	case SHFI_PKEY_TABLE:
	case SHFI_SL_TO_VL_TABLE:
	case SHFI_VL_ARBITRATION_TABLE:
		return set_of_port(fabric, port, smp);
	case SHFI_SWITCH_INFO:
		return set_switch_info(shfi_node_of(fabric->subnet, port),
				       (const void *)smp->data);
	case SHFI_LINEAR_FORWARDING_TABLE:
		set_lft(fabric, port, smp);
		return 0;
	case SHFI_MULTICAST_FORWARDING_TABLE:
		set_mft(fabric->subnet, port, smp);
		return 0;
	case SHFI_GUID_INFO:
		return 0; /* a port's one GUID cannot be written */
	default:
		return SHFI_MAD_UNSUPPORTED;
	}
}

__u16 shfi_sma_set(struct shfi_fabric *fabric, __u32 port, struct shfi_smp *smp)
{
	struct shfi_smp request = *smp;
	__u16 status = shfi_sma_get(fabric->subnet, port, smp);

	if (status)
		return status;
	shfi_subnet_begin(fabric);
	status = apply(fabric, port, &request);
	/* Before the built-in manager reacts, as a port answers before any manager can. */
	shfi_sma_get(fabric->subnet, port, smp);
	shfi_subnet_commit(fabric);
	return status;
}
