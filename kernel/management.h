/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What the kernel's connection manager needs of a device: QP1. On RoCE, QP1 sends and receives
 * through UDP sockets. On InfiniBand it needs an SA, and a network interface to hold IP addresses.
 */
#ifndef SHFI_KERNEL_MANAGEMENT_H
#define SHFI_KERNEL_MANAGEMENT_H

#include <rdma/ib_mad.h>

#include "../fabric/udp.h"
#include "softhfi.h"

/* gsi.c */

/* The completions of a CQ that a kernel consumer owns. A user CQ's are in the provider. */
struct shfi_kernel_cq {
	DECLARE_KFIFO_PTR(entries, struct ib_wc);
	bool armed;
};

extern const struct ib_device_ops shfi_gsi_ops;

int shfi_create_kernel_cq(struct shfi_kernel_cq *cq, unsigned int size);
void shfi_destroy_kernel_cq(struct shfi_kernel_cq *cq);
int shfi_create_gsi_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr);
void shfi_destroy_gsi_qp(struct ib_qp *qp);
/* Completes a receive on the QP1 of a RoCE device with @mad. */
void shfi_gsi_deliver(struct shfi_fabric_device *device,
		      const struct shfi_mad *mad);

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
 * creates. shfi_pernet_get() returns an ERR_PTR() on failure. Call neither under shfi_fabric_mutex.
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

/* sa.c */

/* Turns an SA request into its response, in place. */
void shfi_sa_respond(const struct shfi_fabric_device *device,
		     struct ib_sa_mad *mad);

/* holder.c */

int shfi_holder_create(struct ib_device *device);
void shfi_holder_destroy(void);

/* Rewrites a REQ or SIDR_REQ for a loopback address to use the holder interface's address. */
void shfi_holder_claim_loopback(struct ib_mad *mad);

#endif
