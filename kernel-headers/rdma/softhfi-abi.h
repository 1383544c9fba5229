/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The ABI between the softhfi provider and its two back ends.
 *
 * Objects are made by the standard uverbs commands, with the driver data
 * below. Everything else goes through the methods of SHFI_OBJECT_DRIVER.
 */
#ifndef SHFI_ABI_H
#define SHFI_ABI_H

#include <linux/types.h>

/*
 * Covers this file and the layout of link memory: two providers meet only
 * through a back end, so matching it means that they match each other. The
 * numbers start high so that no other provider's range includes them.
 */
#define SHFI_ABI_VERSION 1015

/* Far above enum rdma_driver_id. Zero would mean "any driver". */
#define SHFI_DRIVER_ID 0x5357

/* Limits of one user. A command that would pass one gives EDQUOT. */
#define SHFI_USER_CONTEXTS 4096
#define SHFI_USER_ENDPOINTS 2048
#define SHFI_USER_QPS (1 << 19)
#define SHFI_USER_OBJECTS (1 << 21)
#define SHFI_USER_BLOCKS (SHFI_QPN_BLOCKS / 2)
#define SHFI_USER_LINKS (1 << 17)
#define SHFI_USER_LINKS_TO_STRANGER 768 /* to one endpoint of another user */
#define SHFI_USER_LINKS_TO_KERNEL 16 /* on one device; root has no such limit */
#define SHFI_USER_EVENTS (1 << 18)
#define SHFI_USER_CM_TAPS 1024

/* Limits of one context. */
#define SHFI_MAX_PD (1 << 16)
#define SHFI_MAX_CQ (1 << 17)
#define SHFI_MAX_MR (1 << 18)
#define SHFI_MAX_MW (1 << 17)
#define SHFI_MAX_QP (1 << 17)
#define SHFI_MAX_SRQ (1 << 16)
#define SHFI_MAX_AH (1 << 20)
#define SHFI_MAX_ENDPOINTS 1024

/* Limits of one endpoint, queue or request. */
#define SHFI_MAX_LINKS 1024
#define SHFI_KERNEL_LINKS 64 /* of the kernel's endpoint */
#define SHFI_MAX_CQE ((1 << 22) - 1)
#define SHFI_MAX_QP_WR (1 << 15)
#define SHFI_MAX_SRQ_WR (1 << 20)
#define SHFI_MAX_SGE 32
#define SHFI_MAX_INLINE 512
#define SHFI_MAX_RD_ATOMIC 16
#define SHFI_MAX_MESSAGE (1U << 31)

/* Limits of a fabric, a multicast group and an XRC domain. */
#define SHFI_MAX_GROUPS 1024
#define SHFI_MAX_MEMBERS 256
#define SHFI_MAX_TARGETS (1 << 13)

/* Limits of the RoCE devices of one network namespace, and of each. */
#define SHFI_MAX_ADDRESSES 128
#define SHFI_MAX_STEERED_BLOCKS 512
#define SHFI_ROCE_GID_TABLE_LEN 32

/* The InfiniBand devices of one host, and the ports of each. */
#define SHFI_MAX_DEVICES 8
#define SHFI_MAX_PORTS 4

/* For a node's description of 64 bytes, and a zero. */
#define SHFI_NAME_SIZE 72

/* RoCE's only one. */
#define SHFI_PORT 1
#define SHFI_FIRST_MULTICAST_LID 0xc000
#define SHFI_PERMISSIVE_LID 0xffff
#define SHFI_MULTICAST_QPN 0xffffff
#define SHFI_DEFAULT_PKEY 0xffff
#define SHFI_GID_TABLE_LEN 4
#define SHFI_PKEY_TABLE_LEN 16

/* The bits of a QP number above these name the endpoint that owns it. */
#define SHFI_QPN_BLOCK_BITS 10
#define SHFI_QPN_BLOCK_SIZE (1 << SHFI_QPN_BLOCK_BITS)
#define SHFI_QPN_BLOCKS (1 << 13)
#define SHFI_QP_SLOTS (1 << 18)

