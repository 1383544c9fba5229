/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The service does what concerns several processes, in one thread: numbers, links, ports, multicast
 * groups, XRC domains, RoCE's sockets, the subnet and connection management.
 */
#ifndef SHFI_EMBEDDED_SERVICE_SERVICE_H
#define SHFI_EMBEDDED_SERVICE_SERVICE_H

#include <event2/event.h>
#include <sys/queue.h>

#include "../../fabric/subnet/management.h"
#include "../ledger.h"
#include "../protocol.h"
#include "../reservations.h"
#include <common/compiler.h>

extern struct event_base *shfi_loop;
extern struct shfi_fabric shfi_fabric;
extern struct shfi_reservations shfi_reservations;
/* In the current directory, which is the fabric's. */
extern char shfi_tree_name[];
extern bool shfi_stays;

struct shfi_adapter {
	struct shfi_fabric_device device;
	TAILQ_ENTRY(shfi_adapter) in_order;
	LIST_HEAD(, shfi_context) contexts;

	/* On InfiniBand. */
	unsigned int position; /* in the first view that had it */
	LIST_HEAD(, shfi_agent) agents;
	struct shfi_member *managers
		[SHFI_MAX_PORTS]; /* those that have a port's issm node open */
};

static inline struct shfi_adapter *
shfi_adapter_of(struct shfi_fabric_device *device)
{
	return container_of(device, struct shfi_adapter, device);
}

/* A socket on which requests come: a connection, or a member's command socket. */
struct shfi_caller {
	struct event *readable;
	/* While its next request waits for the members of an earlier service to come back. */
	TAILQ_ENTRY(shfi_caller) waiting_entry;
	bool is_waiting;
	struct shfi_view view;
	struct shfi_adapter *adapter; /* NULL until it has chosen */
};

struct shfi_connection {
	struct shfi_caller caller;
	struct shfi_member *member; /* that is offered links here, or NULL */
	/* The member that it had, and a timer for telling the others that this has gone. */
	uint32_t former_member;
	struct event *outlived;
	bool keeps_subnet;
};

/* A process that has a device node open. */
struct shfi_member {
	struct shfi_caller caller;
	TAILQ_ENTRY(shfi_member) entry;
	uint32_t number; /* which it keeps from one service to the next */
	uint32_t serial; /* the order in which members have joined this service */
	struct ucred credentials; /* at joining */
	struct shfi_connection *connection; /* NULL once that has closed */
	struct event *exited;
	bool is_restoring;
	const struct shfi_ledger *ledger;
	struct shfi_file *ledger_file;
	uint32_t leased[SHFI_QUOTAS];
	/* Each by the numbers that the member has chosen. */
	struct shfi_table contexts, endpoints, xrc_handles;
	struct shfi_cm_user *cm;
	LIST_HEAD(, shfi_agent) agents;
	unsigned int agent_count;
	LIST_HEAD(, shfi_served_tray) trays;

	/* outbox.c */
	STAILQ_HEAD(, shfi_outgoing) outbox;
	unsigned int outbox_length;
	/* The last in @outbox, if more may be added to it. */
	struct shfi_outgoing *open_message;
	TAILQ_ENTRY(shfi_member) flush_entry;
	bool needs_flush, has_lost_notices;
	struct event *writable;
};

extern TAILQ_HEAD(shfi_members, shfi_member) shfi_members;

struct shfi_context {
	struct shfi_fabric_context fabric;
	LIST_ENTRY(shfi_context) entry; /* in its adapter */
	struct shfi_member *member;
	uint32_t number;
};

/* One request, and its answer in the making. */
struct shfi_exchange {
	struct shfi_caller *caller;
	struct shfi_member *member; /* NULL on a connection */
	const struct shfi_service_request *request;
	/* A handler that keeps a descriptor takes it with shfi_take_fd(). */
	struct shfi_envelope received;
	struct shfi_answer answer;
	struct shfi_envelope sent; /* closed once it has been sent */
};

/* Functions here that return int give zero or a negative errno, unless they say. */

/* adapters.c */

/* Gives the caller its view and its device. A new view gets its tree. @topology_fd may be -1. */
int shfi_choose_adapter(struct shfi_caller *caller, struct shfi_choice choice,
			int topology_fd);
