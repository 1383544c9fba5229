/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * All that the provider needs of libibverbs' private ABI, whose headers no
 * distribution packages. The names are those of <infiniband/driver.h>, which
 * takes the place of this file in rdma-core's own tree. The layouts are release
 * 65's, or have room for any release's; private_abi.c translates.
 */
#ifndef SHFI_COMPAT_PRIVATE_ABI_H
#define SHFI_COMPAT_PRIVATE_ABI_H

#include <common/verbs.h>

#include <common/compiler.h>

struct verbs_sysfs_dev;

/* The size of the fields before the ibv_context, up to release 58. Later releases prepend more. */
enum {
	VERBS_CONTEXT_FRONT = offsetof(struct verbs_context, context) -
			      offsetof(struct verbs_context, query_port)
};

/* The public header's verbs_context fits only the release that we build with; ours fits any. */
#define verbs_context verbs_context_of_any_release
struct verbs_context {
	char room[VERBS_CONTEXT_FRONT + 16 * sizeof(void *)];
	struct ibv_context context;
};

struct verbs_device {
	struct ibv_device device;
	/* Private to libibverbs, which expects them zeroed. */
	void *library[6];
};

enum ibv_mr_type {
	IBV_MR_TYPE_MR,
	IBV_MR_TYPE_NULL_MR,
	IBV_MR_TYPE_IMPORTED_MR,
	IBV_MR_TYPE_DMABUF_MR,
};

struct verbs_mr {
	struct ibv_mr ibv_mr;
	enum ibv_mr_type mr_type;
	int access;
};

struct verbs_qp {
	union {
		struct ibv_qp qp;
		struct ibv_qp_ex qp_ex;
		char room[416]; /* for a few more operations than release 65 has */
	};
};

/* The operations that releases 44 and 45 added to the end of an ibv_qp_ex. */
struct verbs_qp_tail {
	void (*wr_atomic_write)(struct ibv_qp_ex *qp, uint32_t rkey,
				uint64_t address, const void *value);
	void (*wr_flush)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address,
			 size_t length, uint8_t placement, uint8_t level);
};

/* How many bytes the loaded libibverbs has there. */
size_t verbs_qp_tail_size(void);

/* Makes ibv_qp_to_qp_ex() accept @qp. */
void verbs_qp_extend(struct verbs_qp *qp, const struct verbs_qp_tail *tail);

/* Sets the 32-bit field that release 35 has put after @member, where older headers have padding. */
#define VERBS_SET_FIELD_AFTER(object, member, value)                    \
	memcpy((char *)(object) + offsetof(typeof(*(object)), member) + \
		       sizeof((object)->member),                        \
	       &(uint32_t){ value }, sizeof(uint32_t))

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
	struct verbs_context *(*import_context)(struct ibv_device *device,
						int cmd_fd);
	struct verbs_device *(*alloc_device)(struct verbs_sysfs_dev *sysfs_dev);
	void (*uninit_device)(struct verbs_device *device);
};

