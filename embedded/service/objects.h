/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A context's objects, kept as the kernel's RDMA core would keep them. */
#ifndef SHFI_EMBEDDED_SERVICE_OBJECTS_H
#define SHFI_EMBEDDED_SERVICE_OBJECTS_H

#include "service.h"

#define SHFI_MAX_PARENTS 4

/* In an order in which they can be destroyed. */
enum shfi_kind {
	SHFI_KIND_QP,
	SHFI_KIND_TARGET, /* one handle to an XRC target QP */
	SHFI_KIND_SRQ,
	SHFI_KIND_MW,
	SHFI_KIND_MR,
	SHFI_KIND_CQ,
	SHFI_KIND_XRCD,
	SHFI_KIND_PD,
	SHFI_KINDS
};

struct shfi_object {
	enum shfi_kind kind;
	uint32_t handle;
	unsigned int children;
	/* The objects that this one depends on. None may be NULL, as from a failed look-up. */
	unsigned int parent_count;
	struct shfi_object *parents[SHFI_MAX_PARENTS];
	struct shfi_event_source async, completions;
	union {
		struct shfi_fabric_qp qp; /* or an XRC SRQ's number */
		uint32_t key;
		struct shfi_domain *domain;
		struct shfi_target *target;
	};
};

struct shfi_context {
	struct shfi_fabric_context fabric;
	LIST_ENTRY(shfi_context) entry; /* in its adapter */
	unsigned int ports; /* how many ports its view has */
	struct shfi_channel *async;
	struct shfi_table objects;
};

/* Functions here that return int give zero or a negative errno. */

/* objects.c */
int shfi_open_context(struct shfi_exchange *exchange);
void shfi_close_context(struct shfi_context *context);

struct shfi_object *shfi_find(struct shfi_exchange *exchange,
			      enum shfi_kind kind, uint32_t handle);
void shfi_add_parent(struct shfi_exchange *exchange, struct shfi_object *model,
		     enum shfi_kind kind, uint32_t handle);

/* Makes a copy of @model, with what the request asks of the fabric. */
int shfi_create(struct shfi_exchange *exchange, const struct shfi_object *model,
		struct shfi_object **made);

/* Says in the reply how many of its events the application has read. */
int shfi_destroy(struct shfi_exchange *exchange, struct shfi_object *object);

/* xrc.c */
int shfi_open_domain(struct shfi_exchange *exchange, struct shfi_object *xrcd);
void shfi_put_domain(struct shfi_domain *domain);
struct shfi_fabric_xrcd *shfi_domain_fabric(struct shfi_domain *domain);

int shfi_open_target(struct shfi_exchange *exchange,
		     struct shfi_object *opening);
void shfi_close_target(struct shfi_object *opening);
const struct shfi_fabric_qp *shfi_target_qp(const struct shfi_target *target);
void shfi_raise_on_target(struct shfi_domain *domain,
			  const struct shfi_event *event);

/* commands.c, methods.c */
int shfi_do_command(struct shfi_exchange *exchange);
int shfi_do_method(struct shfi_exchange *exchange);

#endif
