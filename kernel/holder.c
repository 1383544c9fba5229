// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The holder interface, shfi0, which holds the IP addresses of the InfiniBand port. The RDMA CM
 * pairs an InfiniBand port only with a netdev of type ARPHRD_INFINIBAND, so this one takes IPoIB's
 * place. It carries no packets.
 */
#include <linux/if_arp.h>
#include <linux/if_infiniband.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <rdma/ib_sa.h>

#include "../fabric/cm_messages.h"
#include "management.h"

/* An IPoIB link-layer address is a QP number followed by a GID. */
#define GID_OFFSET 4
#define HOLDER_MTU 4092
#define FULL_MEMBER 1

/* The IPv4 broadcast group of the default partition. */
static const u8 broadcast_address[INFINIBAND_ALEN] = {
	0x00, 0xff, 0xff, 0xff, 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff,
	0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0xff, 0xff, 0xff, 0xff,
};

/* NOLINTBEGIN(bugprone-sizeof-expression): the RCU macros size a pointer */

static struct net_device __rcu *holder;
static struct ib_device *own_device;
static struct ib_sa_client sa_client;
static struct ib_sa_multicast *broadcast_group;
static DECLARE_COMPLETION(joined);

static netdev_tx_t drop(struct sk_buff *skb, struct net_device *netdev)
{
	dev_kfree_skb_any(skb);
	return NETDEV_TX_OK;
}

static const struct net_device_ops holder_ops = {
	.ndo_start_xmit = drop,
};

/* A netdev with no header_ops does no ARP, so even an address that nobody has would resolve. */
static const struct header_ops holder_header_ops;

static void set_up(struct net_device *netdev)
{
	u8 address[INFINIBAND_ALEN] = {};

	netdev->netdev_ops = &holder_ops;
	netdev->header_ops = &holder_header_ops;
	netdev->type = ARPHRD_INFINIBAND;
	netdev->flags = IFF_BROADCAST | IFF_MULTICAST;
	netdev->priv_flags |= IFF_NO_QUEUE;
	netdev->mtu = HOLDER_MTU;
	netdev->addr_len = INFINIBAND_ALEN;
	shfi_device_gid(to_fabric_device(own_device), SHFI_PORT, 0,
			address + GID_OFFSET);
	dev_addr_set(netdev, address);
	memcpy(netdev->broadcast, broadcast_address, INFINIBAND_ALEN);
}

/* Always returns the holder. The core then checks that the address is one of the holder's. */
static struct net_device *find_holder(struct ib_device *device, u32 port,
				      u16 pkey, const union ib_gid *gid,
				      const struct sockaddr *address,
				      void *data)
{
	struct net_device *netdev;

	rcu_read_lock();
	netdev = rcu_dereference(holder);
	dev_hold(netdev);
	rcu_read_unlock();
	return netdev;
}

static void claim_ipv4(struct net_device *netdev,
		       struct shfi_cm_ip_header *header)
{
	struct in_device *addresses = __in_dev_get_rcu(netdev);
	const struct in_ifaddr *first =
		addresses ? rcu_dereference(addresses->ifa_list) : NULL;

	if (!first || header->destination[SHFI_IPV4_OFFSET] != IN_LOOPBACKNET)
		return;
	memcpy(header->source + SHFI_IPV4_OFFSET, &first->ifa_local,
	       sizeof(first->ifa_local));
	memcpy(header->destination, header->source, sizeof(header->source));
}

static void claim_ipv6(struct net_device *netdev,
		       struct shfi_cm_ip_header *header)
{
	const struct in6_addr loopback = IN6ADDR_LOOPBACK_INIT;
	struct inet6_dev *addresses = __in6_dev_get(netdev);
	const struct inet6_ifaddr *first;

