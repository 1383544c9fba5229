// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads the requests of one connection, and replies to them. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <stdlib.h>
#include <unistd.h>

#include "objects.h"

struct connection {
	struct event *readable;
	struct shfi_adapter *adapter;
	unsigned int ports; /* how many ports its view has */
	struct shfi_context *context;
	struct shfi_cm_channel *cm_channel;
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
	if (connection->cm_channel)
		shfi_cm_close_channel(connection->cm_channel);
	event_free(connection->readable);
	close(fd);
	free(connection);
	on_close();
}

static void send_reply(const struct shfi_envelope *received, const void *reply,
		       size_t size, const struct shfi_envelope *sent)
{
	if (received->fd_count)
		shfi_send_message(received->fds[0], reply, size, sent,
				  MSG_DONTWAIT);
}

static void serve_verbs(struct connection *connection,
			const struct shfi_request *request,
			struct shfi_envelope *received)
{
	struct shfi_exchange exchange;

	memset(&exchange, 0, sizeof(exchange));
	exchange.adapter = connection->adapter;
	exchange.ports = connection->ports;
	exchange.context = &connection->context;
	exchange.request = *request;
	exchange.received = *received;
	exchange.reply.error = -dispatch(&exchange);
	/* A command may keep one of the descriptors. */
	*received = exchange.received;
	send_reply(received, &exchange.reply, sizeof(exchange.reply),
		   &exchange.sent);
	shfi_close_envelope(&exchange.sent);
}

static void serve_cm(struct connection *connection,
		     const struct shfi_cm_request *request,
		     struct shfi_envelope *received)
{
	struct shfi_cm_reply reply;

	memset(&reply, 0, sizeof(reply));
	if (!connection->cm_channel)
		connection->cm_channel =
			shfi_cm_open_channel(event_get_fd(connection->readable),
					     &connection->adapter->device);
	if (!connection->cm_channel)
		reply.error = ENOMEM;
	else if (request->command == SHFI_CM_CAPTURE && received->fd_count == 2)
		shfi_cm_begin_capture(connection->cm_channel,
				      received->fds[--received->fd_count]);
	else
		shfi_cm_command(connection->cm_channel, request, &reply);
	send_reply(received, &reply, sizeof(reply), &(struct shfi_envelope){});
}

static int choose(const struct shfi_choice *choice,
		  struct shfi_adapter **adapter)
{
	return shfi_first_adapter ?
		       shfi_choose_infiniband(choice, adapter) :
		       shfi_choose_adapter(choice->netdev, adapter);
}

static int refresh_counters(struct shfi_choice *view)
{
	struct shfi_adapter *adapter;
	int err = 0;

	for (view->device = 0; view->device < view->devices && !err;
	     view->device++)
		err = choose(view, &adapter) ?:
			      -shfi_write_counters(view, &adapter->device);
	return err;
}

static void serve_choice(struct connection *connection,
			 struct shfi_choice *choice,
			 const struct shfi_envelope *received)
{
	int32_t error;

	choice->netdev[sizeof(choice->netdev) - 1] = '\0';
	choice->counters[sizeof(choice->counters) - 1] = '\0';
	if (shfi_first_adapter)
		*choice->netdev = '\0';
	else
		choice->devices = choice->ports = 1;
	if (*choice->counters) {
		error = -refresh_counters(choice);
	} else {
		error = connection->adapter ?
				EISCONN :
				-choose(choice, &connection->adapter);
		if (!error)
			connection->ports =
				choice->ports ?:
						connection->adapter->device.ports;
	}
	send_reply(received, &error, sizeof(error), &(struct shfi_envelope){});
}

static void on_request(evutil_socket_t fd, short what, void *connection)
{
	const struct shfi_adapter *adapter =
		((struct connection *)connection)->adapter;
	struct shfi_envelope received = {};
	union {
		struct shfi_choice choice;
		struct shfi_request verbs;
		struct shfi_cm_request cm;
	} request;
	ssize_t got = shfi_receive_message(fd, &request, sizeof(request),
					   &received, 0);

	if (got == sizeof(request.choice))
		serve_choice(connection, &request.choice, &received);
	else if (got == sizeof(request.verbs) && adapter)
		serve_verbs(connection, &request.verbs, &received);
	else if (got == sizeof(request.cm) && adapter)
		serve_cm(connection, &request.cm, &received);
	else if (got >= 0 || errno != EAGAIN)
		close_connection(connection);
	shfi_close_envelope(&received);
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
