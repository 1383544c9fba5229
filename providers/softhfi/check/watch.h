/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The records of a watched process: its regions, queues and CQs, each request from its post until
 * its completion is polled, and each buffer of such a request.
 */
#ifndef SHFI_CHECK_WATCH_H
#define SHFI_CHECK_WATCH_H

#include <inttypes.h>
#include <stdio.h>

#include "../util/intervals.h"
#include "check.h"

/* The start of each record of an object. */
struct shfi_watched {
	LIST_ENTRY(shfi_watched) entry;
	const struct shfi_session *session;
	pid_t pid; /* a forked child leaves its parent's records alone */
	const struct shfi_stack *made_at;
	void (*forget)(struct shfi_watched *object); /* and free */
};

struct shfi_watched_region {
	struct shfi_watched object;
	struct shfi_interval
		by_entry; /* the address of its entry in the key table */
	const struct shfi_key_entry *entry;
	uint32_t lkey;
	uintptr_t address; /* the application's */
	/* A post has been reported for these, so the device's own finding would be a repeat. */
	bool was_stale, was_miskeyed;
	SHFI_LIST_HEAD(, shfi_watched_buffer) buffers;
};

struct shfi_watched_buffer {
	struct shfi_interval range; /* of the application's addresses */
	struct shfi_interval *
		*set; /* that it is in; NULL once it is no longer watched */
	struct shfi_watched_request *request;
	const struct shfi_watched_region *region;
	LIST_ENTRY(shfi_watched_buffer) of_region;
	uint32_t offset; /* in its message */
	uint32_t checksum;
	/* So many bytes at its start hold junk, and their contents are in @saved. */
	uint32_t covered;
	char *saved;
	bool is_poisoned;
};

enum shfi_release {
	SHFI_KEPT,
	SHFI_FREED,
	SHFI_DEREGISTERED,
};

TAILQ_HEAD(shfi_watched_requests, shfi_watched_request);

struct shfi_watched_request {
	TAILQ_ENTRY(shfi_watched_request) entry;
	struct shfi_watched_requests *list;
	struct shfi_watched_queue *queue;
	const struct shfi_stack *posted_at;
	uint64_t wr_id;
	/* How a buffer was taken away from under it, if that is still to be reported. */
	enum shfi_release released;
	const struct shfi_stack *released_at;
	const struct shfi_watched_buffer *released_buffer;

	/* Of a send request. */
	uint64_t polls; /* the completions that the process had polled before it */
	uint32_t position, rkey;
	uint8_t opcode;
	bool is_signalled,
		is_doomed; /* it was given an error as it was posted */
	bool is_answered; /* see note_answer() */
	struct shfi_interval remote; /* of a READ; or empty */

	uint32_t count;
	struct shfi_watched_buffer buffers[];
};

/* Where a receive is on its way to the application. A send request stays at the first. */
enum shfi_stage {
	SHFI_POSTED,
	SHFI_HIDDEN, /* its entry is held, and so is its data */
	SHFI_SHOWN,
	SHFI_STAGES
};

/* A send queue, a receive queue or an SRQ. */
struct shfi_watched_queue {
	struct shfi_watched object; /* only of an SRQ */
	struct shfi_qp *qp; /* NULL for an SRQ */
	bool receives;
	/* A completion counter may give its buffers back with no poll, so they are not watched. */
	bool is_counted;
	struct shfi_watched_requests requests[SHFI_STAGES];

	uint32_t longest; /* of the messages that it has received */
	unsigned int signalled, fetches;
	uint32_t fenced_from; /* the position of the last fence */
	struct shfi_interval *reads; /* by remote address */
	LIST_ENTRY(shfi_watched_queue) of_cq; /* an XRC SRQ */
};

/* How a CQ finds the queue for a completion. */
struct shfi_cq_source {
	struct shfi_interval key; /* see shfi_source_key() */
	struct shfi_watched_cq *cq; /* NULL once it has left that */
	struct shfi_watched_queue *queue;
	bool is_datagram;
};

