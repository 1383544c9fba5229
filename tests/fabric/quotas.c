// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The code that both back ends share, at each of a user's limits and with no memory. */
#include "../../fabric/subnet/management.h"
#include "../verbs/pair.h"
#include "platform.h"

#define GREEDY 1000
#define OTHER 1001

static struct shfi_fabric fabric;
static struct shfi_fabric_device device;
static struct shfi_fabric_context contexts[SHFI_USER_CONTEXTS + 2];
static struct shfi_fabric_qp qps[SHFI_USER_QPS + 2];
static size_t context_count, qp_count;

static int open_fabric(void **state)
{
	shfi_fabric_init(&fabric, true);
	assert_int_equal(shfi_fabric_adopt_subnet(
				 &fabric,
				 shfi_subnet_create_single_switch("host")),
			 0);
	shfi_subnet_power_on(&fabric, true);
	shfi_device_init_infiniband(&device, &fabric, 0);
	shfi_device_add_ports(&device, 1);
	return 0;
}

static int close_fabric(void **state)
{
	while (qp_count)
		shfi_fabric_remove_qp(&qps[--qp_count]);
	while (context_count)
		shfi_fabric_close_context(&contexts[--context_count]);
	shfi_fabric_destroy(&fabric);
	assert_int_equal(allocations, 0);
	return 0;
}

/* These work on the newest context, and its newest endpoint. */

static __u32 endpoint;

static int add_context(__u32 uid)
{
	int err = shfi_fabric_open_context(
		&device, &contexts[context_count],
		&(struct shfi_get_context){ .abi_version = SHFI_ABI_VERSION },
		uid);

	context_count += !err;
	return err;
}

static int control(size_t context, struct shfi_control request)
{
	struct shfi_call call = { .uid = contexts[context].uid,
				  .request = request };
	int err = shfi_fabric_control(&contexts[context], &call);

	if (!err && request.op == SHFI_OPEN_ENDPOINT)
		endpoint = call.resp.open_endpoint.endpoint;
	shfi_file_put(call.memory);
	shfi_file_put(call.doorbell);
	return err;
}

static int add_endpoint(void)
{
	return control(context_count - 1,
		       (struct shfi_control){ .op = SHFI_OPEN_ENDPOINT });
}

static int add_qp(void)
{
	int err;

	qps[qp_count] = (struct shfi_fabric_qp){};
	err = shfi_fabric_add_qp(
		&contexts[context_count - 1],
		&(struct shfi_create_qp){ .endpoint = endpoint }, SHFI_QPT_UD,
		&qps[qp_count]);
	qp_count += !err;
	return err;
}

static int add_process(__u32 uid)
{
	return add_context(uid) ?: add_endpoint() ?: add_qp();
}

static int link_to(size_t qp)
{
	return control(context_count - 1,
		       (struct shfi_control){ .op = SHFI_CONNECT,
					      .endpoint = endpoint,
					      .dest_qpn = qps[qp].qpn });
}

static void expect_room_for_others(void)
{
	assert_int_equal(add_process(OTHER) ?: link_to(0), 0);
}

static void contexts_are_limited(void **state)
{
	assert_int_equal(add_process(GREEDY), 0);
	for (int i = 1; i < SHFI_USER_CONTEXTS; i++)
		assert_int_equal(add_context(GREEDY), 0);
	assert_int_equal(add_context(GREEDY), -EDQUOT);
	expect_room_for_others();
}

static void endpoints_are_limited(void **state)
{
	for (int i = 0; i < SHFI_USER_ENDPOINTS; i++)
		assert_int_equal(add_process(GREEDY), 0);
	assert_int_equal(add_process(GREEDY), -EDQUOT);
	expect_room_for_others();
}

static void qps_are_limited(void **state)
{
	for (int i = 0; i < SHFI_USER_QPS; i++)
		assert_int_equal(
			i % SHFI_MAX_QP ? add_qp() : add_process(GREEDY), 0);
	assert_int_equal(add_process(GREEDY), -EDQUOT);
	expect_room_for_others();
}

