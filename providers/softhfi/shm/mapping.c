// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "mapping.h"

#include <common/command.h>
#include <sys/mman.h>

bool shfi_link_blank(struct shfi_link_memory **memory, bool in_use)
{
	void *zeroes = mmap(*memory, sizeof(**memory), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE |
				    (*memory ? MAP_FIXED : 0),
			    -1, 0);

	if (zeroes != MAP_FAILED && !*memory)
		*memory = zeroes;
	return zeroes != MAP_FAILED;
}

int shfi_link_map(struct shfi_link_memory **memory, int cmd_fd,
		  const struct shfi_attachment *attachment)
{
	return shfi_attach(cmd_fd, attachment, sizeof(**memory),
			   &(void *){ *memory });
}

void shfi_link_unmap(struct shfi_link_memory *memory)
{
	munmap(memory, sizeof(*memory));
}
