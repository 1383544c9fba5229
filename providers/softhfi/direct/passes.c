// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "passes.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void drop(struct shfi_pass *pass)
{
	if (pass->window)
		munmap(pass->window, pass->window_size);
	*pass = (struct shfi_pass){};
}

SHFI_COLD void shfi_pass_lapse(struct shfi_passes *passes,
			       struct shfi_pass *pass)
{
	shfi_set_hint(&passes->peer_board->grants[pass->slot].lapsed,
		      pass->generation);
	drop(pass);
}

/* Returns an errno. */
static int map_window(struct shfi_pass *pass, int cmd_fd, uint64_t token)
{
	const struct shfi_terms *terms = &pass->terms;
	bool writable = terms->access & SHFI_REMOTE_CHANGES;
	size_t page = getpagesize();
	size_t lead =
		page +
		shfi_terms_address(terms, shfi_covered_start(terms)) % page;
	size_t size = lead + shfi_covered_length(terms);
	char *mapping;

	/* Any other offset would be of something that is ours. */
	if (token < SHFI_FIRST_WINDOW_TOKEN || token > INT64_MAX / page)
		return EINVAL;
	mapping = mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0),
		       MAP_SHARED, cmd_fd, (off_t)(token * page));
	if (mapping == MAP_FAILED)
		return errno;
	pass->window = (struct shfi_window_status *)mapping;
	pass->window_size = size;
	pass->covered = mapping + lead;
	return 0;
}

static SHFI_SIDE_PATH struct shfi_pass *
renew(struct shfi_passes *passes, unsigned int slot, uint32_t generation)
{
	struct shfi_grant *grant = &passes->peer_board->grants[slot];
	struct shfi_pass *pass;
	uint64_t token;
	int err = 0;

	if (shfi_hint(&grant->lapsed) == generation)
		return NULL;
	if (!passes->held)
		passes->held = calloc(SHFI_GRANTS, sizeof(*passes->held));
	if (!passes->held)
		return NULL;
	pass = &passes->held[slot];
	drop(pass);
	if (!shfi_grant_read(grant, generation, &pass->terms, &token))
		return NULL;
	pass->generation = generation;
	pass->slot = slot;

	if (!shfi_is_dumpable())
		err = EPERM;
	else if (passes->peer->route == SHFI_DIRECT_BY_WINDOW)
		err = map_window(pass, passes->peer->cmd_fd, token);
	if (!err)
		return pass;
	if (err != ENOENT)
		shfi_peer_distrust(passes->peer, strerror(err));
	shfi_pass_lapse(passes, pass);
	return NULL;
}

struct shfi_pass *shfi_pass_in_slot(struct shfi_passes *passes,
				    unsigned int slot, uint32_t generation)
{
	struct shfi_pass *pass;

	if (slot >= SHFI_GRANTS || !(generation % 2) ||
	    shfi_grant_generation(&passes->peer_board->grants[slot]) !=
		    generation ||
	    !shfi_peer_is_trusted(passes->peer))
		return NULL;
	if (unlikely(!passes->held ||
		     passes->held[slot].generation != generation))
		return renew(passes, slot, generation);
	pass = &passes->held[slot];
	if (likely(!pass->window || !READ_ONCE(pass->window->closed)))
		return pass;
	shfi_pass_lapse(passes, pass);
	return NULL;
}

struct shfi_pass *shfi_find_pass(struct shfi_passes *passes, uint32_t qp_num,
				 uint32_t key, uint64_t iova)
{
	uint64_t zone = shfi_zone_of(iova);
	unsigned int first = shfi_first_way(qp_num, key, zone);

	for (unsigned int slot = first; slot < first + SHFI_GRANT_WAYS;
	     slot++) {
		struct shfi_grant *grant = &passes->peer_board->grants[slot];
		struct shfi_pass *pass;

		if (READ_ONCE(grant->terms.key) != key)
			continue;
		pass = shfi_pass_in_slot(passes, slot,
					 shfi_grant_generation(grant));
		if (pass && shfi_terms_match(&pass->terms, qp_num, key, zone))
			return pass;
	}
	return NULL;
}

void shfi_passes_drop_qp(struct shfi_passes *passes, uint32_t qp_num)
{
	for (unsigned int slot = 0; passes->held && slot < SHFI_GRANTS; slot++)
		if (passes->held[slot].terms.qp_num == qp_num)
			drop(&passes->held[slot]);
}

void shfi_passes_forget(struct shfi_passes *passes)
{
	for (unsigned int slot = 0; passes->held && slot < SHFI_GRANTS; slot++)
		drop(&passes->held[slot]);
	free(passes->held);
	passes->held = NULL;
}
