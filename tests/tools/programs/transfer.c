// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Usage: transfer [overrun | crash | race]
 * A correct program, for debuggers and sanitizers to watch. It posts a receive, sleeps until the
 * message has come, and reads it. With an argument, it then commits that fault in commit_fault().
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "../../../bench/connection.h"

#define SIZE 65536

static void *write_byte(void *byte)
{
	*(volatile char *)byte = 1;
	return NULL;
}

static __attribute__((noinline)) void commit_fault(const char *fault,
						   char *buffer)
{
	pthread_t thread;

	if (!strcmp(fault, "race")) {
		pthread_create(&thread, NULL, write_byte, buffer);
		*(volatile char *)buffer = 2;
		pthread_join(thread, NULL);
	} else {
		*(volatile char *)(strcmp(fault, "crash") ?
					   buffer + SIZE :
					   buffer - (uintptr_t)buffer + 8) = 1;
	}
}

static void await_completion(struct ibv_cq *cq)
{
	struct ibv_cq *which;
	struct ibv_wc wc;
	void *context;

	for (;;) {
		CHECK(!ibv_req_notify_cq(cq, 0));
		if (ibv_poll_cq(cq, 1, &wc))
			break;
		CHECK(!ibv_get_cq_event(cq->channel, &which, &context));
		ibv_ack_cq_events(which, 1);
	}
	CHECK(wc.status == IBV_WC_SUCCESS);
}

int main(int argc, char **argv)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_context *context = pd->context;
	struct ibv_comp_channel *channel = ibv_create_comp_channel(context);
	struct ibv_cq *cq = ibv_create_cq(context, 4, NULL, channel, 0);
	char *sent = malloc(SIZE), *received = malloc(SIZE);
	struct ibv_mr *source = ibv_reg_mr(pd, sent, SIZE, 0),
		      *sink = ibv_reg_mr(pd, received, SIZE, ALL_ACCESS);
	struct ibv_qp *qp = create_qp(pd, cq, 1);

	move_to_rts(qp, qp->qp_num);
	for (uint32_t size = 1; size <= SIZE; size *= 4) {
		struct ibv_sge message = whole(source);

		memset(sent, (int)size + 1, message.length = size);
		/* The SEND finds no receive at first, and so the library's thread repeats it. */
		post_send(qp, message);
		post_receive(qp, whole(sink));
		await_completion(cq);
		await_completion(cq);
		CHECK(!memcmp(sent, received, size));
	}
	puts("transferred");
	fflush(stdout);
	if (argc > 1)
		commit_fault(argv[1], received);
	CHECK(!ibv_destroy_qp(qp) && !ibv_dereg_mr(source) &&
	      !ibv_dereg_mr(sink) && !ibv_destroy_cq(cq) &&
	      !ibv_destroy_comp_channel(channel) && !ibv_dealloc_pd(pd) &&
	      !ibv_close_device(context));
	free(sent);
	free(received);
	return EXIT_SUCCESS;
}
