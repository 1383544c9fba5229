// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* UD QPs, address handles and multicast. */
#include "../../providers/softhfi/shm/ring.h"
#include "inspect.h"
#include "warm.h"

#define GROUP_LID 0xc001
#define SLOT (8 * KIB)

static const union ibv_gid group = { .raw = { 0xff, 0x12, [15] = 0x42 } };

static void open_ud(struct end *end, struct pair *pair)
{
	open_typed(end, pair, IBV_QPT_UD);
	end->init.cap.max_recv_wr = 4096;
	connect_end(end);
}

static void replace_ah(struct end *end, struct ibv_ah *ah)
{
	assert_non_null(ah);
	assert_int_equal(ibv_destroy_ah(end->ah), 0);
	end->ah = ah;
}

static void address_group(struct end *end)
{
	struct ibv_ah_attr attr = { .grh.dgid = group,
				    .dlid = GROUP_LID,
				    .is_global = 1,
				    .port_num = 1 };

	replace_ah(end, ibv_create_ah(end->pd, &attr));
	end->peer.qpn = 0xffffff;
}

static void check_grh(struct end *end, size_t length)
{
	const struct ibv_grh *grh = (const struct ibv_grh *)(end->buffer + MIB);
	const union ibv_gid *gid = &end->attr.ah_attr.grh.dgid;

	assert_int_equal(be32toh(grh->version_tclass_flow), 0x6a512345);
	assert_int_equal(be16toh(grh->paylen), (length + 3) / 4 * 4 + 28);
	assert_int_equal(grh->next_hdr, 0x1b);
	assert_int_equal(grh->hop_limit, 9);
	assert_memory_equal(&grh->sgid, gid, sizeof(*gid));
	assert_memory_equal(&grh->dgid, gid, sizeof(*gid));
}

/* The server knows nothing of the client, and answers from the completion. */
static void echo(struct end *end, size_t length, bool global)
{
	uint32_t peer_qpn = end->peer.qpn;
	struct ibv_wc wc;

	memset(end->buffer + MIB, 0, SLOT);
	post_recv(end, MIB, GRH + length);
	meet_end(end);
	if (end->pair->client) {
		fill(end->buffer, length, length);
		post(end, IBV_WR_SEND_WITH_IMM, 0, length);
		assert_int_equal(succeed(end).opcode, IBV_WC_SEND);
	}
	wc = succeed(end);
	assert_int_equal(wc.byte_len, GRH + length);
	assert_int_equal(be32toh(wc.imm_data), length);
	assert_int_equal(wc.wc_flags,
			 IBV_WC_WITH_IMM | (global ? IBV_WC_GRH : 0));
	assert_true(wc.src_qp == peer_qpn &&
		    wc.slid == end->attr.ah_attr.dlid && wc.sl == 5);
	assert_true(holds(end->buffer + MIB + GRH, length, length));
	assert_true(global || is_zero(end->buffer + MIB, GRH));
	if (end->pair->client)
		return;
	if (global)
		check_grh(end, length);
	replace_ah(end, ibv_create_ah_from_wc(
				end->pd, &wc,
				(struct ibv_grh *)(end->buffer + MIB), 1));
	post(end, IBV_WR_SEND_WITH_IMM, MIB + GRH, length);
	succeed(end);
}

PAIR_TEST(a_datagram_can_be_answered_from_its_completion)
{
	static const size_t lengths[] = { 0, 1, 32, 33, 4095, 4096 };
	struct ibv_ah_attr *attr;
	struct end end;

	open_ud(&end, pair);
	attr = &end.attr.ah_attr;
	attr->sl = 5;
	attr->grh = (struct ibv_global_route){ .flow_label = 0x12345,
					       .hop_limit = 9,
					       .traffic_class = 0xa5 };
	assert_int_equal(ibv_query_gid(end.context, 1, 0, &attr->grh.dgid), 0);
	for (attr->is_global = 0; attr->is_global < 2; attr->is_global++) {
		replace_ah(&end, ibv_create_ah(end.pd, attr));
		for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
			echo(&end, lengths[i], attr->is_global);
	}
	finish(&end);
}

