// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The 40 bytes that come before a datagram in its receive buffer. */
#include "support.h"

static void send_datagram(struct end *e, size_t length, int seed)
{
	fill(e->buf, length, seed);
	post_send(e, 0, piece(e, 0, length), IBV_SEND_SIGNALED);
	reap(e->send_cq, 1);
}

/* Receives are as long as the longest message, so only shorter ones fit. */
static void no_room_for_grh(bool fixed)
{
	bool sender = split();
	struct end *e = REMOTE_END(.type = IBV_QPT_UD);
	const size_t lengths[] = { 16, 100, 200 }, longest = 200;

	for (int i = 0; i < 3; i++) {
		if (!sender)
			post_recv(e, 0,
				  piece(e, 0,
					longest + (fixed ? GRH_SIZE : 0)));
		meet();
		if (sender) {
			send_datagram(e, lengths[i], i);
			continue;
		}
		CHECK(next_success(e->recv_cq).byte_len ==
		      GRH_SIZE + lengths[i]);
		verify(e->buf + GRH_SIZE, lengths[i], i);
	}
}

/* An SRQ's receives set aside the 20 bytes of an IPv4 header, in an element of their own. */
static void header_element_too_short(bool fixed)
{
	struct end *a = OPEN_END(.type = IBV_QPT_UD);
	struct end *b = PARTNER(a, .type = IBV_QPT_UD, .srq = true);
	struct ibv_sge list[] = { piece(b, 0, fixed ? GRH_SIZE : 20),
				  slot(b, 1) };
	struct ibv_recv_wr wr = { .sg_list = list, .num_sge = 2 }, *bad;

	TRY(ibv_post_srq_recv(b->srq, &wr, &bad));
	send_datagram(a, SLOT, 1);
	reap(b->recv_cq, 1);
	verify(at(b, 1), SLOT, 1);
}

/* Whether a datagram was routed is judged from its header's bytes, not from the flag. */
static void grh_read_without_flag(bool fixed)
{
	struct end *a = OPEN_END(.type = IBV_QPT_UD);
	struct end *b = PARTNER(a, .type = IBV_QPT_UD);
	static const union ibv_gid none;

	post_slots(b, 3);
	for (int i = 0; i < 3; i++) {
		const struct ibv_grh *grh;
		struct ibv_wc wc;
		bool routed;

		send_datagram(a, 64, i);
		wc = next_success(b->recv_cq);
		grh = (struct ibv_grh *)at(b, wc.wr_id);
		if (fixed)
			routed = wc.wc_flags & IBV_WC_GRH;
		else
			routed = memcmp(&grh->dgid, &none, sizeof(none));
		CHECK(routed == a->global);
	}
}

static unsigned int sum(const char *data, size_t length)
{
	unsigned int total = 0;

	while (length--)
		total += (unsigned char)*data++;
	return total;
}

/* A checksum covers byte_len bytes from the buffer's start, and needs 40 zeros there. */
static void checksum_covers_grh(bool fixed)
{
	struct end *a = OPEN_END(.type = IBV_QPT_UD);
	struct end *b = PARTNER(a, .type = IBV_QPT_UD, .extended = true);
	const size_t skip = fixed ? GRH_SIZE : 0;
	uint32_t length;

	post_recv(b, 0, piece(b, 0, GRH_SIZE + 1000));
	send_datagram(a, 1000, 1);
	start_poll(b->recv_cqx);
	CHECK(b->recv_cqx->status == IBV_WC_SUCCESS);
	length = ibv_wc_read_byte_len(b->recv_cqx);
	ibv_end_poll(b->recv_cqx);
	CHECK(sum(b->buf + skip, length - skip) == sum(a->buf, 1000));
}

const struct test_case grh_cases[] = {
	{ "no-room-for-grh", "grh", "error+provoked", no_room_for_grh },
	{ "header-element-too-short", "grh", "error+provoked",
	  header_element_too_short },
	{ "grh-read-without-flag", "grh", "provoked", grh_read_without_flag },
	{ "checksum-covers-grh", "grh", "provoked", checksum_covers_grh },
	{},
};
