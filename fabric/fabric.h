/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The bookkeeping of a back end: QP numbers, keys, endpoints and links. An endpoint is one context
 * in one process, and a link is the shared memory and doorbell between two endpoints.
 *
 * The module and the service both compile this code in, and serialise their calls to it. Errors are
 * negative errnos.
 */
#ifndef SHFI_FABRIC_FABRIC_H
#define SHFI_FABRIC_FABRIC_H

#include "attributes.h"
#include "quota.h"
#include "table.h"

/* A set of devices whose endpoints can reach one another through shared-memory rings. */
struct shfi_fabric {
	/* May be NULL. Tells whether a process still has a block that an earlier service gave it. */
	bool (*is_block_reserved)(__u32 block);
	bool embedded;
	struct shfi_table endpoints;
	/* Maps each block of QP numbers to the struct shfi_numbers that owns it. */
	struct shfi_table blocks;
	struct shfi_table groups;
	__u32 group_changes;
	__u64 last_link;
	struct shfi_fabric_udp *udp; /* NULL unless the devices are RoCE */

	/* See subnet/management.h. */
	struct shfi_subnet *subnet;
	const struct shfi_host_ops *host; /* or NULL */
	/* InfiniBand's devices: one or NULL for each node, and all in a list. */
	struct shfi_fabric_device **devices, *first_device;
	struct shfi_manager *manager;
	__u32 other_managers; /* how many ports have SHFI_PORT_IS_SM */
	bool owes_traps;
	__u64 assigned_groups;
	__u64 accounting_time, next_accounting;
};

/* A multicast group that has QPs attached. */
struct shfi_fabric_group {
	__u32 index;
	__u8 gid[16];
	__u16 lid;
	struct shfi_members_resp members;
};

struct shfi_fabric_device {
	struct shfi_fabric *fabric;
	struct shfi_fabric_device *next;
	__be64 guid, system_guid;
	__u32 ifindex; /* zero for InfiniBand */
	char netdev[16];
	__u8 mtu; /* as in enum ibv_mtu */
	__u8 ports;
	__u16 first_port; /* the index of port 1 in the subnet */
	bool active; /* whether its netdev is up, if it has one */
	bool gone;
	/* For each port: the counters of closed endpoints, of direct placement by peers, and of RoCE's QP1. */
	struct shfi_counters past[SHFI_MAX_PORTS];
	/* What its standard counters stood at when they were last cleared. */
	__u64 cleared[SHFI_MAX_PORTS][SHFI_PORT_COUNTERS];
	/* The port as the back end was last told of it. */
	struct shfi_subnet_port shown[SHFI_MAX_PORTS];
};

static inline bool shfi_device_has_port(const struct shfi_fabric_device *device,
					__u32 number)
{
	return number && number <= device->ports;
}

static inline struct shfi_subnet_port *
shfi_port_of(const struct shfi_fabric_device *device, __u32 number)
{
	return &device->fabric->subnet->ports[device->first_port + number - 1];
}

static inline bool shfi_port_is_active(const struct shfi_fabric_device *device,
				       __u32 number)
{
	return device->active &&
	       shfi_port_of(device, number)->state == SHFI_PORT_ACTIVE;
}

static inline const char *
shfi_device_description(const struct shfi_fabric_device *device)
{
	return shfi_node_of(device->fabric->subnet, device->first_port)
		->description;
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
	SHFI_EVENT_SM_CHANGE = 13,
	SHFI_EVENT_SRQ_LIMIT_REACHED = 15,
	SHFI_EVENT_QP_LAST_WQE_REACHED = 16,
	SHFI_EVENT_CLIENT_REREGISTER = 17,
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
	__u32 uid; /* the user who is charged for the context's objects */
	bool is_kernel; /* it is softhfi_kverbs', and of no process */
	__u32 key_salt;
	__u64 identity;
	struct shfi_table keys;
	__u32 used[SHFI_RESOURCES];
};

/* The QP numbers of an endpoint or of an XRC domain. */
struct shfi_numbers {
	struct shfi_fabric *fabric;
	struct shfi_fabric_endpoint *endpoint; /* NULL for an XRC domain */
	__u32 uid; /* the user who is charged for the numbers */
	struct shfi_file *memory; /* where the QPs' states are published */
	struct shfi_table qps;
	__u32 rotation; /* rotates the numbers within each block */
	/*
	 * For each run of SHFI_QPN_BLOCK_SIZE slots in @qps, its block of numbers, once assigned.
	 */
	__u32 blocks[SHFI_QP_SLOTS / SHFI_QPN_BLOCK_SIZE];
};

