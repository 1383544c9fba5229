// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads the topology file that a user has named, which may be a pipe, and says what is wrong with it. */
#include <err.h>
#include <stdio.h>
#include <sys/stat.h>

#include "topology.h"

struct shfi_subnet *shfi_subnet_alloc(size_t size)
{
	return calloc(1, size);
}

void shfi_subnet_free(struct shfi_subnet *subnet)
{
	free(subnet);
}

/* One byte past the limit is enough for the refusal. */
static char *read_text(const char *path, size_t *size)
{
	FILE *file = strcmp(path, "-") ? fopen(path, "re") : stdin;
	char *text = malloc(SHFI_MAX_TOPOLOGY_SIZE + 1);

	if (!file || !text)
		err(EXIT_TROUBLE, "%s", path);
	*size = fread(text, 1, SHFI_MAX_TOPOLOGY_SIZE + 1, file);
	if (ferror(file))
		err(EXIT_TROUBLE, "%s", path);
	if (file != stdin)
		fclose(file);
	return text;
}

static struct shfi_subnet *parse(const char *path, const char *text,
				 size_t size)
{
	struct shfi_topology_error error;
	struct shfi_subnet *subnet = shfi_read_topology(text, size, &error);

	if (!subnet && error.line)
		errx(EXIT_TROUBLE, "%s:%u: %s", path, error.line, error.text);
	if (!subnet)
		errx(EXIT_TROUBLE, "%s: %s", path, error.text);
	return subnet;
}

struct shfi_subnet *shfi_load_topology(const char *path)
{
	size_t size;
	char *text = read_text(path, &size);
	struct shfi_subnet *subnet = parse(path, text, size);

	free(text);
	return subnet;
}

char *shfi_check_topology(const char *path, bool *is_copy)
{
	size_t size;
	char *text = read_text(path, &size);
	char *real = strcmp(path, "-") ? realpath(path, NULL) : NULL;
	struct stat status;

	shfi_subnet_free(parse(path, text, size));
	*is_copy = !real || stat(real, &status) || !S_ISREG(status.st_mode);
	if (*is_copy) {
		int fd = shfi_file_holding(text, size);

		if (fd < 0)
			errx(EXIT_TROUBLE, "%s: %s", path, strerror(-fd));
		free(real);
		real = shfi_format("/proc/self/fd/%d", fd);
	}
	free(text);
	return real;
}
