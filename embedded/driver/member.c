// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Calls to the service, its notices, and joining it: for the first time, or after its death. */
#include "member.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <common/clock.h>
#include <common/next.h>

/* Either fails in this way only if a service ends during it. */
#define ATTEMPTS 32
/* The service mostly answers in less time than it takes to wake an idle core. */
#define SPIN_TIME (50 * SHFI_US)

#define PORTS 65536

static bool is_restoring;
/* How many objects have each number. Members and sockets have one, so theirs need no count. */
static uint32_t block_holders[SHFI_QPN_BLOCKS], port_holders[PORTS];
static bool holds_rx_slot[SHFI_MAX_STEERED_BLOCKS + 1], holds_numbers;

void shfi_hold_number(enum shfi_reserved kind, uint32_t number, bool is_held)
{
	uint32_t *holders = kind == SHFI_RESERVED_BLOCK ?
				    &block_holders[number % SHFI_QPN_BLOCKS] :
				    &port_holders[number % PORTS];

	holds_numbers = true;
	if (kind == SHFI_RESERVED_RX_SLOT)
		holds_rx_slot[number % ARRAY_SIZE(holds_rx_slot)] = is_held;
	else if (is_held ? (*holders)++ : --*holders)
		return;
	shfi_reserve(&shfi_driver.reservations, kind, number, is_held);
}

/* The directory is opened anew each time, as it may have been removed and made again. */
static void reserve_all(void)
{
	struct shfi_reservations *reservations = &shfi_driver.reservations;
	int old = reservations->directory,
	    fd = shfi_open_fabric(&shfi_driver.fabric, false);

	if (fd < 0)
		return;
	reservations->directory = fd;
	shfi_reserve(reservations, SHFI_RESERVED_MEMBER, shfi_driver.number,
		     true);
	for (uint32_t number = 0; holds_numbers && number < PORTS; number++) {
		if (number < SHFI_QPN_BLOCKS && block_holders[number])
			shfi_reserve(reservations, SHFI_RESERVED_BLOCK, number,
				     true);
		if (number < ARRAY_SIZE(holds_rx_slot) && holds_rx_slot[number])
			shfi_reserve(reservations, SHFI_RESERVED_RX_SLOT,
				     number, true);
		if (port_holders[number])
			shfi_reserve(reservations, SHFI_RESERVED_PORT, number,
				     true);
	}
	if (old >= 0)
		close(old);
}

/* Notices */

static void lose_service(void)
{
	if (shfi_driver.commands < 0)
		return;
	shfi_unwatch_notices();
	close(shfi_driver.commands);
	shfi_driver.commands = -1;
	shfi_umad_lose_service();
	shfi_wake_driver();
}

static void take_notice(const struct shfi_notice *notice,
			const struct shfi_envelope *received)
{
	switch (notice->kind) {
	case SHFI_NOTICE_SETTINGS:
		shfi_driver.settings = notice->settings;
		shfi_driver.settings_changes++;
		break;
	case SHFI_NOTICE_PORT_EVENT:
		shfi_take_port_event(notice);
		break;
	case SHFI_NOTICE_TARGET_EVENT:
		shfi_take_target_event(notice);
		break;
	case SHFI_NOTICE_RING:
		shfi_take_offers();
		shfi_ring_endpoint(notice->number);
		break;
	case SHFI_NOTICE_MEMBER_GONE:
		shfi_hang_up_on(notice->number);
		break;
	case SHFI_NOTICE_CM_ID:
		shfi_cm_take_snapshot(&notice->cm_id);
		break;
	case SHFI_NOTICE_CM_EVENT:
		shfi_cm_take_event(&notice->cm_event);
		break;
	case SHFI_NOTICE_MAD:
		shfi_umad_take(&notice->mad,
			       received->fd_count ? received->fds[0] : -1);
		break;
	}
}