/* An endpoint's @qps. */
#define SHFI_QP_TABLE                                  \
	SHFI_TABLE(SHFI_QPN_BLOCK_SIZE, SHFI_QP_SLOTS, \
		   SHFI_MAX_QP + SHFI_MAX_SRQ)

struct shfi_fabric_xrcd {
	struct shfi_numbers numbers;
};

/* One context in one process. After it is closed, the structure stays until its last QP is gone. */
struct shfi_fabric_endpoint {
	struct shfi_fabric_context *context;
	__u32 id; /* zero once the endpoint is closed */
	__u32 pid, uid;
	/* Its index in the fabric's rx_sockets, or zero if it has no receive socket. */
	__u32 rx_slot;
	struct shfi_file *notice;
	struct shfi_process_watch *watch;
	struct shfi_table links;
	/* How many links it has had, saturating at the number that it has lanes for. */
	__u32 links_ever;
	struct shfi_numbers numbers;
};

/* The values of the kernel and libibverbs, plus SHFI_QPT_SRQ: an XRC SRQ has a QP number too. */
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
	__u32 groups; /* how many multicast groups the QP is attached to */
};

/* The request and the response of one SHFI_METHOD_CONTROL command. */
struct shfi_call {
	__u32 pid, uid;
	bool may_administer;
	struct shfi_control request;
	struct shfi_process_watch *watch; /* if the back end prepares one */

	/* The remaining fields start zeroed, and are the response. */
	union shfi_control_resp resp;
	size_t resp_size;
	/*
	 * The back end passes whichever of these are set to the caller, and drops the references.
	 * @doorbell also carries any other descriptor: a UDP socket or a CM tap.
	 */
	struct shfi_file *memory, *doorbell;
	bool rings_kernel; /* @doorbell does */
};

/* context.c */

void shfi_fabric_init(struct shfi_fabric *fabric, bool embedded);
void shfi_fabric_destroy(struct shfi_fabric *fabric);

int shfi_fabric_open_context(struct shfi_fabric_device *device,
			     struct shfi_fabric_context *context,
			     const struct shfi_get_context *request, __u32 uid);
/* Call after the context's keys and QPs have been freed. */
void shfi_fabric_close_context(struct shfi_fabric_context *context);

/* resources.c. It needs no fabric, so the embedded back end runs it in each process. */

void shfi_context_init(struct shfi_fabric_context *context, __u32 uid);

int shfi_fabric_charge(struct shfi_fabric_context *context,
		       enum shfi_resource resource);
void shfi_fabric_uncharge(struct shfi_fabric_context *context,
			  enum shfi_resource resource);

/* For an MR or an MW. */
int shfi_fabric_alloc_key(struct shfi_fabric_context *context,
			  enum shfi_resource resource, __u32 *key);
void shfi_fabric_free_key(struct shfi_fabric_context *context,
			  enum shfi_resource resource, __u32 key);

bool shfi_fabric_may_raise(__u32 method, __u32 type);

/* device.c */

/* Makes the adapter that is node @index of the subnet a device, for as long as the subnet lasts. */
void shfi_device_init_infiniband(struct shfi_fabric_device *device,
				 struct shfi_fabric *fabric, __u32 index);
/* Gives the device the ports that its node has got since. */
void shfi_device_follow_node(struct shfi_fabric_device *device);
void shfi_device_gid(const struct shfi_fabric_device *device, __u32 port,
		     int index, __u8 gid[16]);
/* Returns the index of @gid in a RoCE device's table, or a negative number. */
int shfi_device_find_gid(const struct shfi_fabric_device *device,
			 const __u8 gid[16]);
int shfi_device_find_path(struct shfi_fabric_device *device,
			  struct shfi_call *call);
void shfi_fabric_tell_all(struct shfi_fabric *fabric);
/* Publishes the device's MTU and addresses in the endpoint's shared memory. */
void shfi_device_tell(const struct shfi_fabric_endpoint *endpoint, bool gone);

/* Asks the providers to fail all QPs of the device, and tells whether they have done so. */
void shfi_device_stop(struct shfi_fabric_device *device);
bool shfi_device_has_stopped(const struct shfi_fabric_device *device);

/* These are for RoCE alone. */
void shfi_device_init_roce(struct shfi_fabric_device *device,
			   struct shfi_fabric *fabric, __u32 ifindex,
			   const __u8 mac[6]);
/* The link-local address that the device's GUID gives. */
void shfi_device_default_gid(const struct shfi_fabric_device *device,
			     __u8 gid[16]);
