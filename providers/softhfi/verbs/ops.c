// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The table of verbs. A verb that returns an errno also sets errno, as it does in providers that
 * make a system call, because programs print errno. Data-path verbs set it themselves.
 */
#include "verbs.h"

#define SETS_ERRNO(verb, parameters, ...)                        \
	static int verb parameters                               \
	{                                                        \
		return shfi_set_errno(shfi_##verb(__VA_ARGS__)); \
	}

#define SETS_ERRNO_1(verb, A) SETS_ERRNO(verb, (A a), a)
#define SETS_ERRNO_2(verb, A, B) SETS_ERRNO(verb, (A a, B b), a, b)
#define SETS_ERRNO_3(verb, A, B, C) SETS_ERRNO(verb, (A a, B b, C c), a, b, c)
#define SETS_ERRNO_4(verb, A, B, C, D) \
	SETS_ERRNO(verb, (A a, B b, C c, D d), a, b, c, d)
#define SETS_ERRNO_5(verb, A, B, C, D, E) \
	SETS_ERRNO(verb, (A a, B b, C c, D d, E e), a, b, c, d, e)
#define SETS_ERRNO_6(verb, A, B, C, D, E, F) \
	SETS_ERRNO(verb, (A a, B b, C c, D d, E e, F f), a, b, c, d, e, f)

SETS_ERRNO_5(advise_mr, struct ibv_pd *, enum ibv_advise_mr_advice, uint32_t,
	     struct ibv_sge *, uint32_t)
SETS_ERRNO_3(attach_mcast, struct ibv_qp *, const union ibv_gid *, uint16_t)
SETS_ERRNO_1(close_xrcd, struct ibv_xrcd *)
SETS_ERRNO_1(dealloc_dmah, struct ibv_dmah *)
SETS_ERRNO_1(dealloc_mw, struct ibv_mw *)
SETS_ERRNO_1(dealloc_pd, struct ibv_pd *)
SETS_ERRNO_1(dealloc_td, struct ibv_td *)
SETS_ERRNO_1(dereg_mr, struct verbs_mr *)
SETS_ERRNO_1(destroy_ah, struct ibv_ah *)
SETS_ERRNO_1(destroy_comp_cntr, struct ibv_comp_cntr *)
SETS_ERRNO_1(destroy_cq, struct ibv_cq *)
SETS_ERRNO_1(destroy_qp, struct ibv_qp *)
SETS_ERRNO_1(destroy_srq, struct ibv_srq *)
SETS_ERRNO_3(detach_mcast, struct ibv_qp *, const union ibv_gid *, uint16_t)
SETS_ERRNO_1(free_dm, struct ibv_dm *)
SETS_ERRNO_2(get_srq_num, struct ibv_srq *, uint32_t *)
SETS_ERRNO_2(modify_cq, struct ibv_cq *, struct ibv_modify_cq_attr *)
SETS_ERRNO_2(modify_qp_rate_limit, struct ibv_qp *,
	     struct ibv_qp_rate_limit_attr *)
SETS_ERRNO_3(modify_srq, struct ibv_srq *, struct ibv_srq_attr *, int)
SETS_ERRNO_3(qp_attach_comp_cntr, struct ibv_qp *, struct ibv_comp_cntr *,
	     struct ibv_qp_attach_comp_cntr_attr *)
SETS_ERRNO_3(query_comp_cntr_caps, struct ibv_context *,
	     struct ibv_comp_cntr_caps *, size_t)
SETS_ERRNO_4(query_device, struct ibv_context *,
	     const struct ibv_query_device_ex_input *,
	     struct ibv_device_attr_ex *, size_t)
SETS_ERRNO_3(query_port, struct ibv_context *, uint8_t, struct ibv_port_attr *)
SETS_ERRNO_3(query_port_speed, struct ibv_context *, uint32_t, uint64_t *)
SETS_ERRNO_4(query_qp, struct ibv_qp *, struct ibv_qp_attr *, int,
	     struct ibv_qp_init_attr *)
SETS_ERRNO_2(query_rt_values, struct ibv_context *, struct ibv_values_ex *)
SETS_ERRNO_2(query_srq, struct ibv_srq *, struct ibv_srq_attr *)
SETS_ERRNO_6(rereg_mr, struct verbs_mr *, int, struct ibv_pd *, void *, size_t,
	     int)
SETS_ERRNO_2(resize_cq, struct ibv_cq *, int)

/* Not within shfi_modify_qp(), which destroying a QP calls too. */
static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	return shfi_set_errno(
		shfi_injected_error(qp->context, SHFI_CALL_MODIFY_QP) ?:
			shfi_modify_qp(qp, attr, mask));
}

