// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "tap.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "../util/log.h"
#include "../util/spawn.h"

bool shfi_tap_is_wanted;

/* Threads and children share it. Every message gets one answer, and any will do. */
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

SHFI_COLD void shfi_tap(struct shfi_record record, const void *packet,
			size_t size)
{
	char answer[SHFI_ANSWER_SIZE] = SHFI_CAPTURE_PROGRAM " has been killed";

	if (ended)
		return;
	record.wants_answer = true;
	if (shfi_capture_send(fd, &record, packet,
			      MIN(size, SHFI_MOST_CAPTURED)) &&
	    shfi_capture_await(fd, answer))
		return;
	if (!atomic_exchange(&ended, true))
		shfi_error("the capture ends here, and traffic goes on: %s",
			   answer);
}
