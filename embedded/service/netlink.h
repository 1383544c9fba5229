/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* RDMA netlink. The answer to a request is a file that holds its messages in a row. */
#ifndef SHFI_EMBEDDED_SERVICE_NETLINK_H
#define SHFI_EMBEDDED_SERVICE_NETLINK_H

#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>
#include <stdio.h>

#include "service.h"

/* Enumerators that came after Linux 5.10. Each macro hides the one that a newer header has. */
#define RDMA_NLDEV_CMD_RES_CTX_GET 22
#define RDMA_NLDEV_CMD_RES_SRQ_GET 23
#define RDMA_NLDEV_CMD_STAT_GET_STATUS 24
#define RDMA_NLDEV_ATTR_RES_CTX 86
#define RDMA_NLDEV_ATTR_RES_CTX_ENTRY 87
#define RDMA_NLDEV_ATTR_RES_SRQ 88
#define RDMA_NLDEV_ATTR_RES_SRQ_ENTRY 89
#define RDMA_NLDEV_ATTR_RES_SRQN 90
#define RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK 93
#define RDMA_NLDEV_ATTR_STAT_HWCOUNTER_INDEX 94

#define ATTR(name) RDMA_NLDEV_ATTR_##name

struct shfi_netlink_query {
	struct shfi_caller *caller;
	const struct nlmsghdr *request;
	uint32_t netlink_port; /* the caller's */
	const struct nlattr *attributes[RDMA_NLDEV_ATTR_MAX];
	bool dumps;
	/* The device that is being described, and its index. */
	struct shfi_adapter *adapter;
	unsigned int index;
	FILE *answer;
	/* Less than the smallest buffer that libnl and libmnl receive into. */
	_Alignas(struct nlmsghdr) char buffer[4096];
};

/* netlink.c */

/* Returns false if the request has no such number. */
bool shfi_netlink_number(const struct shfi_netlink_query *query, int type,
			 uint32_t *number);
/* The message names the query's device, if that has one. */
struct nlmsghdr *shfi_netlink_begin(struct shfi_netlink_query *query);
void shfi_netlink_end(struct shfi_netlink_query *query,
		      const struct nlmsghdr *message);

/* resources.c. These answer for one device. */
int shfi_netlink_summary(struct shfi_netlink_query *query);
int shfi_netlink_resources(struct shfi_netlink_query *query);

#endif
