// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "service.h"

#include <limits.h>

#include "../verbs/inspect.h"

struct event_base *shfi_loop;
struct shfi_fabric shfi_fabric;
char shfi_tree_name[NAME_MAX] = "tree";

static struct shfi_choice choice = { .devices = 1, .ports = 1 };
static int clients[CLIENTS], connected;
static int kept[64], kept_count, descriptors;
static bool is_warm; /* the service has opened what it keeps */
static int allocations_left = -1, doomed_allocation = -1;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_calloc(size_t count, size_t size);
void *__real_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_malloc(size_t size);

static bool is_short(void)
{
	return allocations_left >= 0 && !allocations_left--;
}

void *__wrap_calloc(size_t count, size_t size)
{
	return is_short() ? NULL : __real_calloc(count, size);
}

void *__wrap_malloc(size_t size)
{
	return is_short() ? NULL : __real_malloc(size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void run_short(struct input *input)
{
	doomed_allocation = one_in(input, 16) ? (int)below(input, 8) : -1;
}

void run_service(void)
{
	allocations_left = doomed_allocation;
	event_base_loop(shfi_loop, EVLOOP_NONBLOCK | EVLOOP_ONCE);
	allocations_left = doomed_allocation = -1;
}

int newest_descriptor(void)
{
	return kept_count ? kept[kept_count - 1] : -1;
}

bool ask(unsigned int client, const void *request, size_t size, int named_fd,
	 void *reply, size_t reply_size)
{
	struct shfi_envelope envelope = { .fd_count = named_fd < 0 ? 1 : 2 };
	int mailbox[2];
	ssize_t got;

	assert_false(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, mailbox));
	envelope.fds[0] = mailbox[1];
	envelope.fds[1] = named_fd;
	shfi_send_message(clients[client], request, size, &envelope,
			  MSG_DONTWAIT);
	run_service();
	got = shfi_receive_message(mailbox[0], reply, reply_size, &envelope,
				   MSG_DONTWAIT);
	while (envelope.fd_count && kept_count < (int)ARRAY_SIZE(kept))
		kept[kept_count++] = envelope.fds[--envelope.fd_count];
	shfi_close_envelope(&envelope);
	close(mailbox[0]);
	close(mailbox[1]);
	return got == (ssize_t)reply_size;
}

static void on_close(void)
{
	connected--;
}

void connect_clients(void)
{
	descriptors = is_warm ? count_descriptors() : 0;
	for (unsigned int client = 0; client < CLIENTS; client++) {
		int32_t error = 0;
		int ends[2];

		assert_false(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK,
					0, ends));
		connected += shfi_serve(ends[0], on_close);
		clients[client] = ends[1];
		assert_true(ask(client, &choice, sizeof(choice), -1, &error,
				sizeof(error)));
		assert_int_equal(error, 0);
	}
}

void disconnect_clients(void)
{
	for (unsigned int client = 0; client < CLIENTS; client++)
		close(clients[client]);
	while (kept_count)
		close(kept[--kept_count]);
	for (int turn = 0; turn < 10000 && connected; turn++)
		run_service();
	/* A queue of events is closed in the turn after its context. */
	run_service();
	assert_false(connected || shfi_cm_ids.count ||
		     shfi_fabric.endpoints.count || shfi_fabric.blocks.count ||
		     shfi_fabric.groups.count);
	for (enum shfi_quota quota = 0; quota < SHFI_QUOTAS; quota++)
		assert_int_equal(shfi_quota_held(getuid(), quota), 0);
	assert_true(!descriptors || count_descriptors() == descriptors);
}

void start_service(const char *netdev)
{
	snprintf(choice.netdev, sizeof(choice.netdev), "%s", netdev);
	shfi_loop = event_base_new();
	shfi_fabric_init(&shfi_fabric, true);
	assert_true(*netdev || !shfi_open_infiniband());
	connect_clients();
	disconnect_clients();
	is_warm = true;
}
