/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The service in this process, with a few clients that each input starts afresh. */
#ifndef SHFI_TESTS_FUZZ_SERVICE_H
#define SHFI_TESTS_FUZZ_SERVICE_H

#include "../../embedded/cm/cm.h"
#include "mads.h"

#define CLIENTS 2

/* A request, and the descriptors that go with it. */
struct order {
	struct shfi_service_request request;
	struct shfi_envelope envelope;
};

struct client {
	int connection, commands, ledger, subnet; /* each may be -1 */
	uint32_t number; /* as a member */
	bool is_restoring;
	struct shfi_fabric_settings settings;
	/* The last answer, and its first two descriptors or -1. */
	struct shfi_answer answer;
	int answer_fd, second_fd;
	/* What it has been given, as the requests that would restore that. */
	struct order holdings[48];
	unsigned int holding_count;
};

extern struct client clients[CLIENTS];
/* The view that the clients mostly choose. */
extern struct shfi_choice usual_view;
/* The service ends with the input, which may therefore leave it with other devices and views. */
extern bool is_disposable;
/* With this input every choice is the usual one, and nothing is garbled. */
#define PLAIN (&(struct input){})

/* service.c */

/* For InfiniBand if @netdev is empty. */
void start_service(const char *netdev);
void run_service(void);
/* The service's clock moves only by this. */
void pass_time(unsigned int milliseconds);
/* Now and then, has one of the service's next allocations fail. */
void run_short(struct input *input);
/* Lets the members that never came back end, and asserts that the service holds nothing. */
void assert_service_is_empty(void);
/* Takes a lock as a member does. It lasts until the service is next found empty. */
void reserve(enum shfi_reserved kind, uint32_t number);

/* clients.c */

void begin_input(void);
/* Also asserts that the service has freed everything that the clients held. */
void end_input(void);
/* Returns @fd, which is closed at the end of the input; or -1 if there are too many. */
int keep(int fd);
/* One of those that are kept, or -1. */
int some_descriptor(struct input *input);
/* Adds @fd to the order, unless it is -1. */
void enclose(struct order *order, int fd);
void replace_fd(int *fd, int by);

void open_connection(struct client *client);
/* Has the service make the new connection, by a request on that of @parent. */
void inherit_connection(struct client *client, struct client *parent);
/* Reads the notices and offers that have come. Returns true if there was an answer. */
bool hear(struct client *client);
/* These return true if the request has succeeded. */
bool ask_on_connection(struct client *client, const struct order *order,
		       size_t size);
bool ask_as_member(struct client *client, const struct order *order);
bool ask_to_join(struct client *client, const struct shfi_join_request *join,
		 int file);

/* holdings.c */

/* Records what the answer to @order has given. */
void hold(struct client *client, const struct order *order);
void hold_link(struct client *client, const struct shfi_link_offer *offer);
void hold_id(struct client *client, const struct shfi_cm_snapshot *snapshot);
/* The restoring request for something that @op has given. It is all zero if there is none. */
const struct order *some_holding(const struct client *client,
				 enum shfi_service_op op, struct input *input);
/* Asks for a holding of any client again, mostly with something changed. */
void restore_something(struct client *client, struct input *input);
/* Joins as the member that the client was, with a subnet or vault if @file is not -1, and restores all that it held. */
void come_back(struct client *client, int file, struct input *input);
/* Empties the service as its death would, and has the clients come back. */
void restart_service(struct input *input);

/* orders.c */

/* Gives each client a new membership, with a context, an endpoint and a block. */
void join_clients(struct input *input);
void choose_view(struct shfi_choice *view, struct input *input);
/* Anything that a client can do. */
void give_order(struct input *input);
/* Asserts that plain orders make links and connections, and restore them. */
void rehearse(void);

/* report_orders.c */

void scribble_on_ledger(const struct client *client, struct input *input);
void put_netlink(struct shfi_service_request *request, struct input *input);

/* cm_orders.c */

void forget_ids(void);
void note_id(struct client *client, uint32_t handle);
/* NULL if there is none. */
struct shfi_cm_id *some_id(struct input *input);
/* A command of the connection manager, mostly for an id that exists. */
void give_cm_order(struct input *input);
/* Takes two new ids some or all of the way to a connection. */
void connect_ids(struct input *input);
void mutate_record(struct shfi_cm_blob *blob, struct input *input);

#endif