/* A memory key is 4 random bits, a scrambled index into the key table, and a tag. */
#define SHFI_KEY_TAG_BITS 8
#define SHFI_KEY_SLOTS (1 << 20)
/* Their product is one, modulo SHFI_KEY_SLOTS. */
#define SHFI_KEY_SCRAMBLER 0x9e377U
#define SHFI_KEY_UNSCRAMBLER 0x3e647U
#define SHFI_KEY_INDEX(key) \
	(((key) >> SHFI_KEY_TAG_BITS) * SHFI_KEY_UNSCRAMBLER % SHFI_KEY_SLOTS)
#define SHFI_KEY_ENTRY_SIZE 64ULL
#define SHFI_KEY_TABLE_SIZE (SHFI_KEY_SLOTS * SHFI_KEY_ENTRY_SIZE)

#define SHFI_LANES 4
/* An endpoint of a RoCE device begins with a channel to receive on, and SHFI_LANES to send on. */
#define SHFI_ROCE_CHANNELS (1 + SHFI_LANES)
/* With some for those, and for the closed links that keep the QPs of peers that have ended. */
#define SHFI_MAX_LANES (SHFI_MAX_LINKS * SHFI_LANES + 64)
/* The paths whose traffic an endpoint counts apart, in all and for each link that it has had. */
#define SHFI_MAX_COUNTED_PATHS (1 << 14)
#define SHFI_COUNTED_PATHS_PER_LINK 512
#define SHFI_LINK_MEMORY_SIZE ((SHFI_LANES * 2ULL * 548 + 72) * 1024)
#define SHFI_SDMA_RINGS_SIZE 12288

enum shfi_counter {
	SHFI_COUNT_PIO_PACKETS,
	SHFI_COUNT_PIO_BYTES,
	SHFI_COUNT_SDMA_PACKETS,
	SHFI_COUNT_SDMA_BYTES,
	SHFI_COUNT_RX_PACKETS,
	SHFI_COUNT_RX_BYTES,
	SHFI_COUNT_RX_REFUSED,
	SHFI_COUNT_RETRIES,
	SHFI_COUNT_RNR_NAKS,
	SHFI_COUNT_DOORBELLS,
	SHFI_COUNT_LINK_HALTS,
	SHFI_COUNT_DATAGRAMS_DROPPED,
	SHFI_COUNT_DIRECT_REQUESTS,
	SHFI_COUNT_DIRECT_BYTES,
	SHFI_COUNT_FETCHED_BYTES,
	SHFI_COUNT_HELPED_BYTES,
	SHFI_COUNT_DUPLICATES,
	SHFI_COUNT_OUT_OF_SEQUENCE,
	SHFI_COUNT_UDP_TX_PACKETS,
	SHFI_COUNT_UDP_TX_BYTES,
	SHFI_COUNT_UDP_RX_PACKETS,
	SHFI_COUNT_UDP_RX_BYTES,
	SHFI_COUNT_UDP_SEND_ERRORS,
	SHFI_COUNT_UDP_MALFORMED,
	SHFI_COUNT_UDP_CORRUPT,
	SHFI_COUNT_UDP_MISADDRESSED,
	SHFI_COUNT_EARLY_RESENDS,
	SHFI_COUNT_ECN_MARKS,
	SHFI_COUNT_CNPS_SENT,
	SHFI_COUNT_CNPS_RECEIVED,
	SHFI_COUNT_SLOWDOWNS,
	SHFI_COUNT_INJECTED_FAULTS,
	/* The back end adds a requester's counts to these three of its peer's port. */
	SHFI_COUNT_DIRECT_SERVED,
	SHFI_COUNT_DIRECT_TX_BYTES,
	SHFI_COUNT_DIRECT_RX_BYTES,
	SHFI_COUNT_TX_NO_PATH,
	SHFI_COUNT_TX_BAD_PKEY,
	SHFI_COUNT_RX_WRONG_PATH,
	SHFI_COUNT_RX_BAD_PKEY,
	SHFI_COUNT_RX_BAD_QKEY,
	SHFI_COUNT_MIGRATIONS,
	SHFI_COUNT_SDMA_DESCRIPTORS,
	SHFI_COUNT_SDMA_RING_PACKETS,
	SHFI_COUNT_SDMA_RING_BYTES,
	SHFI_COUNT_MULTICAST_TX,
	SHFI_COUNT_MULTICAST_RX,
	SHFI_COUNTERS
};