PAIR_TEST(a_wrong_qkey_lid_or_number_drops_the_datagram)
{
	struct request request;
	struct end end;

	open_ud(&end, pair);
	post_recv(&end, MIB, SLOT);
	meet_end(&end);
	for (size_t mistake = 0; pair->client && mistake <= 4; mistake++) {
		struct ibv_ah_attr attr = end.attr.ah_attr;

		attr.dlid += mistake == 0;
		attr.grh.dgid.raw[15] += mistake == 0 ? 100 : 0;
		replace_ah(&end, ibv_create_ah(end.pd, &attr));
		build(&request, &end, IBV_WR_SEND, 0, mistake);
		request.wr.wr.ud.remote_qpn += mistake == 1 ? 4 :
					       mistake == 2 ? 0x400000 :
							      0;
		/* The last has the high bit, which stands for the sender's own. */
		request.wr.wr.ud.remote_qkey += mistake == 3 ? 1 :
						mistake == 4 ? 0x80000007 :
							       0;
		submit(&end, &request);
		succeed(&end);
	}
	if (!pair->client)
		assert_int_equal(succeed(&end).byte_len, GRH + 4);
	finish(&end);
}

PAIR_TEST(bad_datagrams_and_addresses_are_refused)
{
	struct ibv_ah_attr attr;
	struct request request;
	struct end end;

	open_ud(&end, pair);
	build(&request, &end, IBV_WR_TSO, 0, 8);
	assert_int_equal(try_post(&end, &request), EINVAL);
	build(&request, &end, IBV_WR_SEND, 0, 8);
	request.wr.wr.ud.ah = NULL;
	assert_int_equal(try_post(&end, &request), EINVAL);
	post(&end, IBV_WR_SEND, 0, 4097);
	expect(&end, IBV_WC_LOC_LEN_ERR);

	attr = (struct ibv_ah_attr){ .port_num = 2 };
	expect_failure(ibv_create_ah(end.pd, &attr), EINVAL);
	attr = (struct ibv_ah_attr){ .grh.sgid_index = 1,
				     .is_global = 1,
				     .port_num = 1 };
	expect_failure(ibv_create_ah(end.pd, &attr), EINVAL);
	assert_int_equal(ibv_attach_mcast(end.qp, &group, 1), EINVAL);
	assert_int_equal(ibv_attach_mcast(end.qp,
					  &(union ibv_gid){ .raw = { 0xfe } },
					  GROUP_LID),
			 EINVAL);
	assert_int_equal(ibv_detach_mcast(end.qp, &group, GROUP_LID), EINVAL);
	finish(&end);
}

/* The post succeeds, as an adapter finds these only when it gets to the request. */
PAIR_TEST(a_foreign_opcode_or_address_handle_fails_in_the_completion)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
		IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_SEND
	};
	struct request request;
	struct ibv_pd *other;
	struct ibv_ah *ah;
	struct end end;

	open_ud(&end, pair);
	other = ibv_alloc_pd(end.context);
	ah = ibv_create_ah(other, &end.attr.ah_attr);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		build(&request, &end, opcodes[i], 0, 8);
		request.wr.wr.ud.ah = opcodes[i] == IBV_WR_SEND ? ah : end.ah;
		submit(&end, &request);
		expect(&end, IBV_WC_LOC_QP_OP_ERR);
		reconnect(&end);
	}
	assert_false(ibv_destroy_ah(ah) || ibv_dealloc_pd(other));
	finish(&end);
}

PAIR_TEST(a_burst_longer_than_the_ring_arrives_whole_and_in_order)
{
	enum {
		BURST = 1500,
		LENGTH = 2000,
		STRIDE = 2048
	};
	struct request request;
	struct end end;

	open_typed(&end, pair, IBV_QPT_UD);
	end.init.cap.max_send_wr = end.init.cap.max_recv_wr = BURST;
	connect_end(&end);
	for (size_t i = 0; i < BURST; i++) {
		if (pair->client)
			fill(end.buffer + i * STRIDE, LENGTH, i);
		else
			post_recv(&end, i * STRIDE, STRIDE);
	}
	meet_end(&end);
	/* The sender then makes no call, so what had no credit is its thread's to send. */
	for (size_t i = 0; pair->client && i < BURST; i++) {
		build(&request, &end, IBV_WR_SEND, i * STRIDE, LENGTH);
		submit(&end, &request);
	}
	for (size_t i = 0; !pair->client && i < BURST; i++) {
		succeed(&end);
		assert_true(holds(end.buffer + i * STRIDE + GRH, LENGTH, i));
	}
	finish(&end);
}

