// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Opening the nodes umadN and issmN, and registering agents. */
#include <stdlib.h>

#include "umad.h"

/* Linux's limits. */
#define LAST_CLASS SHFI_CLASS_LAST_WITH_OUI
#define CLASS_VERSIONS 0x83

/* An id is drawn again if another agent of the port has it. */
#define ID_ATTEMPTS 8

static struct shfi_service_call *about_port(struct shfi_service_call *call,
					    enum shfi_service_op op,
					    uint32_t port)
{
	shfi_begin_call(call, op);
	call->request.port = port;
	return call;
}

static struct shfi_service_call *
about_agent(struct shfi_service_call *call, enum shfi_service_op op,
	    const struct shfi_agent_request *request)
{
	shfi_begin_call(call, op);
	call->request.agent = *request;
	return call;
}

int shfi_umad_open(struct shfi_node *node)
{
	bool is_issm = node->name.role >= SHFI_FIRST_ISSM_NODE;
	uint32_t port = shfi_nth_port(
		shfi_driver.subnet, &shfi_driver.fabric.view,
		node->name.role - (is_issm ? SHFI_FIRST_ISSM_NODE :
					     SHFI_FIRST_UMAD_NODE));
	struct shfi_service_call call;
	struct shfi_umad_file *file;
	int err;

	if (port == SHFI_NO_PORT)
		return -ENOENT;
	file = calloc(1, sizeof(*file));
	if (!file)
		return -ENOMEM;
	err = is_issm ? shfi_ask(about_port(&call, SHFI_DO_CLAIM_PORT, port)) :
			0;
	if (err) {
		free(file);
		return err;
	}
	file->name = node->name;
	file->fd = node->end.fd;
	file->port = port;
	file->is_issm = is_issm;
	TAILQ_INIT(&file->received);
	TAILQ_INIT(&file->awaiting);
	shfi_umad_enlist(file, true);
	node->umad = file;
	return 0;
}

static void drop_packets(struct shfi_umad_packets *packets, uint32_t id)
{
	struct shfi_umad_packet *packet, *next;

	for (packet = TAILQ_FIRST(packets); packet; packet = next) {
		next = TAILQ_NEXT(packet, entry);
		if (packet->header.id != id)
			continue;
		TAILQ_REMOVE(packets, packet, entry);
		free(packet);
	}
}

/* As in Linux, the agent's requests are cancelled, and what has already come for it can still be read. */
static int unregister_agent(struct shfi_umad_file *file, uint32_t id)
{
	struct shfi_service_call call;

	if (id >= SHFI_AGENTS_PER_FILE || !file->agents[id].request.id)
		return -EINVAL;
	/* A response for an agent that has gone would wake the reader for nothing. */
	shfi_umad_close_tray(file);
	about_agent(&call, SHFI_DO_UNREGISTER_AGENT, &file->agents[id].request);
	file->agents[id].request.id = 0;
	drop_packets(&file->awaiting, id);
	/* Another process may register for the same methods as soon as this has returned. */
	call.request.wants_no_answer = !call.request.agent.methods[0] &&
				       !call.request.agent.methods[1];
	shfi_tell(&call);
	return 0;
}

void shfi_umad_close(struct shfi_umad_file *file)
{
	struct shfi_service_call call;

	shfi_umad_enlist(file, false);
	for (uint32_t id = 0; id < SHFI_AGENTS_PER_FILE; id++) {
		unregister_agent(file, id);
		drop_packets(&file->received, id);
	}
	if (file->is_issm)
		shfi_tell(about_port(&call, SHFI_DO_RELEASE_PORT, file->port));
	free(file);
}

static bool is_valid(const struct ib_user_mad_reg_req2 *request)
{
	uint8_t class = request->mgmt_class;

	if (request->qpn > 1 || request->rmpp_version > SHFI_RMPP_VERSION ||
	    request->oui >> 24)
		return false;
	if (!class)
		return !(request->flags & IB_USER_MAD_USER_RMPP);
	return request->mgmt_class_version < CLASS_VERSIONS &&
	       (class <= LAST_CLASS || class == SHFI_CLASS_DIRECTED_ROUTE) &&
	       (!shfi_class_has_oui(class) || request->oui) &&
	       (!request->rmpp_version || shfi_rmpp_header_size(class)) &&
	       shfi_class_is_smp(class) == !request->qpn;
}

