// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* How libibverbs finds the provider, and the provider its devices. */
#include "verbs/verbs.h"

static const struct verbs_context_ops context_ops = {
	.alloc_pd = shfi_alloc_pd,
	.create_cq = shfi_create_cq,
	.create_qp = shfi_create_qp,
	.dealloc_pd = shfi_dealloc_pd,
	.dereg_mr = shfi_dereg_mr,
	.destroy_cq = shfi_destroy_cq,
	.destroy_qp = shfi_destroy_qp,
	.free_context = shfi_free_context,
	.modify_qp = shfi_modify_qp,
	.poll_cq = shfi_poll_cq,
	.post_recv = shfi_post_recv,
	.post_send = shfi_post_send,
	.query_device_ex = shfi_query_device,
	.query_port = shfi_query_port,
	.query_qp = shfi_query_qp,
	.reg_mr = shfi_reg_mr,
	.req_notify_cq = shfi_req_notify_cq,
};

static struct verbs_context *shfi_alloc_context(struct ibv_device *device,
						int cmd_fd, void *private_data)
{
	struct shfi_context *context;
	int err;

	context = verbs_init_and_alloc_context(device, cmd_fd, context, verbs,
					       SHFI_DRIVER_ID);
	if (!context)
		return NULL;
	err = shfi_context_init(context);
	if (err) {
		verbs_uninit_context(&context->verbs);
		free(context);
		return shfi_fail(err);
	}
	verbs_set_ops(&context->verbs, &context_ops);
	return &context->verbs;
}

static struct verbs_device *shfi_alloc_device(struct verbs_sysfs_dev *sysfs_dev)
{
	return calloc(1, sizeof(struct verbs_device));
}

static void shfi_uninit_device(struct verbs_device *device)
{
	free(device);
}

/* The driver id comes by netlink, which the embedded back end does not speak. */
static const struct verbs_match_ent match_table[] = {
	VERBS_DRIVER_ID(SHFI_DRIVER_ID),
	VERBS_MODALIAS_MATCH("platform:softhfi", NULL),
	{},
};

static const struct verbs_device_ops device_ops = {
	.name = "softhfi",
	.match_min_abi_version = SHFI_ABI_VERSION,
	.match_max_abi_version = SHFI_ABI_VERSION,
	.match_table = match_table,
	.alloc_device = shfi_alloc_device,
	.uninit_device = shfi_uninit_device,
	.alloc_context = shfi_alloc_context,
};
PROVIDER_DRIVER(softhfi, device_ops);
