/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Set-up commands: all that the provider says to its back end. */
#ifndef SHFI_COMMON_COMMAND_H
#define SHFI_COMMON_COMMAND_H

#include <rdma/ib_user_verbs.h>
#include <rdma/softhfi-abi.h>

#include "compiler.h"

struct shfi_buffer {
	void *data;
	uint16_t size;
};

#define SHFI_BUFFER(object) ((struct shfi_buffer){ &(object), sizeof(object) })

/* A standard uverbs command. Any of the buffers may be left out. */
struct shfi_command {
	enum ib_uverbs_write_cmds number;
	struct shfi_buffer in, out;
	struct shfi_buffer driver_in, driver_out;
};

/* These take the command descriptor, and return zero or a positive errno. */
int shfi_execute(int fd, const struct shfi_command *command);
int shfi_control(int fd, struct shfi_control request, struct shfi_buffer out);
int shfi_get_context(int fd);

int shfi_ask_object(int fd, enum shfi_method_id method, uint32_t handle,
		    struct shfi_buffer out);

/* Any further arguments are the driver's buffers, as designated initialisers. */
#define SHFI_EXECUTE(fd, name, request, resp, ...)                   \
	shfi_execute(fd, &(struct shfi_command){                     \
				 .number = IB_USER_VERBS_CMD_##name, \
				 .in = SHFI_BUFFER(request),         \
				 .out = SHFI_BUFFER(resp),           \
				 __VA_ARGS__ })

/* Succeeds if the back end is gone, as all of its objects are then destroyed already. */
int shfi_destroy(int fd, enum ib_uverbs_write_cmds number, uint32_t handle);

void shfi_raise_event(int fd, enum shfi_method_id method, uint32_t handle,
		      struct shfi_event event);

/* Opens a TID mapping on a range of the region @handle. Returns its token, or zero. */
uint64_t shfi_open_tid(int fd, uint32_t handle, struct shfi_open_tid window);
void shfi_close_tid(int fd, uint64_t token);

/*
 * Maps an attachment's memory, at *@address unless that is NULL. The doorbell
 * is the caller's on success; every other descriptor is closed.
 */
int shfi_attach(int fd, const struct shfi_attachment *attachment, size_t size,
		void **address);

/* For a socket that an attachment has brought. It is no cancellation point. */
void shfi_close_socket(int fd);

/* Private memory of which few pages will be touched. Sets errno and returns NULL on failure. */
void *shfi_map_sparse(size_t size);

#endif
