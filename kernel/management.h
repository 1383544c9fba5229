/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What the kernel's MAD layer and connection manager need of a device. On RoCE, QP1 sends and receives
 * through UDP sockets. On InfiniBand, QP0 and QP1 lead into the subnet, and a network interface holds IP addresses.
 */
#ifndef SHFI_KERNEL_MANAGEMENT_H
#define SHFI_KERNEL_MANAGEMENT_H

#include <rdma/ib_mad.h>

#include "../fabric/subnet/management.h"
#include "../fabric/udp.h"
#include "softhfi.h"

/* mad_qps.c */

struct shfi_ah {
	struct ib_ah ib;
	struct rdma_ah_attr attr;
};

static inline bool shfi_is_mad_qp(enum ib_qp_type type)
{
	return type == IB_QPT_SMI || type == IB_QPT_GSI;
}

int shfi_create_mad_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr);
void shfi_destroy_mad_qp(struct ib_qp *qp);
void shfi_mad_qp_post_send(struct ib_qp *qp, const struct ib_send_wr *wr);
int shfi_mad_qp_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr,
			  const struct ib_recv_wr **bad_wr);
/* Completes a receive on the QP1 of a RoCE device with @mad. */
void shfi_deliver_roce_mad(struct shfi_fabric_device *device,
			   const struct shfi_mad *mad);
/* The same on QP0 or QP1 of an InfiniBand port, with SHFI_MAD_SIZE bytes. */
void shfi_deliver_mad(struct shfi_fabric_device *device,
		      const struct shfi_mad_address *address, const void *data);

/* mad.c */

extern const struct ib_device_ops shfi_mad_ops;
extern const struct shfi_host_ops shfi_host_ops;

/* Queues a copy of an InfiniBand MAD for sending. Safe in any context. */
void shfi_post_mad(struct shfi_fabric *fabric,
		   const struct shfi_mad_address *address, const void *data);
/* Call once no InfiniBand device can send, and before any is freed. */
void shfi_flush_mads(void);

/* rmpp.c. The first two are called under the fabric's mutex. */

/* Begins to deliver a message of several segments. */
void shfi_rmpp_begin(struct shfi_fabric_device *device,
		     const struct shfi_mad_packet *packet);
/* Returns true if @mad, which @port has sent, has answered a segment of such a message. */
bool shfi_rmpp_continue(u32 port, const struct shfi_rmpp_mad *mad);
void shfi_rmpp_end_all(void);

/* cm_tap.c */

int shfi_cm_tap_open(struct shfi_call *call);
/*
 * Shows @mad to the CM taps that it concerns. Safe in any context, but a MAD that is being sent
 * must be recorded by the task that posts it, as that task identifies the owner. Returns false
 * for one that its owner wants lost.
 */
bool shfi_cm_tap_record(const struct shfi_fabric_device *device,
			const struct shfi_mad *mad, bool was_received);

/* pernet.c */

/*
 * Take and drop a reference to a network namespace's RoCE fabric, which the first reference
 * creates. shfi_pernet_get() returns an ERR_PTR() on failure. Call neither under the fabric's mutex.
 */
struct shfi_fabric *shfi_pernet_get(struct net *net);
void shfi_pernet_put(struct shfi_fabric *fabric);
struct net *shfi_pernet_net(struct shfi_fabric *fabric);
/* Queues a copy of @mad for sending. Safe in any context. */
void shfi_pernet_post_mad(struct shfi_fabric *fabric,
			  const struct shfi_mad *mad);

static inline struct socket *to_socket(struct shfi_socket *socket)
{
	return (struct socket *)socket;
}

/* holder.c */

int shfi_holder_create(struct ib_device *device);
void shfi_holder_destroy(void);

/* Rewrites a REQ or SIDR_REQ for a loopback address to use the holder interface's address. */
void shfi_holder_claim_loopback(struct ib_mad *mad);

#endif
