/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* This process's rdma_cm channels, ids and events. */
#ifndef SHFI_EMBEDDED_DRIVER_CM_H
#define SHFI_EMBEDDED_DRIVER_CM_H

#include "member.h"

struct shfi_cm_event {
	TAILQ_ENTRY(shfi_cm_event) entry, of_owner;
	struct shfi_cm_id *owner;
	struct shfi_cm_group *group; /* of a join event, or NULL */
	struct shfi_cm_id *child; /* the new id of a connect request, or NULL */
	struct rdma_ucm_event_resp resp;
};

/*
 * The application's descriptor is readable exactly while events wait, as the driver then keeps one
 * byte in it. So poll(), O_NONBLOCK, signals and cancellation are all the socket's own.
 */
struct shfi_cm_channel {
	int fd; /* the driver's end */
	bool has_token;
	TAILQ_HEAD(, shfi_cm_event) events;
	LIST_HEAD(, shfi_cm_id) ids;
};

struct shfi_cm_group {
	LIST_ENTRY(shfi_cm_group) entry;
	struct shfi_cm_id *id;
	uint32_t handle;
	uint64_t uid;
	uint32_t events_reported;
};

struct shfi_cm_id {
	/* librdmacm takes this for a pointer, so it never comes from the service. */
	uint64_t uid;
	/* On the passive side, NULL until the connect request event has been read. */
	struct shfi_cm_channel *channel;
	LIST_ENTRY(shfi_cm_id) entry;
	uint32_t events_reported, unread_requests;
	TAILQ_HEAD(, shfi_cm_event) events; /* unread events */
	LIST_HEAD(, shfi_cm_group) groups;
	bool is_claimed; /* by a channel, or by a connect request that names it */
	bool is_bound; /* by the application */
	/* The port of such an id or of a listener, which the application may tell others. Or zero. */
	uint16_t reserved_port;
	uint32_t address_changes; /* as of the snapshot */
	struct shfi_cm_snapshot snapshot;
};

extern struct shfi_table shfi_cm_ids, shfi_cm_groups;

void shfi_cm_begin_call(struct shfi_service_call *call, uint32_t command,
			uint32_t handle);
void shfi_cm_adopt(struct shfi_cm_channel *channel, struct shfi_cm_id *id);
/* Returns NULL if there is no memory. The caller fills in the rest. */
struct shfi_cm_event *
shfi_cm_queue_event(struct shfi_cm_id *id,
		    const struct rdma_ucm_event_resp *resp);
/* Returns false if there is no event. */
bool shfi_cm_next_event(struct shfi_cm_channel *channel,
			struct rdma_ucm_event_resp *resp);
/* After events have been removed. @fd is the application's descriptor. */
void shfi_cm_update_token(struct shfi_cm_channel *channel, int fd);
void shfi_cm_migrate(struct shfi_cm_id *id, struct shfi_cm_channel *to);
void shfi_cm_leave_group(struct shfi_cm_group *group);
void shfi_cm_destroy_id(struct shfi_cm_id *id);
/* If there is to be a capture and it cannot begin, the provider will say why. */
void shfi_cm_begin_capture(void);

#endif
