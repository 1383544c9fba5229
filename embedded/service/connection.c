// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads the requests of one connection, and replies to them. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <stdlib.h>
#include <unistd.h>

#include "objects.h"

struct connection {
	struct event *readable;
	struct shfi_context *context;
	void (*on_close)(void);
};

void shfi_attach_fd(struct shfi_exchange *exchange, int fd, void *field)
{
	struct shfi_reply *reply = &exchange->reply;

	reply->fd_offsets[reply->fd_count++] = (char *)field - (char *)reply;
	exchange->sent.fds[exchange->sent.fd_count++] = fd;
}

static int dispatch(struct shfi_exchange *exchange)
{
	if (exchange->request.object == UVERBS_OBJECT_DEVICE)
		return shfi_do_command(exchange);
	return *exchange->context ? shfi_do_method(exchange) : -EINVAL;
}

static void close_connection(struct connection *connection)
{
	void (*on_close)(void) = connection->on_close;
	int fd = event_get_fd(connection->readable);

	if (connection->context)
		shfi_close_context(connection->context);
	event_free(connection->readable);
	close(fd);
	free(connection);
	on_close();
}

static void on_request(evutil_socket_t fd, short what, void *argument)
{
	struct connection *connection = argument;
	struct shfi_exchange exchange;
	ssize_t got;

	memset(&exchange, 0, sizeof(exchange));
	exchange.context = &connection->context;
	got = shfi_receive_message(fd, &exchange.request,
				   sizeof(exchange.request), &exchange.received,
				   0);
	if (got == sizeof(exchange.request)) {
		exchange.reply.error = -dispatch(&exchange);
		if (exchange.received.fd_count)
			shfi_send_message(exchange.received.fds[0],
					  &exchange.reply,
					  sizeof(exchange.reply),
					  &exchange.sent, MSG_DONTWAIT);
	} else if (got >= 0 || errno != EAGAIN) {
		close_connection(connection);
	}
	shfi_close_envelope(&exchange.sent);
	shfi_close_envelope(&exchange.received);
}

bool shfi_serve(int fd, void (*on_close)(void))
{
	static const struct shfi_greeting greeting = { SHFI_ABI_VERSION };
	struct connection *connection = calloc(1, sizeof(*connection));
	int yes = 1;

	if (!connection)
		goto err_close;
	connection->on_close = on_close;
	connection->readable = event_new(shfi_loop, fd, EV_READ | EV_PERSIST,
					 on_request, connection);
	if (!connection->readable)
		goto err_free;
	if (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &yes, sizeof(yes)) ||
	    event_add(connection->readable, NULL) ||
	    send(fd, &greeting, sizeof(greeting), MSG_NOSIGNAL) < 0)
		goto err_event;
	return true;

err_event:
	event_free(connection->readable);
err_free:
	free(connection);
err_close:
	close(fd);
	return false;
}
