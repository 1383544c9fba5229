// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The driver's own uverbs methods. */
#include "queues.h"
#include "tid.h"

#define UVERBS_MODULE_NAME shfi
#include <rdma/uverbs_named_ioctl.h>

/*
 * Returns memory that lasts as long as the method, or an error pointer. The core gives the context
 * only until the device's removal begins, so it is asked once. It then stays until the method ends.
 */
static struct shfi_call *begin_call(struct uverbs_attr_bundle *attrs,
				    struct shfi_ucontext **caller)
{
	struct ib_ucontext *context = ib_uverbs_get_ucontext(attrs);
	struct shfi_call *call;

	if (IS_ERR(context))
		return ERR_CAST(context);
	*caller = to_shfi_ucontext(context);
	call = uverbs_zalloc(attrs, sizeof(*call));
	if (!IS_ERR(call)) {
		call->pid = task_tgid_vnr(current);
		call->uid = shfi_current_uid();
	}
	return call;
}

static int UVERBS_HANDLER(SHFI_METHOD_CONTROL)(struct uverbs_attr_bundle *attrs)
{
	struct shfi_ucontext *caller = NULL;
	struct shfi_call *call = begin_call(attrs, &caller);
	int err;

	if (IS_ERR(call))
		return (int)PTR_ERR(call);
	err = uverbs_copy_from(&call->request, attrs, SHFI_ATTR_IN);
	if (err)
		return err;
	call->may_administer = call->request.op == SHFI_CHANGE_PORT &&
			       capable(CAP_NET_ADMIN);
	if (call->request.op == SHFI_OPEN_ENDPOINT)
		call->watch = shfi_prepare_watch();
	if (IS_ERR(call->watch))
		return (int)PTR_ERR(call->watch);
	if (call->request.op == SHFI_OPEN_CM_TAP ||
	    call->request.op == SHFI_LOSE_CM_MESSAGES)
		err = shfi_cm_tap_open(call);
	else
		LOCKED(err = shfi_fabric_control(&caller->fabric, call));
	if (call->watch)
		shfi_unwatch_process(call->watch);
	if (call->may_administer)
		shfi_flush_port_events();
	return err ?: shfi_answer(caller, call, attrs);
}

static int
UVERBS_HANDLER(SHFI_METHOD_MAP_XRCD)(struct uverbs_attr_bundle *attrs)
{
	struct ib_xrcd *xrcd = uverbs_attr_get_obj(attrs, SHFI_ATTR_HANDLE);
	struct shfi_ucontext *caller = NULL;
	struct shfi_call *call = begin_call(attrs, &caller);
	int err;

	if (IS_ERR(call))
		return (int)PTR_ERR(call);
	LOCKED(err = shfi_fabric_map_xrcd(to_fabric_xrcd(xrcd), call));
	return err ?: shfi_answer(caller, call, attrs);
}

static int UVERBS_HANDLER(SHFI_METHOD_MR_KEY)(struct uverbs_attr_bundle *attrs)
{
	struct ib_mr *mr = uverbs_attr_get_obj(attrs, SHFI_ATTR_HANDLE);

	return uverbs_copy_to(attrs, SHFI_ATTR_OUT, &mr->lkey,
			      sizeof(mr->lkey));
}

static int
UVERBS_HANDLER(SHFI_METHOD_OPEN_TID)(struct uverbs_attr_bundle *attrs)
{
	struct ib_mr *mr = uverbs_attr_get_obj(attrs, SHFI_ATTR_HANDLE);
	struct shfi_open_tid request;
	u64 token;
	int err = uverbs_copy_from(&request, attrs, SHFI_ATTR_IN);

	if (!err)
		err = shfi_tid_open(container_of(mr, struct shfi_mr, ib),
				    &request, &token);
	return err   ?:
		       uverbs_copy_to(attrs, SHFI_ATTR_OUT, &token,
				      sizeof(token));
}

static int
UVERBS_HANDLER(SHFI_METHOD_CLOSE_TID)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *context = ib_uverbs_get_ucontext(attrs);
	u64 token;

	if (IS_ERR(context))
		return (int)PTR_ERR(context);
	return uverbs_copy_from(&token, attrs, SHFI_ATTR_IN) ?:
		       shfi_tid_close(to_shfi_ucontext(context), token);
}