struct shfi_counters {
	__aligned_u64 value[48];
};

/* All of a path that decides which cables its packets cross. Ports are indexes in the subnet. */
union shfi_path_key {
	struct {
		__u16 source;
		__u16 destination; /* or a multicast LID */
		__u8 source_bits, destination_bits;
		__u16 is_valid;
	};
	__u64 word;
};

struct shfi_traffic {
	__aligned_u64 packets, bytes; /* that went by a ring */
	__aligned_u64 direct_requests, direct_tx_bytes, direct_rx_bytes;
};

/* What one lane has sent on one path. */
struct shfi_path_counters {
	struct shfi_counters counters;
	union shfi_path_key key;
	/* A multicast has a copy for each member, but crosses each cable once. */
	__aligned_u64 group_packets, group_bytes;
	/* The back end's: how much it has added to the counters of the ports on the way. */
	struct shfi_traffic accounted;
};

/* One GID of a RoCE device. Devices are named by the index of their interface. */
struct shfi_ip_address {
	__u8 gid[16];
	__u32 device; /* zero in a free slot */
	__u32 ifindex; /* that has the address: the device's, or one above it */
	__u32 gid_index;
};

/* What an endpoint is told of its device, whenever that changes. */
struct shfi_network {
	__u32 device; /* zero for InfiniBand */
	__u32 mtu; /* in bytes */
	__u32 gone;
	__u32 reserved;
	/* Of every device that rings lead to. */
	struct shfi_ip_address addresses[SHFI_MAX_ADDRESSES];
};

struct shfi_qp_status {
	__u16 state;
	__u16 port;
	__u32 dest_qpn;
	__u32 sq_psn;
	__u32 rq_psn;
	__u32 retries;
	__u32 rnr_naks;
	/* As of when they were last wanted. */
	__u32 sq_depth;
	__u32 rq_depth;
};

/*
 * The provider's, and never shown to a peer. The back end reads it to report,
 * and bases no decision on it but how long to wait for @has_stopped.
 */
struct shfi_endpoint_memory {
	__u32 lanes_used;
	/* The back end changes this whenever a multicast group's members do. */
	__u32 group_changes;
	struct shfi_network network;
	__u32 first_port; /* the index in the subnet of the device's port 1 */
	__u32 paths_used;
	/* The back end sets this, and the provider clears it. */
	__u32 wants_depths;
	/* Until this is set, no bad P_Key or Q_Key has been counted. */
	__u32 has_violations;
	/* The provider sets this once it has failed its QPs, as its device is gone. */
	__u32 has_stopped;
	__u8 reserved[468];
	/* A port's counters are the sum of its row here, and of the paths that start at it. */
	struct shfi_counters lanes[SHFI_MAX_PORTS][SHFI_MAX_LANES];
	struct shfi_path_counters paths[SHFI_MAX_COUNTED_PATHS];
	struct shfi_qp_status qps[SHFI_QP_SLOTS];
	/* Not used with the embedded back end, whose service could write to them. */
	__u8 sdma_rings[SHFI_MAX_LANES][SHFI_SDMA_RINGS_SIZE];
};

#define SHFI_TARGET_SLOTS (2 * SHFI_MAX_TARGETS)

