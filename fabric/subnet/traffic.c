// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The traffic counters of switches. No packet visits a switch, so providers count what they send on
 * each path, and the back end adds that to the ports on the path: when someone asks, and before the
 * routes change.
 */
#include "management.h"

/* Accounting that takes longer than this is then left out for several times as long. */
#define BRIEF_TIME_NS 1000000
#define REST_FACTOR 4
/*
 * Any user can have many multicasts counted, and the walk for each may cross every cable. So one round
 * walks only so many cables, and leaves the other multicasts to later rounds.
 */
#define ROUND_CABLES (1 << 20)
#define LAST_CABLES (1 << 17)

static void count(struct shfi_subnet_port *port, bool is_sent,
		  bool is_multicast, __u64 packets, __u64 bytes)
{
	/* Each counter of what is received follows that of what is sent. */
	__u64 *counters = port->counters + !is_sent;

	if (!port->is_of_switch)
		return;
	counters[SHFI_XMIT_BYTES] += bytes;
	counters[SHFI_XMIT_PACKETS] += packets;
	counters[is_multicast ? SHFI_MULTICAST_XMIT_PACKETS :
				SHFI_UNICAST_XMIT_PACKETS] += packets;
}

static void count_cable(struct shfi_subnet *subnet, __u32 exit,
			bool is_multicast, __u64 packets, __u64 bytes)
{
	count(&subnet->ports[exit], true, is_multicast, packets, bytes);
	count(&subnet->ports[subnet->ports[exit].peer], false, is_multicast,
	      packets, bytes);
}

/* Its sender has seen that the packets get through, so they go as an SMP would, past every filter. */
static void count_route(struct shfi_subnet *subnet, __u32 from, __u32 to,
			__u8 path_bits, __u64 packets, __u64 bytes)
{
	struct shfi_lrh lrh = { .dlid = subnet->ports[to].lid | path_bits,
				.is_smp = true };
	struct shfi_hops hops;

	if ((!packets && !bytes) ||
	    shfi_forward(subnet, from, lrh, &hops) == SHFI_NO_PORT)
		return;
	for (__u32 hop = 0; hop < hops.count; hop++)
		count_cable(subnet, hops.exits[hop], false, packets, bytes);
}

static void count_tree(struct shfi_subnet *subnet, union shfi_path_key key,
		       const struct shfi_traffic *sent, long *cables_left)
{
	struct shfi_flood flood;

	shfi_flood_begin(subnet, &flood, key.source,
			 (struct shfi_lrh){ .dlid = key.destination,
					    .is_smp = true });
	for (__u32 at; (at = shfi_flood_next(subnet, &flood)) != SHFI_NO_PORT;)
		count_cable(subnet, subnet->ports[at].peer, true, sent->packets,
			    sent->bytes);
	*cables_left -= subnet->port_count - flood.cables_left;
}

/* The target of direct placement runs no code that could count. */
static void count_at_target(struct shfi_fabric_device *sender, __u32 port,
			    const struct shfi_traffic *sent)
{
	struct shfi_fabric *fabric = sender->fabric;
	struct shfi_fabric_device *target =
		sender->ifindex ?
			sender :
			fabric->devices[fabric->subnet->ports[port].node];
	__u64 *counters;

	if (!target || port - target->first_port >= target->ports)
		return;
	counters = target->past[port - target->first_port].value;
	counters[SHFI_COUNT_DIRECT_SERVED] += sent->direct_requests;
	counters[SHFI_COUNT_DIRECT_RX_BYTES] += sent->direct_tx_bytes;
	counters[SHFI_COUNT_DIRECT_TX_BYTES] += sent->direct_rx_bytes;
}

static struct shfi_traffic traffic_of(const struct shfi_path_counters *path)
{
#define OF(name) path->counters.value[SHFI_COUNT_##name]
	if (path->key.destination >= SHFI_FIRST_MULTICAST_LID)
		return (struct shfi_traffic){ .packets = path->group_packets,
					      .bytes = path->group_bytes };
	return (struct shfi_traffic){
		.packets = OF(PIO_PACKETS) + OF(SDMA_RING_PACKETS),
		.bytes = OF(PIO_BYTES) + OF(SDMA_RING_BYTES),
		.direct_requests = OF(DIRECT_REQUESTS),
		.direct_tx_bytes = OF(DIRECT_TX_BYTES),
		.direct_rx_bytes = OF(DIRECT_RX_BYTES),
	};
#undef OF
}

static void account_path(struct shfi_fabric_device *device,
			 const struct shfi_path_counters *path,
			 const struct shfi_traffic *total, long *cables_left)
{
	struct shfi_subnet *subnet = device->fabric->subnet;
	union shfi_path_key key = path->key;
#define SINCE(field) .field = total->field - path->accounted.field
	struct shfi_traffic sent = { SINCE(packets), SINCE(bytes),
				     SINCE(direct_requests),
				     SINCE(direct_tx_bytes),
				     SINCE(direct_rx_bytes) };
#undef SINCE

	if (key.destination >= SHFI_FIRST_MULTICAST_LID) {
		count_tree(subnet, key, &sent, cables_left);
	} else if (key.destination < subnet->port_count) {
		count_at_target(device, key.destination, &sent);
		count_route(subnet, key.source, key.destination,
			    key.destination_bits,
			    sent.packets + sent.direct_requests,
			    sent.bytes + sent.direct_tx_bytes);
		count_route(subnet, key.destination, key.source,
			    key.source_bits, 0, sent.direct_rx_bytes);
	}
}

static void account_endpoint(const struct shfi_fabric_endpoint *endpoint,
			     long *cables_left)
{
	__u32 paths = shfi_counted_paths(endpoint);
	struct shfi_path_counters path;

	for (__u32 slot = 1; slot <= paths; slot++) {
		struct shfi_traffic total;

		if (!shfi_read_counted_path(endpoint, slot, &path) ||
		    (path.key.destination >= SHFI_FIRST_MULTICAST_LID &&
		     *cables_left <= 0))
			continue;
		total = traffic_of(&path);
		if (!memcmp(&total, &path.accounted, sizeof(total)))
			continue;
		account_path(endpoint->context->device, &path, &total,
			     cables_left);
		shfi_memory_write(endpoint->numbers.memory,
				  offsetof(struct shfi_endpoint_memory, paths) +
					  slot * sizeof(path) +
					  offsetof(struct shfi_path_counters,
						   accounted),
				  &total, sizeof(total));
		shfi_let_others_run();
	}
}

void shfi_account_last_traffic(const struct shfi_fabric_endpoint *endpoint)
{
	account_endpoint(endpoint, &(long){ LAST_CABLES });
}

void shfi_account_traffic(struct shfi_fabric *fabric)
{
	__u64 start = fabric->endpoints.count ? shfi_monotonic_ns() : 0, time;
	struct shfi_fabric_endpoint *endpoint;
	long cables_left = ROUND_CABLES;
	__u32 id;

	if (!start || start < fabric->next_accounting)
		return;
	shfi_table_for_each(&fabric->endpoints, id, endpoint)
		account_endpoint(endpoint, &cables_left);
	time = shfi_monotonic_ns() - start;
	/* One slow round may only have been preempted, and a counter that is read next must be exact. */
	if (time > BRIEF_TIME_NS && fabric->accounting_time > BRIEF_TIME_NS)
		fabric->next_accounting =
			start + time +
			REST_FACTOR * (time < fabric->accounting_time ?
					       time :
					       fabric->accounting_time);
	fabric->accounting_time = time;
}
