// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The way of a MAD through the subnet: by LID, by directed route, or by both in turn. */
#include "subnet.h"

static const struct shfi_subnet_port *end_of(const struct shfi_subnet *subnet,
					     __u32 port)
{
	return &subnet->ports[shfi_end_port(subnet, port)];
}

/* A MAD that has yet to arrive. */
struct journey {
	const struct shfi_subnet *subnet;
	__u32 at;
	struct shfi_lrh lrh;
	__u32 slid; /* zero after a directed route */
};

static bool go_by_lid(struct journey *journey, __u32 dlid, __u8 path_bits)
{
	const struct shfi_subnet_port *from =
		end_of(journey->subnet, journey->at);
	struct shfi_hops hops;

	journey->slid = from->lid | (path_bits & shfi_path_bits(from));
	journey->lrh.dlid = dlid;
	journey->at =
		shfi_forward(journey->subnet, journey->at, journey->lrh, &hops);
	return journey->at != SHFI_NO_PORT;
}

/* Only a switch passes an SMP on. An adapter sends its own by the port that it was posted to. */
static bool go_one_hop(struct journey *journey, __u8 number, bool is_at_source)
{
	const struct shfi_subnet *subnet = journey->subnet;
	__u32 exit = shfi_node_port(shfi_node_of(subnet, journey->at), number);

	if (exit == SHFI_NO_PORT || (!subnet->ports[exit].is_of_switch &&
				     (!is_at_source || exit != journey->at)))
		return false;
	journey->slid = 0;
	journey->at = shfi_cross_cable(subnet, exit, journey->lrh);
	return journey->at != SHFI_NO_PORT;
}

/* It leaves the hop pointer as an adapter finds it on its cable, since Linux does the last step itself. */
static bool go_directed(struct journey *journey,
			const struct shfi_mad_address *address,
			struct shfi_smp *smp)
{
	bool returns = SHFI_GET(smp->header.status) & SHFI_SMP_RETURNS;
	__u32 first_lid = returns ? SHFI_GET(smp->dr_dlid) :
				    SHFI_GET(smp->dr_slid);
	__u32 last_lid = returns ? SHFI_GET(smp->dr_slid) :
				   SHFI_GET(smp->dr_dlid);
	__u32 count = smp->header.hop_count, source = journey->at;
	bool ends_by_lid = last_lid != SHFI_PERMISSIVE_LID;

	if (count >= sizeof(smp->initial_path) ||
	    (first_lid != SHFI_PERMISSIVE_LID &&
	     !go_by_lid(journey,
			shfi_resolve_dlid(journey->subnet, address->lid, NULL),
			address->path_bits)))
		return false;
	for (__u32 step = 0; step < count; step++) {
		if (!go_one_hop(journey,
				returns ? smp->return_path[count - step] :
					  smp->initial_path[step + 1],
				!step && journey->at == source))
			return false;
		if (!returns)
			smp->return_path[step + 1] =
				journey->subnet->ports[journey->at].number;
	}
	smp->header.hop_pointer = returns ? !ends_by_lid : count + ends_by_lid;
	return !ends_by_lid ||
	       go_by_lid(journey,
			 shfi_resolve_dlid(journey->subnet, last_lid, NULL), 0);
}

bool shfi_mad_route(const struct shfi_subnet *subnet,
		    struct shfi_mad_address *address, void *mad)
{
	const struct shfi_subnet_port *from = end_of(subnet, address->port),
				      *to;
	const __u8 *dgid = address->has_grh ? address->gid : NULL;
	__u8 class = ((struct shfi_mad_header *)mad)->class;
	struct journey journey = {
		.subnet = subnet,
		.at = address->port,
		.lrh = { .sl = address->sl, .is_smp = shfi_class_is_smp(class) }
	};
	__u16 pkey = from->pkeys[address->pkey_index % SHFI_PKEY_TABLE_LEN];
	/* The built-in SA also serves a port that has been taken out of the default partition. */
	bool needs_pkey = !journey.lrh.is_smp &&
			  !(class == SHFI_CLASS_SA && subnet->is_self_managed);
	int pkey_index;

	journey.lrh.pkey = needs_pkey ? pkey : 0;
	if (class == SHFI_CLASS_DIRECTED_ROUTE ?
		    !go_directed(&journey, address, mad) :
		    !go_by_lid(&journey,
			       address->long_lid ?:
				       shfi_resolve_dlid(subnet, address->lid,
							 dgid),
			       address->path_bits))
		return false;
	to = end_of(subnet, journey.at);
	pkey_index = shfi_match_pkey(to, pkey);
	if ((needs_pkey && pkey_index < 0) ||
	    (dgid && !shfi_port_has_gid(to, dgid)))
		return false;

	address->port = journey.at;
	address->long_lid = shfi_lid_is_long(journey.slid) ? journey.slid : 0;
	address->lid = journey.slid ? shfi_short_lid(journey.slid) :
				      SHFI_PERMISSIVE_LID;
	address->path_bits =
		journey.slid ? journey.lrh.dlid & shfi_path_bits(to) : 0;
	address->pkey_index = pkey_index < 0 ? 0 : pkey_index;
	shfi_port_gid(from, address->gid);
	return true;
}
