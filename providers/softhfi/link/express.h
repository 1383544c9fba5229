/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Moves the transport's express case straight between a request and a ring,
 * with no message built and one store of the tally for a run of arrivals.
 */
#ifndef SHFI_LINK_EXPRESS_H
#define SHFI_LINK_EXPRESS_H

#include "../shm/lane.h"
#include "../transport/express.h"

/* Inlined for each @opcode, which settles most of the packet. */
static inline bool shfi_express_send_as(struct shfi_lane *lane,
					struct shfi_qp *qp,
					struct shfi_send_wqe *wqe,
					enum ibv_wr_opcode opcode)
{
	const void *payload = shfi_express_payload(qp, wqe);
	struct shfi_pio_place place;
	struct shfi_packet header;

	if (!payload)
		return false;
	shfi_express_head(qp, wqe, opcode, &header);
	if (header.length >= SHFI_STREAMING_SIZE ||
	    !shfi_lane_takes_pio(lane, &header) ||
	    !shfi_pio_reserve(&lane->pio, &header, &place) ||
	    !shfi_copy_inline(place.payload, payload, header.length))
		return false;
	shfi_pio_commit(&lane->pio, qp, &header, &place);
	shfi_lane_count_pio(lane, &header);
	shfi_express_sent(qp, wqe, &header);
	return true;
}

static inline bool shfi_express_send_one(struct shfi_lane *lane,
					 struct shfi_qp *qp)
{
	struct shfi_send_wqe *wqe = shfi_wqe_at(&qp->sq, qp->req.next);

	if (likely(wqe->opcode == IBV_WR_SEND))
		return shfi_express_send_as(lane, qp, wqe, IBV_WR_SEND);
	if (wqe->opcode == IBV_WR_RDMA_WRITE &&
	    shfi_direct_wants_short(&lane->direct, qp))
		return false;
	return wqe->opcode <= IBV_WR_SEND_WITH_IMM &&
	       shfi_express_send_as(lane, qp, wqe, wqe->opcode);
}

/* Sends the QP's waiting requests for as long as they are of that kind. */
static inline void shfi_express_send(struct shfi_lane *lane, struct shfi_qp *qp)
{
	if (!lane->carrier.open || !shfi_express_may_start(qp))
		return;
	while (qp->req.next != qp->sq.head && shfi_express_send_one(lane, qp))
		;
}

static inline bool shfi_express_takes(struct shfi_entry_control control)
{
	uint8_t settled = SHFI_ONLY | SHFI_INVALIDATE | SHFI_UNRELIABLE |
			  SHFI_XRC;

	return control.op == SHFI_OP_SEND &&
	       (control.flags & settled) == SHFI_ONLY;
}

static inline bool shfi_express_receive_one(struct shfi_lane *lane,
					    uint16_t position,
					    struct shfi_entry_control control,
					    struct shfi_arrival *arrival)
{
	struct shfi_qp_slot *slot;
	struct shfi_packet send;

	if (!shfi_entry_decode_send(lane->inbox, position, control, &send))
		return false;
	slot = shfi_qp_slot(lane->carrier.directory, send.dest_qp);
	return slot && READ_ONCE(slot->carrier) == &lane->carrier &&
	       slot->binding->qp.admitted == lane->path.word &&
	       shfi_express_place(&slot->binding->qp, &send, arrival);
}

/*
 * Takes the entry at the head, whose tally has been applied, and any that follow
 * it with the same tally. Returns false, having done nothing, if it takes none.
 */
static inline bool shfi_express_receive(struct shfi_lane *lane,
					struct shfi_entry_control control,
					struct shfi_slice *slice)
{
	struct shfi_arrival arrivals[SHFI_SLICE_PACKETS];
	uint16_t position = lane->credit.consumed;
	uint16_t applied = control.credit.consumed;
	struct shfi_slice before = *slice;
	unsigned int count = 0;

	while (shfi_express_takes(control) &&
	       shfi_express_receive_one(lane, position, control,
					&arrivals[count])) {
		position++;
		if (!shfi_slice_spend(slice, arrivals[count++].length) ||
		    !shfi_ring_peek(lane->inbox, position, &control) ||
		    control.credit.consumed != applied)
			break;
	}
	if (!count)
		return false;
	shfi_lane_count_arrivals(lane, count, slice->bytes - before.bytes);
	/* Before the completions, on which the application may exit. */
	shfi_lane_consume(lane, count);
	for (unsigned int i = 0; i < count; i++)
		shfi_express_report(&arrivals[i]);
	return true;
}

#endif
