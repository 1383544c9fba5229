// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Loading and unloading softhfi_kverbs, which gives the kernel's own users of RDMA their QPs. */
#include "mr.h"
#include "qp.h"

static const struct shfi_kverbs_ops ops = {
	.owner = THIS_MODULE,
	.abi_version = SHFI_ABI_VERSION,

	.alloc_mr = shfi_kmr_alloc,
	.create_qp = shfi_kqp_create,
	.create_srq = shfi_ksrq_create,
	.dereg_mr = shfi_kmr_dereg,
	.destroy_qp = shfi_kqp_destroy,
	.destroy_srq = shfi_ksrq_destroy,
	.map_mr_sg = shfi_kmr_map_sg,
	.modify_qp = shfi_kqp_modify,
	.modify_srq = shfi_ksrq_modify,
	.post_recv = shfi_kqp_post_recv,
	.post_send = shfi_kqp_post_send,
	.post_srq_recv = shfi_ksrq_post_recv,
	.query_qp = shfi_kqp_query,
	.query_srq = shfi_ksrq_query,
};

static int __init shfi_kverbs_init(void)
{
	int err = shfi_keys_init();

	if (err)
		return err;
	err = shfi_register_kverbs(&ops);
	if (err)
		shfi_keys_exit();
	else
		shfi_faults_init();
	return err;
}

static void __exit shfi_kverbs_exit(void)
{
	shfi_unregister_kverbs();
	shfi_faults_exit();
	shfi_keys_exit();
}

module_init(shfi_kverbs_init);
module_exit(shfi_kverbs_exit);

MODULE_DESCRIPTION(
	"The data path of softhfi for the kernel's own users of RDMA");
MODULE_LICENSE("Dual BSD/GPL");
