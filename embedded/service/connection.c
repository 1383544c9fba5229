// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads the requests of one connection, and answers each on the socket that it brings. */
#include <stdlib.h>
#include <unistd.h>

#include "service.h"

unsigned int shfi_connection_count, shfi_viewer_count;

/* A process that exits closes its two sockets within this time. */
static const struct timeval exit_time = { .tv_usec = 20000 };

static void close_connection(struct shfi_connection *connection)
{
	if (connection->member)
		connection->member->connection = NULL;
	if (connection->outlived)
		event_free(connection->outlived);
	shfi_forget_caller(&connection->caller);
	shfi_close_watched(connection->caller.readable);
	shfi_viewer_count -= connection->keeps_subnet;
	free(connection);
	shfi_connection_count--;
}

static void keep_subnet(struct shfi_connection *connection)
{
	shfi_viewer_count += !connection->keeps_subnet;
	connection->keeps_subnet = true;
}

static void add_connection(int fd, bool keeps_subnet);

static void on_outlived(evutil_socket_t fd, short what, void *argument)
{
	struct shfi_connection *connection = argument;
	struct shfi_member *member;

	TAILQ_FOREACH(member, &shfi_members, entry)
		if (member->endpoints.count)
			*SHFI_NOTIFY(member, MEMBER_GONE, number) =
				connection->former_member;
}

/*
 * A member's doorbells hang up as it ends, unless a child has them, or they wait as offers in a
 * connection that a child has. In both cases the connection stays open, and the peers are told.
 */
void shfi_connection_lose_member(struct shfi_connection *connection)
{
	bool had_endpoints = connection->member->endpoints.count;

	connection->former_member = connection->member->number;
	connection->member = NULL;
	if (had_endpoints && !connection->outlived)
		connection->outlived =
			evtimer_new(shfi_loop, on_outlived, connection);
	if (had_endpoints && connection->outlived)
		evtimer_add(connection->outlived, &exit_time);
}

static void serve(struct shfi_connection *connection,
		  const struct shfi_service_request *request,
		  struct shfi_envelope *received)
{
	struct shfi_exchange exchange;
	int mailbox;

	memset(&exchange, 0, sizeof(exchange));
	exchange.caller = &connection->caller;
	exchange.request = request;
	exchange.received = *received;
	mailbox = shfi_take_fd(&exchange);
	*received = exchange.received;
	if (mailbox < 0)
		return;
	if (request->op == SHFI_DO_ADD_CONNECTION) {
		add_connection(mailbox, connection->keeps_subnet);
		return;
	}
	shfi_handle(&exchange);
	/* The members have their events by the time that whoever has changed a port goes on. */
	shfi_flush();
	shfi_send_message(mailbox, &exchange.answer, sizeof(exchange.answer),
			  &exchange.sent, MSG_DONTWAIT);
	shfi_close_envelope(&exchange.sent);
	close(mailbox);
}

static void on_request(evutil_socket_t fd, short what, void *argument)
{
	struct shfi_connection *connection = argument;
	struct shfi_envelope received;
	struct shfi_join_request join;
	ssize_t got;

	if (shfi_holds_back(&connection->caller))
		return;
	got = shfi_receive_message(fd, &join, sizeof(join), &received,
				   MSG_DONTWAIT);
	if (got == sizeof(join) && join.request.op == SHFI_DO_JOIN) {
		shfi_join(connection, &join, &received);
	} else if (got == sizeof(join.request)) {
		serve(connection, &join.request, &received);
	} else if (got >= 0 || errno != EAGAIN) {
		close_connection(connection);
		connection = NULL;
	}
	if (connection && connection->caller.adapter)
		keep_subnet(connection);
	shfi_close_envelope(&received);
}

static void add_connection(int fd, bool keeps_subnet)
{
	struct shfi_greeting greeting = { SHFI_ABI_VERSION, shfi_stays };
	struct shfi_connection *connection = calloc(1, sizeof(*connection));

	if (connection)
		connection->caller.readable =
			shfi_watch_fd(fd, on_request, connection);
	if (!connection || !connection->caller.readable) {
		free(connection);
		close(fd);
		return;
	}
	shfi_connection_count++;
	if (keeps_subnet)
		keep_subnet(connection);
	/* As much room as is allowed, for the offers to a member that is stopped. */
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ 1 << 20 }, sizeof(int));
	if (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)) ||
	    send(fd, &greeting, sizeof(greeting), MSG_NOSIGNAL | MSG_DONTWAIT) <
		    0)
		close_connection(connection);
}

void shfi_add_connection(int fd)
{
	add_connection(fd, false);
}
