// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The driver's own commands. */
#include "udp.h"

static int control_endpoint(struct shfi_fabric_endpoint *endpoint,
			    struct shfi_call *call)
{
	if (!endpoint)
		return -EINVAL;
	switch (call->request.op) {
	case SHFI_CLOSE_ENDPOINT:
		shfi_fabric_close_endpoint(endpoint);
		return 0;
	case SHFI_CONNECT:
		return shfi_fabric_connect(endpoint, call);
	case SHFI_ACCEPT_LINK:
		return shfi_fabric_accept_link(endpoint, call);
	case SHFI_DROP_LINK:
		return shfi_fabric_drop_link(endpoint, call);
	case SHFI_CHECK_SOURCE:
		return shfi_fabric_check_source(endpoint, call);
	case SHFI_OPEN_RX_SOCKET:
	case SHFI_OPEN_TX_SOCKET:
	case SHFI_OPEN_GROUP:
		return shfi_udp_lend(endpoint, call);
	case SHFI_LIST_MEMBERS:
		return shfi_fabric_list_members(endpoint->context->fabric,
						call);
	default:
		return -EOPNOTSUPP;
	}
}

int shfi_fabric_control(struct shfi_fabric_context *context,
			struct shfi_call *call)
{
	switch (call->request.op) {
	case SHFI_QUERY_CONTEXT:
		call->resp.context.identity = context->identity;
		call->resp.context.pins_regions = !context->fabric->embedded;
		call->resp_size = sizeof(call->resp.context);
		return 0;
	case SHFI_OPEN_ENDPOINT:
		return shfi_fabric_open_endpoint(context, call);
	case SHFI_FIND_PATH:
		return shfi_device_find_path(context->device, call);
	case SHFI_CHANGE_PORT:
		return shfi_device_change_port(context->device, call);
	case SHFI_REPORT_PORT:
		return shfi_fabric_report_port(context->device, call);
	case SHFI_WANT_DEPTHS:
		return shfi_fabric_want_depths(context->fabric, call);
	case SHFI_REPORT_DEVICE:
		return shfi_fabric_report_device(context->device, call);
	case SHFI_REPORT_ENDPOINT:
		return shfi_fabric_report_endpoint(context->device, call);
	case SHFI_REPORT_QPS:
		return shfi_fabric_report_qps(context->fabric, call);
	case SHFI_OPEN_CM_TAP:
	case SHFI_LOSE_CM_MESSAGES:
		return -EOPNOTSUPP;
	default:
		return control_endpoint(
			shfi_fabric_endpoint(context, call->request.endpoint),
			call);
	}
}
