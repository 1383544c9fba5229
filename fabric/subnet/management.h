/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What changes a fabric's subnet, and what answers in it: cables, the agents of adapters and
 * switches, and the built-in manager with its SA. Ports are named by their indexes in the subnet.
 */
#ifndef SHFI_FABRIC_SUBNET_MANAGEMENT_H
#define SHFI_FABRIC_SUBNET_MANAGEMENT_H

#include "../fabric.h"

/* What a back end does for the nodes that are its devices. */
struct shfi_host_ops {
	/*
	 * Takes a MAD that no agent of the fabric has answered. It may change the MAD, and send
	 * others. Returns false if the host has no agent for it either.
	 */
	bool (*receive)(struct shfi_fabric_device *device,
			struct shfi_mad_packet *packet);
	/* @events has a bit for each type of event to raise, from the highest down. It may be zero. */
	void (*port_changed)(struct shfi_fabric_device *device, __u32 number,
			     __u32 events);
};

/* change.c */

/*
 * Gives the fabric its subnet, which it then owns, even on failure. A new one is not yet powered on.
 * An earlier service's goes on as it was, but for its managers, which have to claim their ports again.
 */
int shfi_fabric_adopt_subnet(struct shfi_fabric *fabric,
			     struct shfi_subnet *subnet);
/* Makes the fabric's subnet as the sound @later has it, and frees that. ESTALE if their shapes differ. */
int shfi_fabric_replace_subnet(struct shfi_fabric *fabric,
			       struct shfi_subnet *later);
void shfi_subnet_power_on(struct shfi_fabric *fabric, bool has_manager);
void shfi_fabric_drop_subnet(struct shfi_fabric *fabric);

/*
 * Every change stands between these two. The second lets the built-in manager react, and then tells
 * providers, hosts and subnet managers.
 */
void shfi_subnet_begin(struct shfi_fabric *fabric);
void shfi_subnet_commit(struct shfi_fabric *fabric);

/* Returns false if there are too many long LIDs. */
bool shfi_port_set_lid(struct shfi_subnet *subnet, __u32 port, __u32 lid,
		       __u8 lmc);
/* A whole change. Setting SHFI_PORT_IS_SM makes the built-in manager stand back until it is cleared. */
void shfi_port_set_capabilities(struct shfi_fabric *fabric, __u32 port,
				__u32 set, __u32 clear);

/* cable.c. These are parts of a change. */

/* Takes the port's link down, and brings it to Init again if both ends and the cable allow. */
void shfi_port_train(struct shfi_fabric *fabric, __u32 port);
void shfi_port_enable(struct shfi_fabric *fabric, __u32 port, bool is_enabled);

/* manager.c */

struct shfi_manager *shfi_manager_create(void);
/* The built-in manager's whole work: LIDs, port states and routes. */
void shfi_manager_sweep(struct shfi_manager *manager,
			struct shfi_subnet *subnet);

/* sma_set.c. It makes a whole change, and returns the status. */
__u16 shfi_sma_set(struct shfi_fabric *fabric, __u32 port,
		   struct shfi_smp *smp);

/* traffic.c */

/* Adds what has been sent since the last call to the counters of the ports that it has reached. */
void shfi_account_traffic(struct shfi_fabric *fabric);
/* The same for one endpoint, which is closing. */
void shfi_account_last_traffic(const struct shfi_fabric_endpoint *endpoint);

/* pma.c. @device is that of @port's node, or NULL if it has none. */

void shfi_read_port_counters(struct shfi_fabric *fabric,
			     struct shfi_fabric_device *device, __u32 port,
			     __u64 values[SHFI_PORT_COUNTERS]);
/* Does a Get or a Set, and returns the status. */
__u16 shfi_pma_answer(struct shfi_fabric *fabric,
		      struct shfi_fabric_device *device, __u32 port, void *mad,
		      bool is_set);

/* sa.c */

/* Replaces the packet's data with a response, which the caller frees. Returns false if there is none. */
bool shfi_sa_answer(struct shfi_fabric *fabric, struct shfi_mad_packet *packet);

/* delivery.c */

/* Sends a MAD from the port of its address, and delivers it and its answer. The packet is used up. */
void shfi_mad_send(struct shfi_fabric *fabric, struct shfi_mad_packet *packet);
/* Has the SMA or the PMA of a device's own port turn a MAD into its answer. Returns false if neither does. */
bool shfi_mad_process(struct shfi_fabric_device *device, __u32 number,
		      void *mad);
/* Sends the traps that ports owe. */
void shfi_send_traps(struct shfi_fabric *fabric);

#endif
