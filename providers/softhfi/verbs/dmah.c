// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* DMA handles. They are hints for PCIe, so they are checked as on ConnectX and then change nothing. */
#include <sched.h>

#include "verbs.h"

#define STEERING \
	(IBV_DMAH_INIT_ATTR_MASK_CPU_ID | IBV_DMAH_INIT_ATTR_MASK_TPH_MEM_TYPE)
#define MAX_PROCESSING_HINT 3

static int check_steering(const struct ibv_dmah_init_attr *attr)
{
	cpu_set_t allowed;

	if (!sched_getaffinity(0, sizeof(allowed), &allowed) &&
	    !CPU_ISSET(attr->cpu_id, &allowed))
		return shfi_refuse(
			EPERM, "alloc_dmah: this thread may not run on CPU %u",
			attr->cpu_id);
	return shfi_check_limit("alloc_dmah", "tph_mem_type",
				attr->tph_mem_type, IBV_TPH_MEM_TYPE_PM);
}

static int check_init_attr(const struct ibv_dmah_init_attr *attr)
{
	if (attr->comp_mask & ~(STEERING | IBV_DMAH_INIT_ATTR_MASK_PH))
		return shfi_refuse(EOPNOTSUPP,
				   "alloc_dmah: unknown comp_mask %#x",
				   attr->comp_mask);
	if (attr->comp_mask != IBV_DMAH_INIT_ATTR_MASK_PH &&
	    attr->comp_mask != (IBV_DMAH_INIT_ATTR_MASK_PH | STEERING))
		return shfi_refuse(
			EINVAL,
			"alloc_dmah: it takes ph, and both or neither of cpu_id and tph_mem_type");
	return shfi_check_limit("alloc_dmah", "ph", attr->ph, MAX_PROCESSING_HINT) ?:
		       attr->comp_mask & STEERING ? check_steering(attr) :
						    0;
}

struct ibv_dmah *shfi_alloc_dmah(struct ibv_context *context,
				 struct ibv_dmah_init_attr *attr)
{
	int err = shfi_check_feature("alloc_dmah", SHFI_HAS_DMAH) ?:
			  check_init_attr(attr);
	struct shfi_dmah *dmah;

	if (err)
		return shfi_fail(err);
	dmah = calloc(1, sizeof(*dmah));
	if (!dmah)
		return NULL;
	dmah->ibv.context = context;
	return &dmah->ibv;
}

int shfi_dealloc_dmah(struct ibv_dmah *ibv)
{
	struct shfi_dmah *dmah = to_shfi_dmah(ibv);

	if (dmah->regions)
		return shfi_refuse(EBUSY, "dealloc_dmah: %d MRs still use it",
				   (int)dmah->regions);
	free(dmah);
	return 0;
}
