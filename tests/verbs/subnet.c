// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "subnet.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#define PORTS 2
#define LIDS_PER_DEVICE 4

void change_port(int port, const char *options)
{
	char *argv[16] = { getenv("VERBS_SOFTHFI"), "port" }, *words;
	posix_spawn_file_actions_t actions;
	int count = 2, status;
	pid_t pid;

	assert_return_code(asprintf(&words, "%s/%d %s", here.device, port,
				    options),
			   errno);
	for (char *rest = words; rest;)
		argv[count++] = strsep(&rest, " ");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null",
					 O_WRONLY, 0);
	assert_int_equal(posix_spawn(&pid, argv[0] ?: "", &actions, NULL, argv,
				     environ),
			 0);
	posix_spawn_file_actions_destroy(&actions);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
	free(words);
}

uint16_t own_lid(const struct end *end, int port)
{
	return end->pair->client * LIDS_PER_DEVICE + port;
}

uint16_t peer_lid(const struct end *end, int port)
{
	return !end->pair->client * LIDS_PER_DEVICE + port;
}

void use_port(struct end *end, int port)
{
	end->attr.port_num = end->attr.ah_attr.port_num = port;
	end->attr.ah_attr.dlid = peer_lid(end, port);
}

void open_on_subnet(struct end *end, struct pair *pair, enum ibv_qp_type type)
{
	char options[100];

	sprintf(here.device, "softhfi%d", pair->client);
	end->pair = pair;
	for (int port = 1; port <= PORTS; port++) {
		sprintf(options,
			"--state up --lid %d --lmc 0 --pkeys 0xffff --congestion off",
			own_lid(end, port));
		change_port(port, options);
	}
	meet(pair);
	open_end(end, pair);
	end->init.qp_type = type;
	end->attr.qkey = QKEY;
	end->attr.retry_cnt = 2;
	end->attr.timeout = 10;
	use_port(end, 1);
}

uint64_t port_counter(int port, const char *name)
{
	char path[200], text[32] = "";
	FILE *file;

	sprintf(path, "/sys/class/infiniband/%s/ports/%d/%s", here.device, port,
		name);
	file = fopen(path, "re");
	assert_non_null(file);
	assert_non_null(fgets(text, sizeof(text), file));
	fclose(file);
	return strtoull(text, NULL, 10);
}

void write_across(struct end *end, enum ibv_wc_status status)
{
	const size_t length = 64 * KIB;

	memset(end->buffer, 0, length);
	meet_end(end);
	if (end->pair->client) {
		fill(end->buffer, length, 1);
		post(end, IBV_WR_RDMA_WRITE, 0, length);
		expect(end, status);
	}
	meet_end(end);
	if (!end->pair->client)
		assert_true(status ? is_zero(end->buffer, length) :
				     holds(end->buffer, length, 1));
}
