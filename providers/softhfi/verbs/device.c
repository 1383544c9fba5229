// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The attributes of the device and its port. */
#include <stdio.h>

#include "verbs.h"

#define ODP_MESSAGES \
	(IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV)
#define ODP_ALL                                                        \
	(ODP_MESSAGES | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ | \
	 IBV_ODP_SUPPORT_ATOMIC | IBV_ODP_SUPPORT_FLUSH |              \
	 IBV_ODP_SUPPORT_ATOMIC_WRITE)

/* The capabilities that the provider implements without the back end. */
static const struct ibv_device_attr_ex own_attr = {
	.odp_caps = {
		.general_caps = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
		.per_transport_caps = {
			.rc_odp_caps = ODP_ALL,
			.uc_odp_caps = ODP_MESSAGES | IBV_ODP_SUPPORT_WRITE,
			.ud_odp_caps = ODP_MESSAGES,
		},
	},
	.xrc_odp_caps = ODP_ALL & ~IBV_ODP_SUPPORT_RECV,
	.completion_timestamp_mask = UINT64_MAX,
	.hca_core_clock = SHFI_SECOND / 1000, /* in kHz */
	.cq_mod_caps = { SHFI_MAX_CQ_COUNT, SHFI_MAX_CQ_PERIOD },
	.max_dm_size = SHFI_MAX_DM_SIZE,
	.packet_pacing_caps = {
		.qp_rate_limit_min = 1,
		.qp_rate_limit_max = SHFI_PORT_KBPS,
		.supported_qpts = 1 << IBV_QPT_RC | 1 << IBV_QPT_UC | 1 << IBV_QPT_UD | 1 << IBV_QPT_XRC_SEND,
	},
};

static void copy_device_attr(struct ibv_device_attr *attr,
			     const struct ib_uverbs_query_device_resp *resp)
{
	*attr = (struct ibv_device_attr){
		.node_guid = resp->node_guid,
		.sys_image_guid = resp->sys_image_guid,
		.max_mr_size = resp->max_mr_size,
		.page_size_cap = resp->page_size_cap,
		.vendor_id = resp->vendor_id,
		.vendor_part_id = resp->vendor_part_id,
		.hw_ver = resp->hw_ver,
		.max_qp = resp->max_qp,
		.max_qp_wr = resp->max_qp_wr,
		.device_cap_flags = resp->device_cap_flags,
		.max_sge = resp->max_sge,
		.max_sge_rd = resp->max_sge_rd,
		.max_cq = resp->max_cq,
		.max_cqe = resp->max_cqe,
		.max_mr = resp->max_mr,
		.max_pd = resp->max_pd,
		.max_qp_rd_atom = resp->max_qp_rd_atom,
		.max_res_rd_atom = resp->max_res_rd_atom,
		.max_qp_init_rd_atom = resp->max_qp_init_rd_atom,
		.atomic_cap = resp->atomic_cap,
		.max_mw = resp->max_mw,
		.max_mcast_grp = resp->max_mcast_grp,
		.max_mcast_qp_attach = resp->max_mcast_qp_attach,
		.max_total_mcast_qp_attach = resp->max_total_mcast_qp_attach,
		.max_ah = resp->max_ah,
		.max_srq = resp->max_srq,
		.max_srq_wr = resp->max_srq_wr,
		.max_srq_sge = resp->max_srq_sge,
		.max_pkeys = resp->max_pkeys,
		.local_ca_ack_delay = resp->local_ca_ack_delay,
		.phys_port_cnt = resp->phys_port_cnt,
	};
	snprintf(attr->fw_ver, sizeof(attr->fw_ver), "%u.%u.%u",
		 (uint16_t)(resp->fw_ver >> 32), (uint16_t)(resp->fw_ver >> 16),
		 (uint16_t)resp->fw_ver);
}

int shfi_query_device(struct ibv_context *context,
		      const struct ibv_query_device_ex_input *input,
		      struct ibv_device_attr_ex *attr, size_t attr_size)
{
	struct ib_uverbs_query_device request = {};
	struct ib_uverbs_query_device_resp resp;
	struct ibv_device_attr_ex full = own_attr;
	int err;