/* An XRC target QP, as the processes of its domain share it. */
struct shfi_target_slot {
	struct shfi_qp_status status;
	__u32 qpn; /* the back end clears it when the QP is destroyed */
	__u32 reserved;
	__aligned_u64 provider[59];
};

struct shfi_xrcd_memory {
	/* The block of numbers behind each run of @slots, or zero. */
	__u32 blocks[SHFI_TARGET_SLOTS / SHFI_QPN_BLOCK_SIZE];
	__u8 reserved[4032];
	struct shfi_target_slot slots[SHFI_TARGET_SLOTS];
};

/* Driver data of the standard commands. */

struct shfi_get_context {
	__u32 abi_version;
	__u32 reserved;
};

/*
 * An aperture is a mapping of the command descriptor at offset zero, into which the module
 * puts the pages that it pins for regions. They stay there until the region ends, whatever
 * becomes of the application's own mapping. Only writable regions go into a writable one.
 */
#define SHFI_APERTURE_OFFSET 0

/* For a region that is pinned. It may be left out. */
struct shfi_reg_mr {
	__aligned_u64 aperture; /* the address for its first page */
};

struct shfi_create_cq_resp {
	/* The channel is a socket, which queues any event that is sent to it. */
	__u32 takes_own_events;
	__u32 reserved;
};

struct shfi_destroy_cq {
	__u32 own_events; /* that the provider has queued so */
	__u32 reserved;
};

/* Also for an XRC SRQ, which takes its number from among the QPs'. */
struct shfi_create_qp {
	__u32 endpoint;
	__u32 reserved;
};

struct shfi_create_qp_resp {
	__u32 slot; /* in the endpoint's memory, or an XRC target's domain's */
	__u32 reserved;
};

/* Driver methods. Ids from 0x1000 are the driver's name space. */

enum shfi_object_id {
	SHFI_OBJECT_DRIVER = 0x1000,
	SHFI_OBJECT_TID, /* only with the module */
};

enum shfi_method_id {
	/* IN: struct shfi_control. OUT: a member of union shfi_control_resp. */
	SHFI_METHOD_CONTROL = 0x1000,
	/* HANDLE: one of the caller's own objects. IN: struct shfi_event. */
	SHFI_METHOD_CQ_EVENT,
	SHFI_METHOD_QP_EVENT,
	SHFI_METHOD_SRQ_EVENT,
	/* For a target QP of the domain, and to all that have it open. */
	SHFI_METHOD_XRCD_EVENT,
	/* HANDLE: an XRC domain. OUT: struct shfi_attachment. */
	SHFI_METHOD_MAP_XRCD,
	/* HANDLE: a memory region. OUT: its key, as a __u32. */
	SHFI_METHOD_MR_KEY,
};

/* Apart, as the kernel leaves an object room for no more methods. */
enum shfi_tid_method_id {
	/* HANDLE: a region. IN: struct shfi_open_tid. OUT: a __u64 token. */
	SHFI_METHOD_OPEN_TID = 0x1000,
	/* IN: the token. Nothing reaches the pages through it afterwards. */
	SHFI_METHOD_CLOSE_TID,
};

/* IN and OUT have the numbers of the standard commands' driver data. */
enum shfi_attr_id {
	SHFI_ATTR_IN = 0x1000,
	SHFI_ATTR_OUT,
	SHFI_ATTR_HANDLE,
};

/* Not an asynchronous event: it goes to the CQ's completion channel. */
#define SHFI_EVENT_COMPLETION 0x100

struct shfi_event {
	__u32 type; /* enum ibv_event_type, or SHFI_EVENT_COMPLETION */
	__u32 target_qpn; /* SHFI_METHOD_XRCD_EVENT */
};

/* How two endpoints of one user may reach each other's memory. */
enum shfi_direct_route {
	SHFI_DIRECT_NEVER,
	SHFI_DIRECT_BY_CALL, /* process_vm_readv() and process_vm_writev() */
	SHFI_DIRECT_BY_MAPPING,
};