static int read_event(struct uverbs_attr_bundle *attrs, u32 method,
		      struct shfi_event *request)
{
	int err = uverbs_copy_from(request, attrs, SHFI_ATTR_IN);

	if (err)
		return err;
	return shfi_fabric_may_raise(method, request->type) ? 0 : -EINVAL;
}

#define HANDLE_OF(object)                                             \
	UVERBS_ATTR_IDR(SHFI_ATTR_HANDLE, object, UVERBS_ACCESS_READ, \
			UA_MANDATORY)
#define INPUT(type) \
	UVERBS_ATTR_PTR_IN(SHFI_ATTR_IN, UVERBS_ATTR_TYPE(type), UA_MANDATORY)
#define OUTPUT \
	UVERBS_ATTR_PTR_OUT(SHFI_ATTR_OUT, UVERBS_ATTR_MIN_SIZE(0), UA_OPTIONAL)

#define DEFINE_EVENT_METHOD(method, object, raise)                           \
	static int UVERBS_HANDLER(method)(struct uverbs_attr_bundle * attrs) \
	{                                                                    \
		struct shfi_event request;                                   \
		int err = read_event(attrs, method, &request);               \
                                                                             \
		return err   ?:                                              \
			       raise(uverbs_attr_get_obj(attrs,              \
							 SHFI_ATTR_HANDLE),  \
				     &request);                              \
	}                                                                    \
	DECLARE_UVERBS_NAMED_METHOD(method, HANDLE_OF(object),               \
				    INPUT(struct shfi_event))

DEFINE_EVENT_METHOD(SHFI_METHOD_CQ_EVENT, UVERBS_OBJECT_CQ, shfi_raise_on_cq);
DEFINE_EVENT_METHOD(SHFI_METHOD_QP_EVENT, UVERBS_OBJECT_QP, shfi_raise_on_qp);
DEFINE_EVENT_METHOD(SHFI_METHOD_SRQ_EVENT, UVERBS_OBJECT_SRQ,
		    shfi_raise_on_srq);
DEFINE_EVENT_METHOD(SHFI_METHOD_XRCD_EVENT, UVERBS_OBJECT_XRCD,
		    shfi_raise_on_target);

DECLARE_UVERBS_NAMED_METHOD(SHFI_METHOD_CONTROL, INPUT(struct shfi_control),
			    OUTPUT);
DECLARE_UVERBS_NAMED_METHOD(SHFI_METHOD_MAP_XRCD, HANDLE_OF(UVERBS_OBJECT_XRCD),
			    OUTPUT);
DECLARE_UVERBS_NAMED_METHOD(SHFI_METHOD_MR_KEY, HANDLE_OF(UVERBS_OBJECT_MR),
			    OUTPUT);

DECLARE_UVERBS_NAMED_METHOD(SHFI_METHOD_OPEN_TID, HANDLE_OF(UVERBS_OBJECT_MR),
			    INPUT(struct shfi_open_tid), OUTPUT);
DECLARE_UVERBS_NAMED_METHOD(SHFI_METHOD_CLOSE_TID, INPUT(u64));

DECLARE_UVERBS_GLOBAL_METHODS(SHFI_OBJECT_DRIVER,
			      &UVERBS_METHOD(SHFI_METHOD_CONTROL),
			      &UVERBS_METHOD(SHFI_METHOD_CQ_EVENT),
			      &UVERBS_METHOD(SHFI_METHOD_QP_EVENT),
			      &UVERBS_METHOD(SHFI_METHOD_SRQ_EVENT),
			      &UVERBS_METHOD(SHFI_METHOD_XRCD_EVENT),
			      &UVERBS_METHOD(SHFI_METHOD_MAP_XRCD),
			      &UVERBS_METHOD(SHFI_METHOD_MR_KEY));
DECLARE_UVERBS_GLOBAL_METHODS(SHFI_OBJECT_TID,
			      &UVERBS_METHOD(SHFI_METHOD_OPEN_TID),
			      &UVERBS_METHOD(SHFI_METHOD_CLOSE_TID));

const struct uapi_definition shfi_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(SHFI_OBJECT_DRIVER),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(SHFI_OBJECT_TID),
	{},
};
