/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Management datagrams and their attributes, in InfiniBand's own layout. Linux and rdma-core each
 * have headers for some of these, but this code is compiled for both, and they share none.
 */
#ifndef SHFI_FABRIC_SUBNET_MAD_H
#define SHFI_FABRIC_SUBNET_MAD_H

#include <rdma/softhfi-subnet.h>

#define SHFI_MAD_SIZE 256
#define SHFI_MAD_BASE_VERSION 1
#define SHFI_QP1_QKEY 0x80010000

enum shfi_mad_class {
	SHFI_CLASS_LID_ROUTED = 0x01,
	SHFI_CLASS_SA = 0x03,
	SHFI_CLASS_PERFORMANCE = 0x04,
	SHFI_CLASS_DEVICE_MANAGEMENT = 0x06,
	SHFI_CLASS_CM = 0x07,
	SHFI_CLASS_DEVICE_ADMINISTRATION = 0x10,
	SHFI_CLASS_BIS = 0x12,
	SHFI_CLASS_FIRST_WITH_OUI = 0x30,
	SHFI_CLASS_LAST_WITH_OUI = 0x4f,
	SHFI_CLASS_DIRECTED_ROUTE = 0x81,
};

enum shfi_mad_method {
	SHFI_MAD_GET = 0x01,
	SHFI_MAD_SET = 0x02,
	SHFI_MAD_SEND = 0x03,
	SHFI_MAD_TRAP = 0x05,
	SHFI_MAD_TRAP_REPRESS = 0x07,
	SHFI_MAD_GET_TABLE = 0x12,
	SHFI_MAD_DELETE = 0x15,
	SHFI_MAD_RESPONSE = 0x80,
};

enum shfi_mad_status {
	SHFI_MAD_BAD_VERSION = 0x0004,
	SHFI_MAD_BAD_METHOD = 0x0008,
	SHFI_MAD_UNSUPPORTED = 0x000c,
	SHFI_MAD_INVALID = 0x001c,
	SHFI_SA_NO_RESOURCES = 0x0100,
	SHFI_SA_REQUEST_INVALID = 0x0200,
	SHFI_SA_NO_RECORDS = 0x0300,
	SHFI_SA_TOO_MANY_RECORDS = 0x0400,
	SHFI_SMP_RETURNS = 0x8000, /* the direction bit of a directed route */
};

enum shfi_mad_attribute {
	SHFI_CLASS_PORT_INFO = 0x01,
	SHFI_NOTICE = 0x02,

	SHFI_NODE_DESCRIPTION = 0x10,
	SHFI_NODE_INFO = 0x11,
	SHFI_SWITCH_INFO = 0x12,
	SHFI_GUID_INFO = 0x14,
	SHFI_PORT_INFO = 0x15,
	SHFI_PKEY_TABLE = 0x16,
	SHFI_SL_TO_VL_TABLE = 0x17,
	SHFI_VL_ARBITRATION_TABLE = 0x18,
	SHFI_LINEAR_FORWARDING_TABLE = 0x19,
	SHFI_MULTICAST_FORWARDING_TABLE = 0x1b,
	SHFI_SM_INFO = 0x20,
	SHFI_FDR10_PORT_INFO = 0xff90, /* Mellanox's ExtendedPortInfo */

	SHFI_PMA_COUNTERS = 0x12,
	SHFI_PMA_COUNTERS_EXTENDED = 0x1d,

	SHFI_NODE_RECORD = 0x11,
	SHFI_PORT_INFO_RECORD = 0x12,
	SHFI_SWITCH_INFO_RECORD = 0x14,
	SHFI_SM_INFO_RECORD = 0x18,
	SHFI_LINK_RECORD = 0x20,
	SHFI_SERVICE_RECORD = 0x31,
	SHFI_PATH_RECORD = 0x35,
	SHFI_MEMBER_RECORD = 0x38,
};

struct shfi_mad_header {
	__u8 base_version, class, class_version, method;
	__u8 status[2];
	__u8 hop_pointer, hop_count; /* of a directed route */
	__u8 transaction[8];
	__u8 attribute[2];
	__u8 reserved[2];
	__u8 modifier[4];
};

