/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The protocol between a process that sees packets and softhfi-capture, which writes the file. Each
 * message to the writer is a struct shfi_record and a packet, from its BTH to its ICRC. Each answer
 * is a string: empty, or why the capture has ended. The writer answers once before any message. A
 * message shorter than a record carries a descriptor, from which more packets can be read.
 */
#ifndef SHFI_COMMON_CAPTURE_PROTOCOL_H
#define SHFI_COMMON_CAPTURE_PROTOCOL_H

#include <rdma/softhfi-capture.h>

#include "compiler.h"

#define SHFI_CAPTURE_VARIABLE "SOFTHFI_CAPTURE"
#define SHFI_CAPTURE_PROGRAM "softhfi-capture"

/* The largest MTU, and more than any headers. */
#define SHFI_MOST_CAPTURED (4096 + 128)
#define SHFI_ANSWER_SIZE 320

/* What to do with an existing file that no other capture is writing. */
#define SHFI_CAPTURE_APPEND "append"
#define SHFI_CAPTURE_REPLACE "replace"

/* These leave the reason in @answer if they fail. The first returns a socket, or -1. */
int shfi_capture_connect(const char *program, const char *how, const char *file,
			 char answer[SHFI_ANSWER_SIZE]);
bool shfi_capture_await(int fd, char answer[SHFI_ANSWER_SIZE]);

/*
 * These return false on failure, and are not cancellation points. Sending sets the record's time.
 */
bool shfi_capture_send(int fd, struct shfi_record record, const void *packet,
		       size_t size);
bool shfi_capture_bring(int fd, int source);

#endif
