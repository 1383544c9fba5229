// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The owner's side of a TID mapping: opening and closing a range of a region's pinned pages. */
#include "tid.h"

#include <linux/mm.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <rdma/ib_umem.h>

/*
 * The pages themselves are charged to their region already. This limit bounds the kernel memory in
 * a context's page arrays. Each mapping counts as at least MIN_CHARGED_PAGES, so the number of
 * mappings is bounded too.
 */
#define CONTEXT_PAGES (1UL << 24)
#define MIN_CHARGED_PAGES 512UL

/* The token is used as the page offset of mmap(), whose byte offset has to stay positive. */
#define TOKEN_MASK (LONG_MAX >> PAGE_SHIFT)

static DEFINE_XARRAY_FLAGS(tokens, XA_FLAGS_ACCOUNT);

static void free_mapping(struct kref *references)
{
	struct shfi_tid_mapping *mapping =
		container_of(references, struct shfi_tid_mapping, references);

	if (mapping->dummy)
		__free_page(mapping->dummy);
	if (mapping->status)
		__free_page(mapping->status);
	iput(mapping->inode);
	put_cred(mapping->cred);
	kfree(mapping);
}

void shfi_tid_put(struct shfi_tid_mapping *mapping)
{
	kref_put(&mapping->references, free_mapping);
}

static void mark_closed(struct shfi_tid_mapping *mapping)
{
	struct shfi_tid_status *status = page_address(mapping->status);

	WRITE_ONCE(mapping->closed, true);
	WRITE_ONCE(status->closed, true);
}

/*
 * Closes the mapping when its owner's address space ends. Deregistration would come too late: a
 * forked child may keep the context, and so the region, after the owner has exited.
 */
static bool on_owner_change(struct mmu_interval_notifier *notifier,
			    const struct mmu_notifier_range *range,
			    unsigned long sequence)
{
	if (range->event == MMU_NOTIFY_RELEASE)
		mark_closed(container_of(notifier, struct shfi_tid_mapping,
					 notifier));
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = {
	.invalidate = on_owner_change,
};

static void list_pages(struct shfi_tid_mapping *mapping, struct ib_umem *umem,
		       u64 offset)
{
	struct sg_page_iter pages;
	unsigned long count = 0;

	for_each_sgtable_page(&umem->sgt_append.sgt, &pages,
			      PFN_DOWN(ib_umem_offset(umem) + offset))
	{
		mapping->pages[count++] = sg_page_iter_page(&pages);
		if (count == mapping->page_count)
			break;
	}
}

static struct shfi_tid_mapping *create(struct ib_umem *umem,
				       const struct shfi_open_tid *request)
{
	struct shfi_tid_mapping *mapping =
		kzalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);
	struct inode *inode;
	int err = -ENOMEM;

	if (!mapping)
		return ERR_PTR(-ENOMEM);
	kref_init(&mapping->references);
	mutex_init(&mapping->mutex);
	mapping->writable = request->writable;
	mapping->cred = get_current_cred();
	mapping->page_count = PFN_DOWN(request->length);
	mapping->pages = kvmalloc_array(
		mapping->page_count, sizeof(struct page *), GFP_KERNEL_ACCOUNT);
	mapping->status = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	inode = shfi_tid_alloc_inode();
	mapping->inode = IS_ERR(inode) ? NULL : inode;

	/* MMU_NOTIFY_RELEASE reaches the notifiers of every range, so any range will do. */
	if (mapping->pages && mapping->status && mapping->inode)
		err = mmu_interval_notifier_insert(&mapping->notifier,
						   current->mm, 0, PAGE_SIZE,
						   &notifier_ops);
	if (err) {
		kvfree(mapping->pages);
		shfi_tid_put(mapping);
		return ERR_PTR(err);
	}
	list_pages(mapping, umem, request->offset);
	return mapping;
}

static void destroy(struct shfi_tid_mapping *mapping)
{
	mmu_interval_notifier_remove(&mapping->notifier);
	mutex_lock(&mapping->mutex);
	mark_closed(mapping);
	unmap_mapping_range(mapping->inode->i_mapping, 0, 0, 1);
	mutex_unlock(&mapping->mutex);
	kvfree(mapping->pages);
	shfi_tid_put(mapping);
}

static unsigned long charge_for(const struct shfi_tid_mapping *mapping)
{
	return max(mapping->page_count, MIN_CHARGED_PAGES);
}

