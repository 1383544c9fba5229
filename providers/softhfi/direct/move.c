// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Moves bytes under a pass: through its window, or by system call with help. */
#include <errno.h>
#include <unistd.h>

#include "direct.h"
#include <common/clock.h>

/* Shorter halves would not make up for a system call each. */
#define SHARED_SIZE (64U << 10)

/* Waking the peer's thread pays for a copy this long, or in a stream. */
#define SUMMONING_SIZE (512U << 10)
#define STREAM_GAP (20 * SHFI_US)

/* A helper that takes this long has lost its core, or been stopped. */
#define HELP_TIME (500 * SHFI_US)

/* A hint that the peer shares our core is tested this often. */
#define JOBS_PER_TEST 32

/* What a visit rests on. */
struct leave {
	uint32_t basis;
	_Atomic uint32_t *word;
	uint32_t value;
};

static uint32_t own_thread(const struct shfi_peer *peer)
{
	static SHFI_THREAD_LOCAL pid_t process, thread;

	if (unlikely(process != peer->own_pid)) {
		process = peer->own_pid;
		thread = gettid();
	}
	return thread;
}

/*
 * The kernel copies the local pieces in turn, and x86 keeps their stores in that
 * order. With one remote piece, that costs next to nothing.
 */
static bool visit(struct shfi_direct *direct, struct leave leave,
		  struct shfi_move move, uint64_t address, uint32_t tail)
{
	struct shfi_visit *record = &direct->grants.own_board->visit;
	struct iovec remote = { (void *)(uintptr_t)address, move.length };
	char byte = 0;
	struct iovec local[] = { { &byte, 1 },
				 { move.local, move.length - tail },
				 { move.local + move.length - tail, tail } };
	struct shfi_peer *peer = direct->grants.peer;
	int saved_errno = errno;
	ssize_t moved = 0;

	if (shfi_visit_begin(record, own_thread(peer), leave.basis,
			     shfi_peer_threshold(peer), remote, leave.word,
			     leave.value) &&
	    shfi_is_alive(peer->life))
		moved = (move.way == SHFI_TO_PEER ? process_vm_writev :
						    process_vm_readv)(
			peer->pid, local, tail ? 3 : 2, record->remote, 2, 0);
	shfi_visit_end(record);
	if (unlikely(moved < 0) && errno != EFAULT && errno != ENOMEM)
		shfi_peer_distrust(peer, strerror(errno));
	errno = saved_errno;
	return moved == (ssize_t)move.length + 1;
}

static bool move_by_call(struct shfi_direct *direct, struct shfi_pass *pass,
			 struct shfi_move move, uint32_t tail)
{
	struct leave leave = {
		pass->slot,
		&direct->passes.peer_board->grants[pass->slot].generation,
		pass->generation
	};

	return !move.length ||
	       visit(direct, leave, move,
		     shfi_terms_address(&pass->terms, move.iova), tail);
}

/* Leaves the first @length bytes in *@move, and returns the rest. */
static struct shfi_move split(struct shfi_move *move, uint32_t length)
{
	struct shfi_move rest = *move;

	move->length = length;
	rest.local += length;
	rest.iova += length;
	rest.length -= length;
	return rest;
}

/* Returns true if the peer has done the job. If not, it never will. */
static bool collect_job(struct shfi_direct *direct, uint32_t id)
{
	struct shfi_job *job = &direct->grants.own_board->job;
	uint64_t deadline = shfi_now() + HELP_TIME;
	uint32_t state;

	while (shfi_job_state(job) == id + SHFI_JOB_TAKEN &&
	       shfi_now() < deadline)
		;
	state = shfi_job_close(job, id);
	if (state == id + SHFI_JOB_TAKEN)
		shfi_peer_see_out(direct->grants.peer,
				  &direct->grants.peer_board->visit,
				  SHFI_BY_JOB);
	return state == id + SHFI_JOB_DONE;
}

/* Each core keeps to its half, which so stays in its cache from one time to the next. */
static bool move_with_help(struct shfi_direct *direct, struct shfi_pass *pass,
			   struct shfi_move move)
{
	bool worth_waking = move.length >= SUMMONING_SIZE ||
			    shfi_now() - direct->last_ended < STREAM_GAP;
	uint32_t id = ++direct->last_job * SHFI_JOB_STATES;
	struct shfi_move whole = move;
	struct shfi_move half = split(&move, move.length / 2 / SHFI_CACHE_LINE *
						     SHFI_CACHE_LINE);
	bool done;

