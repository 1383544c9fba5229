/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The service in this process, with a few clients that each input starts afresh. */
#ifndef SHFI_TESTS_FUZZ_SERVICE_H
#define SHFI_TESTS_FUZZ_SERVICE_H

#include "../../embedded/cm/cm.h"
#include "fuzz.h"

#define CLIENTS 2

/* For InfiniBand if @netdev is empty. */
void start_service(const char *netdev);
void connect_clients(void);
/* Also asserts that the service has freed everything that the clients held. */
void disconnect_clients(void);

void run_service(void);
/* Now and then, has one of the service's next allocations fail. */
void run_short(struct input *input);

/* Returns false if there was no reply. The descriptors in one are kept until the end. */
bool ask(unsigned int client, const void *request, size_t size, int named_fd,
	 void *reply, size_t reply_size);
/* The last descriptor that a reply carried, or -1. */
int newest_descriptor(void);

/* A command of the connection manager, mostly for an id that exists. */
void give_cm_order(struct input *input);
/* NULL if there is none. */
struct shfi_cm_id *some_id(struct input *input);

#endif
