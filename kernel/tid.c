// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The owner's side of a window: its pages, which are those pinned for its region. */
#include "tid.h"

#include <linux/mm.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <rdma/ib_umem.h>

/*
 * The pages are charged to their region already. This bounds the lists of them,
 * and with a least charge for each window, the windows too.
 */
#define CONTEXT_PAGES (1UL << 24)
#define LEAST_PAGES 512UL

/* An offset for mmap() has to stay positive. */
#define TOKEN_MASK (LONG_MAX >> PAGE_SHIFT)

static DEFINE_XARRAY_FLAGS(tokens, XA_FLAGS_ACCOUNT);

static void free_window(struct kref *references)
{
	struct shfi_window *window =
		container_of(references, struct shfi_window, references);

	if (window->dummy)
		__free_page(window->dummy);
	if (window->status)
		__free_page(window->status);
	iput(window->inode);
	put_cred(window->cred);
	kfree(window);
}

void shfi_window_put(struct shfi_window *window)
{
	kref_put(&window->references, free_window);
}

static void mark_closed(struct shfi_window *window)
{
	struct shfi_tid_status *status = page_address(window->status);

	WRITE_ONCE(window->closed, true);
	WRITE_ONCE(status->closed, true);
}

/* A forked child may keep the context, and so the region, after its owner has ended. */
static bool on_owner_change(struct mmu_interval_notifier *notifier,
			    const struct mmu_notifier_range *range,
			    unsigned long sequence)
{
	if (range->event == MMU_NOTIFY_RELEASE)
		mark_closed(
			container_of(notifier, struct shfi_window, notifier));
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = {
	.invalidate = on_owner_change,
};

static void list_pages(struct shfi_window *window, struct ib_umem *umem,
		       u64 offset)
{
	struct sg_page_iter pages;
	unsigned long count = 0;

	for_each_sgtable_page(&umem->sgt_append.sgt, &pages,
			      PFN_DOWN(ib_umem_offset(umem) + offset))
	{
		window->pages[count++] = sg_page_iter_page(&pages);
		if (count == window->page_count)
			break;
	}
}

static struct shfi_window *create(struct ib_umem *umem,
				  const struct shfi_open_tid *request)
{
	struct shfi_window *window =
		kzalloc(sizeof(*window), GFP_KERNEL_ACCOUNT);
	struct inode *inode;
	int err = -ENOMEM;

	if (!window)
		return ERR_PTR(-ENOMEM);
	kref_init(&window->references);
	mutex_init(&window->mutex);
	window->writable = request->writable;
	window->cred = get_current_cred();
	window->page_count = PFN_DOWN(request->length);
	window->pages = kvmalloc_array(
		window->page_count, sizeof(struct page *), GFP_KERNEL_ACCOUNT);
	window->status = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	inode = shfi_view_inode();
	window->inode = IS_ERR(inode) ? NULL : inode;

	/* The end of an address space reaches every range, so any will do. */
	if (window->pages && window->status && window->inode)
		err = mmu_interval_notifier_insert(&window->notifier,
						   current->mm, 0, PAGE_SIZE,
						   &notifier_ops);
	if (err) {
		kvfree(window->pages);
		shfi_window_put(window);
		return ERR_PTR(err);
	}
	list_pages(window, umem, request->offset);
	return window;
}

static void destroy(struct shfi_window *window)
{
	mmu_interval_notifier_remove(&window->notifier);
	mutex_lock(&window->mutex);
	mark_closed(window);
	unmap_mapping_range(window->inode->i_mapping, 0, 0, 1);
	mutex_unlock(&window->mutex);
	kvfree(window->pages);
	shfi_window_put(window);
}

static unsigned long charge_for(const struct shfi_window *window)
{
	return max(window->page_count, LEAST_PAGES);
}

static int enlist(struct shfi_mr *mr, struct shfi_window *window)
{
	struct shfi_ucontext *context = mr->context;
	int err;

	if (context->window_pages + charge_for(window) > CONTEXT_PAGES)
		return -ENOSPC;
	/* Knowing it is the owner's consent, so it must not be guessed. */
	window->token = (get_random_long() & TOKEN_MASK) | SHFI_FIRST_TID_TOKEN;
	window->context = context;
	err = xa_insert(&tokens, window->token, window, GFP_KERNEL_ACCOUNT);
	if (err)
		return err;
	context->window_pages += charge_for(window);
	list_add(&window->entry, &mr->windows);
	return 0;
}

/* Whoever can write to a mapping can read it too. */
static bool may_show(const struct shfi_pinning *pinning,
		     const struct shfi_open_tid *request)
{
	int needed = IB_ACCESS_REMOTE_READ |
		     (request->writable ? IB_ACCESS_REMOTE_WRITE : 0);
	const struct ib_umem *umem = pinning->umem;

	return umem && umem->owning_mm == current->mm &&
	       (pinning->access & needed) == needed &&
	       (umem->writable || !request->writable) &&
	       PAGE_ALIGNED((umem->address + request->offset) |
			    request->length) &&
	       request->offset < umem->length && request->length &&
	       request->length <= umem->length - request->offset &&
	       request->length <= SHFI_MAX_TID_SIZE;
}

int shfi_window_open(struct shfi_mr *mr, const struct shfi_open_tid *request,
		     u64 *token)
{
	struct shfi_window *window;
	int err;

	if (!may_show(&mr->pinning, request))
		return -EINVAL;
	if (!shfi_is_dumpable())
		return -EPERM;
	window = create(mr->pinning.umem, request);
	if (IS_ERR(window))
		return (int)PTR_ERR(window);
	mutex_lock(&mr->context->windows_mutex);
	err = enlist(mr, window);
	*token = window->token;
	mutex_unlock(&mr->context->windows_mutex);
	if (err)
		destroy(window);
	return err;
}

/* Under the mutex throughout: whoever finds it gone may rely on its being closed. */
static void delist_and_destroy(struct shfi_window *window)
{
	xa_erase(&tokens, window->token);
	list_del(&window->entry);
	window->context->window_pages -= charge_for(window);
	destroy(window);
}

int shfi_window_close(struct shfi_ucontext *context, u64 token)
{
	struct shfi_window *window;
	bool is_own;

	mutex_lock(&context->windows_mutex);
	xa_lock(&tokens);
	window = xa_load(&tokens, token);
	is_own = window && window->context == context;
	xa_unlock(&tokens);
	if (is_own)
		delist_and_destroy(window);
	mutex_unlock(&context->windows_mutex);
	return is_own ? 0 : -ENOENT;
}

void shfi_close_windows(struct shfi_mr *mr)
{
	struct shfi_window *window, *next;

	mutex_lock(&mr->context->windows_mutex);
	list_for_each_entry_safe(window, next, &mr->windows, entry)
		delist_and_destroy(window);
	mutex_unlock(&mr->context->windows_mutex);
}

static bool are_equals(const struct cred *a, const struct cred *b)
{
	return uid_eq(a->uid, b->uid) && uid_eq(a->euid, b->euid) &&
	       uid_eq(a->suid, b->suid) && gid_eq(a->gid, b->gid) &&
	       gid_eq(a->egid, b->egid) && gid_eq(a->sgid, b->sgid) &&
	       a->user_ns == b->user_ns &&
	       cap_issubset(a->cap_permitted, b->cap_permitted) &&
	       cap_issubset(b->cap_permitted, a->cap_permitted);
}

struct shfi_window *shfi_window_get(unsigned long token)
{
	struct shfi_window *window;

	xa_lock(&tokens);
	window = xa_load(&tokens, token);
	if (!window || READ_ONCE(window->closed))
		window = ERR_PTR(-ENOENT);
	else if (!are_equals(window->cred, current_cred()) ||
		 !shfi_is_dumpable())
		window = ERR_PTR(-EPERM);
	else
		kref_get(&window->references);
	xa_unlock(&tokens);
	return window;
}
