// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Carries messages between the ids of this fabric. It loses none, so nothing is
 * ever sent again.
 */
#include <stdlib.h>

#include "cm.h"

struct letter {
	STAILQ_ENTRY(letter) entry;
	enum shfi_cm_attribute attribute;
	union shfi_cm_message message;
};

static STAILQ_HEAD(, letter) letters = STAILQ_HEAD_INITIALIZER(letters);

void shfi_cm_send(enum shfi_cm_attribute attribute,
		  const union shfi_cm_message *message)
{
	struct letter *letter = malloc(sizeof(*letter));

	if (!letter)
		return;
	letter->attribute = attribute;
	letter->message = *message;
	STAILQ_INSERT_TAIL(&letters, letter, entry);
}

void shfi_cm_deliver(void)
{
	struct letter *letter;

	while ((letter = STAILQ_FIRST(&letters))) {
		STAILQ_REMOVE_HEAD(&letters, entry);
		shfi_cm_receive(letter->attribute, &letter->message);
		free(letter);
	}
}
