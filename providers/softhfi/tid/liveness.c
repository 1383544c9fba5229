// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "liveness.h"

#include <common/system.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIZE sizeof(struct shfi_liveness_page)

/* A robust mutex holds list pointers, so no peer may write to the page. */
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL)

/* Linux maps nothing in this range by default. If the hint cannot be met, the kernel chooses. */
#define UNUSED_START (1ULL << 45)
#define UNUSED_SIZE (1ULL << 45)

static struct shfi_liveness_page *map(void *hint, int fd, int protection)
{
	void *page = mmap(hint, SIZE, protection, MAP_SHARED, fd, 0);

	return page == MAP_FAILED ? NULL : page;
}

void shfi_liveness_create(struct shfi_liveness *liveness)
{
	pthread_mutexattr_t attr;
	uint64_t place;

	liveness->page = NULL;
	liveness->fd =
		memfd_create("softhfi-life", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (liveness->fd >= 0 && !ftruncate(liveness->fd, SIZE) &&
	    getrandom(&place, sizeof(place), 0) > 0)
		liveness->page =
			map((void *)(UNUSED_START + place % UNUSED_SIZE /
							    getpagesize() *
							    getpagesize()),
			    liveness->fd, PROT_READ | PROT_WRITE);
	liveness->owner = getpid();
	if (!liveness->page || madvise(liveness->page, SIZE, MADV_DONTFORK) ||
	    fcntl(liveness->fd, F_ADD_SEALS, SEALS) ||
	    getrandom(&liveness->page->identity, sizeof(uint64_t), 0) < 0) {
		shfi_liveness_destroy(liveness);
		return;
	}
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&liveness->page->mutex, &attr);
	pthread_mutexattr_destroy(&attr);
}

void shfi_liveness_destroy(struct shfi_liveness *liveness)
{
	if (liveness->owner == getpid())
		shfi_liveness_unwatch(liveness->page);
	if (liveness->fd >= 0)
		close(liveness->fd);
	*liveness = (struct shfi_liveness){ .fd = -1 };
}

void shfi_liveness_set(struct shfi_liveness *liveness, bool is_alive)
{
	if (liveness->page)
		(is_alive ? pthread_mutex_lock :
			    pthread_mutex_unlock)(&liveness->page->mutex);
}

const struct shfi_liveness_page *shfi_liveness_watch(pid_t pid, int fd)
{
	struct shfi_liveness_page *page = NULL;
	struct stat status;
	char path[64];
	int seals;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return NULL;
	/* Check the seals and the size, so that reading the page can never raise SIGBUS. */
	seals = fcntl(fd, F_GET_SEALS);
	if (seals >= 0 && (seals & SEALS) == SEALS && !fstat(fd, &status) &&
	    status.st_size == SIZE)
		page = map(NULL, fd, PROT_READ);
	close(fd);
	return page;
}

void shfi_liveness_unwatch(const struct shfi_liveness_page *page)
{
	if (page)
		munmap((void *)page, SIZE);
}

bool shfi_is_alive(const struct shfi_liveness_page *page)
{
	return READ_ONCE(page->mutex.__data.__lock) & FUTEX_TID_MASK;
}
