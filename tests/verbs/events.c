// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Completion channels and asynchronous events. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "end.h"

PAIR_TEST(no_wake_up_is_lost)
{
	struct end end;

	open_connected(&end, pair);
	wake_each_other(&end, 6000);
	finish(&end);
}

PAIR_TEST(one_arming_gives_one_event_and_its_entry_comes_first)
{
	struct ibv_wc wc;
	struct end end;

	open_connected(&end, pair);
	assert_int_equal(ibv_req_notify_cq(end.cq, 0), 0);
	assert_int_equal(ibv_req_notify_cq(end.cq, 1), 0);
	post(&end, IBV_WR_RDMA_WRITE, pair->client, 1);
	await_cq_event(&end);
	assert_int_equal(ibv_poll_cq(end.cq, 1, &wc), 1);

	post(&end, IBV_WR_RDMA_WRITE, pair->client, 1);
	succeed(&end);
	expect_silence(&end, 0.05);
	assert_return_code(fcntl(end.channel->fd, F_SETFL, O_NONBLOCK), errno);
	assert_int_equal(ibv_get_cq_event(end.channel,
					  &(struct ibv_cq *){ NULL },
					  &(void *){ NULL }),
			 -1);
	assert_int_equal(errno, EAGAIN);
	finish(&end);
}

PAIR_TEST(a_solicited_arming_waits_for_a_solicited_message_or_an_error)
{
	struct request request;
	struct end end;

	open_connected(&end, pair);
	for (int solicited = 0; solicited < 2; solicited++) {
		if (pair->client) {
			build(&request, &end, IBV_WR_SEND, 0, 100 * KIB);
			request.wr.send_flags |=
				solicited ? IBV_SEND_SOLICITED : 0;
			submit(&end, &request);
		} else {
			assert_int_equal(ibv_req_notify_cq(end.cq, 1), 0);
			post_recv(&end, 0, 100 * KIB);
			if (solicited)
				await_cq_event(&end);
		}
		succeed(&end);
		expect_silence(&end, 0.05);
		assert_false(is_readable(end.channel->fd));
	}
	meet_end(&end);
	assert_int_equal(ibv_req_notify_cq(end.cq, 1), 0);
	post_recv(&end, 0, 8);
	move_qp(&end, IBV_QPS_ERR);
	await_cq_event(&end);
	finish(&end);
}

/* A CQ of its own on the end's channel, and a QP in error that fills it. */
static void add_flushing_qp(struct end *other, const struct end *end,
			    int entries)
{
	*other = *end;
	other->cq = ibv_create_cq(end->context, entries, NULL, end->channel, 0);
	assert_non_null(other->cq);
	other->init.send_cq = other->init.recv_cq = other->cq;
	connect_end(other);
	move_qp(other, IBV_QPS_ERR);
}

static void raise_cq_event(struct end *end)
{
	assert_int_equal(ibv_req_notify_cq(end->cq, 0), 0);
	post_recv(end, 0, 8);
	expect(end, IBV_WC_WR_FLUSH_ERR);
}

PAIR_TEST(unread_events_wait_in_any_number_and_go_with_their_cq)
{
	struct end end, other;

	open_connected(&end, pair);
	move_qp(&end, IBV_QPS_ERR);
	add_flushing_qp(&other, &end, 4);
	for (int i = 0; i < 1000; i++) {
		raise_cq_event(&other);
		raise_cq_event(&end);
	}
	assert_int_equal(ibv_destroy_qp(other.qp), 0);
	assert_int_equal(ibv_destroy_cq(other.cq), 0);
	for (int i = 0; i < 1000; i++)
		await_cq_event(&end);
	assert_false(is_readable(end.channel->fd));
	finish(&end);
}

static atomic_bool acknowledged;

static void *acknowledge_late(void *cq)
{
	usleep(100000);
	acknowledged = true;
	ibv_ack_cq_events(cq, 1);
	return NULL;
}

