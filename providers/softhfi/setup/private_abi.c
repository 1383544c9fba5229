// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Where libibverbs' layouts vary, this finds out which one it has. */
#include "private_abi.h"

#include <string.h>

#define TAIL_OFFSET offsetof(struct ibv_qp_ex, wr_atomic_write)
#define VERBS_QP_EX 2

/* The mask that marks an extended QP follows the last operation. */
static void mark_extended(struct verbs_qp *qp, size_t tail_size)
{
	uint32_t mask = VERBS_QP_EX;

	memcpy(qp->room + TAIL_OFFSET + tail_size, &mask, sizeof(mask));
}

size_t verbs_qp_tail_size(void)
{
	size_t size;

	for (size = 0; size < sizeof(struct verbs_qp_tail);
	     size += sizeof(void *)) {
		struct verbs_qp probe = { .room = { 0 } };

		mark_extended(&probe, size);
		if (ibv_qp_to_qp_ex(&probe.qp))
			break;
	}
	return size;
}

void verbs_qp_extend(struct verbs_qp *qp, const struct verbs_qp_tail *tail)
{
	size_t size = verbs_qp_tail_size();

	memcpy(qp->room + TAIL_OFFSET, tail, size);
	mark_extended(qp, size);
}