	if (!addresses ||
	    memcmp(header->destination, &loopback, sizeof(loopback)) != 0)
		return;
	first = list_first_or_null_rcu(&addresses->addr_list,
				       struct inet6_ifaddr, if_list);
	if (!first)
		return;
	memcpy(header->source, &first->addr, sizeof(first->addr));
	memcpy(header->destination, header->source, sizeof(header->source));
}

/*
 * The passive side of the RDMA CM refuses a request whose route does not lead through the holder.
 */
void shfi_holder_claim_loopback(struct ib_mad *mad)
{
	union shfi_cm_message *message = (union shfi_cm_message *)mad->data;
	u16 attribute = be16_to_cpu(mad->mad_hdr.attr_id);
	struct shfi_cm_ip_header *header;
	struct net_device *netdev;

	if (attribute == SHFI_CM_REQ)
		header = (struct shfi_cm_ip_header *)message->req.private_data;
	else if (attribute == SHFI_CM_SIDR_REQ)
		header = (struct shfi_cm_ip_header *)
				 message->sidr_req.private_data;
	else
		return;

	rcu_read_lock();
	netdev = rcu_dereference(holder);
	if (netdev && shfi_cm_ip_version(header) == 4)
		claim_ipv4(netdev, header);
	else if (netdev && shfi_cm_ip_version(header) == 6)
		claim_ipv6(netdev, header);
	rcu_read_unlock();
}

static int on_joined(int status, struct ib_sa_multicast *group)
{
	complete(&joined);
	return 0;
}

/* The core takes the attributes of every other multicast group from the broadcast group. */
static int join_broadcast_group(struct ib_device *device)
{
	struct ib_sa_mcmember_rec member = { .join_state = FULL_MEMBER };

	if (device != own_device)
		return -EOPNOTSUPP;
	memcpy(member.mgid.raw, broadcast_address + GID_OFFSET,
	       sizeof(member.mgid));
	shfi_device_gid(to_fabric_device(device), SHFI_PORT, 0,
			member.port_gid.raw);
	ib_sa_register_client(&sa_client);
	broadcast_group = ib_sa_join_multicast(
		&sa_client, device, SHFI_PORT, &member,
		IB_SA_MCMEMBER_REC_MGID | IB_SA_MCMEMBER_REC_PORT_GID |
			IB_SA_MCMEMBER_REC_JOIN_STATE,
		GFP_KERNEL, on_joined, NULL);
	if (IS_ERR(broadcast_group)) {
		ib_sa_unregister_client(&sa_client);
		return (int)PTR_ERR(broadcast_group);
	}
	wait_for_completion(&joined);
	return 0;
}

static void leave_broadcast_group(struct ib_device *device, void *data)
{
	ib_sa_free_multicast(broadcast_group);
	ib_sa_unregister_client(&sa_client);
}

/* The core also removes and adds its clients when the device changes namespace. */
static struct ib_client client = {
	.name = "softhfi",
	.add = join_broadcast_group,
	.remove = leave_broadcast_group,
	.get_net_dev_by_params = find_holder,
};

int shfi_holder_create(struct ib_device *device)
{
	struct net_device *netdev;
	int err;

	own_device = device;
	netdev = alloc_netdev(0, "shfi%d", NET_NAME_ENUM, set_up);
	if (!netdev)
		return -ENOMEM;
	SET_NETDEV_DEV(netdev, device->dev.parent);
	err = ib_register_client(&client);
	if (err)
		goto err_free;
	err = register_netdev(netdev);
	if (err)
		goto err_client;
	rcu_assign_pointer(holder, netdev);
	return 0;

err_client:
	ib_unregister_client(&client);
err_free:
	free_netdev(netdev);
	return err;
}

void shfi_holder_destroy(void)
{
	struct net_device *netdev = rcu_replace_pointer(holder, NULL, true);

	synchronize_rcu();
	unregister_netdev(netdev);
	ib_unregister_client(&client);
	free_netdev(netdev);
}

/* NOLINTEND(bugprone-sizeof-expression) */
