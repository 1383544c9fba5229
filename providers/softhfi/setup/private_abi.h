/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * All that the provider needs of libibverbs' private ABI, whose headers no
 * distribution packages. These are the layouts of rdma-core 36 to 56, which
 * load a provider by the suffix -rdmav34.so. In rdma-core's own tree,
 * <infiniband/driver.h> takes the place of this file.
 */
#ifndef SHFI_SETUP_PRIVATE_ABI_H
#define SHFI_SETUP_PRIVATE_ABI_H

#include <infiniband/verbs.h>

#include "../util/compiler.h"

struct verbs_sysfs_dev;

struct verbs_device {
	struct ibv_device device;
	/* The library's own; it wants them zeroed. */
	void *library[6];
};

struct verbs_mr {
	struct ibv_mr ibv_mr;
	int mr_type;
	int access;
};

struct verbs_qp {
	union {
		struct ibv_qp qp;
		/* ibv_qp_to_qp_ex() reads a flag whose offset varies. */
		char room[384];
	};
};

struct verbs_match_ent {
	void *driver_data;
	union {
		const char *modalias;
		uint64_t driver_id;
	} u;
	uint16_t vendor;
	uint16_t device;
	uint8_t kind;
};

#define VERBS_MODALIAS_MATCH(pattern, data)                               \
	{                                                                 \
		.driver_data = (data), .u.modalias = (pattern), .kind = 2 \
	}
#define VERBS_DRIVER_ID(id)                    \
	{                                      \
		.u.driver_id = (id), .kind = 3 \
	}

struct verbs_device_ops {
	const char *name;
	uint32_t match_min_abi_version;
	uint32_t match_max_abi_version;
	const struct verbs_match_ent *match_table;
	void *static_providers, *match_device;
	struct verbs_context *(*alloc_context)(struct ibv_device *device,
					       int cmd_fd, void *private_data);
	void *import_context;
	struct verbs_device *(*alloc_device)(struct verbs_sysfs_dev *sysfs_dev);
	void (*uninit_device)(struct verbs_device *device);
};

/* Slots that softhfi leaves to the library's defaults have no type here. */
struct verbs_context_ops {
	void *advise_mr, *alloc_dm, *alloc_mw, *alloc_null_mr;
	void *alloc_parent_domain;
	struct ibv_pd *(*alloc_pd)(struct ibv_context *context);
	void *alloc_td, *async_event, *attach_counters_point_flow;
	void *attach_mcast, *bind_mw, *close_xrcd, *cq_event, *create_ah;
	void *create_counters;
	struct ibv_cq *(*create_cq)(struct ibv_context *context, int cqe,
				    struct ibv_comp_channel *channel,
				    int comp_vector);
	void *create_cq_ex, *create_flow, *create_flow_action_esp;
	struct ibv_qp *(*create_qp)(struct ibv_pd *pd,
				    struct ibv_qp_init_attr *attr);
	void *create_qp_ex, *create_rwq_ind_table, *create_srq, *create_srq_ex;
	void *create_wq, *dealloc_mw;
	int (*dealloc_pd)(struct ibv_pd *pd);
	void *dealloc_td;
	int (*dereg_mr)(struct verbs_mr *mr);
	void *destroy_ah, *destroy_counters;
	int (*destroy_cq)(struct ibv_cq *cq);
	void *destroy_flow, *destroy_flow_action;
	int (*destroy_qp)(struct ibv_qp *qp);
	void *destroy_rwq_ind_table, *destroy_srq, *destroy_wq, *detach_mcast;
	void (*free_context)(struct ibv_context *context);
	void *free_dm, *get_srq_num, *import_dm, *import_mr, *import_pd;
	void *modify_cq, *modify_flow_action_esp;
	int (*modify_qp)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
	void *modify_qp_rate_limit, *modify_srq, *modify_wq, *open_qp;
	void *open_xrcd;
	int (*poll_cq)(struct ibv_cq *cq, int count, struct ibv_wc *wc);
	int (*post_recv)(struct ibv_qp *qp, struct ibv_recv_wr *wr,
			 struct ibv_recv_wr **bad_wr);
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr,
			 struct ibv_send_wr **bad_wr);
	void *post_srq_ops, *post_srq_recv;
	int (*query_device_ex)(struct ibv_context *context,
			       const struct ibv_query_device_ex_input *input,
			       struct ibv_device_attr_ex *attr,
			       size_t attr_size);
	void *query_ece;
	int (*query_port)(struct ibv_context *context, uint8_t port,
			  struct ibv_port_attr *attr);
	int (*query_qp)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init_attr);
	void *query_qp_data_in_order, *query_rt_values, *query_srq;
	void *read_counters, *reg_dm_mr, *reg_dmabuf_mr;
	struct ibv_mr *(*reg_mr)(struct ibv_pd *pd, void *address,
				 size_t length, uint64_t iova, int access);
	int (*req_notify_cq)(struct ibv_cq *cq, int solicited_only);
	void *rereg_mr, *resize_cq, *set_ece, *unimport_dm, *unimport_mr;
	void *unimport_pd;
};

_Static_assert(sizeof(struct verbs_context_ops) == 76 * sizeof(void *),
	       "a slot is missing from the operations");

void verbs_register_driver_34(const struct verbs_device_ops *ops);
void *_verbs_init_and_alloc_context(struct ibv_device *device, int cmd_fd,
				    size_t size, struct verbs_context *offset,
				    uint32_t driver_id);
void verbs_set_ops(struct verbs_context *context,
		   const struct verbs_context_ops *ops);
void verbs_uninit_context(struct verbs_context *context);

/* Closes @cmd_fd on failure. */
#define verbs_init_and_alloc_context(device, cmd_fd, pointer, member, id)     \
	((typeof(pointer))_verbs_init_and_alloc_context(                      \
		device, cmd_fd, sizeof(*(pointer)),                           \
		(struct verbs_context *)offsetof(typeof(*(pointer)), member), \
		id))

#define PROVIDER_DRIVER(name, ops)                                     \
	static __attribute__((constructor)) void name##_register(void) \
	{                                                              \
		verbs_register_driver_34(&(ops));                      \
	}

#endif
