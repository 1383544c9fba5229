// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* This process's side of "softhfi fault". */
#include <common/command.h>
#include <common/log.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fault.h"

/* A daemon may close all descriptors, and then open files of its own. */
struct kept_file {
	int fd;
	struct stat status;
};

/* Guards all changes here. It is taken with no spin lock held. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct shfi_fault_page no_page, *_Atomic page = &no_page;
static struct kept_file page_file = { .fd = -1 };
static uint32_t seen_text_changes;
/* The page's count of changes as of the last refresh, plus one; or zero to have another. */
static _Atomic uint32_t refreshed_at;
static _Atomic uint32_t refreshes;

/* The faults whose loss of CM messages the back end has been asked for. The module loses them while the file is open. */
static const struct shfi_faults *cm_faults;
static struct kept_file cm_file = { .fd = -1 };

bool shfi_faults_set(const char *text, char complaint[SHFI_COMPLAINT_SIZE])
{
	struct shfi_faults *faults = calloc(1, sizeof(*faults));

	if (!faults)
		return shfi_say_why(complaint, "%s", strerror(ENOMEM));
	if (!shfi_parse_faults(text, &faults->spec, complaint)) {
		free(faults);
		return false;
	}
	snprintf(faults->text, sizeof(faults->text), "%s", text);
	shfi_faults_install(faults);
	return true;
}

static bool is_still_open(const struct kept_file *file)
{
	struct stat status;

	return file->fd >= 0 && !fstat(file->fd, &status) &&
	       status.st_dev == file->status.st_dev &&
	       status.st_ino == file->status.st_ino;
}

/* @fd may be -1. */
static void replace(struct kept_file *file, int fd)
{
	if (file->fd != fd && is_still_open(file))
		close(file->fd);
	file->fd = fd >= 0 && !fstat(fd, &file->status) ? fd : -1;
}

static struct shfi_fault_page *map_page(int fd)
{
	struct rlimit size_limit;
	void *mapping;

	/* Growing a file past this limit raises a signal. */
	if (getrlimit(RLIMIT_FSIZE, &size_limit) ||
	    size_limit.rlim_cur < sizeof(no_page) ||
	    ftruncate(fd, sizeof(no_page)) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL))
		return NULL;
	mapping = mmap(NULL, sizeof(no_page), PROT_READ | PROT_WRITE,
		       MAP_SHARED, fd, 0);
	return mapping == MAP_FAILED ? NULL : mapping;
}

static void open_page(void)
{
	int fd = memfd_create(SHFI_FAULT_PAGE_NAME,
			      MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct shfi_fault_page *fresh = fd < 0 ? NULL : map_page(fd);

	if (!fresh) {
		shfi_info("\"softhfi fault\" cannot reach this process: %m");
		if (fd >= 0)
			close(fd);
		return;
	}
	snprintf(fresh->fabric, sizeof(fresh->fabric), "%s",
		 getenv("SOFTHFI_FABRIC") ?: "");
	memcpy(fresh->text, shfi_faults->text, sizeof(fresh->text));
	/* Release: pairs with the command, which leaves a page alone until it has this. */
	STORE_RELEASE(fresh->abi_version, SHFI_ABI_VERSION);
	replace(&page_file, fd);
	page = fresh;
	seen_text_changes = 0;
	refreshed_at = 0;
}

void shfi_fault_page_open(void)
{
	pthread_mutex_lock(&mutex);
	if (!is_still_open(&page_file))
		SHFI_UNCANCELLED(open_page());
	pthread_mutex_unlock(&mutex);
}

static void close_files(void)
{
	if (page != &no_page)
		munmap(atomic_exchange(&page, &no_page), sizeof(no_page));
	replace(&page_file, -1);
	replace(&cm_file, -1);
	cm_faults = NULL;
	seen_text_changes = 0;
	refreshed_at = 0;
}

void shfi_fault_page_close(void)
{
	pthread_mutex_lock(&mutex);
	SHFI_UNCANCELLED(close_files());
	pthread_mutex_unlock(&mutex);
}

void shfi_fault_page_forget(void)
{
	pthread_mutex_init(&mutex, NULL);
	close_files();
}

void shfi_fault_page_add_qp(uint32_t qpn)
{
	uint32_t block = qpn >> SHFI_QPN_BLOCK_BITS;

	page->own.words[block / 64] |= 1ULL << block % 64;
}

bool shfi_fault_page_cuts(uint32_t dest_qp)
{
	uint32_t block = dest_qp >> SHFI_QPN_BLOCK_BITS;

	return block < SHFI_QPN_BLOCKS &&
	       (page->cut.words[block / 64] >> block % 64 & 1);
}

static void lose_cm_messages(int cmd_fd, const struct shfi_faults *faults)
{
	uint64_t chance = faults->spec.chances[SHFI_DROP_CM];
	struct shfi_control request = { .op = SHFI_LOSE_CM_MESSAGES,
					.loss = { chance, faults->spec.seed } };
	struct shfi_attachment file = { .sock_fd = -1 };
	int err = shfi_control(cmd_fd, request, SHFI_BUFFER(file));

	if (err || file.error)
		shfi_error("cm-drop is not injected: %s",
			   strerror(err ?: file.error));
	replace(&cm_file, err ? -1 : file.sock_fd);
	cm_faults = chance ? faults : NULL;
}

static void refresh(int cmd_fd)
{
	char text[SHFI_FAULT_TEXT_SIZE] = "", complaint[SHFI_COMPLAINT_SIZE];
	uint32_t changes = page->changes, text_changes = page->text_changes;
	const struct shfi_faults *faults;

	/* A text that is being changed may be torn, but then another change is still to be counted. */
	if (text_changes != seen_text_changes)
		shfi_faults_set(memcpy(text, page->text, sizeof(text) - 1),
				complaint);
	seen_text_changes = text_changes;
	for (size_t i = 0; i < ARRAY_SIZE(page->cut.words); i++)
		if (page->cut.words[i])
			shfi_queues_packets = true;
	faults = shfi_faults;
	if (faults != cm_faults &&
	    (cm_faults || faults->spec.chances[SHFI_DROP_CM]))
		lose_cm_messages(cmd_fd, faults);
	refreshes++;
	refreshed_at = changes + 1;
}

uint32_t shfi_faults_refresh(int cmd_fd)
{
	if (unlikely(refreshed_at != page->changes + 1)) {
		pthread_mutex_lock(&mutex);
		SHFI_UNCANCELLED(refresh(cmd_fd));
		pthread_mutex_unlock(&mutex);
	}
	return refreshes;
}

int shfi_faults_next_call(int cmd_fd, enum shfi_counted_call call)
{
	int err;

	shfi_faults_refresh(cmd_fd);
	err = shfi_faults_count(call);
	return err ? shfi_refuse(err, "a call fails by fail-call, with %s",
				 strerror(err)) :
		     0;
}
