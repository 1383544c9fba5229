/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Connection management's part of the protocol. The service runs the ids' state machines. Each
 * process keeps its own event channels, and a snapshot of each id, which it gives to a new service.
 */
#ifndef SHFI_EMBEDDED_CM_PROTOCOL_H
#define SHFI_EMBEDDED_CM_PROTOCOL_H

#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>
#include <stdbool.h>

#define SHFI_CM_MAX_IDS (1 << 17)

/* Commands that the headers of older systems lack, and one of our own. */
enum {
	SHFI_CM_RESOLVE_IB_SERVICE = RDMA_USER_CM_CMD_JOIN_MCAST + 1,
	SHFI_CM_WRITE_EVENT,
	/* The application has read one of a listener's connect requests. */
	SHFI_CM_TOOK_REQUEST = 0x100,
};

/* The numbers of librdmacm's enum rdma_cm_event_type. */
enum shfi_cm_event_type {
	SHFI_CM_ADDR_RESOLVED = 0,
	SHFI_CM_ADDR_ERROR = 1,
	SHFI_CM_ROUTE_RESOLVED = 2,
	SHFI_CM_ROUTE_ERROR = 3,
	SHFI_CM_CONNECT_REQUEST = 4,
	SHFI_CM_CONNECT_RESPONSE = 5,
	SHFI_CM_UNREACHABLE = 7,
	SHFI_CM_REJECTED = 8,
	SHFI_CM_ESTABLISHED = 9,
	SHFI_CM_DISCONNECTED = 10,
	SHFI_CM_DEVICE_REMOVAL = 11,
	SHFI_CM_MULTICAST_JOIN = 12,
	SHFI_CM_MULTICAST_ERROR = 13,
	SHFI_CM_TIMEWAIT_EXIT = 15,
	SHFI_CM_ADDRINFO_ERROR = 17,
	SHFI_CM_USER = 18,
	SHFI_CM_INTERNAL = 19,
};

/* librdmacm's struct sockaddr_ib. */
struct shfi_sockaddr_ib {
	unsigned short family;
	__u8 pkey[2];
	__u8 flow_info[4];
	__u8 gid[16];
	__u8 service_id[8];
	__u8 service_id_mask[8];
	__u64 scope_id;
};

union shfi_cm_address {
	sa_family_t family;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
	struct shfi_sockaddr_ib ib;
};

/* An IPv6 address, or a GID, which has the same special values. */
static inline const struct in6_addr *
shfi_cm_long_host(const union shfi_cm_address *address)
{
	return address->family == AF_IB ? (const void *)address->ib.gid :
					  &address->ipv6.sin6_addr;
}

bool shfi_cm_is_wildcard(const union shfi_cm_address *address);
bool shfi_cm_is_loopback(const union shfi_cm_address *address);
bool shfi_cm_is_multicast(const union shfi_cm_address *address);
bool shfi_cm_same_host(const union shfi_cm_address *a,
		       const union shfi_cm_address *b);

struct shfi_cm_request {
	uint32_t command;
	/* Only the caller can work these out, as it may be in another network namespace. */
	uint8_t source_is_local, destination_is_local;
	int32_t option_value; /* or the handle for a multicast group that is joined or left */
	union {
		struct rdma_ucm_create_id create_id;
		struct rdma_ucm_destroy_id destroy_id; /* or LEAVE_MCAST */
		struct rdma_ucm_bind bind;
		struct rdma_ucm_resolve_addr resolve_addr;
		struct rdma_ucm_resolve_route
			resolve_route; /* or RESOLVE_IB_SERVICE */
		struct rdma_ucm_query query;
		struct rdma_ucm_connect connect;
		struct rdma_ucm_listen listen;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_reject reject;
		struct rdma_ucm_disconnect disconnect;
		struct rdma_ucm_init_qp_attr init_qp_attr;
		struct rdma_ucm_notify notify;
		struct rdma_ucm_join_mcast join_mcast;
		struct rdma_ucm_get_event get_event;
		struct rdma_ucm_set_option set_option;
		struct rdma_ucm_migrate_id migrate_id;
		struct {
			uint32_t id, reserved;
			uint32_t event, status;
			uint64_t argument;
		} write_event;
	} in;
};

struct shfi_cm_qp_attr {
	int32_t error; /* an errno */
	struct ib_uverbs_qp_attr attr;
};

/* The answers to every QUERY and INIT_QP_ATTR for an id, which so need no round trip. */
struct shfi_cm_description {
	struct rdma_ucm_query_addr_resp addresses, gids;
	struct {
		uint32_t count;
		uint32_t reserved;
		struct ib_path_rec_data data;
	} paths;
	/* For INIT, RTR and RTS, and then for any other state. */
	struct shfi_cm_qp_attr qp[4];
};

/* Holds the service's struct shfi_cm_record. */
struct shfi_cm_blob {
	uint64_t words[96];
};

struct shfi_cm_snapshot {
	uint32_t handle;
	uint8_t is_new; /* this is its first */
	uint8_t is_listening;
	uint16_t port; /* that it holds, or zero */
	struct shfi_cm_blob record;
	struct shfi_cm_description description;
};

/* An event. It follows the snapshot of the id that it is about. The member fills in resp.uid. */
struct shfi_cm_notice {
	uint32_t owner; /* the handle of the id that has the event; of a connect request, the listener */
	struct rdma_ucm_event_resp resp;
};

struct shfi_cm_listener {
	uint64_t place;
	uint16_t port_space, port;
	union shfi_cm_address address;
};

#endif
