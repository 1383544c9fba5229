// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The devices as the callers' views show them, for InfiniBand and RoCE alike. */
#include <sys/param.h>

#include "../../fabric/udp.h"
#include "service.h"
#include <common/clock.h>

int shfi_choose_adapter(struct shfi_caller *caller, struct shfi_choice choice,
			int topology_fd)
{
	struct shfi_view view = {};
	struct shfi_adapter *adapter;
	int err;

	choice.netdev[sizeof(choice.netdev) - 1] = '\0';
	choice.node[sizeof(choice.node) - 1] = '\0';
	if (!shfi_is_infiniband) {
		view = (struct shfi_view){ .devices = 1,
					   .ports = 1,
					   .has_tree = true };
		memcpy(view.netdev, choice.netdev, sizeof(view.netdev));
		err = shfi_choose_netdev_adapter(view.netdev, &adapter);
	} else if (choice.devices > SHFI_MAX_DEVICES ||
		   choice.ports > SHFI_MAX_PORTS ||
		   !choice.devices != !choice.ports ||
		   choice.manager >= SHFI_MANAGER_CHOICES) {
		err = -EINVAL;
	} else {
		err = shfi_provide_subnet(&choice, topology_fd) ?:
			      shfi_choose_infiniband(&choice, &view, &adapter);
	}
	caller->view = err ? (struct shfi_view){} : view;
	caller->adapter = err ? NULL : adapter;
	return err;
}

unsigned int shfi_ports_seen(const struct shfi_caller *caller,
			     const struct shfi_adapter *adapter)
{
	return caller->view.ports ?: adapter->device.ports;
}

/* An interface that is deleted and made again has a new device. */
struct shfi_adapter *shfi_adapter_in_view(struct shfi_caller *caller,
					  unsigned int index)
{
	struct shfi_adapter *adapter = caller->adapter;

	if (!adapter || index >= caller->view.devices)
		return NULL;
	if (shfi_is_infiniband)
		return shfi_infiniband_adapter(caller->view.nodes[index]);
	if (adapter->device.gone &&
	    shfi_choose_netdev_adapter(caller->view.netdev, &adapter))
		return NULL;
	return caller->adapter = adapter;
}

void shfi_tell_contexts(struct shfi_adapter *adapter, unsigned int port,
			uint32_t event)
{
	static uint64_t now;
	struct shfi_context *context;

	now = MAX(now + 1, shfi_now());

	LIST_FOREACH(context, &adapter->contexts, entry) {
		struct shfi_notice *notice;

		if (port > shfi_ports_seen(&context->member->caller, adapter))
			continue;
		notice = shfi_notify(context->member, SHFI_NOTICE_PORT_EVENT,
				     SHFI_NOTICE_SIZE(port_event));
		notice->port_event.time = now;
		notice->port_event.context = context->number;
		notice->port_event.port = port;
		notice->port_event.type = event;
	}
}

void shfi_send_settings(struct shfi_member *member)
{
	if (shfi_fabric.udp)
		memcpy(SHFI_NOTIFY(member, SETTINGS, settings)->addresses,
		       shfi_fabric.udp->addresses,
		       sizeof(shfi_fabric.udp->addresses));
}

void shfi_send_settings_to_all(void)
{
	struct shfi_member *member;

	TAILQ_FOREACH(member, &shfi_members, entry)
		shfi_send_settings(member);
}
