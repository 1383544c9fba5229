// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Memory regions of every kind. */
#include <sys/mman.h>

#include "backing.h"
#include "verbs.h"
#include <common/system.h>

/* The flags that mean something to a back end. */
#define BACK_END_ACCESS                                      \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |  \
	 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | \
	 IBV_ACCESS_MW_BIND | IBV_ACCESS_ON_DEMAND)
#define KNOWN_ACCESS                                                    \
	(BACK_END_ACCESS | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB | \
	 SHFI_ACCESS_FLUSH | IBV_ACCESS_OPTIONAL_RANGE)

#define DMABUF_ACCESS                                   \
	(IBV_ACCESS_LOCAL_WRITE | SHFI_REMOTE_CHANGES | \
	 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_OPTIONAL_RANGE)

/* Where the region lies, if not in the application's memory. Bits that the optional flags leave free. */
#define ACCESS_DMABUF (1U << 18)
#define ACCESS_DEVICE_MEMORY (1U << 19)

/* Only a region of device memory may be empty. */
static int check_length(size_t length)
{
	return length ? 0 : shfi_refuse(EINVAL, "reg_mr: the length is zero");
}

static int describe(struct shfi_region *region, struct ibv_pd *pd,
		    uint64_t address, uint64_t length, uint64_t iova,
		    uint32_t access)
{
	if (access & IBV_ACCESS_ZERO_BASED)
		iova = 0;
	*region = (struct shfi_region){
		.domain = shfi_domain_of(pd).id,
		.iova = iova,
		.length = length,
		.address = address,
		.access = (access & ~IBV_ACCESS_OPTIONAL_RANGE) |
			  SHFI_ACCESS_LOCAL,
	};
	if (access & ~KNOWN_ACCESS)
		return shfi_refuse(EINVAL, "reg_mr: unknown access flags %#x",
				   access & ~KNOWN_ACCESS);
	if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return shfi_refuse(
			EINVAL,
			"reg_mr: remote write and atomic access need IBV_ACCESS_LOCAL_WRITE");
	if (length > UINT64_MAX - MAX(address, iova))
		return shfi_refuse(
			EINVAL, "reg_mr: the range runs past the last address");
	if (!(access & IBV_ACCESS_ZERO_BASED) &&
	    (address - iova) % getpagesize())
		return shfi_refuse(
			EINVAL,
			"reg_mr: iova and addr are at different offsets in a page");
	return access & IBV_ACCESS_ON_DEMAND ?
		       shfi_check_feature("reg_mr, on demand", SHFI_HAS_ODP) :
		       0;
}

/* A region with no pages of the application has none to pin, so it registers as on demand. */
static uint32_t back_end_access(const struct shfi_region *region)
{
	bool unpinned = region->access & (SHFI_ACCESS_NULL | ACCESS_DMABUF |
					  ACCESS_DEVICE_MEMORY);

	return (region->access & BACK_END_ACCESS) |
	       (unpinned ? IBV_ACCESS_ON_DEMAND : 0);
}

static bool is_ordinary(const struct shfi_region *region)
{
	return !(back_end_access(region) & IBV_ACCESS_ON_DEMAND);
}

static int explain_refusal(const struct shfi_region *region, int err)
{
	const char *why = strerror(err);

	if (err == ENOMEM)
		why = "past max_mr, or past RLIMIT_MEMLOCK (ulimit -l)";
	else if (err == EFAULT)
		why = "the range is not all mapped with the access asked for";
	return shfi_refuse(err, "reg_mr: %llu bytes at %#llx: %s",
			   (unsigned long long)region->length,
			   (unsigned long long)region->address, why);
}

static int access_of(const struct shfi_region *region)
{
	return (int)(region->access & KNOWN_ACCESS &
		     ~IBV_ACCESS_OPTIONAL_RANGE);
}

static void fill_mr(struct shfi_mr *mr, struct ibv_pd *pd, uint32_t handle,
		    uint32_t key, const struct shfi_region *region)
{
	mr->verbs.ibv_mr = (struct ibv_mr){
		.context = pd->context,
		.pd = pd,
		.length = region->length,
		.handle = handle,
		.lkey = key,
		.rkey = key ^ shfi_modes.rkey_flip,
	};
	/* libibverbs reads this at deregistration, and must find the flags of registration. */
	mr->verbs.access = access_of(region);
	mr->creator = shfi_pid;
}

