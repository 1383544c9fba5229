// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The holder interface, shfi0, which holds the IP addresses of the first InfiniBand port. The RDMA CM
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
#define RETRY_TIME (HZ / 4)
#define FIRST_JOIN_TIME (5 * HZ)

/* NOLINTBEGIN(bugprone-sizeof-expression): the RCU macros size a pointer */

/* The second is the first, while that is registered. */
static struct net_device *own_netdev;
static struct net_device __rcu *holder;
static struct ib_device *own_device;
static struct ib_sa_client sa_client;
/* Guards the next two. */
static DEFINE_MUTEX(group_mutex);
static bool is_client;
static struct ib_sa_multicast *broadcast_group;
static struct ib_event_handler event_handler;
static bool has_lost_group;
static DECLARE_COMPLETION(joined);

static void follow_port(struct work_struct *work);
static DECLARE_DELAYED_WORK(following, follow_port);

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
	netdev->netdev_ops = &holder_ops;
	netdev->header_ops = &holder_header_ops;
	netdev->type = ARPHRD_INFINIBAND;
	netdev->flags = IFF_BROADCAST | IFF_MULTICAST;
	netdev->priv_flags |= IFF_NO_QUEUE;
	netdev->mtu = HOLDER_MTU;
	netdev->addr_len = INFINIBAND_ALEN;
}

/* Another InfiniBand interface, such as IPoIB's, may have the address. */
static bool is_of_another(const struct net_device *own,
			  const struct sockaddr *address)
{
	struct net_device *owner = NULL;

	if (address && address->sa_family == AF_INET)
		owner = __ip_dev_find(
			dev_net(own),
			((const struct sockaddr_in *)address)->sin_addr.s_addr,
			false);
	else if (address && address->sa_family == AF_INET6)
		owner = ipv6_dev_find(
			dev_net(own),
			&((const struct sockaddr_in6 *)address)->sin6_addr,
			NULL);
	return owner && owner != own && owner->type == ARPHRD_INFINIBAND;
}

/* The core asks its clients in turn, and then checks that the address is one of the netdev's. */
static struct net_device *find_holder(struct ib_device *device, u32 port,
				      u16 pkey, const union ib_gid *gid,
				      const struct sockaddr *address,
				      void *data)
{
	struct net_device *netdev;

	rcu_read_lock();
	netdev = port == SHFI_PORT ? rcu_dereference(holder) : NULL;
	if (netdev && is_of_another(netdev, address))
		netdev = NULL;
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
	WRITE_ONCE(has_lost_group, status);
	if (status)
		queue_delayed_work(system_long_wq, &following, RETRY_TIME);
	else
		complete(&joined);
	return 0;
}

static void leave_group(void)
{
	if (broadcast_group)
		ib_sa_free_multicast(broadcast_group);
	broadcast_group = NULL;
	WRITE_ONCE(has_lost_group, false);
}

/* The core takes the attributes of every other multicast group from the broadcast group. */
static void join_group(struct ib_sa_mcmember_rec *member)
{
	struct ib_sa_multicast *group = ib_sa_join_multicast(
		&sa_client, own_device, SHFI_PORT, member,
		IB_SA_MCMEMBER_REC_MGID | IB_SA_MCMEMBER_REC_PORT_GID |
			IB_SA_MCMEMBER_REC_PKEY | IB_SA_MCMEMBER_REC_JOIN_STATE,
		GFP_KERNEL, on_joined, NULL);

	if (IS_ERR(group))
		on_joined((int)PTR_ERR(group), NULL);
	else
		broadcast_group = group;
}

/* Returns true if either address has changed. */
static bool set_addresses(const struct ib_sa_mcmember_rec *member)
{
	u8 own[INFINIBAND_ALEN] = {},
	   broadcast[INFINIBAND_ALEN] = { 0, 0xff, 0xff, 0xff };
	bool has_changed;

	memcpy(own + GID_OFFSET, member->port_gid.raw, SHFI_GID_SIZE);
	memcpy(broadcast + GID_OFFSET, member->mgid.raw, SHFI_GID_SIZE);
	rtnl_lock();
	has_changed = memcmp(own_netdev->dev_addr, own, sizeof(own)) != 0 ||
		      memcmp(own_netdev->broadcast, broadcast,
			     sizeof(broadcast)) != 0;
	if (has_changed) {
		dev_addr_set(own_netdev, own);
		memcpy(own_netdev->broadcast, broadcast, sizeof(broadcast));
		if (own_netdev->reg_state == NETREG_REGISTERED)
			call_netdevice_notifiers(NETDEV_CHANGEADDR, own_netdev);
	}
	rtnl_unlock();
	return has_changed;
}

/* As an IPoIB interface does, the holder belongs to the partition of its port's first P_Key. */
static void follow_port(struct work_struct *work)
{
	struct shfi_fabric_device *device = to_fabric_device(own_device);
	struct ib_sa_mcmember_rec member = { .join_state = SHFI_JOINS_FULLY };
	bool may_join;
	u16 pkey;

	shfi_lock_fabric();
	pkey = shfi_port_of(device, SHFI_PORT)->pkeys[0] | SHFI_FULL_MEMBER;
	shfi_device_gid(device, SHFI_PORT, 0, member.port_gid.raw);
	may_join = shfi_port_is_active(device, SHFI_PORT) &&
		   shfi_partition_of(pkey);
	shfi_unlock_fabric();
	member.pkey = cpu_to_be16(pkey);
	shfi_broadcast_mgid(member.mgid.raw, pkey);

	mutex_lock(&group_mutex);
	if (set_addresses(&member) || READ_ONCE(has_lost_group))
		leave_group();
	if (is_client && may_join && !broadcast_group)
		join_group(&member);
	mutex_unlock(&group_mutex);
}

static void on_event(struct ib_event_handler *handler, struct ib_event *event)
{
	mod_delayed_work(system_long_wq, &following, 0);
}

static int add_client(struct ib_device *device)
{
	if (device != own_device)
		return -EOPNOTSUPP;
	ib_sa_register_client(&sa_client);
	mutex_lock(&group_mutex);
	is_client = true;
	mutex_unlock(&group_mutex);
	INIT_IB_EVENT_HANDLER(&event_handler, device, on_event);
	ib_register_event_handler(&event_handler);
	on_event(NULL, NULL);
	return 0;
}

static void remove_client(struct ib_device *device, void *data)
{
	ib_unregister_event_handler(&event_handler);
	mutex_lock(&group_mutex);
	is_client = false;
	leave_group();
	mutex_unlock(&group_mutex);
	cancel_delayed_work_sync(&following);
	ib_sa_unregister_client(&sa_client);
}

/* The core also removes and adds its clients when the device changes namespace. */
static struct ib_client client = {
	.name = "softhfi",
	.add = add_client,
	.remove = remove_client,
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
	own_netdev = netdev;
	err = ib_register_client(&client);
	if (err)
		goto err_free;
	flush_delayed_work(&following);
	/* So that a program can use multicast as soon as the module has been loaded. */
	if (to_fabric_device(device)->fabric->subnet->is_self_managed &&
	    shfi_port_is_active(to_fabric_device(device), SHFI_PORT))
		wait_for_completion_timeout(&joined, FIRST_JOIN_TIME);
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
