// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What the user is told when a fabric cannot be reached. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client.h"

const char *shfi_fabric_problem(const struct shfi_fabric_path *fabric, int err)
{
	if (err == -EPERM && fabric->is_default)
		return "another user owns it or may write to it";
	if (err == -EPROTO)
		return "its service is from another release";
	if (err == -EBUSY)
		return "it is in use with another topology, manager or number of devices";
	if (err == -ESTALE)
		return "it has been started again with another topology";
	if (err == -ENFILE)
		return "its service has no descriptor left";
	if (err == -ECONNRESET)
		return "its service keeps ending";
	if (err == -ETOOMANYREFS)
		return "this user has more descriptors in flight than this process may have open";
	return err == -ECHILD ? "its service did not start" : strerror(-err);
}

const char *shfi_fabric_remedy(const struct shfi_fabric_path *fabric, int err)
{
	if (err == -EPERM && fabric->is_default)
		return "remove it, or choose a directory with --fabric";
	if (err == -EPROTO || err == -EBUSY || err == -ESTALE)
		return "end the programs that use it, or choose a directory with --fabric";
	if (err == -ECONNRESET)
		return "\"softhfi serve\" shows how it ends";
	if (err == -ETOOMANYREFS)
		return "continue the programs that are stopped, or raise \"ulimit -n\"";
	if (err == -EMFILE)
		return "raise \"ulimit -n\"";
	if (err == -ENFILE)
		return "end some of its programs, or raise the \"ulimit -Hn\" that it starts with";
	if (err == -ECHILD)
		return "check that " SHFI_SERVICE_NAME
		       " can be run, and has room to write";
	return "choose a directory that you may write to, with --fabric";
}

/* Describes the problem and its remedy. Returns NULL if @err is not about the network. */
static const char *network_problem(int err)
{
	if (err == -ENODEV)
		return "there is no such interface; \"ip link\" lists them";
	if (err == -EADDRNOTAVAIL)
		return "it has no IP address, or only a link-local one; give it one with \"ip address add\"";
	if (err == -EADDRINUSE)
		return "UDP port 4791 is taken in this network namespace, by rxe, the module, or the programs of another user or fabric; end that, or share one --fabric";
	return NULL;
}

/* The same for the node. */
static const char *node_problem(int err)
{
	if (err == -ENODATA)
		return "no subnet is running from a topology file; give one with --topology";
	if (err == -ENXIO)
		return "the topology has none with that id, description, host name or GUID";
	if (err == -ENOTUNIQ)
		return "too many adapters have that name; give an id or a GUID";
	if (err == -EMEDIUMTYPE)
		return "it is a switch, and programs run on hosts";
	return NULL;
}

void shfi_explain_fabric(const struct shfi_fabric_path *fabric, int err)
{
	if (err == -EINVAL && fabric->choice.manager == SHFI_MANAGER_CHOICES) {
		dprintf(STDERR_FILENO,
			"softhfi: --manager (" SHFI_MANAGER_VARIABLE
			") takes built-in or none\n");
		return;
	}
	if (err == -EBADMSG) {
		dprintf(STDERR_FILENO,
			"softhfi: cannot read the topology file '%s'; \"softhfi topology FILE\" says why\n",
			fabric->topology);
		return;
	}
	if (!*fabric->choice.netdev && node_problem(err)) {
		dprintf(STDERR_FILENO,
			"softhfi: cannot use the node '%s': %s\n",
			fabric->choice.node, node_problem(err));
		return;
	}
	if (err == -EINVAL && (fabric->choice.devices > SHFI_MAX_DEVICES ||
			       fabric->choice.ports > SHFI_MAX_PORTS)) {
		dprintf(STDERR_FILENO,
			"softhfi: --devices (" SHFI_DEVICES_VARIABLE
			") takes a number from 1 to %d, and --ports (" SHFI_PORTS_VARIABLE
			") one from 1 to %d\n",
			SHFI_MAX_DEVICES, SHFI_MAX_PORTS);
		return;
	}
	if (*fabric->choice.netdev && network_problem(err)) {
		dprintf(STDERR_FILENO,
			"softhfi: cannot use the interface '%s': %s\n",
			fabric->choice.netdev, network_problem(err));
		return;
	}
	dprintf(STDERR_FILENO, "softhfi: cannot use the fabric in %s: %s; %s\n",
		fabric->directory, shfi_fabric_problem(fabric, err),
		shfi_fabric_remedy(fabric, err));
}
