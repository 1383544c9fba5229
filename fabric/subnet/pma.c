// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The performance management agent of adapters and switches. */
#include "../counters.h"
#include "management.h"

#define PMA_VERSION 1
#define PMA_DATA_OFFSET 64
#define ALL_PORTS 0xff
#define SELECTS_ALL_PORTS (1 << 8)
#define HAS_EXTENDED_COUNTERS (1 << 9)

/* How both attributes begin. */
struct selection {
	__u8 reserved;
	__u8 port;
	__u8 counters[2]; /* a bit for each that a Set clears */
};

/* Where an attribute has a counter. A list of them ends with a @size of zero. */
struct field {
	__u8 counter, select_bit, offset, size;
};

static const struct field port_counters[] = {
	{ SHFI_SYMBOL_ERRORS, 0, 4, 2 },
	{ SHFI_LINK_DOWNED, 2, 7, 1 },
	{ SHFI_RCV_ERRORS, 3, 8, 2 },
	{ SHFI_XMIT_DISCARDS, 6, 14, 2 },
	{ SHFI_XMIT_CONSTRAINT_ERRORS, 7, 16, 1 },
	{ SHFI_RCV_CONSTRAINT_ERRORS, 8, 17, 1 },
	{ SHFI_XMIT_BYTES, 12, 24, 4 },
	{ SHFI_RCV_BYTES, 13, 28, 4 },
	{ SHFI_XMIT_PACKETS, 14, 32, 4 },
	{ SHFI_RCV_PACKETS, 15, 36, 4 },
	{},
};

static const struct field extended_counters[] = {
	{ SHFI_XMIT_BYTES, 0, 8, 8 },
	{ SHFI_RCV_BYTES, 1, 16, 8 },
	{ SHFI_XMIT_PACKETS, 2, 24, 8 },
	{ SHFI_RCV_PACKETS, 3, 32, 8 },
	{ SHFI_UNICAST_XMIT_PACKETS, 4, 40, 8 },
	{ SHFI_UNICAST_RCV_PACKETS, 5, 48, 8 },
	{ SHFI_MULTICAST_XMIT_PACKETS, 6, 56, 8 },
	{ SHFI_MULTICAST_RCV_PACKETS, 7, 64, 8 },
	{},
};

static bool is_of(const struct shfi_fabric_device *device, __u32 port)
{
	return device && port - device->first_port < device->ports;
}

void shfi_read_port_counters(struct shfi_fabric *fabric,
			     struct shfi_fabric_device *device, __u32 port,
			     __u64 values[SHFI_PORT_COUNTERS])
{
	struct shfi_counters counters;

	memset(values, 0, SHFI_PORT_COUNTERS * sizeof(*values));
	if (is_of(device, port)) {
		shfi_port_counters(device, port - device->first_port + 1,
				   &counters);
		shfi_standard_counters(&counters, values);
		for (int i = 0; i < SHFI_PORT_COUNTERS; i++)
			values[i] -=
				device->cleared[port - device->first_port][i];
	}
	for (int i = 0; i < SHFI_PORT_COUNTERS; i++)
		values[i] += fabric->subnet->ports[port].counters[i];
}

static void clear(struct shfi_fabric *fabric, struct shfi_fabric_device *device,
		  __u32 port, __u32 counter, __u64 value)
{
	__u64 *own = &fabric->subnet->ports[port].counters[counter];

	if (is_of(device, port))
		device->cleared[port - device->first_port][counter] +=
			value - *own;
	*own = 0;
}

/* A counter stops at its greatest value. */
static void put(__u8 *data, const struct field *field, __u64 value)
{
	__u64 most = ~0ULL >> (64 - 8 * field->size);

	value = shfi_counter_as_shown(field->counter, value);
	shfi_put_be(data + field->offset, field->size,
		    value < most ? value : most);
}

static __u16 answer_counters(struct shfi_fabric *fabric,
			     struct shfi_fabric_device *device, __u32 asked,
			     const struct field *fields, __u8 *data,
			     bool is_set)
{
	const struct shfi_subnet_node *node =
		shfi_node_of(fabric->subnet, asked);
	struct selection selection = *(struct selection *)data;
	__u32 first = selection.port, last = first;
	__u64 sums[SHFI_PORT_COUNTERS] = {}, values[SHFI_PORT_COUNTERS];

	if (first == ALL_PORTS) {
		first = 1;
		last = node->ports;
	} else if (!first && node->type != SHFI_NODE_SWITCH) {
		first = last = fabric->subnet->ports[asked].number;
	}
	if (last > node->ports)
		return SHFI_MAD_INVALID;
	shfi_account_traffic(fabric);
	for (__u32 number = first; number <= last; number++) {
		__u32 port = shfi_node_port(node, number);

		if (port == SHFI_NO_PORT)
			return SHFI_MAD_INVALID;
		shfi_read_port_counters(fabric, device, port, values);
		for (const struct field *field = fields; field->size; field++) {
			if (is_set &&
			    (SHFI_GET(selection.counters) >> field->select_bit &
			     1))
				clear(fabric, device, port, field->counter,
				      values[field->counter]);
			else
				sums[field->counter] += values[field->counter];
		}
	}
	memset(data + sizeof(selection), 0,
	       SHFI_MAD_SIZE - PMA_DATA_OFFSET - sizeof(selection));
	for (; fields->size; fields++)
		put(data, fields, sums[fields->counter]);
	return 0;
}

__u16 shfi_pma_answer(struct shfi_fabric *fabric,
		      struct shfi_fabric_device *device, __u32 port, void *mad,
		      bool is_set)
{
	const struct shfi_mad_header *header = mad;
	__u8 *data = (__u8 *)mad + PMA_DATA_OFFSET;
	struct shfi_class_port_info *info = (void *)data;

	if (header->class_version != PMA_VERSION)
		return SHFI_MAD_BAD_VERSION;
	switch (SHFI_GET(header->attribute)) {
	case SHFI_CLASS_PORT_INFO:
		memset(data, 0, SHFI_MAD_SIZE - PMA_DATA_OFFSET);
		info->base_version = SHFI_MAD_BASE_VERSION;
		info->class_version = PMA_VERSION;
		SHFI_PUT(info->capabilities,
			 SELECTS_ALL_PORTS | HAS_EXTENDED_COUNTERS);
		SHFI_PUT(info->capabilities_2_and_response_time,
			 SHFI_RESPONSE_TIME);
		return 0;
	case SHFI_PMA_COUNTERS:
		return answer_counters(fabric, device, port, port_counters,
				       data, is_set);
	case SHFI_PMA_COUNTERS_EXTENDED:
		return answer_counters(fabric, device, port, extended_counters,
				       data, is_set);
	default:
		return SHFI_MAD_UNSUPPORTED;
	}
}