/*
 * A window shows some pinned pages to any process that has its token and the
 * owner's credentials. That maps the command descriptor, with the token as the
 * page offset, and gets a status page and then the pages. They lie wholly inside
 * a region that peers may read; and write, if the window is writable. Atomics do both.
 */
#define SHFI_MAX_TID_SIZE (64U << 20)
#define SHFI_FIRST_TID_TOKEN (1ULL << 20)

/* The page offset at which the module's command descriptor maps the subnet, for reading. */
#define SHFI_SUBNET_PAGE (SHFI_FIRST_TID_TOKEN / 2)

struct shfi_open_tid {
	__aligned_u64 offset; /* from the start of the region */
	__u32 length;
	__u32 writable;
};

struct shfi_tid_status {
	__u32 closed; /* by its owner, or by that process's end */
	__u32 missed; /* an access came after it closed, and met a dummy page */
};

enum shfi_control_op {
	SHFI_QUERY_CONTEXT,
	SHFI_OPEN_ENDPOINT,
	SHFI_CLOSE_ENDPOINT,
	/* Finds or makes the link to a QP's owner. EHOSTUNREACH if none. */
	SHFI_CONNECT,
	/* Hands over a link that the endpoint lacks. EAGAIN if none. */
	SHFI_ACCEPT_LINK,
	SHFI_DROP_LINK,
	/* EPERM unless the link's peer may send in the name of a QP. */
	SHFI_CHECK_SOURCE,
	/* The QPs attached to a multicast group. */
	SHFI_LIST_MEMBERS,
	/* RoCE. ENODATA if the source is no GID, and EINVAL if of another family. */
	SHFI_FIND_PATH,
	/* The socket to which the endpoint's packets are steered. EUSERS if not now. */
	SHFI_OPEN_RX_SOCKET,
	/* A socket to send from. */
	SHFI_OPEN_TX_SOCKET,
	/* A socket for a multicast group, which the caller then joins. */
	SHFI_OPEN_GROUP,
	/*
	 * ENXIO or ENOTUNIQ unless one node has the name, ENOENT if that has no such port, EINVAL for a
	 * bad LID or LMC, EADDRINUSE if another port has the LID, ENOLINK if there is no cable to change, and
	 * ERANGE for what the port is not capable of.
	 */
	SHFI_CHANGE_PORT,
	SHFI_REPORT_PORT,
	/* Asks the endpoint to publish how full its QPs are. */
	SHFI_WANT_DEPTHS,
	SHFI_REPORT_DEVICE,
	/* Describes the first endpoint from the given one on, or ENOENT. */
	SHFI_REPORT_ENDPOINT,
	SHFI_REPORT_QPS,
	/*
	 * With the module: a file in the doorbell's place. Each read gives a struct
	 * shfi_record, and a packet of the calling process's connection management.
	 */
	SHFI_OPEN_CM_TAP,
	/*
	 * Loses some of the CM messages that the calling process sends. The module does so
	 * until the file that it gives in the doorbell's place is closed.
	 */
	SHFI_LOSE_CM_MESSAGES,
};

struct shfi_cm_loss {
	__aligned_u64 chance; /* in 2^32 */
	__aligned_u64 state; /* of the random generator; at first the seed */
};

/* Draws the fate of one message, by Knuth's generator for MMIX. */
static inline int shfi_cm_is_lost(struct shfi_cm_loss *loss)
{
	loss->state =
		loss->state * 6364136223846793005ULL + 1442695040888963407ULL;
	return loss->state >> 32 < loss->chance;
}

struct shfi_group {
	__u8 gid[16];
	__u16 lid;
	__u8 reserved[6];
};