	if (!direct->summon(direct, false) && direct->last_job % JOBS_PER_TEST)
		return move_by_call(direct, pass, whole, 0);
	shfi_job_open(&direct->grants.own_board->job, id,
		      &(struct shfi_job_terms){
			      .slot = pass->slot,
			      .generation = pass->generation,
			      .iova = half.iova,
			      .visitor_address = (uintptr_t)half.local,
			      .length = half.length,
			      .to_owner = half.way == SHFI_TO_PEER });
	if (worth_waking)
		direct->summon(direct, true);
	done = move_by_call(direct, pass, move, 0);
	if (!collect_job(direct, id))
		done = done && move_by_call(direct, pass, half, 0);
	direct->last_ended = shfi_now();
	return done;
}

SHFI_SIDE_PATH void shfi_direct_help(struct shfi_direct *direct)
{
	struct shfi_job *job = &direct->grants.peer_board->job;
	uint32_t state = shfi_hint(&job->state);
	uint32_t id = state - state % SHFI_JOB_STATES;
	struct leave leave = { SHFI_BY_JOB, &job->state, id + SHFI_JOB_TAKEN };
	const struct shfi_given *given;
	struct shfi_job_terms terms;
	bool done;

	WRITE_ONCE(direct->seen_job, id / SHFI_JOB_STATES);
	WRITE_ONCE(direct->seen_job_at, shfi_now());
	if (direct->grants.peer->route != SHFI_DIRECT_BY_CALL ||
	    !shfi_peer_is_trusted(direct->grants.peer) ||
	    !shfi_job_advance(job, id + SHFI_JOB_OPEN, leave.value))
		return;
	SHFI_COPY_WORDS(terms, job->terms);
	given = &direct->grants.given[terms.slot % SHFI_GRANTS];
	done = given->generation && given->generation == terms.generation &&
	       !given->refused && terms.length <= SHFI_DIRECT_SLICE &&
	       shfi_terms_cover(&given->terms, terms.iova, terms.length) &&
	       (!terms.to_owner ||
		(given->terms.access & IBV_ACCESS_REMOTE_WRITE)) &&
	       visit(direct, leave,
		     (struct shfi_move){
			     .local = (char *)(uintptr_t)shfi_terms_address(
				     &given->terms, terms.iova),
			     .length = terms.length,
			     .way = terms.to_owner ? SHFI_FROM_PEER :
						     SHFI_TO_PEER },
		     terms.visitor_address, 0);
	if (shfi_job_advance(job, leave.value,
			     id + (done ? SHFI_JOB_DONE : SHFI_JOB_CLOSED)) &&
	    done)
		shfi_count(direct->wire, SHFI_COUNT_HELPED_BYTES, terms.length);
	WRITE_ONCE(direct->seen_job_at, shfi_now());
}

static bool move_by_calls(struct shfi_direct *direct, struct shfi_pass *pass,
			  struct shfi_move move, uint32_t tail)
{
	struct shfi_move end;

#if defined(__x86_64__) || defined(__i386__)
	if (move.length < SHARED_SIZE && move.way == SHFI_TO_PEER)
		return move_by_call(direct, pass, move, tail % move.length);
#endif
	end = split(&move, move.length - tail);
	if (move.length < SHARED_SIZE ? !move_by_call(direct, pass, move, 0) :
					!move_with_help(direct, pass, move))
		return false;
	/* As the release in shfi_copy(), for a reader that spins on the end. */
	atomic_thread_fence(memory_order_seq_cst);
	return move_by_call(direct, pass, end, 0);
}

/* A window may fail for some pages first, and then the end must not land. */
static bool move_by_window(struct shfi_direct *direct, struct shfi_pass *pass,
			   struct shfi_move move, uint32_t tail)
{
	char *remote = shfi_in_window(pass, move.iova);
	char *to = move.way == SHFI_TO_PEER ? remote : move.local;
	char *from = move.way == SHFI_TO_PEER ? move.local : remote;
	uint32_t body = move.length - tail;
	uint64_t end;

	if (!shfi_copy_inline(to, from, body) ||
	    !shfi_copy_inline(&end, from + body, tail) ||
	    !shfi_window_held(&direct->passes, pass))
		return false;
	return !tail || (shfi_copy(to + body, &end, tail, SHFI_COPY_END_LAST) &&
			 shfi_window_held(&direct->passes, pass));
}

bool shfi_direct_move(struct shfi_direct *direct, struct shfi_pass *pass,
		      struct shfi_move move)
{
	uintptr_t target = move.way == SHFI_TO_PEER ?
				   shfi_terms_address(&pass->terms, move.iova) :
				   (uintptr_t)move.local;
	uint32_t tail =
		move.end_last ? shfi_last_word_size(target, move.length) : 0;

	if (!shfi_terms_cover(&pass->terms, move.iova, move.length))
		return false;
	return pass->window ? move_by_window(direct, pass, move, tail) :
			      move_by_calls(direct, pass, move, tail);
}
