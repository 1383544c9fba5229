/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Runs a test in two processes at once. Both run the same function, each with
 * its own end of the connection, and fail by cmocka's assertions.
 */
#ifndef SHFI_TESTS_VERBS_PAIR_H
#define SHFI_TESTS_VERBS_PAIR_H

#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <common/compiler.h>

/* It needs the headers above. */
#include <cmocka.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* What a process tells the supervisor, through shared memory. */
struct terms {
	int signal; /* that it is meant to die of */
	int extra_seconds;
	_Atomic int word; /* not for the supervisor: see @shared */
};

struct pair {
	bool client; /* the other process is the server */
	int socket;
	pid_t peer_pid;
	struct terms *terms;
	_Atomic int *shared; /* one word that both processes see, at first zero */
};

/* Where this process is. With VERBS_HOSTS, the two are on RoCE devices of two hosts. */
extern struct location {
	char device[IBV_SYSFS_NAME_MAX];
	char server[INET_ADDRSTRLEN]; /* for the connection manager */
	bool is_roce;
	union ibv_gid own_gid, peer_gid;
} here;

void register_test(const char *file, const char *name,
		   void (*run)(struct pair *pair));

#define PAIR_TEST(name)                                                \
	static void name(struct pair *pair);                           \
	static __attribute__((constructor)) void register_##name(void) \
	{                                                              \
		register_test(__FILE__, #name, name);                  \
	}                                                              \
	static void name(struct pair *pair)

/* Sends @size bytes to the other process, and replaces them with its own. */
void trade(struct pair *pair, void *data, size_t size);

/* Waits, in the kernel, until the other process gets here too. */
void meet(struct pair *pair);

/* Waits until the other process has ended. */
void await_peer_exit(struct pair *pair);

/* Lets this process end by @signo without failing the test. */
void expect_own_death(struct pair *pair, int signo);

enum ending {
	BY_EXIT,
	BY_QUICK_EXIT, /* _exit(), which runs no destructor */
	BY_EXEC,
	BY_SIGNAL,
};

/* Ends this process at once, and without failing the test. */
__attribute__((noreturn)) void end_process(struct pair *pair,
					   enum ending ending);

/* Stops the other process, and waits until every thread of it has stopped. */
void stop_peer(struct pair *pair);

void await_stop(pid_t pid);

/* Stops this process, and only then continues the other. */
void change_places(struct pair *pair);

void pin_to_cpu(int nth);
double seconds(void);

/* The test's time limit bounds this. */
#define wait_until(condition) \
	while (!(condition))  \
	usleep(200)

#endif
