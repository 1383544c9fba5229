/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The steps of posting that do not depend on the form of a work request. Errors are positive errnos. */
#ifndef SHFI_CORE_POST_H
#define SHFI_CORE_POST_H

#include <common/log.h>

#include "../transport/qp.h"

#define shfi_refuse_request(qp, format, ...)                        \
	shfi_refuse(EINVAL, "post_send %#x: " format, (qp)->qp_num, \
		    ##__VA_ARGS__)

/* For an error that only an adapter would find, which comes back in the completion. */
#define shfi_fail_later(qp, wqe, wc_status, format, ...)          \
	do {                                                      \
		shfi_info("post_send %#x: " format, (qp)->qp_num, \
			  ##__VA_ARGS__);                         \
		(wqe)->status = (wc_status);                      \
		(wqe)->length = 0;                                \
	} while (0)

static inline int shfi_refuse_full(const char *verb,
				   const struct shfi_work_queue *queue)
{
	return shfi_refuse(ENOMEM, "%s: all %u places in the queue are taken",
			   verb, queue->depth);
}

static inline uint64_t shfi_copy_list(struct ibv_sge *to,
				      const struct ibv_sge *from, size_t count)
{
	uint64_t length = 0;

	if (likely(count == 1)) {
		*to = *from;
		return from->length;
	}
	for (size_t i = 0; i < count; i++) {
		to[i] = from[i];
		length += from[i].length;
	}
	return length;
}

/* Sends */

static inline void shfi_request_init(struct shfi_send_wqe *wqe, uint64_t wr_id,
				     uint8_t opcode, uint8_t flags)
{
	wqe->wr_id = wr_id;
	wqe->length = wqe->srqn = 0;
	wqe->opcode = opcode;
	wqe->flags = flags;
	wqe->status = IBV_WC_SUCCESS;
	wqe->addressed = false;
}

/* For a request whose list has been copied. */
static inline void shfi_wqe_set_length(const struct shfi_qp *qp,
				       struct shfi_send_wqe *wqe,
				       uint64_t length)
{
	wqe->length = length;
	wqe->flags &= ~IBV_SEND_INLINE;
	if (unlikely(length > SHFI_MAX_MESSAGE))
		shfi_fail_later(qp, wqe, IBV_WC_LOC_LEN_ERR,
				"the length is %llu, but max_msg_sz is 2 GiB",
				(unsigned long long)length);
}

static inline void shfi_wqe_set_address(struct shfi_send_wqe *wqe,
					const struct shfi_address *address,
					uint32_t qpn, uint32_t qkey)
{
	wqe->ud.address = *address;
	wqe->ud.dest_qp = qpn & SHFI_PSN_MASK;
	wqe->ud.qkey = qkey;
	wqe->ud.cursor = 0;
	wqe->addressed = true;
}

/* The last check of a request, for a QP that has a bit in @opcodes for each that it may send. */
int shfi_wqe_finish(const struct shfi_qp *qp, struct shfi_send_wqe *wqe,
		    uint32_t opcodes, uint32_t max_mtu);
int shfi_check_may_send(const struct shfi_qp *qp, enum ibv_qp_state state);

/* With the QP locked: posts the requests that have been built, up to the position @end. */
void shfi_post_up_to(struct shfi_qp *qp, uint32_t end);

/* Starts on whatever has been posted, or flushes it. It can block, so no other spin lock may be held. */
void shfi_send_and_unlock(struct shfi_qp *qp, struct shfi_channel *channel);

/* Receives */

static inline int shfi_check_receive(struct shfi_work_queue *queue, int num_sge,
				     uint32_t max_sge)
{
	if (unlikely((uint32_t)num_sge > max_sge))
		return shfi_refuse(
			EINVAL,
			"post_recv: num_sge is %d, and the queue allows %u",
			num_sge, max_sge);
	if (unlikely(shfi_work_queue_full(queue, queue->head)))
		return shfi_refuse_full("post_recv", queue);
	return 0;
}

static inline void shfi_fill_receive(struct shfi_recv_wqe *wqe, uint64_t wr_id,
				     const struct ibv_sge *list, int num_sge)
{
	uint64_t length = shfi_copy_list(wqe->sge, list, num_sge);

	wqe->wr_id = wr_id;
	wqe->length = MIN(length, UINT32_MAX);
	wqe->num_sge = num_sge;
}

#endif