PAIR_TEST(a_stopped_receiver_costs_datagrams_and_not_the_sender)
{
	struct end end;

	open_ud(&end, pair);
	post_recv(&end, MIB, SLOT);
	meet_end(&end);
	if (pair->client) {
		stop_peer(pair);
		for (int i = 0; i < 2000; i++) {
			post(&end, IBV_WR_SEND, 0, 4 * KIB);
			succeed(&end);
		}
		end.peer.qpn = end.qp->qp_num;
		post(&end, IBV_WR_SEND, 0, 8);
		succeed(&end);
		kill(pair->peer_pid, SIGCONT);
	}
	assert_int_equal(succeed(&end).opcode, IBV_WC_RECV);
	finish(&end);
}

PAIR_TEST(datagrams_outlive_a_sender_that_exits_at_once)
{
	struct end end;

	open_ud(&end, pair);
	for (size_t i = 0; i < 10; i++)
		post_recv(&end, i * SLOT, SLOT);
	meet_end(&end);
	if (pair->client) {
		stop_peer(pair);
		fill(end.buffer, 100, 1);
		for (int i = 0; i < 10; i++)
			post(&end, IBV_WR_SEND, 0, 100);
		close_end(&end);
		kill(pair->peer_pid, SIGCONT);
		return;
	}
	for (size_t i = 0; i < 10; i++) {
		succeed(&end);
		assert_true(holds(end.buffer + i * SLOT + GRH, 100, 1));
	}
	close_end(&end);
}

PAIR_TEST(a_forged_source_halts_the_link)
{
	struct shfi_link_memory *link;
	struct end end;
	int count;

	open_ud(&end, pair);
	post_recv(&end, 0, SLOT);
	meet_end(&end);
	if (pair->client) {
		stop_peer(pair);
		post(&end, IBV_WR_SEND, 0, 8);
		link = find_mapping("softhfi-link", &count);
		for (int ring = 0; ring < 2 * SHFI_LANES; ring++)
			link->rings[ring / 2][ring % 2]
				.entries[1]
				.body.datagram.src_qp = end.peer.qpn;
		kill(pair->peer_pid, SIGCONT);
		wait_until(!find_mapping("softhfi-link", &count));
	}
	meet_end(&end);
	if (!pair->client)
		expect_silence(&end, 0);
	finish(&end);
}

PAIR_TEST(a_forged_source_lid_is_dropped)
{
	const union shfi_path forgery = { .source_bits = 0x7e };
	struct shfi_link_memory *link;
	struct end end;
	int count;

	open_ud(&end, pair);
	post_recv(&end, 0, SLOT);
	meet_end(&end);
	if (pair->client) {
		stop_peer(pair);
		post(&end, IBV_WR_SEND, 0, 8);
		link = find_mapping("softhfi-link", &count);
		/* The first entry announces the path. */
		for (int ring = 0; ring < 2 * SHFI_LANES; ring++)
			link->rings[ring / 2][ring % 2].entries[0].body.path |=
				forgery.word;
		kill(pair->peer_pid, SIGCONT);
	}
	while (!pair->client && !counter(SHFI_COUNT_RX_WRONG_PATH))
		expect_silence(&end, 0);
	finish(&end);
}

