/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The verbs, by the file that has them. All errors are positive errnos. */
#ifndef SHFI_VERBS_VERBS_H
#define SHFI_VERBS_VERBS_H

#include "objects.h"

#define SHFI_MAX_DM_SIZE (16U << 20)

/* Of CQ moderation, as on ConnectX. */
#define SHFI_MAX_CQ_COUNT 65535
#define SHFI_MAX_CQ_PERIOD 4095

/* Capabilities that older headers do not name. The first is both global and persistent flush. */
#define SHFI_DEVICE_FLUSH (3ULL << 38)
#define SHFI_DEVICE_ATOMIC_WRITE (1ULL << 40)

/* ops.c */
extern const struct verbs_context_ops shfi_context_ops;
void shfi_free_context(struct ibv_context *context);

/* device.c */
int shfi_query_device(struct ibv_context *context,
		      const struct ibv_query_device_ex_input *input,
		      struct ibv_device_attr_ex *attr, size_t attr_size);
int shfi_query_port(struct ibv_context *context, uint8_t port,
		    struct ibv_port_attr *attr);
int shfi_query_port_speed(struct ibv_context *context, uint32_t port,
			  uint64_t *speed);
int shfi_query_rt_values(struct ibv_context *context,
			 struct ibv_values_ex *values);
int shfi_read_ports(struct ibv_context *context, struct shfi_session *session);

/* profile.c */
bool shfi_take_profile(const char *name, char *complaint);
/* Takes from the attributes what the profile lacks. */
void shfi_narrow_device_attr(struct ibv_device_attr_ex *attr);
enum ibv_mtu shfi_narrow_mtu(enum ibv_mtu mtu);

/* destruction.c: these wait for the acknowledgement of every event that has been read. */
int shfi_destroy_cq_in_back_end(struct ibv_cq *cq);
int shfi_destroy_qp_in_back_end(struct ibv_qp *qp);
int shfi_destroy_srq_in_back_end(struct ibv_srq *srq);

/* pd.c */
struct ibv_pd *shfi_alloc_pd(struct ibv_context *context);
struct ibv_pd *shfi_import_pd(struct ibv_context *context, uint32_t handle);
struct ibv_pd *
shfi_alloc_parent_domain(struct ibv_context *context,
			 struct ibv_parent_domain_init_attr *attr);
int shfi_dealloc_pd(struct ibv_pd *pd);
void shfi_unimport_pd(struct ibv_pd *pd);
struct ibv_td *shfi_alloc_td(struct ibv_context *context,
			     struct ibv_td_init_attr *attr);
int shfi_dealloc_td(struct ibv_td *td);
struct ibv_xrcd *shfi_open_xrcd(struct ibv_context *context,
				struct ibv_xrcd_init_attr *attr);
int shfi_close_xrcd(struct ibv_xrcd *xrcd);

/* mr.c */
struct ibv_mr *shfi_reg_mr(struct ibv_pd *pd, void *address, size_t length,
			   uint64_t iova, int access);
struct ibv_mr *shfi_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm,
			      uint64_t offset, size_t length,
			      unsigned int access);
struct ibv_mr *shfi_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset,
				  size_t length, uint64_t iova, int fd,
				  int access);
struct ibv_mr *shfi_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attr);
struct ibv_mr *shfi_alloc_null_mr(struct ibv_pd *pd);
struct ibv_mr *shfi_import_mr(struct ibv_pd *pd, uint32_t handle);
int shfi_rereg_mr(struct verbs_mr *mr, int flags, struct ibv_pd *pd,
		  void *address, size_t length, int access);
int shfi_dereg_mr(struct verbs_mr *mr);
void shfi_unimport_mr(struct ibv_mr *mr);
int shfi_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice,
		   uint32_t flags, struct ibv_sge *list, uint32_t count);

/* dmah.c */
struct ibv_dmah *shfi_alloc_dmah(struct ibv_context *context,
				 struct ibv_dmah_init_attr *attr);
int shfi_dealloc_dmah(struct ibv_dmah *dmah);

/* dmabuf.c */
/* Returns an errno. *@address is then that of the byte at @offset. */
int shfi_map_dmabuf(int fd, uint64_t offset, size_t length, bool is_writable,
		    uint64_t *address);
void shfi_unmap_dmabuf(uint64_t address, size_t length);
/* Makes a dma-buf of the first @length bytes of a memfd. Returns -1 and sets errno on failure. */
int shfi_export_dmabuf(int memfd, size_t length);

/* device_memory.c */
struct ibv_dm *shfi_alloc_dm(struct ibv_context *context,
			     struct ibv_alloc_dm_attr *attr);
