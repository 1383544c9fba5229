/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What the kernel's connection manager needs of a device: QP1. For RoCE that has a
 * wire; for InfiniBand, a subnet administrator and an interface to hold addresses.
 */
#ifndef SHFI_KERNEL_MANAGEMENT_H
#define SHFI_KERNEL_MANAGEMENT_H

#include <rdma/ib_mad.h>

#include "../fabric/udp.h"
#include "softhfi.h"

/* gsi.c */

/* The entries of a CQ that the kernel owns. */
struct shfi_kernel_cq {
	DECLARE_KFIFO_PTR(entries, struct ib_wc);
	bool armed;
};

extern const struct ib_device_ops shfi_gsi_ops;

int shfi_create_kernel_cq(struct shfi_kernel_cq *cq, unsigned int size);
void shfi_destroy_kernel_cq(struct shfi_kernel_cq *cq);
int shfi_create_gsi_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr);
void shfi_destroy_gsi_qp(struct ib_qp *qp);
/* To a RoCE device. */
void shfi_gsi_deliver(struct shfi_fabric_device *device,
		      const struct shfi_mad *mad);

/* witness.c */

int shfi_cm_tap_open(struct shfi_call *call);
/* From any context. A sender's must be that of the call that sends. */
void shfi_cm_tap_record(const struct shfi_fabric_device *device,
			const struct shfi_mad *mad, bool was_received);

/* site.c */

/* Returns an error pointer on failure. Neither may be called under the fabric's mutex. */
struct shfi_fabric *shfi_pernet_get(struct net *net);
void shfi_pernet_put(struct shfi_fabric *fabric);
struct net *shfi_pernet_net(struct shfi_fabric *fabric);
/* From any context. */
void shfi_pernet_post_mad(struct shfi_fabric *fabric,
			  const struct shfi_mad *mad);

static inline struct socket *to_socket(struct shfi_socket *socket)
{
	return (struct socket *)socket;
}

/* administrator.c */

/* Turns a request to the subnet administrator into its reply. */
void shfi_sa_respond(const struct shfi_fabric_device *device,
		     struct ib_sa_mad *mad);

/* holder.c */

int shfi_holder_create(struct ib_device *device);
void shfi_holder_destroy(void);

/* Makes a connection request to a loopback address one to the holder's. */
void shfi_holder_claim_loopback(struct ib_mad *mad);

#endif
