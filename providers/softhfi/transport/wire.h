/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What the transport needs of a link. The transport has no lock, thread or
 * clock: the link calls it, under the link's lock, and keeps time for it.
 */
#ifndef SHFI_TRANSPORT_WIRE_H
#define SHFI_TRANSPORT_WIRE_H

#include "message.h"

struct shfi_qp;
struct shfi_wire;

/* Each half of a QP has at most one message queued on the wire. */
enum shfi_role {
	SHFI_REQUESTER,
	SHFI_RESPONDER,
};

enum shfi_send_result {
	SHFI_SENT,
	SHFI_QUEUED, /* shfi_transport_sent() will follow */
	SHFI_BLOCKED, /* no room; shfi_transport_transmit() will follow */
	SHFI_FAULT, /* the payload could not be read */
};

/* What the wire knows of a request packet that has left it. */
enum shfi_receipt {
	SHFI_EXECUTED, /* as good as an ACK */
	SHFI_ACCEPTED, /* the peer owes a response */
	SHFI_IN_DOUBT, /* refused, or possibly lost */
	SHFI_RETURNED, /* to be sent again, as when its payload could not be fetched */
};

enum shfi_placement {
	SHFI_NOT_PLACED, /* it is to be sent */
	SHFI_PLACED,
	SHFI_PLACED_WITH_FAULT, /* but its result could not be stored */
	SHFI_PLACING, /* in part; shfi_transport_transmit() will follow */
	SHFI_TOO_SOON, /* once all before it are complete */
};

struct shfi_wire_ops {
	enum shfi_send_result (*send)(struct shfi_wire *wire,
				      struct shfi_qp *qp,
				      const struct shfi_message *message);
	/* These two only where the wire @places. The first is for a new request. */
	enum shfi_placement (*place)(struct shfi_wire *wire, struct shfi_qp *qp,
				     const struct shfi_send_wqe *wqe);
	/* Ends whatever leave the peer has to reach memory through the QP. */
	void (*revoke)(struct shfi_wire *wire, struct shfi_qp *qp);
	/* Drops the role's queued message, and a requester's receipts. */
	void (*cancel)(struct shfi_wire *wire, struct shfi_qp *qp,
		       enum shfi_role role);
	/*
	 * Says that the request being received was taken, and is finished
	 * with. Returns false if the sender will not learn of that.
	 */
	bool (*confirm)(struct shfi_wire *wire);
	/* Calls shfi_requester_timeout() after @delay, unless SHFI_NEVER. */
	void (*set_timer)(struct shfi_wire *wire, struct shfi_qp *qp,
			  uint64_t delay);
	/* May be NULL. The requester is about to go back, for a packet that was lost. */
	void (*note_loss)(struct shfi_wire *wire, struct shfi_qp *qp);
	/*
	 * Only for a QP that is @watched, before a new request. Returns true if that has to
	 * wait; shfi_transport_transmit() will follow.
	 */
	bool (*hold_back)(struct shfi_wire *wire, struct shfi_qp *qp,
			  const struct shfi_send_wqe *wqe);
	/* Asks for the work of shfi_requester_deferred() to be done. */
	void (*defer)(struct shfi_wire *wire, struct shfi_qp *qp);
};

struct shfi_wire {
	const struct shfi_wire_ops *ops;
	struct shfi_counters *counters; /* the first port's of the subnet */
	uint8_t first_port; /* of the device */
	bool peer_gone;
	bool places; /* it may reach the peer's memory by itself */
};

static inline struct shfi_counters *shfi_counters_at(struct shfi_wire *wire,
						     size_t port)
{
	return &wire->counters[port * (size_t)SHFI_MAX_LANES];
}

static inline void shfi_count_at(struct shfi_wire *wire, size_t port,
				 enum shfi_counter counter, uint64_t amount)
{
	shfi_counters_at(wire, port)->value[counter] += amount;
}

/* For what is of no one port. */
static inline void shfi_count(struct shfi_wire *wire, enum shfi_counter counter,
			      uint64_t amount)
{
	shfi_count_at(wire, wire->first_port, counter, amount);
}

static inline enum shfi_role shfi_role_of(enum shfi_op op)
{
	return shfi_op_is_response(op) ? SHFI_RESPONDER : SHFI_REQUESTER;
}

#endif
