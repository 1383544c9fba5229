/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What a context and its imports in one process have in common. */
#ifndef SHFI_VERBS_SESSION_H
#define SHFI_VERBS_SESSION_H

#include "../core/progress.h"
#include "../memory/aperture.h"
#include "../memory/pages.h"

struct shfi_session {
	int cmd_fd; /* our own, as any of the contexts may be closed first */
	uint64_t identity; /* of the context, in the back end */
	struct shfi_key_entry *keys;
	bool pins_regions;
	bool is_roce;
	uint8_t ports;
	atomic_int armed_cqs;
	atomic_int address_handles, comp_cntrs;

	struct shfi_page_owner pages;

	/* Guards changes to the rest. */
	pthread_mutex_t mutex;
	/* This process's endpoint, from its first QP on; or NULL. Sequentially consistent. */
	struct shfi_progress *_Atomic progress;
	/* For regions that are not writable, and that are. */
	struct shfi_aperture apertures[2];
	SHFI_LIST_HEAD(, shfi_cq) cqs;
	SHFI_LIST_HEAD(, shfi_dm_block) dm_blocks;
	size_t dm_used;
	uint32_t last_dm_handle;

	/* The list of all sessions has a mutex for these. */
	LIST_ENTRY(shfi_session) entry;
	unsigned int contexts;
};

/*
 * Objects record the process that made them. A forked child may use its
 * parent's context, PDs and CQs, but destroying them frees only its own copy.
 */
extern pid_t shfi_pid;

/* Before any of the rest. */
void shfi_init_process(void);

/* These set errno and return NULL on failure. */
struct shfi_session *shfi_session_create(int cmd_fd);
struct shfi_session *shfi_session_join(int cmd_fd);

/* Opens this process's endpoint if need be. */
struct shfi_endpoint *shfi_session_endpoint(struct shfi_session *session);

void shfi_session_leave(struct shfi_session *session);

/* Waits for every packet that is being sent or received at this moment. */
void shfi_session_quiesce(struct shfi_session *session);

#endif
