// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A device's identity and port, and for RoCE the addresses that are its GIDs. */
#include "fabric.h"
#include "udp.h"

/* The most header bytes in a packet, as Linux reckons: GRH, UDP, BTH, XRC, atomic and ICRC. */
#define MOST_OVERHEAD 96
#define SMALLEST_MTU 256

void shfi_device_follow_node(struct shfi_fabric_device *device)
{
	const struct shfi_subnet_node *node =
		shfi_node_of(device->fabric->subnet, device->first_port);

	for (; device->ports < node->ports && device->ports < SHFI_MAX_PORTS;
	     device->ports++)
		device->shown[device->ports] =
			*shfi_port_of(device, device->ports + 1);
}

void shfi_device_init_infiniband(struct shfi_fabric_device *device,
				 struct shfi_fabric *fabric, __u32 index)
{
	struct shfi_subnet_node *node = shfi_subnet_node(fabric->subnet, index);

	node->is_device = true;
	memset(device, 0, sizeof(*device));
	device->fabric = fabric;
	device->guid = node->guid;
	device->system_guid = node->system_guid;
	device->mtu = SHFI_MTU_4096;
	device->first_port = node->first_port;
	device->active = true;
	device->next = fabric->first_device;
	fabric->first_device = fabric->devices[index] = device;
	shfi_device_follow_node(device);
}

void shfi_device_init_roce(struct shfi_fabric_device *device,
			   struct shfi_fabric *fabric, __u32 ifindex,
			   const __u8 mac[6])
{
	memset(device, 0, sizeof(*device));
	device->fabric = fabric;
	device->ifindex = ifindex;
	device->ports = 1;
	/* IPv6's modified EUI-64. */
	shfi_put_be((__u8 *)&device->guid, sizeof(device->guid),
		    (shfi_get_be(mac, 3) ^ 0x020000) << 40 | 0xfffeULL << 24 |
			    shfi_get_be(mac + 3, 3));
	device->system_guid = device->guid;
}

void shfi_device_tell(const struct shfi_fabric_endpoint *endpoint, bool gone)
{
	const struct shfi_fabric_device *device = endpoint->context->device;
	const struct shfi_fabric_udp *udp = device->fabric->udp;
	struct shfi_file *memory = endpoint->numbers.memory;

	shfi_memory_set(memory,
			offsetof(struct shfi_endpoint_memory, first_port),
			device->first_port);
#define NETWORK(field) offsetof(struct shfi_endpoint_memory, network.field)
	shfi_memory_set(memory, NETWORK(mtu), shfi_mtu_bytes(device->mtu));
	shfi_memory_set(memory, NETWORK(gone), gone);
	if (udp) {
		shfi_memory_set(memory, NETWORK(device), device->ifindex);
		shfi_memory_write(memory, NETWORK(addresses), udp->addresses,
				  sizeof(udp->addresses));
	}
	if (gone)
		shfi_doorbell_ring(endpoint->notice);
}

void shfi_fabric_tell_all(struct shfi_fabric *fabric)
{
	struct shfi_fabric_endpoint *endpoint;
	__u32 id;

	shfi_table_for_each(&fabric->endpoints, id, endpoint)
		shfi_device_tell(endpoint, endpoint->context->device->gone);
}

bool shfi_device_follow(struct shfi_fabric_device *device, const char *name,
			__u32 link_mtu, bool up)
{
	bool changed = device->active != up;

	memset(device->netdev, 0, sizeof(device->netdev));
	memcpy(device->netdev, name, strnlen(name, sizeof(device->netdev) - 1));
	device->active = up;
	device->mtu = SHFI_MTU_4096;
	while (shfi_mtu_bytes(device->mtu) > SMALLEST_MTU &&
	       shfi_mtu_bytes(device->mtu) + MOST_OVERHEAD > link_mtu)
		device->mtu--;
	shfi_fabric_tell_all(device->fabric);
	return changed;
}

#define for_each_address(address, udp)     \
	for ((address) = (udp)->addresses; \
	     (address) < (udp)->addresses + SHFI_MAX_ADDRESSES; (address)++)

struct shfi_ip_address *
shfi_device_address(const struct shfi_fabric_device *device, __u32 gid_index)
{
	struct shfi_ip_address *address;

	for_each_address(address, device->fabric->udp)
		if (address->device == device->ifindex &&
		    address->gid_index == gid_index)
			return address;
	return NULL;
}

