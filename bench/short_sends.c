// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * short_sends BATCH COUNT: sends COUNT signalled messages of 8 bytes between two QPs of
 * one thread, for callgrind to count the instructions of those verbs. Each batch posts its
 * receives, then its sends, each by a call of its own, and then polls for all completions.
 */
#include "connection.h"

#define MOST_BATCH 64

static struct ibv_qp *sender, *receiver;
static struct ibv_mr *mr;
static struct ibv_cq *cq;

static void send_batch(int batch)
{
	struct ibv_wc wc[2 * MOST_BATCH];

	for (int i = 0; i < batch; i++)
		post_receive(receiver, whole(mr));
	for (int i = 0; i < batch; i++)
		post_send(sender, whole(mr));
	for (int left = 2 * batch, taken; left; left -= taken) {
		CHECK((taken = ibv_poll_cq(cq, left, wc)) >= 0);
		for (int i = 0; i < taken; i++)
			CHECK(!wc[i].status);
	}
}

int main(int argc, char **argv)
{
	int batch = argc == 3 ? (int)strtol(argv[1], NULL, 10) : 0;
	struct ibv_pd *pd = open_pd();
	static uint64_t word;

	CHECK(batch > 0 && batch <= MOST_BATCH);
	CHECK(mr = ibv_reg_mr(pd, &word, sizeof(word), IBV_ACCESS_LOCAL_WRITE));
	CHECK(cq = ibv_create_cq(pd->context, 2 * MOST_BATCH, NULL, NULL, 0));
	sender = create_qp(pd, cq, MOST_BATCH);
	receiver = create_qp(pd, cq, MOST_BATCH);
	move_to_rts(sender, receiver->qp_num);
	move_to_rts(receiver, sender->qp_num);
	for (long left = strtol(argv[2], NULL, 10); left > 0; left -= batch)
		send_batch(batch);
	return EXIT_SUCCESS;
}
