// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "mr.h"

#include <common/log.h>

#define REMOTE_ACCESS (SHFI_REMOTE_CHANGES | IB_ACCESS_REMOTE_READ)
#define TAG_MASK GENMASK(SHFI_KEY_TAG_BITS - 1, 0)

struct kmr {
	struct ib_mr ib;
	struct shfi_kendpoint *kep;
	u32 key; /* that it was given, or was last registered with */
	u32 max_pages;
	/*
	 * As on an adapter, a list takes effect with its IB_WR_REG_MR. Consumers make the next
	 * list while a peer may still use the last.
	 */
	struct shfi_pages registered, mapped;
	u64 addresses[];
};

struct shfi_key_entry *shfi_kernel_keys;

/* The entries that regions have. They are used again last. The first two are not for regions. */
static DEFINE_XARRAY_ALLOC(indexes);
static u32 next_index;
#define REGION_INDEXES XA_LIMIT(2, SHFI_OWN_KEY_SLOTS - 1)

int shfi_keys_init(void)
{
	struct shfi_region memory = { .domain = SHFI_EVERY_DOMAIN,
				      .length = U64_MAX,
				      .access = SHFI_ACCESS_LOCAL |
						IB_ACCESS_LOCAL_WRITE };

	shfi_kernel_keys =
		vcalloc(SHFI_OWN_KEY_SLOTS, sizeof(*shfi_kernel_keys));
	if (!shfi_kernel_keys)
		return -ENOMEM;
	shfi_key_prepare(shfi_kernel_keys, SHFI_LOCAL_DMA_LKEY, &memory);
	shfi_key_publish(shfi_kernel_keys, SHFI_LOCAL_DMA_LKEY);
	return 0;
}

void shfi_keys_exit(void)
{
	vfree(shfi_kernel_keys);
}

static struct kmr *to_kmr(struct ib_mr *ib)
{
	return container_of(ib, struct kmr, ib);
}

static struct shfi_key_entry *entry_of(u32 key)
{
	return shfi_key_entry(shfi_kernel_keys, key);
}

/* Writes the region's entry, which is not valid until it is published. */
static void describe(struct kmr *mr, const struct shfi_region *region)
{
	shfi_key_prepare(shfi_kernel_keys, mr->key, region)->pages =
		&mr->registered;
}

/* All but its index is random, so that a peer cannot work one key out from another. */
static u32 make_key(u32 index)
{
	u32 noise = get_random_u32();

	index += noise / SHFI_OWN_KEY_SLOTS * SHFI_OWN_KEY_SLOTS;
	return (noise >> SHFI_KEY_TAG_BITS) * SHFI_KEY_SLOTS
		       << SHFI_KEY_TAG_BITS |
	       index * SHFI_KEY_SCRAMBLER % SHFI_KEY_SLOTS
		       << SHFI_KEY_TAG_BITS |
	       (noise & TAG_MASK);
}

struct ib_mr *shfi_kmr_alloc(struct ib_pd *pd, u32 max_num_sg)
{
	int err = max_num_sg <= SHFI_MAX_FAST_REG_PAGES ?
			  -shfi_faults_count(SHFI_CALL_REG_MR) :
			  -EINVAL;
	struct kmr *mr;
	u32 index;

	if (err)
		return ERR_PTR(err);
	mr = calloc(1, struct_size(mr, addresses, 2 * max_num_sg));
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->max_pages = max_num_sg;
	mr->registered.addresses = mr->addresses;
	mr->mapped.addresses = mr->addresses + max_num_sg;
	mr->kep = shfi_kendpoint_get(pd->device);
	err = PTR_ERR_OR_ZERO(mr->kep);
	if (err)
		goto err_free;
	if (xa_alloc_cyclic(&indexes, &index, mr, REGION_INDEXES, &next_index,
			    GFP_KERNEL) < 0) {
		err = shfi_refuse(-ENOMEM,
				  "alloc_mr: the kernel has %d regions",
				  SHFI_OWN_KEY_SLOTS - 2);
		goto err_endpoint;
	}
	mr->ib.lkey = mr->ib.rkey = mr->key = make_key(index);
	shfi_kendpoint_lock(mr->kep);
	describe(mr, &(struct shfi_region){ .domain = shfi_domain_of(pd).id });
	shfi_kendpoint_unlock(mr->kep);
	return &mr->ib;

err_endpoint:
	shfi_kendpoint_put(mr->kep);
err_free:
	free(mr);
	return ERR_PTR(err);
}

