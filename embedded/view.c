// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "view.h"

#include <stdio.h>
#include <sys/param.h>

void shfi_name_view(const struct shfi_view *view,
		    char name[SHFI_VIEW_NAME_SIZE])
{
	if (*view->netdev)
		snprintf(name, SHFI_VIEW_NAME_SIZE, "%s", view->netdev);
	else if (view->ports)
		snprintf(name, SHFI_VIEW_NAME_SIZE, "%ux%u", view->devices,
			 view->ports);
	else
		snprintf(name, SHFI_VIEW_NAME_SIZE, "node%ux%u", view->nodes[0],
			 view->devices);
}

unsigned int shfi_ports_in_view(const struct shfi_subnet *subnet,
				const struct shfi_view *view,
				unsigned int device)
{
	return view->ports ?:
		       MIN(shfi_subnet_node(subnet, view->nodes[device])->ports,
			   SHFI_MAX_PORTS);
}

uint32_t shfi_nth_port(const struct shfi_subnet *subnet,
		       const struct shfi_view *view, unsigned int nth)
{
	for (unsigned int device = 0; !*view->netdev && device < view->devices;
	     device++) {
		unsigned int ports = shfi_ports_in_view(subnet, view, device);

		if (nth < ports)
			return shfi_subnet_node(subnet, view->nodes[device])
				       ->first_port +
			       nth;
		nth -= ports;
	}
	return SHFI_NO_PORT;
}

bool shfi_view_has_port(const struct shfi_subnet *subnet,
			const struct shfi_view *view, uint32_t port)
{
	uint32_t own;

	for (unsigned int nth = 0;
	     (own = shfi_nth_port(subnet, view, nth)) != SHFI_NO_PORT; nth++)
		if (own == port)
			return true;
	return false;
}
