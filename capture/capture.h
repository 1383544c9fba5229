/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* softhfi-capture: writes the packets of any number of processes into one file. */
#ifndef SHFI_CAPTURE_CAPTURE_H
#define SHFI_CAPTURE_CAPTURE_H

#include <stdio.h>

#include <common/capture_protocol.h>

#define SHFI_NS_PER_SECOND 1000000000

struct shfi_captured_packet {
	struct shfi_record record;
	uint8_t packet[SHFI_MOST_CAPTURED];
	size_t size;
};

/* Empty, or why nothing more can be written. */
extern char shfi_complaint[SHFI_ANSWER_SIZE];

#define shfi_complain(...) \
	(snprintf(shfi_complaint, sizeof(shfi_complaint), __VA_ARGS__), false)

/* duplicates.c */

/* Whether the process at the packet's other end has reported it already. */
bool shfi_is_duplicate(const struct shfi_captured_packet *captured);

/* frame.c */

#define SHFI_MOST_FRAMED (SHFI_MOST_CAPTURED + 128)

/* Writes an ERF record, and returns its size. */
size_t shfi_frame(uint8_t to[SHFI_MOST_FRAMED],
		  const struct shfi_captured_packet *captured);

/* file.c */

/* @fd is open for reading and writing, and locked. */
bool shfi_file_open(int fd, const char *name);
void shfi_file_write(const struct shfi_captured_packet *captured);

/* clients.c */

/* Serves clients until none is left. New clients are handed over through @listener. */
void shfi_serve_clients(int first, int listener);
/* Gives @client to the writer at the other end of @fd. Returns false if it has left. */
bool shfi_hand_over(int fd, int client);
bool shfi_is_own_user(int fd);
void shfi_answer(int client);

#endif