/* Records the name, MTU and state of the netdev. Returns true if the port's state changed. */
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
/* The device that has the address @gid, or NULL. An @ifindex of zero matches any interface. */
struct shfi_fabric_device *shfi_device_at(const struct shfi_fabric *fabric,
					  const __u8 gid[16], __u32 ifindex);
/*
 * The device at a route's destination. If several have that address, the route's interface decides.
 */
static inline struct shfi_fabric_device *
shfi_device_for(const struct shfi_fabric *fabric,
		const struct shfi_ip_route *route)
{
	return shfi_device_at(fabric, route->destination, route->ifindex) ?:
		       shfi_device_at(fabric, route->destination, 0);
}

/* Fails the device's QPs. Its contexts still have to be closed afterwards. */
void shfi_device_remove(struct shfi_fabric_device *device);

/* port.c */

/* Adds ports to an adapter of the subnet that has no topology file, until it has @count. */
void shfi_device_add_ports(struct shfi_fabric_device *device, __u32 count);
int shfi_fabric_report_port(struct shfi_fabric_device *device,
			    struct shfi_call *call);
int shfi_device_change_port(struct shfi_fabric_device *device,
			    struct shfi_call *call);

/* control.c */
int shfi_fabric_control(struct shfi_fabric_context *context,
			struct shfi_call *call);

/* numbers.c */
int shfi_numbers_add(struct shfi_numbers *numbers, __u32 type,
		     struct shfi_fabric_qp *qp);
void shfi_numbers_destroy(struct shfi_numbers *numbers);
/* For a QP of an endpoint, whose @numbers are NULL if it does not exist. The QP is charged to @context. */
int shfi_numbers_add_charged(struct shfi_fabric_context *context,
			     struct shfi_numbers *numbers, __u32 type,
			     struct shfi_fabric_qp *qp);
void shfi_numbers_remove_charged(struct shfi_fabric_context *context,
				 struct shfi_fabric_qp *qp);

/* blocks.c. The embedded back end's processes have their own first two, which ask the service. */

/* @block is an element of numbers->blocks. */
int shfi_block_take(struct shfi_numbers *numbers, __u32 *block);
void shfi_block_give_back(struct shfi_numbers *numbers, __u32 *block);
/* Takes block @number again, which an earlier service had given out. It is not yet steered. */
int shfi_block_restore(struct shfi_numbers *numbers, __u32 *block,
		       __u32 number);

/* The open endpoint that owns a number, or NULL. */
struct shfi_fabric_endpoint *shfi_fabric_owner(struct shfi_fabric *fabric,
					       __u32 qpn);

/* xrc.c. Only the user who created an XRC domain may use it. */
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

/* Returns endpoint @id, or NULL unless that is open and belongs to @context. */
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
/*
 * Records again that @endpoint has accepted @offer from an earlier service. @peer is the other
 * end, or NULL if that has not come back.
 */
int shfi_fabric_restore_link(struct shfi_fabric_endpoint *endpoint,
			     const struct shfi_accept_link_resp *offer,
			     struct shfi_fabric_endpoint *peer);

/* report.c */

/* The last slot of the endpoint's counted paths. They begin at 1. */
__u32 shfi_counted_paths(const struct shfi_fabric_endpoint *endpoint);
/* Returns false unless the slot holds a path from a port of the endpoint's device. */
bool shfi_read_counted_path(const struct shfi_fabric_endpoint *endpoint,
			    __u32 slot, struct shfi_path_counters *path);
/* Adds the counters of an endpoint that is closing to the totals of its ports. */
void shfi_fabric_keep_counters(const struct shfi_fabric_endpoint *endpoint);
void shfi_port_counters(struct shfi_fabric_device *device, __u32 number,
			struct shfi_counters *counters);
/* Quicker than shfi_port_counters(), when only the P_Key and Q_Key violations are wanted. */
void shfi_port_violations(struct shfi_fabric_device *device, __u32 number,
			  __u32 *pkey, __u32 *qkey);
int shfi_fabric_want_depths(struct shfi_fabric *fabric, struct shfi_call *call);
void shfi_fabric_qp_status(const struct shfi_fabric_qp *qp,
			   struct shfi_qp_status *status);
int shfi_fabric_report_device(struct shfi_fabric_device *device,
			      struct shfi_call *call);
int shfi_fabric_report_endpoint(struct shfi_fabric_device *device,
				struct shfi_call *call);
int shfi_fabric_report_qps(struct shfi_fabric *fabric, struct shfi_call *call);

#endif
