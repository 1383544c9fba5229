// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "qp.h"
#include <common/log.h>
#include <rdma/softhfi-forwarding.h>

static uint16_t mtu_of(const struct shfi_subnet *subnet,
		       const struct shfi_hops *hops, uint16_t port)
{
	return shfi_mtu_bytes(
		shfi_narrowest_mtu(subnet, hops, subnet->ports[port].mtu));
}

/* Fills in where the path ends, and lowers *@mtu to that of its links. Returns false if it leads nowhere. */
static bool forward(const struct shfi_subnet *subnet,
		    const struct shfi_address *address, bool is_reliable,
		    union shfi_path *path, struct shfi_link_mtus *mtus)
{
	const uint8_t *dgid = address->global ? address->route.dgid : NULL;
	struct shfi_lrh lrh = { .dlid = shfi_resolve_dlid(subnet, address->dlid,
							  dgid),
				.pkey = shfi_path_pkey(subnet, *path),
				.sl = path->sl };
	struct shfi_hops hops;
	uint32_t end = shfi_forward(subnet, path->source, lrh, &hops);

	if (end == SHFI_NO_PORT || subnet->ports[end].is_of_switch ||
	    (dgid && !shfi_port_has_gid(&subnet->ports[end], dgid)))
		return false;
	path->destination = end;
	path->destination_bits = lrh.dlid & shfi_path_bits(&subnet->ports[end]);
	mtus->out = mtu_of(subnet, &hops, path->source);
	/* On a ring the credit return is the ACK, and takes no route. So its route is tried here. */
	lrh.dlid = shfi_path_slid(subnet, *path);
	if (shfi_forward(subnet, end, lrh, &hops) != path->source)
		return !is_reliable;
	mtus->in = mtu_of(subnet, &hops, path->source);
	return true;
}

union shfi_path shfi_path_find(const struct shfi_endpoint *endpoint,
			       const struct shfi_path_attr *attr,
			       bool is_reliable, struct shfi_link_mtus *mtus)
{
	const struct shfi_subnet *subnet = endpoint->subnet;
	uint16_t source = endpoint->first_port + MAX(attr->port, 1) - 1;
	const struct shfi_subnet_port *port = &subnet->ports[source];
	const struct shfi_address *address = &attr->address;
	union shfi_path path = { .source = source,
				 .destination = source,
				 .source_bits = address->route.source &
						shfi_path_bits(port),
				 .sl = address->sl,
				 .pkey_index = attr->pkey_index,
				 .flags = SHFI_PATH_MIGRATED };
	bool leads_on = port->state == SHFI_PORT_ACTIVE;

	mtus->out = mtus->in = shfi_mtu_bytes(port->mtu);
	if (address->reach == SHFI_REACHES_GROUP)
		path.destination = MAX(address->dlid, SHFI_FIRST_MULTICAST_LID);
	else if (leads_on && !subnet->is_roce)
		leads_on = forward(subnet, address, is_reliable, &path, mtus);
	if (!shfi_partition_of(shfi_path_pkey(subnet, path)))
		path.flags |= SHFI_PATH_BARRED | SHFI_PATH_KEYLESS;
	else if (!leads_on)
		path.flags |= SHFI_PATH_BARRED;
	return path;
}

void shfi_path_gid(const struct shfi_subnet *subnet, uint16_t index,
		   uint8_t bits, uint8_t gid[SHFI_GID_SIZE])
{
	const struct shfi_subnet_port *port = &subnet->ports[index];

	if (shfi_lid_is_long(port->lid))
		shfi_lid_gid(port, bits, gid);
	else
		shfi_port_gid(port, gid);
}

bool shfi_path_ip_route(const struct shfi_network *network,
			const struct shfi_global_route *global,
			struct shfi_ip_route *route)
{
	const struct shfi_ip_address *source =
		&network->addresses[global->source % SHFI_MAX_ADDRESSES];

	*route = (struct shfi_ip_route){
		.ifindex = source->ifindex,
		.traffic_class = global->class_and_flow >> 20 & ~SHFI_ECN_MASK,
		.hop_limit = global->hop_limit
	};
	memcpy(route->source, source->gid, SHFI_GID_SIZE);
	memcpy(route->destination, global->dgid, SHFI_GID_SIZE);
	return route->ifindex && shfi_gid_is_ipv4(route->source) ==
					 shfi_gid_is_ipv4(route->destination);
}

static bool is_reliable(const struct shfi_qp *qp)
{
	return qp->service != SHFI_UNRELIABLE;
}

/* Then each packet's length has to be looked at. */
static bool exceeds_link_mtu(const struct shfi_qp *qp)
{
	return qp->type != IBV_QPT_UD &&
	       1U << qp->mtu_shift > MIN(qp->link_mtus.out, qp->link_mtus.in);
}

