// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Connects each device to the one that is half the list away. For each line of input, all of them
 * send before any is polled; it then checks what each has received, and prints how many there are.
 */
#include <stdio.h>
#include <string.h>

#include "../../bench/connection.h"

#define WORDS 256

struct end {
	struct ibv_qp *qp;
	struct ibv_mr *sent, *received;
	uint16_t lid;
};

static struct ibv_mr *new_region(struct ibv_pd *pd)
{
	void *words = calloc(WORDS, sizeof(int));
	struct ibv_mr *mr;

	CHECK(words);
	CHECK(mr = ibv_reg_mr(pd, words, WORDS * sizeof(int),
			      IBV_ACCESS_LOCAL_WRITE));
	return mr;
}

static struct end open_end(struct ibv_device *device)
{
	struct ibv_context *context;
	struct ibv_port_attr port;
	struct ibv_pd *pd;
	struct ibv_cq *cq;

	CHECK(context = ibv_open_device(device));
	CHECK(!ibv_query_port(context, 1, &port));
	CHECK(pd = ibv_alloc_pd(context));
	CHECK(cq = ibv_create_cq(context, 2, NULL, NULL, 0));
	return (struct end){ create_qp(pd, cq, 1), new_region(pd),
			     new_region(pd), port.lid };
}

static void exchange(const struct end *ends, int count, int round)
{
	struct ibv_wc wc;

	for (int i = 0; i < count; i++) {
		for (int word = 0; word < WORDS; word++)
			((int *)ends[i].sent->addr)[word] =
				(round * count + i) * WORDS + word;
		post_receive(ends[i].qp, whole(ends[i].received));
	}
	for (int i = 0; i < count; i++)
		post_send(ends[i].qp, whole(ends[i].sent));
	for (int i = 0, left = 2 * count; left; i = (i + 1) % count) {
		int got = ibv_poll_cq(ends[i].qp->send_cq, 1, &wc);

		CHECK(!got || (got == 1 && wc.status == IBV_WC_SUCCESS));
		left -= got;
	}
	for (int i = 0; i < count; i++)
		CHECK(!memcmp(ends[i].received->addr,
			      ends[(i + count / 2) % count].sent->addr,
			      ends[i].received->length));
}

int main(void)
{
	int count, round = 0;
	struct ibv_device **devices = ibv_get_device_list(&count);
	struct end *ends;
	char line[16];

	alarm(TIME_LIMIT);
	CHECK(devices && count > 0 && count % 2 == 0);
	CHECK(ends = calloc(count, sizeof(*ends)));
	for (int i = 0; i < count; i++)
		ends[i] = open_end(devices[i]);
	for (int i = 0; i < count; i++) {
		const struct end *peer = &ends[(i + count / 2) % count];

		connect_by_path(ends[i].qp,
				&(struct ibv_ah_attr){ .dlid = peer->lid,
						       .port_num = 1 },
				peer->qp->qp_num);
	}
	while (fgets(line, sizeof(line), stdin)) {
		exchange(ends, count, round++);
		printf("%d\n", count);
		fflush(stdout);
	}
	free(ends);
	return EXIT_SUCCESS;
}
