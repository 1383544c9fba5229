/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A channel carries the packets of some QPs: it is a lane of shared memory, or a lane of
 * an endpoint's RoCE sockets. Its lock is also the lock of those QPs, so a verb takes only one.
 * The layers above know a channel only by what is in this file.
 */
#ifndef SHFI_TRANSPORT_CHANNEL_H
#define SHFI_TRANSPORT_CHANNEL_H

#include "endpoint.h"
#include "event.h"
#include "sdma.h"

struct shfi_futex;
struct shfi_response;
struct shfi_xrc_target;

/* What a connected QP holds of its channel, from RTR until it is reset. */
struct shfi_route {
	struct shfi_channel *channel;
	/* If the channel can lose packets; it begins a block from malloc(). */
	struct shfi_flow *flow;
	void *handle; /* the channel's own */
	uint32_t dest_qp;
};

/* How a channel would like a new WRITE, READ or atomic to go. */
enum shfi_placement {
	SHFI_AS_PACKETS,
	SHFI_DIRECTLY,
	SHFI_DIRECTLY_LATER, /* once all requests before it are complete */
};

/* Unless its comment says otherwise, each is called with the channel's lock held. */
struct shfi_channel_ops {
	/* Sends one packet. Its @qp may be NULL if the payload is inline. */
	enum shfi_send_result (*send)(struct shfi_channel *channel,
				      struct shfi_qp *qp,
				      const struct shfi_message *message);
	/* Lets all that has been sent leave, calls shfi_channel_release(), and wakes the peer. */
	void (*unlock)(struct shfi_channel *channel);

	/* With no lock: whether receive() may find something. For a caller that looks again, it @may_pause. */
	bool (*poll)(struct shfi_channel *channel, bool may_pause);
	/* Passes a bounded number of packets to their QPs. Returns false if there was nothing. */
	bool (*receive)(struct shfi_channel *channel, bool by_poller);

	/* Whether the XRC request being received comes from the initiator of @target. */
	bool (*is_from_peer)(struct shfi_channel *channel,
			     const struct shfi_xrc_target *target);
	/* Opens a route to that initiator, whose number is in @route. Returns false if it cannot. */
	bool (*route_back)(struct shfi_channel *channel,
			   struct shfi_route *route);
	/* Gives up a route. The caller frees its flow. */
	void (*put_route)(struct shfi_channel *channel,
			  const struct shfi_route *route);

	/* The rest may be NULL. */

	/*
	 * Has the next packet wake the progress thread. Returns true if one has come already. While the
	 * pollers hold the lease, this is only for a passive channel, and only for one-sided requests.
	 * Those have been finding no poller, as when the application goes on to spin on memory.
	 */
	bool (*arm)(struct shfi_channel *channel, bool is_leased);
	/* Has the next packet wake @futex instead. The caller then looks for one that has come already. */
	void (*add_waiter)(struct shfi_channel *channel,
			   struct shfi_futex *futex);
	/* With no lock. No packet then wakes anyone, until the channel is armed. */
	void (*remove_waiter)(struct shfi_channel *channel);
	/* Tells the peer whether a request has to wait for our progress thread to wake. */
	void (*set_passive)(struct shfi_channel *channel, bool passive);
	/*
	 * The PIO fast path. Each sends the QP's next packet, whose payload is at @data, or returns
	 * false. See shfi_requester_send_bare(). A channel has all three if it has @send_plain.
	 */
	bool (*send_bare)(struct shfi_channel *channel, struct shfi_qp *qp,
			  const void *data, uint32_t length);
	bool (*send_plain)(struct shfi_channel *channel, struct shfi_qp *qp,
			   const struct shfi_send_wqe *wqe, const void *data);
	bool (*respond_plain)(struct shfi_channel *channel, struct shfi_qp *qp,
			      const struct shfi_response *response,
			      const void *data);

	/* With no lock: whether an acknowledgement is to come, for which no QP has a timer. */
	bool (*awaits_acks)(struct shfi_channel *channel);
	/* The QP wants no receipt for the packets that it has sent so far. */
	void (*forget_receipts)(struct shfi_channel *channel,
				const struct shfi_qp *qp);
	/* Gives the positions of the first entry that the peer has not consumed, and of the next to be written. */
	void (*get_positions)(struct shfi_channel *channel, uint32_t *tail,
			      uint32_t *head);
	/* Whether a switch would mark a packet with FECN now. */
	bool (*is_congested)(struct shfi_channel *channel);
	/* With no lock: a thread waits on @cpu. Returns true if the peer was last seen there too. */
	bool (*note_cpu)(struct shfi_channel *channel, int cpu, bool is_poller);
	/* With no lock: a poller has waited for long, so the peer may have stopped polling. */
	void (*nudge)(struct shfi_channel *channel);
	/* Records a packet in the capture file. @qp is NULL if the packet was for no QP. */
	void (*capture)(struct shfi_channel *channel, const struct shfi_qp *qp,
			const struct shfi_packet *packet, bool was_received);

