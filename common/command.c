// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Every command is one ioctl. The older write() interface refuses a process
 * whose credentials have changed, and cannot carry driver methods.
 */
#include "command.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "log.h"

#define MAX_ATTRS 5

union request {
	struct ib_uverbs_ioctl_hdr header;
	char room[sizeof(struct ib_uverbs_ioctl_hdr) +
		  MAX_ATTRS * sizeof(struct ib_uverbs_attr)];
};

static struct ib_uverbs_attr *add_attr(union request *request, uint16_t id,
				       uint16_t size, uint64_t data)
{
	struct ib_uverbs_attr *attr =
		&request->header.attrs[request->header.num_attrs++];

	*attr = (struct ib_uverbs_attr){
		.attr_id = id,
		.len = size,
		.flags = UVERBS_ATTR_F_MANDATORY,
		.data = data,
	};
	return attr;
}

static void add_input(union request *request, uint16_t id,
		      struct shfi_buffer in)
{
	uint64_t data = 0;

	if (!in.size)
		return;
	/* The uverbs ioctl takes input of up to 8 bytes inline, in place of the pointer. */
	if (in.size <= sizeof(data))
		memcpy(&data, in.data, in.size);
	else
		data = (uintptr_t)in.data;
	add_attr(request, id, in.size, data);
}

static void add_output(union request *request, uint16_t id,
		       struct shfi_buffer out)
{
	if (!out.size)
		return;
	memset(out.data, 0, out.size);
	add_attr(request, id, out.size, (uintptr_t)out.data);
}

static int submit(int fd, union request *request, uint16_t object,
		  uint16_t method)
{
	struct ib_uverbs_ioctl_hdr *header = &request->header;

	header->length =
		sizeof(*header) + header->num_attrs * sizeof(header->attrs[0]);
	header->object_id = object;
	header->method_id = method;
	header->driver_id = SHFI_DRIVER_ID;
	return ioctl(fd, RDMA_VERBS_IOCTL, header) ? errno : 0;
}

/*
 * Names the limit in the log, as verbs can only return ENOMEM and no query shows a user's limits.
 */
static int explain_quota(int err, const char *things)
{
	if (err != EDQUOT)
		return err;
	shfi_error("this user may have no more %s; see LIMITS in softhfi(7)",
		   things);
	return ENOMEM;
}

static const char *things_made_by(enum ib_uverbs_write_cmds command)
{
	if (command == IB_USER_VERBS_CMD_CREATE_QP)
		return "QPs";
	return command == IB_USER_VERBS_CMD_REG_MR ||
			       command == IB_USER_VERBS_CMD_REREG_MR ?
		       "pinned memory or objects" :
		       "objects";
}

int shfi_execute(int fd, const struct shfi_command *command)
{
	union request request = { .room = { 0 } };

	add_attr(&request, UVERBS_ATTR_WRITE_CMD, sizeof(uint64_t),
		 command->number);
	add_input(&request, UVERBS_ATTR_CORE_IN, command->in);
	add_output(&request, UVERBS_ATTR_CORE_OUT, command->out);
	add_input(&request, UVERBS_ATTR_UHW_IN, command->driver_in);
	add_output(&request, UVERBS_ATTR_UHW_OUT, command->driver_out);
	return explain_quota(submit(fd, &request, UVERBS_OBJECT_DEVICE,
				    UVERBS_METHOD_INVOKE_WRITE),
			     things_made_by(command->number));
}

int shfi_destroy(int fd, enum ib_uverbs_write_cmds number, uint32_t handle)
{
	int err = shfi_execute(
		fd, &(struct shfi_command){ .number = number,
					    .in = SHFI_BUFFER(handle) });

	return err == EIO ? 0 : err;
}

