// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Keeps the device in sight however libibverbs is loaded, or says why that cannot be done. */
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload.h"

#define LIBIBVERBS "libibverbs.so.1"
/* The provider's own file. Its other names are links. */
#define PROVIDER "libsofthfi-rdmav34.so"

static bool is_loaded(const char *name)
{
	void *library = NEXT(dlopen)(name, RTLD_LAZY | RTLD_NOLOAD);

	if (library)
		dlclose(library);
	else
		dlerror();
	return library;
}

/* libibverbs finds the provider by a variable. */
void shfi_load_provider_if_needed(void)
{
	char path[PATH_MAX];

	if (!shfi_environment_is_cleared() || !is_loaded(LIBIBVERBS))
		return;
	shfi_find_beside(path, PROVIDER);
	if (!NEXT(dlopen)(path, RTLD_NOW))
		shfi_complain("%s", dlerror());
}

void shfi_check_for_libibverbs(void)
{
	static atomic_flag has_checked = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&has_checked) && !is_loaded(LIBIBVERBS))
		shfi_complain(
			"this program has its own libibverbs, linked statically or renamed, which cannot load softhfi's provider; link it with " LIBIBVERBS);
}

static struct link_map *map_at(const void *address)
{
	struct link_map *map = NULL;
	Dl_info info;

	return dladdr1(address, &info, (void **)&map, RTLD_DL_LINKMAP) ? map :
									 NULL;
}

/* The directories that the loader searches for the code at @address. The caller frees them. */
static Dl_serinfo *search_path_of(const void *address)
{
	struct link_map *map = map_at(address);
	Dl_serinfo size, *path;

	if (!map || dlinfo(map, RTLD_DI_SERINFOSIZE, &size) ||
	    !(path = malloc(size.dls_size)))
		return NULL;
	*path = size;
	dlinfo(map, RTLD_DI_SERINFO, path);
	return path;
}

static bool has_directory(const Dl_serinfo *path, const char *directory)
{
	for (unsigned int i = 0; i < path->dls_cnt; i++)
		if (!strcmp(path->dls_serpath[i].dls_name, directory))
			return true;
	return false;
}

/* Returns the name by which we get the library that @caller would, whose run path is not ours. */
static const char *name_for(const void *caller, const char *name,
			    char buffer[PATH_MAX])
{
	Dl_serinfo *theirs = search_path_of(caller),
		   *ours = search_path_of(name_for);

	for (unsigned int i = 0;
	     theirs && ours && !strchr(name, '/') && i < theirs->dls_cnt; i++) {
		const char *directory = theirs->dls_serpath[i].dls_name;

		snprintf(buffer, PATH_MAX, "%s/%s", directory, name);
		if (NEXT(access)(buffer, F_OK))
			continue;
		name = has_directory(ours, directory) ? name : buffer;
		break;
	}
	free(theirs);
	free(ours);
	return name;
}

struct rebinding {
	struct link_map *first;
	bool has_reached_first;
	/* For each struct shfi_next: our hook, if that ends in the function that the libraries have got. */
	void **hooks;
};

/* The hook for a symbol, which may be a hooked function's name with 64 in it. */
static const struct shfi_next *find_hooked(const char *symbol)
{
	const char *number = strstr(symbol, "64");
	size_t before = number ? (size_t)(number - symbol) : strlen(symbol);

	for (struct shfi_next *next = __start_shfi_next;
	     next < __stop_shfi_next; next++)
		if (!strncmp(next->name, symbol, before) &&
		    !strcmp(next->name + before, number ? number + 2 : ""))
			return next;
	return NULL;
}

static const ElfW(Phdr) *
	find_segment(const struct dl_phdr_info *library, ElfW(Word) type)
{
	for (int i = 0; i < library->dlpi_phnum; i++)
		if (library->dlpi_phdr[i].p_type == type)
			return &library->dlpi_phdr[i];
	return NULL;
}

static void store(const struct dl_phdr_info *library, void **slot, void *hook)
{
	const ElfW(Phdr) *relro = find_segment(library, PT_GNU_RELRO);
	uintptr_t size = getpagesize(), page = (uintptr_t)slot & -size;
	uintptr_t start = relro ? library->dlpi_addr + relro->p_vaddr : 0;
	bool is_protected = relro && page >= (start & -size) &&
			    page < ((start + relro->p_memsz) & -size);

	if (is_protected &&
	    NEXT(mprotect)((void *)page, size, PROT_READ | PROT_WRITE))
		return;
	*slot = hook;
	if (is_protected)
		NEXT(mprotect)((void *)page, size, PROT_READ);
}