enum shfi_port_change_mask {
	SHFI_CHANGE_STATE = 1 << 0,
	SHFI_CHANGE_LID = 1 << 1,
	SHFI_CHANGE_LMC = 1 << 2,
	SHFI_CHANGE_PKEYS = 1 << 3,
	SHFI_CHANGE_CONGESTION_CONTROL = 1 << 4,
	SHFI_CHANGE_CABLE = 1 << 5,
	SHFI_CHANGE_WIDTH = 1 << 6,
	SHFI_CHANGE_SPEED = 1 << 7,
	SHFI_CHANGE_MTU = 1 << 8,
	SHFI_CHANGE_SYMBOL_ERRORS = 1 << 9, /* adds to them */
};

/* The codes are those of struct ibv_port_attr. */
struct shfi_port_settings {
	__u32 lid;
	__u32 symbol_errors;
	__u16 speed;
	__u8 width, mtu, lmc;
	__u8 state; /* in a change: SHFI_PORT_DOWN disables the port, and any other enables it */
	__u8 is_unplugged;
	__u8 controls_congestion;
	__u16 pkeys[SHFI_PKEY_TABLE_LEN];
};

struct shfi_port_change {
	char node[SHFI_NAME_SIZE]; /* any in the subnet, or empty for the device's own */
	__u32 number;
	__u32 mask;
	struct shfi_port_settings to;
};

struct shfi_control {
	__u32 op;
	__u32 endpoint;
	union {
		__u32 dest_qpn; /* SHFI_CONNECT */
		struct shfi_group group; /* SHFI_LIST_MEMBERS, SHFI_OPEN_GROUP */
		struct {
			__u8 dgid[16]; /* SHFI_FIND_PATH */
			__u32 sgid_index;
		};
		struct {
			__aligned_u64 link; /* SHFI_DROP_LINK, and: */
			__u32 source_qpn; /* SHFI_CHECK_SOURCE */
		};
		__u32 first_slot; /* SHFI_REPORT_QPS */
		struct shfi_cm_loss loss; /* SHFI_LOSE_CM_MESSAGES */
		struct shfi_port_change
			port; /* SHFI_CHANGE_PORT, SHFI_REPORT_PORT */
	};
};

/*
 * Shared memory and a doorbell that a response hands over. It leads every
 * response that has one. The caller owns the descriptors.
 */
struct shfi_attachment {
	__aligned_u64 offset; /* for mmap, and good for one call */
	__s32 memory_fd; /* -1: map the command descriptor */
	__s32 sock_fd; /* a socket, or -1 */
	__s32 error; /* an errno: the command worked, the handover did not */
	__u32 reserved;
};

struct shfi_context_resp {
	__aligned_u64
		identity; /* by which an importer finds the context in its process */
	__u32 pins_regions; /* and has apertures */
	__u32 reserved;
};

/* The doorbell rings when there are links to accept. */
struct shfi_open_endpoint_resp {
	struct shfi_attachment attachment;
	__u32 endpoint;
	__u32 direct_route; /* that its links may have */
	/* Embedded, where the driver has mapped the subnet. With the module, the size to map. */
	__aligned_u64 subnet_address, subnet_size;
};

struct shfi_connect_resp {
	__aligned_u64 link;
};

/* The doorbell leads to the peer, and hangs up when the peer is gone. */
struct shfi_accept_link_resp {
	struct shfi_attachment attachment;
	__aligned_u64 link;
	__u8 side;
	__u8 peer_side; /* equals side on an endpoint's link to itself */
	__u8 direct_route;
	__u8 drops_datagrams; /* at once, when the ring is full */
	__u8 reserved[4];
	__u32 peer_first_port;
	__u32 peer_pid; /* as the back end sees it, if there is such a route */
};

struct shfi_path_resp {
	__u32 source; /* a slot of shfi_network's addresses */
	__u32 is_local; /* rings lead there */
};

/* A UDP socket comes in the doorbell's place, and no memory. */
struct shfi_socket_resp {
	struct shfi_attachment attachment;
	__u32 port;
	__u32 reserved;
};

struct shfi_members_resp {
	__u32 count;
	__u32 qpns[SHFI_MAX_MEMBERS]; /* ascending */
};

