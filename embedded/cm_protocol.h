/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The protocol for the rdma_cm node, between the preload and the service. The connection is
 * readable exactly while events wait: the service keeps one token message in it, and a client that
 * reads the token reports so in a request.
 */
#ifndef SHFI_EMBEDDED_CM_PROTOCOL_H
#define SHFI_EMBEDDED_CM_PROTOCOL_H

#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>
#include <stdbool.h>

#include "protocol.h"

#define SHFI_CM_NODE_NAME "rdma_cm"

/* Commands of our own, beside RDMA_USER_CM_CMD_*. */
enum {
	SHFI_CM_TOOK_TOKEN = 0x100, /* GET_EVENT implies this too */
	/* A cookie names this channel in a request on another channel. */
	SHFI_CM_ASK_COOKIE,
	/* The first listener whose handle is at least in.listen.id. */
	SHFI_CM_FIND_LISTENER,
	SHFI_CM_CAPTURE, /* brings a connection to softhfi-capture */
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
	bool source_is_local, destination_is_local;
	uint64_t cookie; /* of the channel to migrate to */
	int32_t option_value;
	union {
		struct rdma_ucm_create_id create_id;
		struct rdma_ucm_destroy_id destroy_id; /* or LEAVE_MCAST */
		struct rdma_ucm_bind bind;
		struct rdma_ucm_resolve_addr resolve_addr;
		struct rdma_ucm_resolve_route resolve_route;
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
	} in;
};

struct shfi_cm_qp_attr {
	int32_t error; /* an errno */
	struct ib_uverbs_qp_attr attr;
};

/*
 * The answers to every QUERY and INIT_QP_ATTR for an id. librdmacm asks for several after each step
 * of a connection, so every reply includes them, which saves those round trips.
 */
struct shfi_cm_description {
	uint32_t handle; /* zero if the command left no id to describe */
	struct rdma_ucm_query_addr_resp addresses, gids;
	struct {
		uint32_t count;
		uint32_t reserved;
		struct ib_path_rec_data data;
	} paths;
	/* For INIT, RTR and RTS, and then for any other state. */
	struct shfi_cm_qp_attr qp[4];
};

struct shfi_cm_reply {
	int32_t error; /* an errno */
	/* The events behind the token have been withdrawn. */
	bool token_is_stale;
	uint32_t size; /* of @out */
	union {
		uint32_t number; /* a lone handle or count */
		uint64_t cookie;
		struct {
			uint32_t handle;
			uint16_t port_space, port;
			union shfi_cm_address address;
		} listener;
		struct rdma_ucm_event_resp event;
		struct rdma_ucm_query_addr_resp
			query; /* the largest such answer */
	} out;
	struct shfi_cm_description description;
};

_Static_assert(sizeof(struct shfi_cm_request) > sizeof(struct shfi_request),
	       "the service tells the two kinds of request apart by their size");

#endif
