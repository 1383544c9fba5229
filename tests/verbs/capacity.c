// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The advertised numbers of objects can be had, and no more. These take long. */
#include "end.h"

static void *make_pd(struct end *end)
{
	return ibv_alloc_pd(end->context);
}

static void *make_cq(struct end *end)
{
	return ibv_create_cq(end->context, 1, NULL, NULL, 0);
}

static void *make_mr(struct end *end)
{
	return ibv_reg_mr(end->pd, end->buffer, 1, 0);
}

static void *make_qp(struct end *end)
{
	end->init.cap = (struct ibv_qp_cap){ .max_send_wr = 1 };
	return ibv_create_qp(end->pd, &end->init);
}

static void *make_mw(struct end *end)
{
	return ibv_alloc_mw(end->pd, IBV_MW_TYPE_2);
}

static void *make_ah(struct end *end)
{
	return ibv_create_ah(end->pd, &end->attr.ah_attr);
}

static void *make_srq(struct end *end)
{
	return ibv_create_srq(end->pd,
			      &(struct ibv_srq_init_attr){ .attr.max_wr = 1 });
}

/* The end has one of each already. Returns the last that it made. */
static void *exhaust(struct end *end, void *(*make)(struct end *end), int limit)
{
	void *object = NULL;

	for (int i = 1; i < limit; i++) {
		object = make(end);
		assert_non_null(object);
	}
	expect_failure(make(end), ENOMEM);
	return object;
}

PAIR_TEST(every_advertised_count_is_real)
{
	struct ibv_device_attr device;
	struct end end;

	pair->terms->extra_seconds = 400;
	/* Commands are quickest with the service on the caller's core. */
	pin_to_cpu(0);
	open_connected(&end, pair);
	assert_int_equal(ibv_query_device(end.context, &device), 0);
	if (pair->client) {
		assert_int_equal(
			ibv_dealloc_pd(exhaust(&end, make_pd, device.max_pd)),
			0);
		assert_non_null(make_pd(&end));
		assert_int_equal(
			ibv_destroy_cq(exhaust(&end, make_cq, device.max_cq)),
			0);
		assert_non_null(make_cq(&end));
		assert_int_equal(
			ibv_dereg_mr(exhaust(&end, make_mr, device.max_mr)), 0);
		assert_non_null(make_mr(&end));
		assert_int_equal(
			ibv_destroy_qp(exhaust(&end, make_qp, device.max_qp)),
			0);
		assert_non_null(make_qp(&end));
		assert_true(make_mw(&end) && make_ah(&end) && make_srq(&end));
		assert_int_equal(
			ibv_dealloc_mw(exhaust(&end, make_mw, device.max_mw)),
			0);
		assert_int_equal(
			ibv_destroy_ah(exhaust(&end, make_ah, device.max_ah)),
			0);
		assert_int_equal(ibv_destroy_srq(exhaust(&end, make_srq,
							 device.max_srq)),
				 0);
		assert_true(make_mw(&end) && make_ah(&end) && make_srq(&end));
	}
	meet_end(&end);
	ping_pong(&end, 10, 100);
	meet_end(&end);
	_exit(EXIT_SUCCESS);
}
