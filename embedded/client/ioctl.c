// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Gathers the attributes of a uverbs ioctl, and scatters its response. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <sys/param.h>

#include "client.h"

static void read_input(void *to, size_t room, const struct ib_uverbs_attr *attr)
{
	const void *from = attr->len <= sizeof(attr->data) ?
				   &attr->data :
				   (const void *)(uintptr_t)attr->data;

	memcpy(to, from, MIN(room, attr->len));
}

static bool is_known(const struct ib_uverbs_ioctl_hdr *header)
{
	if (header->object_id == UVERBS_OBJECT_DEVICE)
		return header->method_id == UVERBS_METHOD_INVOKE_WRITE ||
		       header->method_id == UVERBS_METHOD_GET_CONTEXT;
	return header->object_id == SHFI_OBJECT_DRIVER ||
	       header->object_id == UVERBS_OBJECT_ASYNC_EVENT;
}

bool shfi_read_ioctl(const struct ib_uverbs_ioctl_hdr *header,
		     struct shfi_request *request)
{
	if (!is_known(header))
		return false;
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
	return true;
}

void shfi_answer_ioctl(struct ib_uverbs_ioctl_hdr *header,
		       const struct shfi_reply *reply)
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
