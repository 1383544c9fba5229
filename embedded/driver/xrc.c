// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* This process's handles to XRC domains and target QPs, which the service shares among processes. */
#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <unistd.h>

#include "objects.h"

static void begin_call(struct shfi_service_call *call, enum shfi_service_op op,
		       const struct shfi_object *object)
{
	shfi_begin_call(call, op);
	call->request.handle = object->handle;
}

static void close_in_service(const struct shfi_object *object)
{
	struct shfi_service_call call;

	begin_call(&call, SHFI_DO_CLOSE_XRC, object);
	/* Only a service can stop a target. A new one does so before it answers. */
	if (object->kind == SHFI_KIND_TARGET && object->target.qpn)
		shfi_ask(&call);
	else
		shfi_tell(&call);
}

static void begin_opening_domain(struct shfi_service_call *call,
				 const struct shfi_object *xrcd)
{
	begin_call(call, SHFI_DO_OPEN_DOMAIN, xrcd);
	call->request.domain.id = xrcd->domain.id;
	call->request.domain.has_file = xrcd->domain.file >= 0;
	if (xrcd->domain.file >= 0)
		call->sent.fds[call->sent.fd_count++] = xrcd->domain.file;
}

/* A domain's memory holds mutexes, and so pointers, which only a service that we trust may see. */
static int refuse_service(void)
{
	shfi_complain(
		"XRC needs a service that runs as root or as this user; start one with \"softhfi serve\"");
	return -EACCES;
}

int shfi_open_domain(struct shfi_exchange *exchange, struct shfi_object *xrcd)
{
	const struct ib_uverbs_open_xrcd *request =
		&exchange->request.in.open_xrcd;
	struct shfi_service_call call;
	int err;

	xrcd->domain.memory_fd = xrcd->domain.file = -1;
	/* The file is kept open, so that its inode number is not used again. */
	if ((int)request->fd != -1 &&
	    (xrcd->domain.file = fcntl((int)request->fd, F_DUPFD_CLOEXEC, 0)) <
		    0)
		return -errno;
	begin_opening_domain(&call, xrcd);
	call.request.domain.oflags = request->oflags;
	err = shfi_ask(&call)			     ?:
		      shfi_driver.service.is_trusted ? 0 :
						       refuse_service();
	xrcd->domain.id = call.answer.domain;
	if (call.received.fd_count)
		xrcd->domain.memory_fd =
			call.received.fds[--call.received.fd_count];
	shfi_close_envelope(&call.received);
	if (err)
		shfi_close_xrc(xrcd);
	return err;
}

static void begin_opening_target(struct shfi_service_call *call,
				 const struct shfi_object *target, uint32_t qpn)
{
	begin_call(call, SHFI_DO_OPEN_TARGET, target);
	call->request.target.domain = target->parents[0]->handle;
	call->request.target.qpn = qpn;
	call->request.target.is_creator = target->target.is_creator;
}

int shfi_open_target(struct shfi_exchange *exchange, struct shfi_object *target)
{
	uint32_t qpn = exchange->request.in.open_qp.qpn;
	struct shfi_service_call call;
	int err;

	target->target.is_creator = exchange->request.selector !=
				    IB_USER_VERBS_CMD_OPEN_QP;
	if (!target->target.is_creator && !qpn)
		return -EINVAL;
	begin_opening_target(&call, target,
			     target->target.is_creator ? 0 : qpn);
	err = shfi_ask(&call);
	if (err)
		return err;
	target->target.qpn = call.answer.number;
	shfi_hold_number(SHFI_RESERVED_BLOCK,
			 target->target.qpn / SHFI_QPN_BLOCK_SIZE, true);
	return 0;
}

void shfi_close_xrc(struct shfi_object *object)
{
	close_in_service(object);
	if (object->kind == SHFI_KIND_TARGET) {
		if (object->target.qpn)
			shfi_hold_number(SHFI_RESERVED_BLOCK,
					 object->target.qpn /
						 SHFI_QPN_BLOCK_SIZE,
					 false);
		return;
	}
	if (object->domain.memory_fd >= 0)
		close(object->domain.memory_fd);
	if (object->domain.file >= 0)
		close(object->domain.file);
}

/* What cannot be restored still carries traffic, but can no longer be opened or have targets added. */
int shfi_restore_xrc(struct shfi_object *object)
{
	struct shfi_service_call call;

	if (object->kind == SHFI_KIND_TARGET) {
		if (!object->target.qpn)
			return 0;
		begin_opening_target(&call, object, object->target.qpn);
	} else {
		if (object->domain.memory_fd < 0 ||
		    (!shfi_driver.service.is_trusted && refuse_service()))
			return 0;
		begin_opening_domain(&call, object);
		call.sent.fds[call.sent.fd_count++] = object->domain.memory_fd;
	}
	return shfi_tell(&call) == -ECONNRESET ? -ECONNRESET : 0;
}

int shfi_map_domain(struct shfi_object *xrcd,
		    struct shfi_attachment *attachment)
{
	/* Only the user who has created a domain is given its memory. */
	if (xrcd->domain.memory_fd < 0)
		return -EACCES;
	attachment->sock_fd = -1;
	attachment->memory_fd =
		fcntl(xrcd->domain.memory_fd, F_DUPFD_CLOEXEC, 0);
	return attachment->memory_fd < 0 ? -errno : 0;
}

int shfi_raise_on_target(struct shfi_object *xrcd, struct shfi_event event)
{
	struct shfi_service_call call;

	begin_call(&call, SHFI_DO_RAISE_ON_TARGET, xrcd);
	call.request.event = event;
	return shfi_ask(&call);
}
