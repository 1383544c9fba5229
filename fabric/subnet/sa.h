/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What the files of the built-in SA share. */
#ifndef SHFI_FABRIC_SUBNET_SA_H
#define SHFI_FABRIC_SUBNET_SA_H

#include "management.h"

/* A request, and its response in the making. */
struct shfi_sa_query {
	struct shfi_fabric *fabric;
	const struct shfi_subnet *subnet;
	__u32 requester; /* the end port that has asked, or SHFI_NO_PORT */
	const struct shfi_sa_mad *request;
	__u64 components;
	const struct shfi_sa_attribute *attribute;

	struct shfi_sa_mad *response;
	__u32 size, room;
	__u16 status; /* once this is set, no more records are wanted */
};

/* sa.c. Adds @record to the response, unless it differs from a component of the request. */
void shfi_sa_offer(struct shfi_sa_query *query, const void *record);

/* sa_paths.c */
void shfi_sa_list_paths(struct shfi_sa_query *query);

/* sa_groups.c */
void shfi_sa_list_groups(struct shfi_sa_query *query);
/* For a join, and for a leave. */
void shfi_sa_confirm_member(struct shfi_sa_query *query);

#endif
