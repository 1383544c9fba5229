/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The driver does, inside each process, what the kernel does for a device node: it keeps contexts,
 * objects, keys, event queues and rdma_cm's channels. It asks the service only about what concerns
 * other processes, and can restore all of that to a new service.
 *
 * This is what the preload's hooks call. Functions that return int give a negative errno on
 * failure. None is a cancellation point, unless it says so.
 */
#ifndef SHFI_EMBEDDED_DRIVER_DRIVER_H
#define SHFI_EMBEDDED_DRIVER_DRIVER_H

#include <stdatomic.h>

#include "../client/client.h"
#include <common/compiler.h>
#include <common/log.h>

/* The log is set up only when it is needed, so that a bad SOFTHFI_LOG is reported once. */
#define shfi_complain(...) (shfi_log_init(), shfi_error(__VA_ARGS__))

/* For a constructor. It lets the fabric be found after the program has cleared its environment. */
void shfi_keep_environment(char **environment);
bool shfi_environment_is_cleared(void);

/* connection.c. Each keeps the service running for as long as this process does. */

/* Gives the directory that stands for the root of the file system. */
int shfi_find_tree(char root[PATH_MAX]);
/* Sends a request on the connection, and repeats it if the service ends. @received may be NULL. */
int shfi_ask_as_visitor(const struct shfi_service_request *request,
			struct shfi_envelope *received);

/* nodes.c */

/* Until this is set, no descriptor needs to be looked at. */
extern atomic_bool shfi_has_opened_node;
extern atomic_bool shfi_has_opened_umad;

/* @role is as in enum shfi_role_of_socket. Returns a descriptor that closes on exec. */
int shfi_open_node(int role);
/* @name is that of the descriptor. */
int shfi_node_ioctl(const struct shfi_socket_name *name,
		    struct ib_uverbs_ioctl_hdr *header);
/* Waiting for an event is a cancellation point. */
int shfi_node_write(int fd, const struct shfi_socket_name *name,
		    const void *data, size_t size);
/* Ends the nodes whose last descriptor has been closed. That also happens by itself, a little later. */
void shfi_end_closed_nodes(void);
/* Has every wait on a completion channel fail once the context of @cmd_fd has ended. */
void shfi_end_with_context(int cmd_fd, int channel_fd);
/* Odd while an event queue is being searched. */
extern atomic_uint shfi_queue_searches;
/*
 * Calls @read while no event queue is being searched for the events of a destroyed object, during
 * which a queue may seem empty. The driver also begins to deliver events to a forked child.
 */
int shfi_read_settled_queue(int (*read)(void *argument), void *argument);

/* umad_files.c and umad_queue.c. @name is that of the descriptor @fd. */

int shfi_umad_ioctl(const struct shfi_socket_name *name, unsigned long request,
		    void *argument);
/* Waiting for a MAD is a cancellation point. */
ssize_t shfi_umad_read(int fd, const struct shfi_socket_name *name, void *data,
		       size_t room);

#endif
