/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The bookkeeping of a back end: numbers, endpoints and links. The module and
 * the service both compile it in, and make one call at a time. Errors are
 * negative errnos.
 */
#ifndef SHFI_FABRIC_FABRIC_H
#define SHFI_FABRIC_FABRIC_H

#include "attributes.h"
#include "table.h"

struct shfi_fabric {
	__be64 guid;
	bool embedded;
	struct shfi_table endpoints;
	struct shfi_table blocks; /* of QP numbers, to their endpoints */
	__u64 last_link;
	struct shfi_counters past; /* of the endpoints that have closed */
};

enum shfi_resource {
	SHFI_RESOURCE_PD,
	SHFI_RESOURCE_CQ,
	SHFI_RESOURCE_QP,
	SHFI_RESOURCE_ENDPOINT,
	SHFI_RESOURCES
};

struct shfi_fabric_context {
	struct shfi_fabric *fabric;
	struct shfi_file *key_memory;
	struct shfi_table keys;
	__u32 used[SHFI_RESOURCES];
};

/* It stays after it has closed, for as long as its QPs do. */
struct shfi_fabric_endpoint {
	struct shfi_fabric_context *context;
	__u32 id; /* zero once it has closed */
	__u32 pid, uid;
	struct shfi_file *memory;
	struct shfi_file *notice;
	struct shfi_process_watch *watch;
	struct shfi_table links;
	struct shfi_table qps;
	/* The block of numbers behind each run of @qps, once it has one. */
	__u32 blocks[SHFI_QP_SLOTS / SHFI_QPN_BLOCK_SIZE];
};

struct shfi_fabric_qp {
	struct shfi_fabric_endpoint *endpoint;
	__u32 slot;
	__u32 qpn;
	__u32 type;
};

/* One SHFI_METHOD_CONTROL. */
struct shfi_call {
	__u32 pid, uid;
	struct shfi_control request;

	/* The rest starts zeroed, and is the answer. */
	union shfi_control_resp resp;
	size_t resp_size;
	/* If @memory is set, the back end hands these over and puts them. */
	struct shfi_file *memory, *bell;
};

/* context.c */

/* The GUID follows from @host_name, and so is the same after a restart. */
void shfi_fabric_init(struct shfi_fabric *fabric, const char *host_name,
		      bool embedded);
void shfi_fabric_destroy(struct shfi_fabric *fabric);
void shfi_fabric_gid(const struct shfi_fabric *fabric, int index, __u8 gid[16]);

int shfi_fabric_open_context(struct shfi_fabric *fabric,
			     struct shfi_fabric_context *context,
			     const struct shfi_get_context *request);
/* After its keys and QPs have been freed. */
void shfi_fabric_close_context(struct shfi_fabric_context *context);

int shfi_fabric_charge(struct shfi_fabric_context *context,
		       enum shfi_resource resource);
void shfi_fabric_uncharge(struct shfi_fabric_context *context,
			  enum shfi_resource resource);

int shfi_fabric_alloc_key(struct shfi_fabric_context *context, __u32 *key);
void shfi_fabric_free_key(struct shfi_fabric_context *context, __u32 key);

/* control.c */
int shfi_fabric_control(struct shfi_fabric_context *context,
			struct shfi_call *call);
bool shfi_fabric_is_cq_event(__u32 type);
bool shfi_fabric_is_qp_event(__u32 type);

/* endpoint.c */
int shfi_fabric_open_endpoint(struct shfi_fabric_context *context,
			      struct shfi_call *call);
void shfi_fabric_close_endpoint(struct shfi_fabric_endpoint *endpoint);

/* NULL unless it is open, and belongs to @context. */
struct shfi_fabric_endpoint *
shfi_fabric_endpoint(struct shfi_fabric_context *context, __u32 id);

int shfi_fabric_add_qp(struct shfi_fabric_context *context,
		       const struct shfi_create_qp *request, __u32 type,
		       struct shfi_fabric_qp *qp);
void shfi_fabric_remove_qp(struct shfi_fabric_qp *qp);

/* link.c */
int shfi_fabric_connect(struct shfi_fabric_endpoint *endpoint,
			struct shfi_call *call);
int shfi_fabric_accept_link(struct shfi_fabric_endpoint *endpoint,
			    struct shfi_call *call);
int shfi_fabric_drop_link(struct shfi_fabric_endpoint *endpoint,
			  struct shfi_call *call);
void shfi_fabric_drop_links(struct shfi_fabric_endpoint *endpoint);

/* report.c */
void shfi_fabric_add_counters(const struct shfi_fabric_endpoint *endpoint,
			      struct shfi_counters *sum);
void shfi_fabric_qp_status(const struct shfi_fabric_qp *qp,
			   struct shfi_qp_status *status);
int shfi_fabric_report_device(struct shfi_fabric *fabric,
			      struct shfi_call *call);
int shfi_fabric_report_endpoint(struct shfi_fabric *fabric,
				struct shfi_call *call);
int shfi_fabric_report_qps(struct shfi_fabric *fabric, struct shfi_call *call);

#endif
