// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Embedded, the preload calls wait_for_event() before ibv_get_cq_event() reads the channel. There
 * the thread is a waiter (see core/waiter.c), for a short time. If that brings it no event, the read
 * goes on waiting for one, so nothing else that a channel does is changed.
 */
#include "comp_channel.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/softhfi-hooks.h>
#include <sys/ioctl.h>

#include "../util/futex.h"
#include <common/tsan.h>

/* A waiter notices a cancellation, or the end of its context, only when it goes on to the read. */
#define LONGEST_WAIT (20 * SHFI_MS)
/*
 * Packets that raise no event are soon left to the progress thread. One-sided requests are left to
 * it sooner, as it lingers for them.
 */
#define MOST_ROUNDS 64
#define ROUNDS_FOR_ONE_SIDED 16

/*
 * After so many waits, a CQ's arming expects the next. That ends when the application comes for an
 * event this long after it has armed the CQ, as it has then been waiting in some other way.
 */
#define HABIT 4
#define LATE (200 * SHFI_US)

#define BUCKETS 256

/* The atomic fields are sequentially consistent. */
struct shfi_comp_channel {
	LIST_ENTRY(shfi_comp_channel) entry;
	const struct ibv_comp_channel *ibv; /* only compared, never followed */
	uint64_t serial; /* as another may get that address */
	struct shfi_session *session;
	unsigned int cqs;
	atomic_int armed_cqs;
	_Atomic uint64_t sources; /* of the CQs that have been armed */

	_Atomic uint32_t events; /* so far, and a futex */
	atomic_uint sleepers;
	atomic_uint waits; /* up to HABIT */
	_Atomic uint64_t armed_at;
};

/* A waiter holds this for reading except while it sleeps, as its CQs may be destroyed meanwhile. */
static pthread_rwlock_t lock =
	PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static SHFI_LIST_HEAD(bucket, shfi_comp_channel) buckets[BUCKETS];
static uint64_t last_serial;

/* The table */

static struct bucket *bucket_of(const struct ibv_comp_channel *ibv)
{
	return &buckets[(uintptr_t)ibv / sizeof(*ibv) % BUCKETS];
}

static struct shfi_comp_channel *find(const struct ibv_comp_channel *ibv)
{
	struct shfi_comp_channel *channel;

	LIST_FOREACH(channel, bucket_of(ibv), entry)
		if (channel->ibv == ibv)
			break;
	return channel;
}

int shfi_comp_channel_join(struct shfi_cq *cq, struct ibv_comp_channel *ibv)
{
	struct shfi_comp_channel *channel;

	pthread_rwlock_wrlock(&lock);
	channel = find(ibv);
	if (!channel && (channel = calloc(1, sizeof(*channel)))) {
		channel->ibv = ibv;
		channel->serial = ++last_serial;
		channel->session = cq->session;
		LIST_INSERT_HEAD(bucket_of(ibv), channel, entry);
	}
	if (channel) {
		channel->cqs++;
		cq->comp_channel = channel;
		cq->queue.armed_cqs[1] = &channel->armed_cqs;
	}
	pthread_rwlock_unlock(&lock);
	return channel ? 0 : ENOMEM;
}

static void leave(struct shfi_cq *cq)
{
	struct shfi_comp_channel *channel = cq->comp_channel;

	if (channel && !--channel->cqs) {
		LIST_REMOVE(channel, entry);
		free(channel);
	}
	cq->comp_channel = NULL;
}

void shfi_comp_channel_leave(struct shfi_cq *cq)
{
	struct shfi_progress *progress = cq->session->progress;
	struct shfi_comp_channel *channel = cq->comp_channel;
	uint64_t orphaned;

	if (!channel)
		return;
	pthread_rwlock_wrlock(&lock);
	orphaned = channel->cqs == 1 && channel->sleepers ? channel->sources :
							    0;
	leave(cq);
	pthread_rwlock_unlock(&lock);
	/* Peers would go on waking a waiter that no longer receives for them. */
	if (orphaned && progress) {
		shfi_progress_end_wait(progress, orphaned, true,
				       &(uint64_t){ 0 });
		shfi_progress_hand_over(progress, 0, false);
	}
}

/* Events */

void shfi_comp_channel_note_event(struct shfi_comp_channel *channel)
{
	/* A waiter counts itself in, and the kernel then reads @events. */
	channel->events++;
	if (channel->sleepers)
		shfi_futex_wake(&channel->events, false);
}

/* If not, then some other thread relies on the channels being armed. */
static bool is_alone(const struct shfi_comp_channel *channel)
{
	return !channel->sleepers &&
	       channel->armed_cqs == channel->session->armed_cqs;
}

static void hand_over(struct shfi_comp_channel *channel,
		      struct shfi_progress *progress, uint64_t sources)
{
	shfi_progress_hand_over(progress, sources,
				channel->waits >= HABIT && is_alone(channel));
}

void shfi_comp_channel_note_arming(struct shfi_cq *cq,
				   struct shfi_progress *progress)
{
	struct shfi_comp_channel *channel = cq->comp_channel;
	uint64_t sources = cq->queue.sources;

	if (channel->waits)
		channel->armed_at = shfi_now();
	if (sources & ~channel->sources)
		channel->sources |= sources;
	hand_over(channel, progress, sources);
}

/* Waiting */

struct wait {
	const struct ibv_comp_channel *ibv;
	struct shfi_comp_channel *channel; /* NULL once it has gone */
	uint32_t events; /* before the channel was found empty */
	uint64_t deadline;
	uint64_t served; /* the channels that have had one-sided requests */
	struct ibv_cq *
		cq; /* whose event the waiter has raised itself, and need not read */
};