static inline bool shfi_class_is_smp(__u8 class)
{
	return class == SHFI_CLASS_LID_ROUTED ||
	       class == SHFI_CLASS_DIRECTED_ROUTE;
}

static inline bool shfi_class_has_oui(__u8 class)
{
	return class >= SHFI_CLASS_FIRST_WITH_OUI &&
	       class <= SHFI_CLASS_LAST_WITH_OUI;
}

static inline bool shfi_mad_is_response(const struct shfi_mad_header *mad)
{
	return (mad->method & SHFI_MAD_RESPONSE) ||
	       mad->method == SHFI_MAD_TRAP_REPRESS;
}

static inline bool shfi_mad_is_get_or_set(const struct shfi_mad_header *mad)
{
	return mad->method == SHFI_MAD_GET || mad->method == SHFI_MAD_SET;
}

static inline void shfi_mad_set_status(struct shfi_mad_header *mad,
				       __u16 status)
{
	SHFI_PUT(mad->status,
		 status | (mad->class == SHFI_CLASS_DIRECTED_ROUTE ?
				   SHFI_SMP_RETURNS :
				   0));
}

/* Turns a request's header into that of its response. */
static inline void shfi_mad_turn(struct shfi_mad_header *mad, __u16 status)
{
	mad->method =
		SHFI_MAD_RESPONSE |
		(mad->method == SHFI_MAD_SET ? SHFI_MAD_GET : mad->method);
	shfi_mad_set_status(mad, status);
}

/*
 * The other end of a MAD, as one port sees it: the destination of a MAD that it sends, and the source
 * of one that it receives. So the address with which a request arrives is that for its response.
 */
struct shfi_mad_address {
	__u32 long_lid; /* in place of @lid, which is then permissive; or zero */
	__u16 port; /* its index in the subnet */
	__u16 lid;
	__u8 path_bits, pkey_index; /* of @port itself */
	__u8 sl;
	__u8 has_grh;
	__u8 gid[SHFI_GID_SIZE];
};

/* One MAD, or a whole RMPP message. @data has room for SHFI_MAD_SIZE bytes, even if @size is less. */
struct shfi_mad_packet {
	struct shfi_mad_address address;
	__u32 size;
	void *data;
};

/* Subnet management */

#define SHFI_SMP_DATA_SIZE 64

struct shfi_smp {
	struct shfi_mad_header header;
	__u8 m_key[8];
	__u8 dr_slid[2], dr_dlid[2];
	__u8 reserved[28];
	__u8 data[SHFI_SMP_DATA_SIZE];
	__u8 initial_path[64], return_path[64];
};

struct shfi_node_info {
	__u8 base_version, class_version, type, ports;
	__u8 system_guid[8], guid[8], port_guid[8];
	__u8 partition_cap[2];
	__u8 device_id[2];
	__u8 revision[4];
	__u8 local_port;
	__u8 vendor[3];
};

enum shfi_port_capability {
	SHFI_PORT_IS_SM = 1 << 1,
	SHFI_PORT_HAS_TRAPS = 1 << 3,
	SHFI_PORT_HAS_SL_MAPPING = 1 << 6,
	SHFI_PORT_HAS_SYSTEM_GUID = 1 << 11,
	SHFI_PORT_HAS_EXTENDED_SPEEDS = 1 << 14,
	SHFI_PORT_HAS_CAPABILITIES_2 = 1 << 15,
	SHFI_PORT_HAS_CM = 1 << 16,
	SHFI_PORT_HAS_CAPABILITY_NOTICE = 1 << 22,
	SHFI_PORT_HAS_REREGISTRATION = 1 << 25,
	SHFI_PORT_HAS_MFT_TOP = 1 << 30,
};

