// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The built-in subnet administrator. It keeps no records, but makes them from the subnet when asked. */
#include "sa.h"

#define HEADER_SIZE offsetof(struct shfi_sa_mad, data)
#define HAS_MULTICAST (1 << 9)
#define MATCHES_CAPABILITIES (1 << 13)
#define HAS_EXTENDED_SPEEDS (1 << 7)
/* The component of a PortInfoRecord. */
#define CAPABILITIES (1 << 7)

struct node_record {
	__u8 lid[2], reserved[2];
	struct shfi_node_info info;
	__u8 description[64];
	__u8 padding[4];
};

struct port_record {
	__u8 lid[2], number, options;
	struct shfi_port_info info;
	__u8 padding[4];
};

struct switch_record {
	__u8 lid[2], reserved[2];
	struct shfi_switch_info info;
};

struct sm_record {
	__u8 lid[2], reserved[2];
	struct shfi_sm_info info;
	__u8 padding[7];
};

struct link_record {
	__u8 from_lid[2], from_port, to_port, to_lid[2], reserved[2];
};

#define SERVICE_RECORD_SIZE 176
#define MOST_COMPONENTS 15

struct shfi_sa_attribute {
	__u16 id, size;
	void (*list)(struct shfi_sa_query *query);
	/* The sizes of a record's first components. One that is negative is not compared here. */
	signed char components[MOST_COMPONENTS];
};

static bool matches(const struct shfi_sa_query *query, const __u8 *record)
{
	const signed char *sizes = query->attribute->components;

	for (__u32 bit = 0, offset = 0; bit < MOST_COMPONENTS && sizes[bit];
	     bit++) {
		if (sizes[bit] > 0 && (query->components >> bit & 1) &&
		    memcmp(record + offset, query->request->data + offset,
			   sizes[bit]) != 0)
			return false;
		offset += sizes[bit] > 0 ? sizes[bit] : -sizes[bit];
	}
	return true;
}

static bool is_table(const struct shfi_sa_query *query)
{
	return query->request->rmpp.header.method == SHFI_MAD_GET_TABLE;
}

static bool grow(struct shfi_sa_query *query)
{
	void *longer = 2 * query->room <= SHFI_MAX_RMPP_SIZE ?
			       shfi_zalloc(2 * (size_t)query->room) :
			       NULL;

	if (!longer)
		return false;
	memcpy(longer, query->response, query->size);
	shfi_free(query->response);
	query->response = longer;
	query->room *= 2;
	return true;
}

void shfi_sa_offer(struct shfi_sa_query *query, const void *record)
{
	__u32 size = query->attribute->size;

	if (query->status || !matches(query, record))
		return;
	if (!is_table(query) && query->size > HEADER_SIZE) {
		query->status = SHFI_SA_TOO_MANY_RECORDS;
	} else if (query->size + size > query->room && !grow(query)) {
		query->status = SHFI_SA_NO_RESOURCES;
	} else {
		memcpy((__u8 *)query->response + query->size, record, size);
		query->size += size;
	}
}

/* Records */

/* The LID by which records name a port, or zero if the manager has not found it. */
static __u16 lid_of(const struct shfi_subnet *subnet, __u32 port)
{
	const struct shfi_subnet_port *end =
		&subnet->ports[shfi_end_port(subnet, port)];

	return end->state == SHFI_PORT_DOWN ? 0 : shfi_short_lid(end->lid);
}

static void list_nodes(struct shfi_sa_query *query)
{
	const struct shfi_subnet *subnet = query->subnet;

	for (__u32 port = 0; port < subnet->port_count; port++) {
		struct node_record record = {};

		if (!shfi_is_end_port(&subnet->ports[port]) ||
		    !lid_of(subnet, port))
			continue;
		SHFI_PUT(record.lid, lid_of(subnet, port));
		shfi_get_node_info(subnet, port, &record.info);
		memcpy(record.description,
		       shfi_node_of(subnet, port)->description,
		       sizeof(record.description));
		shfi_sa_offer(query, &record);
	}
}

static void list_ports(struct shfi_sa_query *query)
{
	const struct port_record *wanted = (const void *)query->request->data;
	__u32 needed = query->components & CAPABILITIES ?
			       SHFI_GET(wanted->info.capabilities) :
			       0;
	const struct shfi_subnet *subnet = query->subnet;

	for (__u32 port = 0; port < subnet->port_count; port++) {
		struct port_record record = {
			.number = subnet->ports[port].number
		};

		if (!lid_of(subnet, port) ||
		    (needed & ~subnet->ports[port].capabilities))
			continue;
		SHFI_PUT(record.lid, lid_of(subnet, port));
		shfi_get_port_info(&subnet->ports[port], &record.info);
		record.info.local_port = record.number;
		SHFI_PUT(record.info.m_key, 0);
		shfi_sa_offer(query, &record);
	}
}

static void list_switches(struct shfi_sa_query *query)
{
	const struct shfi_subnet_node *node;

	shfi_for_each_node(node, query->subnet) {
		struct switch_record record = {};

		if (node->type != SHFI_NODE_SWITCH)
			continue;
		SHFI_PUT(record.lid, lid_of(query->subnet, node->first_port));
		shfi_get_switch_info(node, &record.info);
		shfi_sa_offer(query, &record);
	}
}

