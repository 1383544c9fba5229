// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Devices, ports, LIDs and partitions, and the checks on each packet. */
#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>

#include "subnet.h"
#include "warm.h"

#define LONG_LID 0x123456

/* The client's WRITE fails, and @side counts why. */
static void expect_drop(struct end *end, bool at_client, const char *counter)
{
	uint64_t before = port_counter(1, counter);

	reconnect(end);
	write_across(end, IBV_WC_RETRY_EXC_ERR);
	if (end->pair->client == at_client)
		wait_until(port_counter(1, counter) > before);
}

PAIR_TEST(each_port_carries_and_counts_its_own_traffic)
{
	const char *name = pair->client ? "counters/port_xmit_data" :
					  "counters/port_rcv_data";
	uint64_t idle, busy;
	struct end end;

	open_on_subnet(&end, pair, IBV_QPT_RC);
	idle = port_counter(1, name);
	busy = port_counter(2, name);
	use_port(&end, 2);
	connect_end(&end);
	/* The later ones are placed directly. */
	for (int round = 0; round < 16; round++)
		write_across(&end, IBV_WC_SUCCESS);
	assert_int_equal(port_counter(2, name) - busy, MIB / 4);
	assert_int_equal(port_counter(1, name), idle);
	finish(&end);
}

PAIR_TEST(a_packet_must_be_for_the_qps_port_and_from_its_peers)
{
	struct end end;

	open_on_subnet(&end, pair, IBV_QPT_RC);
	connect_end(&end);
	if (pair->client)
		end.attr.ah_attr.dlid = peer_lid(&end, 2);
	expect_drop(&end, false, "hw_counters/rx_wrong_path");
	end.attr.ah_attr.dlid = peer_lid(&end, pair->client ? 1 : 2);
	expect_drop(&end, false, "hw_counters/rx_wrong_path");

	use_port(&end, 1);
	end.attr.ah_attr.is_global = true;
	assert_int_equal(ibv_query_gid(end.context, 1, 0,
				       &end.attr.ah_attr.grh.dgid),
			 0);
	trade(pair, &end.attr.ah_attr.grh.dgid, sizeof(union ibv_gid));
	reconnect(&end);
	write_across(&end, IBV_WC_SUCCESS);
	end.attr.ah_attr.grh.dgid.raw[15] += !pair->client;
	expect_drop(&end, false, "hw_counters/rx_wrong_path");
	finish(&end);
}

PAIR_TEST(a_full_member_meets_a_limited_one_and_no_stranger)
{
	struct ibv_port_attr port;
	struct end end;
	__be16 pkey;

	open_on_subnet(&end, pair, IBV_QPT_RC);
	change_port(1, "--pkeys 0xffff,0x8001,0x0001,0x8002");
	assert_int_equal(
		expect_event(&end, IBV_EVENT_PKEY_CHANGE).element.port_num, 1);
	assert_int_equal(ibv_query_pkey(end.context, 1, 3, &pkey), 0);
	assert_int_equal(be16toh(pkey), 0x8002);
	end.attr.pkey_index = pair->client ? 2 : 1;
	connect_end(&end);
	ping_pong(&end, 10, 8);

	end.attr.pkey_index = 2;
	expect_drop(&end, false, "hw_counters/rx_bad_pkey");
	end.attr.pkey_index = pair->client ? 3 : 1;
	expect_drop(&end, false, "hw_counters/rx_bad_pkey");
	end.attr.pkey_index = pair->client ? 4 : 1;
	expect_drop(&end, true, "counters/port_xmit_constraint_errors");
	assert_int_equal(ibv_query_port(end.context, 1, &port), 0);
	assert_true(pair->client || port.bad_pkey_cntr >= 2);
	finish(&end);
}

/* Also what was being placed directly, with no packet. */
static void cut_a_warm_path(struct pair *pair, bool at_client,
			    const char *change, enum ibv_event_type event)
{
	struct end end;

	open_on_subnet(&end, pair, IBV_QPT_RC);
	connect_end(&end);
	if (pair->client)
		warm_up(&end, IBV_WR_RDMA_WRITE, LONG);
	meet_end(&end);
	if (pair->client == at_client) {
		change_port(1, change);
		expect_event(&end, event);
	}
	write_across(&end, IBV_WC_RETRY_EXC_ERR);
	if (pair->client == at_client && event == IBV_EVENT_PORT_ERR) {
		change_port(1, "--state up");
		expect_event(&end, IBV_EVENT_PORT_ACTIVE);
	}
	reconnect(&end);
	write_across(&end, event == IBV_EVENT_PORT_ERR ? IBV_WC_SUCCESS :
							 IBV_WC_RETRY_EXC_ERR);
	finish(&end);
}

