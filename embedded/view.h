/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A view is the set of devices that a program sees. The program chooses, and the service resolves that. */
#ifndef SHFI_EMBEDDED_VIEW_H
#define SHFI_EMBEDDED_VIEW_H

#include <rdma/softhfi-subnet.h>
#include <stdint.h>

enum shfi_manager_choice {
	SHFI_ANY_MANAGER, /* the fabric's, or for a new fabric the built-in one */
	SHFI_BUILT_IN_MANAGER,
	SHFI_NO_MANAGER,
	SHFI_MANAGER_CHOICES
};

struct shfi_choice {
	char netdev[24]; /* empty for InfiniBand */
	char node[SHFI_NAME_SIZE]; /* of a topology; empty for its first host */
	/* If both are zero, nothing is added, and the caller only looks at what exists. */
	uint8_t devices, ports;
	uint8_t manager;
	uint8_t needs_topology;
	/* Which device the connection is to: of the node's, or with @of_any_node of all that are in use. */
	uint8_t of_any_node;
	uint32_t device;
};

struct shfi_view {
	char netdev[24];
	uint8_t devices;
	uint8_t ports; /* zero for as many as each device has */
	uint8_t has_tree;
	uint8_t device; /* the position of the connection's own */
	uint16_t nodes
		[SHFI_MAX_DEVICES]; /* for each device, its index in the subnet */
};

#define SHFI_VIEW_NAME_SIZE 24

/* Gives the name of the view's directory in the tree. */
void shfi_name_view(const struct shfi_view *view,
		    char name[SHFI_VIEW_NAME_SIZE]);

unsigned int shfi_ports_in_view(const struct shfi_subnet *subnet,
				const struct shfi_view *view,
				unsigned int device);

/*
 * The InfiniBand ports of a view are counted through, as the nodes umadN are. Returns the index in the
 * subnet of the @nth, from zero; or SHFI_NO_PORT.
 */
uint32_t shfi_nth_port(const struct shfi_subnet *subnet,
		       const struct shfi_view *view, unsigned int nth);
bool shfi_view_has_port(const struct shfi_subnet *subnet,
			const struct shfi_view *view, uint32_t port);

#endif
