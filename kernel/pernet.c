// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Per-namespace state: the fabric that the RoCE devices of one network namespace share, and the
 * work item that sends and receives their MADs.
 */
#include <linux/llist.h>
#include <linux/module.h>
#include <net/sock.h>

#include "management.h"

#define DATAGRAMS_AT_ONCE 64

static bool share_roce;
module_param(share_roce, bool, 0444);
MODULE_PARM_DESC(
	share_roce,
	"Let several users have RoCE QPs at once, although each could then take the others' packets");

struct pernet {
	struct shfi_fabric fabric;
	struct list_head entry;
	struct net *net;
	unsigned int devices;
	struct llist_head send_queue; /* MADs to be sent, newest first */
	struct work_struct work;
};

struct queued_mad {
	struct llist_node node;
	struct shfi_mad mad;
};

static DEFINE_MUTEX(pernet_mutex);
static LIST_HEAD(pernet_list);

static struct pernet *to_pernet(struct shfi_fabric *fabric)
{
	return container_of(fabric, struct pernet, fabric);
}

struct net *shfi_pernet_net(struct shfi_fabric *fabric)
{
	return to_pernet(fabric)->net;
}

void shfi_pernet_post_mad(struct shfi_fabric *fabric,
			  const struct shfi_mad *mad)
{
	struct queued_mad *queued = kmalloc(sizeof(*queued), GFP_ATOMIC);

	if (!queued)
		return;
	queued->mad = *mad;
	llist_add(&queued->node, &to_pernet(fabric)->send_queue);
	schedule_work(&to_pernet(fabric)->work);
}

static void send_mads(struct pernet *pernet)
{
	struct llist_node *oldest =
		llist_reverse_order(llist_del_all(&pernet->send_queue));
	struct queued_mad *queued, *next;

	llist_for_each_entry_safe(queued, next, oldest, node) {
		struct shfi_fabric_device *device =
			shfi_device_for(&pernet->fabric, &queued->mad.route);

		if (device)
			shfi_deliver_roce_mad(device, &queued->mad);
		else
			shfi_udp_send_mad(&pernet->fabric, &queued->mad);
		kfree(queued);
	}
}

/* Returns true if more datagrams may be waiting. */
static bool receive_mads(struct pernet *pernet)
{
	struct shfi_fabric_device *device;
	struct shfi_mad mad;

	for (int i = 0; i < DATAGRAMS_AT_ONCE; i++) {
		if (shfi_udp_receive_mad(&pernet->fabric, &mad, &device))
			return false;
		if (device)
			shfi_deliver_roce_mad(device, &mad);
	}
	return true;
}

static void mad_work(struct work_struct *work)
{
	struct pernet *pernet = container_of(work, struct pernet, work);

	shfi_lock_fabric();
	send_mads(pernet);
	if (receive_mads(pernet))
		schedule_work(work);
	shfi_unlock_fabric();
}

static void on_datagram(struct sock *sk)
{
	/* Pairs with the release in open_pernet(). */
	struct pernet *pernet = smp_load_acquire(&sk->sk_user_data);

	if (pernet)
		schedule_work(&pernet->work);
}

static struct pernet *open_pernet(struct net *net)
{
	struct pernet *pernet = kzalloc(sizeof(*pernet), GFP_KERNEL);
	struct sock *rx_socket;
	int err;

	if (!pernet)
		return ERR_PTR(-ENOMEM);
	pernet->net = net;
	INIT_WORK(&pernet->work, mad_work);
	shfi_fabric_init(&pernet->fabric, false);
	err = shfi_fabric_adopt_subnet(&pernet->fabric, shfi_subnet_create_roce()) ?:
		      shfi_udp_open(&pernet->fabric, share_roce);
	if (err) {
		shfi_fabric_drop_subnet(&pernet->fabric);
		kfree(pernet);
		return ERR_PTR(err);
	}
	/*
	 * The module's own sockets must neither keep the namespace alive nor outlast it. So hold
	 * the loopback interface instead: a namespace that is ending waits for that interface,
	 * which cannot be moved to another namespace.
	 */
	dev_hold(net->loopback_dev);
	rx_socket = to_socket(pernet->fabric.udp->rx_sockets[0].socket)->sk;
	/* Pairs with the acquire in on_datagram(). */
	smp_store_release(&rx_socket->sk_user_data, pernet);
	WRITE_ONCE(rx_socket->sk_data_ready, on_datagram);
	list_add(&pernet->entry, &pernet_list);
	return pernet;
}

static void close_pernet(struct pernet *pernet)
{
	struct queued_mad *queued, *next;

	list_del(&pernet->entry);
	shfi_socket_unbind(pernet->fabric.udp->rx_sockets[0].socket);
	synchronize_net();
	cancel_work_sync(&pernet->work);
	llist_for_each_entry_safe(queued, next,
				  llist_del_all(&pernet->send_queue), node)
		kfree(queued);
	shfi_fabric_destroy(&pernet->fabric);
	dev_put(pernet->net->loopback_dev);
	kfree(pernet);
}

static struct pernet *find_pernet(const struct net *net)
{
	struct pernet *pernet;

	list_for_each_entry(pernet, &pernet_list, entry)
		if (pernet->net == net)
			return pernet;
	return NULL;
}

struct shfi_fabric *shfi_pernet_get(struct net *net)
{
	struct pernet *pernet;

	mutex_lock(&pernet_mutex);
	pernet = find_pernet(net) ?: open_pernet(net);
	if (!IS_ERR(pernet))
		pernet->devices++;
	mutex_unlock(&pernet_mutex);
	return IS_ERR(pernet) ? ERR_CAST(pernet) : &pernet->fabric;
}

void shfi_pernet_put(struct shfi_fabric *fabric)
{
	mutex_lock(&pernet_mutex);
	if (!--to_pernet(fabric)->devices)
		close_pernet(to_pernet(fabric));
	mutex_unlock(&pernet_mutex);
}
