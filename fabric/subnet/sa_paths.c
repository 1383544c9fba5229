// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The built-in SA's path records, which it makes by following the forwarding tables. */
#include "sa.h"

enum selector {
	GREATER,
	LESS,
	EXACTLY,
	LARGEST,
};

#define SLOWEST_RATE 2

/* In Mb/s, for each code. */
static const __u32 rates[] = { [SLOWEST_RATE] = 2500,
			       10000,
			       30000,
			       5000,
			       20000,
			       40000,
			       60000,
			       80000,
			       120000,
			       14000,
			       56000,
			       112000,
			       168000,
			       25000,
			       100000,
			       200000,
			       300000,
			       28000,
			       50000,
			       400000,
			       600000,
			       800000,
			       1200000 };

static __u32 mbps_of(__u8 code)
{
	return code < sizeof(rates) / sizeof(*rates) ? rates[code] : 0;
}

static __u32 bytes_of(__u8 code)
{
	return code && code <= SHFI_MTU_4096 ? shfi_mtu_bytes(code) : 0;
}

/*
 * The code of the greatest rate or MTU that is at most @most and is what the request selects, or
 * zero if there is none.
 */
static __u8 choose(__u32 (*value_of)(__u8 code), __u32 most, __u8 wanted)
{
	__u32 limit = value_of(wanted & SHFI_SELECTED_VALUE);
	enum selector selector = wanted >> 6;
	__u8 best = 0;

	for (size_t code = 1; code < sizeof(rates) / sizeof(*rates); code++) {
		__u32 value = value_of(code);

		if (value <= most && value > value_of(best) &&
		    (selector != GREATER || value > limit) &&
		    (selector != LESS || value < limit) &&
		    (selector != EXACTLY || value == limit))
			best = code;
	}
	return best;
}

static __u8 selection(const struct shfi_sa_query *query, __u64 components,
		      __u8 wanted)
{
	return (query->components & components) == components ? wanted :
								LARGEST << 6;
}

static __u32 mbps_at(const struct shfi_subnet_port *port)
{
	return shfi_link_mbps(port->width, port->speed);
}

/* The source's key for the partition that is asked for, or else for the first that both ports share. */
static __u16 choose_pkey(const struct shfi_sa_query *query,
			 const struct shfi_subnet_port *from,
			 const struct shfi_subnet_port *to)
{
	const struct shfi_path_record *wanted =
		(const void *)query->request->data;

	for (int index = 0; index < SHFI_PKEY_TABLE_LEN; index++) {
		__u16 pkey = from->pkeys[index];

		if (shfi_match_pkey(to, pkey) >= 0 &&
		    (!(query->components & SHFI_PATH_PKEY) ||
		     shfi_partition_of(pkey) ==
			     shfi_partition_of(SHFI_GET(wanted->pkey))))
			return pkey;
	}
	return 0;
}

/* One end of a path. */
struct end {
	const struct shfi_subnet_port *port;
	__u32 lid;
};

/* Lowers *@mtu and *@mbps to those of the links. Returns false if the way is barred. */
static bool follow(const struct shfi_subnet *subnet, struct end from,
		   struct end to, struct shfi_lrh lrh, __u8 *mtu, __u32 *mbps)
{
	struct shfi_hops hops;

	lrh.dlid = to.lid;
	if (shfi_forward(subnet, from.port - subnet->ports, lrh, &hops) ==
	    SHFI_NO_PORT)
		return false;
	*mtu = shfi_narrowest_mtu(subnet, &hops, *mtu);
	for (__u32 hop = 0; hop < hops.count; hop++) {
		__u32 of_link = mbps_at(&subnet->ports[hops.exits[hop]]);

		*mbps = hop && *mbps < of_link ? *mbps : of_link;
	}
	return true;
}

static void offer_path(struct shfi_sa_query *query, struct end from,
		       struct end to)
{
	const struct shfi_path_record *wanted =
		(const void *)query->request->data;
	struct shfi_path_record path = { .reversible_and_count =
						 SHFI_REVERSIBLE };
	struct shfi_lrh lrh = { .pkey = choose_pkey(query, from.port,
						    to.port) };
	__u32 out = mbps_at(from.port), back = out;
	__u8 mtu = from.port->mtu, rate;

	if (query->components & SHFI_PATH_SL)
		lrh.sl = wanted->qos_class_and_sl[1] & 15;
	if (!lrh.pkey || !follow(query->subnet, from, to, lrh, &mtu, &out) ||
	    !follow(query->subnet, to, from, lrh, &mtu, &back))
		return;
	mtu = choose(bytes_of, shfi_mtu_bytes(mtu),
		     selection(query, SHFI_PATH_MTU_SELECTOR | SHFI_PATH_MTU,
			       wanted->mtu));
	rate = choose(mbps_of, out < back ? out : back,
		      selection(query, SHFI_PATH_RATE_SELECTOR | SHFI_PATH_RATE,
				wanted->rate));
	if (!mtu || !rate)
		return;
	if (query->components & SHFI_PATH_SERVICE_ID)
		memcpy(path.service_id, wanted->service_id,
		       sizeof(path.service_id));
	if (query->components & SHFI_PATH_TRAFFIC_CLASS)
		path.traffic_class = wanted->traffic_class;
	shfi_port_gid(from.port, path.sgid);
	shfi_port_gid(to.port, path.dgid);
	SHFI_PUT(path.slid, shfi_short_lid(from.lid));
	SHFI_PUT(path.dlid, shfi_short_lid(to.lid));
	SHFI_PUT(path.pkey, lrh.pkey);
	SHFI_PUT(path.qos_class_and_sl, lrh.sl);
	/* A hop limit above 1 makes both ends use a GRH, without which a long LID cannot be reached. */
	path.hop_limit =
		shfi_lid_is_long(from.lid) || shfi_lid_is_long(to.lid) ? 2 : 0;
	path.mtu = SHFI_EXACTLY | mtu;
	path.rate = SHFI_EXACTLY | rate;
	path.lifetime = SHFI_EXACTLY | SHFI_PACKET_LIFETIME;
	shfi_sa_offer(query, &path);
}

/* Returns false unless the port is one that the request allows at that end. */
static bool take_end(const struct shfi_sa_query *query,
		     const struct shfi_subnet_port *port, bool is_source,
		     struct end *end)
{
	const struct shfi_path_record *wanted =
		(const void *)query->request->data;

	if (!port->lid || port->state != SHFI_PORT_ACTIVE ||
	    ((query->components &
	      (is_source ? SHFI_PATH_SGID : SHFI_PATH_DGID)) &&
	     !shfi_port_has_gid(port, is_source ? wanted->sgid : wanted->dgid)))
		return false;
	*end = (struct end){ port, port->lid };
	if (query->components & (is_source ? SHFI_PATH_SLID : SHFI_PATH_DLID))
		end->lid = is_source ? SHFI_GET(wanted->slid) :
				       SHFI_GET(wanted->dlid);
	return shfi_port_has_lid(port, end->lid);
}

void shfi_sa_list_paths(struct shfi_sa_query *query)
{
	const struct shfi_subnet_port *source, *destination;
	struct end from, to;

	shfi_for_each_port(source, query->subnet) {
		if (query->status || !take_end(query, source, true, &from))
			continue;
		shfi_for_each_port(destination, query->subnet)
			if (take_end(query, destination, false, &to))
				offer_path(query, from, to);
		shfi_let_others_run();
	}
}
