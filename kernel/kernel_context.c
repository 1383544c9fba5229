// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The context through which softhfi_kverbs makes the set-up calls of a provider. */
#include <linux/module.h>

#include "queues.h"

struct shfi_kernel_context {
	struct shfi_fabric_context fabric;
	struct shfi_call call; /* too large for the stack */
};

struct shfi_kernel_context *shfi_open_kernel_context(struct ib_device *device)
{
	struct shfi_kernel_context *context =
		kzalloc(sizeof(*context), GFP_KERNEL);
	struct shfi_get_context request = { .abi_version = SHFI_ABI_VERSION };
	int err;

	if (!context)
		return ERR_PTR(-ENOMEM);
	LOCKED(err = shfi_fabric_open_context(to_fabric_device(device),
					      &context->fabric, &request, 0));
	if (err) {
		kfree(context);
		return ERR_PTR(err);
	}
	context->fabric.is_kernel = true;
	return context;
}
EXPORT_SYMBOL_GPL(shfi_open_kernel_context);

void shfi_close_kernel_context(struct shfi_kernel_context *context)
{
	LOCKED(shfi_fabric_close_context(&context->fabric));
	kfree(context);
}
EXPORT_SYMBOL_GPL(shfi_close_kernel_context);

int shfi_kernel_control(struct shfi_kernel_context *context,
			const struct shfi_control *request, void *resp,
			size_t size, struct shfi_kernel_files *files)
{
	struct shfi_call *call = &context->call;
	int err;

	memset(call, 0, sizeof(*call));
	call->request = *request;
	LOCKED(err = shfi_fabric_control(&context->fabric, call));
	if (err)
		return err;
	if (request->op == SHFI_OPEN_ENDPOINT)
		call->resp.open_endpoint.subnet_address =
			(uintptr_t)context->fabric.fabric->subnet;
	if (size)
		memcpy(resp, &call->resp, min(size, sizeof(call->resp)));
	*files = (struct shfi_kernel_files){ to_file(call->memory),
					     to_file(call->doorbell) };
	return 0;
}
EXPORT_SYMBOL_GPL(shfi_kernel_control);

int shfi_number_kernel_qp(struct shfi_kernel_context *context, u32 endpoint,
			  struct ib_qp *ib)
{
	struct shfi_create_qp request = { .endpoint = endpoint };
	struct shfi_fabric_qp *qp = &to_shfi_qp(ib)->fabric;
	int err;

	LOCKED(err = shfi_fabric_add_qp(&context->fabric, &request, ib->qp_type,
					qp));
	ib->qp_num = qp->qpn;
	return err ?: (int)qp->slot;
}
EXPORT_SYMBOL_GPL(shfi_number_kernel_qp);

void shfi_unnumber_kernel_qp(struct ib_qp *ib)
{
	LOCKED(shfi_fabric_remove_qp(&to_shfi_qp(ib)->fabric));
}
EXPORT_SYMBOL_GPL(shfi_unnumber_kernel_qp);
