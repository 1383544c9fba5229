/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The messages of InfiniBand's connection manager, as they follow the header of
 * a management datagram, and the header that IP addressing adds to a request.
 */
#ifndef SHFI_FABRIC_CM_MESSAGES_H
#define SHFI_FABRIC_CM_MESSAGES_H

#include "subnet/subnet.h"

#define SHFI_CM_MESSAGE_SIZE 232

enum shfi_cm_attribute {
	SHFI_CM_REQ = 0x10,
	SHFI_CM_MRA,
	SHFI_CM_REJ,
	SHFI_CM_REP,
	SHFI_CM_RTU,
	SHFI_CM_DREQ,
	SHFI_CM_DREP,
	SHFI_CM_SIDR_REQ,
	SHFI_CM_SIDR_REP,
};

enum shfi_cm_reason {
	SHFI_REJ_NO_RESOURCES = 3,
	SHFI_REJ_TIMEOUT = 4,
	SHFI_REJ_INVALID_COMM_ID = 6,
	SHFI_REJ_INVALID_SERVICE_ID = 8,
	SHFI_REJ_STALE_CONNECTION = 10,
	SHFI_REJ_INVALID_MTU = 26,
	SHFI_REJ_CONSUMER = 28,
	SHFI_REJ_VENDOR_OPTION = 35,
};

enum shfi_cm_rejected {
	SHFI_REJECTS_REQ,
	SHFI_REJECTS_REP,
	SHFI_REJECTS_OTHER,
};

enum shfi_sidr_status {
	SHFI_SIDR_SUCCESS,
	SHFI_SIDR_UNSUPPORTED,
	SHFI_SIDR_REJECT,
};

struct shfi_cm_path {
	__u8 local_lid[2];
	__u8 remote_lid[2];
	__u8 local_gid[16];
	__u8 remote_gid[16];
	__u8 flow_label_and_rate[4];
	__u8 traffic_class;
	__u8 hop_limit;
	__u8 sl_and_subnet_local; /* bits 7:4 and 3 */
	__u8 ack_timeout; /* 7:3 */
};

struct shfi_cm_req {
	__u8 local_id[4];
	__u8 reserved0[4];
	__u8 service_id[8];
	__u8 ca_guid[8];
	__u8 reserved1[4];
	__u8 qkey[4];
	__u8 qpn[3];
	__u8 responder_resources;
	__u8 local_eecn[3];
	__u8 initiator_depth;
	__u8 remote_eecn[3];
	__u8 timeout_service_and_flow_control; /* 7:3, 2:1 and 0 */
	__u8 psn[3];
	__u8 timeout_and_retry_count; /* 7:3 and 2:0 */
	__u8 pkey[2];
	__u8 mtu_and_rnr_retry_count; /* 7:4 and 2:0 */
	__u8 retries_srq_and_extended_service; /* 7:4, 3 and 2:0 */
	struct shfi_cm_path primary, alternate;
	__u8 private_data[92];
};

struct shfi_cm_rep {
	__u8 local_id[4];
	__u8 remote_id[4];
	__u8 qkey[4];
	__u8 qpn[3];
	__u8 reserved0;
	__u8 eecn[4]; /* XRC has its QP number in the first three */
	__u8 psn[3];
	__u8 reserved1;
	__u8 responder_resources;
	__u8 initiator_depth;
	__u8 delay_failover_and_flow_control; /* 7:3, 2:1 and 0 */
	__u8 rnr_retry_count_and_srq; /* 7:5 and 4 */
	__u8 ca_guid[8];
	__u8 private_data[196];
};

struct shfi_cm_rej {
	__u8 local_id[4];
	__u8 remote_id[4];
	__u8 rejected; /* 7:6 */
	__u8 info_length;
	__u8 reason[2];
	__u8 info[72];
	__u8 private_data[148];
};

/*
 * The communication ids, which are all that is used of RTU and DREP, and begin REP, REJ and DREQ.
 */
struct shfi_cm_ids {
	__u8 local_id[4];
	__u8 remote_id[4];
};

struct shfi_cm_mra {
	struct shfi_cm_ids ids;
	__u8 acknowledged; /* 7:6, as enum shfi_cm_rejected */
	__u8 service_timeout; /* 7:3 */
};

struct shfi_cm_dreq {
	struct shfi_cm_ids ids;
	__u8 remote_qpn[3];
};

struct shfi_cm_sidr_req {
	__u8 request_id[4];
	__u8 pkey[2];
	__u8 reserved[2];
	__u8 service_id[8];
	__u8 private_data[216];
};

struct shfi_cm_sidr_rep {
	__u8 request_id[4];
	__u8 status;
	__u8 info_length;
	__u8 reserved0[2];
	__u8 qpn[3];
	__u8 reserved1;
	__u8 service_id[8];
	__u8 qkey[4];
	__u8 info[72];
	__u8 private_data[136];
};

union shfi_cm_message {
	__u8 bytes[SHFI_CM_MESSAGE_SIZE];
	struct shfi_cm_ids ids;
	struct shfi_cm_req req;
	struct shfi_cm_rep rep;
	struct shfi_cm_rej rej;
	struct shfi_cm_mra mra;
	struct shfi_cm_dreq dreq;
	struct shfi_cm_sidr_req sidr_req;
	struct shfi_cm_sidr_rep sidr_rep;
};

_Static_assert(sizeof(union shfi_cm_message) == SHFI_CM_MESSAGE_SIZE &&
		       sizeof(struct shfi_cm_req) == SHFI_CM_MESSAGE_SIZE &&
		       sizeof(struct shfi_cm_rep) == SHFI_CM_MESSAGE_SIZE &&
		       sizeof(struct shfi_cm_rej) == SHFI_CM_MESSAGE_SIZE &&
		       sizeof(struct shfi_cm_sidr_rep) == SHFI_CM_MESSAGE_SIZE,
	       "a message has the wrong size");

/*
 * The RDMA IP CM header, at the start of a request's private data. IPv4 uses the last four bytes.
 */
struct shfi_cm_ip_header {
	__u8 version;
	__u8 ip_version; /* 7:4 */
	__u8 source_port[2];
	__u8 source[16];
	__u8 destination[16];
};

/* 4 or 6, or something else if the private data has no such header. */
static inline unsigned int
shfi_cm_ip_version(const struct shfi_cm_ip_header *header)
{
	return header->version ? 0 : header->ip_version >> 4;
}

#endif
