/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Expected receive, which users know as direct placement: payload that goes from one process's
 * memory into another's with no ring between. As in hfi1, the owner of the memory first publishes
 * a TID entry for it. This is the state of one lane, whose lock guards it.
 */
#ifndef SHFI_TID_TID_H
#define SHFI_TID_TID_H

#include "../transport/qp.h"
#include "peer.h"

/* From this length on, one copy by system call on both cores may beat two copies through a ring. */
#define SHFI_LONG_BY_CALL (256U << 10)

/* A copy through a TID mapping always does, once it has paid for setting the mapping up. */
#define SHFI_LONG_BY_MAPPING (32U << 10)

/* The most that is copied at once. */
#define SHFI_DIRECT_SLICE (1U << 20)

/* A TID entry that we have given the peer. The table has only a copy, which the peer could change. */
struct shfi_tid_record {
	uint32_t generation; /* zero: the slot is free */
	bool refused; /* not dumpable, or no TID mapping: never published */
	uint64_t mapping;
	struct shfi_tid_range range;
};

/* A private, validated copy of one of the peer's TID entries. */
struct shfi_cached_tid {
	uint32_t generation; /* zero: the slot is empty */
	uint32_t slot;
	struct shfi_tid_range range;
	/* With the module: the TID mapping, and the address in it of the first covered byte. */
	struct shfi_tid_status *mapping;
	size_t mapping_size;
	char *covered;
};

/* For choosing between system calls and the ring, for a series of short requests. */
struct shfi_series {
	uint64_t began, last_call;
	uint8_t doublings;
	bool is_stream; /* that is on the ring */
};

/* The same for long messages. */
struct shfi_laps {
	uint64_t began, bytes_before; /* of this lap */
	uint64_t last_time;
	uint8_t left, between_trials;
	bool by_ring, is_trial;
};

struct shfi_tid {
	struct shfi_peer *peer;
	struct shfi_tid_table *own_table, *peer_table;
	struct shfi_channel *channel;
	/* As a one-sided request would; or, to help with a copy, only if none of its threads is polling. */
	void (*wake_peer)(struct shfi_tid *tid, bool as_request);

	/* Arrays of SHFI_TID_ENTRIES, allocated on first use. The second is the TID cache. */
	struct shfi_tid_record *records;
	struct shfi_cached_tid *cache;
	struct shfi_key_entry *keys;
	uint32_t count; /* records in use; only a hint without the lock */
	uint32_t last_generation, conflicts;
	uint32_t placed_key; /* of the last expected descriptor, if that succeeded */

	uint32_t last_offer; /* of ours */
	uint32_t seen_offer; /* of the peer's; READ_ONCE() gives a hint */

	struct shfi_series series;
	struct shfi_laps laps;
};

/* owner.c: the entries that we give */

/*
 * Publishes a TID entry for the zone of @iova, if @key passes shfi_key_is_plain(). The entry has
 * the access that both the key and the QP allow. Returns the slot, or -1.
 */
int shfi_tid_register(struct shfi_tid *tid, const struct shfi_qp *qp,
		      uint32_t key, uint64_t iova);

/* See the channel's revoke(). Once it returns, the peer can move no byte through those entries. */
void shfi_tid_revoke(struct shfi_tid *tid, uint32_t qp_num);

/* cache.c: the entries that the peer has given us */

/* These return a cached TID entry, or NULL. It was valid just now, but may be revoked any time. */
struct shfi_cached_tid *shfi_tid_cache_get(struct shfi_tid *tid,
					   unsigned int slot,
					   uint32_t generation);
struct shfi_cached_tid *shfi_tid_cache_find(struct shfi_tid *tid,
					    uint32_t qp_num, uint32_t key,
					    uint64_t iova);

static inline void *shfi_mapped_address(const struct shfi_cached_tid *cached,
					uint64_t iova)
{
	return cached->covered + (iova - shfi_covered_start(&cached->range));
}

/* Drops a cached entry whose TID mapping has failed, and asks the owner for a new entry. */
void shfi_tid_cache_invalidate(struct shfi_tid *tid,
			       struct shfi_cached_tid *cached);

/* Call after each access through a TID mapping. Returns whether it reached the owner's memory. */
static inline bool shfi_mapping_was_valid(struct shfi_tid *tid,
					  struct shfi_cached_tid *cached)
{
	/* A compiler barrier is enough: this thread's own page fault sets the flag. */
	atomic_signal_fence(memory_order_seq_cst);
	if (likely(!READ_ONCE(cached->mapping->missed)))
		return true;
	shfi_tid_cache_invalidate(tid, cached);
	return false;
}

