/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* This process's open umad nodes, which do the work of Linux's ib_umad and of its MAD layer. */
#ifndef SHFI_EMBEDDED_DRIVER_UMAD_H
#define SHFI_EMBEDDED_DRIVER_UMAD_H

#include <rdma/ib_user_mad.h>

#include "../tray.h"
#include "member.h"

#define SHFI_AGENTS_PER_FILE 32

struct shfi_umad_agent {
	struct shfi_agent_request
		request; /* its id is zero if there is no such agent */
	uint8_t qpn;
	bool has_rmpp; /* it reads and writes whole RMPP messages */
	bool has_own_rmpp; /* it does the protocol itself, segment by segment */
};

/* A MAD that waits to be read, or a request that waits for its response. */
struct shfi_umad_packet {
	TAILQ_ENTRY(shfi_umad_packet) entry;
	struct ib_user_mad_hdr header;
	uint64_t deadline;
	uint32_t retries_left;
	bool is_posted; /* it has gone by the tray, and not been sent again */
	uint32_t place; /* there */
	bool has_token; /* it has come by the tray, so the service wakes its reader */
	uint32_t size;
	_Alignas(8) uint8_t data[]; /* at least SHFI_MAD_SIZE */
};

TAILQ_HEAD(shfi_umad_packets, shfi_umad_packet);

struct shfi_umad_tray {
	struct shfi_tray *shared; /* or NULL */
	uint32_t handle, posted;
	union shfi_tray_progress seen;
};

struct shfi_umad_file {
	LIST_ENTRY(shfi_umad_file) entry;
	struct shfi_socket_name name;
	int fd; /* the driver's end */
	uint16_t port;
	bool is_issm; /* then it has nothing but its claim on the port */
	atomic_bool has_pkey_index; /* in its headers */
	bool has_had_agent;
	struct shfi_umad_agent agents[SHFI_AGENTS_PER_FILE];
	struct shfi_umad_packets awaiting;
	struct shfi_umad_tray tray;
	/* The tokens for what has been collected from trays, which are yet to be taken. */
	uint32_t service_tokens;
	bool may_lack_token; /* one of those, as a service has ended */
	/* False only if there are none, and all has been collected. A reader looks without the mutex. */
	atomic_bool uses_tray;
	/* These are umad_queue.c's. */
	struct shfi_umad_packets received;
	uint32_t received_count;
	bool has_own_token;
};

extern LIST_HEAD(shfi_umad_files, shfi_umad_file) shfi_umad_files;

static inline size_t shfi_umad_header_size(const struct shfi_umad_file *file)
{
	return file->has_pkey_index ? sizeof(struct ib_user_mad_hdr) :
				      sizeof(struct ib_user_mad_hdr_old);
}

/* The functions below are called with the driver's mutex held. */

/* umad_packets.c */

void shfi_umad_take_from_tray(struct shfi_umad_file *file,
			      const struct shfi_mad_message *slot);

/* umad_tray.c */

/* For one MAD that is in @file->awaiting. Returns false if it has to go by the command socket. */
bool shfi_umad_post(struct shfi_umad_file *file,
		    struct shfi_umad_packet *request,
		    const struct shfi_mad_address *address);
/* Moves the tray's responses to the queue, and frees their requests. */
void shfi_umad_collect(struct shfi_umad_file *file);
/* Collects for the last time. What is left is still sent, and its responses come as notices. */
void shfi_umad_close_tray(struct shfi_umad_file *file);
/* Leaves the tray as it is, as a forked child must. */
void shfi_umad_forget_tray(struct shfi_umad_file *file);

/* umad_queue.c */

/* Adds the file to shfi_umad_files, or removes it. */
void shfi_umad_enlist(struct shfi_umad_file *file, bool is_open);
/* Returns NULL for a descriptor that another process has opened. */
struct shfi_umad_file *shfi_find_umad_file(const struct shfi_socket_name *name);
/* Takes over @packet, for the application to read. */
void shfi_umad_queue(struct shfi_umad_file *file,
		     struct shfi_umad_packet *packet);
/* The service may have ended between counting a token and sending it. */
void shfi_umad_doubt_tokens(struct shfi_umad_file *file);

#endif
