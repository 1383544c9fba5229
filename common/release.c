// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "release.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const char *dynamic_table(const struct link_map *map, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = map->l_ld; entry->d_tag; entry++) {
		ElfW(Addr) address = entry->d_un.d_ptr;

		/* The loader relocates some of these in place, and not others. */
		if (entry->d_tag == tag)
			return (const char *)(address < map->l_addr ?
						      address + map->l_addr :
						      address);
	}
	return NULL;
}

static unsigned int number_after(const char *prefix, const char *text)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) ? 0 :
					       strtoul(text + length, NULL, 10);
}

static void read_symbol_versions(const struct link_map *map,
				 struct shfi_release *release)
{
	const char *strings = dynamic_table(map, DT_STRTAB);
	const char *at = dynamic_table(map, DT_VERDEF);

	while (at) {
		const ElfW(Verdef) *version = (const void *)at;
		const ElfW(Verdaux) *own = (const void *)(at + version->vd_aux);
		const char *name = strings + own->vda_name;

		release->layout =
			MAX(release->layout, number_after("IBVERBS_1.", name));
		release->private_version |=
			number_after("IBVERBS_PRIVATE_", name);
		at = version->vd_next ? at + version->vd_next : NULL;
	}
}

/* From a name like libibverbs.so.1.14.44.0. Zero for a copy that was renamed. */
static unsigned int number_in_name(const char *path)
{
	const char *name = basename(path);
	const char *dot =
		number_after(SHFI_LIBRARY_NAME ".", name) ?
			strchr(name + sizeof(SHFI_LIBRARY_NAME), '.') :
			NULL;

	return dot ? number_after(".", dot) : 0;
}

unsigned int shfi_first_release(enum shfi_layout layout)
{
	static const unsigned char releases[] = {
		33, 34, 35, 36, 59, 62, 64, 65
	};

	return releases[layout - SHFI_LAYOUT_33];
}

static bool take_users_word(struct shfi_release *release, const char *word)
{
	char *end;
	unsigned long number = strtoul(word, &end, 10);

	if (*end || number < SHFI_OLDEST_RELEASE ||
	    number > SHFI_NEWEST_RELEASE) {
		snprintf(release->problem, sizeof(release->problem),
			 SHFI_RELEASE_VARIABLE
			 " is '%.32s', and takes a release from %d to %d",
			 word, SHFI_OLDEST_RELEASE, SHFI_NEWEST_RELEASE);
		return false;
	}
	release->layout = SHFI_LAYOUT_65;
	while (shfi_first_release(release->layout) > number)
		release->layout--;
	return true;
}

/* Every change to the layouts has come with a new public version, and not always a private one. */
static bool has_known_layout(struct shfi_release *release)
{
	if (release->layout < SHFI_LAYOUT_33)
		snprintf(
			release->problem, sizeof(release->problem),
			"%s (%s) is too old: softhfi needs rdma-core %d or later",
			release->name, release->path, SHFI_OLDEST_RELEASE);
	else if (release->layout > SHFI_LAYOUT_65)
		snprintf(
			release->problem, sizeof(release->problem),
			"%s (%s) is too new: this softhfi knows the layouts of rdma-core %d to %d, and " SHFI_RELEASE_VARIABLE
			"=%d tries the last of them",
			release->name, release->path, SHFI_OLDEST_RELEASE,
			SHFI_NEWEST_RELEASE, SHFI_NEWEST_RELEASE);
	return !*release->problem;
}

bool shfi_identify_release(void *library, struct shfi_release *release)
{
	const char *word = secure_getenv(SHFI_RELEASE_VARIABLE);
	struct link_map *map;
	unsigned int number;

	*release = (struct shfi_release){};
	dlinfo(library, RTLD_DI_LINKMAP, &map);
	if (!realpath(map->l_name, release->path))
		snprintf(release->path, sizeof(release->path), "%s",
			 map->l_name);
	read_symbol_versions(map, release);

	number = number_in_name(release->path);
	if (number)
		snprintf(release->name, sizeof(release->name), "rdma-core %u",
			 number);
	else
		snprintf(release->name, sizeof(release->name),
			 "libibverbs 1.%u with private ABI %u", release->layout,
			 release->private_version);

	return word && *word ? take_users_word(release, word) :
			       has_known_layout(release);
}
