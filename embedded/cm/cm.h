/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The service's connection manager, which does the work of the kernel's rdma_ucm, rdma_cm and
 * ib_cm. Functions that return int give zero or a negative errno.
 */
#ifndef SHFI_EMBEDDED_CM_CM_H
#define SHFI_EMBEDDED_CM_CM_H

#include "../../fabric/cm_messages.h"
#include "../service/service.h"

/* The numbers of librdmacm's enum rdma_cm_event_type. */
enum shfi_cm_event_type {
	SHFI_CM_ADDR_RESOLVED = 0,
	SHFI_CM_ADDR_ERROR = 1,
	SHFI_CM_ROUTE_RESOLVED = 2,
	SHFI_CM_CONNECT_REQUEST = 4,
	SHFI_CM_CONNECT_RESPONSE = 5,
	SHFI_CM_UNREACHABLE = 7,
	SHFI_CM_REJECTED = 8,
	SHFI_CM_ESTABLISHED = 9,
	SHFI_CM_DISCONNECTED = 10,
	SHFI_CM_DEVICE_REMOVAL = 11,
	SHFI_CM_MULTICAST_JOIN = 12,
	SHFI_CM_TIMEWAIT_EXIT = 15,
};

/* The order matters: an id has a route from ROUTED on, and a peer in every later state. */
enum shfi_cm_state {
	SHFI_CM_IDLE,
	SHFI_CM_BOUND,
	SHFI_CM_LISTENING,
	SHFI_CM_ADDRESSED,
	SHFI_CM_ROUTED,
	SHFI_CM_REQ_SENT,
	SHFI_CM_REQ_RECEIVED,
	SHFI_CM_REP_SENT,
	SHFI_CM_REP_RECEIVED,
	SHFI_CM_CONNECTED,
	SHFI_CM_DREQ_SENT,
	SHFI_CM_DREQ_RECEIVED,
	SHFI_CM_TIME_WAIT,
	SHFI_CM_ENDED,
};

#define SHFI_CM_MAX_IDS (1 << 17)
#define SHFI_CM_UDP_QKEY 0x01234567
#define SHFI_CM_HOP_LIMIT 64
#define SHFI_CM_MAX_BACKLOG 1024

/* A CM message, with its route and the fields of its MAD header that vary. */
struct shfi_cm_msg {
	struct shfi_ip_route route;
	enum shfi_cm_attribute attribute;
	uint64_t transaction;
	union shfi_cm_message message;
	/* These are set when the message is received. */
	struct shfi_fabric_device *device;
	bool is_remote;
};

struct shfi_cm_event {
	TAILQ_ENTRY(shfi_cm_event) entry, of_owner;
	struct shfi_cm_id *owner;
	/* The multicast group of a join event, or NULL. */
	struct shfi_cm_group *group;
	struct shfi_cm_id *child; /* the new id of a connect request, or NULL */
	struct rdma_ucm_event_resp resp;
};

struct shfi_cm_channel {
	LIST_ENTRY(shfi_cm_channel) entry;
	struct shfi_fabric_device *device;
	int fd;
	int capture_fd; /* or -1 */
	uint64_t cookie;
	bool token_is_out;
	TAILQ_HEAD(, shfi_cm_event) events;
	LIST_HEAD(, shfi_cm_id) ids;
};

struct shfi_cm_group {
	LIST_ENTRY(shfi_cm_group) entry;
	struct shfi_cm_id *id;
	uint32_t handle;
	uint32_t events_reported;
};

/* The connection parameters that the two ends agreed on, as this end's QP needs them. */
struct shfi_cm_conn_params {
	uint32_t remote_id;
	uint32_t remote_qpn;
	uint32_t sq_psn, rq_psn;
	uint8_t responder_resources, initiator_depth;
	uint8_t retry_count, rnr_retry_count;
};

/*
 * Identifies the QP at the other end, to detect stale connections. A message can claim any GUID, so
 * its source address is part of the key. One host therefore cannot end another's connections.
 */
struct shfi_cm_peer_qp {
	uint8_t host[SHFI_GID_SIZE]; /* zero for the local host */
	uint8_t ca_guid[8];
	uint32_t qpn;
	uint32_t is_remote;
};

