// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Verbs that tune an adapter, or describe it, and change no result. */
#include "warm.h"

PAIR_TEST(a_moderated_cq_still_raises_its_events)
{
	struct ibv_modify_cq_attr attr = { .attr_mask = IBV_CQ_ATTR_MODERATE };
	struct ibv_device_attr_ex device;
	struct end end;

	open_connected(&end, pair);
	assert_int_equal(ibv_query_device_ex(end.context, NULL, &device), 0);
	attr.moderate =
		(struct ibv_moderate_cq){ device.cq_mod_caps.max_cq_count,
					  device.cq_mod_caps.max_cq_period };
	assert_int_not_equal(attr.moderate.cq_count, 0);
	assert_int_equal(ibv_modify_cq(end.cq, &attr), 0);
	attr.moderate.cq_period++;
	assert_int_equal(ibv_modify_cq(end.cq, &attr), EINVAL);
	wake_each_other(&end, 2);
	finish(&end);
}

#ifdef HAVE_RELEASE_65

PAIR_TEST(a_region_with_a_dma_handle_works_and_holds_it)
{
	struct ibv_dmah_init_attr hint = {
		.comp_mask = IBV_DMAH_INIT_ATTR_MASK_PH, .ph = 4
	};
	struct ibv_mr_init_attr attr = { .length = MIB,
					 .access = ALL_ACCESS,
					 .comp_mask = IBV_REG_MR_MASK_ADDR |
						      IBV_REG_MR_MASK_IOVA |
						      IBV_REG_MR_MASK_DMAH };
	struct ibv_mr *mr;
	struct end end;

	open_connected(&end, pair);
	expect_failure(ibv_alloc_dmah(end.context, &hint), EINVAL);
	hint.ph = 3;
	attr.dmah = ibv_alloc_dmah(end.context, &hint);
	attr.addr = end.buffer + MIB;
	mr = ibv_reg_mr_ex(end.pd, &attr);
	assert_non_null(mr);
	end.peer = (struct remote){ .rkey = mr->rkey };
	trade(pair, &end.peer, sizeof(end.peer));
	fill(end.buffer, MIB, pair->client);
	post(&end, IBV_WR_RDMA_WRITE, 0, MIB);
	succeed(&end);
	meet_end(&end);
	assert_true(holds(end.buffer + MIB, MIB, !pair->client));
	assert_int_equal(ibv_dealloc_dmah(attr.dmah), EBUSY);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(ibv_dealloc_dmah(attr.dmah), 0);
	finish(&end);
}

PAIR_TEST(a_port_has_the_speed_of_four_edr_lanes)
{
	struct ibv_context *context = open_device();
	uint64_t speed;

	assert_int_equal(ibv_query_port_speed(context, 1, &speed), 0);
	assert_int_equal(speed, 1000);
	assert_int_equal(ibv_query_port_speed(context, 257, &speed), EINVAL);
	ibv_close_device(context);
}

#endif
