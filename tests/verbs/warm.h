/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Gets a connection onto the direct route, and tells by the counters if it is. */
#ifndef SHFI_TESTS_VERBS_WARM_H
#define SHFI_TESTS_VERBS_WARM_H

#include <rdma/softhfi-abi.h>

#include "end.h"

/* Long enough for direct placement on either back end. */
#define LONG (512 * KIB)

bool is_embedded(void);

/* Of this process's one endpoint. */
uint64_t counter(enum shfi_counter which);

/* Returns true if the request succeeded with no packet. */
bool goes_direct(struct end *end, struct request *request);

/*
 * For the client, while the server makes no call: repeats a request at the start
 * of the buffer until it goes direct.
 */
void warm_up(struct end *end, enum ibv_wr_opcode opcode, size_t length);

/* open_connected(), and then that for a long READ of the server's zeroes. */
void open_warm(struct end *end, struct pair *pair);

#endif
