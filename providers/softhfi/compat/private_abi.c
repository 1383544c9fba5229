// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Translates the layouts of private_abi.h into those of the libibverbs that is loaded. */
#include "private_abi.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <common/log.h>
#include <common/release.h>

#define TAIL_OFFSET (offsetof(struct ibv_qp_ex, wr_abort) + sizeof(void *))
#define VERBS_QP_EX 2

/* More than a release that has grown unnoticed could add to the context or to the table. */
#define SPARE_POINTERS 32

#define SINCE(op, layout)                                           \
	[offsetof(struct verbs_context_ops, op) / sizeof(void *)] = \
		SHFI_LAYOUT_##layout

/* The operations that the oldest release lacks. None has ever been removed or moved. */
static const uint8_t slot_since[VERBS_OPS_SLOTS] = {
	SINCE(reg_dmabuf_mr, 34),
	SINCE(import_dm, 35),
	SINCE(unimport_dm, 35),
	SINCE(query_qp_data_in_order, 36),
	SINCE(alloc_dmah, 59),
	SINCE(dealloc_dmah, 59),
	SINCE(reg_mr_ex, 59),
	SINCE(dm_export_dmabuf_fd, 62),
	SINCE(query_port_speed, 62),
	SINCE(alloc_buf, 64),
	SINCE(free_buf, 64),
	SINCE(create_comp_cntr, 65),
	SINCE(destroy_comp_cntr, 65),
	SINCE(inc_comp_cntr, 65),
	SINCE(inc_err_comp_cntr, 65),
	SINCE(qp_attach_comp_cntr, 65),
	SINCE(query_comp_cntr_caps, 65),
	SINCE(read_comp_cntr, 65),
	SINCE(read_err_comp_cntr, 65),
	SINCE(set_comp_cntr, 65),
	SINCE(set_err_comp_cntr, 65),
};

/* How many pointers each layout has added at the front of the verbs_context. */
static const unsigned int added_to_context[] = {
	[SHFI_LAYOUT_59] = 3,
	[SHFI_LAYOUT_62] = 4,
	[SHFI_LAYOUT_64] = 6,
	[SHFI_LAYOUT_65] = 6,
};

static struct {
	struct shfi_release release;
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
	       added_to_context[library.release.layout] * sizeof(void *);
}

static void *for_library(struct verbs_context *context)
{
	return context ? (char *)context + start_in_context() : NULL;
}

/* The symbol versions, or the user's word for them, have misled us. */
static void report_other_layout(void)
{
	shfi_error(
		"cannot open the device, as %s (%s) does not have the private layouts of rdma-core %u",
		library.release.name, library.release.path,
		shfi_first_release(library.release.layout));
	errno = EPROTO;
}

void *verbs_alloc_context(struct ibv_device *device, int cmd_fd, size_t size,
			  size_t offset, uint32_t driver_id)
{
	char *memory = library.init_and_alloc_context(
		device, cmd_fd, size + SPARE_POINTERS * sizeof(void *),
		offset + start_in_context(), driver_id);
	struct verbs_context *context;

	if (!memory)
		return NULL;
	context = (void *)(memory + offset);
	if (context->context.device == device)
		return memory;
	verbs_uninit_context(context);
	free(memory);
	report_other_layout();
	return NULL;
}

bool verbs_set_ops(struct verbs_context *context,
		   const struct verbs_context_ops *ops)
{
	/* An empty slot keeps the library's default. */
	void *slots[VERBS_OPS_SLOTS + SPARE_POINTERS] = {};
	size_t to = 0;

	for (size_t from = 0; from < VERBS_OPS_SLOTS; from++)
		if (slot_since[from] <= library.release.layout)
			memcpy(&slots[to++], (void *const *)ops + from,
			       sizeof(void *));
	library.set_ops(for_library(context), slots);

	/* Of the operations that we can read back, this is the last in the table. */
	if (context->context.ops.req_notify_cq == ops->req_notify_cq)
		return true;
	report_other_layout();
	return false;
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

static bool find_functions(void *handle)
{
	char name[64];

	snprintf(name, sizeof(name), "verbs_register_driver_%u",
		 library.release.private_version);
	library.register_driver = dlsym(handle, name);
	library.init_and_alloc_context =
		dlsym(handle, "_verbs_init_and_alloc_context");
	library.set_ops = dlsym(handle, "verbs_set_ops");
	library.uninit_context = dlsym(handle, "verbs_uninit_context");
	return library.register_driver && library.init_and_alloc_context &&
	       library.set_ops && library.uninit_context;
}

/* libibverbs loads every provider, so stay silent unless a softhfi device exists. */
static void explain_absence(const char *problem)
{
	if (access("/sys/class/infiniband/softhfi0", F_OK) &&
	    access("/sys/devices/platform/softhfi", F_OK))
		return;
	shfi_log_init();
	shfi_error("no device: %s", problem);
}

void verbs_register_driver(const struct verbs_device_ops *ops)
{
	void *handle = dlopen(SHFI_LIBRARY_NAME, RTLD_LAZY | RTLD_NOLOAD);
	static struct verbs_device_ops translated;

	if (!handle)
		return;
	if (!shfi_identify_release(handle, &library.release)) {
		explain_absence(library.release.problem);
	} else if (!find_functions(handle)) {
		explain_absence(
			dlerror() ?:
				    "libibverbs lacks a function for providers");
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

/* No symbol version has marked the growth of ibv_qp_ex, so ask the library. */
size_t verbs_qp_tail_size(void)
{
	size_t size;

	for (size = 0;
	     TAIL_OFFSET + size + sizeof(void *) < sizeof(struct verbs_qp);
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

	memcpy(qp->room + TAIL_OFFSET, tail, MIN(size, sizeof(*tail)));
	mark_extended(qp, size);
}