void shfi_free_context(struct ibv_context *ibv)
{
	struct shfi_context *context = to_shfi_context(ibv);

	if (context->session)
		shfi_session_leave(context->session);
	verbs_uninit_context(&context->verbs);
	free(context);
}

const struct verbs_context_ops shfi_context_ops = {
	.advise_mr = advise_mr,
	.alloc_dm = shfi_alloc_dm,
	.alloc_dmah = shfi_alloc_dmah,
	.alloc_mw = shfi_alloc_mw,
	.alloc_null_mr = shfi_alloc_null_mr,
	.alloc_parent_domain = shfi_alloc_parent_domain,
	.alloc_pd = shfi_alloc_pd,
	.alloc_td = shfi_alloc_td,
	.attach_mcast = attach_mcast,
	.bind_mw = shfi_bind_mw,
	.close_xrcd = close_xrcd,
	.create_ah = shfi_create_ah,
	.create_comp_cntr = shfi_create_comp_cntr,
	.create_cq = shfi_create_cq,
	.create_cq_ex = shfi_create_cq_ex,
	.create_qp = shfi_create_qp,
	.create_qp_ex = shfi_create_qp_ex,
	.create_srq = shfi_create_srq,
	.create_srq_ex = shfi_create_srq_ex,
	.dealloc_dmah = dealloc_dmah,
	.dealloc_mw = dealloc_mw,
	.dealloc_pd = dealloc_pd,
	.dealloc_td = dealloc_td,
	.dereg_mr = dereg_mr,
	.destroy_ah = destroy_ah,
	.destroy_comp_cntr = destroy_comp_cntr,
	.destroy_cq = destroy_cq,
	.destroy_qp = destroy_qp,
	.destroy_srq = destroy_srq,
	.detach_mcast = detach_mcast,
	.dm_export_dmabuf_fd = shfi_dm_export_dmabuf_fd,
	.free_context = shfi_free_context,
	.free_dm = free_dm,
	.get_srq_num = get_srq_num,
	.import_dm = shfi_import_dm,
	.import_mr = shfi_import_mr,
	.import_pd = shfi_import_pd,
	.inc_comp_cntr = shfi_inc_comp_cntr,
	.inc_err_comp_cntr = shfi_inc_err_comp_cntr,
	.modify_cq = modify_cq,
	.modify_qp = modify_qp,
	.modify_qp_rate_limit = modify_qp_rate_limit,
	.modify_srq = modify_srq,
	.open_qp = shfi_open_qp,
	.open_xrcd = shfi_open_xrcd,
	.poll_cq = shfi_poll_cq,
	.post_recv = shfi_post_recv,
	.post_send = shfi_post_send,
	.post_srq_recv = shfi_post_srq_recv,
	.qp_attach_comp_cntr = qp_attach_comp_cntr,
	.query_comp_cntr_caps = query_comp_cntr_caps,
	.query_device_ex = query_device,
	.query_port = query_port,
	.query_port_speed = query_port_speed,
	.query_qp = query_qp,
	.query_rt_values = query_rt_values,
	.query_srq = query_srq,
	.read_comp_cntr = shfi_read_comp_cntr,
	.read_err_comp_cntr = shfi_read_err_comp_cntr,
	.reg_dm_mr = shfi_reg_dm_mr,
	.reg_dmabuf_mr = shfi_reg_dmabuf_mr,
	.reg_mr = shfi_reg_mr,
	.reg_mr_ex = shfi_reg_mr_ex,
	.req_notify_cq = shfi_req_notify_cq,
	.rereg_mr = rereg_mr,
	.resize_cq = resize_cq,
	.set_comp_cntr = shfi_set_comp_cntr,
	.set_err_comp_cntr = shfi_set_err_comp_cntr,
	.unimport_dm = shfi_unimport_dm,
	.unimport_mr = shfi_unimport_mr,
	.unimport_pd = shfi_unimport_pd,
};
