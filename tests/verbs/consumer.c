// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "consumer.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

int call_kernel(struct consumer *consumer, struct consumer_call call)
{
	int result;

	consumer->last = call;
	consumer->last.context = consumer->context;
	result = ioctl(consumer->fd, CONSUMER_CALL, &consumer->last);
	return result < 0 ? -errno : result;
}

void open_consumer(struct consumer *consumer, uint32_t cq_size, bool has_srq)
{
	struct consumer_call call = { .op = CONSUMER_OPEN,
				      .open = { .cq_size = cq_size,
						.has_srq = has_srq } };

	*consumer = (struct consumer){ .fd = open("/dev/" CONSUMER_NAME,
						  O_RDWR | O_CLOEXEC) };
	assert_return_code(consumer->fd, errno);
	consumer->arena = mmap(NULL, CONSUMER_ARENA_SIZE,
			       PROT_READ | PROT_WRITE, MAP_SHARED, consumer->fd,
			       0);
	assert_ptr_not_equal(consumer->arena, MAP_FAILED);
	memcpy(call.open.device, here.device, sizeof(call.open.device));
	assert_int_equal(call_kernel(consumer, call), 0);
	consumer->address = consumer->last.open.arena;
	consumer->dma_lkey = consumer->last.open.dma_lkey;
}

void close_consumer(struct consumer *consumer)
{
	assert_false(munmap(consumer->arena, CONSUMER_ARENA_SIZE) ||
		     close(consumer->fd));
}

uint32_t create_kernel_qp(struct consumer *consumer, uint32_t index,
			  enum ibv_qp_type type)
{
	assert_int_equal(
		call_kernel(consumer,
			    (struct consumer_call){ .op = CONSUMER_CREATE_QP,
						    .index = index,
						    .value = type }),
		0);
	return consumer->last.value;
}

void move_kernel_qp(struct consumer *consumer, uint32_t index,
		    const struct ibv_qp_attr *attr, enum ibv_qp_state state)
{
	struct consumer_call call = {
		.op = CONSUMER_MODIFY_QP,
		.index = index,
		.value = state,
		.path = { .dest_qpn = attr->dest_qp_num,
			  .psn = attr->sq_psn,
			  .qkey = QKEY,
			  .dlid = attr->ah_attr.dlid,
			  .sl = attr->ah_attr.sl,
			  .sgid_index = attr->ah_attr.grh.sgid_index }
	};

	memcpy(call.path.dgid, attr->ah_attr.grh.dgid.raw,
	       sizeof(call.path.dgid));
	assert_int_equal(call_kernel(consumer, call), 0);
}

void connect_kernel_qp(struct consumer *consumer, uint32_t index,
		       const struct ibv_qp_attr *attr)
{
	for (enum ibv_qp_state state = IBV_QPS_RESET; state <= IBV_QPS_RTS;
	     state++)
		move_kernel_qp(consumer, index, attr, state);
}

enum ibv_qp_state state_of_kernel_qp(struct consumer *consumer, uint32_t index)
{
	assert_int_equal(
		call_kernel(consumer,
			    (struct consumer_call){ .op = CONSUMER_QUERY_QP,
						    .index = index }),
		0);
	return consumer->last.value;
}

struct consumer_call kernel_request(const struct consumer *consumer,
				    uint32_t opcode, size_t offset,
				    size_t length)
{
	return (struct consumer_call){
		.op = CONSUMER_POST_SEND,
		.wr = { .wr_id = offset,
			.address = consumer->address + offset,
			.remote_address = consumer->peer.address + offset,
			.opcode = opcode,
			.flags = IBV_SEND_SIGNALED,
			.length = length,
			.lkey = consumer->dma_lkey,
			.rkey = consumer->peer.rkey }
	};
}

struct consumer_call kernel_registration(struct consumer *consumer, uint32_t mr,
					 size_t offset, size_t length,
					 bool skips_pages, int access)
{
	struct consumer_call request =
		kernel_request(consumer, CONSUMER_REG_MR, offset, 0);

	assert_int_equal(
		call_kernel(consumer,
			    (struct consumer_call){
				    .op = CONSUMER_MAP_MR,
				    .index = mr,
				    .map = { offset, length, skips_pages } }),
		0);
	request.wr.rkey = consumer->last.value;
	request.wr.mr = mr;
	request.wr.access = access;
	return request;
}

void post_in_kernel(struct consumer *consumer, struct consumer_call request)
{
	assert_int_equal(call_kernel(consumer, request), 0);
}

int try_recv_in_kernel(struct consumer *consumer, uint32_t index, size_t offset,
		       size_t length)
{
	struct consumer_call call = kernel_request(consumer, 0, offset, length);

	call.op = CONSUMER_POST_RECV;
	call.index = index;
	return call_kernel(consumer, call);
}

bool poll_kernel(struct consumer *consumer)
{
	int count = call_kernel(consumer,
				(struct consumer_call){ .op = CONSUMER_POLL });

	assert_in_range(count, 0, 1);
	return count;
}

void expect_in_kernel(struct consumer *consumer, enum ibv_wc_status status)
{
	wait_until(poll_kernel(consumer));
	assert_string_equal(ibv_wc_status_str(consumer->last.wc.status),
			    ibv_wc_status_str(status));
}
