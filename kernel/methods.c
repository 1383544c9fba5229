// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The driver's own uverbs methods. */
#include <linux/cred.h>

#include "softhfi.h"

#define UVERBS_MODULE_NAME shfi
#include <rdma/uverbs_named_ioctl.h>

static int UVERBS_HANDLER(SHFI_METHOD_CONTROL)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *ib = ib_uverbs_get_ucontext(attrs);
	struct shfi_call *call;
	int err;

	if (IS_ERR(ib))
		return (int)PTR_ERR(ib);
	call = uverbs_zalloc(attrs, sizeof(*call));
	if (IS_ERR(call))
		return (int)PTR_ERR(call);
	err = uverbs_copy_from(&call->request, attrs, SHFI_ATTR_IN);
	if (err)
		return err;
	call->pid = task_tgid_vnr(current);
	call->uid = from_kuid(&init_user_ns, current_euid());

	mutex_lock(&shfi_fabric_mutex);
	err = shfi_fabric_control(&to_shfi_ucontext(ib)->fabric, call);
	mutex_unlock(&shfi_fabric_mutex);
	return err ?: shfi_answer(to_shfi_ucontext(ib), call, attrs);
}

static int
UVERBS_HANDLER(SHFI_METHOD_CQ_EVENT)(struct uverbs_attr_bundle *attrs)
{
	struct ib_cq *cq = uverbs_attr_get_obj(attrs, SHFI_ATTR_HANDLE);
	struct ib_event event = { .device = cq->device, .element.cq = cq };
	struct shfi_event request;
	int err = uverbs_copy_from(&request, attrs, SHFI_ATTR_IN);

	if (err)
		return err;
	if (!shfi_fabric_is_cq_event(request.type))
		return -EINVAL;
	if (request.type == SHFI_EVENT_COMPLETION) {
		cq->comp_handler(cq, cq->cq_context);
	} else {
		event.event = request.type;
		cq->event_handler(&event, cq->cq_context);
	}
	return 0;
}

static int
UVERBS_HANDLER(SHFI_METHOD_QP_EVENT)(struct uverbs_attr_bundle *attrs)
{
	struct ib_qp *qp = uverbs_attr_get_obj(attrs, SHFI_ATTR_HANDLE);
	struct ib_event event = { .device = qp->device, .element.qp = qp };
	struct shfi_event request;
	int err = uverbs_copy_from(&request, attrs, SHFI_ATTR_IN);

	if (err)
		return err;
	if (!shfi_fabric_is_qp_event(request.type))
		return -EINVAL;
	event.event = request.type;
	qp->event_handler(&event, qp->qp_context);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(
	SHFI_METHOD_CONTROL,
	UVERBS_ATTR_PTR_IN(SHFI_ATTR_IN, UVERBS_ATTR_TYPE(struct shfi_control),
			   UA_MANDATORY),
	UVERBS_ATTR_PTR_OUT(SHFI_ATTR_OUT, UVERBS_ATTR_MIN_SIZE(0),
			    UA_OPTIONAL));

#define DECLARE_EVENT_METHOD(method, object)                                  \
	DECLARE_UVERBS_NAMED_METHOD(                                          \
		method,                                                       \
		UVERBS_ATTR_IDR(SHFI_ATTR_HANDLE, object, UVERBS_ACCESS_READ, \
				UA_MANDATORY),                                \
		UVERBS_ATTR_PTR_IN(SHFI_ATTR_IN,                              \
				   UVERBS_ATTR_TYPE(struct shfi_event),       \
				   UA_MANDATORY))

DECLARE_EVENT_METHOD(SHFI_METHOD_CQ_EVENT, UVERBS_OBJECT_CQ);
DECLARE_EVENT_METHOD(SHFI_METHOD_QP_EVENT, UVERBS_OBJECT_QP);

DECLARE_UVERBS_GLOBAL_METHODS(SHFI_OBJECT_DRIVER,
			      &UVERBS_METHOD(SHFI_METHOD_CONTROL),
			      &UVERBS_METHOD(SHFI_METHOD_CQ_EVENT),
			      &UVERBS_METHOD(SHFI_METHOD_QP_EVENT));

const struct uapi_definition shfi_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(SHFI_OBJECT_DRIVER),
	{},
};
