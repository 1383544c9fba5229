/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Changes a QP's state and attributes, and gives it the route that they name. */
#ifndef SHFI_CORE_MODIFY_H
#define SHFI_CORE_MODIFY_H

#include "../transport/qp.h"
#include "../transport/qp_rules.h"

/* Checks an address vector, and fills in @address. It may block. */
typedef int shfi_resolver_t(struct shfi_qp *qp, const char *verb,
			    const struct ibv_ah_attr *attr,
			    struct shfi_address *address);

/* With no spin lock held, and one call at a time for a QP. Returns zero or a positive errno. */
int shfi_modify(struct shfi_qp *qp, const struct shfi_qp_traits *traits,
		shfi_resolver_t *resolve, const struct ibv_qp_attr *attr,
		int mask);

/*
 * An adapter has dropped what came for a QP before this. Here it may still be unread,
 * and would pass for the start of the new connection, if that has the old one's PSN.
 */
static inline bool shfi_starts_receiving(const struct ibv_qp_attr *attr,
					 int mask)
{
	return (mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RTR;
}

#endif