struct shfi_device_report {
	__be64 guid;
	__u8 ports;
	__u8 embedded;
	__u8 reserved[6];
	char netdev[16]; /* empty for InfiniBand */
	char node[SHFI_NAME_SIZE]; /* its description, if the subnet is from a topology file */
	struct shfi_counters counters; /* including past endpoints */
};

struct shfi_port_report {
	__be64 guid;
	struct shfi_port_settings settings;
	/* What the cable leads to, if the subnet is from a topology file. */
	char peer_node[SHFI_NAME_SIZE];
	__u32 peer_number;
	__u32 is_of_switch;
	struct shfi_counters counters;
};

struct shfi_endpoint_report {
	__u32 endpoint;
	__u32 pid;
	__u32 uid;
	__u16 links;
	__u8 wants_depths; /* still */
	__u8 is_kernel;
	struct shfi_counters counters;
};

struct shfi_qp_report {
	__u32 qpn;
	__u32 type;
	struct shfi_qp_status status;
};

#define SHFI_QPS_PER_REPORT 32

struct shfi_qps_report {
	__u32 count;
	__u32 next_slot;
	struct shfi_qp_report qps[SHFI_QPS_PER_REPORT];
};

union shfi_control_resp {
	struct shfi_attachment attachment;
	struct shfi_context_resp context;
	struct shfi_open_endpoint_resp open_endpoint;
	struct shfi_connect_resp connect;
	struct shfi_accept_link_resp accept_link;
	struct shfi_path_resp path;
	struct shfi_socket_resp socket;
	struct shfi_members_resp members;
	struct shfi_device_report device;
	struct shfi_port_report port;
	struct shfi_endpoint_report endpoint;
	struct shfi_qps_report qps;
};

#define SHFI_ASSERT_SIZE(type, size)           \
	_Static_assert(sizeof(type) == (size), \
		       "the layout of " #type " changed")

SHFI_ASSERT_SIZE(struct shfi_counters, 384);
SHFI_ASSERT_SIZE(struct shfi_path_counters, 448);
SHFI_ASSERT_SIZE(struct shfi_network, 3600);
SHFI_ASSERT_SIZE(struct shfi_socket_resp, 32);
SHFI_ASSERT_SIZE(struct shfi_qp_status, 32);
SHFI_ASSERT_SIZE(struct shfi_endpoint_memory, 73240576);
SHFI_ASSERT_SIZE(struct shfi_target_slot, 512);
SHFI_ASSERT_SIZE(struct shfi_xrcd_memory, 8392704);
SHFI_ASSERT_SIZE(struct shfi_members_resp, 1028);
SHFI_ASSERT_SIZE(struct shfi_get_context, 8);
SHFI_ASSERT_SIZE(struct shfi_reg_mr, 8);
SHFI_ASSERT_SIZE(struct shfi_context_resp, 16);
SHFI_ASSERT_SIZE(struct shfi_create_cq_resp, 8);
SHFI_ASSERT_SIZE(struct shfi_destroy_cq, 8);
SHFI_ASSERT_SIZE(struct shfi_create_qp, 8);
SHFI_ASSERT_SIZE(struct shfi_create_qp_resp, 8);
SHFI_ASSERT_SIZE(struct shfi_event, 8);
SHFI_ASSERT_SIZE(struct shfi_open_tid, 16);
SHFI_ASSERT_SIZE(struct shfi_control, 136);
SHFI_ASSERT_SIZE(struct shfi_attachment, 24);
SHFI_ASSERT_SIZE(struct shfi_open_endpoint_resp, 48);
SHFI_ASSERT_SIZE(struct shfi_accept_link_resp, 48);
SHFI_ASSERT_SIZE(struct shfi_device_report, 488);
SHFI_ASSERT_SIZE(struct shfi_endpoint_report, 400);
SHFI_ASSERT_SIZE(union shfi_control_resp, 1288);

#endif
