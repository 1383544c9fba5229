// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The sender's side of RMPP, for the tables of the built-in SA. The fabric hands a table over whole,
 * but Linux's MAD layer takes it segment by segment, as far as the window in its last ACK.
 */
#include "management.h"

/* With more, their windows together could use up the receives of QP1. */
#define MOST_TRANSFERS 7
/* A receiver that has ended says nothing. */
#define PATIENCE (5 * HZ)

struct transfer {
	struct list_head entry;
	struct shfi_fabric_device *device;
	struct shfi_mad_address address;
	u32 size;
	u32 sent; /* segments */
	unsigned long deadline;
	u8 message[] __aligned(8);
};

static LIST_HEAD(transfers);
static unsigned int transfer_count;

static void end_expired(struct work_struct *work);
static DECLARE_DELAYED_WORK(expiry, end_expired);

static void deliver(struct transfer *transfer, u32 window_end)
{
	u8 mad[SHFI_MAD_SIZE] __aligned(8);

	while (transfer->sent < window_end) {
		shfi_rmpp_segment(transfer->message, transfer->size,
				  ++transfer->sent, mad);
		shfi_deliver_mad(transfer->device, &transfer->address, mad);
	}
	transfer->deadline = jiffies + PATIENCE;
	queue_delayed_work(system_long_wq, &expiry, PATIENCE);
}

static void end(struct transfer *transfer)
{
	list_del(&transfer->entry);
	shfi_free(transfer);
	transfer_count--;
}

static void end_expired(struct work_struct *work)
{
	struct transfer *transfer, *next;

	shfi_lock_fabric();
	list_for_each_entry_safe(transfer, next, &transfers,
				 entry) if (time_after_eq(jiffies,
							  transfer->deadline))
		end(transfer);
	if (transfer_count)
		queue_delayed_work(system_long_wq, &expiry, HZ);
	shfi_unlock_fabric();
}

void shfi_rmpp_end_all(void)
{
	struct transfer *transfer, *next;

	cancel_delayed_work_sync(&expiry);
	list_for_each_entry_safe(transfer, next, &transfers, entry)
		end(transfer);
}

/* A table that finds no room is lost, and its requester asks again. */
void shfi_rmpp_begin(struct shfi_fabric_device *device,
		     const struct shfi_mad_packet *packet)
{
	struct transfer *transfer =
		transfer_count < MOST_TRANSFERS ?
			shfi_zalloc(sizeof(*transfer) + packet->size) :
			NULL;

	if (!transfer)
		return;
	transfer->device = device;
	transfer->address = packet->address;
	transfer->size = packet->size;
	memcpy(transfer->message, packet->data, packet->size);
	list_add(&transfer->entry, &transfers);
	transfer_count++;
	deliver(transfer, 1);
}

static struct transfer *find(u32 port, const struct shfi_mad_header *mad)
{
	struct transfer *transfer;

	list_for_each_entry(transfer, &transfers, entry) {
		const struct shfi_mad_header *own =
			(const void *)transfer->message;

		if (transfer->address.port == port &&
		    own->class == mad->class &&
		    !memcmp(own->transaction, mad->transaction,
			    sizeof(own->transaction)))
			return transfer;
	}
	return NULL;
}

bool shfi_rmpp_continue(u32 port, const struct shfi_rmpp_mad *mad)
{
	struct transfer *transfer = shfi_mad_has_rmpp(mad) &&
						    mad->type > SHFI_RMPP_DATA ?
					    find(port, &mad->header) :
					    NULL;
	u32 count;

	if (!transfer)
		return false;
	count = shfi_rmpp_count(transfer->message, transfer->size);
	if (mad->type != SHFI_RMPP_ACK || SHFI_GET(mad->segment) >= count)
		end(transfer);
	else
		deliver(transfer, min_t(u32, SHFI_GET(mad->length), count));
	return true;
}