/* The bytes of a WRITE that land after the rest. */
struct shfi_withheld {
	uint32_t total; /* of the message; zero if it lands at once */
	uint32_t start, length;
	uint64_t gap, until;
	char bytes[64];
};

struct shfi_watched_qp {
	struct shfi_watched object;
	struct shfi_watched_queue sq, rq;
	struct shfi_cq_source sources[2]; /* of sends, and of receives */
	uint32_t asked_inline;
	void (*deliver)(struct shfi_event_source *source,
			struct shfi_event event); /* the QP's own */

	/* The QP's lock guards these. */
	struct shfi_series_rng requests, responses, writes;
	uint64_t hold_began;
	struct shfi_withheld withheld;
};

STAILQ_HEAD(shfi_held_entries, shfi_held_entry);

struct shfi_watched_cq {
	struct shfi_watched object;
	struct shfi_cq_watcher watcher;
	struct shfi_cq *cq;
	struct shfi_interval *sources;
	SHFI_LIST_HEAD(, shfi_watched_queue) xrc_srqs;
	struct shfi_series_rng junk;
	void (*deliver)(struct shfi_event_source *source,
			struct shfi_event event); /* the CQ's own */

	/* Sequentially consistent. */
	_Atomic pid_t user; /* the last process to make it, or a QP on it */
	atomic_uint asked; /* its size */
	struct shfi_finding
		*_Atomic unpolled; /* to be reported if it is polled again */

	/* holding.c. The CQ's lock guards these. */
	struct shfi_held_entries fresh, held[2]; /* as for @sources of a QP */
	uint32_t held_count; /* READ_ONCE() gives a hint */
	uint64_t last_due[2];
	struct shfi_series_rng holds[2], flushes;
	struct shfi_event_source arrivals;

	/* watchdog.c */
	LIST_ENTRY(shfi_watched_cq) entry;
	int channel_fd; /* or -1 */
	atomic_bool was_polled;
	_Atomic pthread_t poller, armer; /* the last, or zero */
	atomic_uint armings;
	const struct shfi_stack *_Atomic armed_at;
	unsigned int stuck_ticks;
};

static inline struct shfi_watched_cq *
shfi_watched_cq(struct shfi_completion_queue *queue)
{
	return container_of(queue->watcher, struct shfi_watched_cq, watcher);
}

static inline uintptr_t shfi_source_key(uint32_t qp_num, bool receives)
{
	return 2UL * qp_num + receives;
}

/* It holds for the failed completions of the transport too. */
static inline bool shfi_is_receive(const struct ibv_wc *wc)
{
	return wc->opcode & IBV_WC_RECV;
}

/* check.c */

/* The verbs that the wrappers go on to. */
extern struct verbs_context_ops shfi_next;
/* Without --check, it takes no stacks and reports nothing. */
extern struct shfi_reporter *shfi_reporter;

/* The one lock of all records. It comes after every lock of the provider. */
void shfi_lock_records(void);
void shfi_unlock_records(void);

/* With the lock held. The second does not call @forget. */
void shfi_watch(struct shfi_watched *object, struct ibv_context *context,
		void (*forget)(struct shfi_watched *object));
void shfi_unwatch(struct shfi_watched *object);
/* With no lock, once the object has been destroyed. */
void shfi_end_watch(struct shfi_watched *object);

/* Fills in the text, and queues the report if its kind is checked. Any lock may be held. */
__attribute__((format(printf, 2, 3))) void
shfi_report(struct shfi_finding *finding, const char *format, ...);
/* The same for a @finding that has its text. */
void shfi_file(const struct shfi_finding *finding);

/* The calls are pairs of a label and a stack, of which the first is the place. */
#define SHFI_FINDING(misuse, error, ...)              \
	(&(struct shfi_finding){ .kind = (misuse),    \
				 .is_error = (error), \
				 .calls = { __VA_ARGS__ } })

