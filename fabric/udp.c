// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The sockets of a RoCE fabric: how each kind is set up, lent and taken back. */
#include "udp.h"

/* The kernel caps this at net.core.rmem_max or wmem_max. */
#define BUFFER_SIZE (4 << 20)
/* More datagrams than a socket can hold. It bounds draining, as more may keep arriving. */
#define MOST_QUEUED 65536

/* Traits of a socket, each of which needs some options. */
enum {
	RECEIVES = 1 << 0,
	MERGES = 1 << 1,
	SENDS = 1 << 2,
	LENT = 1 << 3,
};

static const struct option {
	int trait;
	int family; /* zero if the option is for both families */
	int level, name, value;
} options[] = {
	{ RECEIVES | SENDS, AF_INET6, IPPROTO_IPV6, IPV6_V6ONLY, 0 },

	{ RECEIVES, 0, SOL_SOCKET, SO_REUSEPORT, 1 },
	{ RECEIVES, 0, SOL_SOCKET, SO_RCVBUF, BUFFER_SIZE },
	{ RECEIVES, 0, IPPROTO_IP, IP_MULTICAST_ALL, 0 },
	{ RECEIVES, 0, IPPROTO_IP, IP_RECVTOS, 1 },
	{ RECEIVES, 0, IPPROTO_IP, IP_RECVTTL, 1 },
	{ RECEIVES, AF_INET, IPPROTO_IP, IP_PKTINFO, 1 },
	{ RECEIVES, AF_INET6, IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0 },
	{ RECEIVES, AF_INET6, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1 },
	{ RECEIVES, AF_INET6, IPPROTO_IPV6, IPV6_RECVTCLASS, 1 },
	{ RECEIVES, AF_INET6, IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 1 },
	/* Adapters and rxe send no checksum. */
	{ RECEIVES, AF_INET6, IPPROTO_UDP, UDP_NO_CHECK6_RX, 1 },
	{ MERGES, 0, IPPROTO_UDP, UDP_GRO, 1 },

	{ SENDS, 0, SOL_SOCKET, SO_SNDBUF, BUFFER_SIZE },
	/*
	 * The ICRC covers the IPv4 id. Only in this mode, and on an unconnected socket, is the id
	 * predictable: it counts from zero in each sendmsg().
	 */
	{ SENDS, 0, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE },
	{ SENDS, AF_INET6, IPPROTO_IPV6, IPV6_MTU_DISCOVER,
	  IPV6_PMTUDISC_PROBE },
	/* Members on this host get a multicast through shared memory, so it must not loop back. */
	{ SENDS, 0, IPPROTO_IP, IP_MULTICAST_LOOP, 0 },
	{ SENDS, AF_INET6, IPPROTO_IPV6, IPV6_MULTICAST_LOOP, 0 },
};

static int create(struct shfi_fabric *fabric, int family, int traits,
		  struct shfi_socket **socket)
{
	unsigned int flags = (traits & LENT ? SHFI_SOCKET_TO_LEND : 0) |
			     (traits & RECEIVES ? SHFI_SOCKET_SHARES_PORT : 0);
	int err = shfi_socket_create(fabric, family, flags, socket);

	if (err)
		return err;
	for (size_t i = 0; i < sizeof(options) / sizeof(*options) && !err; i++)
		if ((options[i].trait & traits) &&
		    (!options[i].family || options[i].family == family))
			err = shfi_socket_set(*socket, options[i].level,
					      options[i].name,
					      options[i].value);
	if (err)
		shfi_socket_put(*socket);
	return err;
}

/* bind_to_any() and open_tx_socket() return the port, or a negative errno. */
static int bind_to_any(struct shfi_socket *socket, int family, __u16 port)
{
	union shfi_socket_address any;

	memset(&any, 0, sizeof(any));
	any.any.sa_family = family;
	shfi_put_be((__u8 *)&any.ipv4.sin_port, 2, port);
	return shfi_socket_bind(socket, &any, sizeof(any));
}

