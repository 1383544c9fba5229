// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Turns a write() to the rdma_cm node into requests to the service. */
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "client.h"

/*
 * The cached description of an id is valid until this process gives another command. Whatever a
 * peer changes meanwhile, the application learns of only by reading an event, which is a command.
 */
static atomic_ulong generation; /* steps as each request begins, and as it ends */
static _Thread_local struct {
	unsigned long generation;
	int fd;
	struct shfi_cm_description description;
} latest;

/* Whether an interface has this address. The service knows the loopback ones. */
static bool is_local(const void *storage)
{
	const union shfi_cm_address *address = storage;
	struct ifaddrs *interfaces;
	bool found = false;

	if ((address->family != AF_INET && address->family != AF_INET6) ||
	    shfi_cm_is_wildcard(address) || shfi_cm_is_loopback(address) ||
	    getifaddrs(&interfaces))
		return false;
	for (struct ifaddrs *each = interfaces; each && !found;
	     each = each->ifa_next)
		found = each->ifa_addr &&
			shfi_cm_same_host(address,
					  (const void *)each->ifa_addr);
	freeifaddrs(interfaces);
	return found;
}

static int ask_once(int fd, const struct shfi_cm_request *request,
		    struct shfi_cm_reply *reply)
{
	struct shfi_envelope envelope = {};
	unsigned long begun = ++generation;
	int err = shfi_exchange(fd, request, sizeof(*request), -1, reply,
				sizeof(*reply), &envelope);

	if (++generation == begun + 1 && !err) {
		latest.generation = begun + 1;
		latest.fd = fd;
		latest.description = reply->description;
	}
	return err;
}

/* Tells the service that the token was read. There is no reply, so no descriptor is needed. */
static void own_up_to_token(int fd)
{
	static const struct shfi_cm_request took = {
		.command = SHFI_CM_TOOK_TOKEN
	};

	shfi_send_message(fd, &took, sizeof(took), &(struct shfi_envelope){},
			  0);
}

int shfi_ask_cm(int fd, const struct shfi_cm_request *request,
		struct shfi_cm_reply *reply)
{
	int err = ask_once(fd, request, reply);
	char token;

	if (err ? request->command == RDMA_USER_CM_CMD_GET_EVENT :
		  reply->token_is_stale &&
			    recv(fd, &token, 1, MSG_DONTWAIT) > 0)
		own_up_to_token(fd);
	return err ?: reply->error;
}

/* Blocking, signals and cancellation are all those of the recv(). */
static int await_event(int fd, const struct shfi_cm_request *request,
		       struct shfi_cm_reply *reply, int cancel_state)
{
	int err = EAGAIN;

	while (err == EAGAIN) {
		ssize_t got;
		char token;

		pthread_setcancelstate(cancel_state, NULL);
		got = recv(fd, &token, 1, 0);
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
		if (got <= 0)
			return got && errno != ECONNRESET ? errno : EIO;
		err = shfi_ask_cm(fd, request, reply);
	}
	return err;
}

static void close_copy(void *fd)
{
	close(*(int *)fd);
}

/*
 * In Linux a blocked reader keeps its channel, even if the descriptor is closed. Here the reader
 * must send a request after it wakes, and by then the application may have closed the descriptor.
 */
static int get_event(int fd, const struct shfi_cm_request *request,
		     struct shfi_cm_reply *reply, int cancel_state)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0), err;

	if (copy < 0)
		return await_event(fd, request, reply, cancel_state);
	pthread_cleanup_push(close_copy, &copy);
	err = await_event(copy, request, reply, cancel_state);
	if (!err && latest.fd == copy)
		latest.fd = fd;
	pthread_cleanup_pop(true);
	return err;
}

/* The request goes to the old channel, as only its holder may give an id away. */
static int migrate(int fd, struct shfi_cm_request *request,
		   struct shfi_cm_reply *reply)
{
	static const struct shfi_cm_request ask_cookie = {
		.command = SHFI_CM_ASK_COOKIE
	};
	int old = (int)request->in.migrate_id.fd;
	int err = shfi_is_connection(old) ?
			  shfi_ask_cm(fd, &ask_cookie, reply) :
			  EINVAL;

	if (err)
		return err;
	request->cookie = reply->out.cookie;
	return shfi_ask_cm(old, request, reply);
}

static void read_option(struct shfi_cm_request *request)
{
	const struct rdma_ucm_set_option *option = &request->in.set_option;
	const void *value = (const void *)(uintptr_t)option->optval;

	if (option->optlen == sizeof(uint8_t))
		request->option_value = *(const uint8_t *)value;
	else if (option->optlen == sizeof(int32_t))
		memcpy(&request->option_value, value, sizeof(int32_t));
}

