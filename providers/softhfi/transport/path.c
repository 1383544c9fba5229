// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "qp.h"
#include <common/log.h>

static bool has_gid(const struct shfi_subnet_port *port, const uint8_t *gid)
{
	uint8_t own[SHFI_GID_SIZE];

	shfi_guid_gid(&port->guid, own);
	return shfi_gid_equals(own, gid);
}

/* Returns the LID by which @address names the port, or zero if it names another. */
static uint32_t lid_at(const struct shfi_subnet_port *port,
		       const struct shfi_address *address)
{
	const uint8_t *gid = address->route.dgid;
	uint32_t lid = address->dlid;

	if (shfi_lid_is_long(port->lid)) {
		if (!address->global)
			return 0;
		lid = has_gid(port, gid) ? port->lid : shfi_lid_in_gid(gid);
	} else if (address->global && !has_gid(port, gid)) {
		return 0;
	}
	return shfi_port_has_lid(port, lid) ? lid : 0;
}

static bool forward(const struct shfi_subnet *subnet,
		    const struct shfi_address *address, union shfi_path *path)
{
	for (int place = 0; place < SHFI_SUBNET_PORTS; place++) {
		const struct shfi_subnet_port *port = &subnet->ports[place];
		uint32_t lid = lid_at(port, address);

		if (lid) {
			path->destination = place;
			path->destination_bits = lid & shfi_path_bits(port);
			return port->active;
		}
	}
	return false;
}

union shfi_path shfi_path_find(const struct shfi_subnet *subnet,
			       const struct shfi_path_attr *attr)
{
	uint8_t place = (subnet->first_port + MAX(attr->port, 1) - 1) %
			SHFI_SUBNET_PORTS;
	const struct shfi_subnet_port *port = &subnet->ports[place];
	const struct shfi_address *address = &attr->address;
	union shfi_path path = { .pkey = port->pkeys[attr->pkey_index],
				 .source = place,
				 .source_bits = address->route.source &
						shfi_path_bits(port),
				 .sl = address->sl,
				 .flags = SHFI_PATH_MIGRATED };
	bool leads_on = true;

	if (address->reach == SHFI_REACHES_GROUP)
		path.destination = SHFI_TO_GROUP;
	else if (port->lid)
		leads_on = forward(subnet, address, &path);
	if (!leads_on || !port->active || !shfi_partition_of(path.pkey))
		path.flags |= SHFI_PATH_BARRED;
	return path;
}

void shfi_path_gid(const struct shfi_subnet *subnet, uint8_t place,
		   uint8_t bits, uint8_t gid[SHFI_GID_SIZE])
{
	const struct shfi_subnet_port *port = &subnet->ports[place];

	if (shfi_lid_is_long(port->lid))
		shfi_lid_gid(port->lid | bits, gid);
	else
		shfi_guid_gid(&port->guid, gid);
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

void shfi_path_refresh(struct shfi_qp *qp)
{
	const struct shfi_subnet *subnet = &qp->endpoint->memory->subnet;

	qp->path = shfi_path_find(subnet, &qp->primary);
	if (qp->migration != IBV_MIG_MIGRATED)
		qp->path.flags &= ~SHFI_PATH_MIGRATED;
	if (qp->migration == IBV_MIG_REARM)
		qp->path.flags |= SHFI_PATH_REARMING;
	qp->admitted = SHFI_NO_PATH;
	qp->last.path.word = 0;
	qp->has_refused_to_migrate = false;
	qp->controls_congestion =
		subnet->ports[qp->path.source].controls_congestion &&
		!qp->service;
	qp->is_watched =
		(qp->path.flags & (SHFI_PATH_BARRED | SHFI_PATH_REARMING)) ||
		qp->controls_congestion ||
		shfi_rate_of(qp->attr.rate_limit, &qp->primary.address);
	/* The peer has yet to check a packet that takes this path. */
	qp->req.eager_until = qp->req.sent + 1;
	shfi_qp_review(qp);
}

static bool is_member(const struct shfi_subnet_port *port, uint16_t pkey)
{
	for (int index = 0; index < SHFI_PKEY_TABLE_LEN; index++)
		if (port->pkeys[index] == pkey)
			return true;
	return false;
}

/* Returns the counter for what keeps the QP, on its @own path, from taking it; or zero. */
static enum shfi_counter check(const struct shfi_qp *qp, union shfi_path own,
			       union shfi_path in)
{
	const struct shfi_subnet_port *ports =
		qp->endpoint->memory->subnet.ports;
	bool is_connected = qp->type != IBV_QPT_UD;

	if (!ports[in.source].active || !ports[own.source].active ||
	    (in.destination != own.source &&
	     (is_connected || in.destination != SHFI_TO_GROUP)))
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
	if (!is_member(&ports[in.source], in.pkey) ||
	    !shfi_pkeys_match(in.pkey, own.pkey))
		return shfi_refuse(
			SHFI_COUNT_RX_BAD_PKEY,
			"QP %#x: dropped a packet with P_Key %#x, as its own is %#x",
			qp->qp_num, in.pkey, own.pkey);
	if (is_connected &&
	    ((own.flags & SHFI_PATH_BARRED) || in.source != own.destination ||
	     in.source_bits != own.destination_bits))
		return shfi_refuse(
			SHFI_COUNT_RX_WRONG_PATH,
			"QP %#x: dropped a packet from LID %u, to which its dlid and dgid do not lead",
			qp->qp_num,
			shfi_path_slid(&qp->endpoint->memory->subnet, in));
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
static enum shfi_counter follow(struct shfi_qp *qp, union shfi_path path)
{
	union shfi_path alternate =
		shfi_path_find(&qp->endpoint->memory->subnet, &qp->alternate);
	enum shfi_counter fault;

	/* It was queued before the peer rearmed, and has been overtaken. */
	if (answers(qp->path, path) && !answers(alternate, path))
		return check(qp, qp->path, path);
	fault = check(qp, alternate, path);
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
	/* A UD QP has no channel to keep its path up to date. */
	if (qp->type == IBV_QPT_UD)
		qp->path.pkey =
			qp->endpoint->memory->subnet.ports[qp->path.source]
				.pkeys[qp->primary.pkey_index];
	fault = qp->migration == IBV_MIG_ARMED && has_migrated ?
			follow(qp, path) :
			check(qp, qp->path, path);
	if (fault) {
		shfi_count_violation(qp, channel, fault);
		return false;
	}
	if (qp->migration == IBV_MIG_REARM && !has_migrated) {
		qp->migration = IBV_MIG_ARMED;
		shfi_path_refresh(qp);
	}
	if (!(path.flags &
	      (SHFI_PATH_REARMING | SHFI_PATH_FECN | SHFI_PATH_BECN)))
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
