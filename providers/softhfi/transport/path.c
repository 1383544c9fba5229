// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "transport.h"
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

void shfi_path_refresh(struct shfi_transport *tr)
{
	const struct shfi_subnet *subnet = &tr->memory->subnet;

	tr->path = shfi_path_find(subnet, &tr->primary);
	if (tr->migration != IBV_MIG_MIGRATED)
		tr->path.flags &= ~SHFI_PATH_MIGRATED;
	if (tr->migration == IBV_MIG_REARM)
		tr->path.flags |= SHFI_PATH_REARMING;
	tr->admitted = SHFI_NO_PATH;
	tr->has_refused_to_migrate = false;
	tr->controls_congestion =
		subnet->ports[tr->path.source].controls_congestion &&
		!tr->service;
	tr->watched =
		(tr->path.flags & (SHFI_PATH_BARRED | SHFI_PATH_REARMING)) ||
		tr->controls_congestion ||
		shfi_rate_of(tr->rate_limit, &tr->primary.address);
	/* The peer has yet to check a packet that takes this path. */
	tr->req.by_ring_until = tr->req.sent + 1;
}

static bool is_member(const struct shfi_subnet_port *port, uint16_t pkey)
{
	for (int index = 0; index < SHFI_PKEY_TABLE_LEN; index++)
		if (port->pkeys[index] == pkey)
			return true;
	return false;
}

/* Returns the counter for what keeps the QP, on its @own path, from taking it; or zero. */
static enum shfi_counter check(const struct shfi_transport *tr,
			       union shfi_path own, union shfi_path in)
{
	const struct shfi_subnet_port *ports = tr->memory->subnet.ports;
	bool is_connected = tr->type != IBV_QPT_UD;

	if (!ports[in.source].active || !ports[own.source].active ||
	    (in.destination != own.source &&
	     (is_connected || in.destination != SHFI_TO_GROUP)))
		return shfi_refuse(
			SHFI_COUNT_RX_WRONG_PATH,
			"QP %#x: dropped a packet for another port, or for one that is down",
			tr->qp_num);
	/* The sender chooses these bits, and completions show them as part of LIDs. */
	if ((in.source_bits & ~shfi_path_bits(&ports[in.source])) ||
	    (in.destination_bits & ~shfi_path_bits(&ports[own.source])))
		return shfi_refuse(
			SHFI_COUNT_RX_WRONG_PATH,
			"QP %#x: dropped a packet with a LID that its port does not have",
			tr->qp_num);
	if (!is_member(&ports[in.source], in.pkey) ||
	    !shfi_pkeys_match(in.pkey, own.pkey))
		return shfi_refuse(
			SHFI_COUNT_RX_BAD_PKEY,
			"QP %#x: dropped a packet with P_Key %#x, as its own is %#x",
			tr->qp_num, in.pkey, own.pkey);
	if (is_connected &&
	    ((own.flags & SHFI_PATH_BARRED) || in.source != own.destination ||
	     in.source_bits != own.destination_bits))
		return shfi_refuse(
			SHFI_COUNT_RX_WRONG_PATH,
			"QP %#x: dropped a packet from LID %u, to which its dlid and dgid do not lead",
			tr->qp_num, shfi_path_slid(&tr->memory->subnet, in));
	return 0;
}

SHFI_COLD void shfi_path_migrate(struct shfi_transport *tr)
{
	tr->primary = tr->alternate;
	tr->timeout = tr->alternate.timeout;
	tr->migration = IBV_MIG_MIGRATED;
	shfi_path_refresh(tr);
	shfi_qp_count(tr, SHFI_COUNT_MIGRATIONS, 1);
	tr->req.retries = 0;
	if (!tr->service && tr->req.unacked != tr->req.sent)
		shfi_requester_go_back(tr);
	tr->raise(tr, IBV_EVENT_PATH_MIG);
}

static bool answers(union shfi_path own, union shfi_path in)
{
	return in.source == own.destination &&
	       in.source_bits == own.destination_bits &&
	       in.destination == own.source &&
	       in.destination_bits == own.source_bits;
}

/* For a packet that says that the peer has migrated. */
static enum shfi_counter follow(struct shfi_transport *tr, union shfi_path path)
{
	union shfi_path alternate =
		shfi_path_find(&tr->memory->subnet, &tr->alternate);
	enum shfi_counter fault;

	/* It was queued before the peer rearmed, and has been overtaken. */
	if (answers(tr->path, path) && !answers(alternate, path))
		return check(tr, tr->path, path);
	fault = check(tr, alternate, path);
	if (!fault)
		shfi_path_migrate(tr);
	else if (!tr->has_refused_to_migrate)
		tr->raise(tr, IBV_EVENT_PATH_MIG_ERR);
	tr->has_refused_to_migrate = fault;
	return fault;
}

bool shfi_path_admit(struct shfi_transport *tr, struct shfi_wire *wire,
		     union shfi_path path)
{
	bool has_migrated = path.flags & SHFI_PATH_MIGRATED;
	enum shfi_counter fault;

	/* Its sender has counted it. */
	if (path.flags & SHFI_PATH_BARRED)
		return false;
	if (!shfi_transport_is_live(tr))
		return true;
	/* No lane keeps its path up to date. */
	if (tr->type == IBV_QPT_UD)
		tr->path.pkey = tr->memory->subnet.ports[tr->path.source]
					.pkeys[tr->primary.pkey_index];
	fault = tr->migration == IBV_MIG_ARMED && has_migrated ?
			follow(tr, path) :
			check(tr, tr->path, path);
	if (fault) {
		shfi_count_violation(tr, wire, fault);
		return false;
	}
	if (tr->migration == IBV_MIG_REARM && !has_migrated) {
		tr->migration = IBV_MIG_ARMED;
		shfi_path_refresh(tr);
	}
	if (!(path.flags &
	      (SHFI_PATH_REARMING | SHFI_PATH_FECN | SHFI_PATH_BECN)))
		tr->admitted = path.word;
	return true;
}