static int open_tx_socket(struct shfi_fabric *fabric, int traits,
			  struct shfi_socket **socket)
{
	int result =
		create(fabric, fabric->udp->family, SENDS | traits, socket);

	if (result)
		return result;
	result = bind_to_any(*socket, fabric->udp->family, 0);
	if (result < 0)
		shfi_socket_put(*socket);
	return result;
}

static int add_rx_socket(struct shfi_fabric *fabric, int traits)
{
	struct shfi_fabric_udp *udp = fabric->udp;
	struct shfi_socket **socket =
		&udp->rx_sockets[udp->rx_socket_count].socket;
	int result = create(fabric, udp->family, RECEIVES | traits, socket);

	if (result)
		return result;
	/*
	 * Attach the filter before the first bind. A socket that has a filter joins no existing
	 * group, so the bind fails if another program has the port.
	 */
	if (!udp->rx_socket_count)
		result = shfi_udp_steer(fabric);
	if (!result)
		result = bind_to_any(*socket, udp->family, SHFI_ROCE_PORT);
	if (result < 0) {
		shfi_socket_put(*socket);
		return result;
	}
	udp->rx_sockets[udp->rx_socket_count++].was_with_process = false;
	return 0;
}

static int begin_opening(struct shfi_fabric *fabric, int family,
			 bool users_share)
{
	fabric->udp = shfi_zalloc(sizeof(*fabric->udp));
	if (!fabric->udp)
		return -ENOMEM;
	fabric->udp->users_share = users_share;
	fabric->udp->family = family;
	return 0;
}

/* @result is that of getting the receive sockets. */
static int finish_opening(struct shfi_fabric *fabric, int result)
{
	struct shfi_socket *tx_socket = NULL;

	if (!result)
		result = open_tx_socket(fabric, 0, &tx_socket);
	if (result <= 0) {
		shfi_udp_close(fabric);
		return result;
	}
	fabric->udp->mad_tx_socket = tx_socket;
	fabric->udp->mad_port = result;
	return 0;
}

int shfi_udp_open(struct shfi_fabric *fabric, bool users_share)
{
	int result = begin_opening(fabric, AF_INET6, users_share);

	if (result)
		return result;
	result = add_rx_socket(fabric, 0);
	if (result == -EAFNOSUPPORT) {
		fabric->udp->family = AF_INET;
		result = add_rx_socket(fabric, 0);
	}
	return finish_opening(fabric, result);
}

int shfi_udp_reopen(struct shfi_fabric *fabric, int family,
		    struct shfi_socket *const *sockets, __u32 count)
{
	int err = begin_opening(fabric, family, true);

	for (__u32 slot = 0; slot < count; slot++)
		if (err)
			shfi_socket_put(sockets[slot]);
		else
			fabric->udp->rx_sockets[fabric->udp->rx_socket_count++]
				.socket = sockets[slot];
	return err ?: finish_opening(fabric, 0);
}

void shfi_udp_close(struct shfi_fabric *fabric)
{
	struct shfi_fabric_udp *udp = fabric->udp;

	while (udp->rx_socket_count--) {
		shfi_socket_unbind(
			udp->rx_sockets[udp->rx_socket_count].socket);
		shfi_socket_put(udp->rx_sockets[udp->rx_socket_count].socket);
	}
	if (udp->mad_tx_socket)
		shfi_socket_put(udp->mad_tx_socket);
	shfi_free(udp);
	fabric->udp = NULL;
}

static void drain(struct shfi_socket *socket)
{
	struct shfi_udp_control cmsg;
	char byte;

	for (int i = 0; i < MOST_QUEUED; i++)
		if (shfi_socket_receive(socket, &cmsg, &byte, sizeof(byte)) < 0)
			break;
}

/*
 * Only the last socket may leave the group. If another left, the kernel would move the last into
 * the freed slot, and the filter's slot numbers would be wrong.
 */
static void close_spare_rx_sockets(struct shfi_fabric_udp *udp)
{
	while (udp->rx_socket_count > 1 &&
	       !udp->rx_sockets[udp->rx_socket_count - 1].lent &&
	       shfi_socket_unbind(
		       udp->rx_sockets[udp->rx_socket_count - 1].socket))
		shfi_socket_put(udp->rx_sockets[--udp->rx_socket_count].socket);
}

