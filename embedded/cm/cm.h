/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The service's connection manager, which does the work of the kernel's rdma_ucm, rdma_cm and
 * ib_cm. Functions that return int give zero or a negative errno.
 */
#ifndef SHFI_EMBEDDED_CM_CM_H
#define SHFI_EMBEDDED_CM_CM_H

#include "../../fabric/cm_messages.h"
#include "../service/service.h"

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

#define SHFI_CM_UDP_QKEY 0x01234567
#define SHFI_CM_HOP_LIMIT 64
#define SHFI_CM_MAX_BACKLOG 1024
#define SHFI_CM_MAX_ACK_TIMEOUT 31

/* A CM message, with its route and the fields of its MAD header that vary. */
struct shfi_cm_msg {
	struct shfi_ip_route route;
	enum shfi_cm_attribute attribute;
	uint64_t transaction;
	union shfi_cm_message message;
	uint32_t sender; /* the member whose id sends it, or zero */
	/* On InfiniBand, ports of the subnet and a P_Key. */
	uint16_t from, to, pkey;
	/* These are set when the message is received. */
	struct shfi_fabric_device *device; /* on RoCE */
	bool is_remote;
};

/* An event that has yet to be sent to its member. */
struct shfi_cm_event {
	STAILQ_ENTRY(shfi_cm_event) entry;
	struct shfi_cm_notice notice;
};

/* A member's part of the connection manager. */
struct shfi_cm_user {
	struct shfi_member *member;
	int capture_fd; /* or -1 */
	struct shfi_cm_loss loss;
	struct shfi_table ids; /* by handle */
	unsigned int join_count;
	/* The ids of which the member is to get a snapshot. */
	TAILQ_HEAD(, shfi_cm_id) changed;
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

/* A query to the SA. */
struct shfi_sa_question {
	uint32_t port;
	uint8_t method;
	uint16_t attribute;
	uint64_t components;
	const void *record;
	size_t size;
	uint32_t timeout_ms;
};

struct shfi_sa_request {
	LIST_ENTRY(shfi_sa_request) entry;
	uint32_t transaction; /* zero unless it awaits an answer */
	struct event *timer;
	/* @record is valid only if @err is zero. */
	void (*done)(struct shfi_sa_request *request, int err,
		     const void *record);
};

/* All of an id that a new service needs. It has no pointer that is followed. */
#define SHFI_CM_RECORD_FIELDS                                                                    \
	uint32_t handle;                                                                         \
	uint32_t comm_id; /* by which the peer knows this id */                                  \
	uint32_t ifindex; /* of its device */                                                    \
	uint32_t peer_member; /* zero unless the peer is known, and on this fabric */            \
	/* The application's cookie; on the passive side, zero until the request is accepted. */ \
	uint64_t uid;                                                                            \
	uint8_t is_child; /* a peer's connect request has created it */                          \
	/* Set by the peer's REQ or REP, until a later connection names the same remote QP. */   \
	uint8_t has_peer_qp;                                                                     \
	uint8_t has_device;                                                                      \
	uint8_t reuses_address;                                                                  \
	struct shfi_cm_peer_qp peer_qp;                                                          \
	uint32_t state; /* enum shfi_cm_state */                                                 \
	uint16_t port_space;                                                                     \
	uint8_t qp_type, mtu;                                                                    \
	union shfi_cm_address source, destination;                                               \
	struct shfi_cm_conn_params params;                                                       \
	struct shfi_ip_route route;                                                              \
	uint16_t port, peer_port; /* in the subnet */                                            \
	uint16_t pkey; /* zero until an address or a path names the partition */                 \
	uint8_t asks_for_path, has_own_ack_timeout;                                              \
	struct shfi_path_record path;                                                            \
	uint64_t transaction;                                                                    \
	struct shfi_cm_msg last; /* the last message sent */                                     \
	int backlog; /* a listener's limit on unread connect requests */                         \
	uint32_t qkey;                                                                           \
	uint8_t type_of_service, ack_timeout;                                                    \
	int family_only; /* the AFONLY option, or negative if it was never set */                \
	uint32_t service; /* the port space and port that the id is bound to, or zero */

struct shfi_cm_record {
	SHFI_CM_RECORD_FIELDS
};

_Static_assert(sizeof(struct shfi_cm_record) <= sizeof(struct shfi_cm_blob),
	       "the record outgrew its room");

struct shfi_cm_id {
	/* As with Linux's struct_group(), the fields can be reached alone or as a whole. */
	union {
		struct shfi_cm_record record;
		struct {
			SHFI_CM_RECORD_FIELDS
		};
	};
	struct shfi_cm_user *user;
	/* That of @port. On RoCE, the only one that the id can be bound to. */
	struct shfi_fabric_device *device;
	LIST_ENTRY(shfi_cm_id)
	comm_entry, child_entry, peer_qp_entry, port_entry;
	struct shfi_sa_request path_request;
	LIST_HEAD(, shfi_cm_join) joins;
	struct event *timer;
	int resends; /* how often @last has been resent */
	int unread; /* connect requests, of a listener on RoCE */
	/* It has been restored, and may have missed a message while there was no service. */
	bool is_unsettled;

