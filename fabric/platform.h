/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What the fabric needs of the back end that it is compiled into. */
#ifndef SHFI_FABRIC_PLATFORM_H
#define SHFI_FABRIC_PLATFORM_H

#ifdef __KERNEL__
#include <linux/errno.h>
#include <linux/kernel.h>
#include <linux/sched.h>
#include <linux/stddef.h>
#include <linux/string.h>
#include <linux/types.h>
#else
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#endif
#include <rdma/softhfi-abi.h>
#include <rdma/softhfi-udp.h>

struct shfi_call;
struct shfi_fabric;
struct shfi_fabric_endpoint;
struct shfi_subnet;
struct sock_filter;

/* The memory is charged to the calling process, where the platform can do that. */
void *shfi_zalloc(size_t size);
void shfi_free(void *memory);

__u32 shfi_random(void);
__u64 shfi_monotonic_ns(void);

/* Zeroed memory for a subnet, which providers can map for reading. NULL may be freed. */
struct shfi_subnet *shfi_subnet_alloc(size_t size);
void shfi_subnet_free(struct shfi_subnet *subnet);

/* Stores a count that other processes read: after all earlier stores, and before all later ones. */
static inline void shfi_publish(__u32 *count, __u32 value)
{
#ifdef __KERNEL__
	smp_store_release(count, value);
	smp_wmb();
#else
	__atomic_store_n(count, value, __ATOMIC_RELEASE);
	__atomic_thread_fence(__ATOMIC_RELEASE);
#endif
}

/* For loops that can take long. */
static inline void shfi_let_others_run(void)
{
#ifdef __KERNEL__
	cond_resched();
#endif
}

/* A counted reference to shared memory, or to one end of a doorbell. */
struct shfi_file;

struct shfi_file *shfi_file_get(struct shfi_file *file);
void shfi_file_put(struct shfi_file *file); /* NULL is allowed */

/* Shared memory that is zeroed, is allocated on first touch, and cannot be resized. */
struct shfi_file *shfi_memory_create(const char *name, __u64 size);
void shfi_memory_read(struct shfi_file *memory, __u64 offset, void *to,
		      size_t size);

void shfi_memory_write(struct shfi_file *memory, __u64 offset, const void *from,
		       size_t size);

static inline void shfi_memory_set(struct shfi_file *memory, __u64 offset,
				   __u32 value)
{
	shfi_memory_write(memory, offset, &value, sizeof(value));
}

/* A doorbell is a socket pair. Neither ringing it nor hanging it up ever blocks. */
int shfi_doorbell_create(struct shfi_file *ends[2]);
void shfi_doorbell_ring(struct shfi_file *end);
void shfi_doorbell_hang_up(struct shfi_file *end);

/* A UDP socket in a fabric's network namespace. No call on it blocks. */
struct shfi_socket;

/*
 * Whether the calling process may borrow the fabric's sockets. A process in another network
 * namespace may not, as they would let it send and receive outside its own.
 */
bool shfi_socket_is_for_caller(struct shfi_fabric *fabric);

enum shfi_socket_flags {
	SHFI_SOCKET_TO_LEND =
		1 << 0, /* a process will get a descriptor for the socket */
	SHFI_SOCKET_SHARES_PORT =
		1 << 1, /* it only receives, on port 4791, by SO_REUSEPORT */
};

int shfi_socket_create(struct shfi_fabric *fabric, int family,
		       unsigned int flags, struct shfi_socket **socket);
void shfi_socket_put(struct shfi_socket *socket);
/* Returns a new reference to the file of a socket that was created with SHFI_SOCKET_TO_LEND. */
struct shfi_file *shfi_socket_file(struct shfi_socket *socket);
int shfi_socket_set(struct shfi_socket *socket, int level, int name, int value);
/* Returns the port that the socket was bound to, or a negative errno. */
int shfi_socket_bind(struct shfi_socket *socket,
		     union shfi_socket_address *address, __u32 size);
/*
 * Removes the socket from its port for good, even if a process still holds a descriptor for it.
 * Returns false if that cannot be done now.
 */
bool shfi_socket_unbind(struct shfi_socket *socket);
int shfi_socket_steer(struct shfi_socket *socket, struct sock_filter *filter,
		      __u16 length);
int shfi_socket_send(struct shfi_socket *socket, struct shfi_udp_control *cmsg,
		     void *data, size_t size);
/* Returns the size of the datagram, which may be more than @room. */
int shfi_socket_receive(struct shfi_socket *socket,
			struct shfi_udp_control *cmsg, void *data, size_t room);

/*
 * Arranges for shfi_fabric_close_endpoint() to be called when the calling process dies or execs,
 * even if another process still has its descriptors.
 */
struct shfi_process_watch;

struct shfi_process_watch *
shfi_watch_process(struct shfi_fabric_endpoint *endpoint,
		   struct shfi_call *call);
void shfi_unwatch_process(struct shfi_process_watch *watch);

#endif
