// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The links of this process's endpoints, from their offers on. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "objects.h"

struct shfi_link {
	TAILQ_ENTRY(shfi_link) entry;
	struct shfi_link_offer offer;
	/* Once the link is accepted, its descriptors are the provider's, and @memory_fd is -1. */
	int memory_fd, doorbell_fd;
	ino_t doorbell_inode;
};

/* The provider may have closed its descriptor, so what is hung up is a copy that has been checked. */
static void hang_up(const struct shfi_link *link)
{
	int copy = link->doorbell_fd < 0 ?
			   -1 :
			   fcntl(link->doorbell_fd, F_DUPFD_CLOEXEC, 0);
	struct stat status;

	if (copy < 0)
		return;
	if (!fstat(copy, &status) && S_ISSOCK(status.st_mode) &&
	    status.st_ino == link->doorbell_inode)
		shutdown(copy, SHUT_RDWR);
	close(copy);
}

static void free_link(struct shfi_link *link, bool hangs_up)
{
	if (hangs_up)
		hang_up(link);
	if (link->memory_fd >= 0) {
		close(link->memory_fd);
		if (link->doorbell_fd >= 0)
			close(link->doorbell_fd);
	}
	free(link);
}

/* The provider indexes link memory by the sides. A service that has seen that memory could steer a direct copy. */
static void keep_offer(struct shfi_link *link,
		       const struct shfi_envelope *received)
{
	struct shfi_endpoint *endpoint =
		shfi_table_get(&shfi_endpoints, link->offer.endpoint);
	struct shfi_accept_link_resp *resp = &link->offer.resp;
	struct stat status = {};

	link->memory_fd = received->fds[0];
	link->doorbell_fd = received->fd_count == 2 ? received->fds[1] : -1;
	if (link->doorbell_fd >= 0)
		fstat(link->doorbell_fd, &status);
	link->doorbell_inode = status.st_ino;
	if (!shfi_endpoint_is_open(endpoint) || resp->side > 1 ||
	    resp->peer_side > 1 || !resp->link) {
		free_link(link, true);
		return;
	}
	resp->attachment =
		(struct shfi_attachment){ .memory_fd = link->memory_fd,
					  .sock_fd = link->doorbell_fd };
	if (resp->direct_route != SHFI_DIRECT_BY_CALL ||
	    !shfi_driver.service.is_trusted)
		resp->direct_route = SHFI_DIRECT_NEVER;
	if (TAILQ_EMPTY(&endpoint->offered))
		shfi_ring_endpoint(endpoint->number);
	TAILQ_INSERT_TAIL(&endpoint->offered, link, entry);
}

/* Returns -EAGAIN if there is none. An offer is only peeked at until its descriptors are ours. */
static int take_offer(void)
{
	struct shfi_envelope received;
	struct shfi_link_offer offer;
	struct shfi_link *link = NULL;
	ssize_t got = shfi_receive_message(shfi_driver.connection, &offer,
					   sizeof(offer), &received,
					   MSG_PEEK | MSG_DONTWAIT);

	/* A service that dies with a request unread leaves this error in front of its last offers. */
	if (got <= 0)
		return got && errno == ECONNRESET ? 0 : -EAGAIN;
	if (received.is_cut || !(link = malloc(sizeof(*link)))) {
		shfi_close_envelope(&received);
		return received.is_cut ? -EMFILE : -ENOMEM;
	}
	link->offer = offer;
	/* With no room for them, the socket's own references are dropped. */
	while (recv(shfi_driver.connection, &offer, sizeof(offer),
		    MSG_DONTWAIT) < 0 &&
	       errno == ECONNRESET)
		;
	if (got == sizeof(offer) && received.fd_count) {
		keep_offer(link, &received);
	} else {
		shfi_close_envelope(&received);
		free(link);
	}
	return 0;
}

void shfi_take_offers(void)
{
	bool was_waiting = shfi_driver.offers_error;
	int err;

	/* Until it has joined, a forked child has its parent's connection. */
	if (!shfi_driver.number)
		return;
	while (!(err = take_offer()))
		;
	shfi_driver.offers_error = err == -EAGAIN ? 0 : err;
	if (was_waiting || err == -EAGAIN)
		return;
	if (err == -EMFILE)
		shfi_complain(
			"a link to a peer waits, as this process has no descriptor left; raise its \"ulimit -n\"");
	shfi_wake_driver();
}

static struct shfi_link *find_in(struct shfi_links *links, uint64_t id)
{
	struct shfi_link *link;

	TAILQ_FOREACH(link, links, entry)
		if (link->offer.resp.link == id)
			break;
	return link;
}

int shfi_await_link(struct shfi_endpoint *endpoint, uint64_t id)
{
	shfi_take_offers();
	return find_in(&endpoint->offered, id) ||
			       find_in(&endpoint->accepted, id) ?
		       0 :
	       shfi_driver.offers_error ?:
					  -EIO;
}

int shfi_accept_link(struct shfi_endpoint *endpoint,
		     struct shfi_accept_link_resp *resp)
{
	struct shfi_link *link;

	if (TAILQ_EMPTY(&endpoint->offered))
		shfi_take_offers();
	link = TAILQ_FIRST(&endpoint->offered);
	if (!link)
		return -EAGAIN;
	TAILQ_REMOVE(&endpoint->offered, link, entry);
	TAILQ_INSERT_TAIL(&endpoint->accepted, link, entry);
	*resp = link->offer.resp;
	link->memory_fd = -1;
	return 0;
}

bool shfi_forget_link(struct shfi_endpoint *endpoint, uint64_t id)
{
	struct shfi_link *link = find_in(&endpoint->accepted, id) ?:
					 find_in(&endpoint->offered, id);

	if (!link)
		return false;
	TAILQ_REMOVE(link->memory_fd < 0 ? &endpoint->accepted :
					   &endpoint->offered,
		     link, entry);
	free_link(link, true);
	return true;
}

/* The offered links follow the accepted ones. */
static struct shfi_link *next_link(struct shfi_endpoint *endpoint,
				   struct shfi_link *link)
{
	struct shfi_link *next = link ? TAILQ_NEXT(link, entry) :
					TAILQ_FIRST(&endpoint->accepted);

	return next || (link && link->memory_fd >= 0) ?
		       next :
		       TAILQ_FIRST(&endpoint->offered);
}

static void free_links(struct shfi_links *links, bool hangs_up)
{
	struct shfi_link *link, *next;

	for (link = TAILQ_FIRST(links); link; link = next) {
		next = TAILQ_NEXT(link, entry);
		free_link(link, hangs_up);
	}
	TAILQ_INIT(links);
}

void shfi_forget_links(struct shfi_endpoint *endpoint, bool hangs_up)
{
	free_links(&endpoint->offered, hangs_up);
	free_links(&endpoint->accepted, hangs_up);
}

void shfi_hang_up_on(uint32_t member)
{
	struct shfi_endpoint *endpoint;
	uint32_t number;

	shfi_table_for_each(&shfi_endpoints, number, endpoint)
		for (struct shfi_link *link = NULL;
		     (link = next_link(endpoint, link));)
			if (link->offer.peer_member == member)
				hang_up(link);
}

int shfi_restore_links(struct shfi_endpoint *endpoint)
{
	struct shfi_service_call call;
	int err = 0;

	for (struct shfi_link *link = NULL;
	     !err && (link = next_link(endpoint, link));) {
		shfi_begin_call(&call, SHFI_DO_RESTORE_LINK);
		call.request.wants_no_answer = true;
		call.request.link = link->offer;
		err = shfi_tell(&call);
	}
	return err;
}
