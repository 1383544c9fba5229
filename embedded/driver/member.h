/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What the driver's files share. One mutex guards all of it, and is held during calls to the service. */
#ifndef SHFI_EMBEDDED_DRIVER_MEMBER_H
#define SHFI_EMBEDDED_DRIVER_MEMBER_H

#include <sys/queue.h>

#include "../../fabric/fabric.h"
#include "../ledger.h"
#include "../reservations.h"
#include "driver.h"

/* Not an error: the caller is to release the mutex for a moment, and then do the command again. */
#define SHFI_TRY_AGAIN (-EINPROGRESS)

struct shfi_driver {
	struct shfi_fabric_path fabric;
	pid_t pid;
	/* Another process may then have raised events on our objects. */
	bool has_forked;
	int connection; /* or -1 */
	struct shfi_service_traits service;
	/* NULL until the first joining. Providers use it too, so it is never unmapped. */
	const struct shfi_subnet *subnet;

	/* The rest is for as long as a node is open. */
	int commands; /* the command socket, or -1 while there is no service */
	uint32_t number; /* as a member, or zero */
	struct shfi_reservations reservations;
	/* What a new service starts from: InfiniBand's subnet, or RoCE's vault. Or -1. */
	int kept_file;
	struct shfi_ledger *ledger; /* or NULL */
	struct shfi_fabric_settings settings;
	uint32_t settings_changes;
	int offers_error; /* -EMFILE or -ENOMEM while an offer cannot be taken */
};

extern struct shfi_driver shfi_driver;

/* Steps whenever an address of a port may have changed. */
static inline uint32_t shfi_address_changes(void)
{
	return shfi_driver.settings_changes +
	       READ_ONCE(shfi_driver.subnet->changes);
}

/* connection.c */

/*
 * Whether this is a signal handler that has interrupted the driver, and may be ending the program.
 * Its calls fail with EIO, as on a device that has been removed, which lets objects be destroyed.
 */
bool shfi_is_reentered(void);
/* Returns the thread's cancel state, for unlocking. */
int shfi_lock_driver(void);
void shfi_unlock_driver(int cancel_state);
/* Returns a connection to a service that is running. With @is_own, not one that was inherited. */
int shfi_keep_connection(bool is_own);
/* Prints why the fabric cannot be used, unless that was the last thing printed. Returns @err. */
int shfi_explain_once(int err);

/* member.c */

/* Joins the fabric, and restores all that this process holds, unless it is a member of a service. */
int shfi_join(void);
/* Lets go of what a member has. A forked child calls this too, for its copies. */
void shfi_leave(void);
/* Call when the command socket is readable. */
void shfi_read_notices(void);

/* The descriptors of a request, which stay the caller's, and those of its answer, which become so. */
struct shfi_service_call {
	struct shfi_service_request request;
	struct shfi_envelope sent, received;
	struct shfi_answer answer;
};

void shfi_begin_call(struct shfi_service_call *call, enum shfi_service_op op);
/*
 * Makes a call, and repeats it at a new service if this one ends. What the call is to make must not
 * yet be part of what shfi_join() restores. Notices are handled meanwhile.
 */
int shfi_ask(struct shfi_service_call *call);
/*
 * Makes a call once, if there is a service. It is for restoring, and for what has already been
 * removed here, of which a new service so never hears. ECONNRESET: there is no service.
 */
int shfi_tell(struct shfi_service_call *call);

/* Numbers that several objects of this process may have are counted. */
void shfi_hold_number(enum shfi_reserved kind, uint32_t number, bool is_held);

/* thread.c */

/* A descriptor that the driver's thread watches. */
struct shfi_watched {
	int fd;
	void (*handle)(struct shfi_watched *watched);
};

