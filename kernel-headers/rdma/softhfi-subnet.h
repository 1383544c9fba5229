/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A subnet: its nodes, their ports and cables, and the switches' forwarding tables. It is one block
 * of memory with no pointers, which the back end writes and every provider maps for reading.
 *
 * A reader may meet a change that is half made. So whatever can change is bounded before it is used
 * as an index, and the reader looks again once @changes has stepped.
 */
#ifndef SHFI_SUBNET_H
#define SHFI_SUBNET_H

#include <rdma/softhfi-abi.h>
#include <rdma/softhfi-ip.h>

#define SHFI_MAX_NODES 8192
#define SHFI_MAX_SWITCH_PORTS 254
/* So that a path can hold either the index of a port or a multicast LID. */
#define SHFI_MAX_SUBNET_PORTS SHFI_FIRST_MULTICAST_LID
#define SHFI_NO_PORT 0xffff

#define SHFI_SUBNET_PREFIX 0xfe80000000000000ULL
#define SHFI_MAX_LMC 7
#define SHFI_FULL_MEMBER 0x8000

/*
 * As on Omni-Path, a LID may have 24 bits. The verbs have room for 16, so such a port
 * shows the permissive LID, and has a second GID that holds the real one.
 */
#define SHFI_FIRST_LONG_MULTICAST_LID 0xf00000
#define SHFI_LID_GID_INDEX 1
#define SHFI_LID_GID_OUI 0x00066aULL
#define SHFI_MAX_LONG_LIDS 256

/* A linear forwarding table has an entry for each unicast LID, and then for each of @long_ports. */
#define SHFI_LFT_SIZE (SHFI_FIRST_MULTICAST_LID + SHFI_MAX_LONG_LIDS)
/* A multicast forwarding table has a mask of ports for this many LIDs, and then one for flooding. */
#define SHFI_MFT_CAP 1024

/* Codes of the InfiniBand specification. */
enum shfi_node_type {
	SHFI_NODE_CA = 1,
	SHFI_NODE_SWITCH,
	SHFI_NODE_ROUTER,
};

enum shfi_port_state {
	SHFI_PORT_DOWN = 1,
	SHFI_PORT_INIT,
	SHFI_PORT_ARMED,
	SHFI_PORT_ACTIVE,
};

enum shfi_phys_state {
	SHFI_PHYS_SLEEP = 1,
	SHFI_PHYS_POLLING,
	SHFI_PHYS_DISABLED,
	SHFI_PHYS_LINK_UP = 5,
};

enum shfi_width {
	SHFI_WIDTH_1X = 1 << 0,
	SHFI_WIDTH_4X = 1 << 1,
	SHFI_WIDTH_8X = 1 << 2,
	SHFI_WIDTH_12X = 1 << 3,
	SHFI_WIDTH_2X = 1 << 4,
};

/* As the verbs have them. PortInfo spreads them over several fields. */
enum shfi_speed {
	SHFI_SPEED_SDR = 1 << 0,
	SHFI_SPEED_DDR = 1 << 1,
	SHFI_SPEED_QDR = 1 << 2,
	SHFI_SPEED_FDR10 = 1 << 3,
	SHFI_SPEED_FDR = 1 << 4,
	SHFI_SPEED_EDR = 1 << 5,
	SHFI_SPEED_HDR = 1 << 6,
	SHFI_SPEED_NDR = 1 << 7,
	SHFI_SPEED_XDR = 1 << 8,
};

#define SHFI_MTU_4096 5
#define SHFI_MANAGEMENT_VL 15

/* As PortInfo has them, beside OperationalVLs. */
#define SHFI_ENFORCES_INBOUND 0x08
#define SHFI_ENFORCES_OUTBOUND 0x04

/* InfiniBand's standard counters, as far as they can be other than zero. */
enum shfi_port_counter {
	SHFI_SYMBOL_ERRORS,
	SHFI_LINK_DOWNED,
	SHFI_RCV_ERRORS,
	SHFI_XMIT_DISCARDS,
	SHFI_XMIT_CONSTRAINT_ERRORS,
	SHFI_RCV_CONSTRAINT_ERRORS,
	SHFI_XMIT_BYTES,
	SHFI_RCV_BYTES,
	SHFI_XMIT_PACKETS,
	SHFI_RCV_PACKETS,
	SHFI_UNICAST_XMIT_PACKETS,
	SHFI_UNICAST_RCV_PACKETS,
	SHFI_MULTICAST_XMIT_PACKETS,
	SHFI_MULTICAST_RCV_PACKETS,
	SHFI_PORT_COUNTERS
};

#define SHFI_VL_ARBITRATION_CAP 8

