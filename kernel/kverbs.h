/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The interface between the two modules. softhfi owns the devices, and passes the kernel's own QPs,
 * SRQs and regions on to softhfi_kverbs. That is one more endpoint to the fabric, and is given its
 * links and sockets as a provider is.
 */
#ifndef SHFI_KERNEL_KVERBS_H
#define SHFI_KERNEL_KVERBS_H

#include <rdma/ib_verbs.h>
#include <rdma/softhfi-abi.h>

/* That of the second entry of the key table. */
#define SHFI_LOCAL_DMA_LKEY (SHFI_KEY_SCRAMBLER << SHFI_KEY_TAG_BITS)
#define SHFI_MAX_FAST_REG_PAGES 4096

/* For notices that any user can cause. It does not warn of those that it leaves out. */
#define SHFI_DEFINE_QUIET_LIMIT(name)                                      \
	struct ratelimit_state name = RATELIMIT_STATE_INIT_FLAGS(          \
		name, DEFAULT_RATELIMIT_INTERVAL, DEFAULT_RATELIMIT_BURST, \
		RATELIMIT_MSG_ON_RELEASE)

struct shfi_kqp;
struct shfi_ksrq;

/* As the operations of struct ib_device_ops with these names. Those that create return an ERR_PTR() on failure. */
struct shfi_kverbs_ops {
	struct module *owner;
	u32 abi_version;

	struct shfi_kqp *(*create_qp)(struct ib_qp *ib,
				      struct ib_qp_init_attr *attr);
	void (*destroy_qp)(struct shfi_kqp *qp);
	int (*modify_qp)(struct shfi_kqp *qp, const struct ib_qp_attr *attr,
			 int mask);
	void (*query_qp)(struct shfi_kqp *qp, struct ib_qp_attr *attr,
			 struct ib_qp_init_attr *init_attr);
	int (*post_send)(struct shfi_kqp *qp, const struct ib_send_wr *wr,
			 const struct ib_send_wr **bad_wr);
	int (*post_recv)(struct shfi_kqp *qp, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad_wr);

	struct shfi_ksrq *(*create_srq)(struct ib_srq *ib,
					struct ib_srq_attr *attr);
	void (*destroy_srq)(struct shfi_ksrq *srq);
	int (*modify_srq)(struct shfi_ksrq *srq, const struct ib_srq_attr *attr,
			  enum ib_srq_attr_mask mask);
	void (*query_srq)(struct shfi_ksrq *srq, struct ib_srq_attr *attr);
	int (*post_srq_recv)(struct shfi_ksrq *srq, const struct ib_recv_wr *wr,
			     const struct ib_recv_wr **bad_wr);

	struct ib_mr *(*alloc_mr)(struct ib_pd *pd, u32 max_num_sg);
	int (*map_mr_sg)(struct ib_mr *mr, struct scatterlist *sg, int sg_nents,
			 unsigned int *sg_offset);
	void (*dereg_mr)(struct ib_mr *mr);
};

/* consumers.c. Each object that @ops has made holds a reference to its module. */

int shfi_register_kverbs(const struct shfi_kverbs_ops *ops);
void shfi_unregister_kverbs(void);
struct shfi_ksrq *shfi_ksrq_of(struct ib_srq *ib);

/* kernel_context.c. These can sleep, and the caller makes one call at a time for a context. */

struct shfi_kernel_context;

/* What comes with a response. The caller owns the references. */
struct shfi_kernel_files {
	struct file *memory, *socket;
};

/* Returns an ERR_PTR() on failure. */
struct shfi_kernel_context *shfi_open_kernel_context(struct ib_device *device);
void shfi_close_kernel_context(struct shfi_kernel_context *context);
/* SHFI_METHOD_CONTROL. Up to @size bytes of the response go to @resp. */
int shfi_kernel_control(struct shfi_kernel_context *context,
			const struct shfi_control *request, void *resp,
			size_t size, struct shfi_kernel_files *files);
/* Gives the QP its number, and returns its slot in the memory of @endpoint; or a negative errno. */
int shfi_number_kernel_qp(struct shfi_kernel_context *context, u32 endpoint,
			  struct ib_qp *qp);
void shfi_unnumber_kernel_qp(struct ib_qp *qp);

/* sockets.c. These do not block, but need a task that may sleep. */

struct shfi_udp_control;

int shfi_kernel_udp_send(struct socket *socket, struct shfi_udp_control *cmsg,
			 void *data, size_t size);
/* Returns the size of the datagram, which may be more than @room. */
int shfi_kernel_udp_receive(struct socket *socket,
			    struct shfi_udp_control *cmsg, void *data,
			    size_t room);
u32 shfi_kernel_udp_drops(struct socket *socket);

/* kernel_cq.c. All but the first may be called in any context. */

struct shfi_kernel_cqe {
	struct ib_wc wc;
	/* Unless this is NULL, polling the entry stores @position there, to free places in its work queue. */
	u32 *released;
	u32 position;
};

enum shfi_cq_outcome {
	SHFI_CQE_ADDED,
	SHFI_CQE_FIRES, /* the CQ was armed, and the caller is to call its comp_handler */
	SHFI_CQE_LOST, /* the CQ has overrun */
};

/* For the CQ's only producer, before it adds an entry. */
void shfi_kernel_cq_make_room(struct ib_cq *cq);
enum shfi_cq_outcome shfi_kernel_cq_add(struct ib_cq *cq,
					const struct shfi_kernel_cqe *cqe,
					bool solicited);
/* Removes the entries of a QP that is being reset or destroyed. */
void shfi_kernel_cq_purge(struct ib_cq *cq, const struct ib_qp *qp);

#endif
