/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The bookkeeping of a back end: numbers, endpoints and links. The module and
 * the service both compile it in, and make one call at a time. Errors are
 * negative errnos.
 */
#ifndef SHFI_FABRIC_FABRIC_H
#define SHFI_FABRIC_FABRIC_H

#include "attributes.h"
#include "quota.h"
#include "table.h"

/* Devices whose endpoints meet by rings. */
struct shfi_fabric {
	bool embedded;
	struct shfi_table endpoints;
	struct shfi_table blocks; /* of QP numbers, to their shfi_numbers */
	struct shfi_table groups;
	__u32 group_changes;
	__u64 last_link;
	struct shfi_fabric_udp *udp; /* if they are RoCE devices */
	struct shfi_subnet subnet;
	/* Of the endpoints that have closed, by InfiniBand port. */
	struct shfi_counters past[SHFI_SUBNET_PORTS];
};

struct shfi_fabric_device {
	struct shfi_fabric *fabric;
	__be64 guid;
	__u32 ifindex; /* zero for InfiniBand */
	char netdev[16];
	__u8 mtu; /* InfiniBand's code for it */
	__u8 first_port; /* in the subnet */
	__u8 ports;
	bool active; /* its interface, if it has one */
	bool gone;
	/* On RoCE: of QP1, and the endpoints that have closed. */
	struct shfi_counters past;
};

static inline bool shfi_device_has_port(const struct shfi_fabric_device *device,
					__u32 number)
{
	return number && number <= device->ports;
}

static inline struct shfi_subnet_port *
shfi_port_of(const struct shfi_fabric_device *device, __u32 number)
{
	return &device->fabric->subnet.ports[device->first_port + number - 1];
}

static inline bool shfi_port_is_active(const struct shfi_fabric_device *device,
				       __u32 number)
{
	return device->active && shfi_port_of(device, number)->active;
}

/* From enum ibv_event_type, which the kernel's enum ib_event_type equals. */
enum shfi_event_type {
	SHFI_EVENT_CQ_ERR = 0,
	SHFI_EVENT_QP_FATAL = 1,
	SHFI_EVENT_PATH_MIG_ERR = 7,
	SHFI_EVENT_DEVICE_FATAL = 8,
	SHFI_EVENT_PORT_ACTIVE = 9,
	SHFI_EVENT_PORT_ERR = 10,
	SHFI_EVENT_LID_CHANGE = 11,
	SHFI_EVENT_PKEY_CHANGE = 12,
	SHFI_EVENT_SRQ_LIMIT_REACHED = 15,
	SHFI_EVENT_QP_LAST_WQE_REACHED = 16,
	SHFI_EVENT_GID_CHANGE = 18,
};

static inline enum shfi_direct_route
shfi_fabric_direct_route(const struct shfi_fabric *fabric)
{
	return fabric->embedded ? SHFI_DIRECT_BY_CALL : SHFI_DIRECT_BY_MAPPING;
}

enum shfi_resource {
	SHFI_RESOURCE_PD,
	SHFI_RESOURCE_CQ,
	SHFI_RESOURCE_QP,
	SHFI_RESOURCE_SRQ,
	SHFI_RESOURCE_MR,
	SHFI_RESOURCE_MW,
	SHFI_RESOURCE_ENDPOINT,
	SHFI_RESOURCES
};

struct shfi_fabric_context {
	struct shfi_fabric *fabric;
	struct shfi_fabric_device *device;
	__u32 uid; /* who is charged for all that it holds */
	__u32 key_salt;
	struct shfi_file *key_memory;
	struct shfi_table keys;
	__u32 used[SHFI_RESOURCES];
};

/* The QP numbers of an endpoint or of an XRC domain. */
struct shfi_numbers {
	struct shfi_fabric *fabric;
	struct shfi_fabric_endpoint *endpoint; /* NULL for a domain */
	__u32 uid; /* who is charged for them */
	struct shfi_file *memory; /* where the QPs' states are published */
	struct shfi_table qps;
	__u32 rotation; /* of the numbers within each block */
	/* The block of numbers behind each run of @qps, once it has one. */
	__u32 blocks[SHFI_QP_SLOTS / SHFI_QPN_BLOCK_SIZE];
};

struct shfi_fabric_xrcd {
	struct shfi_numbers numbers;
};

