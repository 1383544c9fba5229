/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * For tests on two devices of two ports each. The server has the first device. They
 * run only with VERBS_SOFTHFI, which names the command.
 */
#ifndef SHFI_TESTS_VERBS_SUBNET_H
#define SHFI_TESTS_VERBS_SUBNET_H

#include "end.h"

/* Puts this side's ports as they were at first, and opens its device. */
void open_on_subnet(struct end *end, struct pair *pair, enum ibv_qp_type type);

/* Runs "softhfi port" on a port of this side. */
void change_port(int port, const char *options);

/* What a port's LID is at first. */
uint16_t own_lid(const struct end *end, int port);
uint16_t peer_lid(const struct end *end, int port);

/* Sets the attributes for a path from @port to the peer's of that number. */
void use_port(struct end *end, int port);

/* @name is a file under the port's directory in sysfs. */
uint64_t port_counter(int port, const char *name);

/* The client WRITEs, with that outcome. Both ends call it. */
void write_across(struct end *end, enum ibv_wc_status status);

#endif
