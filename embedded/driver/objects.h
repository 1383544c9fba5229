/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Contexts and their objects, kept as the kernel's RDMA core would keep them. */
#ifndef SHFI_EMBEDDED_DRIVER_OBJECTS_H
#define SHFI_EMBEDDED_DRIVER_OBJECTS_H

#include "member.h"

#define SHFI_MAX_PARENTS 4

/* A completion channel, or a context's queue of asynchronous events. */
struct shfi_channel;

/* An object that raises events on a channel, and its events that wait in the backlog. */
struct shfi_event_source {
	struct shfi_channel *channel; /* or NULL */
	uint64_t user_handle;
	uint32_t raised;
	LIST_HEAD(, shfi_waiting_event) waiting;
};

struct shfi_context {
	struct shfi_fabric_context
		fabric; /* its keys and limits; it has no fabric */
	uint32_t number;
	uint32_t device, ifindex;
	bool is_open; /* in the service, and so to be restored */
	struct ib_uverbs_query_device_resp attributes;
	struct shfi_channel *async;
	/* The time of the last port event, in memory that forked children share, as they do @async. */
	_Atomic uint64_t *last_port_event;
	LIST_HEAD(, shfi_object) objects[SHFI_KINDS];
	SLIST_HEAD(, shfi_kept_channel) kept_channels;
};

struct shfi_endpoint {
	struct shfi_numbers numbers;
	struct shfi_context *context;
	uint32_t number;
	/* Both are -1 unless it is open. After that, the structure stays until its last QP is gone. */
	int memory_fd, notice_fd;
	uint32_t rx_slot;
	TAILQ_HEAD(shfi_links, shfi_link) offered, accepted;
};

struct shfi_object {
	enum shfi_kind kind;
	uint32_t handle;
	struct shfi_context *context;
	LIST_ENTRY(shfi_object) entry;
	pid_t creator;
	uint8_t type; /* of a QP or an SRQ */
	uint64_t size; /* of a region or a CQ */
	unsigned int children;
	/* The objects that this one depends on. None may be NULL, as from a failed look-up. */
	unsigned int parent_count;
	struct shfi_object *parents[SHFI_MAX_PARENTS];
	struct shfi_event_source async, completions;
	union {
		struct {
			struct shfi_fabric_qp qp; /* or an XRC SRQ's number */
			LIST_HEAD(, shfi_attachment_record) attachments;
		};
		uint32_t key;
		struct {
			uint64_t id;
			int memory_fd, file; /* either may be -1 */
		} domain;
		struct {
			uint32_t qpn; /* zero in a forked child */
			bool is_creator;
		} target;
	};
};

/* One ioctl, and its response in the making. */
struct shfi_exchange {
	struct shfi_node *node;
	struct shfi_request request;
	struct shfi_reply reply;
};

/* Functions here that return int give zero or a negative errno, unless they say. */

/* objects.c */

int shfi_open_context(struct shfi_exchange *exchange);
/* As when a device is removed, for a context or an endpoint that a new service will not have. */
void shfi_lose_device(struct shfi_context *context);

struct shfi_object *shfi_find(struct shfi_exchange *exchange,
			      enum shfi_kind kind, uint32_t handle);
void shfi_add_parent(struct shfi_exchange *exchange, struct shfi_object *model,
		     enum shfi_kind kind, uint32_t handle);

/* Makes a copy of @model, with what the request asks of the fabric. */
int shfi_create(struct shfi_exchange *exchange, const struct shfi_object *model,
		struct shfi_object **made);
/* Says in the reply how many of its events the application has read. */
int shfi_destroy(struct shfi_exchange *exchange, struct shfi_object *object);
/* Brings the object's entry in the ledger up to date. */
void shfi_enter_in_ledger(const struct shfi_object *object);

/* endpoints.c */

extern struct shfi_table shfi_endpoints;

static inline struct shfi_endpoint *
shfi_endpoint_of(const struct shfi_fabric_qp *qp)
{
	return container_of(qp->owner, struct shfi_endpoint, numbers);
}

static inline bool shfi_endpoint_is_open(const struct shfi_endpoint *endpoint)
{
	return endpoint && endpoint->memory_fd >= 0;
}

/* NULL unless it is open, and belongs to @context. */
struct shfi_endpoint *shfi_find_endpoint(const struct shfi_context *context,
					 uint32_t number);
int shfi_open_endpoint(struct shfi_context *context,
		       struct shfi_open_endpoint_resp *resp);
/* In a forked child, this acts on nothing that is the parent's. */
void shfi_close_endpoint(struct shfi_endpoint *endpoint, bool is_inherited);
int shfi_restore_endpoints(struct shfi_context *context);
int shfi_add_qp(struct shfi_object *object, uint32_t endpoint, uint32_t type);
void shfi_remove_qp(struct shfi_object *object);
int shfi_attach_qp(struct shfi_object *qp, const struct shfi_group *group);
int shfi_detach_qp(struct shfi_object *qp, const struct shfi_group *group);
int shfi_restore_attachments(struct shfi_object *qp);

/* links.c */

/* Once the service has named the link. EMFILE if its offer cannot be taken yet. */
int shfi_await_link(struct shfi_endpoint *endpoint, uint64_t id);
int shfi_accept_link(struct shfi_endpoint *endpoint,
		     struct shfi_accept_link_resp *resp);
/* Returns false if there is no such link. */
bool shfi_forget_link(struct shfi_endpoint *endpoint, uint64_t id);
void shfi_forget_links(struct shfi_endpoint *endpoint, bool hangs_up);
int shfi_restore_links(struct shfi_endpoint *endpoint);

/* xrc.c */
int shfi_open_domain(struct shfi_exchange *exchange, struct shfi_object *xrcd);
int shfi_open_target(struct shfi_exchange *exchange,
		     struct shfi_object *target);
void shfi_close_xrc(struct shfi_object *object);
int shfi_restore_xrc(struct shfi_object *object);
int shfi_map_domain(struct shfi_object *xrcd,
		    struct shfi_attachment *attachment);
int shfi_raise_on_target(struct shfi_object *xrcd, struct shfi_event event);

/* events.c */

/* Takes a reference to the queue @fd, which stays the application's. NULL if that is no queue. */
struct shfi_channel *shfi_find_channel(int fd, size_t record_size);
void shfi_channel_put(struct shfi_channel *channel);
/* Drops the reference of a CQ that ends with its context. After the last, every wait fails. */
void shfi_end_channel(struct shfi_channel *channel);
/* Keeps a copy of a completion channel, in order to end it with the context. */
void shfi_keep_channel(struct shfi_context *context, int fd);
void shfi_release_kept_channels(struct shfi_context *context, bool ends_them);

void shfi_raise(struct shfi_event_source *source, uint32_t type);
void shfi_raise_on_port(struct shfi_channel *channel, unsigned int port,
			uint32_t type);

/* Takes back the events that nobody has read, and returns how many were read. */
uint32_t shfi_withdraw_events(struct shfi_event_source *source);
/* Call before @source is freed. Its events stay queued. */
void shfi_forget_source(struct shfi_event_source *source);
/* The backlogs are the parent's to deliver. */
void shfi_events_after_fork(void);

/* commands.c, methods.c */

/* Without the mutex, as it may take long. */
int shfi_touch_region(const struct shfi_request *request);
int shfi_do_request(struct shfi_exchange *exchange);
int shfi_do_method(struct shfi_exchange *exchange);

#endif
