// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "paths.h"

SHFI_SIDE_PATH bool shfi_lane_hear_path(struct shfi_lane *lane, uint64_t word)
{
	struct shfi_wire *wire = &lane->carrier.wire;
	union shfi_path path = { .word = word };

	if (path.source / SHFI_MAX_PORTS !=
		    lane->peer_first_port / SHFI_MAX_PORTS ||
	    path.source >= SHFI_SUBNET_PORTS ||
	    path.destination > SHFI_TO_GROUP)
		return false;
	lane->path = path;
	/* One for another device is counted at our first port. */
	lane->rx_counters = shfi_counters_at(
		wire, path.destination / SHFI_MAX_PORTS ==
				      wire->first_port / SHFI_MAX_PORTS ?
			      path.destination :
			      wire->first_port);
	return true;
}

/* Answers carry BECN for as long as requests carry FECN. */
static void note_congestion(struct shfi_lane *lane, struct shfi_qp *qp)
{
	qp->path.flags &= ~SHFI_PATH_BECN;
	if (lane->path.flags & SHFI_PATH_FECN) {
		shfi_qp_count(qp, SHFI_COUNT_ECN_MARKS, 1);
		qp->path.flags |= SHFI_PATH_BECN;
		qp->admitted = SHFI_NO_PATH;
	}
	if (lane->path.flags & SHFI_PATH_BECN) {
		shfi_qp_count(qp, SHFI_COUNT_CNPS_RECEIVED, 1);
		shfi_qp_count(qp, SHFI_COUNT_SLOWDOWNS,
			      shfi_pacing_back_off(&qp->req.pacing,
						   shfi_now()));
	}
}

SHFI_SIDE_PATH bool shfi_lane_admit(struct shfi_lane *lane, struct shfi_qp *qp)
{
	if (!shfi_path_admit(qp, &lane->carrier.wire, lane->path))
		return false;
	note_congestion(lane, qp);
	/* A tally would say nothing of the path. */
	lane->wants_ack |= lane->path.flags &
			   (SHFI_PATH_REARMING | SHFI_PATH_FECN);
	return true;
}

SHFI_SIDE_PATH bool shfi_lane_hold_back(struct shfi_wire *wire,
					struct shfi_qp *qp,
					const struct shfi_send_wqe *wqe)
{
	struct shfi_lane *lane = shfi_lane_of(shfi_carrier_of(wire));

	qp->path.flags &= ~SHFI_PATH_FECN;
	if (qp->controls_congestion && shfi_pio_is_filling(&lane->pio))
		qp->path.flags |= SHFI_PATH_FECN;
	return shfi_carrier_hold_back(wire, qp, wqe);
}

SHFI_COLD void shfi_lane_refresh_paths(struct shfi_lane *lane)
{
	struct shfi_binding *binding;

	/* Acquire: the back end writes the ports first. A change after this is seen next time. */
	lane->subnet_changes = __atomic_load_n(&lane->memory->subnet.changes,
					       __ATOMIC_ACQUIRE);
	LIST_FOREACH(binding, &lane->carrier.bound, bound)
		shfi_path_refresh(&binding->qp);
}