/* An end port is one that has a LID and a GID: each port of an adapter, and port 0 of a switch. */
struct shfi_subnet_port {
	/* These never change. */
	__be64 guid;
	__u16 node;
	__u16 peer; /* the port at the other end of its cable, or SHFI_NO_PORT */
	__u8 number;
	__u8 is_of_switch;

	__u8 state, phys_state;
	__u32 lid;
	__u8 lmc;
	__u8 mtu; /* NeighborMTU */
	__u8 enforces;
	__u8 controls_congestion;
	__u8 gid_prefix[8];
	__u16 pkeys[SHFI_PKEY_TABLE_LEN];
	__u8 sl_to_vl[8];

	/* The rest concerns only management. Widths and speeds are masks. */
	__u32 capabilities;
	__u16 sm_lid;
	__u16 speed, speeds_supported, speeds_enabled, speeds_of_cable;
	__u8 width, widths_supported, widths_enabled, widths_of_cable;
	__u8 mtu_cap;
	__u8 is_unplugged;
	/* These step with each loss of the link, and each ClientReregister. */
	__u8 link_losses, reregistrations;
	__u8 owes_trap;
	__u8 reserved;
	/* A PortInfo, with the fields that a manager may set and that are not above. */
	__u8 info[64];
	__u8 vl_arbitration[2][2 * SHFI_VL_ARBITRATION_CAP];
	/* The traffic of an adapter's port is counted by its endpoints instead. */
	__aligned_u64 counters[SHFI_PORT_COUNTERS];
};

struct shfi_subnet_node {
	__be64 guid, system_guid;
	__u32 vendor;
	__u16 device_id;
	__u16 first_port; /* the index of a switch's port 0, or of an adapter's port 1 */
	__u8 type;
	__u8 ports;
	__u8 room; /* for ports, which an adapter without a topology file gets as programs ask for them */
	__u8 has_enhanced_port_0;
	__u32 tables; /* the offset of a switch's forwarding tables */
	char description[SHFI_NAME_SIZE];
	char id[SHFI_NAME_SIZE]; /* in the topology file */

	/* Of a switch. */
	__u16 lft_top, mft_top;
	__u8 default_ports[3];
	__u8 lifetime;
	__u8 has_port_changed; /* PortStateChange */

	__u8 is_device; /* programs can use it */
	__u8 reserved[6];
};

struct shfi_subnet {
	__u32 changes; /* steps after the rest has been written */
	__u32 sequence; /* odd while the rest is being written */
	__u32 size;
	__u32 nodes; /* their offset */
	__u32 node_count, port_count;
	__aligned_u64
		topology; /* a hash of the topology file, or zero if there is none */
	__u16 home; /* the end port of the built-in manager */
	__u16 first_host; /* the node of a program that names none */
	__u8 is_roce; /* then it has one port, which stands for every device's */
	__u8 has_manager; /* the built-in one */
	/* The built-in manager is in charge. It keeps no groups, so switches flood every multicast. */
	__u8 is_self_managed;
	__u8 needs_routing;
	__u32 long_port_count;
	__u16 long_ports
		[SHFI_MAX_LONG_LIDS]; /* those that have long LIDs, or SHFI_NO_PORT */
	struct shfi_subnet_port ports[];
};

static inline struct shfi_subnet_node *
shfi_subnet_node(const struct shfi_subnet *subnet, __u32 index)
{
	return (struct shfi_subnet_node *)((char *)subnet + subnet->nodes) +
	       index;
}

static inline struct shfi_subnet_node *
shfi_node_of(const struct shfi_subnet *subnet, __u32 port)
{
	return shfi_subnet_node(subnet, subnet->ports[port].node);
}

/* The index of the node's port @number, or SHFI_NO_PORT. */
static inline __u32 shfi_node_port(const struct shfi_subnet_node *node,
				   __u32 number)
{
	__u32 first = node->type != SHFI_NODE_SWITCH;

	return number >= first && number <= node->ports ?
		       node->first_port + number - first :
		       SHFI_NO_PORT;
}

static inline bool shfi_is_end_port(const struct shfi_subnet_port *port)
{
	return !port->is_of_switch || !port->number;
}

/* The end port that answers for @port. */
static inline __u32 shfi_end_port(const struct shfi_subnet *subnet, __u32 port)
{
	return subnet->ports[port].is_of_switch ?
		       port - subnet->ports[port].number :
		       port;
}

/* Each entry is one more than its port's number, so that an untouched table leads nowhere. */
static inline __u8 *shfi_lft_of(const struct shfi_subnet *subnet,
				const struct shfi_subnet_node *node)
{
	return (__u8 *)subnet + node->tables;
}

/* How many words of 16 bits a switch's mask of ports has. */
static inline __u32 shfi_mask_words(const struct shfi_subnet_node *node)
{
	return node->room / 16 + 1;
}