void shfi_path_refresh(struct shfi_qp *qp)
{
	const struct shfi_subnet *subnet = qp->endpoint->subnet;

	qp->path = shfi_path_find(qp->endpoint, &qp->primary, is_reliable(qp),
				  &qp->link_mtus);
	if (qp->migration != IBV_MIG_MIGRATED)
		qp->path.flags &= ~SHFI_PATH_MIGRATED;
	if (qp->migration == IBV_MIG_REARM)
		qp->path.flags |= SHFI_PATH_REARMING;
	qp->admitted = SHFI_NO_PATH;
	qp->has_refused_to_migrate = false;
	qp->controls_congestion =
		subnet->ports[qp->path.source].controls_congestion &&
		!qp->service;
	qp->is_watched =
		(qp->path.flags & (SHFI_PATH_BARRED | SHFI_PATH_REARMING)) ||
		qp->controls_congestion || exceeds_link_mtu(qp) ||
		shfi_rate_of(qp->attr.rate_limit, &qp->primary.address);
	/* The peer has yet to check a packet that takes this path. */
	qp->req.eager_until = qp->req.sent + 1;
	shfi_qp_review(qp);
}

/* Whether the multicast tables lead the packet to @port. A walk is long, so the channel keeps the last. */
static bool is_on_tree(struct shfi_channel *channel, union shfi_path in,
		       uint16_t port)
{
	const struct shfi_subnet *subnet = channel->subnet;
	struct shfi_last_flood *last = &channel->last_flood;
	struct shfi_flood flood;
	uint32_t at = in.source;
	uint8_t mtu = subnet->ports[port].mtu;

	if (last->path.word == in.word && last->port == port)
		return last->mtu;
	shfi_flood_begin(subnet, &flood, in.source,
			 (struct shfi_lrh){ .dlid = in.destination,
					    .pkey = shfi_path_pkey(subnet, in),
					    .sl = in.sl });
	while (at != port && at != SHFI_NO_PORT)
		at = shfi_flood_next(subnet, &flood);
	for (uint32_t depth = 0; depth < flood.depth; depth++)
		mtu = MIN(mtu,
			  subnet->ports[flood.switches[depth].entrance].mtu);
	*last = (struct shfi_last_flood){ in, port,
					  at == port ? shfi_mtu_bytes(mtu) :
						       0 };
	return last->mtu;
}

/* Returns the counter for what keeps the QP, on its @own path, from taking it; or zero. */
static enum shfi_counter check(const struct shfi_qp *qp,
			       struct shfi_channel *channel,
			       union shfi_path own, union shfi_path in)
{
	const struct shfi_subnet *subnet = channel->subnet;
	const struct shfi_subnet_port *ports = subnet->ports;
	uint16_t pkey = shfi_path_pkey(subnet, in),
		 own_pkey = shfi_path_pkey(subnet, own);
	bool is_connected = qp->type != IBV_QPT_UD;

	if (ports[in.source].state != SHFI_PORT_ACTIVE ||
	    ports[own.source].state != SHFI_PORT_ACTIVE ||
	    (in.destination != own.source &&
	     (is_connected || !shfi_path_is_multicast(in) ||
	      !is_on_tree(channel, in, own.source))))
		return shfi_refuse(
			SHFI_COUNT_RX_WRONG_PATH,
			"QP %#x: dropped a packet for another port, or for one that is down",
			qp->qp_num);
	/* The sender chooses these bits, and completions show them as part of LIDs. */
	if ((in.source_bits & ~shfi_path_bits(&ports[in.source])) ||
	    (in.destination_bits & ~shfi_path_bits(&ports[own.source])))
		return shfi_refuse(
			SHFI_COUNT_RX_WRONG_PATH,
			"QP %#x: dropped a packet with a LID that its port does not have",
			qp->qp_num);
	if (!shfi_pkeys_match(pkey, own_pkey))
		return shfi_refuse(
			SHFI_COUNT_RX_BAD_PKEY,
			"QP %#x: dropped a packet with P_Key %#x, as its own is %#x",
			qp->qp_num, pkey, own_pkey);
	if (is_connected &&
	    ((own.flags & SHFI_PATH_BARRED) || in.source != own.destination ||
	     in.source_bits != own.destination_bits))
		return shfi_refuse(
			SHFI_COUNT_RX_WRONG_PATH,
			"QP %#x: dropped a packet from LID %u, to which its dlid and dgid do not lead",
			qp->qp_num, shfi_path_slid(subnet, in));
	return 0;
}