/* Where two fields share a byte, the first has the high bits. */
struct shfi_port_info {
	__u8 m_key[8];
	__u8 gid_prefix[8];
	__u8 lid[2], sm_lid[2];
	__u8 capabilities[4];
	__u8 diagnostic_code[2];
	__u8 m_key_lease[2];
	__u8 local_port;
	__u8 widths_enabled, widths_supported, width;
	__u8 speeds_supported_and_state;
	__u8 phys_state_and_default;
	__u8 protection_and_lmc; /* 7:6 and 2:0 */
	__u8 speed_and_speeds_enabled;
	__u8 mtu_and_sm_sl;
	__u8 vl_cap_and_init_type;
	__u8 vl_high_limit;
	__u8 vl_arbitration_caps[2];
	__u8 init_reply_and_mtu_cap;
	__u8 stalls_and_queue_life;
	__u8 vls_and_enforcement;
	__u8 m_key_violations[2], pkey_violations[2], qkey_violations[2];
	__u8 guid_cap;
	__u8 reregister_and_timeout; /* 7 and 4:0 */
	__u8 response_time;
	__u8 error_thresholds;
	__u8 max_credit_hint[2];
	__u8 xdr; /* active, supported and enabled: 6:5, 4:3 and 2:0 */
	__u8 round_trip[3];
	__u8 capabilities_2[2];
	__u8 extended_speed_and_supported;
	__u8 extended_speeds_enabled;
};

#define SHFI_REREGISTER 0x80
#define SHFI_SUBNET_TIMEOUT_MASK 0x1f
/* PortInfo's extended speeds are FDR to NDR. */
#define SHFI_EXTENDED_SPEED_SHIFT 4

struct shfi_fdr10_port_info {
	__u8 reserved0[7], supported;
	__u8 reserved1[3], enabled;
	__u8 reserved2[3], active;
};

struct shfi_switch_info {
	__u8 lft_cap[2], random_table_cap[2], mft_cap[2];
	__u8 lft_top[2];
	__u8 default_ports[3];
	__u8 lifetime_and_change; /* 7:3 and 2 */
	__u8 lids_per_port[2];
	__u8 enforcement_cap[2];
	__u8 capabilities;
	__u8 reserved;
	__u8 mft_top[2];
};

#define SHFI_PORT_STATE_CHANGE 0x04

struct shfi_sm_info {
	__u8 guid[8], sm_key[8];
	__u8 activity[4];
	__u8 priority_and_state;
};

struct shfi_trap {
	__u8 type; /* with the high bit set, as it is generic */
	__u8 producer[3];
	__u8 number[2];
	__u8 issuer_lid[2];
	__u8 count[2];
	union {
		__u8 switch_lid[2];
		struct {
			__u8 reserved0[2], lid[2], reserved1[2],
				capabilities[4];
		};
	};
};

struct shfi_class_port_info {
	__u8 base_version, class_version;
	__u8 capabilities[2];
	__u8 capabilities_2_and_response_time[4]; /* 31:5 and 4:0 */
};

/* 4.096 microseconds times two to this: 268 ms. */
#define SHFI_RESPONSE_TIME 16

/* RMPP and subnet administration */

enum shfi_rmpp_type {
	SHFI_RMPP_DATA = 1,
	SHFI_RMPP_ACK,
};

enum shfi_rmpp_flags {
	SHFI_RMPP_ACTIVE = 1 << 0,
	SHFI_RMPP_FIRST = 1 << 1,
	SHFI_RMPP_LAST = 1 << 2,
};

#define SHFI_RMPP_VERSION 1
#define SHFI_MAX_RMPP_SIZE (128U << 20)

struct shfi_rmpp_mad {
	struct shfi_mad_header header;
	__u8 version, type, flags, status;
	__u8 segment[4];
	__u8 length[4]; /* of the payload; in an ACK, the end of the window */
};

/* Of the classes that have one. */
#define SHFI_OUI_OFFSET 37

#define SHFI_SA_VERSION 2

struct shfi_sa_mad {
	struct shfi_rmpp_mad rmpp;
	__u8 sm_key[8];
	__u8 record_size[2]; /* in units of 8 bytes */
	__u8 reserved[2];
	__u8 components[8];
	__u8 data[200];
};

/* The selector of a record's MTU, rate or lifetime, and what it leaves for the value. */
#define SHFI_EXACTLY 0x80
#define SHFI_SELECTED_VALUE 0x3f

