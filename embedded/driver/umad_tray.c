// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The driver's side of a node's tray. Each atomic of the tray is sequentially consistent, and has its
 * partner in service/trays.c.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "umad.h"

/* A socket has room for a few hundred, and they stay there until the application has read all. */
#define MOST_TOKENS 64

static void ask_for_service(const struct shfi_umad_tray *tray)
{
	struct shfi_service_call call;

	shfi_begin_call(&call, SHFI_DO_SERVE_TRAY);
	call.request.wants_no_answer = true;
	call.request.handle = tray->handle;
	shfi_tell(&call);
}

void shfi_umad_forget_tray(struct shfi_umad_file *file)
{
	if (file->tray.shared)
		munmap(file->tray.shared, sizeof(*file->tray.shared));
	file->tray = (struct shfi_umad_tray){};
}

/* It waits for no answer, as a MAD must time out even while the service is stopped. */
static void offer_tray(struct shfi_umad_file *file)
{
	static uint32_t last_handle;
	int fd = memfd_create("softhfi-tray", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct shfi_service_call call;
	void *shared = MAP_FAILED;

	if (fd < 0)
		return;
	if (!ftruncate(fd, sizeof(struct shfi_tray)) &&
	    !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))
		shared = mmap(NULL, sizeof(struct shfi_tray),
			      PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (shared != MAP_FAILED) {
		file->tray.shared = shared;
		shfi_begin_call(&call, SHFI_DO_ADD_TRAY);
		call.request.wants_no_answer = true;
		call.request.handle = file->tray.handle = ++last_handle;
		call.sent = (struct shfi_envelope){ .fd_count = 2,
						    .fds = { fd, file->fd } };
		shfi_tell(&call);
	}
	close(fd);
}

bool shfi_umad_post(struct shfi_umad_file *file,
		    struct shfi_umad_packet *request,
		    const struct shfi_mad_address *address)
{
	const struct shfi_umad_packet *previous =
		TAILQ_PREV(request, shfi_umad_packets, entry);
	struct shfi_umad_tray *tray = &file->tray;
	struct shfi_mad_message *slot;

	if (!tray->shared && shfi_driver.commands >= 0 &&
	    shfi_driver.service.is_trusted)
		offer_tray(file);
	/* It must not overtake one that may still be in the command socket. */
	if (!tray->shared || !tray->shared->is_accepted ||
	    (previous && !previous->is_posted) ||
	    tray->posted - tray->seen.served == SHFI_TRAY_SLOTS ||
	    file->service_tokens >= MOST_TOKENS)
		return false;
	file->uses_tray = true;
	request->is_posted = true;
	request->place = tray->posted++;
	slot = &tray->shared->slots[request->place % SHFI_TRAY_SLOTS];
	slot->address = *address;
	memcpy(slot->data, request->data, sizeof(slot->data));
	tray->shared->posted = tray->posted;
	if (!atomic_exchange(&tray->shared->is_watched, true))
		ask_for_service(tray);
	return true;
}

static void collect_up_to(struct shfi_umad_file *file, uint64_t word)
{
	union shfi_tray_progress progress = { .word = word };
	struct shfi_umad_tray *tray = &file->tray;

	file->service_tokens += (uint16_t)(progress.tokens - tray->seen.tokens);
	tray->seen.tokens = progress.tokens;
	while (tray->seen.served != progress.served &&
	       tray->seen.served != tray->posted)
		shfi_umad_take_from_tray(
			file, &tray->shared->slots[tray->seen.served++ %
						   SHFI_TRAY_SLOTS]);
}

void shfi_umad_collect(struct shfi_umad_file *file)
{
	if (file->tray.seen.served != file->tray.posted)
		collect_up_to(file, file->tray.shared->progress);
}

void shfi_umad_close_tray(struct shfi_umad_file *file)
{
	const union shfi_tray_progress closed = { .is_closed = true };

	if (!file->tray.shared)
		return;
	collect_up_to(file, atomic_fetch_or(&file->tray.shared->progress,
					    closed.word));
	ask_for_service(&file->tray);
	shfi_umad_forget_tray(file);
}

void shfi_umad_lose_service(void)
{
	struct shfi_umad_file *file;

	LIST_FOREACH(file, &shfi_umad_files, entry) {
		shfi_umad_close_tray(file);
		shfi_umad_doubt_tokens(file);
	}
}
