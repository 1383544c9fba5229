// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Copies bytes under a TID entry: through its mapping, or by system call with the peer's help. */
#include <errno.h>
#include <unistd.h>

#include "tid.h"
#include <common/clock.h>
#include <common/system.h>

/* Shorter halves would not make up for a system call each. */
#define SHARED_SIZE (64U << 10)

/* A helper that takes this long has lost its core, or been stopped. */
#define HELP_TIME (500 * SHFI_US)

/* A remote copy is allowed for as long as *@word is @value. @basis names the entry, or the offer. */
struct permission {
	uint32_t basis;
	_Atomic uint32_t *word;
	uint32_t value;
};

static uint32_t own_thread(const struct shfi_peer *peer)
{
	static SHFI_THREAD_LOCAL pid_t process, thread;

	if (unlikely(process != peer->own_pid)) {
		process = peer->own_pid;
		thread = shfi_gettid();
	}
	return thread;
}

/*
 * The kernel copies the local pieces in turn, and x86 keeps their stores in that
 * order. With one remote piece, that costs next to nothing.
 */
static bool copy_remotely(struct shfi_tid *tid, struct permission permission,
			  struct shfi_tid_piece piece, uint64_t address,
			  uint32_t tail)
{
	struct shfi_remote_copy *record = &tid->own_table->remote_copy;
	struct iovec remote = { (void *)(uintptr_t)address, piece.length };
	char byte = 0;
	struct iovec local[] = { { &byte, 1 },
				 { piece.local, piece.length - tail },
				 { piece.local + piece.length - tail, tail } };
	struct shfi_peer *peer = tid->peer;
	char *probe_byte = (char *)(uintptr_t)peer->identity_address +
			   offsetof(struct shfi_liveness_page, probe_byte);
	int saved_errno = errno;
	ssize_t moved = 0;

	if (shfi_remote_copy_begin(record, own_thread(peer), permission.basis,
				   probe_byte, remote, permission.word,
				   permission.value) &&
	    shfi_is_alive(peer->liveness))
		moved = (piece.direction == SHFI_TO_PEER ? process_vm_writev :
							   process_vm_readv)(
			peer->pid, local, tail ? 3 : 2, record->remote, 2, 0);
	shfi_remote_copy_end(record);
	if (unlikely(moved < 0) && errno != EFAULT && errno != ENOMEM)
		shfi_peer_distrust(peer, strerror(errno));
	errno = saved_errno;
	return moved == (ssize_t)piece.length + 1;
}

static bool copy_by_call(struct shfi_tid *tid, struct shfi_cached_tid *cached,
			 struct shfi_tid_piece piece, uint32_t tail)
{
	struct permission permission = {
		cached->slot,
		&tid->peer_table->entries[cached->slot].generation,
		cached->generation
	};

	return !piece.length ||
	       copy_remotely(tid, permission, piece,
			     shfi_tid_range_address(&cached->range, piece.iova),
			     tail);
}

/* Leaves the first @length bytes in *@piece, and returns the rest. */
static struct shfi_tid_piece split(struct shfi_tid_piece *piece,
				   uint32_t length)
{
	struct shfi_tid_piece rest = *piece;

	piece->length = length;
	rest.local += length;
	rest.iova += length;
	rest.length -= length;
	return rest;
}

/* Returns true if the peer has done the copy that was offered. If not, it never will. */
static bool close_offer(struct shfi_tid *tid, uint32_t id)
{
	struct shfi_copy_offer *offer = &tid->own_table->offer;
	uint64_t deadline = shfi_now() + HELP_TIME;
	uint32_t state;

	while (shfi_offer_state(offer) == id + SHFI_OFFER_TAKEN &&
	       shfi_now() < deadline)
		;
	state = shfi_offer_close(offer, id);
	if (state == id + SHFI_OFFER_TAKEN)
		shfi_peer_await_copy(tid->peer, &tid->peer_table->remote_copy,
				     SHFI_BY_OFFER);
	return state == id + SHFI_OFFER_DONE;
}

/* Offers the peer the second half. Each core keeps to its half, which so stays in its cache. */
static bool copy_with_help(struct shfi_tid *tid, struct shfi_cached_tid *cached,
			   struct shfi_tid_piece piece)
{
	uint32_t id = ++tid->last_offer * SHFI_OFFER_STATES;
	struct shfi_tid_piece half = split(
		&piece, piece.length / 2 / SHFI_CACHE_LINE * SHFI_CACHE_LINE);
	bool done;

	shfi_offer_open(&tid->own_table->offer, id,
			&(struct shfi_offered_copy){
				.slot = cached->slot,
				.generation = cached->generation,
				.iova = half.iova,
				.copier_address = (uintptr_t)half.local,
				.length = half.length,
				.to_owner = half.direction == SHFI_TO_PEER });
	tid->wake_peer(tid, false);
	done = copy_by_call(tid, cached, piece, 0);
	if (!close_offer(tid, id))
		done = done && copy_by_call(tid, cached, half, 0);
	return done;
}