static int register_agent(struct shfi_umad_file *file,
			  const struct ib_user_mad_reg_req2 *request,
			  uint32_t *id)
{
	struct shfi_agent_request wanted = {
		.port = file->port,
		.class = request->mgmt_class,
		.class_version = request->mgmt_class_version,
		.oui = request->oui
	};
	bool has_own_rmpp = request->flags & IB_USER_MAD_USER_RMPP;
	struct shfi_service_call call;
	uint32_t free_id = 0;
	int err = -EEXIST;

	while (free_id < SHFI_AGENTS_PER_FILE &&
	       file->agents[free_id].request.id)
		free_id++;
	if (!is_valid(request) || free_id == SHFI_AGENTS_PER_FILE)
		return is_valid(request) ? -ENOMEM : -EINVAL;
	if (wanted.class)
		memcpy(wanted.methods, request->method_mask,
		       sizeof(wanted.methods));
	for (int i = 0; i < ID_ATTEMPTS && err == -EEXIST; i++) {
		wanted.id = shfi_random() % (SHFI_SERVICE_AGENT - 1) + 1;
		err = shfi_ask(
			about_agent(&call, SHFI_DO_REGISTER_AGENT, &wanted));
	}
	if (err)
		return err;
	file->agents[free_id] = (struct shfi_umad_agent){
		wanted, request->qpn, request->rmpp_version && !has_own_rmpp,
		has_own_rmpp
	};
	file->has_had_agent = true;
	*id = free_id;
	return 0;
}

static int register_first_form(struct shfi_umad_file *file,
			       struct ib_user_mad_reg_req *old)
{
	struct ib_user_mad_reg_req2 request = {
		.qpn = old->qpn,
		.mgmt_class = old->mgmt_class,
		.mgmt_class_version = old->mgmt_class_version,
		.oui = SHFI_GET(old->oui),
		.rmpp_version = old->rmpp_version
	};

	memcpy(request.method_mask, old->method_mask,
	       sizeof(request.method_mask));
	return register_agent(file, &request, &old->id);
}

static int register_second_form(struct shfi_umad_file *file,
				struct ib_user_mad_reg_req2 *request)
{
	if (request->flags & ~IB_USER_MAD_REG_FLAGS_CAP) {
		request->flags = IB_USER_MAD_REG_FLAGS_CAP;
		return -EINVAL;
	}
	if (!file->has_had_agent)
		file->has_pkey_index = true;
	return register_agent(file, request, &request->id);
}

static int perform(struct shfi_umad_file *file, unsigned long request,
		   void *argument)
{
	if (!file || file->is_issm)
		return file ? -ENOTTY : -EACCES;
	switch (request) {
	case IB_USER_MAD_ENABLE_PKEY:
		if (!file->has_had_agent)
			file->has_pkey_index = true;
		return file->has_had_agent ? -EINVAL : 0;
	case IB_USER_MAD_REGISTER_AGENT:
		return register_first_form(file, argument);
	case IB_USER_MAD_REGISTER_AGENT2:
		return register_second_form(file, argument);
	case IB_USER_MAD_UNREGISTER_AGENT:
		return unregister_agent(file, *(uint32_t *)argument);
	default:
		return -ENOTTY;
	}
}

int shfi_umad_ioctl(const struct shfi_socket_name *name, unsigned long request,
		    void *argument)
{
	int cancel_state, err;

	if (shfi_is_reentered())
		return -EIO;
	cancel_state = shfi_lock_driver();
	/* A node that has just been closed may still have the methods that are wanted. */
	shfi_work();
	err = perform(shfi_find_umad_file(name), request, argument);
	shfi_unlock_driver(cancel_state);
	return err;
}

/* An agent whose methods another process has taken meanwhile hears nothing more. */
int shfi_umad_restore(void)
{
	struct shfi_service_call call;
	struct shfi_umad_file *file;
	int err = 0;

	LIST_FOREACH(file, &shfi_umad_files, entry) {
		if (file->is_issm)
			err = shfi_tell(about_port(&call, SHFI_DO_CLAIM_PORT,
						   file->port));
		for (int id = 0;
		     id < SHFI_AGENTS_PER_FILE && err != -ECONNRESET; id++)
			if (file->agents[id].request.id)
				err = shfi_tell(about_agent(
					&call, SHFI_DO_REGISTER_AGENT,
					&file->agents[id].request));
		if (err == -ECONNRESET)
			return err;
	}
	return 0;
}
