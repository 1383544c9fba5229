// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Quick exchanges, in which no packet may be sent as the one before it was. These run only with VERBS_HOSTS. */
#include <netinet/ip.h>

#include "end.h"

#define INBOX MIB
#define LONGEST (5 * KIB)

static void open_for_echoes(struct end *end, struct pair *pair,
			    enum ibv_qp_type type)
{
	open_typed(end, pair, type);
	connect_end(end);
	post_recv(end, INBOX, LONGEST);
	meet_end(end);
}

static void check_arrival(struct end *end, struct ibv_wc wc, size_t length,
			  int traffic_class)
{
	size_t header = end->qp->qp_type == IBV_QPT_UD ? GRH : 0;
	const uint8_t *payload = end->buffer + INBOX + header;

	assert_int_equal(wc.byte_len, header + length);
	assert_true(holds(payload, length, length));
	if (header)
		assert_int_equal(((const struct iphdr *)payload)[-1].tos &
					 ~IPTOS_ECN_MASK,
				 traffic_class);
}

/* One round trip. Nothing repeats a datagram, so one that is lost hangs the test. */
static void echo(struct end *end, size_t length, int traffic_class)
{
	/* The last may not have been acknowledged yet, so it keeps its bytes. */
	static unsigned int turn;
	size_t outbox = 2 * MIB + turn++ % DEPTH * LONGEST;
	struct ibv_wc wc;

	fill(end->buffer + outbox, length, length);
	if (end->pair->client)
		post(end, IBV_WR_SEND, outbox, length);
	do
		wc = succeed(end);
	while (wc.opcode == IBV_WC_SEND);
	check_arrival(end, wc, length, traffic_class);
	post_recv(end, INBOX, LONGEST);
	if (!end->pair->client)
		post(end, IBV_WR_SEND, outbox, length);
}

static void echo_often(struct end *end)
{
	for (int round = 0; round < 400; round++)
		echo(end, 8, 0);
}

PAIR_TEST(each_datagram_has_its_own_traffic_class)
{
	static const int classes[] = { 0, 0xa4 };
	struct ibv_ah *ahs[2];
	struct end end;

	open_for_echoes(&end, pair, IBV_QPT_UD);
	ahs[0] = end.ah;
	end.attr.ah_attr.grh.traffic_class = classes[1];
	ahs[1] = ibv_create_ah(end.pd, &end.attr.ah_attr);
	assert_non_null(ahs[1]);
	for (size_t run = 0; run < 100; run++) {
		end.ah = ahs[run % 2];
		for (size_t i = 0; i <= run % 5; i++)
			echo(&end, (run * 97 + i) % MTU, classes[run % 2]);
	}
	/* rxe reads an address handle as the packet leaves, so the last one must have arrived. */
	meet_end(&end);
	end.ah = ahs[0];
	assert_int_equal(ibv_destroy_ah(ahs[1]), 0);
	finish(&end);
}

/* Each length is followed by one that is cut up in another way. */
static void echo_changing_lengths(struct pair *pair, enum ibv_qp_type type)
{
	static const size_t lengths[] = { 1,	   100,	    8, MTU,	4,
					  2 * MTU, MTU + 1, 9, LONGEST, 500 };
	struct end end;

	open_for_echoes(&end, pair, type);
	for (size_t run = 0; run < 3 * ARRAY_SIZE(lengths); run++)
		for (size_t i = 0; i < 3 + run % 3; i++)
			echo(&end, lengths[run % ARRAY_SIZE(lengths)], 0);
	finish(&end);
}

PAIR_TEST(messages_that_change_their_length_arrive_whole)
{
	echo_changing_lengths(pair, IBV_QPT_RC);
}

/* With no ACK between them, bursts of several packets follow one another. */
PAIR_TEST(unreliable_messages_do_so_too)
{
	echo_changing_lengths(pair, IBV_QPT_UC);
}

/* The server has polled for long enough that packets no longer wake its thread, and then waits in the kernel. */
PAIR_TEST(a_peer_that_stops_polling_still_serves)
{
	struct end end;

	open_for_echoes(&end, pair, IBV_QPT_RC);
	fill(end.buffer, KIB, pair->client);
	echo_often(&end);
	if (pair->client) {
		post(&end, IBV_WR_RDMA_READ, 0, KIB);
		while (succeed(&end).opcode != IBV_WC_RDMA_READ)
			;
		assert_true(holds(end.buffer, KIB, false));
	}
	finish(&end);
}

/* The caller replaces the route. */
PAIR_TEST(no_datagram_takes_a_route_that_is_gone)
{
	struct end end;

	open_for_echoes(&end, pair, IBV_QPT_UD);
	echo_often(&end);
	let_caller_act(&end);
	echo(&end, 8, 0);
	finish(&end);
}