static int enlist(struct shfi_mr *mr, struct shfi_tid_mapping *mapping)
{
	struct shfi_ucontext *context = mr->context;
	int err;

	if (context->tid_pages + charge_for(mapping) > CONTEXT_PAGES)
		return -ENOSPC;
	/* Knowing the token proves that the owner consents, so the token must not be guessable. */
	mapping->token = (get_random_long() & TOKEN_MASK) |
			 SHFI_FIRST_TID_TOKEN;
	mapping->context = context;
	err = xa_insert(&tokens, mapping->token, mapping, GFP_KERNEL_ACCOUNT);
	if (err)
		return err;
	context->tid_pages += charge_for(mapping);
	list_add(&mapping->entry, &mr->tid_mappings);
	return 0;
}

/*
 * No mapping is write-only, so even a writable one needs the region to allow remote reads. Atomics
 * can read and write every word, so a region that allows them has nothing to hide from a mapping.
 */
static bool may_map(const struct shfi_pinning *pinning,
		    const struct shfi_open_tid *request)
{
	int needed = IB_ACCESS_REMOTE_READ |
		     (request->writable ? IB_ACCESS_REMOTE_WRITE : 0);
	const struct ib_umem *umem = pinning->umem;

	if (pinning->access & IB_ACCESS_REMOTE_ATOMIC)
		needed = 0;

	return umem && umem->owning_mm == current->mm &&
	       (pinning->access & needed) == needed &&
	       (umem->writable || !request->writable) &&
	       PAGE_ALIGNED((umem->address + request->offset) |
			    request->length) &&
	       request->offset < umem->length && request->length &&
	       request->length <= umem->length - request->offset &&
	       request->length <= SHFI_MAX_TID_SIZE;
}

int shfi_tid_open(struct shfi_mr *mr, const struct shfi_open_tid *request,
		  u64 *token)
{
	struct shfi_tid_mapping *mapping;
	int err;

	if (!may_map(&mr->pinning, request))
		return -EINVAL;
	if (!shfi_is_dumpable())
		return -EPERM;
	mapping = create(mr->pinning.umem, request);
	if (IS_ERR(mapping))
		return (int)PTR_ERR(mapping);
	mutex_lock(&mr->context->tid_mutex);
	err = enlist(mr, mapping);
	*token = mapping->token;
	mutex_unlock(&mr->context->tid_mutex);
	if (err)
		destroy(mapping);
	return err;
}

/*
 * The caller holds tid_mutex throughout, so that a thread which no longer finds the mapping can
 * rely on its pages having been unmapped from the peer.
 */
static void delist_and_destroy(struct shfi_tid_mapping *mapping)
{
	xa_erase(&tokens, mapping->token);
	list_del(&mapping->entry);
	mapping->context->tid_pages -= charge_for(mapping);
	destroy(mapping);
}

int shfi_tid_close(struct shfi_ucontext *context, u64 token)
{
	struct shfi_tid_mapping *mapping;
	bool is_own;

	mutex_lock(&context->tid_mutex);
	xa_lock(&tokens);
	mapping = xa_load(&tokens, token);
	is_own = mapping && mapping->context == context;
	xa_unlock(&tokens);
	if (is_own)
		delist_and_destroy(mapping);
	mutex_unlock(&context->tid_mutex);
	return is_own ? 0 : -ENOENT;
}

void shfi_tid_close_all(struct shfi_mr *mr)
{
	struct shfi_tid_mapping *mapping, *next;

	mutex_lock(&mr->context->tid_mutex);
	list_for_each_entry_safe(mapping, next, &mr->tid_mappings, entry)
		delist_and_destroy(mapping);
	mutex_unlock(&mr->context->tid_mutex);
}

static bool creds_match(const struct cred *a, const struct cred *b)
{
	return uid_eq(a->uid, b->uid) && uid_eq(a->euid, b->euid) &&
	       uid_eq(a->suid, b->suid) && gid_eq(a->gid, b->gid) &&
	       gid_eq(a->egid, b->egid) && gid_eq(a->sgid, b->sgid) &&
	       a->user_ns == b->user_ns &&
	       cap_issubset(a->cap_permitted, b->cap_permitted) &&
	       cap_issubset(b->cap_permitted, a->cap_permitted);
}

struct shfi_tid_mapping *shfi_tid_get(unsigned long token)
{
	struct shfi_tid_mapping *mapping;

	xa_lock(&tokens);
	mapping = xa_load(&tokens, token);
	if (!mapping || READ_ONCE(mapping->closed))
		mapping = ERR_PTR(-ENOENT);
	else if (!creds_match(mapping->cred, current_cred()) ||
		 !shfi_is_dumpable())
		mapping = ERR_PTR(-EPERM);
	else
		kref_get(&mapping->references);
	xa_unlock(&tokens);
	return mapping;
}
