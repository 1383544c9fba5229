// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "life.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIZE sizeof(struct shfi_life_page)

/* The mutex has pointers in it, which no peer may change. */
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL)

/* Linux puts nothing here by itself. Where it cannot be had, the kernel chooses. */
#define UNUSED_START (1ULL << 45)
#define UNUSED_SIZE (1ULL << 45)

static struct shfi_life_page *map(void *hint, int fd, int protection)
{
	void *page = mmap(hint, SIZE, protection, MAP_SHARED, fd, 0);

	return page == MAP_FAILED ? NULL : page;
}

void shfi_life_create(struct shfi_life *life)
{
	pthread_mutexattr_t attr;
	uint64_t place;

	life->page = NULL;
	life->fd =
		memfd_create("softhfi-life", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (life->fd >= 0 && !ftruncate(life->fd, SIZE) &&
	    getrandom(&place, sizeof(place), 0) > 0)
		life->page = map((void *)(UNUSED_START + place % UNUSED_SIZE /
								 getpagesize() *
								 getpagesize()),
				 life->fd, PROT_READ | PROT_WRITE);
	life->owner = getpid();
	if (!life->page || madvise(life->page, SIZE, MADV_DONTFORK) ||
	    fcntl(life->fd, F_ADD_SEALS, SEALS) ||
	    getrandom(&life->page->identity, sizeof(uint64_t), 0) < 0) {
		shfi_life_destroy(life);
		return;
	}
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&life->page->mutex, &attr);
	pthread_mutexattr_destroy(&attr);
}

void shfi_life_destroy(struct shfi_life *life)
{
	if (life->owner == getpid())
		shfi_life_unwatch(life->page);
	if (life->fd >= 0)
		close(life->fd);
	*life = (struct shfi_life){ .fd = -1 };
}

void shfi_life_begin(struct shfi_life *life)
{
	if (life->page)
		pthread_mutex_lock(&life->page->mutex);
}

void shfi_life_end(struct shfi_life *life)
{
	if (life->page)
		pthread_mutex_unlock(&life->page->mutex);
}

const struct shfi_life_page *shfi_life_watch(pid_t pid, int fd)
{
	struct shfi_life_page *page = NULL;
	struct stat status;
	char path[64];
	int seals;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return NULL;
	/* So that reading it can never fault. */
	seals = fcntl(fd, F_GET_SEALS);
	if (seals >= 0 && (seals & SEALS) == SEALS && !fstat(fd, &status) &&
	    status.st_size == SIZE)
		page = map(NULL, fd, PROT_READ);
	close(fd);
	return page;
}

void shfi_life_unwatch(const struct shfi_life_page *page)
{
	if (page)
		munmap((void *)page, SIZE);
}
