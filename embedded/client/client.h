/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The service's clients: the preload, and the softhfi command. */
#ifndef SHFI_EMBEDDED_CLIENT_CLIENT_H
#define SHFI_EMBEDDED_CLIENT_CLIENT_H

#include <limits.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdbool.h>

#include "../cm_protocol.h"

#define SHFI_FABRIC_VARIABLE "SOFTHFI_FABRIC"
#define SHFI_NETDEV_VARIABLE "SOFTHFI_NETDEV"
#define SHFI_DEVICES_VARIABLE "SOFTHFI_DEVICES"
#define SHFI_PORTS_VARIABLE "SOFTHFI_PORTS"

/* In the same directory as the preload. */
#define SHFI_SERVICE_NAME "softhfi-service"

struct shfi_fabric_path {
	char directory[PATH_MAX];
	bool is_default; /* in a place where anyone could have made it */
	char service[32];
	struct shfi_choice choice;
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

/* Returns a descriptor, or a negative errno. EPERM: others could tamper. */
int shfi_open_fabric(const struct shfi_fabric_path *fabric, bool create);

/* Why the fabric cannot be used, given an error from this header. */
const char *shfi_fabric_problem(const struct shfi_fabric_path *fabric, int err);
const char *shfi_fabric_remedy(const struct shfi_fabric_path *fabric, int err);

/* Prints both the problem and the remedy. */
void shfi_explain_fabric(const struct shfi_fabric_path *fabric, int err);

/* connect.c */

/*
 * Returns a connection, or a negative errno. If no service is there it runs
 * the program @service, or without one fails with ENOENT or ECONNREFUSED.
 */
int shfi_connect(const struct shfi_fabric_path *fabric, const char *service);
/* The index of the device that @fd is a connection to, or -1. */
int shfi_connection_device(int fd);

static inline bool shfi_is_connection(int fd)
{
	return shfi_connection_device(fd) >= 0;
}

/* Whether this process opened the connection, and did not inherit it. */
bool shfi_is_own_connection(int fd);

/* Returns an errno. */
int shfi_send_choice(int fd, const struct shfi_choice *choice);

/*
 * Sends a request, with @named_fd unless that is negative, and waits for the
 * reply. Returns an errno.
 */
int shfi_exchange(int fd, const void *request, size_t request_size,
		  int named_fd, void *reply, size_t reply_size,
		  struct shfi_envelope *received);

/* cm.c */

/* One request, and its reply. Returns an errno. */
int shfi_ask_cm(int fd, const struct shfi_cm_request *request,
		struct shfi_cm_reply *reply);

bool shfi_is_cm_command(const void *data, size_t size);

/* Does on a connection what the kernel would on rdma_cm. Returns an errno. */
int shfi_forward_cm_command(int fd, const void *data);

/* ioctl.c */

/* Does on a connection what the kernel would on a node. Returns an errno. */
int shfi_forward_ioctl(int fd, struct ib_uverbs_ioctl_hdr *header);

#endif
