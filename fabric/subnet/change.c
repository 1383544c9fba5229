// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* How a change to the subnet is made known. */
#include "management.h"

#define EVENT(name) (1U << SHFI_EVENT_##name)
/* The part of a port that its host is told about. */
#define SHOWN_SIZE offsetof(struct shfi_subnet_port, vl_arbitration)

void shfi_fabric_drop_subnet(struct shfi_fabric *fabric)
{
	shfi_subnet_free(fabric->subnet);
	shfi_free(fabric->manager);
	shfi_free(fabric->devices);
	fabric->subnet = NULL;
	fabric->manager = NULL;
	fabric->devices = NULL;
	fabric->first_device = NULL;
	fabric->other_managers = 0;
}

static void forget_hosts(struct shfi_subnet *subnet)
{
	struct shfi_subnet_port *port;
	struct shfi_subnet_node *node;

	shfi_for_each_port(port, subnet)
		port->capabilities &= ~SHFI_PORT_IS_SM;
	shfi_for_each_node(node, subnet)
		node->is_device = false;
}

int shfi_fabric_adopt_subnet(struct shfi_fabric *fabric,
			     struct shfi_subnet *subnet)
{
	if (!subnet)
		return -ENOMEM;
	fabric->subnet = subnet;
	fabric->devices = shfi_zalloc(subnet->node_count * sizeof(void *));
	fabric->manager = subnet->is_roce ? NULL : shfi_manager_create();
	if (!fabric->devices || (!fabric->manager && !subnet->is_roce)) {
		shfi_fabric_drop_subnet(fabric);
		return -ENOMEM;
	}
	subnet->sequence = 0;
	forget_hosts(subnet);
	return 0;
}

static bool have_one_shape(const struct shfi_subnet *a,
			   const struct shfi_subnet *b)
{
	if (a->size != b->size || a->node_count != b->node_count)
		return false;
	for (__u32 i = 0; i < a->node_count; i++)
		if (shfi_subnet_node(a, i)->type !=
			    shfi_subnet_node(b, i)->type ||
		    shfi_subnet_node(a, i)->room !=
			    shfi_subnet_node(b, i)->room)
			return false;
	for (__u32 i = 0; i < a->port_count; i++)
		if (a->ports[i].peer != b->ports[i].peer)
			return false;
	return true;
}

/* Programs may be using ports that @later has yet to get. */
static void keep_ports(struct shfi_fabric_device *device,
		       struct shfi_subnet *later)
{
	const struct shfi_subnet_port *ports = device->fabric->subnet->ports;
	struct shfi_subnet_node *node = shfi_node_of(later, device->first_port);

	node->is_device = true;
	device->guid = node->guid;
	device->system_guid = node->system_guid;
	for (; node->ports < device->ports; node->ports++) {
		__u32 port = node->first_port + node->ports;

		later->ports[port] = ports[port];
		if (ports[port].peer != SHFI_NO_PORT)
			later->ports[ports[port].peer] =
				ports[ports[port].peer];
		later->needs_routing = true;
	}
}

int shfi_fabric_replace_subnet(struct shfi_fabric *fabric,
			       struct shfi_subnet *later)
{
	size_t kept = offsetof(struct shfi_subnet, size);
	struct shfi_fabric_device *device;

	if (!have_one_shape(fabric->subnet, later)) {
		shfi_subnet_free(later);
		return -ESTALE;
	}
	shfi_subnet_begin(fabric);
	forget_hosts(later);
	for (device = fabric->first_device; device; device = device->next)
		keep_ports(device, later);
	memcpy((char *)fabric->subnet + kept, (char *)later + kept,
	       later->size - kept);
	shfi_subnet_free(later);
	for (device = fabric->first_device; device; device = device->next)
		shfi_device_follow_node(device);
	shfi_subnet_commit(fabric);
	return 0;
}

void shfi_subnet_power_on(struct shfi_fabric *fabric, bool has_manager)
{
	struct shfi_subnet *subnet = fabric->subnet;

	shfi_subnet_begin(fabric);
	subnet->has_manager = has_manager;
	for (__u32 port = 0; port < subnet->port_count; port++)
		if (subnet->ports[port].peer > port &&
		    subnet->ports[port].peer != SHFI_NO_PORT)
			shfi_port_train(fabric, port);
	subnet->needs_routing = true;
	shfi_subnet_commit(fabric);
}

