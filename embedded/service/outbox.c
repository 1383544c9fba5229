// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Notices and answers on their way to members. The service never waits for a member to read them. */
#include <stdlib.h>

#include "service.h"

/* One message on a command socket. */
struct shfi_outgoing {
	STAILQ_ENTRY(shfi_outgoing) entry;
	struct shfi_envelope envelope;
	size_t size;
	/* The last notice is cut short, but is still reached as a whole structure. */
	_Alignas(8) char notices[SHFI_MAX_NOTICES_SIZE +
				 sizeof(struct shfi_notice)];
};

/* For a send that fails because the user has too many descriptors in flight. */
static const struct timeval retry_time = { .tv_usec = 1000 };

static TAILQ_HEAD(, shfi_member) unflushed = TAILQ_HEAD_INITIALIZER(unflushed);

void shfi_want_flush(struct shfi_member *member)
{
	if (!member->needs_flush)
		TAILQ_INSERT_TAIL(&unflushed, member, flush_entry);
	member->needs_flush = true;
}

void shfi_keep_together(struct shfi_member *member, size_t size)
{
	struct shfi_outgoing *message = member->open_message;

	shfi_want_flush(member);
	if (message && message->size + size <= SHFI_MAX_NOTICES_SIZE)
		return;
	message = member->open_message = malloc(sizeof(*message));
	if (!message) {
		member->has_lost_notices = true;
		return;
	}
	message->envelope.fd_count = 0;
	message->size = 0;
	STAILQ_INSERT_TAIL(&member->outbox, message, entry);
	member->outbox_length++;
}

struct shfi_notice *shfi_notify(struct shfi_member *member,
				enum shfi_notice_kind kind, size_t size)
{
	static struct shfi_notice nowhere;
	struct shfi_notice *notice = &nowhere;
	struct shfi_outgoing *message;

	shfi_keep_together(member, size);
	message = member->open_message;
	if (message) {
		notice = (struct shfi_notice *)(message->notices +
						message->size);
		message->size += size;
	}
	memset(notice, 0, size);
	notice->kind = kind;
	notice->size = size;
	return notice;
}

void shfi_end_message(struct shfi_member *member,
		      struct shfi_envelope *envelope)
{
	if (member->open_message) {
		member->open_message->envelope = *envelope;
		envelope->fd_count = 0;
	}
	shfi_close_envelope(envelope);
	member->open_message = NULL;
}

static void drop_first(struct shfi_member *member)
{
	struct shfi_outgoing *message = STAILQ_FIRST(&member->outbox);

	STAILQ_REMOVE_HEAD(&member->outbox, entry);
	member->outbox_length--;
	if (message == member->open_message)
		member->open_message = NULL;
	shfi_close_envelope(&message->envelope);
	free(message);
}

static void on_writable(evutil_socket_t fd, short what, void *member)
{
	shfi_want_flush(member);
}

/* Returns false if it cannot be arranged. */
static bool try_again_later(struct shfi_member *member, int fd, bool is_full)
{
	if (member->writable)
		event_free(member->writable);
	member->writable = event_new(shfi_loop, fd, is_full ? EV_WRITE : 0,
				     on_writable, member);
	return member->writable &&
	       !event_add(member->writable, is_full ? NULL : &retry_time);
}

static void flush_member(struct shfi_member *member)
{
	int fd = event_get_fd(member->caller.readable);
	struct shfi_outgoing *message;

	shfi_cm_publish(member);
	if (member->needs_flush)
		TAILQ_REMOVE(&unflushed, member, flush_entry);
	member->needs_flush = false;
	while ((message = STAILQ_FIRST(&member->outbox))) {
		if (!member->has_lost_notices && message->size &&
		    shfi_send_message(fd, message->notices, message->size,
				      &message->envelope, MSG_DONTWAIT) < 0 &&
		    !shfi_is_hang_up(errno)) {
			if (try_again_later(member, fd, errno == EAGAIN))
				return;
			member->has_lost_notices = true;
		}
		drop_first(member);
	}
	/* A member must not go on with a gap in what it knows. It can join again. */
	if (member->has_lost_notices)
		shutdown(fd, SHUT_RDWR);
}

/*
 * The caller hears of a command's effects before any peer does. So if the service dies in between,
 * and the caller repeats a command that it has had no answer to, no peer has seen that command.
 */
void shfi_answer_member(struct shfi_exchange *exchange)
{
	struct shfi_member *member = exchange->member;

	if (!exchange->request->wants_no_answer) {
		shfi_cm_publish(member);
		*SHFI_NOTIFY(member, ANSWER, answer) = exchange->answer;
		shfi_end_message(member, &exchange->sent);
		flush_member(member);
	}
	shfi_close_envelope(&exchange->sent);
	/* The responses to a row of MADs go as one message, when the loop has no more to do. */
	if (!exchange->request->wants_no_answer ||
	    exchange->request->op != SHFI_DO_SEND_MAD)
		shfi_flush();
}

void shfi_flush(void)
{
	while (!TAILQ_EMPTY(&unflushed))
		flush_member(TAILQ_FIRST(&unflushed));
}

void shfi_empty_outbox(struct shfi_member *member)
{
	while (!STAILQ_EMPTY(&member->outbox))
		drop_first(member);
	if (member->needs_flush)
		TAILQ_REMOVE(&unflushed, member, flush_entry);
	if (member->writable)
		event_free(member->writable);
}
