/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* One end of a connection, and short ways to use it. */
#ifndef SHFI_TESTS_VERBS_END_H
#define SHFI_TESTS_VERBS_END_H

#include "pair.h"

#define ALL_ACCESS                                          \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
	 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define BUFFER_SIZE (4 * MIB)
#define DEPTH 64
#define MTU 1024
#define QKEY 0x1234
#define IPV4_GID_INDEX 1
#define GRH sizeof(struct ibv_grh)

#define TO_INIT \
	(IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define TO_RTR                                                          \
	(IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | \
	 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define TO_RTS                                                              \
	(IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | \
	 IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)

struct remote {
	uint64_t address;
	uint32_t rkey;
	uint32_t qpn;
};

struct end {
	struct pair *pair;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	uint8_t *buffer; /* zeroed */
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	struct remote peer;
	/* Defaults, for a test to change before it makes or connects the QP. */
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	uint64_t send_ops; /* for an extended QP */
	/* Where requests go, for UD and for XRC. */
	struct ibv_ah *ah;
	uint32_t srqn;
};

/* A work request with its list. It must not be copied. */
struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sge;
};

struct ibv_context *open_device(void);

/* All but the QP. */
void open_end(struct end *end, struct pair *pair);
void open_typed(struct end *end, struct pair *pair, enum ibv_qp_type type);
void add_srq(struct end *end, uint32_t depth);
void close_end(struct end *end);

/* Makes a QP, and trades its number with the peer's. */
void introduce(struct end *end);
void move_qp(struct end *end, enum ibv_qp_state state);
void move_to_rts(struct end *end);

/* introduce(), then RTS at both ends. */
void connect_end(struct end *end);
void open_connected(struct end *end, struct pair *pair);

/* Another QP on the same objects. Both ends call these. */
void connect_another(struct end *another, const struct end *end);
void reconnect(struct end *end);
/* Gives two ends of this process a new QP each, and connects them. */
void join_here(struct end *near, struct end *far);

/* Only for ThreadSanitizer: the provider's thread has finished with the buffer. */
void show_order(struct end *end);

/* meet(), for ends that hand their buffers back and forth. */
void meet_end(struct end *end);
void finish(struct end *end);
/* Says "connected", and waits for a line from whoever runs the test. */
void let_caller_act(struct end *end);

enum ibv_qp_state state_of(struct end *end);
struct ibv_mr *register_memory(struct end *end, void *address, size_t length,
			       int access);
void *map_memory(size_t length);

/* Signaled, with the same offset at both ends, and that as its wr_id. */
void build(struct request *request, struct end *end, enum ibv_wr_opcode opcode,
	   size_t offset, size_t length);
void aim(struct request *request, uint64_t address, uint32_t rkey);
int try_post(struct end *end, struct request *request);
void submit(struct end *end, struct request *request);
void post(struct end *end, enum ibv_wr_opcode opcode, size_t offset,
	  size_t length);
void post_recv(struct end *end, size_t offset, size_t length);
void post_recv_list(struct end *end, uint64_t wr_id, struct ibv_sge *list,
		    int count);
struct ibv_sge piece(struct end *end, size_t offset, size_t length);

struct ibv_wc next_completion(struct ibv_cq *cq);
/* These two need a CQ whose context is @end. */
void await_cq_event(struct end *end);
struct ibv_wc sleep_for_completion(struct end *end);
/* Both ends call it. Each sends in turn, after a pause, while the other sleeps. */
void wake_each_other(struct end *end, uint32_t rounds);

#define expect(end, wanted)                                        \
	({                                                         \
		struct ibv_wc wc_ = next_completion((end)->cq);    \
                                                                   \
		assert_string_equal(ibv_wc_status_str(wc_.status), \
				    ibv_wc_status_str(wanted));    \
		wc_;                                               \
	})
#define succeed(end) expect(end, IBV_WC_SUCCESS)

#define expect_failure(call, error)             \
	do {                                    \
		errno = 0;                      \
		assert_null(call);              \
		assert_int_equal(errno, error); \
	} while (0)

/* The seconds for which an adapter waits for a peer that never answers. */
double retry_budget(const struct end *end);
/* Polls for @duration seconds. The absence of a thing has no condition. */
void expect_silence(struct end *end, double duration);
struct ibv_async_event expect_event(struct end *end, enum ibv_event_type type);
bool is_readable(int fd);

/* Round trips, polled. Both ends call it, with no receive posted. */
void ping_pong(struct end *end, int rounds, size_t length);

/*
 * Both ends call it. The client READs the whole buffer, and is stopped before
 * the response begins. The server returns once it has accepted the request,
 * and is to continue the client.
 */
void stall_a_read(struct end *end);

/* Both ends call it. Of a SEND before a reset and one after it, only the second may arrive. */
void reset_with_unread_sends(struct end *end);

/* No byte of a pattern is zero. */
void fill(uint8_t *bytes, size_t length, unsigned int seed);
bool holds(const uint8_t *bytes, size_t length, unsigned int seed);
bool is_zero(const uint8_t *bytes, size_t length);

/* Reads what the adapter writes with no completion to order it. */
uint8_t peek(const uint8_t *byte);

#endif
