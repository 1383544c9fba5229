// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "tap.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <common/command.h>
#include <common/log.h>
#include <common/spawn.h>
#include <unistd.h>

bool shfi_tap_is_wanted;

/* Shared by threads and forked children. Each message gets one answer; any waiter may take it. */
static int fd = -1;
static atomic_bool ended;
static char refusal[SHFI_ANSWER_SIZE];

void shfi_tap_init(void)
{
	const char *file = secure_getenv(SHFI_CAPTURE_VARIABLE);
	char program[PATH_MAX];

	shfi_tap_is_wanted = file && *file;
	if (!shfi_tap_is_wanted)
		return;
	shfi_find_beside(program, SHFI_CAPTURE_PROGRAM);
	fd = shfi_capture_connect(program, SHFI_CAPTURE_APPEND, file, refusal);
}

bool shfi_tap_is_sound(void)
{
	if (*refusal)
		shfi_error(SHFI_CAPTURE_VARIABLE ": %s", refusal);
	return !*refusal;
}

static void await_answer(bool was_sent)
{
	char answer[SHFI_ANSWER_SIZE] = SHFI_CAPTURE_PROGRAM " has been killed";

	if (was_sent && shfi_capture_await(fd, answer))
		return;
	if (!atomic_exchange(&ended, true))
		shfi_error("the capture ends here, and traffic goes on: %s",
			   answer);
}

void shfi_tap_management(int cmd_fd)
{
	static _Atomic pid_t tapped;
	struct shfi_control request = { .op = SHFI_OPEN_CM_TAP };
	struct shfi_attachment tap;
	int err;

	if (!shfi_tap_is_wanted ||
	    atomic_exchange(&tapped, getpid()) == getpid())
		return;
	err = shfi_control(cmd_fd, request, SHFI_BUFFER(tap));
	/* The embedded connection manager connects to the capture itself, so needs no CM tap. */
	if (err == EOPNOTSUPP)
		return;
	if (err || tap.error) {
		shfi_error("connection management is not captured: %s",
			   strerror(err ?: tap.error));
		return;
	}
	await_answer(shfi_capture_bring(fd, tap.sock_fd));
	SHFI_UNCANCELLED(close(tap.sock_fd));
}

SHFI_COLD void shfi_tap(struct shfi_record record, const void *packet,
			size_t size)
{
	record.wants_answer = true;
	if (!ended)
		await_answer(shfi_capture_send(fd, record, packet,
					       MIN(size, SHFI_MOST_CAPTURED)));
}
