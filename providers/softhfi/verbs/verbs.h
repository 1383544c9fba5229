/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The verbs, by the file that has them. All errors are positive errnos. */
#ifndef SHFI_VERBS_VERBS_H
#define SHFI_VERBS_VERBS_H

#include "objects.h"

/* context.c */
int shfi_context_init(struct shfi_context *context);
void shfi_free_context(struct ibv_context *context);

/* Opens this process's endpoint if need be. Sets errno and returns NULL if not. */
struct shfi_endpoint *shfi_context_endpoint(struct shfi_context *context);

/* Waits for every packet that is being sent or received at this moment. */
void shfi_context_quiesce(struct shfi_context *context);

/* device.c */
int shfi_query_device(struct ibv_context *context,
		      const struct ibv_query_device_ex_input *input,
		      struct ibv_device_attr_ex *attr, size_t attr_size);
int shfi_query_port(struct ibv_context *context, uint8_t port,
		    struct ibv_port_attr *attr);

/* memory.c */
struct ibv_pd *shfi_alloc_pd(struct ibv_context *context);
int shfi_dealloc_pd(struct ibv_pd *pd);
struct ibv_mr *shfi_reg_mr(struct ibv_pd *pd, void *address, size_t length,
			   uint64_t iova, int access);
int shfi_dereg_mr(struct verbs_mr *mr);

/* cq.c */
struct ibv_cq *shfi_create_cq(struct ibv_context *context, int cqe,
			      struct ibv_comp_channel *channel,
			      int comp_vector);
int shfi_destroy_cq(struct ibv_cq *cq);
int shfi_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);
int shfi_req_notify_cq(struct ibv_cq *cq, int solicited_only);

/* qp.c */
struct ibv_qp *shfi_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
int shfi_destroy_qp(struct ibv_qp *qp);

/* qp_modify.c */
int shfi_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
int shfi_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		  struct ibv_qp_init_attr *init_attr);

/* qp_rules.c */
int shfi_check_modify(const struct ibv_qp *qp, enum ibv_qp_state state,
		      const struct ibv_qp_attr *attr, int mask);
void shfi_merge_attr(struct ibv_qp_attr *to, const struct ibv_qp_attr *from,
		     int mask);

/* post.c */
int shfi_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
		   struct ibv_send_wr **bad_wr);
int shfi_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
		   struct ibv_recv_wr **bad_wr);

#endif