	TAILQ_ENTRY(shfi_cm_id) changed_entry;
	bool is_changed, is_known_to_member;
	/* Those about this id. A connect request is about its new id. */
	STAILQ_HEAD(, shfi_cm_event) events;
};

/* Mixed into hashes of what other hosts send. */
extern uint32_t shfi_cm_salt;
extern unsigned int shfi_cm_id_count;

/* The body may destroy @id. A break leaves only the member's ids. */
#define shfi_cm_for_each_id(member, handle, id)     \
	TAILQ_FOREACH(member, &shfi_members, entry) \
		if ((member)->cm)                   \
			shfi_table_for_each(&(member)->cm->ids, handle, id)

/* ids.c */

struct shfi_cm_id *shfi_cm_create_id(struct shfi_cm_user *user,
				     struct shfi_fabric_device *device,
				     uint16_t port_space, uint8_t qp_type);
/* Enters an id that has its record and device. A zero handle is replaced by a new one. */
int shfi_cm_enter_id(struct shfi_cm_user *user, struct shfi_cm_id *id);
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

/* users.c */

/* NULL if there is no memory. */
struct shfi_cm_user *shfi_cm_user_of(struct shfi_member *member);
/* How many members have asked for their messages to be lost. */
extern unsigned int shfi_cm_lossy_users;
/* Draws the fate of a message from the member that has this @number. */
bool shfi_cm_loses_message_of(uint32_t number);
/* Has the member sent a snapshot of @id, after those of the ids that changed before. */
void shfi_cm_touch(struct shfi_cm_id *id);
/* Withdraws whatever the member was to be sent about @id. */
void shfi_cm_untouch(struct shfi_cm_id *id);

/*
 * Queues an event, whose other fields the caller fills in. If the event cannot be queued, what the
 * caller writes is discarded.
 */
struct rdma_ucm_event_resp *
shfi_cm_raise(struct shfi_cm_id *id, enum shfi_cm_event_type type, int status);
/* The same for a connect request. Returns NULL if it cannot be queued. */
struct rdma_ucm_event_resp *shfi_cm_raise_request(struct shfi_cm_id *listener,
						  struct shfi_cm_id *child);

/* address.c */
size_t shfi_cm_address_size(const union shfi_cm_address *address);
uint16_t shfi_cm_port(const union shfi_cm_address *address);
void shfi_cm_set_port(union shfi_cm_address *address, uint16_t port);
uint64_t shfi_cm_service_id(const struct shfi_cm_id *id,
			    const union shfi_cm_address *address);
void shfi_cm_gid_address(union shfi_cm_address *address, const uint8_t *gid,
			 uint16_t pkey, uint64_t service_id);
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
/* For an id whose @service has been restored. */
void shfi_cm_hold_port(struct shfi_cm_id *id);
void shfi_cm_release_port(struct shfi_cm_id *id);

/* @address is NULL for a request that has no IP header. */
struct shfi_cm_id *shfi_cm_find_listener(const struct shfi_cm_msg *msg,
					 uint64_t service_id,
					 const union shfi_cm_address *address);
/* The subnet's port of the listener for an IP address, or else of the last for its port number; or SHFI_NO_PORT. */
uint32_t shfi_cm_listening_port(uint16_t space,
				const union shfi_cm_address *address);

/* paths.c, which is for InfiniBand. Ports are indexes in the subnet. */

bool shfi_cm_sees_port(const struct shfi_cm_id *id, uint32_t port);
void shfi_cm_use_port(struct shfi_cm_id *id, uint32_t port);
/* The port with @gid among those that the id's program sees, or SHFI_NO_PORT. */
uint32_t shfi_cm_own_port(const struct shfi_cm_id *id, const uint8_t *gid);
/* For a @source that is ours. */
void shfi_cm_choose_port(struct shfi_cm_id *id,
			 const union shfi_cm_address *source);
/* Sets the id's route, and the ports at its ends. */
void shfi_cm_find_ports(struct shfi_cm_id *id,
			const union shfi_cm_address *destination);
/* Ends with an event. */
void shfi_cm_ask_for_path(struct shfi_cm_id *id, uint32_t timeout_ms);
bool shfi_cm_gets_through(const struct shfi_cm_msg *msg);
/* These serve RoCE too. */
uint16_t shfi_cm_pkey(const struct shfi_cm_id *id);
uint8_t shfi_cm_port_number(const struct shfi_cm_id *id);

/* sa_client.c */

/* @request is NULL if no answer is wanted. It may be done before this returns. */
void shfi_sa_send(const struct shfi_sa_question *question,
		  struct shfi_sa_request *request);
void shfi_sa_cancel(struct shfi_sa_request *request);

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
/* Gives an id the path that its route implies, where no SA is asked: on RoCE, and on the passive side. */
void shfi_cm_assume_path(struct shfi_cm_id *id);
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
 * to deliver it and its answer. Otherwise either may be lost.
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
/* For a restored id: repeats its message if that awaits an answer, and starts its timer again. */
void shfi_cm_resume(struct shfi_cm_id *id);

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

/* receive.c: what the peer does to a connection */
void shfi_cm_receive(const struct shfi_cm_msg *msg);
int shfi_cm_establish(struct shfi_cm_id *id);

/* query.c */
void shfi_cm_describe(const struct shfi_cm_id *id,
		      struct shfi_cm_description *description);

/* groups.c */
/* @group is the member's handle for it. */
int shfi_cm_join(struct shfi_cm_id *id,
		 const struct rdma_ucm_join_mcast *request, uint32_t group);
/* A @group of zero stands for all. */
void shfi_cm_leave(struct shfi_cm_id *id, uint32_t group);

#endif
