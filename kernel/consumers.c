// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The verbs of the kernel's own consumers. QP0 and QP1 are served here, and all others by softhfi_kverbs. */
#include <linux/module.h>

#include "queues.h"

/* Guards both, and each QP's @is_ending. The operations stay for as long as any object that they have made. */
static DEFINE_MUTEX(kverbs_mutex);
static const struct shfi_kverbs_ops *kverbs;
static bool has_refused_ipoib;

int shfi_register_kverbs(const struct shfi_kverbs_ops *ops)
{
	if (ops->abi_version != SHFI_ABI_VERSION) {
		pr_err("softhfi: softhfi_kverbs is of another version; install the two together\n");
		return -EPROTO;
	}
	mutex_lock(&kverbs_mutex);
	kverbs = ops;
	if (has_refused_ipoib)
		pr_notice(
			"softhfi: for IPoIB, ib_ipoib has to be loaded after softhfi_kverbs\n");
	has_refused_ipoib = false;
	mutex_unlock(&kverbs_mutex);
	return 0;
}
EXPORT_SYMBOL_GPL(shfi_register_kverbs);

void shfi_unregister_kverbs(void)
{
	mutex_lock(&kverbs_mutex);
	kverbs = NULL;
	mutex_unlock(&kverbs_mutex);
}
EXPORT_SYMBOL_GPL(shfi_unregister_kverbs);

/* Takes a reference to softhfi_kverbs, for a new object. */
static int get_kverbs(struct ib_device *device)
{
	static SHFI_DEFINE_QUIET_LIMIT(limit);
	bool is_loaded;

	mutex_lock(&kverbs_mutex);
	is_loaded = kverbs && try_module_get(kverbs->owner);
	mutex_unlock(&kverbs_mutex);
	if (!is_loaded && __ratelimit(&limit))
		ibdev_notice(
			device,
			"the kernel's own users of RDMA need the module softhfi_kverbs\n");
	return is_loaded ? 0 : -EOPNOTSUPP;
}

/* Keeps that reference if @object has been made. */
static int note_outcome(const void *object)
{
	if (IS_ERR(object))
		module_put(kverbs->owner);
	return PTR_ERR_OR_ZERO(object);
}

/* QPs */

int shfi_create_kernel_qp(struct ib_qp *ib, struct ib_qp_init_attr *attr)
{
	int err = get_kverbs(ib->device);

	if (err)
		return err;
	to_shfi_qp(ib)->kernel = kverbs->create_qp(ib, attr);
	return note_outcome(to_shfi_qp(ib)->kernel);
}

void shfi_destroy_kernel_qp(struct ib_qp *ib)
{
	mutex_lock(&kverbs_mutex);
	to_shfi_qp(ib)->is_ending = true;
	mutex_unlock(&kverbs_mutex);
	kverbs->destroy_qp(to_shfi_qp(ib)->kernel);
	module_put(kverbs->owner);
}

/* Before Linux had rdma_restrack_begin_del(), "rdma resource" could ask about a QP that is being destroyed. */
int shfi_query_kernel_qp(struct ib_qp *ib, struct ib_qp_attr *attr,
			 struct ib_qp_init_attr *init_attr)
{
	struct shfi_qp *qp = to_shfi_qp(ib);

	*attr = (struct ib_qp_attr){ .qp_state = IB_QPS_RESET };
	*init_attr = (struct ib_qp_init_attr){};
	mutex_lock(&kverbs_mutex);
	if (!qp->is_ending)
		kverbs->query_qp(qp->kernel, attr, init_attr);
	mutex_unlock(&kverbs_mutex);
	return 0;
}

/* QP0 and QP1 work in any state. The state of a user's QP is kept by the provider. */
static int shfi_modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask,
			  struct ib_udata *udata)
{
	if (to_shfi_qp(ib)->kernel)
		return kverbs->modify_qp(to_shfi_qp(ib)->kernel, attr, mask);
	return shfi_is_mad_qp(ib->qp_type) ? 0 : -EOPNOTSUPP;
}

static int shfi_post_send(struct ib_qp *ib, const struct ib_send_wr *wr,
			  const struct ib_send_wr **bad_wr)
{
	if (to_shfi_qp(ib)->kernel)
		return kverbs->post_send(to_shfi_qp(ib)->kernel, wr, bad_wr);
	if (!shfi_is_mad_qp(ib->qp_type)) {
		*bad_wr = wr;
		return -EOPNOTSUPP;
	}
	shfi_mad_qp_post_send(ib, wr);
	return 0;
}

static int shfi_post_recv(struct ib_qp *ib, const struct ib_recv_wr *wr,
			  const struct ib_recv_wr **bad_wr)
{
	if (to_shfi_qp(ib)->kernel)
		return kverbs->post_recv(to_shfi_qp(ib)->kernel, wr, bad_wr);
	if (shfi_is_mad_qp(ib->qp_type))
		return shfi_mad_qp_post_recv(ib, wr, bad_wr);
	*bad_wr = wr;
	return -EINVAL;
}

/* SRQs. A user's has its queue in the provider. */

