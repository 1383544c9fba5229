// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Polling and arming CQs, by both APIs. */
#include "comp_channel.h"
#include "verbs.h"

/* What ibv_start_poll() takes its caller to want, as ibv_next_poll() receives nothing more. */
#define POLL_BATCH 16

/* Running ahead of the application would only use up its receives. */
static inline void fill_queue(struct shfi_cq *cq,
			      struct shfi_progress *progress, int wanted)
{
	if (likely(progress) &&
	    shfi_cq_count(&cq->queue) < (uint32_t)MAX(wanted, 1))
		shfi_progress_poll(progress, &cq->queue);
}

static inline int take_entries(struct shfi_cq *cq,
			       struct shfi_progress *progress, int count,
			       struct ibv_wc *wc, uint64_t *timestamp)
{
	int taken = shfi_cq_take(&cq->queue, count, wc, timestamp);

	if (unlikely(taken < 0))
		errno = -taken;
	else if (taken && likely(progress))
		shfi_progress_took(progress, &cq->queue);
	return taken;
}

SHFI_FLAT int shfi_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc)
{
	struct shfi_cq *cq = to_shfi_cq(ibv);
	struct shfi_progress *progress = cq->session->progress;

	fill_queue(cq, progress, count);
	return take_entries(cq, progress, count, wc, NULL);
}

int shfi_req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
	struct shfi_cq *cq = to_shfi_cq(ibv);
	struct shfi_progress *progress = cq->session->progress;

	/* With no channel, nobody can be waiting for the event. */
	if (!ibv->channel)
		return 0;
	shfi_cq_arm(&cq->queue,
		    solicited_only ? SHFI_ARMED_SOLICITED : SHFI_ARMED_ANY);
	shfi_deliver_events();
	if (progress)
		shfi_comp_channel_note_arming(cq, progress);
	return 0;
}

static struct shfi_cq *from_ex(struct ibv_cq_ex *ex)
{
	return container_of(ex, struct shfi_cq, ex);
}

static int next_poll(struct ibv_cq_ex *ex)
{
	struct shfi_cq *cq = from_ex(ex);
	int taken = take_entries(cq, cq->session->progress, 1, &cq->current,
				 &cq->timestamp);

	if (taken <= 0)
		return taken ? -taken : ENOENT;
	ex->status = cq->current.status;
	ex->wr_id = cq->current.wr_id;
	return 0;
}

static void end_poll(struct ibv_cq_ex *ex)
{
	if (!from_ex(ex)->single_threaded)
		shfi_unlock(&from_ex(ex)->poll_lock);
}

static SHFI_FLAT int start_poll(struct ibv_cq_ex *ex,
				struct ibv_poll_cq_attr *attr)
{
	int err;

	if (unlikely(attr && attr->comp_mask))
		return shfi_set_errno(
			shfi_refuse(EINVAL, "start_poll: unknown comp_mask %#x",
				    attr->comp_mask));
	/* Before the lock, as driving the channels can block. */
	fill_queue(from_ex(ex), from_ex(ex)->session->progress, POLL_BATCH);
	if (!from_ex(ex)->single_threaded)
		shfi_lock(&from_ex(ex)->poll_lock);
	err = next_poll(ex);
	if (err)
		end_poll(ex);
	return err;
}

#define READER(type, field)                            \
	static type read_##field(struct ibv_cq_ex *ex) \
	{                                              \
		return from_ex(ex)->current.field;     \
	}

READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(uint32_t, byte_len)
READER(__be32, imm_data)
READER(uint32_t, qp_num)
READER(uint32_t, src_qp)
READER(unsigned int, wc_flags)
READER(uint32_t, slid)
READER(uint8_t, sl)
READER(uint8_t, dlid_path_bits)

static uint64_t read_completion_ts(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->timestamp;
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *ex)
{
	uint64_t age = shfi_now() - from_ex(ex)->timestamp;

	return shfi_read_clock(CLOCK_REALTIME) - age;
}

void shfi_init_poll_ops(struct ibv_cq_ex *ex)
{
	ex->start_poll = start_poll;
	ex->next_poll = next_poll;
	ex->end_poll = end_poll;
	ex->read_opcode = read_opcode;
	ex->read_vendor_err = read_vendor_err;
	ex->read_byte_len = read_byte_len;
	ex->read_imm_data = read_imm_data;
	ex->read_qp_num = read_qp_num;
	ex->read_src_qp = read_src_qp;
	ex->read_wc_flags = read_wc_flags;
	ex->read_slid = read_slid;
	ex->read_sl = read_sl;
	ex->read_dlid_path_bits = read_dlid_path_bits;
	ex->read_completion_ts = read_completion_ts;
	ex->read_completion_wallclock_ns = read_completion_wallclock_ns;
	shfi_sanitize_cq(ex);
}