PAIR_TEST(a_port_that_is_down_sends_nothing)
{
	cut_a_warm_path(pair, true, "--state down", IBV_EVENT_PORT_ERR);
}

PAIR_TEST(a_port_that_is_down_takes_nothing)
{
	cut_a_warm_path(pair, false, "--state down", IBV_EVENT_PORT_ERR);
}

PAIR_TEST(leaving_a_partition_cuts_its_connections)
{
	cut_a_warm_path(pair, false, "--pkeys 0x8001,0xffff",
			IBV_EVENT_PKEY_CHANGE);
}

PAIR_TEST(a_new_lid_cuts_the_connections_to_the_old)
{
	cut_a_warm_path(pair, false, "--lid 77", IBV_EVENT_LID_CHANGE);
}

/* The client sends a datagram, and the server answers from its completion, which it returns. */
static struct ibv_wc ask_and_answer(struct end *end)
{
	struct ibv_wc wc;

	post_recv(end, MIB, KIB);
	meet_end(end);
	if (end->pair->client) {
		end->ah = ibv_create_ah(end->pd, &end->attr.ah_attr);
		post(end, IBV_WR_SEND, 0, 8);
		succeed(end);
	}
	wc = succeed(end);
	if (!end->pair->client) {
		end->ah = ibv_create_ah_from_wc(
			end->pd, &wc, (struct ibv_grh *)(end->buffer + MIB), 1);
		post(end, IBV_WR_SEND, 0, 8);
		succeed(end);
	}
	return wc;
}

PAIR_TEST(path_bits_choose_among_a_ports_lids)
{
	struct end end, connected;
	struct ibv_wc wc;

	open_on_subnet(&end, pair, IBV_QPT_UD);
	change_port(1, pair->client ? "--lid 64 --lmc 2" : "--lid 32 --lmc 2");
	end.attr.ah_attr.src_path_bits = pair->client ? 1 : 3;
	end.attr.ah_attr.dlid = pair->client ? 32 + 3 : 64 + 1;
	connected = end;
	connect_end(&end);
	wc = ask_and_answer(&end);
	assert_int_equal(wc.slid, end.attr.ah_attr.dlid);
	assert_int_equal(wc.dlid_path_bits, end.attr.ah_attr.src_path_bits);

	connected.init.qp_type = IBV_QPT_RC;
	connect_end(&connected);
	write_across(&connected, IBV_WC_SUCCESS);
	connected.attr.ah_attr.src_path_bits += pair->client;
	expect_drop(&connected, false, "hw_counters/rx_wrong_path");
	assert_int_equal(ibv_destroy_qp(connected.qp), 0);
	finish(&end);
}

PAIR_TEST(datagrams_need_the_right_keys)
{
	uint64_t qkeys, pkeys;
	struct request request;
	struct end end;

	open_on_subnet(&end, pair, IBV_QPT_UD);
	qkeys = port_counter(1, "hw_counters/rx_bad_qkey");
	pkeys = port_counter(1, "hw_counters/rx_bad_pkey");
	connect_end(&end);
	ask_and_answer(&end);
	post_recv(&end, MIB, KIB);
	meet_end(&end);
	if (pair->client) {
		build(&request, &end, IBV_WR_SEND, 0, 8);
		request.wr.wr.ud.remote_qkey++;
		submit(&end, &request);
		succeed(&end);
	} else {
		wait_until(port_counter(1, "hw_counters/rx_bad_qkey") ==
			   qkeys + 1);
		change_port(1, "--pkeys 0x8001,0xffff");
	}
	meet_end(&end);
	if (pair->client) {
		post(&end, IBV_WR_SEND, 0, 8);
		succeed(&end);
	} else {
		wait_until(port_counter(1, "hw_counters/rx_bad_pkey") ==
			   pkeys + 1);
		expect_silence(&end, 0);
	}
	finish(&end);
}