/* Reads one message. Returns 1 if that had the answer to @call, and -EAGAIN if there was none. */
static int read_message(struct shfi_service_call *call)
{
	/* A notice that is cut short is still reached as a whole structure. */
	static _Alignas(8) char
		message[SHFI_MAX_NOTICES_SIZE + sizeof(struct shfi_notice)];
	struct shfi_envelope received;
	ssize_t size = shfi_receive_message(shfi_driver.commands, message,
					    SHFI_MAX_NOTICES_SIZE, &received,
					    MSG_DONTWAIT);
	bool is_answered = false;

	if (size < 0 && errno == EAGAIN)
		return -EAGAIN;
	/* A service that dies with a request unread leaves this error in front of its last messages. */
	if (size < 0 && errno == ECONNRESET)
		return 0;
	if (size <= 0) {
		lose_service();
		return -ECONNRESET;
	}
	for (ssize_t at = 0; at + 8 <= size;) {
		const struct shfi_notice *notice = (const void *)(message + at);

		if (notice->kind != SHFI_NOTICE_ANSWER) {
			take_notice(notice, &received);
		} else if (call) {
			call->answer = notice->answer;
			call->received = received;
			is_answered = true;
		}
		at += MAX(notice->size, 8U) / 8 * 8;
	}
	if (!is_answered)
		shfi_close_envelope(&received);
	return is_answered;
}

void shfi_read_notices(void)
{
	while (shfi_driver.commands >= 0 && read_message(NULL) >= 0)
		;
}

/* Calls */

static int await_answer(struct shfi_service_call *call)
{
	uint64_t end = shfi_now() + SPIN_TIME;
	int result;

	do {
		if (shfi_driver.commands < 0)
			return -ECONNRESET;
		result = read_message(call);
		if (result == -EAGAIN && shfi_now() < end)
			sched_yield();
		else if (result == -EAGAIN)
			poll(&(struct pollfd){ shfi_driver.commands, POLLIN,
					       0 },
			     1, -1);
	} while (!result || result == -EAGAIN);
	if (result < 0)
		return result;
	result = shfi_error_of(&call->answer, &call->received);
	if (result)
		shfi_close_envelope(&call->received);
	/* Verbs would report this as the caller's own limit. */
	return result == -ENFILE ? shfi_explain_once(result) : result;
}

void shfi_begin_call(struct shfi_service_call *call, enum shfi_service_op op)
{
	shfi_begin_request(&call->request, op);
	call->sent.fd_count = call->received.fd_count = 0;
}

int shfi_tell(struct shfi_service_call *call)
{
	bool is_answered = !call->request.wants_no_answer;
	int err = 0;

	if (shfi_driver.commands < 0)
		return -ECONNRESET;
	call->request.restores = is_restoring;
	call->answer.error = 0;
	if (is_answered)
		shfi_mute_notices(true);
	if (shfi_send_message(shfi_driver.commands, &call->request,
			      sizeof(call->request), &call->sent, 0) < 0)
		err = shfi_is_hang_up(errno) ? -ECONNRESET : -errno;
	/* A call that is not answered may come from a notice, and so reads none. */
	if (err == -ECONNRESET && is_answered) {
		shfi_read_notices();
		lose_service();
	} else if (!err && is_answered) {
		err = await_answer(call);
	}
	if (is_answered)
		shfi_mute_notices(false);
	return err;
}

int shfi_ask(struct shfi_service_call *call)
{
	int err = -ECONNRESET;

	for (int i = 0; i < ATTEMPTS && err == -ECONNRESET; i++) {
		err = shfi_join();
		/* As from a kernel device that has been removed. */
		if (err)
			return err == -EMFILE || err == -ENFILE ||
					       err == -ENOMEM ?
				       err :
				       -EIO;
		err = shfi_tell(call);
	}
	return err == -ECONNRESET ? -EIO : err;
}

/* Joining */

static int send_join(int connection, int far_end)
{
	struct shfi_envelope sent = { .fd_count = 1, .fds = { far_end } };
	struct shfi_join_request *join = malloc(sizeof(*join));
	int err = 0;

	if (!join)
		return -ENOMEM;
	shfi_begin_request(&join->request, SHFI_DO_JOIN);
	join->request.choice = shfi_driver.fabric.choice;
	join->request.handle = shfi_driver.number;
	join->request.restores = !!shfi_driver.number;
	join->settings = shfi_driver.settings;
	if (shfi_driver.kept_file >= 0)
		sent.fds[sent.fd_count++] = shfi_driver.kept_file;
	if (shfi_send_message(connection, join, sizeof(*join), &sent, 0) < 0)
		err = shfi_is_hang_up(errno) ? -ECONNRESET : -errno;
	free(join);
	return err;
}

