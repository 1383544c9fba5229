/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Set-up and small steps that the cases share. All of it is correct verbs. */
#ifndef MISUSE_SUPPORT_H
#define MISUSE_SUPPORT_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#define KIB 1024
#define SLOT 256 /* bytes in a small message */
#define BUFFER_SIZE (256 * KIB)
#define GRH_SIZE 40
#define QKEY 0x11111111
#define PATIENCE 4 /* seconds until a stuck process is ended */
#define ALL_ACCESS                                          \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
	 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

/* Each file has a table of these, ended by an empty one. */
struct test_case {
	const char *name;
	const char *kind;
	/* How it is found: "error", "warning" or "provoked", with "+" between; or "missed". */
	const char *how;
	void (*run)(bool fixed);
};

extern const struct test_case in_flight_cases[], arming_cases[],
	unpolled_cases[], stale_region_cases[], send_queue_cases[],
	late_receive_cases[], failed_fields_cases[], order_cases[],
	receive_buffer_cases[], key_cases[], fork_cases[],
	unacknowledged_cases[], cq_size_cases[], fence_cases[], grant_cases[],
	grh_cases[], legal_buffer_cases[], legal_memory_cases[],
	legal_queue_cases[], legal_waiting_cases[];

/* Failing, and the second process: support_process.c */

void fail(const char *format, ...)
	__attribute__((noreturn, format(printf, 1, 2)));

#define CHECK(condition)                                                \
	do {                                                            \
		if (!(condition))                                       \
			fail("%s:%d: not true: %s", __FILE__, __LINE__, \
			     #condition);                               \
	} while (0)

/* For calls that return 0 on success. */
#define TRY(call)                                                        \
	do {                                                             \
		int result_ = (call);                                    \
		if (result_)                                             \
			fail("%s:%d: %s: %s", __FILE__, __LINE__, #call, \
			     strerror(result_ > 0 ? result_ : errno));   \
	} while (0)

/* Forks, and returns true in the child. Both return from the case. */
bool split(void);
void tell(const void *data, size_t size);
void hear(void *data, size_t size);
/* Returns once the other process has called it too. */
void meet(void);
/* Meets the other process, closes what is open and gives the exit status. */
int finish(void);
void pause_ms(int ms);

/* Ends of connections: support.c */

/* What is left out takes the default in brackets. */
struct setup {
	enum ibv_qp_type type; /* [RC] */
	unsigned int send_wr; /* [32] */
	unsigned int max_inline; /* [0] */
	int send_cqe, recv_cqe; /* [128] */
	int rd_atomic, dest_rd_atomic; /* [4] */
	bool one_cq; /* the send CQ takes receives too */
	bool extended; /* for ibv_wr_* and ibv_start_poll */
	bool events; /* the CQs have a channel */
	bool srq;
	bool no_rnr_retry; /* [retry for ever] */
	struct end *sibling; /* share its PD, CQs and SRQ */
};

struct address {
	union ibv_gid gid;
	uint64_t addr;
	uint32_t rkey;
	uint32_t qpn;
	uint16_t lid;
};

/* A QP with 32 receives' room, its CQs, and a zeroed, registered buffer. */
struct end {
	struct setup setup;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_cq_ex *send_cqx, *recv_cqx;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_qp_ex *qpx;
	struct ibv_qp_cap cap; /* as granted */
	struct ibv_ah *ah;
	struct rdma_cm_id *id, *listener;
	char *buf;
	struct ibv_mr *mr;
	struct address self, peer;
	enum ibv_mtu mtu;
	bool global; /* packets carry a GRH */
	pid_t owner;
	struct end *next;
};

/* An end that is not yet connected. */
#define OPEN_END(...) open_end((struct setup){ __VA_ARGS__ }, NULL)
/* An end that is connected to another in this process. */
#define PARTNER(other, ...) join(OPEN_END(__VA_ARGS__), other)
/* An end that is connected to one that the other process makes meanwhile. */
#define REMOTE_END(...) join_remote(OPEN_END(__VA_ARGS__))

struct end *open_end(struct setup setup, struct rdma_cm_id *id);
struct end *join(struct end *e, struct end *other);
struct end *join_remote(struct end *e);
void set_state(struct end *e, enum ibv_qp_state state);
void destroy_qp(struct end *e);
void close_end(struct end *e);
void close_all(void);
struct ibv_mr *reg(struct end *e, void *addr, size_t length);
/* Maps zeroed pages, in place of those at addr unless it is NULL. */
char *map(void *addr, size_t length);

/* rdma_cm on 127.0.0.1, between the two processes: support_cm.c */

/* An end with a QP, before rdma_accept or rdma_connect. */
#define CM_PREPARE(server, ...) \
	cm_prepare(server, (struct setup){ __VA_ARGS__ })

struct end *cm_prepare(bool server, struct setup setup);
struct rdma_cm_id *cm_listen(struct rdma_event_channel *channel);
/* These two need the other process to call the other. */
struct end *cm_take_request(struct rdma_cm_id *listener, struct setup setup);
struct end *cm_resolve(struct setup setup);
/* Accepts or connects, with the end's address as private data. */
void cm_start(struct end *e);
void cm_await_established(struct end *e);
struct end *cm_establish(struct end *e);
struct rdma_cm_event *cm_expect(struct rdma_event_channel *channel,
				enum rdma_cm_event_type type);

/* Posting, polling and checking data: support_traffic.c */

void fill(void *data, size_t length, int seed);
void verify(const void *data, size_t length, int seed);
/* The buffer is cut into slots of SLOT bytes. */
char *at(struct end *e, int index);
struct ibv_sge slot(struct end *e, int index);
struct ibv_sge piece(struct end *e, size_t offset, size_t length);
struct ibv_sge whole(struct ibv_mr *mr);

/* A request to the peer; offset is into its buffer. */
struct ibv_send_wr request(struct end *e, enum ibv_wr_opcode opcode,
			   struct ibv_sge *sge, size_t offset,
			   unsigned int flags);
int try_post(struct end *e, struct ibv_send_wr *wr);
void post_send(struct end *e, uint64_t id, struct ibv_sge sge,
	       unsigned int flags);
void post_write(struct end *e, struct ibv_sge sge, size_t offset,
		unsigned int flags);
void post_read(struct end *e, struct ibv_sge sge, size_t offset,
	       unsigned int flags);
void post_recv(struct end *e, uint64_t id, struct ibv_sge sge);
/* Posts the first slots as receives, each with its index as wr_id. */
void post_slots(struct end *e, int count);
/* Sends slots first and up, each filled by its index, and polls them all. */
void send_slots(struct end *e, int first, int count);
/* Polls receives into slots, and checks that they are what send_slots sent. */
void expect_slots(struct end *e, int first, int count);

/* Polls once, and says whether there was an entry. */
bool poll_one(struct ibv_cq *cq, struct ibv_wc *wc);
struct ibv_wc next_wc(struct ibv_cq *cq);
struct ibv_wc next_success(struct ibv_cq *cq);
void reap(struct ibv_cq *cq, int count);
/* Spins until ibv_start_poll has an entry. */
void start_poll(struct ibv_cq_ex *cq);
void arm(struct ibv_cq *cq);
/* Waits for a completion event; take_event leaves it unacknowledged. */
struct ibv_cq *take_event(struct end *e);
void await_event(struct end *e);
/* Acknowledges other asynchronous events until one of this type comes. */
struct ibv_async_event take_async_event(struct end *e,
					enum ibv_event_type type);
void spin_until_set(const char *byte);

#endif
