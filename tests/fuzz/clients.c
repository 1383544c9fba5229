// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The clients' sockets and descriptors, and the checks on what the service sends them. */
#include <poll.h>

#include "../../fabric/udp.h"
#include "../verbs/inspect.h"
#include "service.h"

/* Longer than a grace period. */
#define PATIENCE_MS 2500

struct client clients[CLIENTS];

static int kept[64], kept_count, descriptors;

int keep(int fd)
{
	if (fd >= 0 && kept_count < (int)ARRAY_SIZE(kept))
		return kept[kept_count++] = fd;
	replace_fd(&fd, -1);
	return -1;
}

int some_descriptor(struct input *input)
{
	return kept_count ? kept[kept_count - 1 - below(input, kept_count)] :
			    -1;
}

void enclose(struct order *order, int fd)
{
	if (fd >= 0 && order->envelope.fd_count < SHFI_MAX_FDS)
		order->envelope.fds[order->envelope.fd_count++] = fd;
}

void replace_fd(int *fd, int by)
{
	if (*fd >= 0)
		close(*fd);
	*fd = by;
}

/* RoCE's sockets stay, to be lent again. */
static int count_passing_descriptors(void)
{
	const struct shfi_fabric_udp *udp = shfi_fabric.udp;

	return count_descriptors() - (udp ? (int)udp->rx_socket_count : 0);
}

void begin_input(void)
{
	/* A service opens what it keeps when its first client comes. */
	bool is_warm = shfi_is_infiniband ? !!shfi_fabric.subnet :
					    !!shfi_fabric.udp;

	descriptors = is_warm ? count_passing_descriptors() : 0;
	forget_ids();
	for (struct client *client = clients; client < clients + CLIENTS;
	     client++)
		*client = (struct client){ .connection = -1,
					   .commands = -1,
					   .ledger = -1,
					   .subnet = -1 };
}

void end_input(void)
{
	for (unsigned int i = 0; i < CLIENTS; i++) {
		replace_fd(&clients[i].connection, -1);
		replace_fd(&clients[i].commands, -1);
	}
	while (kept_count)
		close(kept[--kept_count]);
	assert_service_is_empty();
	if (descriptors)
		assert_int_equal(count_passing_descriptors(), descriptors);
}