static struct ibv_mr *create_region(struct ibv_pd *pd,
				    const struct shfi_region *region,
				    enum ibv_mr_type type)
{
	struct ib_uverbs_reg_mr request = {
		.start = region->address,
		.length = region->length,
		.hca_va = region->address,
		.pd_handle = pd->handle,
		.access_flags = back_end_access(region),
	};
	struct shfi_session *session = shfi_session_of(pd->context);
	struct shfi_mr *mr = calloc(1, sizeof(*mr));
	struct ib_uverbs_reg_mr_resp resp;
	struct shfi_backing backing = {};
	int err;

	if (!mr)
		return NULL;
	err = shfi_injected_error(pd->context, SHFI_CALL_REG_MR) ?:
		      shfi_backing_prepare(&backing, session, region,
					   is_ordinary(region));
	if (!err)
		err = SHFI_EXECUTE(pd->context->cmd_fd, REG_MR, request, resp,
				   .driver_in = SHFI_BUFFER(backing.request));
	if (err) {
		shfi_backing_release(&backing, session);
		free(mr);
		return shfi_fail(explain_refusal(region, err));
	}

	shfi_backing_commit(&backing, session, resp.lkey, resp.mr_handle);
	fill_mr(mr, pd, resp.mr_handle, resp.lkey, region);
	mr->address = region->address;
	mr->verbs.mr_type = type;
	return &mr->verbs.ibv_mr;
}

struct ibv_mr *shfi_reg_mr(struct ibv_pd *pd, void *address, size_t length,
			   uint64_t iova, int access)
{
	struct shfi_region region;
	int err = check_length(length) ?:
			  describe(&region, pd, (uintptr_t)address, length,
				   iova, access);

	return err ? shfi_fail(err) :
		     create_region(pd, &region, IBV_MR_TYPE_MR);
}

struct ibv_mr *shfi_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm,
			      uint64_t offset, size_t length,
			      unsigned int access)
{
	struct shfi_dm_block *block = to_shfi_dm(dm)->block;
	struct shfi_region region;
	struct ibv_mr *mr;

	if (!(access & IBV_ACCESS_ZERO_BASED) ||
	    (access & IBV_ACCESS_ON_DEMAND))
		return shfi_fail(shfi_refuse(
			EINVAL,
			"reg_dm_mr: access must be zero-based, and not on demand"));
	if (shfi_check_limit("reg_dm_mr", "dm_offset", offset,
			     block->length - 1) ||
	    shfi_check_limit("reg_dm_mr", "length", length,
			     block->length - offset) ||
	    describe(&region, pd, (uintptr_t)block->memory + offset, length, 0,
		     access))
		return shfi_fail(EINVAL);
	region.access |= ACCESS_DEVICE_MEMORY;
	/* To libibverbs, this type means that the MR has no application address. */
	mr = create_region(pd, &region, IBV_MR_TYPE_IMPORTED_MR);
	if (mr)
		block->regions++;
	return mr;
}

struct ibv_mr *shfi_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset,
				  size_t length, uint64_t iova, int fd,
				  int access)
{
	struct shfi_region region;
	struct ibv_mr *mr;
	int err;

	if (access & ~DMABUF_ACCESS)
		return shfi_fail(shfi_refuse(
			EINVAL,
			"reg_dmabuf_mr: access flags %#x are not allowed",
			access & ~DMABUF_ACCESS));
	err = shfi_check_feature("reg_dmabuf_mr", SHFI_HAS_DMABUF)	  ?:
		      check_length(length)				  ?:
		      describe(&region, pd, offset, length, iova, access) ?:
		      shfi_map_dmabuf(fd, offset, length,
				      access & IBV_ACCESS_LOCAL_WRITE,
				      &region.address);
	if (err)
		return shfi_fail(err);
	region.access |= ACCESS_DMABUF;
	mr = create_region(pd, &region, IBV_MR_TYPE_DMABUF_MR);
	if (!mr)
		shfi_unmap_dmabuf(region.address, length);
	return mr;
}

