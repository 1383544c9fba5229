// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A new service, to which members come back with any settings, views, subnet and vault. A service keeps
 * those for life, so each input has a process of its own.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "../../fabric/udp.h"
#include "service.h"

/* The counters by which libFuzzer sees coverage. The child hands its own back. */
extern char first_counter[] __asm__("__start___sancov_cntrs");
extern char counters_end[] __asm__("__stop___sancov_cntrs");

static void *child_counters;
static size_t counters_size;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	counters_size = (uintptr_t)counters_end - (uintptr_t)first_counter;
	child_counters = mmap(NULL, counters_size, PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_true(child_counters != MAP_FAILED);
	is_disposable = true;
	return 0;
}

/* Mostly a queue that has sockets of RoCE's port, as an earlier service would have left. */
static int make_vault(struct input *input)
{
	struct shfi_envelope envelope = { .fd_count = 1 };
	int vault = keep(shfi_open_queue());
	struct shfi_fabric earlier = {};

	shfi_fabric_init(&earlier, true);
	assert_false(shfi_udp_open(&earlier, true));
	for (uint64_t left = ONE_OF(input, 1, 1, 3, 0); left; left--) {
		envelope.fds[0] = envelope.fds[1] =
			one_in(input, 16) ?
				keep(shfi_open_queue()) :
				shfi_socket_fd(earlier.udp->rx_sockets->socket);
		envelope.fd_count = ONE_OF(input, 1, 1, 1, 1, 1, 1, 0, 2);
		shfi_send_message(vault, "", 1, &envelope, MSG_DONTWAIT);
	}
	shfi_fabric_destroy(&earlier);
	return one_in(input, 32) ? keep(memfd_create("vault", 0)) : vault;
}

/* Mostly what an earlier service would have left. */
static int make_subnet(struct input *input)
{
	struct shfi_fabric earlier;
	struct shfi_topology_error error;
	struct shfi_subnet *subnet =
		one_in(input, 2) ?
			shfi_read_topology(sample_topology,
					   strlen(sample_topology), &error) :
			shfi_subnet_create_single_switch("earlier");
	struct shfi_subnet_port *ports = subnet->ports;
	struct shfi_subnet_node *nodes = shfi_subnet_node(subnet, 0);
	uint32_t size = subnet->size, port_count = subnet->port_count,
		 node_count = subnet->node_count;
	int fd;

	shfi_fabric_init(&earlier, true);
	assert_false(shfi_fabric_adopt_subnet(&earlier, subnet));
	shfi_subnet_power_on(&earlier, !one_in(input, 8));
	subnet->changes = about(input, 9);
	for (int i = 0; i < 4; i++) {
		garble(input, &ports[below(input, port_count)],
		       offsetof(struct shfi_subnet_port, info));
		garble(input, &nodes[below(input, node_count)], sizeof(*nodes));
	}
	garble(input, subnet, offsetof(struct shfi_subnet, long_ports[4]));
	fd = keep(shfi_file_holding(
		subnet, one_in(input, 32) ? below(input, size) : size));
	shfi_fabric_destroy(&earlier);
	return fd;
}

static void live_once(struct input *input)
{
	bool is_roce = one_in(input, 2);
	int vault = -1;

	start_service(is_roce ? "near" : "");
	begin_input();
	if (is_roce)
		vault = make_vault(input);
	for (unsigned int i = 0; i < CLIENTS; i++) {
		clients[i].number = i + 1;
		come_back(&clients[i],
			  is_roce || one_in(input, 8) ? vault :
							make_subnet(input),
			  input);
	}
	if (!one_in(input, 4))
		join_clients(input);
	while (input->left)
		give_order(input);
	end_input();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	pid_t child = fork();
	int status;

	if (!child) {
		/* One that hangs must end when libFuzzer gives up on it. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		live_once(&(struct input){ data, size });
		memcpy(child_counters, first_counter, counters_size);
		_exit(EXIT_SUCCESS);
	}
	assert_true(child > 0);
	assert_int_equal(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
	assert_int_equal(status, 0);
	memcpy(first_counter, child_counters, counters_size);
	return 0;
}
