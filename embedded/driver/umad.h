/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* This process's open umad nodes, which do the work of Linux's ib_umad and of its MAD layer. */
#ifndef SHFI_EMBEDDED_DRIVER_UMAD_H
#define SHFI_EMBEDDED_DRIVER_UMAD_H

#include <rdma/ib_user_mad.h>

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
	uint32_t size;
	_Alignas(8) uint8_t data[]; /* at least SHFI_MAD_SIZE */
};

TAILQ_HEAD(shfi_umad_packets, shfi_umad_packet);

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
	/* These are umad_queue.c's. */
	struct shfi_umad_packets received;
	uint32_t received_count;
};

extern LIST_HEAD(shfi_umad_files, shfi_umad_file) shfi_umad_files;

static inline size_t shfi_umad_header_size(const struct shfi_umad_file *file)
{
	return file->has_pkey_index ? sizeof(struct ib_user_mad_hdr) :
				      sizeof(struct ib_user_mad_hdr_old);
}

/* umad_queue.c. These are called with the driver's mutex held. */

/* Adds the file to shfi_umad_files, or removes it. */
void shfi_umad_enlist(struct shfi_umad_file *file, bool is_open);
/* Returns NULL for a descriptor that another process has opened. */
struct shfi_umad_file *shfi_find_umad_file(const struct shfi_socket_name *name);
/* Takes over @packet, for the application to read. */
void shfi_umad_queue(struct shfi_umad_file *file,
		     struct shfi_umad_packet *packet);
/* Frees the packets of one agent. @fd is the application's descriptor, or -1 if that has been closed. */
void shfi_umad_drop_packets(struct shfi_umad_file *file, uint32_t id, int fd);

#endif