PAIR_TEST(a_link_that_trains_again_goes_down_and_then_up)
{
	struct end end;

	open_on_subnet(&end, pair, IBV_QPT_RC);
	for (int i = 0; i < 4 && pair->client; i++) {
		change_port(1, i % 2 ? "--width 4x" : "--width 1x");
		expect_event(&end, IBV_EVENT_PORT_ERR);
		expect_event(&end, IBV_EVENT_PORT_ACTIVE);
	}
	connect_end(&end);
	write_across(&end, IBV_WC_SUCCESS);
	finish(&end);
}

PAIR_TEST(an_id_is_on_the_port_of_its_gid)
{
	struct sockaddr_ib address = { .sib_family = AF_IB,
				       .sib_pkey = 0xffff };
	struct rdma_cm_id *id;
	struct end end;

	open_on_subnet(&end, pair, IBV_QPT_RC);
	assert_false(ibv_query_gid(end.context, 2, 0,
				   (union ibv_gid *)&address.sib_addr));
	assert_false(rdma_create_id(NULL, &id, NULL, RDMA_PS_IB));
	assert_false(rdma_bind_addr(id, (struct sockaddr *)&address));
	assert_int_equal(id->port_num, 2);
	assert_false(rdma_destroy_id(id));
	close_end(&end);
}

PAIR_TEST(a_long_lid_is_reached_by_its_gid)
{
	struct end end, connected;
	union ibv_gid gid = {};

	open_on_subnet(&end, pair, IBV_QPT_UD);
	if (pair->client) {
		change_port(1, "--lid 0x123456");
		expect_event(&end, IBV_EVENT_LID_CHANGE);
		/* Linux keeps an InfiniBand port's GID events to itself. */
		wait_until(!ibv_query_gid(end.context, 1, 1, &gid) &&
			   gid.global.interface_id);
		assert_int_equal(be64toh(gid.global.interface_id),
				 0x00066a0000000000 | LONG_LID);
	}
	trade(pair, &gid, sizeof(gid));
	connected = end;
	connect_end(&end);
	assert_true(ask_and_answer(&end).wc_flags & IBV_WC_GRH);

	connected.init.qp_type = IBV_QPT_RC;
	if (!pair->client) {
		assert_memory_equal(
			&((struct ibv_grh *)(end.buffer + MIB))->sgid, &gid,
			sizeof(gid));
		connected.attr.ah_attr = (struct ibv_ah_attr){
			.grh.dgid = gid, .is_global = true, .port_num = 1
		};
	}
	connect_end(&connected);
	ping_pong(&connected, 10, KIB);
	assert_int_equal(ibv_destroy_qp(connected.qp), 0);
	finish(&end);
}

PAIR_TEST(a_filling_ring_slows_its_sender)
{
	const char *name = pair->client ? "hw_counters/slowdowns" :
					  "hw_counters/ecn_marks";
	const int count = 400;
	struct end end;

	open_on_subnet(&end, pair, IBV_QPT_RC);
	end.init.cap.max_send_wr = count;
	connect_end(&end);
	for (int is_on = 0; is_on < 2; is_on++) {
		uint64_t before = port_counter(1, name);

		if (is_on)
			change_port(1, "--congestion on");
		meet_end(&end);
		if (pair->client) {
			stop_peer(pair);
			for (int i = 0; i < count; i++)
				post(&end, IBV_WR_RDMA_WRITE, 0, 8);
			kill(pair->peer_pid, SIGCONT);
			for (int i = 0; i < count; i++)
				succeed(&end);
		}
		meet_end(&end);
		wait_until((port_counter(1, name) > before) == is_on);
	}
	finish(&end);
}

/* libibverbs would otherwise give librdmacm a second context, on which no PD of the first works. */
PAIR_TEST(a_device_stays_the_same_when_its_port_changes)
{
	struct ibv_device **devices;
	struct end end;

	open_on_subnet(&end, pair, IBV_QPT_RC);
	change_port(1, "--state down");
	change_port(1, "--state up");
	devices = ibv_get_device_list(NULL);
	assert_true(devices[0] == end.context->device ||
		    devices[1] == end.context->device);
	ibv_free_device_list(devices);
	finish(&end);
}
