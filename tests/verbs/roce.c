// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What is particular to a RoCE device. These run only with VERBS_HOSTS. */
#include <netinet/ip.h>
#include <poll.h>
#include <pthread.h>

#include "end.h"

static const struct iphdr *ip_header(const struct end *end, size_t offset)
{
	return (const struct iphdr *)(end->buffer + offset + GRH) - 1;
}

static void replace_ah(struct end *end, struct ibv_ah *ah)
{
	assert_non_null(ah);
	assert_int_equal(ibv_destroy_ah(end->ah), 0);
	end->ah = ah;
}

static struct ibv_wc take_datagram(struct end *end, size_t length)
{
	struct ibv_wc wc = succeed(end);

	assert_true(wc.opcode == IBV_WC_RECV && (wc.wc_flags & IBV_WC_GRH));
	assert_int_equal(wc.byte_len, GRH + length);
	assert_true(holds(end->buffer + MIB + GRH, length, length));
	assert_memory_equal(&ip_header(end, MIB)->saddr, here.peer_gid.raw + 12,
			    4);
	return wc;
}

PAIR_TEST(a_datagram_shows_its_ip_header_and_is_answered_from_it)
{
	static const size_t lengths[] = { 0, 1, 1023, 4096 };
	struct end end;

	open_typed(&end, pair, IBV_QPT_UD);
	end.attr.ah_attr.grh.traffic_class = 0xa4;
	end.attr.ah_attr.grh.hop_limit = 64;
	replace_ah(&end, ibv_create_ah(end.pd, &end.attr.ah_attr));
	connect_end(&end);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct request request;
		struct ibv_wc wc;

		post_recv(&end, MIB, GRH + lengths[i]);
		meet_end(&end);
		fill(end.buffer, lengths[i], lengths[i]);
		if (!pair->client) {
			wc = take_datagram(&end, lengths[i]);
			assert_int_equal(wc.src_qp, end.peer.qpn);
			assert_int_equal(ip_header(&end, MIB)->tos & ~3, 0xa4);
			assert_int_equal(ip_header(&end, MIB)->ttl, 64);
			replace_ah(&end,
				   ibv_create_ah_from_wc(
					   end.pd, &wc,
					   (struct ibv_grh *)(end.buffer + MIB),
					   1));
		}
		build(&request, &end, IBV_WR_SEND, 0, lengths[i]);
		request.wr.send_flags = 0;
		submit(&end, &request);
		if (pair->client)
			take_datagram(&end, lengths[i]);
	}
	finish(&end);
}

PAIR_TEST(an_ipv4_group_has_members_on_the_other_host)
{
	static const union ibv_gid group = {
		.raw = { [10] = 0xff, 0xff, 239, 1, 2, 3 }
	};
	struct end end;

	open_typed(&end, pair, IBV_QPT_UD);
	end.attr.ah_attr.grh.dgid = group;
	replace_ah(&end, ibv_create_ah(end.pd, &end.attr.ah_attr));
	connect_end(&end);
	end.peer.qpn = 0xffffff;
	post_recv(&end, MIB, GRH + 100);
	post_recv(&end, MIB, GRH + 100);
	if (!pair->client)
		assert_int_equal(ibv_attach_mcast(end.qp, &group, 0), 0);
	meet_end(&end);
	if (pair->client) {
		fill(end.buffer, 100, 100);
		post(&end, IBV_WR_SEND, 0, 100);
		succeed(&end);
	} else {
		take_datagram(&end, 100);
		assert_memory_equal(&ip_header(&end, MIB)->daddr,
				    group.raw + 12, 4);
		expect_silence(&end, 0.02);
		assert_int_equal(ibv_detach_mcast(end.qp, &group, 0), 0);
	}
	finish(&end);
}

PAIR_TEST(an_address_needs_a_source_gid_of_its_own_ip_version)
{
	struct end end;

	open_end(&end, pair);
	for (int mistake = 0; mistake < 3; mistake++) {
		struct ibv_ah_attr attr = end.attr.ah_attr;

		attr.is_global = mistake != 0;
		attr.grh.sgid_index += mistake == 1 ? -1 :
				       mistake == 2 ? 20 :
						      0;
		expect_failure(ibv_create_ah(end.pd, &attr), EINVAL);
	}
	close_end(&end);
}

PAIR_TEST(a_qp_whose_peer_is_gone_holds_up_no_other)
{
	struct end end, doomed;

	open_connected(&end, pair);
	doomed = end;
	doomed.attr.timeout = 0;
	connect_end(&doomed);
	if (!pair->client)
		move_qp(&doomed, IBV_QPS_RESET);
	meet_end(&end);
	if (pair->client)
		post(&doomed, IBV_WR_RDMA_WRITE, 0, BUFFER_SIZE);
	ping_pong(&end, 3, MIB);
	assert_int_equal(ibv_destroy_qp(doomed.qp), 0);
	finish(&end);
}

static _Atomic bool is_parked, may_go_on, is_done;

static void park(int signo)
{
	is_parked = true;
	while (!may_go_on)
		poll(NULL, 0, 1);
	is_parked = false;
}

static void *keep_writing(void *end)
{
	while (!is_done) {
		post(end, IBV_WR_RDMA_WRITE, 0, 0);
		succeed((struct end *)end);
	}
	return NULL;
}

/* The other thread is stopped wherever it is, which is mostly in its send, with its QP locked. */
PAIR_TEST(a_thread_that_is_held_up_on_one_qp_holds_up_no_other)
{
	struct end end, other;
	pthread_t thread;

	open_typed(&end, pair, IBV_QPT_UC);
	connect_end(&end);
	other = end;
	other.cq = other.init.send_cq = other.init.recv_cq =
		ibv_create_cq(end.context, DEPTH, NULL, NULL, 0);
	connect_end(&other);
	if (pair->client) {
		signal(SIGUSR1, park);
		assert_int_equal(
			pthread_create(&thread, NULL, keep_writing, &other), 0);
		for (int round = 0; round < 20; round++) {
			may_go_on = false;
			pthread_kill(thread, SIGUSR1);
			wait_until(is_parked);
			post(&end, IBV_WR_RDMA_WRITE, 0, 0);
			may_go_on = true;
			succeed(&end);
			wait_until(!is_parked);
		}
		is_done = true;
		pthread_join(thread, NULL);
	}
	meet_end(&end);
	assert_int_equal(ibv_destroy_qp(other.qp), 0);
	assert_int_equal(ibv_destroy_cq(other.cq), 0);
	finish(&end);
}
