/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The service's clients: the preload, and the softhfi command. */
#ifndef SHFI_EMBEDDED_CLIENT_CLIENT_H
#define SHFI_EMBEDDED_CLIENT_CLIENT_H

#include <limits.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdbool.h>

#include "../protocol.h"

#define SHFI_FABRIC_VARIABLE "SOFTHFI_FABRIC"
#define SHFI_NETDEV_VARIABLE "SOFTHFI_NETDEV"
#define SHFI_DEVICES_VARIABLE "SOFTHFI_DEVICES"
#define SHFI_PORTS_VARIABLE "SOFTHFI_PORTS"
#define SHFI_TOPOLOGY_VARIABLE "SOFTHFI_TOPOLOGY"
#define SHFI_NODE_VARIABLE "SOFTHFI_NODE"
#define SHFI_MANAGER_VARIABLE "SOFTHFI_MANAGER"

/* In the same directory as the preload. */
#define SHFI_SERVICE_NAME "softhfi-service"

#define SHFI_SERVICE_NAME_SIZE 32

struct shfi_fabric_path {
	char directory[PATH_MAX];
	bool is_default; /* in a place where anyone could have made it */
	char service[SHFI_SERVICE_NAME_SIZE];
	struct shfi_choice choice;
	char topology[PATH_MAX]; /* a file, or empty */
	/* A subnet that is running must be that file's. Otherwise the file is read only if none is. */
	bool compares_topology;
	struct shfi_view view; /* what the service has made of the choice */
};

/* directory.c */

/* @chosen is a directory, or NULL or empty for the user's own. */
void shfi_choose_fabric(struct shfi_fabric_path *fabric, const char *chosen);

/* Turns from InfiniBand to RoCE on an interface, unless @netdev is NULL or empty. */
void shfi_choose_netdev(struct shfi_fabric_path *fabric, const char *netdev);
/*
 * Each argument is a number, or NULL or empty for 1. A bad one makes connecting fail with EINVAL.
 */
void shfi_choose_shape(struct shfi_fabric_path *fabric, const char *devices,
		       const char *ports);
/* Each argument may be NULL or empty. A bad @manager makes connecting fail with EINVAL. */
void shfi_choose_subnet(struct shfi_fabric_path *fabric, const char *topology,
			const char *node, const char *manager);

/* False if the caller has left the network namespace of the RoCE service that it chose. */
bool shfi_is_in_network_of(const struct shfi_fabric_path *fabric);

/* Returns a descriptor, or a negative errno. EPERM: others could tamper. */
int shfi_open_fabric(const struct shfi_fabric_path *fabric, bool create);

/* Why the fabric cannot be used, given an error from this header. */
const char *shfi_fabric_problem(const struct shfi_fabric_path *fabric, int err);
const char *shfi_fabric_remedy(const struct shfi_fabric_path *fabric, int err);

/* Prints both the problem and the remedy. */
void shfi_explain_fabric(const struct shfi_fabric_path *fabric, int err);

/* sockets.c */

#define SHFI_MAX_UMAD_NODES (SHFI_MAX_DEVICES * SHFI_MAX_PORTS)

/*
 * Our sockets have abstract names, by which any holder can recognise them. One that stands for an
 * open uverbs node has the index of its device as its role.
 */
enum shfi_role_of_socket {
	SHFI_CM_NODE = SHFI_MAX_DEVICES,
	/* These are counted by shfi_nth_port(). */
	SHFI_FIRST_UMAD_NODE,
	SHFI_FIRST_ISSM_NODE = SHFI_FIRST_UMAD_NODE + SHFI_MAX_UMAD_NODES,
	SHFI_CONNECTION = SHFI_FIRST_ISSM_NODE + SHFI_MAX_UMAD_NODES,
};

static inline bool shfi_role_is_umad(int role)
{
	return role >= SHFI_FIRST_UMAD_NODE && role < SHFI_CONNECTION;
}

struct shfi_socket_name {
	int role;
	pid_t opener;
	uint32_t number; /* of a node, in its opener's table */
	uint32_t salt;
};

/* Fills in the opener and the salt. Returns zero or a negative errno. */
int shfi_name_socket(int fd, struct shfi_socket_name *name);
/* Returns false, with errno unchanged, if @fd is no socket of ours. */
bool shfi_read_socket_name(int fd, struct shfi_socket_name *name);
bool shfi_is_connection(int fd);

/* connect.c. Functions that return int give a negative errno on failure. */

/* What a greeting has shown of a service. */
struct shfi_service_traits {
	/* It runs as root or as our own user, and so could reach our memory in any case. */
	bool is_trusted;
};

/*
 * Returns a connection that has yet to choose or join. If no service is there it runs the program
 * @service, or without one fails with ENOENT or ECONNREFUSED.
 */
int shfi_reach_service(const struct shfi_fabric_path *fabric,
		       const char *service, struct shfi_service_traits *traits);
/* The same, and then chooses the fabric's view. */
int shfi_connect(struct shfi_fabric_path *fabric, const char *service);
/* Returns another connection to the service of @fd. That needs no right to the directory. */
int shfi_connect_through(int fd);
int shfi_choose_view(int fd, struct shfi_fabric_path *fabric);

/*
 * Returns a socket that listens in place of any other service's, which then leaves. The caller has
 * @directory open and locked.
 */
int shfi_listen(const struct shfi_fabric_path *fabric, int directory);

/*
 * Sends a request on a connection, and waits for the answer. Returns the answer's error too, or
 * ECONNRESET if the service has ended. @received may be NULL.
 */
int shfi_exchange(int fd, const struct shfi_service_request *request,
		  struct shfi_answer *answer, struct shfi_envelope *received);

/* ioctl.c */

/* Returns false for an ioctl that libibverbs is to get EPROTONOSUPPORT for, and so do by sysfs. */
bool shfi_read_ioctl(const struct ib_uverbs_ioctl_hdr *header,
		     struct shfi_request *request);
void shfi_answer_ioctl(struct ib_uverbs_ioctl_hdr *header,
		       const struct shfi_reply *reply);

#endif