struct ibv_mr *shfi_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attr)
{
	uint64_t kind = attr->comp_mask & ~IBV_REG_MR_MASK_DMAH;
	bool has_dmah = attr->comp_mask & IBV_REG_MR_MASK_DMAH;
	struct ibv_mr *mr;

	if (attr->comp_mask >= IBV_REG_MR_MASK_DMAH << 1)
		return shfi_fail(shfi_refuse(
			EOPNOTSUPP, "reg_mr_ex: unknown comp_mask %#llx",
			(unsigned long long)attr->comp_mask));
	if (has_dmah && (attr->access & IBV_ACCESS_ON_DEMAND))
		return shfi_fail(shfi_refuse(
			EOPNOTSUPP,
			"reg_mr_ex: an on-demand MR takes no DMA handle"));
	if (has_dmah && (!attr->dmah || shfi_session_of(attr->dmah->context) !=
						shfi_session_of(pd->context)))
		return shfi_fail(shfi_refuse(
			EINVAL, "reg_mr_ex: dmah is not of the PD's context"));

	if (kind == (IBV_REG_MR_MASK_FD | IBV_REG_MR_MASK_FD_OFFSET |
		     IBV_REG_MR_MASK_IOVA))
		mr = shfi_reg_dmabuf_mr(pd, attr->fd_offset, attr->length,
					attr->iova, attr->fd, attr->access);
	else if ((kind & ~IBV_REG_MR_MASK_IOVA) == IBV_REG_MR_MASK_ADDR)
		mr = shfi_reg_mr(pd, attr->addr, attr->length,
				 kind & IBV_REG_MR_MASK_IOVA ?
					 attr->iova :
					 (uintptr_t)attr->addr,
				 attr->access);
	else
		return shfi_fail(shfi_refuse(
			EINVAL,
			"reg_mr_ex: it takes addr; or fd, fd_offset and iova"));
	if (mr && has_dmah) {
		to_shfi_mr(mr)->dmah = to_shfi_dmah(attr->dmah);
		to_shfi_mr(mr)->dmah->regions++;
	}
	return mr;
}

struct ibv_mr *shfi_alloc_null_mr(struct ibv_pd *pd)
{
	struct shfi_region region = {
		.domain = shfi_domain_of(pd).id,
		.length = SIZE_MAX,
		.access = IBV_ACCESS_LOCAL_WRITE | SHFI_ACCESS_LOCAL |
			  SHFI_ACCESS_NULL,
	};

	return create_region(pd, &region, IBV_MR_TYPE_NULL_MR);
}

struct ibv_mr *shfi_import_mr(struct ibv_pd *pd, uint32_t handle)
{
	struct shfi_domain domain = shfi_domain_of(pd);
	const struct shfi_region *region;
	struct shfi_mr *mr;
	uint32_t key;
	int err = shfi_ask_object(pd->context->cmd_fd, SHFI_METHOD_MR_KEY,
				  handle, SHFI_BUFFER(key));

	if (err == EINVAL || err == ENOENT)
		return shfi_fail(shfi_refuse(
			ENOENT, "import_mr: no MR has handle %u", handle));
	if (err)
		return shfi_fail(err);
	region = &shfi_key_entry(domain.keys, key)->region;
	if ((uint32_t)region->domain != pd->handle)
		return shfi_fail(shfi_refuse(
			EINVAL, "import_mr: the MR belongs to another PD"));
	if (region->domain != domain.id)
		return shfi_fail(shfi_refuse(
			EOPNOTSUPP,
			"import_mr: the MR belongs to another process"));
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return NULL;
	fill_mr(mr, pd, handle, key, region);
	mr->verbs.mr_type = IBV_MR_TYPE_IMPORTED_MR;
	return &mr->verbs.ibv_mr;
}

void shfi_unimport_mr(struct ibv_mr *mr)
{
	if (to_shfi_mr(mr)->dmah)
		to_shfi_mr(mr)->dmah->regions--;
	free(to_shfi_mr(mr));
}

