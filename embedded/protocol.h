/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The protocol between a process and the service. The process keeps the record of all that it
 * holds, so that it can restore that to a new service.
 *
 * A process that has looked for RDMA devices has a connection, which keeps the service running.
 * Its children inherit that, so each request on it brings its own socket for the answer. A process
 * that has a device node open is a member. It also has a command socket, for its requests and for
 * the service's notices, and it is offered links on its connection. The offers go apart because
 * they must stay in their socket while the process has no descriptor free.
 */
#ifndef SHFI_EMBEDDED_PROTOCOL_H
#define SHFI_EMBEDDED_PROTOCOL_H

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/types.h>

#include "../fabric/subnet/mad.h"
#include "cm_protocol.h"
#include "uverbs.h"
#include "view.h"
#include <common/spawn.h>

/*
 * A fabric's directory has one service for InfiniBand, and one for the RoCE devices of each network
 * namespace. Each service has a socket and a file tree, both named after it. The tree has a sys and
 * a dev directory for each view that a program has chosen.
 */
#define SHFI_INFINIBAND_SERVICE "softhfi"
#define SHFI_SOCKET_SUFFIX ".sock"
#define SHFI_TREE_SUFFIX ".tree"

/* Marks a directory that softhfi made, and removes when the service leaves. */
#define SHFI_TEMPORARY_MODE 01700

/* A device's index is appended to the name of its node, and added to the minor number. */
#define SHFI_NODE_STEM "uverbs"
#define SHFI_NODE_MAJOR 231
#define SHFI_NODE_MINOR 192
#define SHFI_UMAD_STEM "umad"
#define SHFI_ISSM_STEM "issm"
#define SHFI_ISSM_MINOR 64
#define SHFI_CM_NODE_NAME "rdma_cm"
#define SHFI_CM_NODE_MAJOR 10
#define SHFI_CM_NODE_MINOR 121
/* The same goes for the device's parent in /sys/devices/platform. */
#define SHFI_PARENT_STEM "softhfi-embedded."

/* The service starts with these descriptors. */
#define SHFI_LISTENER_FD SHFI_FIRST_SPAWNED_FD
#define SHFI_DIRECTORY_FD (SHFI_FIRST_SPAWNED_FD + 1)

/* Its arguments are the directory and its name, and then this if it is to stay with no users. */
#define SHFI_STAY_OPTION "--stay"

/* Its exit statuses for a socket that has been removed, and for one that is now another service's. */
#define SHFI_EXIT_CLEANED 3
#define SHFI_EXIT_REPLACED 4

/* The service sends this first. It begins alike in every version. */
struct shfi_greeting {
	/* Or zero if the service refuses the connection for lack of descriptors. */
	uint32_t abi_version;
	uint32_t stays; /* as "softhfi serve" has started it */
};

/* RoCE's settings. Each member has a copy, from which a new service takes them. */
struct shfi_fabric_settings {
	struct shfi_ip_address addresses[SHFI_MAX_ADDRESSES];
};

/* A MAD agent. Its id is the upper half of its requests' transaction ids, and is the member's choice. */
struct shfi_agent_request {
	uint64_t methods[2]; /* of the requests that it takes */
	uint32_t id;
	uint32_t oui;
	uint16_t port; /* its index in the subnet */
	uint8_t class, class_version;
	uint32_t reserved;
};

/* The id of the service's own agent, which is above all others. */
#define SHFI_SERVICE_AGENT UINT32_MAX
#define SHFI_MAX_AGENTS 4096 /* of one member */

static inline uint32_t shfi_agent_of(const struct shfi_mad_header *response)
{
	return shfi_get_be(response->transaction, 4);
}

/* Whether they are of one transaction. */
static inline bool shfi_mads_match(const struct shfi_mad_header *a,
				   const struct shfi_mad_header *b)
{
	return a->class == b->class &&
	       !memcmp(a->transaction, b->transaction, sizeof(a->transaction));
}

/* An RMPP message that is longer than @data comes with a file that has all of it. */
struct shfi_mad_message {
	struct shfi_mad_address address;
	uint32_t agent; /* that is to receive it */
	uint32_t size;
	_Alignas(8) uint8_t data[SHFI_MAD_SIZE];
};