	if (input && input->comp_mask)
		return shfi_refuse(EINVAL,
				   "query_device: unknown comp_mask %#x",
				   input->comp_mask);
	err = SHFI_EXECUTE(context->cmd_fd, QUERY_DEVICE, request, resp);
	if (err)
		return err;
	copy_device_attr(&full.orig_attr, &resp);
	full.device_cap_flags_ex = resp.device_cap_flags | SHFI_DEVICE_FLUSH |
				   SHFI_DEVICE_ATOMIC_WRITE;
	/* phys_port_cnt_ex */
	VERBS_SET_FIELD_AFTER(&full, xrc_odp_caps, resp.phys_port_cnt);
	shfi_narrow_device_attr(&full);

	/* The caller's structure may be of an older or a newer release. */
	memset(attr, 0, attr_size);
	memcpy(attr, &full, MIN(attr_size, sizeof(full)));
	return 0;
}

int shfi_query_port(struct ibv_context *context, uint8_t port,
		    struct ibv_port_attr *attr)
{
	struct ib_uverbs_query_port request = { .port_num = port };
	struct ib_uverbs_query_port_resp resp;
	int err = SHFI_EXECUTE(context->cmd_fd, QUERY_PORT, request, resp);

	if (err)
		return shfi_refuse(err, "query_port: port %u: %s", port,
				   strerror(err));
	/* Field by field: the structure's size differs between releases. */
	attr->state = resp.state;
	attr->max_mtu = shfi_narrow_mtu(resp.max_mtu);
	attr->active_mtu = shfi_narrow_mtu(resp.active_mtu);
	attr->gid_tbl_len = resp.gid_tbl_len;
	attr->port_cap_flags = resp.port_cap_flags;
	attr->max_msg_sz = resp.max_msg_sz;
	attr->pkey_tbl_len = resp.pkey_tbl_len;
	attr->bad_pkey_cntr = resp.bad_pkey_cntr;
	attr->qkey_viol_cntr = resp.qkey_viol_cntr;
	attr->lid = resp.lid;
	attr->lmc = resp.lmc;
	attr->sm_lid = resp.sm_lid;
	attr->sm_sl = resp.sm_sl;
	attr->max_vl_num = resp.max_vl_num;
	attr->subnet_timeout = resp.subnet_timeout;
	attr->active_width = resp.active_width;
	attr->active_speed = resp.active_speed;
	attr->phys_state = resp.phys_state;
	attr->link_layer = resp.link_layer;
	attr->flags = resp.flags;
	return 0;
}

int shfi_query_port_speed(struct ibv_context *context, uint32_t port,
			  uint64_t *speed)
{
	struct ibv_port_attr attr;
	int err =
		shfi_check_limit("query_port_speed", "port_num", port, UINT8_MAX) ?:
			shfi_query_port(context, port, &attr);

	/* In units of 100 Mb/s. */
	if (!err)
		*speed = attr.state == IBV_PORT_ACTIVE ?
				 shfi_link_mbps(attr.active_width,
						attr.active_speed) /
					 100 :
				 0;
	return err;
}

int shfi_read_ports(struct ibv_context *context, struct shfi_session *session)
{
	struct ibv_device_attr_ex device;
	struct ibv_port_attr port;
	int err = shfi_query_port(context, SHFI_PORT, &port);

	if (!err)
		err = shfi_query_device(context, NULL, &device, sizeof(device));
	if (err)
		return err;
	session->is_roce = port.link_layer == IBV_LINK_LAYER_ETHERNET;
	session->ports = device.orig_attr.phys_port_cnt;
	return 0;
}

/* As with adapters, the whole raw clock count goes in tv_nsec. */
int shfi_query_rt_values(struct ibv_context *context,
			 struct ibv_values_ex *values)
{
	if (values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK)
		return shfi_refuse(EINVAL,
				   "query_rt_values: unknown comp_mask %#x",
				   values->comp_mask);
	if (values->comp_mask)
		values->raw_clock =
			(struct timespec){ .tv_nsec = (long)shfi_now() };
	return 0;
}
