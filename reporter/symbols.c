// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Turns a stack into functions, files and lines, by libdw. */
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <string.h>

#include "reporter.h"

#define OWN_PREFIX "libsofthfi"

Dwfl *shfi_symbols_open(void)
{
	/* Only files on this machine are read: the standard search may wait for a debuginfod server. */
	static const Dwfl_Callbacks callbacks = {
		.find_elf = dwfl_linux_proc_find_elf,
		.find_debuginfo = dwfl_build_id_find_debuginfo
	};
	FILE *maps = fopen("/proc/thread-self/maps", "re");
	Dwfl *symbols = dwfl_begin(&callbacks);

	if (maps) {
		dwfl_linux_proc_maps_report(symbols, maps);
		fclose(maps);
	}
	dwfl_report_end(symbols, NULL, NULL);
	return symbols;
}

void shfi_symbols_close(Dwfl *symbols)
{
	dwfl_end(symbols);
}

json_t *shfi_json_name(const char *name)
{
	json_t *string = json_string(name);
	char *copy;

	if (string || !name || !(copy = strdup(name)))
		return string;
	/* JSON can hold only UTF-8. */
	for (char *at = copy; *at; at++)
		if (*at & 0x80)
			*at = '?';
	string = json_string(copy);
	free(copy);
	return string;
}

/* A program that has C++ in it has the demangler too. */
static json_t *function_name(const char *name)
{
	char *(*demangle)(const char *, char *, size_t *, int *) =
		dlsym(RTLD_DEFAULT, "__cxa_demangle");
	char *plain = name && demangle && !strncmp(name, "_Z", 2) ?
			      demangle(name, NULL, NULL, &(int){ 0 }) :
			      NULL;
	json_t *string = shfi_json_name(plain ?: name);

	free(plain);
	return string;
}

struct location {
	const char *object, *file;
	Dwarf_Addr offset;
	int line;
};

static void add_frame(json_t *frames, const char *function,
		      const struct location *location)
{
	json_array_append_new(
		frames,
		json_pack("{so* so* so* so* sI}", "function",
			  function_name(function), "file",
			  shfi_json_name(location->file), "line",
			  location->file ? json_integer(location->line) : NULL,
			  "object", shfi_json_name(location->object), "offset",
			  (json_int_t)location->offset));
}

/* clang writes no index of addresses, which dwfl_module_addrdie() needs. */
static Dwarf_Die *find_unit(Dwfl_Module *module, Dwarf_Addr address,
			    Dwarf_Addr *bias)
{
	Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);

	if (!unit)
		while ((unit = dwfl_module_nextcu(module, unit, bias)) &&
		       dwarf_haspc(unit, address - *bias) <= 0)
			;
	return unit;
}

static const char *string_of(Dwarf_Die *die, unsigned int name)
{
	return dwarf_formstring(
		dwarf_attr_integrate(die, name, &(Dwarf_Attribute){}));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Word number = 0;

	dwarf_formudata(dwarf_attr(die, name, &(Dwarf_Attribute){}), &number);
	return number;
}

/*
 * Adds a frame for each function that is inlined at @address, as most verbs are. Leaves @location
 * in the function that holds them, and returns the name of that, or NULL.
 */
static const char *add_inlined(json_t *frames, Dwarf_Die *unit,
			       Dwarf_Addr address, struct location *location)
{
	Dwarf_Line *line = dwarf_getsrc_die(unit, address);
	Dwarf_Die *innermost = NULL, *scopes = NULL;
	const char *name = NULL;
	Dwarf_Files *files = NULL;
	int count = 0;

	location->file = dwarf_linesrc(line, NULL, NULL);
	dwarf_lineno(line, &location->line);
	dwarf_getsrcfiles(unit, &files, NULL);
	if (dwarf_getscopes(unit, address, &innermost) > 0)
		count = dwarf_getscopes_die(innermost, &scopes);
	for (int i = 0; i < count && !name; i++) {
		Dwarf_Die *scope = &scopes[i];
		const char *own = string_of(scope, DW_AT_linkage_name) ?:
					  string_of(scope, DW_AT_name);

		if (dwarf_tag(scope) == DW_TAG_subprogram)
			name = own;
		if (dwarf_tag(scope) != DW_TAG_inlined_subroutine)
			continue;
		add_frame(frames, own, location);
		location->file = dwarf_filesrc(
			files, number_of(scope, DW_AT_call_file), NULL, NULL);
		location->line = (int)number_of(scope, DW_AT_call_line);
	}
	free(innermost);
	free(scopes);
	return name;
}

/* Returns the name of the function, or NULL. */
static const char *add_address(json_t *frames, Dwfl *symbols,
			       Dwarf_Addr address)
{
	Dwfl_Module *module = dwfl_addrmodule(symbols, address);
	struct location location = {};
	Dwarf_Addr start = 0, bias;
	const char *name;
	Dwarf_Die *unit;

	location.object = dwfl_module_info(module, NULL, &start, NULL, NULL,
					   NULL, NULL, NULL);
	location.offset = address - start;
	if (location.object &&
	    !strncmp(basename(location.object), OWN_PREFIX, strlen(OWN_PREFIX)))
		return NULL;
	unit = module ? find_unit(module, address, &bias) : NULL;
	name = unit ? add_inlined(frames, unit, address - bias, &location) :
		      NULL;
	name = name ?: dwfl_module_addrname(module, address);
	add_frame(frames, name, &location);
	return name;
}

json_t *shfi_describe_stack(Dwfl *symbols, const struct shfi_stack *stack)
{
	json_t *frames = json_array();

	for (unsigned int i = 0; i < stack->depth; i++) {
		/* The call is the instruction before the one that it returns to. */
		const char *name = add_address(frames, symbols,
					       stack->frames[i].address - 1);

		if (name && !strcmp(name, "main"))
			break;
	}
	return frames;
}