/* How many ports the caller sees of @adapter. */
unsigned int shfi_ports_seen(const struct shfi_caller *caller,
			     const struct shfi_adapter *adapter);
/* The device at @index of the caller's view, or NULL. */
struct shfi_adapter *shfi_adapter_in_view(struct shfi_caller *caller,
					  unsigned int index);
/* Raises a port event on each context whose view includes the port. */
void shfi_tell_contexts(struct shfi_adapter *adapter, unsigned int port,
			uint32_t event);
void shfi_send_settings(struct shfi_member *member);
void shfi_send_settings_to_all(void);

/* roce.c */

int shfi_choose_netdev_adapter(const char *netdev,
			       struct shfi_adapter **chosen);
/* Takes over the sockets in @vault, and the addresses as an earlier service had numbered them. */
int shfi_restore_roce(int vault, const struct shfi_fabric_settings *settings);
void shfi_close_adapters(void);

/* infiniband.c */

/* False in a service for RoCE. */
extern bool shfi_is_infiniband;

int shfi_choose_infiniband(const struct shfi_choice *choice,
			   struct shfi_view *view,
			   struct shfi_adapter **chosen);
/* Returns NULL unless that node of the subnet is a device. */
struct shfi_adapter *shfi_infiniband_adapter(uint32_t node);
void shfi_show_port_change(struct shfi_fabric_device *device, uint32_t number,
			   uint32_t events);
/* Drops the subnet and its devices, which nobody may be using. */
void shfi_forget_infiniband(void);

/* subnet.c */

/* Makes the subnet that the choice asks for, or checks that the present one will do. */
int shfi_provide_subnet(const struct shfi_choice *choice, int topology_fd);
/* Takes the subnet as a member last knew it, unless a later one is known. */
int shfi_restore_subnet(int fd);
/* Stops waiting for a subnet manager that an earlier service had. */
void shfi_settle_subnet(void);
void shfi_add_ports(struct shfi_fabric_device *device, unsigned int count);
/* It stays the service's. */
int shfi_subnet_fd(void);
/* Returns the size. The caller frees *@data, which is zeroed up to @least_room. */
int shfi_read_whole_file(int fd, size_t most, size_t least_room, void **data);

/* agents.c */

int shfi_register_agent(struct shfi_exchange *exchange);
int shfi_unregister_agent(struct shfi_exchange *exchange);
int shfi_claim_port(struct shfi_exchange *exchange);
int shfi_release_port(struct shfi_exchange *exchange);
int shfi_send_mad(struct shfi_exchange *exchange);
/* It fails for a port that is not the member's. */
int shfi_send_mad_of(const struct shfi_member *member,
		     struct shfi_mad_packet *packet);
/* Returns a notice to fill in, or NULL if too many wait for the member. */
struct shfi_mad_message *shfi_notify_of_mad(struct shfi_member *member);
bool shfi_receive_mad(struct shfi_fabric_device *device,
		      struct shfi_mad_packet *packet);
void shfi_end_agents(struct shfi_member *member);

/* trays.c */

int shfi_add_tray(struct shfi_exchange *exchange);
int shfi_serve_tray(struct shfi_exchange *exchange);
/* For the response to the MAD that is being sent from a tray: the slot to fill in. Otherwise NULL. */
struct shfi_mad_message *shfi_slot_for(const struct shfi_member *member,
				       const struct shfi_mad_packet *packet);
void shfi_end_trays(struct shfi_member *member);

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

/* vault.c */

/* Returns the vault's descriptor, which stays the service's, or -1. */
int shfi_vault_fd(void);
/* Puts in those of the fabric's receive sockets that are not there yet. */
int shfi_fill_vault(void);
/* Reopens the fabric's UDP port with the sockets in @fd, and keeps a copy of @fd. */
int shfi_open_vault(int fd);
void shfi_close_vault(void);

/* platform.c */

/* Shared memory, a socket, or the way to ring an endpoint. */
struct shfi_file {
	int fd; /* -1 once the service needs it no more */
	unsigned int references;
	void *mapping; /* or NULL */
	size_t size;
	struct shfi_member *member; /* to ring, or NULL */
	uint32_t endpoint;
};