void shfi_kmr_dereg(struct ib_mr *ib)
{
	struct kmr *mr = to_kmr(ib);

	shfi_kendpoint_lock(mr->kep);
	shfi_key_withdraw(shfi_kernel_keys, mr->key);
	shfi_key_prepare(shfi_kernel_keys, mr->key, &(struct shfi_region){});
	shfi_kendpoint_unlock(mr->kep);
	xa_erase(&indexes, entry_of(mr->key) - shfi_kernel_keys);
	shfi_kendpoint_put(mr->kep);
	free(mr);
}

static int add_page(struct ib_mr *ib, u64 address)
{
	struct kmr *mr = to_kmr(ib);

	if (mr->mapped.count == mr->max_pages)
		return -ENOMEM;
	mr->mapped.addresses[mr->mapped.count++] = address;
	return 0;
}

int shfi_kmr_map_sg(struct ib_mr *ib, struct scatterlist *sg, int sg_nents,
		    unsigned int *sg_offset)
{
	if (!is_power_of_2(ib->page_size))
		return -EINVAL;
	to_kmr(ib)->mapped.count = 0;
	to_kmr(ib)->mapped.shift = ilog2(ib->page_size);
	return ib_sg_to_pages(ib, sg, sg_nents, sg_offset, add_page);
}

/* The region of @domain that has @key with any tag, or NULL. A region of another PD may be freed at any time. */
static struct kmr *find_region(const struct shfi_domain *domain, u32 key)
{
	struct shfi_key_entry *entry = entry_of(key);
	struct kmr *mr;

	if (READ_ONCE(entry->region.domain) != domain->id)
		return shfi_refuse(
			NULL, "key %#x names no region of the QP's PD", key);
	mr = container_of(entry->pages, struct kmr, registered);
	if ((mr->key ^ key) & ~TAG_MASK)
		return shfi_refuse(NULL, "key %#x names no region", key);
	return mr;
}

static bool register_pages(struct kmr *mr, const struct shfi_domain *domain,
			   u32 key, const struct shfi_bind *bind)
{
	u32 index = entry_of(key) - shfi_kernel_keys,
	    shift = READ_ONCE(mr->mapped.shift);
	u32 count = min(READ_ONCE(mr->mapped.count), mr->max_pages);
	u64 offset = bind->iova & (BIT_ULL(shift) - 1);
	u64 size = min((u64)count << shift, SHFI_PAGED_OFFSET);
	struct shfi_region region = {
		.domain = domain->id,
		.iova = bind->iova,
		/* A consumer that gives a registration up may have made a shorter list since it posted that. */
		.length = min(bind->length, size - min(size, offset)),
		.address = SHFI_PAGED | FIELD_PREP(SHFI_PAGED_INDEX, index) |
			   offset,
		.access = SHFI_ACCESS_LOCAL |
			  (bind->access &
			   (REMOTE_ACCESS | IB_ACCESS_LOCAL_WRITE)),
	};

	if ((bind->region_key ^ key) & ~TAG_MASK)
		return shfi_refuse(
			false,
			"key %#x is not of the region that is to be registered",
			key);
	if (entry_of(key)->key)
		return shfi_refuse(
			false,
			"key %#x is of a region that has not been invalidated",
			key);
	memcpy(mr->registered.addresses, mr->mapped.addresses,
	       count * sizeof(u64));
	mr->registered.count = count;
	mr->registered.shift = shift;
	mr->key = key;
	describe(mr, &region);
	shfi_key_publish(shfi_kernel_keys, key);
	return true;
}

enum ib_wc_status shfi_kmr_change_key(struct shfi_qp *qp,
				      const struct shfi_send_wqe *wqe)
{
	struct kmr *mr = find_region(&qp->domain, wqe->rkey);

	if (!mr)
		return IB_WC_MW_BIND_ERR;
	if (wqe->opcode == IBV_WR_BIND_MW)
		return register_pages(mr, &qp->domain, wqe->rkey, &wqe->bind) ?
			       IB_WC_SUCCESS :
			       IB_WC_MW_BIND_ERR;
	/* A region that is free already stays so. */
	if (entry_of(mr->key)->key && mr->key != wqe->rkey)
		return shfi_refuse(IB_WC_MW_BIND_ERR,
				   "key %#x is not its region's current one",
				   wqe->rkey);
	shfi_key_invalidate(shfi_kernel_keys, mr->key);
	return IB_WC_SUCCESS;
}

bool shfi_peer_may_invalidate(const struct shfi_domain *domain, uint32_t key)
{
	struct kmr *mr = find_region(domain, key);

	if (mr && mr->key == key &&
	    (entry_of(key)->region.access & REMOTE_ACCESS))
		return true;
	return shfi_refuse(
		false, "key %#x is no rkey that the peer may invalidate", key);
}

void shfi_key_invalidate(struct shfi_key_entry *keys, uint32_t key)
{
	shfi_key_withdraw(keys, key);
}
