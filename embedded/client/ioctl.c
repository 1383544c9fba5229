// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Turns a uverbs ioctl into a request to the service, and its reply back. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "client.h"

static bool is_standard(const struct shfi_request *request, uint32_t command)
{
	return request->object == UVERBS_OBJECT_DEVICE &&
	       request->selector == command;
}

static void read_input(void *to, size_t room, const struct ib_uverbs_attr *attr)
{
	const void *from = attr->len <= sizeof(attr->data) ?
				   &attr->data :
				   (const void *)(uintptr_t)attr->data;

	memcpy(to, from, MIN(room, attr->len));
}

static void read_request(struct shfi_request *request,
			 const struct ib_uverbs_ioctl_hdr *header)
{
	memset(request, 0, sizeof(*request));
	request->object = header->object_id;
	request->method = header->method_id;
	for (unsigned int i = 0; i < header->num_attrs; i++) {
		const struct ib_uverbs_attr *attr = &header->attrs[i];

		if (attr->attr_id == UVERBS_ATTR_WRITE_CMD ||
		    attr->attr_id == SHFI_ATTR_HANDLE)
			request->selector = attr->data;
		else if (attr->attr_id == UVERBS_ATTR_CORE_IN)
			read_input(&request->in, sizeof(request->in), attr);
		else if (attr->attr_id == UVERBS_ATTR_UHW_IN)
			read_input(&request->driver_in,
				   sizeof(request->driver_in), attr);
	}
}

static void write_reply(const struct shfi_reply *reply,
			struct ib_uverbs_ioctl_hdr *header)
{
	for (unsigned int i = 0; i < header->num_attrs; i++) {
		struct ib_uverbs_attr *attr = &header->attrs[i];
		void *to = (void *)(uintptr_t)attr->data;

		if (header->object_id == UVERBS_OBJECT_ASYNC_EVENT)
			attr->data = reply->out.number;
		else if (attr->attr_id == UVERBS_ATTR_CORE_OUT)
			memcpy(to, &reply->out,
			       MIN(sizeof(reply->out), attr->len));
		else if (attr->attr_id == UVERBS_ATTR_UHW_OUT)
			memcpy(to, &reply->driver_out,
			       MIN(sizeof(reply->driver_out), attr->len));
		else
			continue;
		attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
	}
}

/*
 * The part of pinning that needs no privilege: the range is checked, and its
 * pages are brought in. Before Linux 5.14 the first access has to do that.
 */
static int touch_range(uint64_t address, uint64_t length, uint32_t access)
{
	int advice = access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE :
						       MADV_POPULATE_READ;
	size_t slack = address % getpagesize();
	void *start = (void *)(uintptr_t)(address - slack);

	if ((access & IBV_ACCESS_ON_DEMAND) ||
	    !madvise(start, length + slack, advice) ||
	    madvise(start, 0, advice))
		return 0;
	return EFAULT;
}

static int touch_region(const struct shfi_request *request)
{
	const struct ib_uverbs_rereg_mr *again = &request->in.rereg_mr;
	const struct ib_uverbs_reg_mr *first = &request->in.reg_mr;

	if (is_standard(request, IB_USER_VERBS_CMD_REG_MR))
		return touch_range(first->start, first->length,
				   first->access_flags);
	if (is_standard(request, IB_USER_VERBS_CMD_REREG_MR) &&
	    (again->flags & IBV_REREG_MR_CHANGE_TRANSLATION))
		return touch_range(again->start, again->length,
				   again->access_flags);
	return 0;
}

/* The descriptor that a request names, or -1. */
static int named_fd(const struct shfi_request *request)
{
	if (is_standard(request, IB_USER_VERBS_CMD_CREATE_CQ))
		return request->in.create_cq.comp_channel;
	if (is_standard(request, IB_USER_VERBS_CMD_OPEN_XRCD))
		return (int)request->in.open_xrcd.fd;
	return -1;
}

static bool is_forwarded(const struct ib_uverbs_ioctl_hdr *header)
{
	if (header->object_id == UVERBS_OBJECT_DEVICE)
		return header->method_id == UVERBS_METHOD_INVOKE_WRITE ||
		       header->method_id == UVERBS_METHOD_GET_CONTEXT;
	return header->object_id == SHFI_OBJECT_DRIVER ||
	       header->object_id == UVERBS_OBJECT_ASYNC_EVENT;
}

/* Writes the numbers that the received descriptors have in this process into the reply. */
static int place_fds(struct shfi_reply *reply, struct shfi_envelope *envelope,
		     bool is_attachment)
{
	struct shfi_attachment *attachment =
		&reply->driver_out.control.attachment;

	if (envelope->fd_count != reply->fd_count) {
		shfi_close_envelope(envelope);
		if (!is_attachment)
			return EMFILE;
		attachment->error = EMFILE;
	}
	for (unsigned int i = 0; i < envelope->fd_count; i++) {
		if (reply->fd_offsets[i] > sizeof(*reply) - sizeof(int))
			return EIO;
		memcpy((char *)reply + reply->fd_offsets[i], &envelope->fds[i],
		       sizeof(int));
	}
	return 0;
}

static int exchange(int fd, const struct shfi_request *request,
		    struct shfi_reply *reply)
{
	struct shfi_envelope envelope = {};
	int err = shfi_exchange(fd, request, sizeof(*request),
				named_fd(request), reply, sizeof(*reply),
				&envelope);

	if (err)
		return err;
	if (reply->error)
		return reply->error;
	return place_fds(reply, &envelope,
			 request->object == SHFI_OBJECT_DRIVER);
}

int shfi_forward_ioctl(int fd, struct ib_uverbs_ioctl_hdr *header)
{
	struct shfi_request request;
	struct shfi_reply reply = {};
	int err;

	/* This error makes libibverbs fall back to sysfs. */
	if (!is_forwarded(header))
		return EPROTONOSUPPORT;
	read_request(&request, header);

	/* Events need no reply, and the connection keeps them in order. */
	if (request.object == SHFI_OBJECT_DRIVER &&
	    request.method >= SHFI_METHOD_CQ_EVENT &&
	    request.method <= SHFI_METHOD_XRCD_EVENT)
		return shfi_send_message(fd, &request, sizeof(request),
					 &(struct shfi_envelope){}, 0) < 0 ?
			       EIO :
			       0;

	err = touch_region(&request) ?: exchange(fd, &request, &reply);
	if (!err)
		write_reply(&reply, header);
	return err;
}