	/* Direct placement. These are called only while the channel has a @reference_size. */

	/* For the new request at @position of the QP's send queue. */
	enum shfi_placement (*choose_placement)(struct shfi_channel *channel,
						struct shfi_qp *qp,
						uint32_t position);
	/* Moves the next piece of an expected descriptor, whose @rest is left, and gives its length. */
	enum shfi_send_result (*place)(struct shfi_channel *channel,
				       const struct shfi_qp *qp,
				       const struct shfi_message *rest,
				       uint32_t *length);
	/* The PIO fast path: does a whole short request through a TID mapping, or returns SHFI_NO_TID. */
	enum shfi_send_result (*place_plain)(struct shfi_channel *channel,
					     const struct shfi_qp *qp,
					     const struct shfi_send_wqe *wqe);
	/* Sends the start of @message by reference, and cuts its header down to that part. */
	enum shfi_send_result (*refer)(struct shfi_channel *channel,
				       struct shfi_qp *qp,
				       struct shfi_message *message);
	/* Revokes the TID entries of keys that were withdrawn, and those of the QP @qp_num, if any. */
	void (*revoke)(struct shfi_channel *channel, uint32_t qp_num);
	/* From now on everything goes as packets, in both directions. */
	void (*end_placement)(struct shfi_channel *channel);
};

#define SHFI_EVERY_QP UINT32_MAX

/* A call that can block, and whose result the packet being received needs. */
struct shfi_blocking_call {
	int (*run)(struct shfi_channel *channel, const uint64_t *arguments);
	uint64_t arguments[3];
};

/* Tells when all the packets that were waiting at some moment have been received. */
struct shfi_backlog {
	uint64_t capacity; /* in any unit */
	/* Rises with what is received, and by @capacity whenever nothing more waits. */
	uint64_t turnover;
	/* An XRC request was not taken, through no fault of its sender, who is to repeat it. */
	bool wants_repeat;
};

enum shfi_heat {
	SHFI_COLD_CHANNEL, /* it is not polled */
	SHFI_COOLING, /* it has not been used since the progress thread last looked */
	SHFI_HOT,
};

/* The longest payload that gets through a path's links, in bytes. The two directions may take different ones. */
struct shfi_link_mtus {
	uint16_t out, in;
};

/* The path of a channel's last datagram. */
struct shfi_last_path {
	struct shfi_address address;
	struct shfi_link_mtus mtus;
	union shfi_path path;
};

/* The last multicast that a channel has received, and how the switches lead it to @port. */
struct shfi_last_flood {
	union shfi_path path;
	uint16_t port;
	uint16_t mtu; /* of its way there, in bytes; or zero if there is none */
};

/* Fields that are accessed with READ_ONCE() are hints outside the lock. */
struct shfi_channel {
	struct shfi_lock lock;
	bool open, peer_gone;
	bool runnable; /* it has work that no packet and no credit will announce */
	bool has_timers;
	bool polls_by_system_call;
	bool passive; /* see set_passive() */
	/* It has worked on a one-sided request. Whoever wants to know clears this first. */
	bool has_served;
	_Atomic uint8_t heat;
	/* It changes only when the channel is wrapped, and to a table that was filled in beforehand. */
	const struct shfi_channel_ops *ops;
	/* Not zero from the first packet of a batch until the batch's ACKs have left. */
	_Atomic uint64_t unacked_batch;
	uint64_t batches;
	uint32_t subnet_changes; /* that the paths of its QPs have followed */
	const struct shfi_subnet *subnet;
	struct shfi_endpoint_memory *memory;

	/* Messages shorter than this may go by PIO. */
	uint32_t pio_size;
	/* The most payload in a fragment, if more than one MTU; and in a descriptor's turn. */
	uint32_t fragment_size, turn_size;
	/* From this length on, a SEND goes by reference. Zero if there is no direct placement. */
	uint32_t reference_size;
	/* If a short request is placed directly only for want of a poller: the peer's hint of that. */
	_Atomic uint32_t *peer_is_passive;
	uint64_t long_bytes; /* that it has moved off the fast path, either way */
	uint32_t short_packets; /* counts the short requests that had no need of direct placement */
	struct shfi_sdma sdma;