/* Slots are allocated cyclically, as an address handle may still name one that was freed. */
int shfi_device_add_address(struct shfi_fabric_device *device, __u32 gid_index,
			    const __u8 gid[16], __u32 ifindex)
{
	struct shfi_fabric_udp *udp = device->fabric->udp;

	for (int tries = 0; tries < SHFI_MAX_ADDRESSES; tries++) {
		__u32 slot = udp->next_address++ % SHFI_MAX_ADDRESSES;
		struct shfi_ip_address *address = &udp->addresses[slot];

		if (address->device)
			continue;
		*address = (struct shfi_ip_address){ .device = device->ifindex,
						     .ifindex = ifindex,
						     .gid_index = gid_index };
		memcpy(address->gid, gid, sizeof(address->gid));
		udp->devices[slot] = device;
		shfi_fabric_tell_all(device->fabric);
		return 0;
	}
	return -ENOSPC;
}

void shfi_device_remove_address(struct shfi_fabric_device *device,
				__u32 gid_index)
{
	struct shfi_ip_address *address =
		shfi_device_address(device, gid_index);

	if (!address)
		return;
	memset(address, 0, sizeof(*address));
	shfi_fabric_tell_all(device->fabric);
}

void shfi_device_stop(struct shfi_fabric_device *device)
{
	device->gone = true;
	shfi_fabric_tell_all(device->fabric);
}

bool shfi_device_has_stopped(const struct shfi_fabric_device *device)
{
	struct shfi_fabric_endpoint *endpoint;
	__u32 id, has_stopped;

	shfi_table_for_each(&device->fabric->endpoints, id, endpoint) {
		shfi_memory_read(endpoint->numbers.memory,
				 offsetof(struct shfi_endpoint_memory,
					  has_stopped),
				 &has_stopped, sizeof(has_stopped));
		if (endpoint->context->device == device && !has_stopped)
			return false;
	}
	return true;
}

void shfi_device_remove(struct shfi_fabric_device *device)
{
	struct shfi_ip_address *address;

	for_each_address(address, device->fabric->udp)
		if (address->device == device->ifindex)
			memset(address, 0, sizeof(*address));
	device->active = false;
	shfi_device_stop(device);
}

bool shfi_device_is_addressed(const struct shfi_fabric_device *device)
{
	const struct shfi_ip_address *address;

	for_each_address(address, device->fabric->udp)
		if (address->device == device->ifindex &&
		    !shfi_gid_is_link_local(address->gid))
			return true;
	return false;
}

void shfi_device_default_gid(const struct shfi_fabric_device *device,
			     __u8 gid[16])
{
	shfi_put_be(gid, 8, SHFI_SUBNET_PREFIX);
	memcpy(gid + 8, &device->guid, sizeof(device->guid));
}

void shfi_device_gid(const struct shfi_fabric_device *device, __u32 port,
		     int index, __u8 gid[16])
{
	const struct shfi_subnet_port *at = shfi_port_of(device, port);
	const struct shfi_ip_address *address =
		device->ifindex ? shfi_device_address(device, index) : NULL;

	memset(gid, 0, SHFI_GID_SIZE);
	if (address) {
		memcpy(gid, address->gid, SHFI_GID_SIZE);
	} else if (!index && device->ifindex) {
		shfi_device_default_gid(device, gid);
	} else if (!index) {
		shfi_port_gid(at, gid);
	} else if (index == SHFI_LID_GID_INDEX && shfi_lid_is_long(at->lid)) {
		shfi_lid_gid(at, 0, gid);
	}
}

int shfi_device_find_gid(const struct shfi_fabric_device *device,
			 const __u8 gid[16])
{
	const struct shfi_ip_address *address;

	for_each_address(address, device->fabric->udp)
		if (address->device == device->ifindex &&
		    shfi_gid_equals(address->gid, gid))
			return (int)address->gid_index;
	return -ENOENT;
}

struct shfi_fabric_device *shfi_device_at(const struct shfi_fabric *fabric,
					  const __u8 gid[16], __u32 ifindex)
{
	const struct shfi_ip_address *address;

	for_each_address(address, fabric->udp)
		if (address->device && shfi_gid_equals(address->gid, gid) &&
		    (!ifindex || address->ifindex == ifindex))
			return fabric->udp
				->devices[address - fabric->udp->addresses];
	return NULL;
}

int shfi_device_find_path(struct shfi_fabric_device *device,
			  struct shfi_call *call)
{
	const __u8 *dgid = call->request.dgid;
	const struct shfi_ip_address *source;

	if (!device->ifindex)
		return -EOPNOTSUPP;
	if (device->gone)
		return -ENODEV;
	source = shfi_device_address(device, call->request.sgid_index);
	if (!source)
		return -ENODATA;
	if (shfi_gid_is_ipv4(source->gid) != shfi_gid_is_ipv4(dgid))
		return -EINVAL;
	call->resp.path.source = source - device->fabric->udp->addresses;
	call->resp.path.is_local = shfi_device_at(device->fabric, dgid, 0) !=
				   NULL;
	call->resp_size = sizeof(call->resp.path);
	return 0;
}
