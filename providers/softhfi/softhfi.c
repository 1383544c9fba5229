// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* How libibverbs finds the provider, and the provider its devices. */
#include <sys/sysinfo.h>
#include <unistd.h>

#include "check/check.h"
#include "debug/tap.h"
#include "verbs/verbs.h"

static int find_session(struct shfi_context *context, bool imports)
{
	struct ibv_context *ibv = &context->verbs.context;
	int err = imports ? 0 : shfi_get_context(ibv->cmd_fd);

	if (err)
		return err;
	shfi_tap_management(ibv->cmd_fd);
	context->session = imports ? shfi_session_join(ibv->cmd_fd) :
				     shfi_session_create(ibv->cmd_fd);
	if (!context->session)
		return errno;
	return imports					       ? 0 :
	       shfi_injected_error(ibv, SHFI_CALL_OPEN_DEVICE) ?:
			 shfi_read_ports(ibv, context->session);
}

/* The environment is read once. If a variable is wrong, no device can be opened. */
static const char *bad_variable;
static char complaint[SHFI_COMPLAINT_SIZE];
/* The verbs, within whatever the settings have wrapped them in. */
static struct verbs_context_ops ops;

static void read_settings(void)
{
	static const struct {
		const char *name;
		bool (*take)(const char *text, char *complaint);
	} settings[] = {
		{ SHFI_FAULT_VARIABLE, shfi_faults_set },
		{ SHFI_LIKE_VARIABLE, shfi_take_profile },
		{ SHFI_CHECK_VARIABLE, shfi_take_checks },
		{ SHFI_WORST_CASE_VARIABLE, shfi_take_worst_case },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings) && !bad_variable; i++) {
		const char *text = secure_getenv(settings[i].name);

		if (text && *text && !settings[i].take(text, complaint))
			bad_variable = settings[i].name;
	}
	ops = shfi_context_ops;
	shfi_sanitize_ops(&ops);
	shfi_watch_verbs(&ops);
}

static bool settings_are_sound(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	SHFI_UNCANCELLED(pthread_once(&once, read_settings));
	if (bad_variable)
		shfi_error("%s: %s", bad_variable, complaint);
	return !bad_variable;
}

static struct verbs_context *open_context(struct ibv_device *device, int cmd_fd,
					  bool imports)
{
	struct shfi_context *context;
	int err;

	shfi_init_process();
	if (!settings_are_sound() || !shfi_tap_is_sound()) {
		/* The provider must close @cmd_fd on failure, and has no context yet to do so. */
		close(cmd_fd);
		return shfi_fail(EINVAL);
	}
	context = verbs_init_and_alloc_context(device, cmd_fd, context, verbs,
					       SHFI_DRIVER_ID);
	if (!context)
		return NULL;

	/* One vector per CPU, as on adapters. With no interrupts to steer, all are alike. */
	context->verbs.context.num_comp_vectors = get_nprocs_conf();
	err = verbs_set_ops(&context->verbs, &ops) ?
		      find_session(context, imports) :
		      EPROTO;
	if (err) {
		shfi_free_context(&context->verbs.context);
		return shfi_fail(err);
	}
	return &context->verbs;
}

static struct verbs_context *shfi_alloc_context(struct ibv_device *device,
						int cmd_fd, void *private_data)
{
	return open_context(device, cmd_fd, false);
}

static struct verbs_context *shfi_import_context(struct ibv_device *device,
						 int cmd_fd)
{
	return open_context(device, cmd_fd, true);
}

static struct verbs_device *shfi_alloc_device(struct verbs_sysfs_dev *sysfs_dev)
{
	return calloc(1, sizeof(struct verbs_device));
}

static void shfi_uninit_device(struct verbs_device *device)
{
	free(device);
}

/* The driver id comes by netlink, which a sandbox may forbid; so match a modalias too. */
static const struct verbs_match_ent match_table[] = {
	VERBS_DRIVER_ID(SHFI_DRIVER_ID),
	VERBS_MODALIAS_MATCH("platform:softhfi", NULL),
	{},
};

static const struct verbs_device_ops device_ops = {
	.name = "softhfi",
	.match_min_abi_version = SHFI_ABI_VERSION,
	.match_max_abi_version = SHFI_ABI_VERSION,
	.match_table = match_table,
	.alloc_device = shfi_alloc_device,
	.uninit_device = shfi_uninit_device,
	.alloc_context = shfi_alloc_context,
	.import_context = shfi_import_context,
};
PROVIDER_DRIVER(softhfi, device_ops);