/* It stays after it has closed, for as long as its QPs do. */
struct shfi_fabric_endpoint {
	struct shfi_fabric_context *context;
	__u32 id; /* zero once it has closed */
	__u32 pid, uid;
	__u32 rx_slot; /* the slot of its socket, or zero */
	struct shfi_file *notice;
	struct shfi_process_watch *watch;
	struct shfi_table links;
	__u32 links_ever; /* up to as many as it has lanes for */
	struct shfi_numbers numbers;
};

/* As in the kernel and libibverbs, and one for the number of an XRC SRQ. */
enum shfi_qp_type {
	SHFI_QPT_SRQ = 0,
	SHFI_QPT_RC = 2,
	SHFI_QPT_UC = 3,
	SHFI_QPT_UD = 4,
	SHFI_QPT_XRC_INITIATOR = 9,
	SHFI_QPT_XRC_TARGET = 10,
};

struct shfi_fabric_qp {
	struct shfi_numbers *owner;
	__u32 slot;
	__u32 qpn;
	__u32 type;
	__u32 groups; /* that it is attached to */
};

/* One SHFI_METHOD_CONTROL. */
struct shfi_call {
	__u32 pid, uid;
	bool may_administer;
	struct shfi_control request;
	struct shfi_process_watch *watch; /* if the back end prepares one */

	/* The rest starts zeroed, and is the answer. */
	union shfi_control_resp resp;
	size_t resp_size;
	/* The back end hands over those that are set, and puts them. */
	struct shfi_file *memory, *doorbell;
	__u32 port_events; /* a bit for each that it is to raise, on the request's port */
};

/* context.c */

void shfi_fabric_init(struct shfi_fabric *fabric, bool embedded);
void shfi_fabric_destroy(struct shfi_fabric *fabric);

int shfi_fabric_open_context(struct shfi_fabric_device *device,
			     struct shfi_fabric_context *context,
			     const struct shfi_get_context *request, __u32 uid);
/* After its keys and QPs have been freed. */
void shfi_fabric_close_context(struct shfi_fabric_context *context);

int shfi_fabric_charge(struct shfi_fabric_context *context,
		       enum shfi_resource resource);
void shfi_fabric_uncharge(struct shfi_fabric_context *context,
			  enum shfi_resource resource);

/* For an MR or an MW. */
int shfi_fabric_alloc_key(struct shfi_fabric_context *context,
			  enum shfi_resource resource, __u32 *key);
void shfi_fabric_free_key(struct shfi_fabric_context *context,
			  enum shfi_resource resource, __u32 key);

/* device.c */

/* The GUID follows from @host_name and @index, and so is the same after a restart. It has no ports yet. */
void shfi_device_init_infiniband(struct shfi_fabric_device *device,
				 struct shfi_fabric *fabric,
				 const char *host_name, __u32 index);
/* The first GID, until the device is given another. It follows from the GUID. */
void shfi_device_default_gid(const struct shfi_fabric_device *device,
			     __u8 gid[16]);
void shfi_device_gid(const struct shfi_fabric_device *device, __u32 port,
		     int index, __u8 gid[16]);
/* Returns its index. */
int shfi_device_find_gid(const struct shfi_fabric_device *device,
			 const __u8 gid[16]);
int shfi_device_find_path(struct shfi_fabric_device *device,
			  struct shfi_call *call);
void shfi_fabric_tell_all(struct shfi_fabric *fabric);
/* Brings what the endpoint knows of its network or subnet up to date. */
void shfi_device_tell(const struct shfi_fabric_endpoint *endpoint, bool gone);

/* Has the providers fail all of its QPs. The second says whether they have. */
void shfi_device_stop(struct shfi_fabric_device *device);
bool shfi_device_has_stopped(const struct shfi_fabric_device *device);

/* These are for RoCE alone. */
void shfi_device_init_roce(struct shfi_fabric_device *device,
			   struct shfi_fabric *fabric, __u32 ifindex,
			   const __u8 mac[6]);
/* Takes note of how its interface is. Returns true if the port's state changed. */
bool shfi_device_follow(struct shfi_fabric_device *device, const char *name,
			__u32 link_mtu, bool up);
int shfi_device_add_address(struct shfi_fabric_device *device, __u32 gid_index,
			    const __u8 gid[16], __u32 ifindex);