	struct shfi_endpoint *endpoint;
	unsigned int index; /* in the poll set */
	uint16_t first_port; /* of the device */
	uint16_t counted_paths; /* the head of its list, which was used last */
	struct shfi_counters *counters; /* for the device's first port */
	/* Both are as of @subnet_changes, and have no path until they are filled in. */
	struct shfi_last_path last_path;
	struct shfi_last_flood last_flood;
	uint64_t deadline; /* no timer ends before this */
	TAILQ_HEAD(, shfi_qp) qps, timed_qps;
	struct shfi_xrc_responders *xrc_responders;
	/* Shared by its flows, if it has been made to lose packets and has no other. */
	struct shfi_congestion *congestion;
	struct shfi_debug_wrapper *wrapper; /* NULL if it sends nothing */

	/* The channel whose receive() brings this one's packets. It may be this one. */
	struct shfi_channel *rx;
	struct shfi_backlog backlog;
	struct shfi_blocking_call wanted_call, last_call;
	int last_result;
	uint32_t call_epoch;
};

static inline struct shfi_counters *
shfi_counters_at(struct shfi_channel *channel, size_t port)
{
	return &channel->counters[(port - channel->first_port) %
				  SHFI_MAX_PORTS * (size_t)SHFI_MAX_LANES];
}

/*
 * With the lock held: where to count what crosses the cables of @path. Returns NULL if the path is
 * barred, or the endpoint counts too many already.
 */
struct shfi_path_counters *shfi_path_counters(struct shfi_channel *channel,
					      union shfi_path path);

static inline struct shfi_counters *
shfi_counters_on(struct shfi_channel *channel, union shfi_path path)
{
	struct shfi_path_counters *counted = shfi_path_counters(channel, path);

	return counted ? &counted->counters :
			 shfi_counters_at(channel, path.source);
}

static inline void shfi_count_at(struct shfi_channel *channel, size_t port,
				 enum shfi_counter counter, uint64_t amount)
{
	shfi_counters_at(channel, port)->value[counter] += amount;
}

/* For what belongs to no particular port. */
static inline void shfi_count(struct shfi_channel *channel,
			      enum shfi_counter counter, uint64_t amount)
{
	shfi_count_at(channel, channel->first_port, counter, amount);
}

/* Adds a channel to the poll set, under the endpoint's mutex. Its other fields start as zero. */
void shfi_channel_init(struct shfi_channel *channel,
		       struct shfi_endpoint *endpoint);

/* These need no lock. */

void shfi_channel_set_heat(struct shfi_channel *channel, enum shfi_heat heat);

static inline void shfi_channel_keep_hot(struct shfi_channel *channel)
{
	/* Relaxed: nothing else is read on the strength of it. */
	if (unlikely(atomic_load_explicit(&channel->heat,
					  memory_order_relaxed) != SHFI_HOT))
		shfi_channel_set_heat(channel, SHFI_HOT);
}

static inline bool shfi_channel_has_work(struct shfi_channel *channel,
					 bool may_pause)
{
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): Linux's READ_ONCE sizes a pointer */
	return READ_ONCE(channel->ops)->poll(channel, may_pause) ||
	       READ_ONCE(channel->runnable);
}

/* While it does, pollers must keep looking at the channel, however long that takes. */
static inline bool shfi_channel_awaits_acks(struct shfi_channel *channel)
{
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): Linux's READ_ONCE sizes a pointer */
	const struct shfi_channel_ops *ops = READ_ONCE(channel->ops);

	return READ_ONCE(channel->has_timers) ||
	       (ops->awaits_acks && ops->awaits_acks(channel));
}

/*
 * The application may end its process as soon as it has a receive's completion, and the sender
 * must have been told by then. ACKs leave once for each batch of packets, so a poller that may
 * have taken completions from another thread's batch waits for the end of that batch.
 */
static inline void shfi_channel_await_acks_sent(struct shfi_channel *channel)
{
	/* Acquire, both: they pair with shfi_channel_release(). */
	uint64_t batch = atomic_load_explicit(&channel->unacked_batch,
					      memory_order_acquire);

	for (unsigned int attempt = 0;
	     unlikely(batch) &&
	     atomic_load_explicit(&channel->unacked_batch,
				  memory_order_acquire) == batch;
	     attempt++)
		shfi_back_off(attempt);
}

/* These take the lock. The first receives all that has arrived so far. */
void shfi_channel_catch_up(struct shfi_channel *channel);
void shfi_channel_run_timers(struct shfi_channel *channel, uint64_t now);

