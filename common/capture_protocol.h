/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Between those who see packets and the program that writes a capture file. Each
 * message to that is a record and a packet, from its BTH to its ICRC. Each answer is a
 * string: empty, or why the capture has ended. It answers once before any message. A
 * shorter message brings a descriptor, from which more such messages can be read.
 */
#ifndef SHFI_COMMON_CAPTURE_PROTOCOL_H
#define SHFI_COMMON_CAPTURE_PROTOCOL_H

#include <rdma/softhfi-capture.h>
#include <stdint.h>

#define SHFI_CAPTURE_VARIABLE "SOFTHFI_CAPTURE"
#define SHFI_CAPTURE_PROGRAM "softhfi-capture"

/* The largest MTU, and more than any headers. */
#define SHFI_MOST_CAPTURED (4096 + 128)
#define SHFI_ANSWER_SIZE 320

/* What is to become of a file that nobody is writing. */
#define SHFI_CAPTURE_APPEND "append"
#define SHFI_CAPTURE_REPLACE "replace"

/* These leave the reason in @answer if they fail. The first returns a socket, or -1. */
int shfi_capture_connect(const char *program, const char *how, const char *file,
			 char answer[SHFI_ANSWER_SIZE]);
bool shfi_capture_await(int fd, char answer[SHFI_ANSWER_SIZE]);

/* These return false on failure, and are no points of cancellation. The first sets the time. */
bool shfi_capture_send(int fd, struct shfi_record record, const void *packet,
		       size_t size);
bool shfi_capture_bring(int fd, int source);

#endif