/* Reports the use of an object that a forked child has inherited. */
bool shfi_is_inherited(const struct shfi_watched *object, const char *name,
		       uint32_t number);

/* For the end of a wrapper, so that the program cannot act on a failure before it has been reported. */
static inline int shfi_reported(int result)
{
	shfi_reporter->flush();
	return result;
}

/* regions.c */

void shfi_watch_regions(struct verbs_context_ops *ops);
void shfi_regions_forget(void);
/* With the lock. Gives back the buffers of a session whose key table is about to go. */
void shfi_regions_let_go(struct shfi_session *session);
/* While this thread checks the keys of a request that it is posting, the stack of that; or NULL. */
extern SHFI_THREAD_LOCAL const struct shfi_stack *shfi_posting_stack;
/* With no lock of the records. Returns whether the SGE of a request that is being posted can be used. */
bool shfi_check_sge(const struct shfi_domain *domain, const struct ibv_sge *sge,
		    bool is_written);
/* With it. The region that has @key as its lkey or its rkey, or NULL. */
struct shfi_watched_region *shfi_find_region(struct shfi_key_entry *keys,
					     uint32_t key);
void shfi_note_wrong_key(const struct shfi_key_entry *entry, bool by_peer);
void shfi_note_stale(const struct shfi_key_entry *entry, const char *call,
		     const struct shfi_stack *stack);
void *shfi_note_reach(const struct shfi_key_entry *entry, void *address,
		      uint64_t length, uint32_t access);

/* buffers.c. All need the lock. */

/* These take a buffer that has its range. The first returns an earlier source there that has changed, or NULL. */
struct shfi_watched_buffer *
shfi_watch_source(struct shfi_watched_buffer *buffer);
void shfi_watch_destination(struct shfi_watched_buffer *buffer);
/* Gives it back to the application as the device has left it. */
void shfi_unwatch_buffer(struct shfi_watched_buffer *buffer);
bool shfi_source_has_changed(const struct shfi_watched_buffer *buffer);
/* Puts junk in the place of the bytes that a message of @total would fill; and back. */
void shfi_cover(struct shfi_watched_buffer *buffer, uint32_t total);
void shfi_uncover(struct shfi_watched_buffer *buffer);
/* Before the device reads a range for a peer, or @writes it. */
void shfi_device_reaches(uintptr_t start, uintptr_t end, bool writes);
/* A buffer that overlaps the range, or NULL. The second looks only at the destinations that it @accepts. */
struct shfi_watched_buffer *shfi_find_buffer(uintptr_t start, uintptr_t end);
struct shfi_watched_buffer *
shfi_find_destination(uintptr_t start, uintptr_t end,
		      bool (*accepts)(const struct shfi_interval *range,
				      const void *argument),
		      const void *argument);
/* These two need no lock. */
bool shfi_has_buffers(void);
void shfi_buffers_forget(void);

#define SHFI_JUNK 0xdb

/* poison.c: for a program under AddressSanitizer or valgrind */

/* Returns false if there is no such tool. */
bool shfi_poison(void *start, size_t length);
void shfi_unpoison(void *start, size_t length);
void shfi_mark_undefined(void *start, size_t length);
/* The form of an address by which the device reaches memory that may be poisoned. */
void *shfi_past_poison(void *address);
/* Returns false on a fault. It draws no report for bytes that the program has left undefined. */
bool shfi_checksum(const void *start, size_t length, uint32_t *checksum);

/* requests.c */

void shfi_queue_init(struct shfi_watched_queue *queue, struct shfi_qp *qp,
		     bool receives);
/* With the QP locked. */
void shfi_note_send(struct shfi_qp *qp, struct shfi_send_wqe *wqe);
void shfi_note_counter(struct shfi_watched_queue *queue);
void shfi_note_overflow(struct shfi_qp *qp, uint32_t position);
/* With no lock, for a list of receives: before it is posted, and for the part of it that was refused. */
void shfi_note_receives(struct shfi_watched_queue *queue,
			const struct shfi_domain *domain, uint32_t max_sge,
			const struct ibv_recv_wr *wr);