/* An endpoint keeps each block that it has needed. */
static void blocks_of_numbers_are_limited(void **state)
{
	int err;

	while (!(err = add_process(GREEDY))) {
		for (int i = 1; i < 4 * SHFI_QPN_BLOCK_SIZE && !err; i++)
			err = add_qp();
		while (qp_count > context_count)
			shfi_fabric_remove_qp(&qps[--qp_count]);
	}
	assert_int_equal(err, -EDQUOT);
	assert_int_equal(fabric.blocks.count, SHFI_USER_BLOCKS);
	expect_room_for_others();
}

static void other_objects_are_limited(void **state)
{
	for (int i = 0; i < SHFI_USER_OBJECTS; i++)
		assert_int_equal(
			(i % SHFI_MAX_CQ ? 0 : add_process(GREEDY)) ?:
				shfi_fabric_charge(&contexts[context_count - 1],
						   SHFI_RESOURCE_CQ),
			0);
	assert_int_equal(shfi_fabric_charge(contexts, SHFI_RESOURCE_PD),
			 -EDQUOT);
	assert_int_equal(shfi_fabric_open_xrcd(
				 &fabric, &(struct shfi_fabric_xrcd){}, GREEDY),
			 -EDQUOT);
	for (int i = 0; i < SHFI_USER_OBJECTS; i++)
		shfi_fabric_uncharge(&contexts[i / SHFI_MAX_CQ],
				     SHFI_RESOURCE_CQ);
}

static void links_are_limited(void **state)
{
	int links = 0, err = 0;

	while (!err) {
		assert_int_equal(add_process(GREEDY), 0);
		for (size_t peer = 0; peer < qp_count && !(err = link_to(peer));
		     peer++)
			links++;
	}
	assert_int_equal(err, -EDQUOT);
	assert_int_equal(links, SHFI_USER_LINKS);
	expect_room_for_others();
}

static void a_stranger_cannot_take_all_of_an_endpoints_links(void **state)
{
	assert_int_equal(add_process(OTHER), 0);
	for (int i = 0; i < SHFI_USER_LINKS_TO_STRANGER; i++)
		assert_int_equal(add_process(GREEDY) ?: link_to(0), 0);
	assert_int_equal(add_process(GREEDY) ?: link_to(0), -EDQUOT);
	expect_room_for_others();
}

static int use_everything(void)
{
	static const __u8 group[16] = { 0xff };
	struct shfi_fabric_xrcd xrcd = {};
	struct shfi_fabric_qp target = {};
	__u32 key;
	int err =
		add_process(OTHER)	    ?:
			add_process(GREEDY) ?:
			link_to(0)	    ?:
			link_to(1)	    ?:
			shfi_fabric_attach(qps, group, SHFI_FIRST_MULTICAST_LID) ?:
			shfi_fabric_alloc_key(contexts, SHFI_RESOURCE_MR, &key);

	if (err)
		return err;
	shfi_fabric_free_key(contexts, SHFI_RESOURCE_MR, key);
	err = shfi_fabric_open_xrcd(&fabric, &xrcd, GREEDY);
	if (err)
		return err;
	err = shfi_fabric_add_target(&xrcd, GREEDY, &target);
	if (!err)
		shfi_fabric_remove_target(&target);
	shfi_fabric_close_xrcd(&xrcd);
	return err;
}

static void each_allocation_may_fail(void **state)
{
	long granted = 0;
	bool has_run_short;
	int err;

	do {
		allocations_left = granted++;
		err = use_everything();
		has_run_short = allocations_left < 0;
		allocations_left = -1;
		assert_true(!err || err == -ENOMEM);
		close_fabric(state);
		open_fabric(state);
	} while (has_run_short);
	assert_true(!err && granted > 20);
}

#define TEST(name) \
	cmocka_unit_test_setup_teardown(name, open_fabric, close_fabric)

int main(void)
{
	static const struct CMUnitTest tests[] = {
		TEST(contexts_are_limited),
		TEST(endpoints_are_limited),
		TEST(qps_are_limited),
		TEST(blocks_of_numbers_are_limited),
		TEST(other_objects_are_limited),
		TEST(links_are_limited),
		TEST(a_stranger_cannot_take_all_of_an_endpoints_links),
		TEST(each_allocation_may_fail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