SHFI_COLD void shfi_path_migrate(struct shfi_qp *qp)
{
	qp->primary = qp->alternate;
	qp->attr.ah_attr = qp->attr.alt_ah_attr;
	qp->attr.port_num = qp->attr.alt_port_num;
	qp->attr.pkey_index = qp->attr.alt_pkey_index;
	qp->attr.timeout = qp->attr.alt_timeout;
	qp->migration = IBV_MIG_MIGRATED;
	shfi_path_refresh(qp);
	shfi_qp_count(qp, SHFI_COUNT_MIGRATIONS, 1);
	qp->req.retries = 0;
	if (!qp->service && qp->req.unacked != qp->req.sent)
		shfi_requester_go_back(qp);
	qp->owner->raise(qp, IBV_EVENT_PATH_MIG);
}

static bool answers(union shfi_path own, union shfi_path in)
{
	return in.source == own.destination &&
	       in.source_bits == own.destination_bits &&
	       in.destination == own.source &&
	       in.destination_bits == own.source_bits;
}

/* For a packet that says that the peer has migrated. */
static enum shfi_counter
follow(struct shfi_qp *qp, struct shfi_channel *channel, union shfi_path path)
{
	union shfi_path alternate = shfi_path_find(qp->endpoint, &qp->alternate,
						   is_reliable(qp),
						   &(struct shfi_link_mtus){});
	enum shfi_counter fault;

	/* It was queued before the peer rearmed, and has been overtaken. */
	if (answers(qp->path, path) && !answers(alternate, path))
		return check(qp, channel, qp->path, path);
	fault = check(qp, channel, alternate, path);
	if (!fault)
		shfi_path_migrate(qp);
	else if (!qp->has_refused_to_migrate)
		qp->owner->raise(qp, IBV_EVENT_PATH_MIG_ERR);
	qp->has_refused_to_migrate = fault;
	return fault;
}

bool shfi_path_admit(struct shfi_qp *qp, struct shfi_channel *channel,
		     union shfi_path path)
{
	bool has_migrated = path.flags & SHFI_PATH_MIGRATED;
	enum shfi_counter fault;

	/* Its sender has counted it. */
	if (path.flags & SHFI_PATH_BARRED)
		return false;
	if (!shfi_qp_is_live(qp) || (path.flags & SHFI_PATH_ROUTED))
		return true;
	fault = qp->migration == IBV_MIG_ARMED && has_migrated ?
			follow(qp, channel, path) :
			check(qp, channel, qp->path, path);
	if (fault) {
		shfi_count_violation(qp, channel, fault);
		return false;
	}
	if (qp->migration == IBV_MIG_REARM && !has_migrated) {
		qp->migration = IBV_MIG_ARMED;
		shfi_path_refresh(qp);
	}
	if (!(path.flags &
	      (SHFI_PATH_REARMING | SHFI_PATH_FECN | SHFI_PATH_BECN)) &&
	    !exceeds_link_mtu(qp))
		qp->admitted = path.word;
	return true;
}

/* Answers carry BECN for as long as requests carry FECN. */
SHFI_SIDE_PATH bool shfi_path_admit_connected(struct shfi_qp *qp,
					      struct shfi_header *header)
{
	uint8_t flags = header->path.flags;

	if (!shfi_path_admit(qp, qp->channel, header->path))
		return false;
	if (MIN(header->length, 1U << header->mtu_shift) > qp->link_mtus.in) {
		shfi_qp_count(qp, SHFI_COUNT_RX_WRONG_PATH, 1);
		return shfi_refuse(
			false,
			"QP %#x: dropped a packet that is longer than the MTU of a link on its path, %u bytes",
			qp->qp_num, qp->link_mtus.in);
	}
	qp->path.flags &= ~SHFI_PATH_BECN;
	if (flags & SHFI_PATH_FECN) {
		shfi_qp_count(qp, SHFI_COUNT_ECN_MARKS, 1);
		qp->path.flags |= SHFI_PATH_BECN;
		qp->admitted = SHFI_NO_PATH;
	}
	shfi_qp_review(qp);
	if (flags & SHFI_PATH_BECN) {
		shfi_qp_count(qp, SHFI_COUNT_CNPS_RECEIVED, 1);
		shfi_qp_count(qp, SHFI_COUNT_SLOWDOWNS,
			      shfi_pacing_back_off(&qp->req.pacing,
						   shfi_now()));
	}
	/* The sender waits for news of our path, of which a credit return would say nothing. */
	if ((flags & (SHFI_PATH_REARMING | SHFI_PATH_FECN)) &&
	    (header->flags & SHFI_LAST))
		header->flags |= SHFI_ACK_REQUEST;
	return true;
}