static inline __u16 *shfi_mft_row(const struct shfi_subnet *subnet,
				  const struct shfi_subnet_node *node,
				  __u32 row)
{
	return (__u16 *)(shfi_lft_of(subnet, node) + SHFI_LFT_SIZE) +
	       (size_t)row * shfi_mask_words(node);
}

static inline __u32 shfi_mtu_bytes(__u8 code)
{
	return 128U << (code & 7);
}

static inline __u32 shfi_lanes_of(__u8 width)
{
	static const __u8 lanes[] = { 1, 4, 8, 12, 2 };

	return lanes[__builtin_ctz(width | SHFI_WIDTH_2X)];
}

/* The nominal rate of a link. */
static inline __u32 shfi_link_mbps(__u8 width, __u16 speed)
{
	static const __u32 of_lane[] = { 2500,	5000,  10000,  10000, 14000,
					 25000, 50000, 100000, 200000 };

	return shfi_lanes_of(width) *
	       of_lane[__builtin_ctz(speed | SHFI_SPEED_XDR)];
}

static inline bool shfi_lid_is_long(__u32 lid)
{
	return lid >= SHFI_FIRST_MULTICAST_LID;
}

static inline __u16 shfi_short_lid(__u32 lid)
{
	return shfi_lid_is_long(lid) ? SHFI_PERMISSIVE_LID : lid;
}

static inline __u32 shfi_path_bits(const struct shfi_subnet_port *port)
{
	return (1U << (port->lmc & SHFI_MAX_LMC)) - 1;
}

static inline bool shfi_port_has_lid(const struct shfi_subnet_port *port,
				     __u32 lid)
{
	return port->lid && !((lid ^ port->lid) & ~shfi_path_bits(port));
}

static inline void shfi_port_gid(const struct shfi_subnet_port *port,
				 __u8 gid[SHFI_GID_SIZE])
{
	memcpy(gid, port->gid_prefix, sizeof(port->gid_prefix));
	memcpy(gid + 8, &port->guid, sizeof(port->guid));
}

/* The second GID of a port that has a long LID. */
static inline void shfi_lid_gid(const struct shfi_subnet_port *port, __u8 bits,
				__u8 gid[SHFI_GID_SIZE])
{
	memcpy(gid, port->gid_prefix, sizeof(port->gid_prefix));
	shfi_put_be(gid + 8, 8, SHFI_LID_GID_OUI << 40 | port->lid | bits);
}

/* Returns the LID that @gid holds, or zero for a GID of another kind. */
static inline __u32 shfi_lid_in_gid(const __u8 gid[SHFI_GID_SIZE])
{
	return shfi_get_be(gid + 8, 3) == SHFI_LID_GID_OUI ?
		       shfi_get_be(gid + 12, 4) :
		       0;
}

static inline bool shfi_port_has_gid(const struct shfi_subnet_port *port,
				     const __u8 gid[SHFI_GID_SIZE])
{
	/* A port answers to the default prefix, whichever its manager has given it. */
	if (memcmp(gid, port->gid_prefix, sizeof(port->gid_prefix)) != 0 &&
	    shfi_get_be(gid, 8) != SHFI_SUBNET_PREFIX)
		return false;
	return !memcmp(gid + 8, &port->guid, sizeof(port->guid)) ||
	       (shfi_lid_is_long(port->lid) &&
		shfi_port_has_lid(port, shfi_lid_in_gid(gid)));
}

static inline __u16 shfi_partition_of(__u16 pkey)
{
	return pkey & ~SHFI_FULL_MEMBER;
}

/* Two limited members of a partition cannot communicate. */
static inline bool shfi_pkeys_match(__u16 a, __u16 b)
{
	return shfi_partition_of(a) &&
	       shfi_partition_of(a) == shfi_partition_of(b) &&
	       ((a | b) & SHFI_FULL_MEMBER);
}

/* The index of the first key of @port that matches @pkey, or -1. */
static inline int shfi_match_pkey(const struct shfi_subnet_port *port,
				  __u16 pkey)
{
	for (int index = 0; index < SHFI_PKEY_TABLE_LEN; index++)
		if (shfi_pkeys_match(port->pkeys[index], pkey))
			return index;
	return -1;
}

/* The index of the port's key for the partition of @pkey, or -1. A full membership is preferred. */
static inline int shfi_find_pkey(const struct shfi_subnet_port *port,
				 __u16 pkey)
{
	int index = shfi_match_pkey(port, shfi_partition_of(pkey));

	return index >= 0 ? index :
			    shfi_match_pkey(port, pkey | SHFI_FULL_MEMBER);
}

#endif