struct shfi_cm_id {
	uint32_t handle;
	/* The communication id, by which the peer knows this id. */
	uint32_t comm_id;
	/* The only device that the id can be bound to. */
	struct shfi_fabric_device *device;
	/* The application's cookie; on the passive side, zero until the request is accepted. */
	uint64_t uid;
	/* On the passive side, NULL until the connect request event has been read. */
	struct shfi_cm_channel *channel;
	LIST_ENTRY(shfi_cm_id) entry;
	uint32_t events_reported;
	TAILQ_HEAD(, shfi_cm_event) events; /* unread events */
	LIST_HEAD(, shfi_cm_group) groups;
	/* Whether a peer's connect request created this id. */
	bool is_child;
	LIST_ENTRY(shfi_cm_id) child_entry;
	/* Set by the peer's REQ or REP, until a later connection names the same remote QP. */
	bool has_peer_qp;
	struct shfi_cm_peer_qp peer_qp;
	LIST_ENTRY(shfi_cm_id) peer_qp_entry;

	enum shfi_cm_state state;
	uint16_t port_space;
	uint8_t qp_type;
	bool has_device;
	union shfi_cm_address source, destination;
	struct shfi_cm_conn_params params;
	struct shfi_ip_route route;
	uint8_t mtu;
	uint64_t transaction;
	struct event *timer;
	struct shfi_cm_msg last; /* the last message sent */
	int resends; /* how often @last has been resent */
	/* A listener's limit on unread connect requests, and their number. */
	int backlog, unread;

	uint32_t qkey;
	uint8_t type_of_service;
	uint8_t ack_timeout;
	bool reuses_address;
	/* The AFONLY option, or negative if it was never set. */
	int family_only;

	/* The port space and port that the id is bound to, or zero. */
	uint32_t service;
	LIST_ENTRY(shfi_cm_id) port_entry;
};

extern struct shfi_table shfi_cm_ids;

/* Mixed into every communication id. */
extern uint32_t shfi_cm_salt;

/* ids.c */

struct shfi_cm_id *shfi_cm_create_id(struct shfi_fabric_device *device,
				     uint16_t port_space, uint8_t qp_type);
/* Returns the id with @comm_id, or NULL unless its peer is at @host. */
struct shfi_cm_id *shfi_cm_find_id(uint32_t comm_id, const uint8_t *host);
void shfi_cm_add_child(struct shfi_cm_id *id, uint32_t remote_id);
/* Returns the id that this peer's connect request created, or NULL. */
struct shfi_cm_id *shfi_cm_find_child(uint32_t remote_id, const uint8_t *host);
/* Whether such an id existed recently, and has been destroyed. */
bool shfi_cm_had_child(uint32_t remote_id, const uint8_t *host);
void shfi_cm_destroy_id(struct shfi_cm_id *id);

/* peer_qps.c */

struct shfi_cm_peer_qp shfi_cm_name_peer_qp(const struct shfi_cm_msg *msg,
					    const uint8_t ca_guid[8],
					    uint32_t qpn);
/* Returns the id whose connection to @qp has begun and not yet ended, or NULL. */
struct shfi_cm_id *shfi_cm_find_by_peer_qp(const struct shfi_cm_peer_qp *qp);
void shfi_cm_set_peer_qp(struct shfi_cm_id *id,
			 const struct shfi_cm_peer_qp *qp);
void shfi_cm_forget_peer_qp(struct shfi_cm_id *id);

/* channel.c */
struct shfi_cm_channel *shfi_cm_find_channel(uint64_t cookie);
void shfi_cm_adopt(struct shfi_cm_channel *channel, struct shfi_cm_id *id);
void shfi_cm_migrate(struct shfi_cm_id *id, struct shfi_cm_channel *to);

/*
 * Queues an event, whose other fields the caller fills in. If the event cannot be queued, what the
 * caller writes is discarded.
 */
struct shfi_cm_event *shfi_cm_raise(struct shfi_cm_id *id,
				    enum shfi_cm_event_type type, int status);
/* Returns the id that the event is about, or NULL if there is no event. */
struct shfi_cm_id *shfi_cm_take_event(struct shfi_cm_channel *channel,
				      struct rdma_ucm_event_resp *resp);
void shfi_cm_token_taken(struct shfi_cm_channel *channel);

/* Removes the unread events of @group or, if @group is NULL, all unread events of @id. */
void shfi_cm_withdraw_events(struct shfi_cm_id *id,
			     struct shfi_cm_group *group);

/* address.c */
size_t shfi_cm_address_size(const union shfi_cm_address *address);
uint16_t shfi_cm_port(const union shfi_cm_address *address);
void shfi_cm_set_port(union shfi_cm_address *address, uint16_t port);
uint64_t shfi_cm_service_id(const struct shfi_cm_id *id,
			    const union shfi_cm_address *address);
void shfi_cm_gid_address(union shfi_cm_address *address, const uint8_t *gid,
			 uint64_t service_id);
void shfi_cm_encode_ip(struct shfi_cm_ip_header *header,
		       const struct shfi_cm_id *id);

