// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Translates the layouts of private_abi.h into those of the libibverbs that is loaded. */
#include "private_abi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <common/log.h>
#include <common/release.h>

#define TAIL_OFFSET offsetof(struct ibv_qp_ex, wr_atomic_write)
#define VERBS_QP_EX 2

#define SLOT_OF(op) (offsetof(struct verbs_context_ops, op) / sizeof(void *))
#define ADDED(op, layout, before)                     \
	{                                             \
		SLOT_OF(before), SHFI_LAYOUT_##layout \
	}

/* The operations that came after release 36, in the order of the table. */
static const struct added_slot {
	size_t before;
	enum shfi_layout since;
} added_slots[] = {
	ADDED(alloc_buf, 64, alloc_dm),
	ADDED(alloc_dmah, 59, alloc_mw),
	ADDED(create_comp_cntr, 65, create_counters),
	ADDED(dealloc_dmah, 59, dealloc_mw),
	ADDED(destroy_comp_cntr, 65, destroy_counters),
	ADDED(dm_export_dmabuf_fd, 62, free_context),
	ADDED(free_buf, 64, free_context),
	ADDED(inc_comp_cntr, 65, modify_cq),
	ADDED(inc_err_comp_cntr, 65, modify_cq),
	ADDED(qp_attach_comp_cntr, 65, query_device_ex),
	ADDED(query_comp_cntr_caps, 65, query_device_ex),
	ADDED(query_port_speed, 62, query_qp),
	ADDED(read_comp_cntr, 65, read_counters),
	ADDED(read_err_comp_cntr, 65, read_counters),
	ADDED(reg_mr_ex, 59, req_notify_cq),
	ADDED(set_comp_cntr, 65, set_ece),
	ADDED(set_err_comp_cntr, 65, unimport_dm),
};

/* How many pointers each layout has added at the front of release 36's verbs_context. */
static const unsigned int added_to_context[] = {
	[SHFI_LAYOUT_59] = 3,
	[SHFI_LAYOUT_62] = 4,
	[SHFI_LAYOUT_64] = 6,
	[SHFI_LAYOUT_65] = 6,
};

static struct {
	enum shfi_layout layout;
	void (*register_driver)(const struct verbs_device_ops *ops);
	void *(*init_and_alloc_context)(struct ibv_device *device, int cmd_fd,
					size_t size, uintptr_t offset,
					uint32_t driver_id);
	void (*set_ops)(void *context, void *const *slots);
	void (*uninit_context)(void *context);
} library;

static const struct verbs_device_ops *provider;

/* The offset in our padded verbs_context at which the loaded library's own layout begins. */
static size_t start_in_context(void)
{
	return offsetof(struct verbs_context, context) - VERBS_CONTEXT_FRONT -
	       added_to_context[library.layout] * sizeof(void *);
}

static void *for_library(struct verbs_context *context)
{
	return context ? (char *)context + start_in_context() : NULL;
}

void *verbs_alloc_context(struct ibv_device *device, int cmd_fd, size_t size,
			  size_t offset, uint32_t driver_id)
{
	return library.init_and_alloc_context(
		device, cmd_fd, size, offset + start_in_context(), driver_id);
}

void verbs_set_ops(struct verbs_context *context,
		   const struct verbs_context_ops *ops)
{
	/* An empty slot keeps the library's default. */
	void *slots[VERBS_OPS_SLOTS + ARRAY_SIZE(added_slots)] = {};
	size_t added = 0, to = 0;

	for (size_t from = 0; from < VERBS_OPS_SLOTS; from++) {
		for (; added < ARRAY_SIZE(added_slots) &&
		       added_slots[added].before == from;
		     added++)
			to += added_slots[added].since <= library.layout;
		memcpy(&slots[to++], (void *const *)ops + from, sizeof(void *));
	}
	library.set_ops(for_library(context), slots);
}

void verbs_uninit_context(struct verbs_context *context)
{
	library.uninit_context(for_library(context));
}

static struct verbs_context *alloc_context(struct ibv_device *device,
					   int cmd_fd, void *private_data)
{
	return for_library(
		provider->alloc_context(device, cmd_fd, private_data));
}

static struct verbs_context *import_context(struct ibv_device *device,
					    int cmd_fd)
{
	return for_library(provider->import_context(device, cmd_fd));
}

static bool find_functions(void *handle, const struct shfi_release *release)
{
	char name[64];

	snprintf(name, sizeof(name), "verbs_register_driver_%u",
		 release->private_version);
	library.layout = release->layout;
	library.register_driver = dlsym(handle, name);
	library.init_and_alloc_context =
		dlsym(handle, "_verbs_init_and_alloc_context");
	library.set_ops = dlsym(handle, "verbs_set_ops");
	library.uninit_context = dlsym(handle, "verbs_uninit_context");
	return library.register_driver && library.init_and_alloc_context &&
	       library.set_ops && library.uninit_context;
}

/* libibverbs loads every provider, so stay silent unless a softhfi device exists. */
static void explain_absence(const struct shfi_release *release)
{
	if (access("/sys/class/infiniband/softhfi0", F_OK) &&
	    access("/sys/devices/platform/softhfi", F_OK))
		return;
	shfi_log_init();
	shfi_error(
		"no device, as this softhfi works with rdma-core %d to %d and the program has %s (%s)",
		SHFI_OLDEST_RELEASE, SHFI_NEWEST_RELEASE, release->name,
		release->path);
}

void verbs_register_driver(const struct verbs_device_ops *ops)
{
	void *handle = dlopen(SHFI_LIBRARY_NAME, RTLD_LAZY | RTLD_NOLOAD);
	static struct verbs_device_ops translated;
	struct shfi_release release;

	if (!handle)
		return;
	shfi_identify_release(handle, &release);
	if (release.is_too_old || release.is_too_new ||
	    !find_functions(handle, &release)) {
		explain_absence(&release);
	} else {
		provider = ops;
		translated = *ops;
		translated.alloc_context = alloc_context;
		translated.import_context = import_context;
		library.register_driver(&translated);
	}
	dlclose(handle);
}

/* Sets libibverbs' private comp_mask, which lies just after the last operation of ibv_qp_ex. */
static void mark_extended(struct verbs_qp *qp, size_t tail_size)
{
	uint32_t mask = VERBS_QP_EX;

	memcpy(qp->room + TAIL_OFFSET + tail_size, &mask, sizeof(mask));
}

size_t verbs_qp_tail_size(void)
{
	size_t size;

	for (size = 0; size < sizeof(struct verbs_qp_tail);
	     size += sizeof(void *)) {
		struct verbs_qp probe = { .room = { 0 } };

		mark_extended(&probe, size);
		if (ibv_qp_to_qp_ex(&probe.qp))
			break;
	}
	return size;
}

void verbs_qp_extend(struct verbs_qp *qp, const struct verbs_qp_tail *tail)
{
	size_t size = verbs_qp_tail_size();

	memcpy(qp->room + TAIL_OFFSET, tail, size);
	mark_extended(qp, size);
}
