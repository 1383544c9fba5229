// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * What the worst case chooses. A long delay is sure to come early in each series, and grows rarer, so
 * that a long run still ends. The delays on one request's way add up to less than 50 ms.
 */
#include <unistd.h>

#include "watch.h"

#define STARVATION (18 * SHFI_MS)
#define RESPONSE_HOLD (5 * SHFI_MS)
#define SEND_HOLD (20 * SHFI_MS)
#define RECEIVE_HOLD (25 * SHFI_MS)
#define LATE_RECEIVE (45 * SHFI_MS)

/* Enough for the program to take its next few steps; and just until it polls. */
#define FIRST_BRIEF_HOLD (2 * SHFI_MS)
#define FIRST_BRIEF_HOLDS 16
#define BRIEF_HOLD (20 * SHFI_US)

/* A flow repeats a request that has had no answer for 4 ms. */
#define FLOW_HOLD SHFI_MS
#define FIRST_GAP (2 * SHFI_MS)
#define GAP (500 * SHFI_US)

/* The nth choice of a series has a chance of SURE in n, but never less than one in RAREST. */
#define LONG_SURE 8U
#define LONG_RAREST 2048
#define FLUSH_SURE 32U
#define BRIEF_SURE 256U
#define BRIEF_RAREST 64

/*
 * Delays cancel out if all are long, so one kind at a time is. Which that is turns with the seed and
 * through each series, so four seeds in a row have them all.
 */
enum focus {
	HOLDS_SENDS,
	HOLDS_RECEIVES,
	STARVES,
	MIXES,
	FOCUSES
};

struct choice {
	uint32_t number; /* in its series */
	uint64_t random;
};

static struct choice choose(struct shfi_series_rng *rng)
{
	uint32_t number = rng->drawn;

	return (struct choice){ number, shfi_draw(rng, shfi_modes.seed) };
}

/* For the delays that hold up the caller, and so have one series for the whole process. */
static struct choice choose_for_process(atomic_uint *drawn)
{
	return choose(&(struct shfi_series_rng){ UINT32_MAX, (*drawn)++ });
}

static bool happens(struct choice choice, uint32_t sure, uint32_t rarest)
{
	return choice.number < sure ||
	       (choice.random >> 32) % MIN(choice.number, sure * rarest) < sure;
}

static bool is_long(struct choice choice, enum focus wanted)
{
	enum focus focus =
		(shfi_modes.seed + choice.number / LONG_SURE) % FOCUSES;

	return happens(choice, LONG_SURE, LONG_RAREST) &&
	       (focus == wanted || (focus == MIXES && choice.random % 2));
}

/* One of @ways. Seeds in a row take them in turn. */
static unsigned int way_of(struct choice choice, unsigned int ways)
{
	return (shfi_modes.seed +
		shfi_mix(shfi_modes.seed / 64 ^ (uint64_t)choice.number << 32) /
			2) %
	       ways;
}

static uint64_t brief_hold(struct choice choice)
{
	if (choice.number < FIRST_BRIEF_HOLDS)
		return FIRST_BRIEF_HOLD;
	return happens(choice, BRIEF_SURE, BRIEF_RAREST) ? BRIEF_HOLD : 0;
}

void shfi_series_init(struct shfi_series_rng *rng)
{
	static atomic_uint series;

	rng->series = series++;
}

/* One QP at a time is starved, so that the others pass it. */
static bool starves(const struct shfi_qp *qp, uint64_t now)
{
	static const struct shfi_qp *_Atomic starved;
	static _Atomic uint64_t until;

	if (now >= until) {
		starved = qp;
		until = now + STARVATION;
	}
	return starved == qp;
}

/* Requests that are posted during a hold share it, and then leave together. */
void shfi_hold_request(struct shfi_qp *qp, struct shfi_send_wqe *wqe)
{
	struct shfi_requester *req = &qp->req;
	struct choice choice;
	uint64_t now, delay = 0;

	if (!shfi_modes.provokes)
		return;
	choice = choose(&qp->watched->requests);
	now = shfi_now();
	if (shfi_provokes(SHFI_ORDER) && is_long(choice, STARVES) &&
	    starves(qp, now))
		delay = STARVATION;
	else if (shfi_provokes(SHFI_IN_FLIGHT))
		delay = brief_hold(choice);
	if (!delay)
		return;
	if (now >= req->held_until) {
		req->held_from = qp->sq.head;
		qp->watched->hold_began = now;
	}
	req->held_until = MAX(req->held_until, qp->watched->hold_began + delay);
	wqe->status = SHFI_WC_HELD;
}

uint64_t shfi_response_delay(struct shfi_qp *qp)
{
	if (!happens(choose(&qp->watched->responses), LONG_SURE, LONG_RAREST))
		return 0;
	return qp->flow ? FLOW_HOLD : RESPONSE_HOLD;
}

void shfi_choose_withheld(struct shfi_watched_qp *qp, uint32_t total)
{
	struct shfi_withheld *withheld = &qp->withheld;
	uint32_t body = total - sizeof(uint64_t);
	struct choice choice;

	withheld->total = withheld->until = 0;
	if (total <= sizeof(uint64_t) ||
	    !happens(choice = choose(&qp->writes), LONG_SURE, LONG_RAREST))
		return;
	withheld->total = total;
	withheld->gap = choice.number < 2 ? FIRST_GAP : GAP;
	withheld->start = way_of(choice, 3) ? (uint32_t)choice.random % body :
					      0;
	/* Not all that follows, as a flag that is near the end should pass it too. */
	withheld->length = MIN(howmany(body - withheld->start, 2),
			       sizeof(withheld->bytes));
}

uint64_t shfi_entry_delay(struct shfi_watched_cq *cq, const struct ibv_wc *wc)
{
	struct choice choice = choose(&cq->holds[shfi_is_receive(wc)]);

	if (wc->status == IBV_WC_WR_FLUSH_ERR && shfi_provokes(SHFI_UNPOLLED) &&
	    happens(choose(&cq->flushes), FLUSH_SURE, LONG_RAREST))
		return SEND_HOLD;
	if (shfi_is_receive(wc) && shfi_provokes(SHFI_RECEIVE_BUFFER) &&
	    is_long(choice, HOLDS_RECEIVES))
		return RECEIVE_HOLD;
	if (!shfi_is_receive(wc) && shfi_provokes(SHFI_SEND_QUEUE) &&
	    is_long(choice, HOLDS_SENDS))
		return SEND_HOLD;
	return shfi_provokes(SHFI_ARMING) ? brief_hold(choice) / 4 : 0;
}

enum shfi_arming_choice shfi_choose_arming(void)
{
	static const uint8_t ways[] = { SHFI_ARM_LATE, SHFI_ARM_AND_FIRE,
					SHFI_ARM_LATE, SHFI_ARM_AT_ONCE,
					SHFI_ARM_LATE };
	static atomic_uint drawn;
	struct choice choice;

	if (!shfi_provokes(SHFI_ARMING) ||
	    !happens(choice = choose_for_process(&drawn), 2 * LONG_SURE,
		     LONG_RAREST))
		return SHFI_ARM_AT_ONCE;
	return ways[way_of(choice, ARRAY_SIZE(ways))];
}

void shfi_delay_receive(void)
{
	static atomic_uint drawn;
	struct choice choice = choose_for_process(&drawn);

	if (happens(choice, LONG_SURE / 2, LONG_RAREST) && way_of(choice, 3))
		SHFI_UNCANCELLED(usleep(LATE_RECEIVE / SHFI_US));
}
