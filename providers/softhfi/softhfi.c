// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* How libibverbs finds the provider, and the provider its devices. */
#include "verbs/verbs.h"

static void shfi_free_context(struct ibv_context *ibv)
{
	struct shfi_context *context = to_shfi_context(ibv);

	if (context->session)
		shfi_session_leave(context->session);
	verbs_uninit_context(&context->verbs);
	free(context);
}

static const struct verbs_context_ops context_ops = {
	.advise_mr = shfi_advise_mr,
	.alloc_dm = shfi_alloc_dm,
	.alloc_mw = shfi_alloc_mw,
	.alloc_null_mr = shfi_alloc_null_mr,
	.alloc_parent_domain = shfi_alloc_parent_domain,
	.alloc_pd = shfi_alloc_pd,
	.alloc_td = shfi_alloc_td,
	.attach_mcast = shfi_attach_mcast,
	.bind_mw = shfi_bind_mw,
	.close_xrcd = shfi_close_xrcd,
	.create_ah = shfi_create_ah,
	.create_cq = shfi_create_cq,
	.create_cq_ex = shfi_create_cq_ex,
	.create_qp = shfi_create_qp,
	.create_qp_ex = shfi_create_qp_ex,
	.create_srq = shfi_create_srq,
	.create_srq_ex = shfi_create_srq_ex,
	.dealloc_mw = shfi_dealloc_mw,
	.dealloc_pd = shfi_dealloc_pd,
	.dealloc_td = shfi_dealloc_td,
	.dereg_mr = shfi_dereg_mr,
	.destroy_ah = shfi_destroy_ah,
	.destroy_cq = shfi_destroy_cq,
	.destroy_qp = shfi_destroy_qp,
	.destroy_srq = shfi_destroy_srq,
	.detach_mcast = shfi_detach_mcast,
	.free_context = shfi_free_context,
	.free_dm = shfi_free_dm,
	.get_srq_num = shfi_get_srq_num,
	.import_dm = shfi_import_dm,
	.import_mr = shfi_import_mr,
	.import_pd = shfi_import_pd,
	.modify_qp = shfi_modify_qp,
	.modify_qp_rate_limit = shfi_modify_qp_rate_limit,
	.modify_srq = shfi_modify_srq,
	.open_qp = shfi_open_qp,
	.open_xrcd = shfi_open_xrcd,
	.poll_cq = shfi_poll_cq,
	.post_recv = shfi_post_recv,
	.post_send = shfi_post_send,
	.post_srq_recv = shfi_post_srq_recv,
	.query_device_ex = shfi_query_device,
	.query_port = shfi_query_port,
	.query_qp = shfi_query_qp,
	.query_rt_values = shfi_query_rt_values,
	.query_srq = shfi_query_srq,
	.reg_dm_mr = shfi_reg_dm_mr,
	.reg_mr = shfi_reg_mr,
	.req_notify_cq = shfi_req_notify_cq,
	.rereg_mr = shfi_rereg_mr,
	.resize_cq = shfi_resize_cq,
	.unimport_dm = shfi_unimport_dm,
	.unimport_mr = shfi_unimport_mr,
	.unimport_pd = shfi_unimport_pd,
};

static int create_session(struct shfi_context *context)
{
	struct ibv_context *ibv = &context->verbs.context;
	int err = shfi_get_context(ibv->cmd_fd);

	if (err)
		return err;
	shfi_tap_management(ibv->cmd_fd);
	context->session = shfi_session_create(ibv->cmd_fd);
	return context->session ? shfi_read_ports(ibv, context->session) :
				  errno;
}

static int join_session(struct shfi_context *context)
{
	context->session = shfi_session_join(context->verbs.context.cmd_fd);
	return context->session ? 0 : errno;
}

static struct verbs_context *
open_context(struct ibv_device *device, int cmd_fd,
	     int (*find_session)(struct shfi_context *context))
{
	struct shfi_context *context;
	int err;

	shfi_init_process();
	if (!shfi_faults_are_sound() || !shfi_tap_is_sound()) {
		/* It is ours from the start, and otherwise the context's. */
		close(cmd_fd);
		return shfi_fail(EINVAL);
	}
	context = verbs_init_and_alloc_context(device, cmd_fd, context, verbs,
					       SHFI_DRIVER_ID);
	if (!context)
		return NULL;
	verbs_set_ops(&context->verbs, &context_ops);
	context->verbs.context.num_comp_vectors = SHFI_COMP_VECTORS;
	err = find_session(context);
	if (err) {
		shfi_free_context(&context->verbs.context);
		return shfi_fail(err);
	}
	return &context->verbs;
}

static struct verbs_context *shfi_alloc_context(struct ibv_device *device,
						int cmd_fd, void *private_data)
{
	return open_context(device, cmd_fd, create_session);
}

static struct verbs_context *shfi_import_context(struct ibv_device *device,
						 int cmd_fd)
{
	return open_context(device, cmd_fd, join_session);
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
	.import_context = shfi_import_context,
};
PROVIDER_DRIVER(softhfi, device_ops);