static int describe(int fd, uint32_t handle,
		    const struct shfi_cm_request *request,
		    struct shfi_cm_reply *reply)
{
	if (latest.generation != generation || latest.fd != fd || !handle ||
	    latest.description.handle != handle)
		return shfi_ask_cm(fd, request, reply);
	reply->description = latest.description;
	return 0;
}

static int answer(struct shfi_cm_reply *reply, const void *data, size_t size)
{
	memcpy(&reply->out, data, size);
	reply->size = size;
	return 0;
}

static int query(int fd, const struct shfi_cm_request *request,
		 struct shfi_cm_reply *reply)
{
	/* Devices have no index without netlink. */
	size_t address_size =
		offsetof(struct rdma_ucm_query_addr_resp, ibdev_index);
	const struct shfi_cm_description *id = &reply->description;
	int err = describe(fd, request->in.query.id, request, reply);

	if (err)
		return err;
	switch (request->in.query.option) {
	case RDMA_USER_CM_QUERY_ADDR:
		return answer(reply, &id->addresses, address_size);
	case RDMA_USER_CM_QUERY_GID:
		return answer(reply, &id->gids, address_size);
	case RDMA_USER_CM_QUERY_PATH:
		return answer(reply, &id->paths, sizeof(id->paths));
	default:
		return ENOSYS;
	}
}

static int init_qp_attr(int fd, const struct shfi_cm_request *request,
			struct shfi_cm_reply *reply)
{
	uint32_t state = request->in.init_qp_attr.qp_state;
	struct shfi_cm_qp_attr *qp =
		&reply->description.qp[MIN(state - IBV_QPS_INIT, 3U)];
	int err = state > IBV_QPS_ERR ?
			  EINVAL :
			  describe(fd, request->in.init_qp_attr.id, request,
				   reply);

	if (err || qp->error)
		return err ?: qp->error;
	qp->attr.qp_state = state;
	return answer(reply, &qp->attr, sizeof(qp->attr));
}

static int perform(int fd, struct shfi_cm_request *request,
		   struct shfi_cm_reply *reply, int cancel_state)
{
	switch (request->command) {
	case RDMA_USER_CM_CMD_QUERY:
		return query(fd, request, reply);
	case RDMA_USER_CM_CMD_INIT_QP_ATTR:
		return init_qp_attr(fd, request, reply);
	case RDMA_USER_CM_CMD_GET_EVENT:
		return get_event(fd, request, reply, cancel_state);
	case RDMA_USER_CM_CMD_MIGRATE_ID:
		return migrate(fd, request, reply);
	case RDMA_USER_CM_CMD_BIND:
		request->source_is_local = is_local(&request->in.bind.addr);
		break;
	case RDMA_USER_CM_CMD_RESOLVE_ADDR:
		request->source_is_local =
			is_local(&request->in.resolve_addr.src_addr);
		request->destination_is_local =
			is_local(&request->in.resolve_addr.dst_addr);
		break;
	case RDMA_USER_CM_CMD_SET_OPTION:
		read_option(request);
		break;
	}
	return shfi_ask_cm(fd, request, reply);
}

bool shfi_is_cm_command(const void *data, size_t size)
{
	struct rdma_ucm_cmd_hdr header;

	if (size <= sizeof(header) || size > sizeof(struct shfi_cm_request))
		return false;
	memcpy(&header, data, sizeof(header));
	return header.cmd < SHFI_CM_TOOK_TOKEN &&
	       sizeof(header) + header.in == size;
}

int shfi_forward_cm_command(int fd, const void *data)
{
	struct rdma_ucm_cmd_hdr header;
	struct shfi_cm_request request;
	struct shfi_cm_reply reply = {};
	int err, cancel_state;
	uint64_t response;

	/* Linux serves only the opener's credentials, and fork() gives a child its own. */
	if (!shfi_is_own_connection(fd))
		return EACCES;
	memcpy(&header, data, sizeof(header));
	memset(&request, 0, sizeof(request));
	request.command = header.cmd;
	memcpy(&request.in, (const char *)data + sizeof(header),
	       MIN(header.in, sizeof(request.in)));
	/* Every other command that has a response begins with its address. */
	response = header.cmd == RDMA_USER_CM_CMD_CREATE_ID ?
			   request.in.create_id.response :
			   request.in.query.response;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	err = perform(fd, &request, &reply, cancel_state);
	pthread_setcancelstate(cancel_state, NULL);
	if (!err && reply.size)
		memcpy((void *)(uintptr_t)response, &reply.out,
		       MIN(MIN(reply.size, sizeof(reply.out)), header.out));
	return err;
}
