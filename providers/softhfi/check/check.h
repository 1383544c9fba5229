/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* --check and --worst-case. Both wrap the verbs, and cost nothing when they are off. */
#ifndef SHFI_CHECK_CHECK_H
#define SHFI_CHECK_CHECK_H

#include "../verbs/verbs.h"

/* Each takes the text of its variable. */
bool shfi_take_checks(const char *text, char *complaint);
bool shfi_take_worst_case(const char *text, char *complaint);

/* Once, after those. It does nothing if neither mode is on. */
void shfi_watch_verbs(struct verbs_context_ops *ops);

#endif