/* Sends to the group from the client, and checks who gets it. */
static void multicast(struct end *end, struct end *second, int seed, int copies)
{
	meet_end(end);
	if (end->pair->client) {
		fill(end->buffer, 1000, seed);
		post(end, IBV_WR_SEND, 0, 1000);
		copies++;
	}
	while (copies--) {
		struct ibv_wc wc = succeed(end);
		const uint8_t *grh = end->buffer + wc.wr_id;

		if (wc.opcode == IBV_WC_SEND)
			continue;
		assert_true((wc.wc_flags & IBV_WC_GRH) &&
			    holds(grh + GRH, 1000, seed));
		assert_memory_equal(&((const struct ibv_grh *)grh)->dgid,
				    &group, sizeof(group));
		post_recv(wc.qp_num == end->qp->qp_num ? end : second, wc.wr_id,
			  SLOT);
	}
	meet_end(end);
	expect_silence(end, 0.02);
}

PAIR_TEST(a_multicast_reaches_each_member_once_in_every_process)
{
	struct end end, second;

	open_ud(&end, pair);
	connect_another(&second, &end);
	address_group(&end);
	for (size_t i = 0; i < 2; i++) {
		post_recv(&end, MIB + i * SLOT, SLOT);
		post_recv(&second, 2 * MIB + i * SLOT, SLOT);
	}
	multicast(&end, &second, 1, 0);
	assert_int_equal(ibv_attach_mcast(end.qp, &group, GROUP_LID), 0);
	assert_int_equal(ibv_attach_mcast(end.qp, &group, GROUP_LID), 0);
	multicast(&end, &second, 2, 1);
	assert_int_equal(ibv_attach_mcast(second.qp, &group, GROUP_LID), 0);
	assert_int_equal(ibv_destroy_qp(second.qp), EBUSY);
	multicast(&end, &second, 3, 2);
	assert_int_equal(ibv_detach_mcast(end.qp, &group, GROUP_LID), 0);
	multicast(&end, &second, 4, 1);
	assert_int_equal(ibv_detach_mcast(second.qp, &group, GROUP_LID), 0);
	multicast(&end, &second, 5, 0);
	assert_int_equal(ibv_destroy_qp(second.qp), 0);
	finish(&end);
}

PAIR_TEST(a_member_can_be_deaf_to_itself)
{
	struct ibv_qp_init_attr_ex init;
	struct end end;

	open_typed(&end, pair, IBV_QPT_UD);
	init = (struct ibv_qp_init_attr_ex){
		.send_cq = end.cq,
		.recv_cq = end.cq,
		.cap = end.init.cap,
		.qp_type = IBV_QPT_UD,
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     IBV_QP_INIT_ATTR_CREATE_FLAGS,
		.pd = end.pd,
		.create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB,
	};
	end.qp = ibv_create_qp_ex(end.context, &init);
	assert_non_null(end.qp);
	move_to_rts(&end);
	address_group(&end);
	post_recv(&end, MIB, SLOT);
	assert_int_equal(ibv_attach_mcast(end.qp, &group, GROUP_LID), 0);
	multicast(&end, &end, 1, !pair->client);
	assert_int_equal(ibv_detach_mcast(end.qp, &group, GROUP_LID), 0);
	finish(&end);
}

PAIR_TEST(groups_hold_what_is_advertised_and_lose_members_that_die)
{
	struct ibv_device_attr device;
	struct end end;

	open_ud(&end, pair);
	assert_int_equal(ibv_query_device(end.context, &device), 0);
	end.init.cap = (struct ibv_qp_cap){};
	for (int i = 0; pair->client && i < device.max_mcast_qp_attach; i++)
		assert_int_equal(
			ibv_attach_mcast(ibv_create_qp(end.pd, &end.init),
					 &group, GROUP_LID),
			0);
	for (int i = 1; pair->client && i < device.max_mcast_grp; i++)
		assert_int_equal(
			ibv_attach_mcast(end.qp, &group, GROUP_LID + i), 0);
	meet_end(&end);
	assert_int_equal(ibv_attach_mcast(end.qp, &group, GROUP_LID), ENOMEM);
	assert_int_equal(ibv_attach_mcast(end.qp, &group, GROUP_LID - 1),
			 ENOMEM);
	meet_end(&end);
	if (pair->client)
		_exit(EXIT_SUCCESS);
	wait_until(!ibv_attach_mcast(end.qp, &group, GROUP_LID));
	assert_int_equal(ibv_detach_mcast(end.qp, &group, GROUP_LID), 0);
	close_end(&end);
}
