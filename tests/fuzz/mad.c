// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* MADs of every class to the agents of a subnet, among changes to its cables and its managers. */
#include "../fabric/platform.h"
#include "mads.h"

static struct shfi_fabric fabric;
static struct shfi_fabric_device devices[2];
static unsigned int responses;

static bool receive(struct shfi_fabric_device *device,
		    struct shfi_mad_packet *packet)
{
	uint8_t segment[SHFI_MAD_SIZE];

	assert_in_range(packet->address.port - device->first_port, 0,
			device->ports - 1);
	assert_true(packet->address.pkey_index < SHFI_PKEY_TABLE_LEN);
	if (packet->size > SHFI_MAD_SIZE)
		shfi_rmpp_segment(packet->data, packet->size,
				  shfi_rmpp_count(packet->data, packet->size),
				  segment);
	responses += shfi_mad_is_response(packet->data);
	return device == devices;
}

static void port_changed(struct shfi_fabric_device *device, uint32_t number,
			 uint32_t events)
{
	assert_true(shfi_device_has_port(device, number));
}

static const struct shfi_host_ops host_ops = { receive, port_changed };

static void power_on(bool has_manager)
{
	struct shfi_topology_error error;
	uint16_t nodes[ARRAY_SIZE(devices)];

	shfi_fabric_init(&fabric, true);
	fabric.host = &host_ops;
	assert_false(shfi_fabric_adopt_subnet(
		&fabric, shfi_read_topology(sample_topology,
					    strlen(sample_topology), &error)));
	shfi_subnet_power_on(&fabric, has_manager);
	assert_int_equal(shfi_find_nodes(fabric.subnet, "h*", nodes,
					 ARRAY_SIZE(nodes)),
			 ARRAY_SIZE(nodes));
	for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
		shfi_device_init_infiniband(&devices[i], &fabric, nodes[i]);
}

/* As a provider does, whatever the tables now hold. */
static void walk(uint32_t port, struct input *input)
{
	struct shfi_lrh lrh = { .dlid = below(input, 9),
				.pkey = SHFI_DEFAULT_PKEY,
				.sl = below(input, 16) };
	struct shfi_flood flood;
	struct shfi_hops hops;
	uint32_t at = shfi_forward(fabric.subnet, port, lrh, &hops);

	assert_true(
		at == SHFI_NO_PORT ||
		shfi_port_has_lid(
			&fabric.subnet->ports[shfi_end_port(fabric.subnet, at)],
			lrh.dlid));
	lrh.dlid += SHFI_FIRST_MULTICAST_LID;
	shfi_flood_begin(fabric.subnet, &flood, port, lrh);
	while ((at = shfi_flood_next(fabric.subnet, &flood)) != SHFI_NO_PORT)
		assert_true(at < fabric.subnet->port_count);
}

static void act(struct input *input)
{
	struct shfi_fabric_device *device =
		&devices[below(input, ARRAY_SIZE(devices))];
	uint32_t number = 1 + below(input, device->ports),
		 port = device->first_port + number - 1;
	_Alignas(8) uint8_t mad[SHFI_MAD_SIZE];
	struct shfi_mad_packet packet = { .size = sizeof(mad), .data = mad };
	struct shfi_call call = { .may_administer = true };
	unsigned int kind = below(input, 16);

	if (kind < 12) {
		make_mad(&packet.address, mad, port, input);
		allocations_left = one_in(input, 16) ? (long)below(input, 3) :
						       -1;
		if (kind < 11)
			shfi_mad_send(&fabric, &packet);
		else
			shfi_mad_process(device, number, mad);
		allocations_left = -1;
	} else if (kind < 14) {
		make_port_change(&call.request.port, input);
		shfi_device_change_port(device, &call);
		shfi_fabric_report_port(device, &call);
	} else if (kind < 15) {
		shfi_port_set_capabilities(&fabric, port, SHFI_PORT_IS_SM,
					   one_in(input, 2) ? SHFI_PORT_IS_SM :
							      0);
	} else {
		walk(port, input);
	}
}

/* Or a change to the agents could leave this fuzzer passing, with every MAD dropped. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct input input = seeded_input(1);

	power_on(true);
	while (input.left)
		act(&input);
	assert_true(responses > 10);
	shfi_fabric_destroy(&fabric);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };

	power_on(!one_in(&input, 8));
	while (input.left)
		act(&input);
	assert_true(shfi_subnet_is_sound(fabric.subnet, fabric.subnet->size));
	assert_int_equal(fabric.subnet->sequence % 2, 0);
	shfi_fabric_destroy(&fabric);
	assert_int_equal(allocations, 0);
	return 0;
}
