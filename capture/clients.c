// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The processes whose packets go into the file. A back end waits for no answer, so its
 * reports may pile up. They are merged with the others by their times.
 */
#include <errno.h>
#include <poll.h>
#include <stddef.h>
#include <sys/param.h>
#include <unistd.h>

#include "../embedded/protocol.h"
#include "capture.h"

#define MOST_CLIENTS 4096
#define ROOM offsetof(struct shfi_captured_packet, size)

static struct client {
	int fd;
	/*
	 * For a CM tap of the module: the client that passed it to us. The tap is dropped with that
	 * client.
	 */
	int owner_fd;
	bool is_file, is_orphan;
	struct shfi_captured_packet next; /* valid if its size is not zero */
} clients[MOST_CLIENTS];
static nfds_t count;

void shfi_answer(int client)
{
	send(client, shfi_complaint, strlen(shfi_complaint) + 1,
	     MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool shfi_is_own_user(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
	       peer.uid == geteuid();
}

bool shfi_hand_over(int fd, int client)
{
	struct shfi_envelope envelope = { .fd_count = 1, .fds = { client } };
	char token = 0;

	return shfi_send_message(fd, &token, 1, &envelope, 0) == 1 &&
	       recv(fd, &token, 1, 0) == 1;
}

static void add_client(int fd)
{
	clients[count++] = (struct client){ .fd = fd };
	shfi_answer(fd);
}

static void remove_client(struct client *gone)
{
	for (nfds_t i = 0; i < count; i++)
		if (clients[i].is_file && clients[i].owner_fd == gone->fd)
			clients[i].is_orphan = true;
	close(gone->fd);
	*gone = clients[--count];
}

static void take_over(int listener)
{
	struct shfi_envelope envelope = {};
	int fd = accept(listener, NULL, NULL);
	char token;

	if (fd < 0)
		return;
	if (shfi_is_own_user(fd) &&
	    shfi_receive_message(fd, &token, 1, &envelope, 0) == 1 &&
	    envelope.fd_count && count < MOST_CLIENTS &&
	    send(fd, &token, 1, MSG_NOSIGNAL) == 1)
		add_client(envelope.fds[--envelope.fd_count]);
	shfi_close_envelope(&envelope);
	close(fd);
}

static ssize_t receive(struct client *client)
{
	struct shfi_envelope envelope;
	ssize_t got = shfi_receive_message(client->fd, &client->next, ROOM,
					   &envelope, MSG_DONTWAIT);

	if (got > 0 && got < (ssize_t)sizeof(client->next.record))
		shfi_answer(client->fd);
	if (envelope.fd_count && count < MOST_CLIENTS)
		clients[count++] = (struct client){
			.fd = envelope.fds[--envelope.fd_count],
			.owner_fd = client->fd,
			.is_file = true
		};
	shfi_close_envelope(&envelope);
	return got;
}

/* Returns false once the client has gone. */
static bool read_next(struct client *client)
{
	struct shfi_captured_packet *next = &client->next;
	ssize_t got = client->is_file ? read(client->fd, next, ROOM) :
					receive(client);

	if (got <
	    (ssize_t)sizeof(next->record) + SHFI_BTH_SIZE + SHFI_ICRC_SIZE)
		return got > 0 ||
		       (got < 0 && errno == EAGAIN && !client->is_orphan);
	next->size = MIN(got - sizeof(next->record), sizeof(next->packet));
	return true;
}

static void write_earliest(void)
{
	struct client *first = NULL;

	for (struct client *client = clients; client < clients + count;
	     client++)
		if (client->next.size &&
		    (!first ||
		     client->next.record.time < first->next.record.time))
			first = client;
	if (!first)
		return;
	if (!shfi_is_duplicate(&first->next))
		shfi_file_write(&first->next);
	if (first->next.record.wants_answer)
		shfi_answer(first->fd);
	first->next.size = 0;
}

static bool serve_once(int listener)
{
	/*
	 * The listener is polled first, so that a client which left before a new one came is seen
	 * to have left.
	 */
	static struct pollfd watched[1 + MOST_CLIENTS];
	bool has_packet = false, has_orphan = false;

	watched[0] = (struct pollfd){ .fd = listener, .events = POLLIN };
	for (nfds_t i = 0; i < count; i++) {
		watched[1 + i] = (struct pollfd){ .fd = clients[i].fd,
						  .events = POLLIN };
		has_packet |= !!clients[i].next.size;
		has_orphan |= clients[i].is_orphan;
	}
	if (TEMP_FAILURE_RETRY(poll(watched, 1 + count,
				    has_packet || has_orphan ? 0 : -1)) < 0)
		return false;
	for (nfds_t i = count; i--;)
		if ((watched[1 + i].revents || clients[i].is_orphan) &&
		    !clients[i].next.size && !read_next(&clients[i]))
			remove_client(&clients[i]);
	/*
	 * The poll has collected all reports older than the packets we held, so the earliest is
	 * final.
	 */
	if (has_packet)
		write_earliest();
	if (count && watched->revents)
		take_over(listener);
	return count;
}

void shfi_serve_clients(int first, int listener)
{
	add_client(first);
	while (serve_once(listener))
		;
}
