// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The provider's log and locks. */
#include <common/log.h>

#include "endpoint.h"

const char *shfi_errno_text(char text[SHFI_ERRNO_TEXT_SIZE], int err)
{
	snprintf(text, SHFI_ERRNO_TEXT_SIZE, "%pe", ERR_PTR(-err));
	return text;
}

/* Any user's process can cause these, so none is a warning. The reasons are for dynamic debug. */
void shfi_log(enum shfi_log_level level, const char *format, ...)
{
	static SHFI_DEFINE_QUIET_LIMIT(limit);
	va_list arguments;
	struct va_format message = { format, &arguments };

	va_start(arguments, format);
	if (level != SHFI_LOG_ERROR)
		pr_debug("softhfi_kverbs: %pV\n", &message);
	else if (__ratelimit(&limit))
		pr_notice("softhfi_kverbs: %pV\n", &message);
	va_end(arguments);
}

/* Under the endpoint's mutex, nobody else can have the lock. */
bool shfi_lock_within(struct shfi_lock *lock, uint64_t timeout)
{
	WARN_ON_ONCE(!shfi_trylock(lock));
	return true;
}