static void list_managers(struct shfi_sa_query *query)
{
	struct sm_record record = {};

	SHFI_PUT(record.lid, lid_of(query->subnet, query->subnet->home));
	shfi_get_sm_info(query->subnet, &record.info);
	shfi_sa_offer(query, &record);
}

static void list_links(struct shfi_sa_query *query)
{
	const struct shfi_subnet *subnet = query->subnet;
	const struct shfi_subnet_port *port;

	shfi_for_each_port(port, subnet) {
		struct link_record record = { .from_port = port->number };

		if (port->peer == SHFI_NO_PORT || port->state == SHFI_PORT_DOWN)
			continue;
		SHFI_PUT(record.from_lid, lid_of(subnet, port - subnet->ports));
		SHFI_PUT(record.to_lid, lid_of(subnet, port->peer));
		record.to_port = subnet->ports[port->peer].number;
		shfi_sa_offer(query, &record);
	}
}

/* No service can be registered. */
static void list_services(struct shfi_sa_query *query)
{
}

static const struct shfi_sa_attribute attributes[] = {
	{ SHFI_NODE_RECORD,
	  sizeof(struct node_record),
	  list_nodes,
	  { 2, -2, 1, 1, 1, 1, 8, 8, 8, 2, 2, 4, 1, 3, 64 } },
	{ SHFI_PORT_INFO_RECORD,
	  sizeof(struct port_record),
	  list_ports,
	  { 2, 1, -1, -8, 8, 2, 2 } },
	{ SHFI_SWITCH_INFO_RECORD,
	  sizeof(struct switch_record),
	  list_switches,
	  { 2 } },
	{ SHFI_SM_INFO_RECORD,
	  sizeof(struct sm_record),
	  list_managers,
	  { 2, -2, 8 } },
	{ SHFI_LINK_RECORD,
	  sizeof(struct link_record),
	  list_links,
	  { 2, 1, 1, 2 } },
	{ SHFI_SERVICE_RECORD, SERVICE_RECORD_SIZE, list_services, {} },
	{ SHFI_PATH_RECORD,
	  sizeof(struct shfi_path_record),
	  shfi_sa_list_paths,
	  {} },
	{ SHFI_MEMBER_RECORD,
	  sizeof(struct shfi_member_record),
	  shfi_sa_list_groups,
	  { 16, -16, -4, 2 } },
	{},
};

/* Requests */

static void describe_class(struct shfi_sa_query *query)
{
	struct shfi_class_port_info *info = (void *)query->response->data;

	info->base_version = SHFI_MAD_BASE_VERSION;
	info->class_version = SHFI_SA_VERSION;
	SHFI_PUT(info->capabilities, HAS_MULTICAST | MATCHES_CAPABILITIES);
	SHFI_PUT(info->capabilities_2_and_response_time,
		 HAS_EXTENDED_SPEEDS << 5 | SHFI_RESPONSE_TIME);
}

static __u16 perform(struct shfi_sa_query *query)
{
	const struct shfi_mad_header *header = &query->request->rmpp.header;
	__u16 id = SHFI_GET(header->attribute);

	for (query->attribute = attributes;
	     query->attribute->id && query->attribute->id != id;)
		query->attribute++;
	if (header->class_version != SHFI_SA_VERSION)
		return SHFI_MAD_BAD_VERSION;
	if (id == SHFI_CLASS_PORT_INFO && header->method == SHFI_MAD_GET) {
		describe_class(query);
		return 0;
	}
	if (query->attribute->id &&
	    (header->method == SHFI_MAD_GET || is_table(query)))
		query->attribute->list(query);
	else if (id == SHFI_MEMBER_RECORD &&
		 (header->method == SHFI_MAD_SET ||
		  header->method == SHFI_MAD_DELETE))
		shfi_sa_confirm_member(query);
	else
		return SHFI_MAD_UNSUPPORTED;
	if (!query->status && query->size == HEADER_SIZE && !is_table(query))
		return SHFI_SA_NO_RECORDS;
	return query->status;
}

bool shfi_sa_answer(struct shfi_fabric *fabric, struct shfi_mad_packet *packet)
{
	const struct shfi_sa_mad *request = packet->data;
	struct shfi_sa_query query = {
		.fabric = fabric,
		.subnet = fabric->subnet,
		.requester = shfi_find_port_by_gid(fabric->subnet,
						   packet->address.gid),
		.request = request,
		.components = SHFI_GET(request->components),
		.size = HEADER_SIZE,
		.room = SHFI_MAD_SIZE
	};
	__u16 status;

	/* An ACK of a table that has been sent. */
	if (shfi_mad_has_rmpp(request) && request->rmpp.type > SHFI_RMPP_DATA)
		return false;
	query.response = shfi_zalloc(query.room);
	if (!query.response)
		return false;
	status = perform(&query);
	query.response->rmpp.header = request->rmpp.header;
	shfi_mad_turn(&query.response->rmpp.header, status);
	SHFI_PUT(query.response->components, query.components);
	if (!status && query.size > HEADER_SIZE)
		SHFI_PUT(query.response->record_size,
			 query.attribute->size / 8);
	packet->data = query.response;
	packet->size = SHFI_MAD_SIZE;
	if (is_table(&query) && !status) {
		packet->size = query.size;
		shfi_rmpp_segment(packet->data, packet->size, 1, packet->data);
	}
	return true;
}
