// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The checks that both back ends need. */
#include "doctor.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "probe.h"
#include <common/release.h>

static bool check_library(struct shfi_release *release)
{
	/* Left open: its constructors and destructors are not ours to rerun. */
	void *library = dlopen(SHFI_LIBRARY_NAME, RTLD_LAZY);

	if (!library)
		return shfi_fault(
			"library",
			"install libibverbs1 (Debian) or libibverbs (Red Hat), and check LD_LIBRARY_PATH",
			"%s", dlerror());
	if (shfi_identify_release(library, release))
		return shfi_fine("library", "%s (%s)", release->name,
				 release->path);
	return shfi_fault("library",
			  "use a softhfi and an rdma-core that suit each other",
			  "%s", release->problem);
}

static bool check_file(const char *directory, const char *name, int mode)
{
	char *path = shfi_format("%s/%s", directory, name);
	bool fine =
		!access(path, mode) ||
		shfi_fault(
			"installation",
			"install softhfi again, on a file system that allows programs",
			"%s: %s", path, strerror(errno));

	free(path);
	return fine;
}

static bool check_files(const char *directory,
			const struct shfi_release *release)
{
	char *provider = shfi_format(SHFI_PROVIDER_NAME "-rdmav%u.so",
				     release->private_version);
	bool fine = check_file(directory, provider, R_OK) &&
		    check_file(directory, SHFI_PRELOAD_NAME, R_OK) &&
		    check_file(directory, SHFI_SERVICE_NAME, X_OK) &&
		    check_file(directory, SHFI_PROBE_NAME, X_OK);

	free(provider);
	return fine && shfi_fine("installation", "%s", directory);
}

int shfi_doctor(const struct shfi_options *options)
{
	char *directory = shfi_library_directory();
	struct shfi_release release = {};

	shfi_begin_section("softhfi " SHFI_VERSION);
	if (check_library(&release) && check_files(directory, &release)) {
		/*
		 * The module first, as the embedded back end's environment would hide the module's
		 * device.
		 */
		shfi_check_module(directory);
		shfi_check_embedded(directory, options);
	}
	free(directory);
	return shfi_conclude();
}