static void drop_ledger(void)
{
	if (shfi_driver.ledger)
		munmap(shfi_driver.ledger, sizeof(*shfi_driver.ledger));
	shfi_driver.ledger = NULL;
}

/* With no ledger all still works, and only reports lack this process's objects. */
static void map_ledger(int fd)
{
	void *ledger = mmap(NULL, sizeof(*shfi_driver.ledger),
			    PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	drop_ledger();
	if (ledger != MAP_FAILED) {
		madvise(ledger, sizeof(*shfi_driver.ledger), MADV_DONTDUMP);
		shfi_driver.ledger = ledger;
	}
}

/*
 * A new service's copy takes the place of the last, under the feet of the providers. That is none of the
 * application's memory, so the call goes past the hooks that watch mappings.
 */
static int map_subnet(int fd)
{
	static off_t mapped_size;
	off_t size = lseek(fd, 0, SEEK_END);
	const void *place = size == mapped_size ? shfi_driver.subnet : NULL;
	long address = NEXT(syscall)(SYS_mmap, place, size, PROT_READ,
				     MAP_SHARED | (place ? MAP_FIXED : 0), fd,
				     0L);

	if (address == -1)
		return -errno;
	shfi_driver.subnet = (const void *)address;
	mapped_size = size;
	return 0;
}

static void keep_file(int fd)
{
	if (shfi_driver.kept_file >= 0)
		close(shfi_driver.kept_file);
	shfi_driver.kept_file = fd;
}

static int take_files(struct shfi_envelope *received)
{
	int err = received->fd_count < 2 ? -EIO : map_subnet(received->fds[1]);

	if (!err) {
		map_ledger(received->fds[0]);
		if (received->fd_count > 2 || !shfi_driver.subnet->is_roce)
			keep_file(received->fds[--received->fd_count]);
	}
	shfi_close_envelope(received);
	return err;
}

static int restore(void)
{
	struct shfi_service_call call;
	int err;

	is_restoring = true;
	shfi_begin_call(&call, SHFI_DO_END_RESTORING);
	err = shfi_restore_leases()	      ?:
		      shfi_restore_contexts() ?:
		      shfi_cm_restore()	      ?:
		      shfi_umad_restore()     ?:
						shfi_tell(&call);
	is_restoring = false;
	return err;
}

static int join_once(void)
{
	int connection = shfi_keep_connection(true), ends[2], err;
	bool is_back = shfi_driver.number;
	struct shfi_service_call call;

	if (connection < 0)
		return connection;
	if (is_back)
		reserve_all();
	/* The subnet may have yet to be made from the file. */
	else if (*shfi_driver.fabric.topology &&
		 (err = shfi_choose_view(connection, &shfi_driver.fabric)))
		return err;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	err = send_join(connection, ends[1]);
	close(ends[1]);
	shfi_driver.commands = ends[0];
	if (!err)
		err = await_answer(&call) ?: take_files(&call.received);
	if (!err) {
		shfi_driver.number = call.answer.chosen.member;
		shfi_driver.fabric.view = call.answer.chosen.view;
		if (!is_back)
			reserve_all();
		err = restore();
	}
	if (err)
		lose_service();
	else
		shfi_watch_notices();
	return err;
}

int shfi_join(void)
{
	int err = -ECONNRESET;

	if (shfi_driver.commands >= 0)
		return 0;
	for (int i = 0; i < ATTEMPTS && err == -ECONNRESET; i++)
		err = join_once();
	return err ? shfi_explain_once(err) : 0;
}

void shfi_leave(void)
{
	lose_service();
	shfi_end_leases();
	drop_ledger();
	keep_file(-1);
	if (shfi_driver.reservations.directory >= 0)
		close(shfi_driver.reservations.directory);
	shfi_driver.reservations.directory = -1;
	shfi_driver.number = 0;
	shfi_driver.offers_error = 0;
}

void shfi_abandon_membership(void)
{
	shfi_driver.commands = shfi_driver.kept_file =
		shfi_driver.reservations.directory = -1;
	memset(block_holders, 0, sizeof(block_holders));
	memset(port_holders, 0, sizeof(port_holders));
	memset(holds_rx_slot, 0, sizeof(holds_rx_slot));
	shfi_leave();
}
