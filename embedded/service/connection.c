// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads the requests of one connection, and replies to them. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "service.h"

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

static void attach_file(struct shfi_exchange *exchange, struct shfi_file *file,
			int32_t *field)
{
	int fd;

	*field = -1;
	if (!file)
		return;
	fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	if (fd >= 0)
		shfi_attach_fd(exchange, fd, field);
	else
		exchange->reply.driver_out.control.attachment.error = errno;
	shfi_file_put(file);
}

static int do_control(struct shfi_exchange *exchange)
{
	union shfi_control_resp *resp = &exchange->reply.driver_out.control;
	struct shfi_call call = {
		.pid = exchange->received.sender.pid,
		.uid = exchange->received.sender.uid,
		.request = exchange->request.driver_in.control,
	};
	int err = shfi_fabric_control(&(*exchange->context)->fabric, &call);

	if (err)
		return err;
	memcpy(resp, &call.resp, call.resp_size);
	if (call.memory) {
		attach_file(exchange, call.memory, &resp->attachment.memory_fd);
		attach_file(exchange, call.bell, &resp->attachment.bell_fd);
	}
	return 0;
}

static int dispatch(struct shfi_exchange *exchange)
{
	if (exchange->request.object != SHFI_OBJECT_DRIVER)
		return shfi_do_standard(exchange);
	if (!*exchange->context)
		return -EINVAL;
	if (exchange->request.method == SHFI_METHOD_CONTROL)
		return do_control(exchange);
	return shfi_do_event(exchange);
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
