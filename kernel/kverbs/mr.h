/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The kernel's keys: the local DMA key, and regions for fast registration. All devices share one
 * key table, in which only the endpoint of a region's PD changes its entry.
 *
 * A region's pages do not lie together, so its key translates to an address that names the region
 * and an offset in its page list. Only copy.c follows such an address. With no DMA device,
 * any other is a kernel pointer.
 */
#ifndef SHFI_KVERBS_MR_H
#define SHFI_KVERBS_MR_H

#include "endpoint.h"

/* No kernel pointer begins with these two bits. */
#define SHFI_PAGED_MASK GENMASK_ULL(63, 62)
#define SHFI_PAGED BIT_ULL(62)
#define SHFI_PAGED_INDEX GENMASK_ULL(61, 44)
#define SHFI_PAGED_OFFSET GENMASK_ULL(43, 0)

struct shfi_pages {
	u32 count, shift;
	u64 *addresses;
};

extern struct shfi_key_entry *shfi_kernel_keys;

static inline struct shfi_domain shfi_domain_of(const struct ib_pd *pd)
{
	return (struct shfi_domain){ .keys = shfi_kernel_keys,
				     .id = (uintptr_t)pd };
}

int shfi_keys_init(void);
void shfi_keys_exit(void);

/* The operations of struct shfi_kverbs_ops. */
struct ib_mr *shfi_kmr_alloc(struct ib_pd *pd, u32 max_num_sg);
int shfi_kmr_map_sg(struct ib_mr *ib, struct scatterlist *sg, int sg_nents,
		    unsigned int *sg_offset);
void shfi_kmr_dereg(struct ib_mr *ib);

/* For struct shfi_qp_owner. No copy is under way, as the caller holds the endpoint's mutex. */
enum ib_wc_status shfi_kmr_change_key(struct shfi_qp *qp,
				      const struct shfi_send_wqe *wqe);

#endif