void shfi_tid_rouse(struct shfi_tid *tid)
{
	shfi_offer_close(&tid->own_table->offer,
			 ++tid->last_offer * SHFI_OFFER_STATES);
	tid->wake_peer(tid, true);
}

SHFI_SIDE_PATH void shfi_tid_help(struct shfi_tid *tid)
{
	struct shfi_copy_offer *offer = &tid->peer_table->offer;
	uint32_t state = shfi_hint(&offer->state);
	uint32_t id = state - state % SHFI_OFFER_STATES;
	struct permission permission = { SHFI_BY_OFFER, &offer->state,
					 id + SHFI_OFFER_TAKEN };
	const struct shfi_tid_record *record;
	struct shfi_offered_copy wanted;
	bool done;

	WRITE_ONCE(tid->seen_offer, id / SHFI_OFFER_STATES);
	WRITE_ONCE(tid->channel->has_served, true);
	if (tid->peer->route != SHFI_DIRECT_BY_CALL ||
	    !shfi_peer_is_trusted(tid->peer) ||
	    !shfi_offer_advance(offer, id + SHFI_OFFER_OPEN, permission.value))
		return;
	SHFI_COPY_WORDS(wanted, offer->copy);
	record = &tid->records[wanted.slot % SHFI_TID_ENTRIES];
	done = record->generation && record->generation == wanted.generation &&
	       !record->refused && wanted.length <= SHFI_DIRECT_SLICE &&
	       shfi_tid_range_cover(&record->range, wanted.iova,
				    wanted.length) &&
	       (!wanted.to_owner ||
		(record->range.access & IBV_ACCESS_REMOTE_WRITE)) &&
	       copy_remotely(
		       tid, permission,
		       (struct shfi_tid_piece){
			       .local = (char *)(uintptr_t)
				       shfi_tid_range_address(&record->range,
							      wanted.iova),
			       .length = wanted.length,
			       .direction = wanted.to_owner ? SHFI_FROM_PEER :
							      SHFI_TO_PEER },
		       wanted.copier_address, 0);
	if (shfi_offer_advance(offer, permission.value,
			       id + (done ? SHFI_OFFER_DONE :
					    SHFI_OFFER_CLOSED)) &&
	    done)
		shfi_count(tid->channel, SHFI_COUNT_HELPED_BYTES,
			   wanted.length);
}

static SHFI_SIDE_PATH bool copy_by_calls(struct shfi_tid *tid,
					 struct shfi_cached_tid *cached,
					 struct shfi_tid_piece piece,
					 uint32_t tail)
{
	struct shfi_tid_piece end;

#if defined(__x86_64__) || defined(__i386__)
	if (piece.length < SHARED_SIZE && piece.direction == SHFI_TO_PEER)
		return copy_by_call(tid, cached, piece, tail % piece.length);
#endif
	end = split(&piece, piece.length - tail);
	if (piece.length < SHARED_SIZE ? !copy_by_call(tid, cached, piece, 0) :
					 !copy_with_help(tid, cached, piece))
		return false;
	/* Pairs with the application's load, like the release in shfi_copy(), for a reader that spins on the end. */
	atomic_thread_fence(memory_order_seq_cst);
	return copy_by_call(tid, cached, end, 0);
}

/* A mapping may fail for some of its pages first, and then the last word must not land. */
static bool copy_by_mapping(struct shfi_tid *tid,
			    struct shfi_cached_tid *cached,
			    struct shfi_tid_piece piece, uint32_t tail)
{
	char *remote = shfi_mapped_address(cached, piece.iova);
	char *to = piece.direction == SHFI_TO_PEER ? remote : piece.local;
	char *from = piece.direction == SHFI_TO_PEER ? piece.local : remote;
	uint32_t body = piece.length - tail;
	uint64_t end;

	if (!shfi_copy_inline(to, from, body) ||
	    !shfi_copy_inline(&end, from + body, tail) ||
	    !shfi_mapping_was_valid(tid, cached))
		return false;
	return !tail || (shfi_copy(to + body, &end, tail, SHFI_COPY_END_LAST) &&
			 shfi_mapping_was_valid(tid, cached));
}

bool shfi_tid_copy(struct shfi_tid *tid, struct shfi_cached_tid *cached,
		   struct shfi_tid_piece piece)
{
	uintptr_t target =
		piece.direction == SHFI_TO_PEER ?
			shfi_tid_range_address(&cached->range, piece.iova) :
			(uintptr_t)piece.local;
	uint32_t tail =
		piece.end_last ? shfi_last_word_size(target, piece.length) : 0;

	if (!shfi_tid_range_cover(&cached->range, piece.iova, piece.length))
		return false;
	return cached->mapping ? copy_by_mapping(tid, cached, piece, tail) :
				 copy_by_calls(tid, cached, piece, tail);
}