/* Gives the addresses as the listener sees them. Returns false if the header holds none. */
bool shfi_cm_decode_ip(const struct shfi_cm_ip_header *header, uint16_t port,
		       union shfi_cm_address *source,
		       union shfi_cm_address *destination);

/* ports.c */
bool shfi_cm_is_for_any_host(const union shfi_cm_address *address);
bool shfi_cm_is_ours(const struct shfi_cm_id *id,
		     const union shfi_cm_address *address, bool is_local);
int shfi_cm_bind(struct shfi_cm_id *id, const union shfi_cm_address *address,
		 bool is_local);
int shfi_cm_listen(struct shfi_cm_id *id, int backlog);
void shfi_cm_release_port(struct shfi_cm_id *id);

/* @address is NULL for a request that has no IP header. */
struct shfi_cm_id *shfi_cm_find_listener(uint64_t service_id,
					 const union shfi_cm_address *address);

/* resolve.c */
int shfi_cm_resolve(struct shfi_cm_id *id,
		    const struct shfi_cm_request *request);

/* routes.c */

bool shfi_cm_has_gid(const union shfi_cm_address *address, const uint8_t *gid);
bool shfi_cm_is_on_device(const struct shfi_cm_id *id,
			  const union shfi_cm_address *address);
int shfi_cm_find_route(const struct shfi_cm_id *id,
		       const union shfi_cm_address *destination,
		       struct shfi_ip_route *route);
struct shfi_ip_route shfi_cm_reverse(const struct shfi_ip_route *route);
void shfi_cm_address_vector(const struct shfi_cm_id *id,
			    const struct shfi_ip_route *route,
			    struct ib_uverbs_ah_attr *attr);

/* capture.c */

void shfi_cm_capture(const struct shfi_cm_id *id, const struct shfi_cm_msg *msg,
		     bool was_received);

/* wire.c */

struct shfi_mad;

/* The message that shfi_cm_receive() is handling, or NULL. */
extern const struct shfi_cm_msg *shfi_cm_arriving;

void shfi_cm_encode_mad(const struct shfi_cm_msg *msg, struct shfi_mad *mad);

/*
 * Sends @msg. Returns true if it was queued for an id on this host, where shfi_cm_deliver() is sure
 * to deliver it. Otherwise it may be lost.
 */
bool shfi_cm_post(const struct shfi_cm_msg *msg);
/* Delivers the queued local messages. Call after the command that sent them has finished. */
void shfi_cm_deliver(void);

/* timers.c */

/* Sends a message and enters @state. If @state awaits an answer, resends until one comes. */
void shfi_cm_send(struct shfi_cm_id *id, enum shfi_cm_state state,
		  enum shfi_cm_attribute attribute,
		  const union shfi_cm_message *message);
/* Has a request to this host that was sent only once repeated shortly. Otherwise returns false. */
bool shfi_cm_resend_soon(struct shfi_cm_id *id);
/* Handles an MRA: the peer has our message, and needs more time to answer. */
void shfi_cm_keep_waiting(struct shfi_cm_id *id);
/* Handles an ICMP error, given as an errno, for a message that @comm_id sent to @host. */
void shfi_cm_icmp_error(uint32_t comm_id, const uint8_t *host, int error);

void shfi_cm_enter_time_wait(struct shfi_cm_id *id);

/* send.c: what the application does to a connection */
int shfi_cm_connect(struct shfi_cm_id *id,
		    const struct rdma_ucm_conn_param *param);
int shfi_cm_accept(struct shfi_cm_id *id,
		   const struct rdma_ucm_conn_param *param);
int shfi_cm_reject(struct shfi_cm_id *id, enum shfi_cm_reason reason,
		   const void *data, size_t length);
int shfi_cm_disconnect(struct shfi_cm_id *id);

/* Tells the peer that @id is about to be destroyed. */
void shfi_cm_abandon(struct shfi_cm_id *id);
uint32_t shfi_cm_choose_psn(void);

/* receive.c: what the peer does to a connection */
void shfi_cm_receive(const struct shfi_cm_msg *msg);
int shfi_cm_establish(struct shfi_cm_id *id);

/* query.c */
void shfi_cm_describe(const struct shfi_cm_id *id,
		      struct shfi_cm_description *description);
int shfi_cm_report_listener(const struct shfi_fabric_device *device,
			    uint32_t first_handle, struct shfi_cm_reply *reply);

/* groups.c */
int shfi_cm_join(struct shfi_cm_id *id,
		 const struct rdma_ucm_join_mcast *request, uint32_t *handle);
struct shfi_cm_group *shfi_cm_find_group(uint32_t handle);
void shfi_cm_leave(struct shfi_cm_group *group);

#endif