void shfi_withdraw_receives(struct shfi_watched_queue *queue,
			    const struct ibv_recv_wr *wr);

/* The rest need the lock. */
void shfi_drop_request(struct shfi_watched_request *request);
void shfi_drop_requests(struct shfi_watched_queue *queue);
void shfi_release_buffer(struct shfi_watched_buffer *buffer,
			 enum shfi_release how);
struct shfi_cq_source *shfi_find_source(struct shfi_watched_cq *cq,
					uint32_t qp_num, bool receives);
/* The oldest receive that @wc may be for, and that is at a stage from @first to @last; or NULL. */
struct shfi_watched_request *shfi_find_receive(struct shfi_watched_cq *cq,
					       const struct ibv_wc *wc,
					       enum shfi_stage first,
					       enum shfi_stage last);
void shfi_move_request(struct shfi_watched_request *request,
		       enum shfi_stage stage);
/* The application has polled @wc. */
void shfi_retire(struct shfi_watched_cq *cq, const struct ibv_wc *wc);

/* qps.c */
void shfi_watch_qps(struct verbs_context_ops *ops);
/* A watcher's purge(), once no entry is held. */
bool shfi_note_purge(struct shfi_watched_cq *cq, uint32_t qp_num);

/* cqs.c */
void shfi_watch_cqs(struct verbs_context_ops *ops);

/* holding.c */
void shfi_holding_init(struct shfi_watched_cq *cq);
void shfi_holding_free(struct shfi_watched_cq *cq);
/* Adds the held entries that are due by @now to the CQ. Returns when the next is due. */
uint64_t shfi_release_entries(struct shfi_watched_cq *cq, uint64_t now);
/* With the CQ locked. */
void shfi_release_all_locked(struct shfi_watched_cq *cq);

/* landing.c */
enum shfi_landing shfi_land(struct shfi_qp *qp,
			    const struct shfi_packet *packet, char *target);

/* choices.c: the worst case's seeded choices */

enum shfi_arming_choice {
	SHFI_ARM_AT_ONCE,
	SHFI_ARM_LATE, /* once an entry has come */
	SHFI_ARM_AND_FIRE,
};

void shfi_series_init(struct shfi_series_rng *rng);
/* With the QP locked. */
void shfi_hold_request(struct shfi_qp *qp, struct shfi_send_wqe *wqe);
uint64_t shfi_response_delay(struct shfi_qp *qp);
void shfi_choose_withheld(struct shfi_watched_qp *qp, uint32_t total);
/* With the CQ locked. */
uint64_t shfi_entry_delay(struct shfi_watched_cq *cq, const struct ibv_wc *wc);
enum shfi_arming_choice shfi_choose_arming(void);
/* Before a receive is posted to a queue that is empty. */
void shfi_delay_receive(void);

#define SHFI_LONGEST_ARMING (25 * SHFI_MS)

/* watchdog.c: the thread that releases held entries, finds a program stuck, and writes the device's reports */

void shfi_watchdog_init(void);
/* Starts it in this process if need be. Returns an errno. */
int shfi_watchdog_start(void);
void shfi_watchdog_add(struct shfi_watched_cq *cq);
void shfi_watchdog_remove(struct shfi_watched_cq *cq);
/* Removes the CQs of a session that is ending. The thread ends with the last. */
void shfi_watchdog_leave(const struct shfi_session *session);
void shfi_watchdog_wake_at(uint64_t deadline);

/* sleepers.c */

struct shfi_sleepers {
	const char
		*call; /* in which a thread waits for the descriptor, or NULL */
	bool waits_for_no_other;
	bool any_will_wake; /* some other thread of the application runs, or will by itself */
};

struct shfi_sleepers shfi_find_sleepers(int fd);

#endif