/* Set when a descriptor could not be made, as the fabric reports that as a lack of memory. */
extern bool shfi_lacks_descriptors;

/* Takes over @fd. */
struct shfi_file *shfi_file_wrap(int fd);
/* The same for memory from a member. Returns NULL unless it has @size bytes, and cannot shrink. */
struct shfi_file *shfi_memory_wrap(int fd, size_t size);
/* Memory whose size is fixed, and which can take more seals. */
struct shfi_file *shfi_memory_create_unsealed(const char *name, size_t size);
/* Maps the first @size bytes, so that the descriptor can go. */
int shfi_file_map(struct shfi_file *file, size_t size);
/* Returns the descriptor, which the caller then owns. */
int shfi_file_give_up_fd(struct shfi_file *file);
/* Has @callback called whenever @fd is readable. NULL on failure. */
struct event *shfi_watch_fd(int fd, event_callback_fn callback, void *argument);
/* Frees such an event, if there is one, and closes its descriptor. */
void shfi_close_watched(struct event *event);

/* connection.c */

/* Takes over @fd. */
void shfi_add_connection(int fd);
extern unsigned int shfi_connection_count;
/* How many of those have a view, or come from one that has. */
extern unsigned int shfi_viewer_count;
void shfi_connection_lose_member(struct shfi_connection *connection);

/* requests.c */

/* Returns the request's first descriptor that is still there, or -1. */
int shfi_take_fd(struct shfi_exchange *exchange);
/* Sends @fd with the answer, and closes it. A negative @fd is a failure to get one. */
int shfi_attach_fd(struct shfi_exchange *exchange, int fd);
int shfi_attach_copy(struct shfi_exchange *exchange, int fd);
/* Does the request, and fills in the answer. */
void shfi_handle(struct shfi_exchange *exchange);

/* members.c */

/* On failure the answer has been sent, if it can be. */
void shfi_join(struct shfi_connection *connection,
	       const struct shfi_join_request *join,
	       struct shfi_envelope *received);
struct shfi_member *shfi_find_member(uint32_t number);
void shfi_end_member(struct shfi_member *member);

/* outbox.c */

/* Returns a zeroed notice to fill in. If there is no memory, the member is disconnected at the flush. */
struct shfi_notice *shfi_notify(struct shfi_member *member,
				enum shfi_notice_kind kind, size_t size);