struct shfi_ksrq *shfi_ksrq_of(struct ib_srq *ib)
{
	return to_shfi_srq(ib)->kernel;
}
EXPORT_SYMBOL_GPL(shfi_ksrq_of);

int shfi_create_kernel_srq(struct ib_srq *ib, struct ib_srq_init_attr *attr)
{
	int err = attr->srq_type == IB_SRQT_BASIC ? get_kverbs(ib->device) :
						    -EOPNOTSUPP;

	if (err)
		return err;
	to_shfi_srq(ib)->kernel = kverbs->create_srq(ib, &attr->attr);
	return note_outcome(shfi_ksrq_of(ib));
}

void shfi_destroy_kernel_srq(struct ib_srq *ib)
{
	kverbs->destroy_srq(shfi_ksrq_of(ib));
	module_put(kverbs->owner);
}

static int shfi_modify_srq(struct ib_srq *ib, struct ib_srq_attr *attr,
			   enum ib_srq_attr_mask mask, struct ib_udata *udata)
{
	return shfi_ksrq_of(ib) ?
		       kverbs->modify_srq(shfi_ksrq_of(ib), attr, mask) :
		       -EOPNOTSUPP;
}

static int shfi_query_srq(struct ib_srq *ib, struct ib_srq_attr *attr)
{
	if (!shfi_ksrq_of(ib))
		return -EOPNOTSUPP;
	kverbs->query_srq(shfi_ksrq_of(ib), attr);
	return 0;
}

static int shfi_post_srq_recv(struct ib_srq *ib, const struct ib_recv_wr *wr,
			      const struct ib_recv_wr **bad_wr)
{
	if (shfi_ksrq_of(ib))
		return kverbs->post_srq_recv(shfi_ksrq_of(ib), wr, bad_wr);
	*bad_wr = wr;
	return -EOPNOTSUPP;
}

/* Regions for fast registration */

static struct ib_mr *shfi_alloc_mr(struct ib_pd *pd, enum ib_mr_type type,
				   u32 max_num_sg)
{
	int err = type == IB_MR_TYPE_MEM_REG ? get_kverbs(pd->device) :
					       -EOPNOTSUPP;
	struct ib_mr *mr;

	if (err)
		return ERR_PTR(err);
	mr = kverbs->alloc_mr(pd, max_num_sg);
	note_outcome(mr);
	return mr;
}

static int shfi_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg,
			  int sg_nents, unsigned int *sg_offset)
{
	return kverbs->map_mr_sg(mr, sg, sg_nents, sg_offset);
}

void shfi_dereg_kernel_mr(struct ib_mr *mr)
{
	kverbs->dereg_mr(mr);
	module_put(kverbs->owner);
}

/* Address handles, and the rest */

static int shfi_create_ah(struct ib_ah *ib, struct rdma_ah_init_attr *init_attr,
			  struct ib_udata *udata)
{
	struct shfi_ah *ah = container_of(ib, struct shfi_ah, ib);

	ah->attr = *init_attr->ah_attr;
	/*
	 * The core holds the reference to the source GID, so this copy must not keep the pointer.
	 */
	ah->attr.grh.sgid_attr = NULL;
	return 0;
}

static int shfi_query_ah(struct ib_ah *ib, struct rdma_ah_attr *attr)
{
	*attr = container_of(ib, struct shfi_ah, ib)->attr;
	return 0;
}

static int shfi_destroy_ah(struct ib_ah *ib, u32 flags)
{
	return 0;
}

/* The core requires this verb to exist. It fails, because no peer may reach all of memory. */
static struct ib_mr *shfi_get_dma_mr(struct ib_pd *pd, int access)
{
	return ERR_PTR(-EOPNOTSUPP);
}

/* After EOPNOTSUPP, IPoIB makes an interface of its own. Any other error makes it give up at once. */
static int shfi_admit_ipoib(struct ib_device *device, u32 port,
			    enum rdma_netdev_t type,
			    struct rdma_netdev_alloc_params *params)
{
	int err;

	mutex_lock(&kverbs_mutex);
	err = kverbs ? -EOPNOTSUPP : -ENODEV;
	has_refused_ipoib |= !kverbs;
	mutex_unlock(&kverbs_mutex);
	return err;
}

const struct ib_device_ops shfi_consumer_ops = {
	.alloc_mr = shfi_alloc_mr,
	.create_ah = shfi_create_ah,
	.destroy_ah = shfi_destroy_ah,
	.get_dma_mr = shfi_get_dma_mr,
	.map_mr_sg = shfi_map_mr_sg,
	.modify_qp = shfi_modify_qp,
	.modify_srq = shfi_modify_srq,
	.post_recv = shfi_post_recv,
	.post_send = shfi_post_send,
	.post_srq_recv = shfi_post_srq_recv,
	.query_ah = shfi_query_ah,
	.query_srq = shfi_query_srq,
	.rdma_netdev_get_params = shfi_admit_ipoib,

	INIT_RDMA_OBJ_SIZE(ib_ah, shfi_ah, ib),
};