static void make_pair(int ends[2])
{
	assert_false(
		socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
}

/* Returns the other end of a new socket, which it sends before @extra. */
static int send_with_socket(int connection, const void *data, size_t size,
			    int extra)
{
	struct shfi_envelope envelope = { .fd_count = extra < 0 ? 1 : 2 };
	int ends[2];

	make_pair(ends);
	envelope.fds[0] = ends[1];
	envelope.fds[1] = extra;
	shfi_send_message(connection, data, size, &envelope, MSG_DONTWAIT);
	close(ends[1]);
	return ends[0];
}

/* Asserts that the service sends something on @fd, or closes it. */
static void await(int fd)
{
	struct pollfd awaited = { .fd = fd, .events = POLLIN };

	run_service();
	for (int turn = 0; !poll(&awaited, 1, 0); turn++) {
		assert_true(turn < 1000);
		pass_time(turn ? PATIENCE_MS : 0);
	}
}

void open_connection(struct client *client)
{
	int ends[2];

	make_pair(ends);
	shfi_add_connection(ends[0]);
	replace_fd(&client->connection, ends[1]);
}

void inherit_connection(struct client *client, struct client *parent)
{
	struct shfi_service_request request;

	shfi_begin_request(&request, SHFI_DO_ADD_CONNECTION);
	replace_fd(&client->connection,
		   send_with_socket(parent->connection, &request,
				    sizeof(request), -1));
	await(client->connection);
}

static void take_answer(struct client *client, const struct shfi_answer *answer,
			struct shfi_envelope *envelope)
{
	assert_in_range(answer->error, 0, EHWPOISON);
	assert_int_equal(answer->fd_count, envelope->fd_count);
	assert_false(answer->error && answer->fd_count);
	client->answer = *answer;
	client->answer_fd = client->second_fd = -1;
	while (envelope->fd_count) {
		client->second_fd = client->answer_fd;
		client->answer_fd = keep(envelope->fds[--envelope->fd_count]);
	}
}

/* Returns true if there was an answer among them. */
static bool take_notices(struct client *client, const char *row, size_t size,
			 struct shfi_envelope *envelope)
{
	const struct shfi_notice *notice;
	bool is_answered = false;

	for (size_t at = 0; at < size; at += notice->size) {
		notice = (const void *)(row + at);
		assert_in_range(notice->size, SHFI_NOTICE_SIZE(number),
				size - at);
		assert_true(notice->kind <= SHFI_NOTICE_MAD);
		is_answered |= notice->kind == SHFI_NOTICE_ANSWER;
		if (notice->kind == SHFI_NOTICE_ANSWER)
			take_answer(client, &notice->answer, envelope);
		else if (notice->kind == SHFI_NOTICE_SETTINGS)
			client->settings = notice->settings;
		else if (notice->kind == SHFI_NOTICE_CM_ID)
			hold_id(client, &notice->cm_id);
		else if (notice->kind == SHFI_NOTICE_MAD &&
			 notice->mad.size > SHFI_MAD_SIZE)
			shfi_close_envelope(envelope);
	}
	assert_int_equal(envelope->fd_count, 0);
	return is_answered;
}

bool hear(struct client *client)
{
	static _Alignas(8) char row[SHFI_MAX_NOTICES_SIZE];
	struct shfi_envelope envelope;
	struct shfi_link_offer offer;
	bool is_answered = false;
	ssize_t got;

	while ((got = shfi_receive_message(client->commands, row, sizeof(row),
					   &envelope, MSG_TRUNC)) > 0) {
		assert_true(got <= (ssize_t)sizeof(row));
		is_answered |= take_notices(client, row, got, &envelope);
	}
	if (!got)
		replace_fd(&client->commands, -1);
	while ((got = shfi_receive_message(client->connection, &offer,
					   sizeof(offer), &envelope, 0)) > 0) {
		if (got != sizeof(struct shfi_greeting)) {
			assert_true(got == sizeof(offer) && envelope.fd_count);
			hold_link(client, &offer);
		}
		shfi_close_envelope(&envelope);
	}
	if (!got)
		replace_fd(&client->connection, -1);
	return is_answered;
}

static bool await_answer(struct client *client)
{
	while (client->commands >= 0) {
		await(client->commands);
		if (hear(client))
			return !client->answer.error;
	}
	return false;
}

bool ask_on_connection(struct client *client, const struct order *order,
		       size_t size)
{
	int mailbox = send_with_socket(
		client->connection, &order->request, size,
		order->envelope.fd_count ? order->envelope.fds[0] : -1);
	struct shfi_envelope envelope;
	struct shfi_answer answer;
	ssize_t got;

	await(mailbox);
	got = shfi_receive_message(mailbox, &answer, sizeof(answer), &envelope,
				   0);
	close(mailbox);
	if (got != sizeof(answer))
		return false;
	take_answer(client, &answer, &envelope);
	return !answer.error;
}

bool ask_as_member(struct client *client, const struct order *order)
{
	if (shfi_send_message(client->commands, &order->request,
			      sizeof(order->request), &order->envelope, 0) < 0)
		return false;
	if (order->request.wants_no_answer) {
		run_service();
		return false;
	}
	if (!await_answer(client))
		return false;
	if (order->request.op == SHFI_DO_END_RESTORING)
		client->is_restoring = false;
	return true;
}

bool ask_to_join(struct client *client, const struct shfi_join_request *join,
		 int file)
{
	replace_fd(&client->commands, send_with_socket(client->connection, join,
						       sizeof(*join), file));
	client->is_restoring = true;
	if (join->request.wants_no_answer) {
		run_service();
		return false;
	}
	if (!await_answer(client))
		return false;
	client->number = client->answer.chosen.member;
	client->subnet = shfi_is_infiniband ? client->second_fd : -1;
	client->ledger = client->answer_fd;
	return true;
}
