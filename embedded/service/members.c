// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A member's joining, its requests, and its end. */
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "service.h"
#include <common/system.h>

#define REQUESTS_AT_ONCE 64

struct shfi_members shfi_members = TAILQ_HEAD_INITIALIZER(shfi_members);

struct shfi_member *shfi_find_member(uint32_t number)
{
	struct shfi_member *member;

	TAILQ_FOREACH(member, &shfi_members, entry)
		if (member->number == number)
			break;
	return member;
}

void shfi_end_member(struct shfi_member *member)
{
	struct shfi_context *context;
	uint32_t number;

	if (member->connection)
		shfi_connection_lose_member(member->connection);
	shfi_cm_lose_member(member);
	shfi_end_agents(member);
	shfi_end_trays(member);
	shfi_close_all_xrc(member);
	shfi_table_for_each(&member->contexts, number, context)
		shfi_free_context(context);
	for (enum shfi_quota quota = 0; quota < SHFI_QUOTAS; quota++)
		shfi_quota_return(member->credentials.uid, quota,
				  member->leased[quota]);
	TAILQ_REMOVE(&shfi_members, member, entry);
	shfi_empty_outbox(member);
	shfi_table_destroy(&member->contexts);
	shfi_table_destroy(&member->endpoints);
	shfi_table_destroy(&member->xrc_handles);
	shfi_file_put(member->ledger_file);
	shfi_forget_caller(&member->caller);
	shfi_close_watched(member->exited);
	shfi_close_watched(member->caller.readable);
	free(member);
}

/* Returns true if another request may be there already. */
static bool serve_one(struct shfi_member *member)
{
	struct shfi_service_request request;
	struct shfi_exchange exchange;
	ssize_t got;

	if (shfi_holds_back(&member->caller))
		return false;
	memset(&exchange, 0, sizeof(exchange));
	got = shfi_receive_message(event_get_fd(member->caller.readable),
				   &request, sizeof(request),
				   &exchange.received, MSG_DONTWAIT);
	if (got != sizeof(request)) {
		if (got >= 0 || errno != EAGAIN)
			shfi_end_member(member);
		shfi_close_envelope(&exchange.received);
		return false;
	}
	exchange.caller = &member->caller;
	exchange.member = member;
	exchange.request = &request;
	shfi_handle(&exchange);
	shfi_close_envelope(&exchange.received);
	shfi_answer_member(&exchange);
	/* What follows a tray's request has gone into the tray, and been served. */
	return request.wants_no_answer && request.op != SHFI_DO_SERVE_TRAY;
}

static void on_request(evutil_socket_t fd, short what, void *member)
{
	for (int i = 0; i < REQUESTS_AT_ONCE && serve_one(member); i++)
		;
}

/* The member's last requests are still read, and then the end of the socket. */
static void on_process_end(evutil_socket_t fd, short what, void *argument)
{
	struct shfi_member *member = argument;

	shutdown(event_get_fd(member->caller.readable), SHUT_RD);
	event_del(member->exited);
}

/*
 * The command socket hangs up at exit and at exec, unless a child that ran no fork handlers still
 * has it. A pidfd covers that, for a process in our PID namespace. That case is rare, so it may
 * not take the descriptors that more members would need.
 */
static void watch_process(struct shfi_member *member)
{
	int fd = (int)syscall(SYS_pidfd_open, member->credentials.pid, 0);
	struct rlimit files;

	if (fd >= 0 && !getrlimit(RLIMIT_NOFILE, &files) &&
	    (rlim_t)fd < files.rlim_cur / 4)
		member->exited = shfi_watch_fd(fd, on_process_end, member);
	if (fd >= 0 && !member->exited)
		close(fd);
}

static uint32_t choose_number(void)
{
	uint32_t number;

	do
		number = shfi_random() % SHFI_RESERVABLE;
	while (!number || shfi_find_member(number) || shfi_is_absent(number));
	return number;
}

