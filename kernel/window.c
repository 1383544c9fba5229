// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The owner's side of a window: its pages, and all that closes it. */
#include "window.h"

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

/* Pinning changes the mapping, the first time, if it has to copy a page. */
#define PIN_ATTEMPTS 3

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
	struct shfi_window_status *status = page_address(window->status);

	WRITE_ONCE(window->closed, true);
	WRITE_ONCE(status->closed, true);
	/* Pairs with the barrier in show_pages(). */
	smp_mb();
}

static void close_and_unpin(struct shfi_window *window)
{
	mutex_lock(&window->mutex);
	mark_closed(window);
	shfi_window_unmap(window);
	if (window->pages)
		unpin_user_pages_dirty_lock(window->pages, window->page_count,
					    window->writable);
	kvfree(window->pages);
	window->pages = NULL;
	mutex_unlock(&window->mutex);
}

static void unpin_later(struct work_struct *work)
{
	close_and_unpin(container_of(work, struct shfi_window, unpinning));
}

/*
 * No byte may land once munmap() has returned, so this cannot be left to the worker.
 * Lockdep knows only the class of the reverse-mapping lock, and others of that class
 * are held around notifiers. The window's is so held only by this very call, for a
 * change that does not lead here again.
 */
static void unmap_within_notifier(struct shfi_window *window)
{
	lockdep_off();
	shfi_window_unmap(window);
	lockdep_on();
}

/*
 * A region follows its addresses, and the owner's death comes this way too. A page
 * fault may be reclaiming memory under the mutex, so that is left to a worker.
 */
static bool mapping_changed(struct mmu_interval_notifier *notifier,
			    const struct mmu_notifier_range *range,
			    unsigned long sequence)
{
	struct shfi_window *window =
		container_of(notifier, struct shfi_window, notifier);
	bool watching;

	if (!mmu_notifier_range_blockable(range))
		return false;
	spin_lock(&window->lock);
	mmu_interval_set_seq(notifier, sequence);
	watching = window->watching;
	spin_unlock(&window->lock);
	if (!watching)
		return true;
	mark_closed(window);
	/*
	 * Other events may come with reverse-mapping locks held, and the window's
	 * is one too. The status page turns away what has not begun by now.
	 */
	if (range->event == MMU_NOTIFY_UNMAP ||
	    range->event == MMU_NOTIFY_RELEASE)
		unmap_within_notifier(window);
	schedule_work(&window->unpinning);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = {
	.invalidate = mapping_changed,
};

/* EAGAIN if the mapping changed meanwhile. */
static int try_to_pin(struct shfi_window *window, unsigned long start,
		      struct page **pages)
{
	unsigned long sequence = mmu_interval_read_begin(&window->notifier);
	int pinned = pin_user_pages_fast(
		start, (int)window->page_count,
		FOLL_LONGTERM | (window->writable ? FOLL_WRITE : 0), pages);
	bool whole = pinned == (int)window->page_count, current_pages;

	spin_lock(&window->lock);
	current_pages = whole &&
			!mmu_interval_read_retry(&window->notifier, sequence);
	if (current_pages) {
		window->pages = pages;
		window->watching = true;
	}
	spin_unlock(&window->lock);
	if (current_pages)
		return 0;
	unpin_user_pages(pages, max(pinned, 0));
	return whole ? -EAGAIN : -EFAULT;
}

static int pin_and_watch(struct shfi_window *window, unsigned long start)
{
	struct page **pages = kvmalloc_array(
		window->page_count, sizeof(struct page *), GFP_KERNEL_ACCOUNT);
	int attempts = PIN_ATTEMPTS, err;

	if (!pages)
		return -ENOMEM;
	err = mmu_interval_notifier_insert(&window->notifier, current->mm,
					   start,
					   window->page_count << PAGE_SHIFT,
					   &notifier_ops);
	if (err)
		goto err_free;
	do
		err = try_to_pin(window, start, pages);
	while (err == -EAGAIN && --attempts);
	if (!err)
		return 0;

	mmu_interval_notifier_remove(&window->notifier);
err_free:
	kvfree(pages);
	return err;
}

static struct shfi_window *create(const struct shfi_open_window *request)
{
	struct shfi_window *window =
		kzalloc(sizeof(*window), GFP_KERNEL_ACCOUNT);
	struct inode *inode;
	int err;

	if (!window)
		return ERR_PTR(-ENOMEM);
	kref_init(&window->references);
	mutex_init(&window->mutex);
	spin_lock_init(&window->lock);
	INIT_WORK(&window->unpinning, unpin_later);
	window->writable = request->writable;
	window->cred = get_current_cred();
	window->page_count =
		PFN_UP(offset_in_page(request->address) + request->length);
	window->status = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	inode = shfi_view_inode();
	window->inode = IS_ERR(inode) ? NULL : inode;

	err = window->status && window->inode ?
		      pin_and_watch(window, request->address & PAGE_MASK) :
		      -ENOMEM;
	if (!err)
		return window;
	shfi_window_put(window);
	return ERR_PTR(err);
}

static void destroy(struct shfi_window *window)
{
	mmu_interval_notifier_remove(&window->notifier);
	cancel_work_sync(&window->unpinning);
	close_and_unpin(window);
	shfi_window_put(window);
}

static unsigned long charge_for(const struct shfi_window *window)
{
	return max(window->page_count, LEAST_PAGES);
}

static void return_pages(const struct shfi_window *window)
{
	LOCKED(shfi_quota_return(window->context->fabric.uid,
				 SHFI_QUOTA_WINDOW_PAGES, window->page_count));
}

static int enlist(struct shfi_mr *mr, struct shfi_window *window)
{
	struct shfi_ucontext *context = mr->context;
	int err;

	if (context->window_pages + charge_for(window) > CONTEXT_PAGES)
		return -ENOSPC;
	/* They need not be the pages that the region has pinned. */
	if (shfi_charge_pages(context->fabric.uid, SHFI_QUOTA_WINDOW_PAGES,
			      window->page_count))
		return -ENOSPC;
	/* Knowing it is the owner's consent, so it must not be guessed. */
	window->token = (get_random_long() & TOKEN_MASK) |
			SHFI_FIRST_WINDOW_TOKEN;
	window->context = context;
	err = xa_insert(&tokens, window->token, window, GFP_KERNEL_ACCOUNT);
	if (err) {
		return_pages(window);
		return err;
	}
	context->window_pages += charge_for(window);
	list_add(&window->entry, &mr->windows);
	return 0;
}

static bool lies_in(const struct ib_umem *umem,
		    const struct shfi_open_window *request)
{
	u64 offset = request->address - umem->address;

	return umem->owning_mm == current->mm && offset < umem->length &&
	       request->length && request->length <= umem->length - offset &&
	       request->length <= SHFI_MAX_WINDOW_SIZE &&
	       (umem->writable || !request->writable);
}

int shfi_window_open(struct shfi_mr *mr, const struct shfi_open_window *request,
		     u64 *token)
{
	struct shfi_window *window;
	int err;

	if (!mr->umem || !lies_in(mr->umem, request))
		return -EINVAL;
	if (!shfi_is_dumpable())
		return -EPERM;
	window = create(request);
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
	return_pages(window);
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
