// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "aperture.h"

#include <errno.h>
#include <rdma/softhfi-abi.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define LEAST_MAPPING (16UL << 20)

struct shfi_stretch {
	struct shfi_stretch *next;
	uintptr_t start;
	size_t size;
};

static bool push(struct shfi_stretch **list, uintptr_t start, size_t size)
{
	struct shfi_stretch *stretch = malloc(sizeof(*stretch));

	if (stretch) {
		*stretch = (struct shfi_stretch){ *list, start, size };
		*list = stretch;
	}
	return stretch;
}

static struct shfi_stretch pop(struct shfi_stretch **list)
{
	struct shfi_stretch stretch = **list;

	free(*list);
	*list = stretch.next;
	return stretch;
}

static unsigned int order_of(size_t size)
{
	size_t pages = howmany(size, (size_t)getpagesize());

	return pages <= 1 ? 0 : 64 - __builtin_clzll(pages - 1);
}

/* A new mapping is over a quarter of the total mapped so far, which keeps their number small. */
static bool add_mapping(struct shfi_aperture *aperture, int cmd_fd,
			bool writable, size_t needed)
{
	size_t size = MAX(needed, roundup(aperture->mapped_size / 4 + 1,
					  LEAST_MAPPING));
	void *start = mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0),
			   MAP_SHARED, cmd_fd, SHFI_APERTURE_OFFSET);

	if (start == MAP_FAILED)
		return false;
	if (!push(&aperture->mappings, (uintptr_t)start, size)) {
		munmap(start, size);
		return false;
	}
	aperture->mapped_size += size;
	aperture->next = (uintptr_t)start;
	aperture->end = aperture->next + size;
	return true;
}

uintptr_t shfi_aperture_take(struct shfi_aperture *aperture, int cmd_fd,
			     bool writable, size_t size)
{
	unsigned int order = order_of(size);

	if (order >= SHFI_APERTURE_ORDERS) {
		errno = ENOMEM;
		return 0;
	}
	if (aperture->spare[order])
		return pop(&aperture->spare[order]).start;
	size = (size_t)getpagesize() << order;
	if (aperture->end - aperture->next < size &&
	    !add_mapping(aperture, cmd_fd, writable, size))
		return 0;
	aperture->next += size;
	return aperture->next - size;
}

/* If the free-list node cannot be allocated, the range is just never reused. */
void shfi_aperture_give_back(struct shfi_aperture *aperture, uintptr_t start,
			     size_t size)
{
	push(&aperture->spare[order_of(size)], start, size);
}

void shfi_aperture_close(struct shfi_aperture *aperture, bool has_mappings)
{
	for (int order = 0; order < SHFI_APERTURE_ORDERS; order++)
		while (aperture->spare[order])
			pop(&aperture->spare[order]);
	while (aperture->mappings) {
		struct shfi_stretch mapping = pop(&aperture->mappings);

		if (has_mappings)
			munmap((void *)mapping.start, mapping.size);
	}
	*aperture = (struct shfi_aperture){};
}
