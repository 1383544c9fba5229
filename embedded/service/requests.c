// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Passes each request to its handler. */
#include <fcntl.h>

#include "service.h"

int shfi_take_fd(struct shfi_exchange *exchange)
{
	struct shfi_envelope *received = &exchange->received;
	int fd = received->fds[0];

	if (!received->fd_count)
		return -1;
	memmove(received->fds, received->fds + 1,
		--received->fd_count * sizeof(fd));
	return fd;
}

int shfi_attach_fd(struct shfi_exchange *exchange, int fd)
{
	if (fd < 0)
		return -ENFILE;
	exchange->sent.fds[exchange->sent.fd_count++] = fd;
	return 0;
}

int shfi_attach_copy(struct shfi_exchange *exchange, int fd)
{
	return shfi_attach_fd(exchange, fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

static int choose(struct shfi_exchange *exchange)
{
	const struct shfi_envelope *received = &exchange->received;
	int err =
		shfi_choose_adapter(exchange->caller, exchange->request->choice,
				    received->fd_count ? received->fds[0] : -1);

	exchange->answer.chosen.view = exchange->caller->view;
	return err;
}

static int write_files(struct shfi_exchange *exchange)
{
	struct shfi_caller *caller = exchange->caller;
	char pattern[sizeof(exchange->request->pattern) + 1] = "";
	struct shfi_adapter *adapter;
	int err = 0;

	if (!caller->view.has_tree)
		return -EINVAL;
	memcpy(pattern, exchange->request->pattern, sizeof(pattern) - 1);
	for (unsigned int i = 0;
	     !err && (adapter = shfi_adapter_in_view(caller, i)); i++)
		err = exchange->request->op == SHFI_DO_WRITE_TREE ?
			      shfi_write_tree(&caller->view, i,
					      &adapter->device) :
			      shfi_write_counters(&caller->view, i,
						  &adapter->device, pattern);
	return err;
}

static int end_restoring(struct shfi_exchange *exchange)
{
	shfi_note_restored(exchange->member);
	return 0;
}

static int (*const handlers[SHFI_SERVICE_OPS])(
	struct shfi_exchange *exchange) = {
	[SHFI_DO_CHOOSE] = choose,
	[SHFI_DO_WRITE_TREE] = write_files,
	[SHFI_DO_WRITE_COUNTERS] = write_files,
	[SHFI_DO_NETLINK] = shfi_answer_netlink,
	[SHFI_DO_FIND_LISTENER] = shfi_cm_report_listener,
	[SHFI_DO_CONTROL] = shfi_do_control,
	[SHFI_DO_OPEN_CONTEXT] = shfi_open_context,
	[SHFI_DO_OPEN_ENDPOINT] = shfi_open_endpoint,
	[SHFI_DO_TAKE_BLOCK] = shfi_take_block,
	[SHFI_DO_ATTACH] = shfi_change_attachment,
	[SHFI_DO_LEASE] = shfi_lease,
	[SHFI_DO_OPEN_DOMAIN] = shfi_open_domain,
	[SHFI_DO_OPEN_TARGET] = shfi_open_target,
	[SHFI_DO_CAPTURE] = shfi_cm_begin_capture,
	[SHFI_DO_RESTORE_LINK] = shfi_restore_link,
	[SHFI_DO_RESTORE_CM_ID] = shfi_cm_restore,
	[SHFI_DO_REGISTER_AGENT] = shfi_register_agent,
	[SHFI_DO_CLAIM_PORT] = shfi_claim_port,
	[SHFI_DO_END_RESTORING] = end_restoring,
	[SHFI_DO_CLOSE_CONTEXT] = shfi_close_context,
	[SHFI_DO_QUERY_PORT] = shfi_query_port,
	[SHFI_DO_DETACH] = shfi_change_attachment,
	[SHFI_DO_CLOSE_XRC] = shfi_close_xrc,
	[SHFI_DO_RAISE_ON_TARGET] = shfi_raise_on_target,
	[SHFI_DO_CM] = shfi_cm_command,
	[SHFI_DO_UNREGISTER_AGENT] = shfi_unregister_agent,
	[SHFI_DO_RELEASE_PORT] = shfi_release_port,
	[SHFI_DO_SEND_MAD] = shfi_send_mad,
	[SHFI_DO_ADD_TRAY] = shfi_add_tray,
	[SHFI_DO_SERVE_TRAY] = shfi_serve_tray,
};

static int dispatch(struct shfi_exchange *exchange)
{
	const struct shfi_service_request *request = exchange->request;
	struct shfi_member *member = exchange->member;

	if (request->op >= SHFI_SERVICE_OPS || !handlers[request->op] ||
	    (member ? request->op < SHFI_DO_CONTROL :
		      request->op > SHFI_DO_CONTROL))
		return -EOPNOTSUPP;
	if ((member && request->restores != member->is_restoring) ||
	    (request->op != SHFI_DO_CHOOSE && !exchange->caller->adapter))
		return -EINVAL;
	return exchange->received.is_cut ? -ENFILE :
					   handlers[request->op](exchange);
}

void shfi_handle(struct shfi_exchange *exchange)
{
	int err;

	shfi_lacks_descriptors = false;
	err = dispatch(exchange);
	if (err == -EMFILE || (err == -ENOMEM && shfi_lacks_descriptors))
		err = -ENFILE;
	if (err)
		shfi_close_envelope(&exchange->sent);
	exchange->answer.error = -err;
	exchange->answer.fd_count = exchange->sent.fd_count;
}