static void rebind_table(const struct dl_phdr_info *library,
			 const struct rebinding *rebinding,
			 const uintptr_t *tags, int table, int size)
{
	const ElfW(Rela) *relocations = (const void *)tags[table];
	const ElfW(Sym) *symbols = (const void *)tags[DT_SYMTAB];

	for (size_t i = 0; i < tags[size] / sizeof(*relocations); i++) {
		const ElfW(Sym) *symbol =
			&symbols[ELF64_R_SYM(relocations[i].r_info)];
		void **slot =
			(void **)(library->dlpi_addr + relocations[i].r_offset);
		const struct shfi_next *next =
			symbol->st_name ?
				find_hooked((const char *)tags[DT_STRTAB] +
					    symbol->st_name) :
				NULL;
		void *hook = next ? rebinding->hooks[next - __start_shfi_next] :
				    NULL;

		/* A slot of the procedure linkage table may not be bound yet. Any other is. */
		if (hook && (table == DT_JMPREL || *slot == next->function))
			store(library, slot, hook);
	}
}

static int rebind_library(struct dl_phdr_info *library, size_t size,
			  void *argument)
{
	const ElfW(Phdr) *dynamic = find_segment(library, PT_DYNAMIC);
	const ElfW(Dyn) *entry = dynamic ? (const void *)(library->dlpi_addr +
							  dynamic->p_vaddr) :
					   NULL;
	struct rebinding *rebinding = argument;
	uintptr_t tags[DT_NUM] = {};

	rebinding->has_reached_first |= entry == rebinding->first->l_ld;
	if (!entry || !rebinding->has_reached_first)
		return 0;
	for (; entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag > 0 && entry->d_tag < DT_NUM)
			tags[entry->d_tag] = entry->d_un.d_ptr;
	/* Where the loader leaves these addresses relative, the library is left alone. */
	if (tags[DT_SYMTAB] < library->dlpi_addr || tags[DT_PLTREL] == DT_REL)
		return 0;
	rebind_table(library, rebinding, tags, DT_JMPREL, DT_PLTRELSZ);
	rebind_table(library, rebinding, tags, DT_RELA, DT_RELASZ);
	return 0;
}

/* Points a new library, and those that came with it, at the hooks that RTLD_DEEPBIND has passed over. */
static void rebind(void *library)
{
	size_t count = __stop_shfi_next - __start_shfi_next;
	struct rebinding rebinding = { .hooks = calloc(count, sizeof(void *)) };
	struct link_map *self = map_at(rebind);

	if (rebinding.hooks && self &&
	    !dlinfo(library, RTLD_DI_LINKMAP, &rebinding.first)) {
		void *preload =
			NEXT(dlopen)(self->l_name, RTLD_LAZY | RTLD_NOLOAD);

		for (size_t i = 0; preload && i < count; i++) {
			const struct shfi_next *next = &__start_shfi_next[i];

			if (next->function &&
			    dlsym(library, next->name) == next->function)
				rebinding.hooks[i] = dlsym(preload, next->name);
		}
		dl_iterate_phdr(rebind_library, &rebinding);
	}
	free(rebinding.hooks);
}

static bool uses_verbs(void *library)
{
	bool found = dlsym(library, "ibv_get_device_list");

	dlerror();
	return found;
}

static __attribute__((noinline)) void *open_deeply(const void *caller,
						   const char *name, int flags)
{
	char buffer[PATH_MAX];
	void *library;

	if (is_loaded(name))
		return NULL;
	library = NEXT(dlopen)(name_for(caller, name, buffer), flags);
	if (library && uses_verbs(library)) {
		rebind(library);
		dlerror();
	}
	return library;
}

static __attribute__((noinline)) void *
open_apart(const void *caller, Lmid_t space, const char *name, int flags)
{
	char buffer[PATH_MAX];
	void *library =
		NEXT(dlmopen)(space, name_for(caller, name, buffer), flags);

	if (library && uses_verbs(library))
		shfi_complain(
			"%s is loaded by dlmopen(), out of the preload's reach, and so will not see softhfi0; use dlopen(), or the kernel module",
			name);
	return library;
}

/*
 * The loader searches on behalf of the code that its return address lies in. So wherever we need not
 * see the result, or have got none, these end in a tail call, and all is as without the preload.
 */
static bool can_open_for_caller(const char *name, int flags)
{
	return name && !strchr(name, '$') && !(flags & RTLD_NOLOAD);
}

SHFI_EXPORT void *dlopen(const char *name, int flags)
{
	void *library = NULL;

	if (flags & RTLD_DEEPBIND && can_open_for_caller(name, flags))
		library = open_deeply(__builtin_return_address(0), name, flags);
	if (library)
		return library;
	return NEXT(dlopen)(name, flags);
}

SHFI_EXPORT void *dlmopen(Lmid_t space, const char *name, int flags)
{
	void *library = NULL;

	if (space != LM_ID_BASE && can_open_for_caller(name, flags))
		library = open_apart(__builtin_return_address(0), space, name,
				     flags);
	if (library)
		return library;
	return NEXT(dlmopen)(space, name, flags);
}
