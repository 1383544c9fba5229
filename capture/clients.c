// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The processes whose packets go into the file. */
#include <errno.h>
#include <poll.h>
#include <stddef.h>
#include <sys/param.h>
#include <unistd.h>

#include "../embedded/protocol.h"
#include "capture.h"

#define MOST_CLIENTS 4096

/* The listener is first, so that a client that left before another came is seen to have. */
static struct pollfd watched[1 + MOST_CLIENTS];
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

static void add_client(int client)
{
	watched[count++] = (struct pollfd){ .fd = client, .events = POLLIN };
	shfi_answer(client);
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
	    envelope.fd_count && count <= MOST_CLIENTS &&
	    send(fd, &token, 1, MSG_NOSIGNAL) == 1)
		add_client(envelope.fds[--envelope.fd_count]);
	shfi_close_envelope(&envelope);
	close(fd);
}

/* Returns false once the client has gone. */
static bool take_packet(int client)
{
	struct shfi_sighting sighting;
	ssize_t got = recv(client, &sighting,
			   offsetof(struct shfi_sighting, size), MSG_DONTWAIT);

	if (got <
	    (ssize_t)sizeof(sighting.record) + SHFI_BTH_SIZE + SHFI_ICRC_SIZE)
		return got > 0 || (got < 0 && errno == EAGAIN);
	sighting.size =
		MIN(got - sizeof(sighting.record), sizeof(sighting.packet));
	if (!shfi_is_echo(&sighting))
		shfi_file_write(&sighting);
	if (sighting.record.wants_answer)
		shfi_answer(client);
	return true;
}

void shfi_serve_clients(int first, int listener)
{
	watched[count++] = (struct pollfd){ .fd = listener, .events = POLLIN };
	add_client(first);
	while (count > 1 && TEMP_FAILURE_RETRY(poll(watched, count, -1)) > 0) {
		for (nfds_t i = count - 1; i > 0; i--) {
			if (!watched[i].revents || take_packet(watched[i].fd))
				continue;
			close(watched[i].fd);
			watched[i] = watched[--count];
		}
		if (count > 1 && watched->revents)
			take_over(listener);
	}
}
