// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The MADs that wait to be read from umad nodes. While there are any, the driver keeps one byte, the
 * token, in the application's descriptor. So poll(), O_NONBLOCK, signals and cancellation are all the
 * socket's own. For responses in a tray, the service sends the tokens, and there may be several.
 *
 * The queues have a mutex of their own, which is never held during a system call. The token wakes a
 * reader at once, and that reader would otherwise find its waker still holding the driver's mutex.
 */
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

#include "umad.h"

/* As in Linux. */
#define MOST_UNREAD 200000
#define TOKEN_TIME_MS 1000

/* Changed under both mutexes. */
struct shfi_umad_files shfi_umad_files;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void shfi_umad_after_fork(void)
{
	struct shfi_umad_file *file;

	pthread_mutex_init(&mutex, NULL);
	LIST_FOREACH(file, &shfi_umad_files, entry) {
		shfi_umad_forget_tray(file);
		file->service_tokens = 0;
	}
}

void shfi_abandon_umad(void)
{
	pthread_mutex_lock(&mutex);
	LIST_INIT(&shfi_umad_files);
	pthread_mutex_unlock(&mutex);
}

void shfi_umad_enlist(struct shfi_umad_file *file, bool is_open)
{
	pthread_mutex_lock(&mutex);
	if (is_open)
		LIST_INSERT_HEAD(&shfi_umad_files, file, entry);
	else
		LIST_REMOVE(file, entry);
	pthread_mutex_unlock(&mutex);
}

struct shfi_umad_file *shfi_find_umad_file(const struct shfi_socket_name *name)
{
	struct shfi_umad_file *file;

	LIST_FOREACH(file, &shfi_umad_files, entry)
		if (!memcmp(&file->name, name, sizeof(*name)))
			break;
	return file;
}

static void send_token(const struct shfi_umad_file *file)
{
	send(file->fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void shfi_umad_queue(struct shfi_umad_file *file,
		     struct shfi_umad_packet *packet)
{
	bool needs_token;
	uint32_t count;

	pthread_mutex_lock(&mutex);
	count = file->received_count;
	needs_token = !count && !packet->has_token;
	file->has_own_token |= needs_token;
	if (count < MOST_UNREAD) {
		TAILQ_INSERT_TAIL(&file->received, packet, entry);
		file->received_count++;
	}
	pthread_mutex_unlock(&mutex);
	if (needs_token)
		send_token(file);
	else if (count == MOST_UNREAD)
		free(packet);
}

void shfi_umad_doubt_tokens(struct shfi_umad_file *file)
{
	if (!file->service_tokens)
		return;
	file->may_lack_token = true;
	file->service_tokens++;
	send_token(file);
}

/* For whoever has emptied a queue. They may still be on their way. Returns how many have not come. */
static uint32_t take_tokens(int fd, uint32_t count)
{
	char tokens[SHFI_TRAY_SLOTS];
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	while (count) {
		ssize_t got = recv(fd, tokens, MIN(count, sizeof(tokens)),
				   MSG_DONTWAIT);

		if (got > 0)
			count -= got;
		else if (!got || errno != EAGAIN ||
			 !poll(&(struct pollfd){ fd, POLLIN, 0 }, 1,
			       TOKEN_TIME_MS))
			break;
	}
	pthread_setcancelstate(cancel_state, NULL);
	return count;
}

/* With the queue's mutex held. Returns true if the caller is to take the driver's own token. */
static bool give_up_own_token(struct shfi_umad_file *file)
{
	if (file->received_count || !file->has_own_token)
		return false;
	file->has_own_token = false;
	return true;
}

/*
 * Fills an empty queue from the tray, or else takes the service's tokens and returns false. The
 * driver's mutex keeps the queue empty meanwhile.
 */
static bool refill(struct shfi_umad_file *file, int fd)
{
	bool is_empty;

	shfi_umad_collect(file);
	pthread_mutex_lock(&mutex);
	is_empty = !file->received_count;
	pthread_mutex_unlock(&mutex);
	if (!is_empty)
		return true;
	file->service_tokens = take_tokens(fd, file->service_tokens);
	if (file->may_lack_token)
		file->service_tokens = 0;
	file->may_lack_token = false;
	file->uses_tray = file->service_tokens ||
			  file->tray.seen.served != file->tray.posted;
	return false;
}

static bool lock_and_refill(int fd, const struct shfi_socket_name *name)
{
	int cancel_state = shfi_lock_driver();
	struct shfi_umad_file *file = shfi_find_umad_file(name);
	bool is_filled = file && refill(file, fd);

	shfi_unlock_driver(cancel_state);
	return is_filled;
}

/* With too little room for an RMPP message, the application gets its start, and so learns its length. */
static ssize_t read_first(struct shfi_umad_file *file, void *data, size_t room)
{
	size_t header_size = shfi_umad_header_size(file), size;
	struct shfi_umad_packet *packet = TAILQ_FIRST(&file->received);

	if (file->is_issm || room < header_size)
		return -EINVAL;
	if (!packet)
		return -EAGAIN;
	room -= header_size;
	size = packet->size <= room ? packet->size : SHFI_MAD_SIZE;
	if (size > room)
		return -EINVAL;
	memcpy(data, &packet->header, header_size);
	memcpy((char *)data + header_size, packet->data, size);
	if (size < packet->size)
		return -ENOSPC;
	TAILQ_REMOVE(&file->received, packet, entry);
	file->received_count--;
	free(packet);
	return (ssize_t)(header_size + size);
}

ssize_t shfi_umad_read(int fd, const struct shfi_socket_name *name, void *data,
		       size_t room)
{
	if (shfi_is_reentered())
		return -EIO;
	for (;;) {
		struct shfi_umad_file *file;
		bool had_token, needs_refill;
		ssize_t result;
		char token;

		pthread_mutex_lock(&mutex);
		file = shfi_find_umad_file(name);
		result = file ? read_first(file, data, room) : -EACCES;
		had_token = file && give_up_own_token(file);
		needs_refill = file && !file->received_count && file->uses_tray;
		pthread_mutex_unlock(&mutex);
		if (had_token)
			take_tokens(fd, 1);
		if (needs_refill && lock_and_refill(fd, name) &&
		    result == -EAGAIN)
			continue;
		if (result != -EAGAIN)
			return result;
		result = recv(fd, &token, 1, MSG_PEEK);
		if (result <= 0)
			return result ? -errno : -EIO;
	}
}