/* Takes over @fd. */
static struct shfi_member *add_member(struct shfi_connection *connection,
				      uint32_t number, int fd,
				      struct ucred credentials)
{
	static uint32_t serial;
	struct shfi_member *member = calloc(1, sizeof(*member));

	if (member &&
	    !setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)))
		member->caller.readable = shfi_watch_fd(fd, on_request, member);
	if (!member || !member->caller.readable) {
		free(member);
		close(fd);
		return NULL;
	}
	member->number = number;
	member->serial = ++serial;
	member->credentials = credentials;
	member->connection = connection;
	connection->member = member;
	if (connection->outlived && connection->former_member == number)
		event_del(connection->outlived);
	member->is_restoring = true;
	member->contexts =
		SHFI_TABLE(4, 2 * SHFI_USER_CONTEXTS, SHFI_USER_CONTEXTS);
	member->endpoints =
		SHFI_TABLE(4, 2 * SHFI_USER_ENDPOINTS, SHFI_USER_ENDPOINTS);
	member->xrc_handles =
		SHFI_TABLE(64, SHFI_MAX_HANDLES, SHFI_MAX_HANDLES - 1);
	STAILQ_INIT(&member->outbox);
	TAILQ_INSERT_TAIL(&shfi_members, member, entry);
	watch_process(member);
	return member;
}

static int equip(struct shfi_exchange *exchange,
		 const struct shfi_join_request *join)
{
	struct shfi_member *member = exchange->member;
	struct shfi_caller *caller = &member->caller;
	int err = 0;

	if (exchange->received.is_cut)
		return -ENFILE;
	if (exchange->received.fd_count)
		err = shfi_is_infiniband ?
			      shfi_restore_subnet(exchange->received.fds[0]) :
			      shfi_restore_roce(exchange->received.fds[0],
						&join->settings);
	if (!err)
		err = shfi_choose_adapter(caller, join->request.choice, -1);
	if (err)
		return err;
	member->connection->caller.view = caller->view;
	member->connection->caller.adapter = caller->adapter;

	member->ledger_file =
		shfi_memory_create("softhfi-ledger", sizeof(*member->ledger));
	if (!member->ledger_file)
		return shfi_lacks_descriptors ? -ENFILE : -ENOMEM;
	err = shfi_file_map(member->ledger_file, sizeof(*member->ledger));
	if (err)
		return err;
	member->ledger = member->ledger_file->mapping;
	shfi_attach_fd(exchange, shfi_file_give_up_fd(member->ledger_file));
	err = shfi_attach_copy(exchange, shfi_subnet_fd());
	return err || shfi_vault_fd() < 0 ?
		       err :
		       shfi_attach_copy(exchange, shfi_vault_fd());
}

void shfi_join(struct shfi_connection *connection,
	       const struct shfi_join_request *join,
	       struct shfi_envelope *received)
{
	uint32_t number = join->request.restores ? join->request.handle :
						   choose_number();
	struct shfi_exchange exchange;
	int fd;

	memset(&exchange, 0, sizeof(exchange));
	exchange.request = &join->request;
	exchange.received = *received;
	fd = shfi_take_fd(&exchange);
	*received = exchange.received;
	if (fd < 0)
		return;
	/* A member that has left may join again before its end has been read. */
	if (connection->member)
		shfi_end_member(connection->member);
	if (shfi_find_member(number))
		shfi_end_member(shfi_find_member(number));
	exchange.member = add_member(connection, number, fd, received->sender);
	if (!exchange.member)
		return;
	if (join->request.restores)
		shfi_note_return(exchange.member);
	shfi_lacks_descriptors = false;
	exchange.answer.error = -equip(&exchange, join);
	if (exchange.answer.error) {
		shfi_close_envelope(&exchange.sent);
		shutdown(fd, SHUT_RD);
	}
	exchange.answer.chosen.member = number;
	exchange.answer.chosen.view = exchange.member->caller.view;
	exchange.answer.fd_count = exchange.sent.fd_count;
	shfi_send_settings(exchange.member);
	shfi_answer_member(&exchange);
}