/* A message on a member's connection, with the link's memory and then its doorbell, if any. */
struct shfi_link_offer {
	struct shfi_accept_link_resp resp;
	uint32_t endpoint;
	uint32_t peer_member, peer_endpoint;
	uint32_t reserved;
};

/* Each comment names the part of the request that is used, and the descriptors that go with it. */
enum shfi_service_op {
	/* On a connection. */

	/*
	 * @choice, and optionally a topology file. It is a connection's first request, unless that
	 * joins. ENODATA asks for the file, EBADMSG refuses it, and EBUSY means that the subnet is
	 * another than the choice needs.
	 */
	SHFI_DO_CHOOSE,
	SHFI_DO_WRITE_TREE,
	SHFI_DO_WRITE_COUNTERS, /* @pattern */
	SHFI_DO_NETLINK, /* @netlink. The answer brings a file of netlink messages. */
	SHFI_DO_FIND_LISTENER, /* the first whose place is at least @place */
	SHFI_DO_ADD_CONNECTION, /* the socket becomes a connection, and gets a greeting */
	/*
	 * A struct shfi_join_request; the socket becomes the command socket. A member that comes
	 * back adds its subnet, or its RoCE vault. The answer brings the ledger, the subnet, and the vault.
	 */
	SHFI_DO_JOIN,

	/* On either socket. */

	SHFI_DO_CONTROL, /* @control */

	/* On a command socket. Up to SHFI_DO_END_RESTORING, they may restore. */

	SHFI_DO_OPEN_CONTEXT, /* @device */
	SHFI_DO_OPEN_ENDPOINT, /* the answer brings its memory; to restore, that and @rx_slot */
	SHFI_DO_TAKE_BLOCK, /* @block */
	SHFI_DO_ATTACH, /* @attachment */
	SHFI_DO_LEASE, /* @lease */
	/* @domain, and its file if any. The answer brings its memory; to restore, that goes last. */
	SHFI_DO_OPEN_DOMAIN,
	SHFI_DO_OPEN_TARGET, /* @target */
	SHFI_DO_CAPTURE, /* a connection to softhfi-capture */
	SHFI_DO_RESTORE_LINK, /* @link */
	SHFI_DO_RESTORE_CM_ID, /* @cm_id */
	SHFI_DO_REGISTER_AGENT, /* @agent */
	SHFI_DO_CLAIM_PORT, /* @port of the subnet, for a subnet manager */
	SHFI_DO_END_RESTORING,
	SHFI_DO_CLOSE_CONTEXT,
	SHFI_DO_QUERY_PORT, /* @port */
	SHFI_DO_DETACH, /* @attachment */
	SHFI_DO_CLOSE_XRC, /* a handle to a domain, or to a target */
	SHFI_DO_RAISE_ON_TARGET, /* @event, with the handle of a domain */
	SHFI_DO_CM, /* @cm, for the id @handle */
	SHFI_DO_UNREGISTER_AGENT, /* @agent */
	SHFI_DO_RELEASE_PORT, /* @port */
	SHFI_DO_SEND_MAD, /* @mad */
	SHFI_DO_ADD_TRAY, /* @handle, its memory, and the driver's end of its node */
	SHFI_DO_SERVE_TRAY, /* @handle. A tray that has been closed ends with this. */
	SHFI_SERVICE_OPS
};

struct shfi_service_request {
	uint16_t op;
	/* It restores what an earlier service gave, and so does not wait for other members to come back. */
	uint8_t restores;
	uint8_t wants_no_answer;
	/* The member chooses these numbers, so they stay the same from one service to the next. */
	uint32_t context, endpoint, handle;
	union {
		struct shfi_choice choice;
		char pattern[48]; /* of the names of counters */
		struct {
			uint32_t size, port;
			uint8_t message[504];
		} netlink;
		uint64_t place;
		struct shfi_control control;
		struct {
			uint32_t index;
			uint32_t ifindex; /* to restore: that the RoCE device had */
		} device;
		uint32_t rx_slot, port;
		struct {
			uint32_t run, number;
		} block;
		struct {
			struct shfi_group group;
			uint32_t qpn;
		} attachment;
		struct {
			uint32_t quota, amount; /* in all */
		} lease;
		struct {
			uint64_t id; /* to restore */
			uint32_t oflags, has_file;
		} domain;
		struct {
			uint32_t domain; /* a handle */
			uint32_t qpn; /* zero to create one */
			uint32_t is_creator;
		} target;
		struct shfi_link_offer link;
		struct {
			struct shfi_cm_blob record;
			uint32_t unread; /* connect requests */
		} cm_id;
		struct shfi_event event;
		struct shfi_cm_request cm;
		struct shfi_agent_request agent;
		struct shfi_mad_message mad;
	};
};