void shfi_device_remove_address(struct shfi_fabric_device *device,
				__u32 gid_index);
struct shfi_ip_address *
shfi_device_address(const struct shfi_fabric_device *device, __u32 gid_index);
/* A link-local address does not count: any interface that is up has one. */
bool shfi_device_is_addressed(const struct shfi_fabric_device *device);
/* The device with an address, or NULL. An @ifindex of zero is any interface. */
struct shfi_fabric_device *shfi_device_at(const struct shfi_fabric *fabric,
					  const __u8 gid[16], __u32 ifindex);
/* The one at a route's end. Of several with that address, the one on its interface. */
static inline struct shfi_fabric_device *
shfi_device_for(const struct shfi_fabric *fabric,
		const struct shfi_ip_route *route)
{
	return shfi_device_at(fabric, route->destination, route->ifindex) ?:
		       shfi_device_at(fabric, route->destination, 0);
}

/* Its QPs fail. Its contexts have yet to be closed. */
void shfi_device_remove(struct shfi_fabric_device *device);

/* port.c, for InfiniBand alone. */

/* Until it has @count. */
void shfi_device_add_ports(struct shfi_fabric_device *device, __u32 count);
int shfi_device_change_port(struct shfi_fabric_device *device,
			    struct shfi_call *call);

/* control.c */
int shfi_fabric_control(struct shfi_fabric_context *context,
			struct shfi_call *call);
bool shfi_fabric_may_raise(__u32 method, __u32 type);

/* numbers.c */
int shfi_numbers_add(struct shfi_numbers *numbers, __u32 type,
		     struct shfi_fabric_qp *qp);
void shfi_numbers_destroy(struct shfi_numbers *numbers);

/* The open endpoint that owns a number, or NULL. */
struct shfi_fabric_endpoint *shfi_fabric_owner(struct shfi_fabric *fabric,
					       __u32 qpn);

/* xrc.c. A domain is for the user who made it. */
int shfi_fabric_open_xrcd(struct shfi_fabric *fabric,
			  struct shfi_fabric_xrcd *xrcd, __u32 uid);
void shfi_fabric_close_xrcd(struct shfi_fabric_xrcd *xrcd);
int shfi_fabric_map_xrcd(struct shfi_fabric_xrcd *xrcd, struct shfi_call *call);
int shfi_fabric_add_target(struct shfi_fabric_xrcd *xrcd, __u32 uid,
			   struct shfi_fabric_qp *qp);
void shfi_fabric_remove_target(struct shfi_fabric_qp *qp);

/* multicast.c */
int shfi_fabric_attach(struct shfi_fabric_qp *qp, const __u8 gid[16],
		       __u16 lid);
int shfi_fabric_detach(struct shfi_fabric_qp *qp, const __u8 gid[16],
		       __u16 lid);
void shfi_fabric_detach_all(struct shfi_fabric_qp *qp);
int shfi_fabric_list_members(struct shfi_fabric *fabric,
			     struct shfi_call *call);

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
int shfi_fabric_check_source(struct shfi_fabric_endpoint *endpoint,
			     struct shfi_call *call);
void shfi_fabric_drop_links(struct shfi_fabric_endpoint *endpoint);

/* report.c */
/* For an endpoint that is closing. */
void shfi_fabric_keep_counters(const struct shfi_fabric_endpoint *endpoint);
void shfi_port_counters(struct shfi_fabric_device *device, __u32 number,
			struct shfi_counters *counters);
/* Quicker, where only these are wanted. */
void shfi_port_violations(struct shfi_fabric_device *device, __u32 number,
			  __u32 *pkey, __u32 *qkey);
int shfi_fabric_report_port(struct shfi_fabric_device *device,
			    struct shfi_call *call);
int shfi_fabric_want_depths(struct shfi_fabric *fabric, struct shfi_call *call);
void shfi_fabric_qp_status(const struct shfi_fabric_qp *qp,
			   struct shfi_qp_status *status);
int shfi_fabric_report_device(struct shfi_fabric_device *device,
			      struct shfi_call *call);
int shfi_fabric_report_endpoint(struct shfi_fabric_device *device,
				struct shfi_call *call);
int shfi_fabric_report_qps(struct shfi_fabric *fabric, struct shfi_call *call);

#endif