PAIR_TEST(destroying_a_cq_waits_for_its_events_to_be_acknowledged)
{
	struct end end, other;
	struct ibv_cq *cq;
	pthread_t thread;

	open_end(&end, pair);
	add_flushing_qp(&other, &end, 4);
	raise_cq_event(&other);
	assert_int_equal(ibv_get_cq_event(end.channel, &cq, &(void *){ NULL }),
			 0);
	assert_int_equal(ibv_destroy_qp(other.qp), 0);
	assert_int_equal(pthread_create(&thread, NULL, acknowledge_late, cq),
			 0);
	assert_int_equal(ibv_destroy_cq(cq), 0);
	assert_true(acknowledged);
	pthread_join(thread, NULL);
	finish(&end);
}

PAIR_TEST(an_overrun_fails_the_cq_and_its_qp)
{
	struct end end, small;
	struct ibv_wc wc;

	open_end(&end, pair);
	small = end;
	small.cq = ibv_create_cq(end.context, 3, NULL, NULL, 0);
	small.init.send_cq = small.cq;
	connect_end(&small);
	for (int i = 0; pair->client && i <= small.cq->cqe; i++)
		post(&small, IBV_WR_RDMA_WRITE, i, 1);
	if (pair->client) {
		assert_ptr_equal(
			expect_event(&end, IBV_EVENT_CQ_ERR).element.cq,
			small.cq);
		assert_ptr_equal(
			expect_event(&end, IBV_EVENT_QP_FATAL).element.qp,
			small.qp);
		for (int i = 0; i < small.cq->cqe; i++)
			assert_int_equal(succeed(&small).wr_id, i);
		assert_true(ibv_poll_cq(small.cq, 1, &wc) < 0);
	}
	meet_end(&small);
	assert_int_equal(ibv_destroy_qp(small.qp), 0);
	assert_int_equal(ibv_destroy_cq(small.cq), 0);
	finish(&end);
}

PAIR_TEST(a_forked_childs_unread_events_go_with_the_cq)
{
	struct end end;
	int status;

	open_end(&end, pair);
	if (!fork()) {
		end.qp = ibv_create_qp(end.pd, &end.init);
		assert_non_null(end.qp);
		move_qp(&end, IBV_QPS_INIT);
		move_qp(&end, IBV_QPS_ERR);
		assert_int_equal(ibv_req_notify_cq(end.cq, 0), 0);
		post_recv_list(&end, 0, NULL, 0);
		wait_until(is_readable(end.channel->fd));
		_exit(ibv_destroy_qp(end.qp));
	}
	assert_return_code(wait(&status), errno);
	assert_int_equal(status, 0);
	assert_int_equal(ibv_destroy_cq(end.cq), 0);
	assert_false(is_readable(end.channel->fd));
	end.cq = ibv_create_cq(end.context, 1, NULL, NULL, 0);
	close_end(&end);
}

/* A program that arms without polling first would otherwise sleep for ever. */
PAIR_TEST(arming_a_cq_that_holds_entries_raises_an_event)
{
	struct end end;

	open_connected(&end, pair);
	for (int solicited = 0; solicited < 2; solicited++) {
		struct request request;

		for (int i = 0; i < 3; i++)
			post_recv(&end, 0, 8);
		meet_end(&end);
		build(&request, &end, IBV_WR_SEND, 0, 8);
		for (int i = 0; i < 3 && pair->client; i++) {
			request.wr.send_flags |= i == 2 ? IBV_SEND_SOLICITED :
							  0;
			submit(&end, &request);
			succeed(&end);
		}
		meet_end(&end);
		if (pair->client)
			continue;
		succeed(&end);
		assert_int_equal(ibv_req_notify_cq(end.cq, solicited), 0);
		await_cq_event(&end);
		succeed(&end);
		succeed(&end);
	}
	finish(&end);
}
