// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A site: the fabric of one network namespace's RoCE devices, and their QP1's wire. */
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

struct site {
	struct shfi_fabric fabric;
	struct list_head entry;
	struct net *net;
	unsigned int devices;
	struct llist_head letters; /* to be sent, newest first */
	struct work_struct work;
};

struct letter {
	struct llist_node node;
	struct shfi_mad mad;
};

static DEFINE_MUTEX(sites_mutex);
static LIST_HEAD(sites);

static struct site *to_site(struct shfi_fabric *fabric)
{
	return container_of(fabric, struct site, fabric);
}

struct net *shfi_site_net(struct shfi_fabric *fabric)
{
	return to_site(fabric)->net;
}

void shfi_site_post(struct shfi_fabric *fabric, const struct shfi_mad *mad)
{
	struct letter *letter = kmalloc(sizeof(*letter), GFP_ATOMIC);

	if (!letter)
		return;
	letter->mad = *mad;
	llist_add(&letter->node, &to_site(fabric)->letters);
	schedule_work(&to_site(fabric)->work);
}

static void send_letters(struct site *site)
{
	struct llist_node *oldest =
		llist_reverse_order(llist_del_all(&site->letters));
	struct letter *letter, *next;

	llist_for_each_entry_safe(letter, next, oldest, node) {
		struct shfi_fabric_device *device =
			shfi_device_for(&site->fabric, &letter->mad.route);

		if (device)
			shfi_gsi_deliver(device, &letter->mad);
		else
			shfi_udp_send_mad(&site->fabric, &letter->mad);
		kfree(letter);
	}
}

/* Returns true if there may be more. */
static bool receive_letters(struct site *site)
{
	struct shfi_fabric_device *device;
	struct shfi_mad mad;

	for (int i = 0; i < DATAGRAMS_AT_ONCE; i++) {
		if (shfi_udp_receive_mad(&site->fabric, &mad, &device))
			return false;
		if (device)
			shfi_gsi_deliver(device, &mad);
	}
	return true;
}

static void carry_letters(struct work_struct *work)
{
	struct site *site = container_of(work, struct site, work);

	mutex_lock(&shfi_fabric_mutex);
	send_letters(site);
	if (receive_letters(site))
		schedule_work(work);
	mutex_unlock(&shfi_fabric_mutex);
}

static void on_datagram(struct sock *sk)
{
	/* Pairs with the release in open_site(). */
	struct site *site = smp_load_acquire(&sk->sk_user_data);

	if (site)
		schedule_work(&site->work);
}

static struct site *open_site(struct net *net)
{
	struct site *site = kzalloc(sizeof(*site), GFP_KERNEL);
	struct sock *inlet;
	int err;

	if (!site)
		return ERR_PTR(-ENOMEM);
	site->net = net;
	INIT_WORK(&site->work, carry_letters);
	shfi_fabric_init(&site->fabric, false);
	err = shfi_udp_open(&site->fabric, share_roce);
	if (err) {
		kfree(site);
		return ERR_PTR(err);
	}
	/*
	 * Our own sockets must not keep the namespace alive, nor outlast it. One
	 * that is ending waits for its loopback interface, which cannot move out.
	 */
	dev_hold(net->loopback_dev);
	inlet = to_socket(site->fabric.udp->inlets[0].socket)->sk;
	/* Pairs with the acquire in on_datagram(). */
	smp_store_release(&inlet->sk_user_data, site);
	WRITE_ONCE(inlet->sk_data_ready, on_datagram);
	list_add(&site->entry, &sites);
	return site;
}

static void close_site(struct site *site)
{
	struct letter *letter, *next;

	list_del(&site->entry);
	shfi_socket_unbind(site->fabric.udp->inlets[0].socket);
	synchronize_net();
	cancel_work_sync(&site->work);
	llist_for_each_entry_safe(letter, next, llist_del_all(&site->letters),
				  node)
		kfree(letter);
	shfi_fabric_destroy(&site->fabric);
	dev_put(site->net->loopback_dev);
	kfree(site);
}

static struct site *find_site(const struct net *net)
{
	struct site *site;

	list_for_each_entry(site, &sites, entry)
		if (site->net == net)
			return site;
	return NULL;
}

struct shfi_fabric *shfi_site_get(struct net *net)
{
	struct site *site;

	mutex_lock(&sites_mutex);
	site = find_site(net) ?: open_site(net);
	if (!IS_ERR(site))
		site->devices++;
	mutex_unlock(&sites_mutex);
	return IS_ERR(site) ? ERR_CAST(site) : &site->fabric;
}

void shfi_site_put(struct shfi_fabric *fabric)
{
	mutex_lock(&sites_mutex);
	if (!--to_site(fabric)->devices)
		close_site(to_site(fabric));
	mutex_unlock(&sites_mutex);
}