/* Slots that softhfi leaves to the library's defaults have no type here. */
struct verbs_context_ops {
	int (*advise_mr)(struct ibv_pd *, enum ibv_advise_mr_advice, uint32_t,
			 struct ibv_sge *, uint32_t);
	void *alloc_buf;
	struct ibv_dm *(*alloc_dm)(struct ibv_context *,
				   struct ibv_alloc_dm_attr *);
	struct ibv_dmah *(*alloc_dmah)(struct ibv_context *,
				       struct ibv_dmah_init_attr *);
	struct ibv_mw *(*alloc_mw)(struct ibv_pd *, enum ibv_mw_type);
	struct ibv_mr *(*alloc_null_mr)(struct ibv_pd *);
	struct ibv_pd *(*alloc_parent_domain)(
		struct ibv_context *, struct ibv_parent_domain_init_attr *);
	struct ibv_pd *(*alloc_pd)(struct ibv_context *);
	struct ibv_td *(*alloc_td)(struct ibv_context *,
				   struct ibv_td_init_attr *);
	void *async_event, *attach_counters_point_flow;
	int (*attach_mcast)(struct ibv_qp *, const union ibv_gid *, uint16_t);
	int (*bind_mw)(struct ibv_qp *, struct ibv_mw *, struct ibv_mw_bind *);
	int (*close_xrcd)(struct ibv_xrcd *);
	void *cq_event;
	struct ibv_ah *(*create_ah)(struct ibv_pd *, struct ibv_ah_attr *);
	struct ibv_comp_cntr *(*create_comp_cntr)(
		struct ibv_context *, struct ibv_comp_cntr_init_attr *);
	void *create_counters;
	struct ibv_cq *(*create_cq)(struct ibv_context *, int,
				    struct ibv_comp_channel *, int);
	struct ibv_cq_ex *(*create_cq_ex)(struct ibv_context *,
					  struct ibv_cq_init_attr_ex *);
	void *create_flow, *create_flow_action_esp;
	struct ibv_qp *(*create_qp)(struct ibv_pd *, struct ibv_qp_init_attr *);
	struct ibv_qp *(*create_qp_ex)(struct ibv_context *,
				       struct ibv_qp_init_attr_ex *);
	void *create_rwq_ind_table;
	struct ibv_srq *(*create_srq)(struct ibv_pd *,
				      struct ibv_srq_init_attr *);
	struct ibv_srq *(*create_srq_ex)(struct ibv_context *,
					 struct ibv_srq_init_attr_ex *);
	void *create_wq;
	int (*dealloc_dmah)(struct ibv_dmah *);
	int (*dealloc_mw)(struct ibv_mw *);
	int (*dealloc_pd)(struct ibv_pd *);
	int (*dealloc_td)(struct ibv_td *);
	int (*dereg_mr)(struct verbs_mr *);
	int (*destroy_ah)(struct ibv_ah *);
	int (*destroy_comp_cntr)(struct ibv_comp_cntr *);
	void *destroy_counters;
	int (*destroy_cq)(struct ibv_cq *);
	void *destroy_flow, *destroy_flow_action;
	int (*destroy_qp)(struct ibv_qp *);
	void *destroy_rwq_ind_table;
	int (*destroy_srq)(struct ibv_srq *);
	void *destroy_wq;
	int (*detach_mcast)(struct ibv_qp *, const union ibv_gid *, uint16_t);
	int (*dm_export_dmabuf_fd)(struct ibv_dm *);
	void *free_buf;
	void (*free_context)(struct ibv_context *);
	int (*free_dm)(struct ibv_dm *);
	int (*get_srq_num)(struct ibv_srq *, uint32_t *);
	struct ibv_dm *(*import_dm)(struct ibv_context *, uint32_t);
	struct ibv_mr *(*import_mr)(struct ibv_pd *, uint32_t);
	struct ibv_pd *(*import_pd)(struct ibv_context *, uint32_t);
	int (*inc_comp_cntr)(struct ibv_comp_cntr *, uint64_t);
	int (*inc_err_comp_cntr)(struct ibv_comp_cntr *, uint64_t);
	int (*modify_cq)(struct ibv_cq *, struct ibv_modify_cq_attr *);
	void *modify_flow_action_esp;
	int (*modify_qp)(struct ibv_qp *, struct ibv_qp_attr *, int);
	int (*modify_qp_rate_limit)(struct ibv_qp *,
				    struct ibv_qp_rate_limit_attr *);
	int (*modify_srq)(struct ibv_srq *, struct ibv_srq_attr *, int);
	void *modify_wq;
	struct ibv_qp *(*open_qp)(struct ibv_context *,
				  struct ibv_qp_open_attr *);
	struct ibv_xrcd *(*open_xrcd)(struct ibv_context *,
				      struct ibv_xrcd_init_attr *);
	int (*poll_cq)(struct ibv_cq *, int, struct ibv_wc *);
	int (*post_recv)(struct ibv_qp *, struct ibv_recv_wr *,
			 struct ibv_recv_wr **);
	int (*post_send)(struct ibv_qp *, struct ibv_send_wr *,
			 struct ibv_send_wr **);
	void *post_srq_ops;
	int (*post_srq_recv)(struct ibv_srq *, struct ibv_recv_wr *,
			     struct ibv_recv_wr **);
	int (*qp_attach_comp_cntr)(struct ibv_qp *, struct ibv_comp_cntr *,
				   struct ibv_qp_attach_comp_cntr_attr *);
	int (*query_comp_cntr_caps)(struct ibv_context *,
				    struct ibv_comp_cntr_caps *, size_t);
	int (*query_device_ex)(struct ibv_context *,
			       const struct ibv_query_device_ex_input *,
			       struct ibv_device_attr_ex *, size_t);
	void *query_ece;
	int (*query_port)(struct ibv_context *, uint8_t,
			  struct ibv_port_attr *);
	int (*query_port_speed)(struct ibv_context *, uint32_t, uint64_t *);
	int (*query_qp)(struct ibv_qp *, struct ibv_qp_attr *, int,
			struct ibv_qp_init_attr *);
	void *query_qp_data_in_order;
	int (*query_rt_values)(struct ibv_context *, struct ibv_values_ex *);
	int (*query_srq)(struct ibv_srq *, struct ibv_srq_attr *);
	int (*read_comp_cntr)(struct ibv_comp_cntr *, uint64_t *);
	void *read_counters;
	int (*read_err_comp_cntr)(struct ibv_comp_cntr *, uint64_t *);
	struct ibv_mr *(*reg_dm_mr)(struct ibv_pd *, struct ibv_dm *, uint64_t,
				    size_t, unsigned int);
	struct ibv_mr *(*reg_dmabuf_mr)(struct ibv_pd *, uint64_t, size_t,
					uint64_t, int, int);
	struct ibv_mr *(*reg_mr)(struct ibv_pd *, void *, size_t, uint64_t,
				 int);
	struct ibv_mr *(*reg_mr_ex)(struct ibv_pd *, struct ibv_mr_init_attr *);
	int (*req_notify_cq)(struct ibv_cq *, int);
	int (*rereg_mr)(struct verbs_mr *, int, struct ibv_pd *, void *, size_t,
			int);
	int (*resize_cq)(struct ibv_cq *, int);
	int (*set_comp_cntr)(struct ibv_comp_cntr *, uint64_t);
	void *set_ece;
	int (*set_err_comp_cntr)(struct ibv_comp_cntr *, uint64_t);
	void (*unimport_dm)(struct ibv_dm *);
	void (*unimport_mr)(struct ibv_mr *);
	void (*unimport_pd)(struct ibv_pd *);
};

#define VERBS_OPS_SLOTS 93
_Static_assert(sizeof(struct verbs_context_ops) ==
		       VERBS_OPS_SLOTS * sizeof(void *),
	       "a slot is missing from the operations");

/* If the loaded release's layouts are unknown, this logs an error and registers nothing. */
void verbs_register_driver(const struct verbs_device_ops *ops);
void *verbs_alloc_context(struct ibv_device *device, int cmd_fd, size_t size,
			  size_t offset, uint32_t driver_id);
/* Returns false, and logs an error, if the library has turned out to have another table. */
bool verbs_set_ops(struct verbs_context *context,
		   const struct verbs_context_ops *ops);
void verbs_uninit_context(struct verbs_context *context);

/* Closes @cmd_fd on failure. */
#define verbs_init_and_alloc_context(device, cmd_fd, pointer, member, id) \
	verbs_alloc_context(device, cmd_fd, sizeof(*(pointer)),           \
			    offsetof(typeof(*(pointer)), member), id)

#define PROVIDER_DRIVER(name, ops)                                     \
	static __attribute__((constructor)) void name##_register(void) \
	{                                                              \
		verbs_register_driver(&(ops));                         \
	}

#endif