/* Once this has succeeded, no request is using the key. */
static int withdraw_key(struct shfi_session *session, uint32_t key)
{
	if (!shfi_region_close(session->keys, key))
		return shfi_refuse(
			EBUSY,
			"windows are still bound to the region of key %#x",
			key);
	shfi_key_withdraw(session->keys, key);
	shfi_session_quiesce(session);
	return 0;
}

/* Without IBV_REREG_MR_CHANGE_TRANSLATION in @flags, the back end does not look at the pages. */
static int tell_back_end(struct ibv_mr *mr, struct ibv_pd *pd, int flags,
			 const struct shfi_region *region,
			 struct shfi_reg_mr pinning)
{
	struct ib_uverbs_rereg_mr request = {
		.mr_handle = mr->handle,
		.flags = flags | IBV_REREG_MR_CHANGE_PD |
			 IBV_REREG_MR_CHANGE_ACCESS,
		.start = region->address,
		.length = region->length,
		.hca_va = region->address,
		.pd_handle = pd->handle,
		.access_flags = back_end_access(region),
	};
	struct ib_uverbs_rereg_mr_resp resp;

	return SHFI_EXECUTE(mr->context->cmd_fd, REREG_MR, request, resp,
			    .driver_in = SHFI_BUFFER(pinning));
}

static int change_pages(struct ibv_mr *mr, struct ibv_pd *pd,
			const struct shfi_region *region)
{
	struct shfi_session *session = shfi_session_of(mr->context);
	struct shfi_backing backing, former;
	int err = shfi_backing_prepare(&backing, session, region,
				       is_ordinary(region));

	if (!err)
		err = tell_back_end(mr, pd, IBV_REREG_MR_CHANGE_TRANSLATION,
				    region, backing.request);
	if (err) {
		shfi_backing_release(&backing, session);
		return err;
	}
	former = shfi_backing_detach(shfi_key_entry(session->keys, mr->lkey));
	shfi_backing_release(&former, session);
	shfi_backing_commit(&backing, session, mr->lkey, mr->handle);
	to_shfi_mr(mr)->address = region->address;
	return 0;
}

/*
 * Without a new translation the region keeps its pages where it can, as the key must not come to
 * cover whatever is mapped at its addresses by now.
 */
static int replace_region(struct ibv_mr *mr, struct ibv_pd *pd, int flags,
			  const struct shfi_region *region)
{
	struct shfi_session *session = shfi_session_of(mr->context);
	struct shfi_key_entry *entry = shfi_key_entry(session->keys, mr->lkey);
	bool needs_check = !session->pins_regions &&
			   (region->access & ~entry->region.access &
			    IBV_ACCESS_LOCAL_WRITE);
	struct shfi_region kept = *region;
	/* Withdraw the key first, as the module may take the old pages out of the aperture. */
	int err = withdraw_key(session, mr->lkey);

	if (err)
		return err;
	if (!(flags & IBV_REREG_MR_CHANGE_TRANSLATION) &&
	    is_ordinary(region) == is_ordinary(&entry->region) &&
	    shfi_backing_keep(entry, &kept)) {
		err = tell_back_end(
			mr, pd,
			needs_check ? IBV_REREG_MR_CHANGE_TRANSLATION : 0,
			region, (struct shfi_reg_mr){});
		if (!err)
			entry->region = kept;
	} else {
		err = change_pages(mr, pd, region);
		if (!err)
			return 0;
	}
	shfi_key_publish(session->keys, mr->lkey);
	return err ? explain_refusal(region, err) : 0;
}

int shfi_rereg_mr(struct verbs_mr *verbs, int flags, struct ibv_pd *pd,
		  void *address, size_t length, int access)
{
	struct ibv_mr *mr = &verbs->ibv_mr;
	struct shfi_region region =
		shfi_key_entry(shfi_session_of(mr->context)->keys, mr->lkey)
			->region;

	region.address = to_shfi_mr(mr)->address;
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		region.address = region.iova = (uintptr_t)address;
		region.length = length;
	}
	if (!(flags & IBV_REREG_MR_CHANGE_PD))
		pd = mr->pd;
	if (!(flags & IBV_REREG_MR_CHANGE_ACCESS))
		access = access_of(&region);

	if (!flags || !pd ||
	    shfi_session_of(pd->context) != shfi_session_of(mr->context))
		return shfi_refuse(
			EINVAL,
			"rereg_mr: flags is zero, or pd is not of the MR's context");
	if (shfi_check_owner(to_shfi_mr(mr)->creator, "MR") ||
	    check_length(region.length) ||
	    describe(&region, pd, region.address, region.length, region.iova,
		     access))
		return EINVAL;
	return replace_region(mr, pd, flags, &region);
}