#define SHFI_RATE_100_GBPS 16
#define SHFI_PACKET_LIFETIME 14 /* 67 ms */
#define SHFI_IPOIB_QKEY 0x0b1b

enum shfi_path_component {
	SHFI_PATH_SERVICE_ID = 3 << 0,
	SHFI_PATH_DGID = 1 << 2,
	SHFI_PATH_SGID = 1 << 3,
	SHFI_PATH_DLID = 1 << 4,
	SHFI_PATH_SLID = 1 << 5,
	SHFI_PATH_TRAFFIC_CLASS = 1 << 10,
	SHFI_PATH_IS_REVERSIBLE = 1 << 11,
	SHFI_PATH_COUNT = 1 << 12,
	SHFI_PATH_PKEY = 1 << 13,
	SHFI_PATH_QOS_CLASS = 1 << 14,
	SHFI_PATH_SL = 1 << 15,
	SHFI_PATH_MTU_SELECTOR = 1 << 16,
	SHFI_PATH_MTU = 1 << 17,
	SHFI_PATH_RATE_SELECTOR = 1 << 18,
	SHFI_PATH_RATE = 1 << 19,
};

#define SHFI_REVERSIBLE 0x80

struct shfi_path_record {
	__u8 service_id[8];
	__u8 dgid[16];
	__u8 sgid[16];
	__u8 dlid[2];
	__u8 slid[2];
	__u8 flow_label[3];
	__u8 hop_limit;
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

enum shfi_member_component {
	SHFI_MEMBER_MGID = 1 << 0,
	SHFI_MEMBER_PORT_GID = 1 << 1,
	SHFI_MEMBER_QKEY = 1 << 2,
	SHFI_MEMBER_MLID = 1 << 3,
	SHFI_MEMBER_TRAFFIC_CLASS = 1 << 6,
	SHFI_MEMBER_PKEY = 1 << 7,
	SHFI_MEMBER_SL = 1 << 12,
	SHFI_MEMBER_FLOW_LABEL = 1 << 13,
	SHFI_MEMBER_JOIN_STATE = 1 << 16,
};

enum shfi_join_state {
	SHFI_JOINS_FULLY = 1 << 0,
	SHFI_JOINS_TO_SEND = 1 << 3,
};

struct shfi_member_record {
	__u8 mgid[16];
	__u8 port_gid[16];
	__u8 qkey[4];
	__u8 mlid[2];
	__u8 mtu;
	__u8 traffic_class;
	__u8 pkey[2];
	__u8 rate;
	__u8 lifetime;
	__u8 sl_and_flow_label[3]; /* 23:20 and 19:0 */
	__u8 hop_limit;
	__u8 scope_and_state;
	__u8 reserved[7];
};

/* An MGID of link-local scope begins with one of these, and then has its partition. */
#define SHFI_IPV4_GROUPS 0xff12401bU
#define SHFI_IPV6_GROUPS 0xff12601bU
#define SHFI_ASSIGNED_GROUPS 0xff12a01bU

static inline void shfi_begin_mgid(__u8 mgid[16], __u32 signature, __u16 pkey)
{
	memset(mgid, 0, SHFI_GID_SIZE);
	shfi_put_be(mgid, 4, signature);
	shfi_put_be(mgid + 4, 2, pkey | SHFI_FULL_MEMBER);
}

static inline void shfi_broadcast_mgid(__u8 mgid[16], __u16 pkey)
{
	shfi_begin_mgid(mgid, SHFI_IPV4_GROUPS, pkey);
	shfi_put_be(mgid + 12, 4, 0xffffffff);
}

SHFI_ASSERT_SIZE(struct shfi_smp, SHFI_MAD_SIZE);
SHFI_ASSERT_SIZE(struct shfi_sa_mad, SHFI_MAD_SIZE);
SHFI_ASSERT_SIZE(struct shfi_node_info, 40);
SHFI_ASSERT_SIZE(struct shfi_port_info, SHFI_SMP_DATA_SIZE);
SHFI_ASSERT_SIZE(struct shfi_switch_info, 20);
SHFI_ASSERT_SIZE(struct shfi_path_record, 64);
SHFI_ASSERT_SIZE(struct shfi_member_record, 56);

#endif
