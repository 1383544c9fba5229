/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The addresses and keys of InfiniBand ports, for the provider and the back ends alike. */
#ifndef SHFI_SUBNET_H
#define SHFI_SUBNET_H

#include <rdma/softhfi-abi.h>
#include <rdma/softhfi-ip.h>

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
	return port->lid && (lid & ~shfi_path_bits(port)) == port->lid;
}

static inline void shfi_guid_gid(const void *guid, __u8 gid[SHFI_GID_SIZE])
{
	shfi_put_be(gid, 8, SHFI_SUBNET_PREFIX);
	memcpy(gid + 8, guid, 8);
}

static inline void shfi_lid_gid(__u32 lid, __u8 gid[SHFI_GID_SIZE])
{
	shfi_put_be(gid, 8, SHFI_SUBNET_PREFIX);
	shfi_put_be(gid + 8, 8, SHFI_LID_GID_OUI << 40 | lid);
}

/* Returns the LID that @gid holds, or zero for a GID of another kind. */
static inline __u32 shfi_lid_in_gid(const __u8 gid[SHFI_GID_SIZE])
{
	return shfi_get_be(gid + 8, 3) == SHFI_LID_GID_OUI ?
		       shfi_get_be(gid + 12, 4) :
		       0;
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

#endif
