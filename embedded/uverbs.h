/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A uverbs ioctl and its response, with the attributes gathered into structures. */
#ifndef SHFI_EMBEDDED_UVERBS_H
#define SHFI_EMBEDDED_UVERBS_H

#include <rdma/ib_user_verbs.h>
#include <rdma/softhfi-abi.h>
#include <stdint.h>

struct shfi_request {
	uint16_t object;
	uint16_t method;
	uint32_t selector; /* the standard command, or an event's handle */
	union {
		/* How each of the simplest commands begins. */
		uint32_t handle;
		struct {
			__aligned_u64 response;
			uint32_t handle;
		} answered;
		struct ib_uverbs_query_port query_port;
		struct ib_uverbs_reg_mr reg_mr;
		struct ib_uverbs_rereg_mr rereg_mr;
		struct ib_uverbs_create_cq create_cq;
		struct ib_uverbs_resize_cq resize_cq;
		struct ib_uverbs_create_qp create_qp;
		struct ib_uverbs_open_qp open_qp;
		struct ib_uverbs_attach_mcast mcast;
		struct ib_uverbs_create_xsrq create_xsrq;
		struct ib_uverbs_open_xrcd open_xrcd;
	} in;
	union {
		struct shfi_get_context get_context;
		struct shfi_destroy_cq destroy_cq;
		struct shfi_create_qp create_qp;
		struct shfi_control control;
		struct shfi_event event;
	} driver_in;
};

struct shfi_reply {
	union {
		struct ib_uverbs_query_device_resp query_device;
		struct ib_uverbs_query_port_resp query_port;
		uint32_t number; /* a lone handle, descriptor or count */
		struct ib_uverbs_reg_mr_resp reg_mr;
		struct ib_uverbs_rereg_mr_resp rereg_mr;
		struct ib_uverbs_alloc_mw_resp alloc_mw;
		struct ib_uverbs_create_cq_resp create_cq;
		struct ib_uverbs_destroy_cq_resp destroy_cq;
		struct ib_uverbs_create_qp_resp create_qp;
		struct ib_uverbs_create_srq_resp create_srq;
	} out;
	union {
		struct shfi_create_cq_resp create_cq;
		struct shfi_create_qp_resp create_qp;
		uint32_t key;
		union shfi_control_resp control;
	} driver_out;
};

#endif