/* Drops the entries of the peer's QP @qp_num, as their TID mappings keep the module loaded. */
void shfi_tid_cache_drop(struct shfi_tid *tid, uint32_t qp_num);

/* copy.c */

enum shfi_copy_direction {
	SHFI_FROM_PEER,
	SHFI_TO_PEER,
};

struct shfi_tid_piece {
	char *local;
	uint64_t iova;
	uint32_t length;
	enum shfi_copy_direction direction;
	bool end_last; /* as for SHFI_COPY_END_LAST */
};

/* After a failure, any of the bytes may have moved but the last. */
bool shfi_tid_copy(struct shfi_tid *tid, struct shfi_cached_tid *cached,
		   struct shfi_tid_piece piece);

/* Wakes the peer's thread as a request would, by an offer that is closed at once. */
void shfi_tid_rouse(struct shfi_tid *tid);
/* Does the half of a long copy that the peer offers, if it still does. */
void shfi_tid_help(struct shfi_tid *tid);

/* Needs no lock. */
static inline bool shfi_tid_has_offer(struct shfi_tid *tid)
{
	return READ_ONCE(tid->count) &&
	       shfi_hint(&READ_ONCE(tid->peer_table)->offer.state) /
			       SHFI_OFFER_STATES !=
		       READ_ONCE(tid->seen_offer);
}

/* choice.c: for a peer that is reached by system call */

/* Whether to prefer the ring for a message of @length, if the peer is awake. */
bool shfi_tid_ring_is_faster(struct shfi_tid *tid, uint32_t length);
/* The same for a one-sided request whose target is asleep. If not, this may wake the target for the next. */
bool shfi_tid_wakes_by_ring(struct shfi_tid *tid, const struct shfi_qp *qp);

/* expected.c: WRITEs, READs and atomics, which their requester does. The first three are a channel's operations. */

enum shfi_placement shfi_tid_choose(struct shfi_tid *tid,
				    const struct shfi_qp *qp,
				    uint32_t position);
enum shfi_send_result shfi_tid_place(struct shfi_tid *tid,
				     const struct shfi_qp *qp,
				     const struct shfi_message *rest,
				     uint32_t *length);
enum shfi_send_result shfi_tid_place_plain(struct shfi_tid *tid,
					   const struct shfi_qp *qp,
					   const struct shfi_send_wqe *wqe);
/* Whether the next function may do anything for a request that suits PIO. */
static inline bool shfi_tid_invites_short(const struct shfi_tid *tid)
{
	const struct shfi_channel *channel = tid->channel;

	return channel->reference_size &&
	       (tid->peer->route != SHFI_DIRECT_BY_CALL || channel->passive);
}

/* A request has come by the ring and been executed. This publishes TID entries for the next. */
void shfi_tid_invite(struct shfi_tid *tid, const struct shfi_qp *qp,
		     const struct shfi_header *request);

/* reference.c: long messages that need a receive, which their responder fetches. */

/* Returns false if the next part of @message has to go by value. */
bool shfi_tid_refer(struct shfi_tid *tid, const struct shfi_qp *qp,
		    const struct shfi_message *message,
		    struct shfi_reference *reference);

struct shfi_fetch {
	struct shfi_source source;
	struct shfi_tid *tid;
	struct shfi_reference reference;
};

/* The operation of such a @source. */
bool shfi_tid_fetch(struct shfi_source *source, void *to, uint32_t offset,
		    uint32_t length, enum shfi_copy_mode mode);

/* Life cycle */

static inline void shfi_tid_open(struct shfi_tid *tid, struct shfi_peer *peer,
				 struct shfi_tid_table *own_table,
				 struct shfi_tid_table *peer_table)
{
	tid->peer = peer;
	tid->own_table = own_table;
	WRITE_ONCE(tid->peer_table, peer_table);
	tid->series = (struct shfi_series){};
	tid->laps = (struct shfi_laps){};
	tid->channel->peer_is_passive = peer->route == SHFI_DIRECT_BY_CALL ?
						&peer_table->passive :
						NULL;
	if (peer->trust != SHFI_DISTRUSTED)
		tid->channel->reference_size =
			peer->route == SHFI_DIRECT_BY_CALL ?
				SHFI_LONG_BY_CALL :
				SHFI_LONG_BY_MAPPING;
}

/* Touches nothing that other processes see. */
static inline void shfi_tid_close(struct shfi_tid *tid)
{
	tid->channel->reference_size = 0;
	shfi_tid_cache_drop(tid, SHFI_EVERY_QP);
	free(tid->cache);
	free(tid->records);
	tid->cache = NULL;
	tid->records = NULL;
	WRITE_ONCE(tid->count, 0);
}

#endif