/* Not the standard command, which newer kernels misread when it comes by ioctl. */
int shfi_get_context(int fd)
{
	struct shfi_get_context version = { .abi_version = SHFI_ABI_VERSION };
	union request request = { .room = { 0 } };
	int err;

	add_input(&request, UVERBS_ATTR_UHW_IN, SHFI_BUFFER(version));
	err = submit(fd, &request, UVERBS_OBJECT_DEVICE,
		     UVERBS_METHOD_GET_CONTEXT);
	if (err == EPROTO)
		shfi_error(
			"the back end is from another release: it does not speak ABI %d",
			SHFI_ABI_VERSION);
	return explain_quota(err, "contexts");
}

int shfi_control(int fd, struct shfi_control control, struct shfi_buffer out)
{
	union request request = { .room = { 0 } };

	add_input(&request, SHFI_ATTR_IN, SHFI_BUFFER(control));
	add_output(&request, SHFI_ATTR_OUT, out);
	return explain_quota(
		submit(fd, &request, SHFI_OBJECT_DRIVER, SHFI_METHOD_CONTROL),
		control.op == SHFI_CONNECT     ? "links" :
		control.op == SHFI_OPEN_CM_TAP ? "captured processes" :
						 "contexts with QPs");
}

int shfi_ask_object(int fd, enum shfi_method_id method, uint32_t handle,
		    struct shfi_buffer out)
{
	union request request = { .room = { 0 } };

	add_attr(&request, SHFI_ATTR_HANDLE, 0, handle);
	add_output(&request, SHFI_ATTR_OUT, out);
	return submit(fd, &request, SHFI_OBJECT_DRIVER, method);
}

void shfi_raise_event(int fd, enum shfi_method_id method, uint32_t handle,
		      struct shfi_event event)
{
	union request request = { .room = { 0 } };
	int err;

	add_attr(&request, SHFI_ATTR_HANDLE, 0, handle);
	add_input(&request, SHFI_ATTR_IN, SHFI_BUFFER(event));
	err = submit(fd, &request, SHFI_OBJECT_DRIVER, method);
	if (err)
		shfi_info("event %u is lost: %s", event.type, strerror(err));
}

uint64_t shfi_open_tid(int fd, uint32_t handle, struct shfi_open_tid window)
{
	union request request = { .room = { 0 } };
	uint64_t token;

	add_attr(&request, SHFI_ATTR_HANDLE, 0, handle);
	add_input(&request, SHFI_ATTR_IN, SHFI_BUFFER(window));
	add_output(&request, SHFI_ATTR_OUT, SHFI_BUFFER(token));
	return submit(fd, &request, SHFI_OBJECT_TID, SHFI_METHOD_OPEN_TID) ?
		       0 :
		       token;
}

/* The command fails only for a TID mapping that the module has closed already. */
void shfi_close_tid(int fd, uint64_t token)
{
	union request request = { .room = { 0 } };

	add_input(&request, SHFI_ATTR_IN, SHFI_BUFFER(token));
	submit(fd, &request, SHFI_OBJECT_TID, SHFI_METHOD_CLOSE_TID);
}

int shfi_attach(int fd, const struct shfi_attachment *attachment, size_t size,
		void **address)
{
	int err = attachment->error;
	void *mapping;

	if (!err) {
		mapping = mmap(
			*address, size, PROT_READ | PROT_WRITE,
			MAP_SHARED | (*address ? MAP_FIXED : 0),
			attachment->memory_fd < 0 ? fd : attachment->memory_fd,
			(off_t)attachment->offset);
		if (mapping == MAP_FAILED) {
			err = errno;
		} else {
			/* Dumping would allocate every page that is untouched. */
			madvise(mapping, size, MADV_DONTDUMP);
			*address = mapping;
		}
	}
	if (attachment->memory_fd >= 0)
		close(attachment->memory_fd);
	if (err && attachment->sock_fd >= 0)
		close(attachment->sock_fd);
	return err;
}

void *shfi_map_sparse(size_t size)
{
	void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
			     0);

	if (mapping == MAP_FAILED)
		return NULL;
	madvise(mapping, size, MADV_NOHUGEPAGE);
	madvise(mapping, size, MADV_DONTDUMP);
	return mapping;
}

void shfi_close_socket(int fd)
{
	SHFI_UNCANCELLED(close(fd));
}