static SHFI_THREAD_LOCAL struct wait *own_wait;

bool shfi_comp_channel_takes_event(struct shfi_cq *cq)
{
	struct wait *wait = own_wait;

	if (!wait || wait->channel != cq->comp_channel ||
	    wait->channel->events != wait->events)
		return false;
	wait->cq = &cq->ibv;
	return true;
}

/* Returns zero if there is reason to look again, or else an errno. */
static int sleep_once(struct wait *wait, struct shfi_progress *progress)
{
	struct shfi_comp_channel *channel = wait->channel;
	struct shfi_futex futexes[SHFI_MOST_FUTEXES];
	uint64_t sources = channel->sources, serial = channel->serial;
	int count, err = 0;

	if (!shfi_can_wait_on_futexes())
		return ENOSYS;
	channel->sleepers++;
	futexes[0] = shfi_futex_on(&channel->events, wait->events, false);
	count = shfi_progress_begin_wait(progress, sources, futexes + 1,
					 SHFI_MOST_FUTEXES - 1);
	if (!count) {
		err = ENOTCONN;
	} else if (count > 0) {
		pthread_rwlock_unlock(&lock);
		err = shfi_futex_wait(futexes, 1 + count, wait->deadline);
		pthread_rwlock_rdlock(&lock);
		channel = find(wait->ibv);
	}
	if (!channel || channel->serial != serial) {
		wait->channel = NULL;
		return err ?: ENOENT;
	}
	/* A signal handler may have forked, and the child has no sleepers and no endpoint. */
	if (channel->session->progress != progress)
		return err ?: ENOENT;
	channel->sleepers--;
	own_wait = err == EINTR ? NULL : wait;
	shfi_progress_end_wait(progress, sources, is_alone(channel),
			       &wait->served);
	own_wait = NULL;
	return err == EAGAIN ? 0 : err;
}

static bool spin(struct wait *wait, struct shfi_progress *progress)
{
	bool is_over;

	own_wait = wait;
	is_over = shfi_progress_spin(progress, wait->channel->sources,
				     &wait->channel->events, wait->events,
				     &wait->served);
	own_wait = NULL;
	return is_over;
}

static int wait_as_waiter(struct wait *wait, struct shfi_progress *progress)
{
	struct shfi_comp_channel *channel;
	unsigned int rounds = 0;
	int err;

	wait->deadline = shfi_now() + LONGEST_WAIT;
	do {
		wait->served = 0;
		err = spin(wait, progress) ? 0 : sleep_once(wait, progress);
		rounds += wait->served ? ROUNDS_FOR_ONE_SIDED : 1;
	} while (!err && wait->channel->events == wait->events &&
		 rounds < MOST_ROUNDS && shfi_now() < wait->deadline);
	channel = wait->channel;
	if (!channel || channel->session->progress != progress)
		return err;
	if (channel->events == wait->events)
		channel->waits = 0;
	else if (channel->waits < HABIT)
		channel->waits++;
	hand_over(channel, progress, channel->sources);
	return err;
}

static bool would_block(int fd)
{
	int length;

	return !ioctl(fd, FIONREAD, &length) && !length &&
	       !(fcntl(fd, F_GETFL) & O_NONBLOCK);
}

/* The hook in struct shfi_hooks. */
static enum shfi_wait_result wait_for_event(const struct ibv_comp_channel *ibv,
					    int fd, struct ibv_cq **cq)
{
	struct wait wait = { .ibv = ibv };
	struct shfi_progress *progress = NULL;
	int err = 0;

	shfi_tsan_ignore(true);
	pthread_rwlock_rdlock(&lock);
	wait.channel = find(ibv);
	if (wait.channel) {
		progress = wait.channel->session->progress;
		wait.events = wait.channel->events;
	}
	if (progress && would_block(fd))
		err = wait_as_waiter(&wait, progress);
	else if (progress && wait.channel->waits &&
		 shfi_now() - wait.channel->armed_at > LATE)
		wait.channel->waits = 0;
	pthread_rwlock_unlock(&lock);
	shfi_tsan_ignore(false);
	*cq = wait.cq;
	if (err == EINTR)
		return SHFI_WAIT_INTERRUPTED;
	return progress && !wait.channel ? SHFI_WAIT_ORPHANED : SHFI_WAIT_OVER;
}

/* Life cycle */

void shfi_comp_channels_init(void)
{
	struct shfi_hooks *hooks = dlsym(RTLD_DEFAULT, SHFI_HOOKS_SYMBOL);

	if (hooks)
		hooks->wait_for_event = wait_for_event;
}

void shfi_comp_channels_end(struct shfi_session *session)
{
	struct shfi_cq *cq;

	pthread_rwlock_wrlock(&lock);
	LIST_FOREACH(cq, &session->cqs, entry)
		leave(cq);
	pthread_rwlock_unlock(&lock);
}

void shfi_comp_channels_pause(void)
{
	pthread_rwlock_wrlock(&lock);
}

void shfi_comp_channels_resume(bool in_child)
{
	struct shfi_comp_channel *channel;

	if (!in_child) {
		pthread_rwlock_unlock(&lock);
		return;
	}
	lock = (pthread_rwlock_t)
		PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
	for (size_t i = 0; i < BUCKETS; i++)
		LIST_FOREACH(channel, &buckets[i], entry)
			channel->sleepers = channel->waits = 0;
}