static int withdraw_region(struct ibv_mr *mr)
{
	struct shfi_session *session = shfi_session_of(mr->context);
	struct shfi_key_entry *entry = shfi_key_entry(session->keys, mr->lkey);
	int err;

	if (entry->key != mr->lkey)
		return shfi_refuse(
			ENOENT,
			"dereg_mr: it has been deregistered through an import");
	err = withdraw_key(session, mr->lkey);
	if (err)
		return err;
	if (entry->region.access & ACCESS_DEVICE_MEMORY)
		shfi_release_dm(session, entry->region.address);
	if (entry->region.access & ACCESS_DMABUF)
		shfi_unmap_dmabuf(entry->region.address, entry->region.length);
	to_shfi_mr(mr)->is_withdrawn = true;
	return 0;
}

static int destroy_region(struct ibv_mr *mr)
{
	struct shfi_session *session = shfi_session_of(mr->context);
	int err = to_shfi_mr(mr)->is_withdrawn ? 0 : withdraw_region(mr);
	struct shfi_backing backing;

	if (err)
		return err;
	/* Detach first: once the back end frees the key, another region may reuse its entry. */
	backing = shfi_backing_detach(shfi_key_entry(session->keys, mr->lkey));
	err = shfi_destroy(mr->context->cmd_fd, IB_USER_VERBS_CMD_DEREG_MR,
			   mr->handle);
	if (err)
		return shfi_refuse(err, "dereg_mr: %s", strerror(err));
	shfi_backing_release(&backing, session);
	return 0;
}

int shfi_dereg_mr(struct verbs_mr *verbs)
{
	struct ibv_mr *mr = &verbs->ibv_mr;
	int err = to_shfi_mr(mr)->creator == shfi_pid ? destroy_region(mr) : 0;

	if (!err)
		shfi_unimport_mr(mr);
	return err;
}

static int prefetch(const struct shfi_domain *domain, const struct ibv_sge *sge,
		    enum ibv_advise_mr_advice advice, bool waits)
{
	bool writes = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	char *start = shfi_key_translate(domain, sge->lkey, sge->addr,
					 sge->length, SHFI_ACCESS_LOCAL);
	uint32_t access =
		shfi_key_entry(domain->keys, sge->lkey)->region.access;

	if (!start)
		return EFAULT;
	if (!(access & IBV_ACCESS_ON_DEMAND))
		return shfi_refuse(EINVAL,
				   "advise_mr: key %#x is not on demand",
				   sge->lkey);
	if (writes && !(access & IBV_ACCESS_LOCAL_WRITE))
		return shfi_refuse(EPERM, "advise_mr: key %#x is not writable",
				   sge->lkey);
	/* There is no device page table to fill, so without faulting there is nothing to do. */
	if (advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return 0;
	if (!shfi_populate(start, sge->length, writes) && waits)
		return shfi_refuse(
			EFAULT, "advise_mr: %u bytes at %p are not all mapped",
			sge->length, start);
	return 0;
}

int shfi_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice,
		   uint32_t flags, struct ibv_sge *list, uint32_t count)
{
	struct shfi_domain domain = shfi_domain_of(pd);
	int err = 0;

	if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return shfi_refuse(EOPNOTSUPP, "advise_mr: unknown advice %d",
				   advice);
	if (flags & ~IBV_ADVISE_MR_FLAG_FLUSH)
		return shfi_refuse(EINVAL, "advise_mr: unknown flags %#x",
				   flags);
	for (uint32_t i = 0; i < count && !err; i++)
		err = prefetch(&domain, &list[i], advice,
			       flags & IBV_ADVISE_MR_FLAG_FLUSH);
	return err;
}
