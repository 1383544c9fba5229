/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The protocol between the preload and the service. A connection stands for an open device node,
 * and so is shared by dup() and fork(). That is why each request brings its own socket for the
 * reply.
 */
#ifndef SHFI_EMBEDDED_PROTOCOL_H
#define SHFI_EMBEDDED_PROTOCOL_H

#include <rdma/ib_user_verbs.h>
#include <rdma/softhfi-abi.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>

#include <common/spawn.h>

/*
 * A fabric's directory has one service for InfiniBand, and one for the RoCE devices of each network
 * namespace. Each service has a socket and a file tree, both named after it. The tree has a sys and
 * a dev directory for each view that a program has chosen. A view is the set of devices that the
 * program sees: one netdev's, or a number of InfiniBand devices and ports.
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

/* The service starts with these descriptors. */
#define SHFI_LISTENER_FD SHFI_FIRST_SPAWNED_FD
#define SHFI_DIRECTORY_FD (SHFI_FIRST_SPAWNED_FD + 1)

/* The service sends this first, once its tree exists. The layout is the same in every version. */
struct shfi_greeting {
	/* Or zero if the service refuses the connection for lack of descriptors. */
	uint32_t abi_version;
};

/* A connection's first request, which chooses its view. The reply is an errno, as an int32_t. */
struct shfi_choice {
	char netdev[24]; /* empty for InfiniBand */
	/* If both are zero, no device or port is added, and the program sees all that exist. */
	uint8_t devices, ports;
	uint8_t device; /* which device the connection is to */
	/*
	 * If not empty, a pattern of counter files to refresh. Such a request may come at any time.
	 */
	char counters[45];
};

#define SHFI_VIEW_NAME_SIZE 24

/* Gives the name of the view's directory in the tree. */
void shfi_name_view(const struct shfi_choice *choice,
		    char name[SHFI_VIEW_NAME_SIZE]);

/* One uverbs ioctl. */
struct shfi_request {
	uint16_t object;
	uint16_t method;
	uint32_t selector; /* the standard command, or an event's handle */
	union {
		/* How each of the simplest commands begins. */
		uint32_t handle;
		struct {
			__aligned_u64 response;
			uint32_t handle;
		} answered;
		struct ib_uverbs_query_port query_port;
		struct ib_uverbs_reg_mr reg_mr;
		struct ib_uverbs_rereg_mr rereg_mr;
		struct ib_uverbs_create_cq create_cq;
		struct ib_uverbs_resize_cq resize_cq;
		struct ib_uverbs_create_qp create_qp;
		struct ib_uverbs_open_qp open_qp;
		struct ib_uverbs_attach_mcast mcast;
		struct ib_uverbs_create_xsrq create_xsrq;
		struct ib_uverbs_open_xrcd open_xrcd;
	} in;
	union {
		struct shfi_get_context get_context;
		struct shfi_destroy_cq destroy_cq;
		struct shfi_create_qp create_qp;
		struct shfi_control control;
		struct shfi_event event;
	} driver_in;
};

_Static_assert(sizeof(struct shfi_request) > sizeof(struct shfi_choice),
	       "the service tells the kinds of request apart by their size");

#define SHFI_MAX_FDS 2

struct shfi_reply {
	int32_t error; /* an errno */
	/* Where in this structure the number of each descriptor belongs. */
	uint32_t fd_count;
	uint32_t fd_offsets[SHFI_MAX_FDS];
	union {
		struct ib_uverbs_query_device_resp query_device;
		struct ib_uverbs_query_port_resp query_port;
		uint32_t number; /* a lone handle, descriptor or count */
		struct ib_uverbs_reg_mr_resp reg_mr;
		struct ib_uverbs_rereg_mr_resp rereg_mr;
		struct ib_uverbs_alloc_mw_resp alloc_mw;
		struct ib_uverbs_create_cq_resp create_cq;
		struct ib_uverbs_destroy_cq_resp destroy_cq;
		struct ib_uverbs_create_qp_resp create_qp;
		struct ib_uverbs_create_srq_resp create_srq;
	} out;
	union {
		struct shfi_create_cq_resp create_cq;
		struct shfi_create_qp_resp create_qp;
		uint32_t key;
		union shfi_control_resp control;
	} driver_out;
};

/* The ancillary data of a message on a Unix socket. */
struct shfi_envelope {
	unsigned int fd_count;
	int fds[SHFI_MAX_FDS];
	struct ucred sender; /* on a socket with SO_PASSCRED */
};

/* These return what their system calls do, and retry after a signal. */
ssize_t shfi_send_message(int fd, const void *data, size_t size,
			  const struct shfi_envelope *envelope, int flags);
ssize_t shfi_receive_message(int fd, void *data, size_t size,
			     struct shfi_envelope *envelope, int flags);

void shfi_close_envelope(struct shfi_envelope *envelope);

/* Wakes every waiter on a completion channel, and makes each later read return zero. */
void shfi_end_comp_channel(int fd);

#endif
