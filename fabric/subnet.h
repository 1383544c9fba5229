/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The answers that an SA would give. The records have InfiniBand's own layout. */
#ifndef SHFI_FABRIC_SUBNET_H
#define SHFI_FABRIC_SUBNET_H

#include "attributes.h"
#include "platform.h"

#define SHFI_RATE_100_GBPS 16
#define SHFI_PACKET_LIFETIME 14 /* 67 ms */
#define SHFI_IPOIB_QKEY 0x0b1b

/* The selector of a record's MTU, rate or lifetime. */
#define SHFI_EXACTLY 0x80

struct shfi_path_record {
	__u8 service_id[8];
	__u8 dgid[16];
	__u8 sgid[16];
	__u8 dlid[2];
	__u8 slid[2];
	__u8 flow_label_and_hop_limit[4];
	__u8 traffic_class;
	__u8 reversible_and_count;
	__u8 pkey[2];
	__u8 qos_class_and_sl[2];
	__u8 mtu;
	__u8 rate;
	__u8 lifetime;
	__u8 preference;
	__u8 reserved[6];
};

struct shfi_fabric_device;

/* Fills in the path from the port to itself. The service id and traffic class are left alone. */
void shfi_fabric_path(const struct shfi_fabric_device *device,
		      struct shfi_path_record *path);

/* Returns a multicast group's LID. If @mgid is zero, a new MGID is first assigned to it. */
__u16 shfi_group_lid(__u8 mgid[16]);

#endif
