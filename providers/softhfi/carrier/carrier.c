// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "carrier.h"

#include "../transport/datagram.h"

void shfi_carrier_add(struct shfi_carrier *carrier,
		      struct shfi_binding *binding)
{
	binding->tr.wire = &carrier->wire;
	LIST_INSERT_HEAD(&carrier->bound, binding, bound);
	if (carrier->ops->adopt)
		carrier->ops->adopt(carrier, binding);
	shfi_cq_add_sources(binding->tr.send_cq,
			    shfi_watch_bit(carrier->index));
	shfi_cq_add_sources(binding->tr.recv_cq,
			    shfi_watch_bit(carrier->index));
}

void shfi_carrier_remove(struct shfi_carrier *carrier,
			 struct shfi_binding *binding)
{
	shfi_requester_stop(&binding->tr);
	shfi_responder_recall(&binding->tr);
	shfi_transport_revoke(&binding->tr);
	carrier->ops->release(carrier, binding);
	LIST_REMOVE(binding, bound);
	binding->tr.wire = NULL;
}

void shfi_carrier_wake_at(struct shfi_carrier *carrier, uint64_t deadline)
{
	WRITE_ONCE(carrier->deadline, MIN(carrier->deadline, deadline));
	shfi_watch_schedule(carrier->watch, deadline);
}

void shfi_carrier_set_timer(struct shfi_carrier *carrier,
			    struct shfi_binding *binding, uint64_t deadline)
{
	if (binding->deadline)
		LIST_REMOVE(binding, timed);
	binding->deadline = 0;
	if (deadline == SHFI_NEVER)
		return;
	binding->deadline = deadline;
	LIST_INSERT_HEAD(&carrier->timed, binding, timed);
	shfi_carrier_wake_at(carrier, deadline);
}

void shfi_carrier_run_timers(struct shfi_carrier *carrier, uint64_t now)
{
	struct shfi_binding *binding, *next;

	WRITE_ONCE(carrier->deadline, SHFI_NEVER);
	for (binding = LIST_FIRST(&carrier->timed); binding; binding = next) {
		next = LIST_NEXT(binding, timed);
		if (binding->deadline > now) {
			shfi_carrier_wake_at(carrier, binding->deadline);
			continue;
		}
		shfi_carrier_set_timer(carrier, binding, SHFI_NEVER);
		carrier->ops->time_out(carrier, binding);
	}
}

void shfi_carrier_defer(struct shfi_wire *wire, struct shfi_transport *tr)
{
	struct shfi_watch *watch = shfi_carrier_of(wire)->watch;

	shfi_watch_add_errand(watch, &shfi_binding_of(tr)->errand);
	shfi_watch_schedule(watch, 0);
}

bool shfi_carrier_deliver_datagram(struct shfi_binding *binding,
				   const struct shfi_packet *packet,
				   const struct ibv_grh *grh)
{
	bool taken;

	shfi_lock(&binding->unbound_lock);
	taken = shfi_datagram_receive(&binding->tr, packet, grh);
	shfi_unlock(&binding->unbound_lock);
	return taken;
}

static void fail(struct shfi_binding *binding)
{
	if (shfi_transport_is_live(&binding->tr))
		shfi_fail_with_event(&binding->tr, IBV_EVENT_QP_FATAL);
}

void shfi_carrier_fail_all(struct shfi_carrier *carrier)
{
	struct shfi_binding *binding;

	LIST_FOREACH(binding, &carrier->bound, bound)
		fail(binding);
}

void shfi_fail_datagram_qps(struct shfi_directory *directory)
{
	for (uint32_t block = 0; block < SHFI_QPN_BLOCKS; block++) {
		struct shfi_directory_slot *slots = shfi_directory_slot(
			directory, block << SHFI_QPN_BLOCK_BITS);

		for (int i = 0; slots && i < SHFI_QPN_BLOCK_SIZE; i++) {
			struct shfi_binding *binding =
				shfi_directory_datagram_qp(&slots[i]);

			if (!binding)
				continue;
			shfi_lock(&binding->unbound_lock);
			fail(binding);
			shfi_unlock(&binding->unbound_lock);
		}
	}
}
