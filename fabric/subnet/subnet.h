/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Making and reading a subnet. None of this needs a fabric, so the softhfi command and the embedded
 * driver use it too. management.h has what changes a subnet. Errors are negative errnos.
 */
#ifndef SHFI_FABRIC_SUBNET_SUBNET_H
#define SHFI_FABRIC_SUBNET_SUBNET_H

#include <rdma/softhfi-forwarding.h>

#include "../platform.h"
#include "mad.h"

/* Locally administered, so it is no vendor's. */
#define SHFI_OUI 0x025357
#define SHFI_PART_ID 0x5348
#define SHFI_ADAPTER_DESCRIPTION "softhfi software adapter"

#define SHFI_FOUR_VLS 3

#define shfi_for_each_node(node, subnet)                              \
	for ((node) = shfi_subnet_node(subnet, 0);                    \
	     (node) < shfi_subnet_node(subnet, (subnet)->node_count); \
	     (node)++)

#define shfi_for_each_port(port, subnet) \
	for ((port) = (subnet)->ports;   \
	     (port) < (subnet)->ports + (subnet)->port_count; (port)++)

static inline struct shfi_port_info *
shfi_kept_info(const struct shfi_subnet_port *port)
{
	return (struct shfi_port_info *)port->info;
}

static inline __u8 shfi_sm_sl(const struct shfi_subnet_port *port)
{
	return shfi_kept_info(port)->mtu_and_sm_sl & 15;
}

/* layout.c */

/* Copies @nodes, of which only the identities and @room matter. It has no cables yet. NULL on failure. */
struct shfi_subnet *shfi_subnet_create(const struct shfi_subnet_node *nodes,
				       __u32 count);
/* Whether no walk of a subnet that another process has written can leave its @size bytes. */
bool shfi_subnet_is_sound(const struct shfi_subnet *subnet, size_t size);
void shfi_subnet_add_cable(struct shfi_subnet *subnet, __u32 a, __u32 b);
/* Makes a port capable of this rate, and of all lower ones. */
void shfi_port_set_rate(struct shfi_subnet_port *port, __u8 width, __u16 speed);

/*
 * The subnet without a topology file: SHFI_MAX_DEVICES adapters, which have no ports yet, and then
 * their switch. The GUIDs are derived from @host_name, and so are the same after a restart.
 */
struct shfi_subnet *shfi_subnet_create_single_switch(const char *host_name);
struct shfi_subnet *shfi_subnet_create_roce(void);

/* names.c */

/*
 * Finds the node that has @name as its id, description or GUID; or else the adapters whose
 * descriptions begin with that word, which is a host's name. A name that ends with an asterisk is
 * the beginning of such a word. Returns how many there are, and stores up to @room of their indexes.
 */
__u32 shfi_find_nodes(const struct shfi_subnet *subnet, const char *name,
		      __u16 *found, __u32 room);
/* The same for the adapters that a program sees. An empty @name stands for the first host. */
__u32 shfi_find_host(const struct shfi_subnet *subnet, const char *name,
		     __u16 *found, __u32 room);
/* The index of the end port that has @gid, or SHFI_NO_PORT. */
__u32 shfi_find_port_by_gid(const struct shfi_subnet *subnet, const __u8 *gid);

/* Return zero for a text of @length bytes that is not like "4x", or like "EDR". */
__u8 shfi_width_named(const char *text, size_t length);
__u16 shfi_speed_named(const char *text, size_t length);
const char *shfi_speed_name(__u16 speed);

/* topology.c */

#define SHFI_MAX_TOPOLOGY_SIZE (16U << 20)

struct shfi_topology_error {
	__u32 line; /* zero if the fault is the whole file's */
	char text[252];
};

/* Reads the format of ibnetdiscover and ibsim. On failure it returns NULL, and fills in @error. */
struct shfi_subnet *shfi_read_topology(const char *text, size_t size,
				       struct shfi_topology_error *error);

/* What a subnet that is read from this text has as its @topology. */
__u64 shfi_topology_hash(const char *text, size_t size);

/* route.c */

/*
 * Moves a MAD to its destination, and changes @address into the one with which it arrives. Returns
 * false, and leaves @address alone, if it is dropped on the way.
 */
bool shfi_mad_route(const struct shfi_subnet *subnet,
		    struct shfi_mad_address *address, void *mad);

/* rmpp.c */

/* The size of the headers that each segment of a class repeats, or zero if the class has no RMPP. */
__u32 shfi_rmpp_header_size(__u8 class);
__u32 shfi_rmpp_count(const void *message, __u32 size);
/* Segments are numbered from 1. @mad may be @message for the first, which then only gets its header. */
void shfi_rmpp_segment(const void *message, __u32 size, __u32 number,
		       void *mad);

static inline bool shfi_mad_has_rmpp(const void *data)
{
	const struct shfi_rmpp_mad *mad = data;

	return shfi_rmpp_header_size(mad->header.class) &&
	       (mad->flags & SHFI_RMPP_ACTIVE);
}

/* sma.c. @port is the index of the port at which an SMP has arrived. */

/* Whether an SMP is for the SMA, and not for a subnet manager behind the port. */
bool shfi_sma_takes(const struct shfi_subnet *subnet, __u32 port,
		    const struct shfi_mad_header *mad);
/* Returns false if the SMP lacks the M_Key that it needs, and is dropped. */
bool shfi_sma_admits(const struct shfi_subnet *subnet, __u32 port,
		     const struct shfi_smp *smp);
/* Fills in the attribute, and returns the status. */
__u16 shfi_sma_get(const struct shfi_subnet *subnet, __u32 port,
		   struct shfi_smp *smp);
/* The port that an SMP's modifier names, or SHFI_NO_PORT. */
__u32 shfi_sma_port(const struct shfi_subnet *subnet, __u32 port,
		    const struct shfi_smp *smp);

/* The entries of a forwarding table that an SMP's modifier names, or NULL. */
__u8 *shfi_sma_lft_block(const struct shfi_subnet *subnet, __u32 port,
			 const struct shfi_smp *smp);
/* They are shfi_mask_words() apart. */
__u16 *shfi_sma_mft_block(const struct shfi_subnet *subnet, __u32 port,
			  const struct shfi_smp *smp);
/* 0 for the low priority and 1 for the high, or -1. */
int shfi_sma_vl_table(const struct shfi_smp *smp);

void shfi_get_node_info(const struct shfi_subnet *subnet, __u32 port,
			struct shfi_node_info *info);
void shfi_get_port_info(const struct shfi_subnet_port *port,
			struct shfi_port_info *info);
void shfi_get_switch_info(const struct shfi_subnet_node *node,
			  struct shfi_switch_info *info);
void shfi_get_sm_info(const struct shfi_subnet *subnet,
		      struct shfi_sm_info *info);

#endif
