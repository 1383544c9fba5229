// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Programs whose back end goes away under them. Each of these ends the fabric that it runs on. */
#include <fcntl.h>
#include <sys/syscall.h>

#include "census.h"

/* No window may be mapped, as that keeps the module loaded. */
static void end_back_end(void)
{
	if (find_service())
		assert_true(end_service());
	else
		assert_return_code(syscall(SYS_delete_module, "softhfi", 0),
				   errno);
}

PAIR_TEST(they_keep_their_traffic_or_are_told_and_can_clean_up)
{
	struct ibv_async_event event;
	struct end end, spare;
	bool is_embedded;

	open_connected(&end, pair);
	is_embedded = find_service();
	/* A CQ and a QP that have an event each, which nobody reads. */
	spare = end;
	spare.cq = ibv_create_cq(end.context, 8, NULL, end.channel, 0);
	spare.init.send_cq = spare.init.recv_cq = spare.cq;
	add_srq(&spare, 1);
	connect_end(&spare);
	assert_int_equal(ibv_req_notify_cq(spare.cq, 0), 0);
	meet_end(&end);
	move_qp(&spare, IBV_QPS_ERR);
	post(&spare, IBV_WR_SEND, 0, 8);
	wait_until(is_readable(end.channel->fd) &&
		   is_readable(end.context->async_fd));
	meet_end(&end);
	if (pair->client)
		end_back_end();
	meet(pair);

	assert_int_equal(ibv_destroy_cq(spare.cq), EBUSY);
	assert_int_equal(ibv_destroy_srq(spare.init.srq), EBUSY);
	assert_false(ibv_destroy_qp(spare.qp) ||
		     ibv_destroy_srq(spare.init.srq) ||
		     ibv_destroy_cq(spare.cq));
	fcntl(end.context->async_fd, F_SETFL, O_NONBLOCK);
	if (is_embedded) {
		assert_int_equal(ibv_dealloc_pd(ibv_alloc_pd(end.context)), 0);
		assert_false(is_readable(end.channel->fd));
		errno = 0;
		assert_int_equal(ibv_get_async_event(end.context, &event), -1);
		assert_int_equal(errno, EAGAIN);
		wake_each_other(&end, 100);
		ping_pong(&end, 10, MIB);
	} else {
		expect_failure(ibv_alloc_pd(end.context), EIO);
		expect_event(&end, IBV_EVENT_DEVICE_FATAL);
	}
	finish(&end);
	if (is_embedded) {
		open_connected(&end, pair);
		ping_pong(&end, 10, 8);
		finish(&end);
	}
}
