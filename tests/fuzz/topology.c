// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Topology files: any bytes, and a good file with some edits. What is accepted must be sound. */
#include <sys/param.h>

#include "../fabric/platform.h"
#include "mads.h"

#define ROOM 4096

/* Puts a word, a byte or a piece of the good file in place of a few bytes. Returns the new size. */
static size_t edit(char *text, size_t size, struct input *input)
{
	static const char *const words[] = {
		"",
		"\n",
		"\r\n",
		"\"",
		"#",
		"[",
		"]",
		"(",
		")",
		"0x",
		"254",
		"49151",
		" lid ",
		" lmc 7",
		"99999999999999999999",
		"\nSwitch 254 \"big\"\n",
		"\nHca 9 \"h2\"\n[9] \"spine\"[4]\n",
		" 1xSDR",
		" e=8",
		"\xef\xbb\xbf"
	};
	char byte = (char)take(input, 1);
	size_t at = take(input, 2) % (size + 1),
	       removed = ONE_OF(input, 0, 1, 1, below(input, 40)), added = 1;
	const char *insert = &byte;

	if (one_in(input, 2)) {
		insert = words[below(input, ARRAY_SIZE(words))];
		added = strlen(insert);
	} else if (one_in(input, 4)) {
		insert = sample_topology +
			 take(input, 2) % strlen(sample_topology);
		added = strnlen(insert, below(input, 200));
	}
	removed = MIN(removed, size - at);
	if (size + added > ROOM)
		return size;
	memmove(text + at + added, text + at + removed, size - at - removed);
	memcpy(text + at, insert, added);
	return size + added - removed;
}

/* No two ports share a LID, and every path has a way back. */
static void assert_all_is_routed(const struct shfi_subnet *subnet)
{
	const struct shfi_subnet_port *from, *to;
	struct shfi_hops hops;

	shfi_for_each_port(from, subnet) {
		shfi_for_each_port(to, subnet) {
			if (from->is_of_switch || to->is_of_switch ||
			    from->state != SHFI_PORT_ACTIVE ||
			    to->state != SHFI_PORT_ACTIVE ||
			    !subnet->ports[from->peer].is_of_switch)
				continue;
			assert_true(from == to ||
				    !shfi_port_has_lid(from, to->lid));
			if (shfi_forward(subnet, from - subnet->ports,
					 (struct shfi_lrh){ .dlid = to->lid },
					 &hops) != SHFI_NO_PORT)
				assert_int_equal(
					shfi_forward(subnet, to - subnet->ports,
						     (struct shfi_lrh){
							     .dlid = from->lid },
						     &hops),
					from - subnet->ports);
		}
	}
}

/* Returns whether it is accepted. The copy has no byte to spare, so that any read past its end is seen. */
static bool try(const void *text, size_t size)
{
	char *copy = memcpy(malloc(size + !size), text, size);
	struct shfi_topology_error error;
	struct shfi_subnet *subnet = shfi_read_topology(copy, size, &error);
	struct shfi_fabric fabric;
	uint16_t found;

	free(copy);
	if (subnet) {
		shfi_fabric_init(&fabric, true);
		assert_false(shfi_fabric_adopt_subnet(&fabric, subnet));
		shfi_subnet_power_on(&fabric, true);
		assert_true(shfi_subnet_is_sound(subnet, subnet->size));
		assert_true(shfi_find_host(subnet, "", &found, 1));
		assert_all_is_routed(subnet);
		shfi_fabric_destroy(&fabric);
	} else {
		assert_true(*error.text && error.line <= size);
	}
	assert_int_equal(allocations, 0);
	return subnet;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	assert_true(try(sample_topology, strlen(sample_topology)));
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	size_t length = strlen(sample_topology);
	char text[ROOM];

	if (one_in(&input, 4)) {
		try(input.next, input.left);
		return 0;
	}
	memcpy(text, sample_topology, length + 1);
	for (unsigned int edits = 1 + below(&input, 4); edits; edits--)
		length = edit(text, length, &input);
	try(text, length);
	return 0;
}
