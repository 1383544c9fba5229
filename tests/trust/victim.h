/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A program with a QP of each type, whose peer is not to be trusted. All that the peer may
 * touch lies between secrets, which keys of the wrong kinds also cover.
 */
#ifndef SHFI_TESTS_TRUST_VICTIM_H
#define SHFI_TESTS_TRUST_VICTIM_H

#include "../verbs/end.h"
#include "input.h"

enum service {
	RC,
	UC,
	UD,
	XRC,
	SERVICES
};
enum key {
	OPEN_KEY,
	READ_KEY,
	LOCAL_KEY,
	FOREIGN_KEY,
	DEAD_KEY,
	WINDOW_KEY,
	KEYS
};

#define OPEN_SIZE (40 * KIB)
#define GAP (2 * KIB)
#define READABLE_SIZE KIB
#define INBOX_SIZE (3 * KIB)

/* Nothing starts at a page, which would hide a rounding. */
#define OPEN_AT (GAP + 8)
#define READABLE_AT (OPEN_AT + OPEN_SIZE + GAP)
#define INBOX_AT (READABLE_AT + READABLE_SIZE + GAP)
#define ARENA_SIZE (INBOX_AT + INBOX_SIZE + GAP)

/* The first to be sent, each way. */
#define VICTIM_PSN 0xfffff0
#define VICTIM_SL 1

/* What its peer knows, or could guess. */
struct target {
	uint32_t qpns[SERVICES];
	uint32_t srqn;
	uint32_t keys[KEYS];
	uint64_t open, readable; /* addresses */
};

struct victim {
	struct end end;
	struct ibv_pd *foreign_pd;
	struct ibv_mr *regions[DEAD_KEY];
	struct ibv_mw *window;
	struct ibv_xrcd *xrcd;
	struct ibv_srq *srq;
	struct ibv_qp *qps[SERVICES];
	struct ibv_ah *ah;
	struct target target;
	unsigned long successes, failures; /* of its completions */
};

void open_victim(struct victim *victim, struct pair *pair);
void close_victim(struct victim *victim);

/* Connects every QP afresh. */
void expose(struct victim *victim, uint32_t peer_qpn);
/* Posts a request or a receive, and takes what has completed. */
void go_about_business(struct victim *victim, struct input *input);

struct chosen_request {
	enum ibv_wr_opcode opcode;
	size_t offset, length;
};

struct chosen_request choose_request(struct input *input, enum service service);

void plant_secrets(uint8_t *arena);
void check_arena(const uint8_t *arena);
void check_secrets(const struct victim *victim);
bool holds_secret(const void *bytes, size_t size);

#endif