static __u32 events_of(const struct shfi_subnet_port *old,
		       const struct shfi_subnet_port *new)
{
	bool was_active = old->state == SHFI_PORT_ACTIVE;
	bool is_active = new->state == SHFI_PORT_ACTIVE;
	/* The built-in manager may have brought the link up again within the same change. */
	bool has_failed = was_active &&
			  (!is_active || old->link_losses != new->link_losses);
	__u32 events = has_failed ? EVENT(PORT_ERR) : 0;

	if (is_active && (!was_active || has_failed))
		events |= EVENT(PORT_ACTIVE);
	if (old->lid != new->lid || old->lmc != new->lmc)
		events |= EVENT(LID_CHANGE);
	if (memcmp(old->gid_prefix, new->gid_prefix, sizeof(old->gid_prefix)) !=
		    0 ||
	    (old->lid != new->lid &&
	     (shfi_lid_is_long(old->lid) || shfi_lid_is_long(new->lid))))
		events |= EVENT(GID_CHANGE);
	if (memcmp(old->pkeys, new->pkeys, sizeof(old->pkeys)) != 0)
		events |= EVENT(PKEY_CHANGE);
	if (old->sm_lid != new->sm_lid || shfi_sm_sl(old) != shfi_sm_sl(new))
		events |= EVENT(SM_CHANGE);
	if (old->reregistrations != new->reregistrations)
		events |= EVENT(CLIENT_REREGISTER);
	return events;
}

static void tell_host(struct shfi_fabric_device *device)
{
	for (__u32 number = 1; number <= device->ports; number++) {
		const struct shfi_subnet_port *port =
			shfi_port_of(device, number);
		struct shfi_subnet_port *shown = &device->shown[number - 1];
		__u32 events;

		if (!memcmp(shown, port, SHOWN_SIZE))
			continue;
		events = events_of(shown, port);
		memcpy(shown, port, SHOWN_SIZE);
		if (device->fabric->host)
			device->fabric->host->port_changed(device, number,
							   events);
	}
}

void shfi_subnet_begin(struct shfi_fabric *fabric)
{
	/* What has been sent so far went by the routes as they are. */
	shfi_account_traffic(fabric);
	shfi_publish(&fabric->subnet->sequence, fabric->subnet->sequence + 1);
}

void shfi_subnet_commit(struct shfi_fabric *fabric)
{
	struct shfi_subnet *subnet = fabric->subnet;
	bool is_in_charge = subnet->has_manager && !fabric->other_managers;

	if (is_in_charge && (subnet->needs_routing || !subnet->is_self_managed))
		shfi_manager_sweep(fabric->manager, subnet);
	subnet->is_self_managed = is_in_charge;
	/* These pair with the acquires in the driver's answer_here(), and in shfi_channel_refresh(). */
	shfi_publish(&subnet->sequence, subnet->sequence + 1);
	shfi_publish(&subnet->changes, subnet->changes + 1);
	for (struct shfi_fabric_device *device = fabric->first_device; device;
	     device = device->next)
		tell_host(device);
	if (fabric->owes_traps)
		shfi_send_traps(fabric);
}

static __u32 find_long_slot(const struct shfi_subnet *subnet, __u32 port)
{
	__u32 slot = 0;

	while (slot < subnet->long_port_count &&
	       subnet->long_ports[slot] != port)
		slot++;
	return slot;
}

bool shfi_port_set_lid(struct shfi_subnet *subnet, __u32 port, __u32 lid,
		       __u8 lmc)
{
	__u32 slot = find_long_slot(subnet, port);

	if (shfi_lid_is_long(lid) && slot == subnet->long_port_count) {
		slot = find_long_slot(subnet, SHFI_NO_PORT);
		if (slot == SHFI_MAX_LONG_LIDS)
			return false;
		subnet->long_ports[slot] = port;
		subnet->long_port_count += slot == subnet->long_port_count;
	} else if (!shfi_lid_is_long(lid) && slot < subnet->long_port_count) {
		subnet->long_ports[slot] = SHFI_NO_PORT;
	}
	subnet->needs_routing |= subnet->ports[port].lid != lid ||
				 subnet->ports[port].lmc != lmc;
	subnet->ports[port].lid = lid;
	subnet->ports[port].lmc = lmc;
	return true;
}

void shfi_port_set_capabilities(struct shfi_fabric *fabric, __u32 index,
				__u32 set, __u32 clear)
{
	struct shfi_subnet_port *port = &fabric->subnet->ports[index];
	__u32 old = port->capabilities, new = (old | set) & ~clear;

	if (new == old)
		return;
	shfi_subnet_begin(fabric);
	port->capabilities = new;
	fabric->other_managers +=
		!!(new &SHFI_PORT_IS_SM) - !!(old & SHFI_PORT_IS_SM);
	port->owes_trap = fabric->owes_traps = true;
	shfi_subnet_commit(fabric);
}
