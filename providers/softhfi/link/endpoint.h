/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* An endpoint: one context in one process, and its links to other endpoints. */
#ifndef SHFI_LINK_ENDPOINT_H
#define SHFI_LINK_ENDPOINT_H

#include <pthread.h>

#include "lane.h"

/*
 * Pollers look at a link with no lock, so it is never freed before its
 * endpoint. One that has closed keeps its addresses, and is used again.
 */
struct shfi_link {
	uint64_t id; /* the back end's; zero once it has closed */
	unsigned int users; /* QPs that hold one of its lanes */
	struct shfi_link_memory *memory;
	struct shfi_doorbell doorbell;
	struct shfi_lane lanes[SHFI_LANES];
};

struct shfi_endpoint {
	int cmd_fd;
	uint32_t id;
	int notice_fd; /* rung by the back end when there are links to accept */
	/* An event's data is its link, or the address of one of our own fds. */
	int epoll_fd;
	struct shfi_endpoint_memory *memory;

	/* Guards what follows, and is taken before any lane's lock. */
	pthread_mutex_t mutex;
	struct shfi_link *links[SHFI_MAX_LINKS];

	struct shfi_watch watch;
	struct shfi_directory directory;
};

/* These return zero or a positive errno. */
int shfi_endpoint_open(struct shfi_endpoint *endpoint, int cmd_fd);
int shfi_endpoint_add_qp(struct shfi_endpoint *endpoint, uint32_t qpn);

/*
 * Finds the lane between QP @qpn and the end of @path, and holds it until
 * shfi_endpoint_release(). EHOSTUNREACH if the path leads nowhere.
 */
int shfi_endpoint_connect(struct shfi_endpoint *endpoint, uint32_t qpn,
			  const struct shfi_path *path,
			  struct shfi_lane **lane);
void shfi_endpoint_release(struct shfi_endpoint *endpoint,
			   struct shfi_lane *lane);

/* Waits for every packet that is being sent or received at this moment. */
void shfi_endpoint_quiesce(struct shfi_endpoint *endpoint);

/* For the progress thread. */
void shfi_endpoint_take_notice(struct shfi_endpoint *endpoint);
void shfi_endpoint_answer_doorbell(struct shfi_endpoint *endpoint,
				   struct shfi_link *link);
void shfi_endpoint_close_halted(struct shfi_endpoint *endpoint);

/* Tells the peers that what follows is no sudden death. Takes no lock. */
void shfi_endpoint_say_goodbye(struct shfi_endpoint *endpoint);

/* Tells the back end, and then does shfi_endpoint_forget(). */
void shfi_endpoint_close(struct shfi_endpoint *endpoint);

/* Lets go of this process's share, and touches nothing that others see. */
void shfi_endpoint_forget(struct shfi_endpoint *endpoint);

#endif
