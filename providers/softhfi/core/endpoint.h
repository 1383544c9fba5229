/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* An endpoint: one context in one process, and its links to other endpoints. */
#ifndef SHFI_CORE_ENDPOINT_H
#define SHFI_CORE_ENDPOINT_H

#include <pthread.h>

#include "../roce/roce.h"
#include "../shm/link.h"

#define SHFI_KNOWN_GROUPS 16

struct shfi_known_group {
	struct shfi_group group;
	uint32_t changes; /* the endpoint memory's count, when this was read */
	struct shfi_members_resp members;
};

struct shfi_endpoint {
	int cmd_fd;
	uint32_t id;
	int notice_fd; /* rung by the back end when there are links to accept */
	/* An event's data is its link, the address of one of our own fds, or @roce's. */
	int epoll_fd;
	struct shfi_endpoint_memory *memory;
	struct shfi_roce *roce; /* NULL on InfiniBand */
	atomic_bool doomed; /* by a fault that was asked for */
	atomic_bool
		owes_quiesce; /* that could not be finished where it was begun */
	struct shfi_liveness life;

	/* Held while an errand runs. It is the outermost of these locks. */
	struct shfi_lock errands_lock;

	struct shfi_lock groups_lock;
	struct shfi_known_group groups[SHFI_KNOWN_GROUPS];

	/* Guards changes to these two, and is taken before any lane's lock. */
	pthread_mutex_t mutex;
	struct shfi_link *links[SHFI_MAX_LANES / SHFI_LANES];
	struct shfi_link *_Atomic routes[SHFI_QPN_BLOCKS];

	struct shfi_poll_set watch;
	struct shfi_qp_table directory;
};

/* The link that is known to lead to a QP, or NULL. */
static inline struct shfi_link *
shfi_endpoint_route(struct shfi_endpoint *endpoint, uint32_t qpn)
{
	uint32_t block = qpn >> SHFI_QPN_BLOCK_BITS;

	/* Acquire: pairs with shfi_endpoint_connect(), for a link that is new to us. */
	return block < SHFI_QPN_BLOCKS ?
		       atomic_load_explicit(&endpoint->routes[block],
					    memory_order_acquire) :
		       NULL;
}

/* These return zero or a positive errno. */
int shfi_endpoint_open(struct shfi_endpoint *endpoint, int cmd_fd);
int shfi_endpoint_add_qp(struct shfi_endpoint *endpoint, uint32_t qpn);

/*
 * Finds the link to the owner of @dest_qp, and holds it until one of its lanes is
 * given to shfi_endpoint_release(). EHOSTUNREACH if nobody has that number.
 */
int shfi_endpoint_connect(struct shfi_endpoint *endpoint, uint32_t dest_qp,
			  struct shfi_link **link);
/* Any carrier will do, or none. Only a lane is held. */
void shfi_endpoint_release(struct shfi_endpoint *endpoint,
			   struct shfi_carrier *carrier);

/*
 * Waits for every packet that is being sent or received at this moment, and
 * revokes the grants of keys that have been withdrawn.
 */
void shfi_endpoint_quiesce(struct shfi_endpoint *endpoint);

/* The same, for a caller that may hold any lock. */
void shfi_endpoint_quiesce_anywhere(struct shfi_endpoint *endpoint);
/* As the first, with shfi_xrc_sweep() on each carrier. */
void shfi_endpoint_sweep(struct shfi_endpoint *endpoint,
			 const struct shfi_xrc_srq *srq);

/* Receives all that has arrived so far: by @carrier, or by any if that is NULL. */
void shfi_endpoint_catch_up(struct shfi_endpoint *endpoint,
			    struct shfi_carrier *carrier);

/* For the progress thread. */
void shfi_endpoint_take_notice(struct shfi_endpoint *endpoint);
void shfi_endpoint_answer_doorbell(struct shfi_endpoint *endpoint,
				   struct shfi_link *link);
/* Closes the links that have halted, and fails every QP if the endpoint is doomed. */
void shfi_endpoint_take_alarm(struct shfi_endpoint *endpoint);

/* Before the process ends: packets that have been reported as sent may be queued. It waits for no lock for long. */
void shfi_endpoint_send_what_waits(struct shfi_endpoint *endpoint);

void shfi_endpoint_revoke_grants(struct shfi_endpoint *endpoint);
/* After that. It tells the back end, and then does shfi_endpoint_forget(). */
void shfi_endpoint_close(struct shfi_endpoint *endpoint);

/* Lets go of this process's share, and touches nothing that others see. */
void shfi_endpoint_forget(struct shfi_endpoint *endpoint);

#endif