/* Starts the thread, unless it runs. */
int shfi_start_thread(void);
/* If the thread runs. It then watches @watched for @events. */
int shfi_watch(struct shfi_watched *watched, uint32_t events);
void shfi_unwatch(struct shfi_watched *watched);
/* While any caller is reading notices itself, the thread is not woken by them. */
void shfi_mute_notices(bool is_muted);
void shfi_watch_notices(void);
void shfi_unwatch_notices(void);
/* Has the thread look at what it has to retry. */
void shfi_wake_driver(void);
/* Does what the thread would do now. */
void shfi_work(void);
/* Stops the thread. It is waited for as the mutex is released. */
void shfi_stop_thread(void);
void shfi_join_stopped_thread(void (*unlock)(void));
void shfi_forget_thread(void);

/* nodes.c */

/* An open device node. The application has one end of a socket pair, and the driver the other. */
struct shfi_node {
	struct shfi_watched end;
	ino_t end_inode;
	struct shfi_socket_name name;
	struct shfi_context *context; /* of a uverbs node, once it has one */
	struct shfi_cm_channel *channel; /* of an rdma_cm node */
	struct shfi_umad_file *umad; /* of a umad or issm node */
};

extern struct shfi_table shfi_nodes;

struct shfi_node *shfi_find_node(const struct shfi_socket_name *name);
/* Makes sure of the thread and, if that can be done, of the service. */
int shfi_resume(void);
void shfi_nodes_after_fork(void);
/*
 * A daemon may close all descriptors, ours too, and reuse their numbers. If so, this forgets all that
 * the driver had, closing and freeing nothing, by the functions below.
 */
void shfi_abandon_if_closed(void);
void shfi_abandon_thread(void);
void shfi_abandon_membership(void);
void shfi_abandon_objects(void);
void shfi_abandon_quotas(void);
void shfi_abandon_cm(void);
void shfi_abandon_umad(void);

/* quota.c, which also has the fabric's shfi_quota_take() and shfi_quota_return() */
int shfi_restore_leases(void);
void shfi_end_leases(void);

/* objects.c, endpoints.c, links.c and xrc.c. Those that restore fail only if the service has ended. */

int shfi_restore_contexts(void);
void shfi_close_context(struct shfi_context *context);
void shfi_take_port_event(const struct shfi_notice *notice);
void shfi_take_target_event(const struct shfi_notice *notice);
/* The child has the parent's contexts and objects, but none of its endpoints and targets. */
void shfi_objects_after_fork(void);
void shfi_ring_endpoint(uint32_t number);
/* Takes the links that wait in the connection, as far as there are descriptors for them. */
void shfi_take_offers(void);
void shfi_hang_up_on(uint32_t member);

/* events.c. Returns true if events still wait for room in their sockets. */
bool shfi_flush_events(void);

/* cm_ids.c and cm_commands.c */

struct shfi_cm_channel *shfi_cm_open_channel(int fd);
void shfi_cm_close_channel(struct shfi_cm_channel *channel);
void shfi_cm_take_snapshot(const struct shfi_cm_snapshot *snapshot);
void shfi_cm_take_event(const struct shfi_cm_notice *notice);
int shfi_cm_restore(void);
/* Without the mutex. */
int shfi_cm_write(int fd, const struct shfi_socket_name *name, const void *data,
		  size_t size);
/* The child may not use its parent's channels. */
void shfi_cm_after_fork(void);

/* umad_*.c */

/* A forked child calls this first, as a thread of its parent may have been reading. */
void shfi_umad_after_fork(void);

/* EAGAIN for an issm node that is open already. */
int shfi_umad_open(struct shfi_node *node);
void shfi_umad_close(struct shfi_umad_file *file);
void shfi_umad_lose_service(void);
int shfi_umad_restore(void);
/* @fd is the file that has come with the message, or -1. It stays the caller's. */
void shfi_umad_take(const struct shfi_mad_message *message, int fd);
/* Returns the milliseconds until it is to be called again, or -1. */
int shfi_umad_run_timers(void);
/* Without the mutex. */
int shfi_umad_write(const struct shfi_socket_name *name, const void *data,
		    size_t size);

#endif