#define SHFI_NOTIFY(member, kind, field)                                   \
	(&shfi_notify(member, SHFI_NOTICE_##kind, SHFI_NOTICE_SIZE(field)) \
		  ->field)

/* The next @size bytes of notices will be in one message. */
void shfi_keep_together(struct shfi_member *member, size_t size);
/* Gives the descriptors to the message that has the last notice, to which no more is then added. */
void shfi_end_message(struct shfi_member *member,
		      struct shfi_envelope *envelope);
/* Queues the answer, unless none is wanted, and sends it before anything to other members. */
void shfi_answer_member(struct shfi_exchange *exchange);
void shfi_want_flush(struct shfi_member *member);
/* Sends all notices that have been queued. Call at the end of each turn of the loop. */
void shfi_flush(void);
void shfi_empty_outbox(struct shfi_member *member);

/* grace.c */

/* Finds the members of an earlier service. Returns false if there are none. */
bool shfi_begin_grace(const char *socket_path);
/* Call before leaving with no members, so that the next service does not wait for any. */
void shfi_drop_claim(void);
/* If the caller's next request has to wait, stops reading from the caller and returns true. */
bool shfi_holds_back(struct shfi_caller *caller);
void shfi_forget_caller(struct shfi_caller *caller);
void shfi_note_return(struct shfi_member *member);
void shfi_note_restored(struct shfi_member *member);
/* Whether such a member lives, but has yet to restore what it holds. */
bool shfi_is_absent(uint32_t member);
bool shfi_anyone_is_absent(void);
/* Whether the functions that settle what members have restored are yet to be called. */
bool shfi_is_unsettled(void);
/* Whether a number that nobody present has may be an absent member's. */
bool shfi_may_be_absentees(enum shfi_reserved kind, uint32_t number);

/* contexts.c, endpoints.c, links.c and xrc.c, which handle the requests of those names */

int shfi_open_context(struct shfi_exchange *exchange);
int shfi_close_context(struct shfi_exchange *exchange);
void shfi_free_context(struct shfi_context *context);
int shfi_query_port(struct shfi_exchange *exchange);
int shfi_lease(struct shfi_exchange *exchange);
int shfi_do_control(struct shfi_exchange *exchange);

/* The service's part of an endpoint. The fabric frees it as it closes the endpoint. */
struct shfi_process_watch {
	struct shfi_fabric_endpoint *endpoint;
	struct shfi_member *member;
	uint32_t number;
	LIST_HEAD(, shfi_attached_qp) attached;
};

struct shfi_fabric_endpoint *shfi_find_endpoint(struct shfi_member *member,
						uint32_t number);
int shfi_open_endpoint(struct shfi_exchange *exchange);
int shfi_take_block(struct shfi_exchange *exchange);
int shfi_change_attachment(struct shfi_exchange *exchange);

int shfi_connect_endpoint(struct shfi_fabric_endpoint *endpoint,
			  struct shfi_call *call);
int shfi_restore_link(struct shfi_exchange *exchange);

int shfi_open_domain(struct shfi_exchange *exchange);
int shfi_open_target(struct shfi_exchange *exchange);
int shfi_close_xrc(struct shfi_exchange *exchange);
void shfi_close_all_xrc(struct shfi_member *member);
int shfi_raise_on_target(struct shfi_exchange *exchange);
/* Destroys the targets that no member has come back for. */
void shfi_settle_xrc(void);

/* reports.c */

/* Copies out the member's first object from *@handle on. Returns false if there is none. */
bool shfi_next_object(const struct shfi_member *member, uint32_t *handle,
		      struct shfi_ledger_entry *object);
/* For a QP or a target. Returns false if it has gone. */
bool shfi_read_qp_status(struct shfi_member *member, uint32_t handle,
			 const struct shfi_ledger_entry *qp,
			 struct shfi_qp_status *status);
int shfi_report_qps(struct shfi_call *call);
/* In xrc.c. NULL unless @handle is the one by which the member created a target. */
const struct shfi_fabric_qp *shfi_created_target(struct shfi_member *member,
						 uint32_t handle);

/* netlink.c */
int shfi_answer_netlink(struct shfi_exchange *exchange);

/* ../cm/ */

int shfi_cm_command(struct shfi_exchange *exchange);
int shfi_cm_restore(struct shfi_exchange *exchange);
int shfi_cm_begin_capture(struct shfi_exchange *exchange);
int shfi_cm_set_loss(struct shfi_exchange *exchange);
int shfi_cm_report_listener(struct shfi_exchange *exchange);
/* Turns the member's changed ids and their events into notices. */
void shfi_cm_publish(struct shfi_member *member);
void shfi_cm_lose_member(struct shfi_member *member);
/* Resumes the restored ids whose peers are no longer absent. */
void shfi_cm_settle(void);

void shfi_cm_take_sa_response(const struct shfi_mad_packet *packet);
/* @events has a bit for each type of event that the subnet's @port has had. */
void shfi_cm_follow_port(uint32_t port, uint32_t events);
void shfi_cm_forget_listeners(void);

/* Once the fabric has its UDP sockets. */
int shfi_cm_open_wire(void);
void shfi_cm_close_wire(void);
/* While it does not, what other hosts send waits in the socket. */
void shfi_cm_hear_wire(bool hears);
void shfi_cm_lose_device(const struct shfi_fabric_device *device);

/* tree.c */

/* Writes the files of the device that is at @position in the view. Call again whenever it changes. */
int shfi_write_tree(const struct shfi_view *view, unsigned int position,
		    struct shfi_fabric_device *device);
int shfi_write_port(const struct shfi_view *view, unsigned int position,
		    struct shfi_fabric_device *device, unsigned int number);
/* Writes only the counter files that match @pattern. */
int shfi_write_counters(const struct shfi_view *view, unsigned int position,
			struct shfi_fabric_device *device, const char *pattern);
/* Removes the files for @netdev or, if that is empty, the whole tree. */
void shfi_remove_tree(const char *netdev);

#endif