/* @request has the choice, and in @handle the member's number if it had one. */
struct shfi_join_request {
	struct shfi_service_request request;
	struct shfi_fabric_settings settings;
};

/* Zeroes the padding too, which valgrind would otherwise report in the application. */
static inline void shfi_begin_request(struct shfi_service_request *request,
				      enum shfi_service_op op)
{
	memset(request, 0, sizeof(*request));
	request->op = op;
}

struct shfi_answer {
	int32_t error; /* an errno. ENFILE: the service has no descriptor left. */
	uint32_t fd_count;
	union {
		uint32_t number; /* of a block, a target QP or a CM id */
		struct {
			struct shfi_view view;
			uint32_t member; /* after joining */
		} chosen;
		uint64_t domain;
		struct {
			struct ib_uverbs_query_device_resp attributes;
			uint32_t ifindex;
		} device;
		struct ib_uverbs_query_port_resp port;
		union shfi_control_resp control;
		struct shfi_cm_listener listener;
	};
};

enum shfi_notice_kind {
	SHFI_NOTICE_ANSWER,
	SHFI_NOTICE_SETTINGS,
	SHFI_NOTICE_PORT_EVENT,
	SHFI_NOTICE_TARGET_EVENT,
	SHFI_NOTICE_RING, /* for endpoint @number: there are offers, or its memory has news */
	/* Member @number has ended, but another process may still hold its doorbells. */
	SHFI_NOTICE_MEMBER_GONE,
	SHFI_NOTICE_CM_ID,
	SHFI_NOTICE_CM_EVENT,
	SHFI_NOTICE_MAD,
};

/*
 * A message on the command socket is a row of these, each cut to @size bytes. What is in one
 * message arrives whole or not at all, however the service ends.
 */
struct shfi_notice {
	uint32_t kind, size;
	union {
		struct shfi_answer answer;
		struct shfi_fabric_settings settings;
		struct {
			uint64_t time; /* tells a parent and its child that they have heard of one event */
			uint32_t context, port, type;
		} port_event;
		struct {
			uint32_t handle, type;
		} target_event;
		uint32_t number;
		struct shfi_cm_snapshot cm_id;
		struct shfi_cm_notice cm_event;
		struct shfi_mad_message mad;
	};
};

#define SHFI_NOTICE_SIZE(member)                              \
	((offsetof(struct shfi_notice, member) +              \
	  sizeof(((struct shfi_notice *)NULL)->member) + 7) / \
	 8 * 8)
#define SHFI_MAX_NOTICES_SIZE 16384

#define SHFI_MAX_FDS 3

/* The ancillary data of a message on a Unix socket. */
struct shfi_envelope {
	unsigned int fd_count;
	int fds[SHFI_MAX_FDS];
	bool is_cut; /* descriptors were dropped, as none was free */
	struct ucred sender; /* on a socket with SO_PASSCRED */
};

/* These return what their system calls do, and retry after a signal. */
ssize_t shfi_send_message(int fd, const void *data, size_t size,
			  const struct shfi_envelope *envelope, int flags);
ssize_t shfi_receive_message(int fd, void *data, size_t size,
			     struct shfi_envelope *envelope, int flags);

void shfi_close_envelope(struct shfi_envelope *envelope);

static inline bool shfi_is_hang_up(int err)
{
	return err == EPIPE || err == ECONNRESET || err == ENOTCONN;
}

/* Zero or a negative errno, for an answer that came with @envelope. */
static inline int shfi_error_of(const struct shfi_answer *answer,
				const struct shfi_envelope *envelope)
{
	if (answer->error)
		return answer->error > 0 ? -answer->error : -EIO;
	return envelope->fd_count == answer->fd_count ? 0 : -EMFILE;
}

/*
 * A datagram socket that is connected to itself, and so is a queue that needs one descriptor.
 * Returns that, or a negative errno.
 */
int shfi_open_queue(void);

/* Returns a new file in memory, or a negative errno. */
int shfi_file_holding(const void *data, size_t size);

#endif