struct ibv_dm *shfi_import_dm(struct ibv_context *context, uint32_t handle);
int shfi_free_dm(struct ibv_dm *dm);
void shfi_unimport_dm(struct ibv_dm *dm);
int shfi_dm_export_dmabuf_fd(struct ibv_dm *dm);

/* A region of the device memory at @address has ended. */
void shfi_release_dm(struct shfi_session *session, uint64_t address);

/* mw.c */
struct ibv_mw *shfi_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int shfi_dealloc_mw(struct ibv_mw *mw);

/* ah.c */
int shfi_resolve_address(struct ibv_context *context, const char *verb,
			 const struct ibv_ah_attr *attr,
			 struct shfi_address *address);
struct ibv_ah *shfi_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr);
int shfi_destroy_ah(struct ibv_ah *ah);
int shfi_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid,
		      uint16_t lid);
int shfi_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid,
		      uint16_t lid);

/* cq.c */
struct ibv_cq *shfi_create_cq(struct ibv_context *context, int cqe,
			      struct ibv_comp_channel *channel,
			      int comp_vector);
struct ibv_cq_ex *shfi_create_cq_ex(struct ibv_context *context,
				    struct ibv_cq_init_attr_ex *attr);
int shfi_resize_cq(struct ibv_cq *cq, int cqe);
int shfi_modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr);
int shfi_destroy_cq(struct ibv_cq *cq);

/* comp_cntr.c */
int shfi_query_comp_cntr_caps(struct ibv_context *context,
			      struct ibv_comp_cntr_caps *caps, size_t size);
struct ibv_comp_cntr *
shfi_create_comp_cntr(struct ibv_context *context,
		      struct ibv_comp_cntr_init_attr *attr);
int shfi_destroy_comp_cntr(struct ibv_comp_cntr *cntr);
int shfi_set_comp_cntr(struct ibv_comp_cntr *cntr, uint64_t value);
int shfi_set_err_comp_cntr(struct ibv_comp_cntr *cntr, uint64_t value);
int shfi_inc_comp_cntr(struct ibv_comp_cntr *cntr, uint64_t amount);
int shfi_inc_err_comp_cntr(struct ibv_comp_cntr *cntr, uint64_t amount);
int shfi_read_comp_cntr(struct ibv_comp_cntr *cntr, uint64_t *value);
int shfi_read_err_comp_cntr(struct ibv_comp_cntr *cntr, uint64_t *value);
int shfi_qp_attach_comp_cntr(struct ibv_qp *qp, struct ibv_comp_cntr *cntr,
			     struct ibv_qp_attach_comp_cntr_attr *attr);
/* For a QP that is being destroyed. */
void shfi_detach_comp_cntrs(struct shfi_qp *qp);

/* poll.c */
int shfi_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);
int shfi_req_notify_cq(struct ibv_cq *cq, int solicited_only);
void shfi_init_poll_ops(struct ibv_cq_ex *cq);

/* srq.c */
struct ibv_srq *shfi_create_srq(struct ibv_pd *pd,
				struct ibv_srq_init_attr *attr);
struct ibv_srq *shfi_create_srq_ex(struct ibv_context *context,
				   struct ibv_srq_init_attr_ex *attr);
int shfi_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask);
int shfi_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr);
int shfi_get_srq_num(struct ibv_srq *srq, uint32_t *number);
int shfi_destroy_srq(struct ibv_srq *srq);

/* qp.c */
struct ibv_qp *shfi_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
struct ibv_qp *shfi_create_qp_ex(struct ibv_context *context,
				 struct ibv_qp_init_attr_ex *attr);
struct ibv_qp *shfi_open_qp(struct ibv_context *context,
			    struct ibv_qp_open_attr *attr);
int shfi_destroy_qp(struct ibv_qp *qp);

/* qp_modify.c */
int shfi_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
int shfi_modify_qp_rate_limit(struct ibv_qp *qp,
			      struct ibv_qp_rate_limit_attr *attr);
int shfi_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		  struct ibv_qp_init_attr *init_attr);

/* qp_init.c */
int shfi_check_init_attr(struct ibv_context *context,
			 const struct ibv_qp_init_attr_ex *attr);
uint32_t shfi_opcodes_of(enum ibv_qp_type type);

/* post.c */
int shfi_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
		   struct ibv_send_wr **bad_wr);
int shfi_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw,
		 struct ibv_mw_bind *bind);
int shfi_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
		   struct ibv_recv_wr **bad_wr);
int shfi_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
		       struct ibv_recv_wr **bad_wr);

/* wr.c */
void shfi_init_batch_ops(struct shfi_verbs_qp *qp);

/* sanitizer.c. Each wraps the functions that the object already has. */
void shfi_sanitize_ops(struct verbs_context_ops *ops);
void shfi_sanitize_qp(struct ibv_qp_ex *qp);
void shfi_sanitize_cq(struct ibv_cq_ex *cq);

#endif
