// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The MADs that wait to be read from umad nodes. While there are any, the driver keeps one byte, the
 * token, in the application's descriptor. So poll(), O_NONBLOCK, signals and cancellation are all the
 * socket's own.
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
	pthread_mutex_init(&mutex, NULL);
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

void shfi_umad_queue(struct shfi_umad_file *file,
		     struct shfi_umad_packet *packet)
{
	uint32_t count;

	pthread_mutex_lock(&mutex);
	count = file->received_count;
	if (count < MOST_UNREAD) {
		TAILQ_INSERT_TAIL(&file->received, packet, entry);
		file->received_count++;
	}
	pthread_mutex_unlock(&mutex);
	if (!count)
		send(file->fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	else if (count == MOST_UNREAD)
		free(packet);
}

/* For whoever has emptied a queue. The token may still be on its way. */
static void take_token(int fd)
{
	int cancel_state;
	char token;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	while (recv(fd, &token, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN &&
	       poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, TOKEN_TIME_MS))
		;
	pthread_setcancelstate(cancel_state, NULL);
}

static uint32_t drop_from(struct shfi_umad_packets *packets, uint32_t id)
{
	struct shfi_umad_packet *packet, *next;
	uint32_t count = 0;

	for (packet = TAILQ_FIRST(packets); packet; packet = next) {
		next = TAILQ_NEXT(packet, entry);
		if (packet->header.id != id)
			continue;
		TAILQ_REMOVE(packets, packet, entry);
		free(packet);
		count++;
	}
	return count;
}

void shfi_umad_drop_packets(struct shfi_umad_file *file, uint32_t id, int fd)
{
	uint32_t dropped, left;

	drop_from(&file->awaiting, id);
	pthread_mutex_lock(&mutex);
	dropped = drop_from(&file->received, id);
	left = file->received_count -= dropped;
	pthread_mutex_unlock(&mutex);
	if (dropped && !left && fd >= 0)
		take_token(fd);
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
		bool has_emptied;
		ssize_t result;
		char token;

		pthread_mutex_lock(&mutex);
		file = shfi_find_umad_file(name);
		result = file ? read_first(file, data, room) : -EACCES;
		has_emptied = result > 0 && !file->received_count;
		pthread_mutex_unlock(&mutex);
		if (has_emptied)
			take_token(fd);
		if (result != -EAGAIN)
			return result;
		result = recv(fd, &token, 1, MSG_PEEK);
		if (result <= 0)
			return result ? -errno : -EIO;
	}
}
