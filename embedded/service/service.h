/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The service does the kernel module's job, in one thread. */
#ifndef SHFI_EMBEDDED_SERVICE_SERVICE_H
#define SHFI_EMBEDDED_SERVICE_SERVICE_H

#include <event2/event.h>
#include <sys/queue.h>

#include "../../fabric/fabric.h"
#include "../cm_protocol.h"

extern struct event_base *shfi_loop;
extern struct shfi_fabric shfi_fabric;
/* In the current directory, which is the fabric's. */
extern char shfi_tree_name[];

/* Functions here that return int give zero or a negative errno, unless they say. */

/* adapters.c */

struct shfi_adapter {
	struct shfi_fabric_device device;
	LIST_ENTRY(shfi_adapter) entry;
	LIST_HEAD(, shfi_context) contexts;
};

/* Raises a port event on each context whose view includes the port. */
void shfi_tell_contexts(struct shfi_adapter *adapter, unsigned int port,
			uint32_t event);
/* For RoCE. */
int shfi_choose_adapter(const char *netdev, struct shfi_adapter **chosen);
void shfi_close_adapters(void);

/* infiniband.c */

/* NULL in a service for RoCE. */
extern struct shfi_adapter *shfi_first_adapter;

/* Returns a positive errno. */
int shfi_open_infiniband(void);
int shfi_choose_infiniband(const struct shfi_choice *choice,
			   struct shfi_adapter **chosen);
/* @events has a bit for each event type to raise. */
void shfi_show_port_change(struct shfi_adapter *adapter, unsigned int port,
			   uint32_t events);

/* interface.c */

struct shfi_interface {
	char name[16];
	uint32_t index;
	uint32_t mtu;
	uint8_t mac[6];
	bool up;
	int gid_count;
	uint8_t gids[SHFI_ROCE_GID_TABLE_LEN][SHFI_GID_SIZE];
};

int shfi_read_interface(const char *name, struct shfi_interface *interface);

/* sockets.c */

int shfi_socket_fd(struct shfi_socket *socket);

/* platform.c */

struct shfi_file {
	int fd;
	unsigned int references;
};

/* Takes over @fd. */
struct shfi_file *shfi_file_wrap(int fd);
/* Has @callback called whenever @fd is readable. NULL on failure. */
struct event *shfi_watch_fd(int fd, event_callback_fn callback, void *argument);

/* events.c */

/* A completion channel, or a context's queue of asynchronous events. */
struct shfi_channel;

/* An object that raises events on a channel, and its events that wait in the backlog. */
struct shfi_event_source {
	struct shfi_channel *channel; /* or NULL */
	uint64_t user_handle;
	uint32_t raised;
	LIST_HEAD(, shfi_waiting_event) waiting;
};

/* Both return the reading end, for the caller to close, or a negative errno. */
int shfi_open_comp_channel(void);
int shfi_open_async_channel(uint32_t uid, struct shfi_channel **channel);

/* Takes a reference to the completion channel whose reading end is @fd. */
struct shfi_channel *shfi_find_comp_channel(uint32_t uid, int fd);
void shfi_channel_put(struct shfi_channel *channel);
/* Drops the reference of a CQ that ends with its context. After the last, every wait fails. */
void shfi_end_channel(struct shfi_channel *channel);
/*
 * For a context that has ended. The channel stays open while it has a reader, which stays blocked
 * as it would in Linux.
 */
void shfi_retire_async_channel(struct shfi_channel *channel);

void shfi_raise(struct shfi_event_source *source, uint32_t type);
void shfi_raise_on_port(struct shfi_channel *channel, unsigned int port,
			uint32_t type);

/* Takes back the events that nobody has read, and returns how many were read. */
uint32_t shfi_withdraw_events(struct shfi_event_source *source);
/* Call before @source is freed. Its events stay queued. */
void shfi_forget_source(struct shfi_event_source *source);

/* connection.c */

struct shfi_context;

/* One request, and its reply in the making. */
struct shfi_exchange {
	struct shfi_adapter *adapter;
	unsigned int ports; /* how many ports the connection's view has */
	struct shfi_context **context; /* the connection's, once it has one */
	struct shfi_request request;
	struct shfi_envelope received;
	struct shfi_reply reply;
	struct shfi_envelope sent;
};

/* Sends @fd with the reply, and closes it. Its number goes into @field. */
void shfi_attach_fd(struct shfi_exchange *exchange, int fd, void *field);

/* Takes over @fd. Calls @on_close once the connection has ended. */
bool shfi_serve(int fd, void (*on_close)(void));

/* ../cm/ */

struct shfi_cm_channel;

/* @fd is the connection, which stays the caller's. */
struct shfi_cm_channel *shfi_cm_open_channel(int fd,
					     struct shfi_fabric_device *device);
void shfi_cm_close_channel(struct shfi_cm_channel *channel);
/* Takes over @fd. */
void shfi_cm_begin_capture(struct shfi_cm_channel *channel, int fd);
void shfi_cm_command(struct shfi_cm_channel *channel,
		     const struct shfi_cm_request *request,
		     struct shfi_cm_reply *reply);

/* Once the fabric has its UDP sockets. */
int shfi_cm_open_wire(void);
void shfi_cm_close_wire(void);
void shfi_cm_lose_device(const struct shfi_fabric_device *device);

/* tree.c */

/* Writes a device's files. Call again whenever the device changes. Returns a positive errno. */
int shfi_write_tree(const struct shfi_choice *view,
		    struct shfi_fabric_device *device);
/* Writes only the counter files that match view->counters. */
int shfi_write_counters(const struct shfi_choice *view,
			struct shfi_fabric_device *device);
/* Removes the files for @netdev or, if that is empty, the whole tree. */
void shfi_remove_tree(const char *netdev);

#endif
