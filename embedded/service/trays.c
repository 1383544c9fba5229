// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The service's side of the trays. A member may write anything to its own, at any time. */
#include <stdlib.h>
#include <unistd.h>

#include "../tray.h"
#include "service.h"

/* Of one member, as each takes a descriptor. Its other nodes send their MADs as requests. */
#define MOST_TRAYS 8

struct shfi_served_tray {
	LIST_ENTRY(shfi_served_tray) entry;
	uint32_t handle;
	struct shfi_file *memory;
	int socket; /* the driver's end of the node */
	union shfi_tray_progress progress;
};

/* The MAD that is being sent from a tray. @slot is NULL once that has its response. */
static struct {
	const struct shfi_member *member;
	struct shfi_mad_header request;
	struct shfi_mad_message *slot;
} sending;

static void free_tray(struct shfi_served_tray *tray)
{
	LIST_REMOVE(tray, entry);
	shfi_file_put(tray->memory);
	close(tray->socket);
	free(tray);
}

void shfi_end_trays(struct shfi_member *member)
{
	struct shfi_served_tray *tray, *next;

	for (tray = LIST_FIRST(&member->trays); tray; tray = next) {
		next = LIST_NEXT(tray, entry);
		free_tray(tray);
	}
}

int shfi_add_tray(struct shfi_exchange *exchange)
{
	struct shfi_served_tray *tray;
	struct shfi_file *memory;
	struct shfi_tray *shared;
	unsigned int count = 0;

	LIST_FOREACH(tray, &exchange->member->trays, entry)
		count++;
	if (count == MOST_TRAYS || exchange->received.fd_count != 2)
		return -EINVAL;
	memory = shfi_memory_wrap(shfi_take_fd(exchange), sizeof(*shared));
	if (!memory || shfi_file_map(memory, sizeof(*shared)) ||
	    !(tray = calloc(1, sizeof(*tray)))) {
		shfi_file_put(memory);
		return -ENOMEM;
	}
	close(shfi_file_give_up_fd(memory));
	tray->handle = exchange->request->handle;
	tray->memory = memory;
	tray->socket = shfi_take_fd(exchange);
	LIST_INSERT_HEAD(&exchange->member->trays, tray, entry);
	shared = memory->mapping;
	shared->is_accepted = true;
	return 0;
}

struct shfi_mad_message *shfi_slot_for(const struct shfi_member *member,
				       const struct shfi_mad_packet *packet)
{
	struct shfi_mad_message *slot = sending.slot;

	if (!slot || member != sending.member || packet->size > SHFI_MAD_SIZE ||
	    !shfi_mad_is_response(packet->data) ||
	    !shfi_mads_match(packet->data, &sending.request))
		return NULL;
	sending.slot = NULL;
	return slot;
}

/* Returns true if @slot then has the response. */
static bool send_from(const struct shfi_member *member,
		      struct shfi_mad_message *slot)
{
	struct shfi_mad_message message = *slot;
	bool is_answered;

	/* The compiler must not read the slot again in place of the copy. */
	atomic_signal_fence(memory_order_seq_cst);
	slot->agent = 0;
	sending.member = member;
	memcpy(&sending.request, message.data, sizeof(sending.request));
	sending.slot = slot;
	shfi_send_mad_of(member, &(struct shfi_mad_packet){ message.address,
							    SHFI_MAD_SIZE,
							    message.data });
	is_answered = !sending.slot;
	sending.slot = NULL;
	return is_answered;
}

/* Each atomic here is sequentially consistent, and has its partner in driver/umad_tray.c. */
static void serve_posted(struct shfi_member *member,
			 struct shfi_served_tray *tray)
{
	struct shfi_tray *shared = tray->memory->mapping;
	union shfi_tray_progress old = tray->progress, *new = &tray->progress;
	uint32_t first = old.served;
	bool has_responses = false;

	while (new->served !=
	       shared->posted &&new->served - first < SHFI_TRAY_SLOTS)
		has_responses |= send_from(
			member,
			&shared->slots[new->served++ % SHFI_TRAY_SLOTS]);
	if (new->served == first)
		return;
	new->tokens += has_responses;
	/* A Set's port events are on their way before its response is. */
	shfi_flush();
	if (atomic_compare_exchange_strong(&shared->progress, &old.word,
					   new->word)) {
		if (has_responses)
			send(tray->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
		return;
	}
	for (; first != new->served; first++) {
		const struct shfi_mad_message *slot =
			&shared->slots[first % SHFI_TRAY_SLOTS];
		struct shfi_mad_message *notice =
			slot->agent ? shfi_notify_of_mad(member) : NULL;

		if (notice)
			*notice = *slot;
	}
}

int shfi_serve_tray(struct shfi_exchange *exchange)
{
	struct shfi_member *member = exchange->member;
	union shfi_tray_progress progress;
	struct shfi_served_tray *tray;
	struct shfi_tray *shared;

	LIST_FOREACH(tray, &member->trays, entry)
		if (tray->handle == exchange->request->handle)
			break;
	if (!tray)
		return -EINVAL;
	shared = tray->memory->mapping;
	progress.word = shared->progress;
	serve_posted(member, tray);
	/* What the second look misses, the driver has posted after this store, and so asks for. */
	shared->is_watched = false;
	serve_posted(member, tray);
	if (progress.is_closed)
		free_tray(tray);
	return 0;
}