/* A process that has kept its socket could read from it, and set its options, under the kernel's QPs. */
static bool may_lend(const struct shfi_rx_socket *rx, bool to_kernel)
{
	return !rx->lent && !(to_kernel && rx->was_with_process);
}

static int lend_rx_socket(struct shfi_fabric_endpoint *endpoint,
			  struct shfi_call *call)
{
	struct shfi_fabric *fabric = endpoint->context->fabric;
	struct shfi_fabric_udp *udp = fabric->udp;
	bool to_kernel = endpoint->context->is_kernel;
	__u32 slot = 1;
	int err = 0;

	if (endpoint->rx_slot || endpoint->numbers.qps.size)
		return -EINVAL;
	close_spare_rx_sockets(udp);
	if (!udp->users_share && udp->rx_socket_count > 1 &&
	    udp->user != call->uid)
		return -EUSERS;
	while (slot < udp->rx_socket_count &&
	       !may_lend(&udp->rx_sockets[slot], to_kernel))
		slot++;
	if (slot > SHFI_MAX_STEERED_BLOCKS)
		return -ENOMEM;
	if (slot == udp->rx_socket_count)
		err = add_rx_socket(fabric, MERGES | LENT);
	if (err)
		return err;
	drain(udp->rx_sockets[slot].socket);
	udp->rx_sockets[slot].lent = true;
	udp->rx_sockets[slot].was_with_process = !to_kernel;
	udp->user = call->uid;
	endpoint->rx_slot = slot;
	call->doorbell = shfi_socket_file(udp->rx_sockets[slot].socket);
	return 0;
}

void shfi_udp_take_back(struct shfi_fabric_endpoint *endpoint)
{
	struct shfi_fabric *fabric = endpoint->context->fabric;
	struct shfi_fabric_udp *udp = fabric->udp;

	udp->rx_sockets[endpoint->rx_slot].lent = false;
	endpoint->rx_slot = 0;
	shfi_udp_steer(fabric);
	close_spare_rx_sockets(udp);
}

/* The filter does not see multicasts, so each receiving process has its own socket for a group. */
static int open_group(struct shfi_fabric_device *device, const __u8 *gid,
		      struct shfi_socket **socket)
{
	union shfi_socket_address group;
	__u32 size = shfi_socket_address(&group, gid, device->ifindex);
	int result = shfi_gid_is_multicast(gid) ?
			     create(device->fabric, group.any.sa_family,
				    RECEIVES | LENT, socket) :
			     -EINVAL;

	if (result)
		return result;
	result = shfi_socket_set(*socket, SOL_SOCKET, SO_BINDTOIFINDEX,
				 (int)device->ifindex);
	if (!result)
		result = shfi_socket_bind(*socket, &group, size);
	if (result < 0)
		shfi_socket_put(*socket);
	return result;
}

int shfi_udp_lend(struct shfi_fabric_endpoint *endpoint, struct shfi_call *call)
{
	struct shfi_fabric_device *device = endpoint->context->device;
	struct shfi_socket *socket;
	int port;

	if (!device->ifindex)
		return -EOPNOTSUPP;
	if (!endpoint->context->is_kernel &&
	    !shfi_socket_is_for_caller(device->fabric))
		return -ENETUNREACH;
	call->resp_size = sizeof(call->resp.socket);
	if (call->request.op == SHFI_OPEN_RX_SOCKET)
		return lend_rx_socket(endpoint, call);
	if (!endpoint->rx_slot)
		return -EINVAL;
	port = call->request.op == SHFI_OPEN_TX_SOCKET ?
		       open_tx_socket(device->fabric, LENT, &socket) :
		       open_group(device, call->request.group.gid, &socket);
	if (port <= 0)
		return port;
	call->resp.socket.port = port;
	call->doorbell = shfi_socket_file(socket);
	shfi_socket_put(socket);
	return 0;
}