/* The rest need the lock held. */

/* Receives and sends for a bounded time, and unlocks. Returns false if there was no work. */
bool shfi_channel_service(struct shfi_channel *channel, bool by_poller);

/* For ops->unlock(), once every ACK has left. */
static inline void shfi_channel_release(struct shfi_channel *channel)
{
	/* Release: pairs with shfi_channel_await_acks_sent(). */
	atomic_store_explicit(&channel->unacked_batch, 0, memory_order_release);
	shfi_unlock(&channel->lock);
}

/* For a thread that goes on holding another spin lock, and so cannot deliver events yet. */
static inline void shfi_channel_unlock_nested(struct shfi_channel *channel)
{
	if (unlikely(channel->sdma.has_work))
		shfi_sdma_run(channel);
	channel->ops->unlock(channel);
}

/* Sends what the channel's QPs have ready, unlocks, and delivers their events. */
static inline void shfi_channel_unlock(struct shfi_channel *channel)
{
	shfi_channel_unlock_nested(channel);
	shfi_deliver_events();
}

void shfi_channel_refresh(struct shfi_channel *channel);

static inline bool shfi_channel_is_prepared(struct shfi_channel *channel)
{
	/* Relaxed: nothing else is read on the strength of it. */
	return atomic_load_explicit(&channel->heat, memory_order_relaxed) ==
		       SHFI_HOT &&
	       READ_ONCE(channel->subnet->changes) == channel->subnet_changes;
}

/* Before packets move, so that the channel is polled, and none goes by a port that is down. */
static inline void shfi_channel_prepare(struct shfi_channel *channel)
{
	if (unlikely(!shfi_channel_is_prepared(channel)))
		shfi_channel_refresh(channel);
}

/* For ops->receive(), before it passes the first packet of a batch to a QP of @channel. */
static inline void shfi_channel_begin_batch(struct shfi_channel *channel)
{
	shfi_channel_prepare(channel);
	/* Pairs with the fence in shfi_is_locked(): whoever sees the work gone sees the lock taken. */
	atomic_thread_fence(memory_order_release);
	/* Relaxed: the CQ's lock carries it to shfi_channel_await_acks_sent(). */
	atomic_store_explicit(&channel->unacked_batch, ++channel->batches,
			      memory_order_relaxed);
}

/*
 * Returns the result of @call, if that has been made for the packet being received. Otherwise
 * it returns EINPROGRESS, and the caller changes nothing. The channel then leaves the packet
 * where it is, makes the call with no lock held, and passes the same packet up again.
 */
int shfi_channel_call(struct shfi_channel *channel,
		      struct shfi_blocking_call call);

/* For ops->receive(), after a packet. Returns false if that has to stay, for such a call. */
static inline bool shfi_channel_finish_packet(struct shfi_channel *rx)
{
	if (unlikely(rx->wanted_call.run))
		return false;
	rx->last_call.run = NULL;
	rx->call_epoch++;
	return true;
}

/* The first step of choose_placement(), for a request that suits PIO. If false, it goes as a packet. */
static inline bool shfi_channel_may_place(struct shfi_channel *channel,
					  bool is_oldest)
{
	/* Relaxed: it is a hint. */
	if (!channel->peer_is_passive ||
	    (is_oldest && atomic_load_explicit(channel->peer_is_passive,
					       memory_order_relaxed)))
		return true;
	channel->short_packets++;
	return false;
}

/* Has a poller or the progress thread come and service the channel. */
void shfi_channel_set_runnable(struct shfi_channel *channel);
/* Has some thread lock and unlock the channel, no later than @deadline. */
void shfi_channel_wake_at(struct shfi_channel *channel, uint64_t deadline);
/* Calls shfi_requester_run_timers() at @deadline. SHFI_NEVER stops the timer. */
void shfi_channel_set_timer(struct shfi_qp *qp, uint64_t deadline);

/* Gives a QP a route, or takes it away. See also shfi_qp_move(). */
void shfi_channel_add_qp(struct shfi_qp *qp, const struct shfi_route *route);
void shfi_channel_remove_qp(struct shfi_qp *qp);

/* Gives each QP a flow, as the channel may lose packets from now on. */
void shfi_channel_become_lossy(struct shfi_channel *channel,
			       struct shfi_congestion *congestion);

/* Tells the QPs of a channel that is no longer @open that its peer has gone, or @has_misbehaved. */
void shfi_channel_close(struct shfi_channel *channel, bool has_misbehaved);

#endif
