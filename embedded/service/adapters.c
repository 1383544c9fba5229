// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The devices as the callers' views show them, for InfiniBand and RoCE alike. */
#include <sys/param.h>

#include "../../fabric/udp.h"
#include "service.h"
#include <common/clock.h>

int shfi_choose_adapter(struct shfi_choice *view, struct shfi_adapter **chosen)
{
	view->netdev[sizeof(view->netdev) - 1] = '\0';
	if (shfi_first_adapter) {
		*view->netdev = '\0';
		return shfi_choose_infiniband(view, chosen);
	}
	view->devices = view->ports = 1;
	return shfi_choose_netdev_adapter(view->netdev, chosen);
}

unsigned int shfi_ports_in_view(const struct shfi_choice *view,
				const struct shfi_adapter *adapter)
{
	return view->ports ?: adapter->device.ports;
}

/* An interface that is deleted and made again has a new device. */
struct shfi_adapter *shfi_adapter_in_view(struct shfi_caller *caller,
					  unsigned int index)
{
	unsigned int devices = caller->view.devices ?: SHFI_MAX_DEVICES;
	struct shfi_adapter *adapter = caller->adapter;

	if (!adapter || index >= devices)
		return NULL;
	if (shfi_first_adapter)
		return shfi_infiniband_adapter(index);
	if (adapter->device.gone &&
	    shfi_choose_adapter(&caller->view, &adapter))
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

		if (port >
		    shfi_ports_in_view(&context->member->caller.view, adapter))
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
	struct shfi_fabric_settings *settings =
		SHFI_NOTIFY(member, SETTINGS, settings);

	settings->subnet = shfi_fabric.subnet;
	if (shfi_fabric.udp)
		memcpy(settings->addresses, shfi_fabric.udp->addresses,
		       sizeof(settings->addresses));
}

void shfi_send_settings_to_all(void)
{
	struct shfi_member *member;

	TAILQ_FOREACH(member, &shfi_members, entry)
		shfi_send_settings(member);
}
