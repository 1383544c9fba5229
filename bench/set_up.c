// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Usage: set_up socket | mr | cq | qp
 * Makes and destroys one such object again and again, and prints the microseconds for each round.
 */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "connection.h"

#define ROUNDS 50000
#define DEPTH 16

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static char buffer[4096];

static void socket_round(void)
{
	CHECK(!close(socket(AF_INET, SOCK_STREAM, 0)));
}

static void mr_round(void)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, sizeof(buffer), ALL_ACCESS);

	CHECK(mr && !ibv_dereg_mr(mr));
}

static void cq_round(void)
{
	struct ibv_cq *other = ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0);

	CHECK(other && !ibv_destroy_cq(other));
}

static void qp_round(void)
{
	CHECK(!ibv_destroy_qp(create_qp(pd, cq, DEPTH)));
}

int main(int argc, char **argv)
{
	const char *kind = argc == 2 ? argv[1] : "";
	void (*round)(void) = !strcmp(kind, "socket") ? socket_round :
			      !strcmp(kind, "mr")     ? mr_round :
			      !strcmp(kind, "cq")     ? cq_round :
			      !strcmp(kind, "qp")     ? qp_round :
							NULL;
	struct ibv_qp *qp;
	double start;

	if (!round)
		errx(EXIT_FAILURE, "say socket, mr, cq or qp");
	/* As in a program that is at work, there is a connected QP already. */
	if (round != socket_round) {
		pd = open_pd();
		CHECK(cq = ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0));
		qp = create_qp(pd, cq, DEPTH);
		move_to_rts(qp, qp->qp_num);
	}
	start = seconds();
	for (int i = 0; i < ROUNDS; i++)
		round();
	printf("%.3f\n", (seconds() - start) / ROUNDS * 1e6);
	return EXIT_SUCCESS;
}
