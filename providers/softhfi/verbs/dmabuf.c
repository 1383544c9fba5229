// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Linux's dma-bufs. The provider reaches one through a mapping of its own, which also keeps it alive. */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "verbs.h"

/* Linux has these from 5.3 and 4.20 on, in <linux/magic.h> and <linux/udmabuf.h>. */
#define DMA_BUF_MAGIC 0x444d4142
#define UDMABUF_CREATE _IOW('u', 0x42, struct udmabuf_create)
#define UDMABUF_FLAGS_CLOEXEC 1

struct udmabuf_create {
	uint32_t memfd, flags;
	uint64_t offset, size;
};

static int check_range(int fd, uint64_t offset, size_t length)
{
	struct statfs file_system;
	off_t size;

	if (fstatfs(fd, &file_system))
		return shfi_refuse(
			EBADF, "reg_dmabuf_mr: descriptor %d is not open", fd);
	/* Any file could be mapped, but no adapter takes one. */
	if (file_system.f_type != DMA_BUF_MAGIC)
		return shfi_refuse(
			EINVAL, "reg_dmabuf_mr: descriptor %d is not a dma-buf",
			fd);
	size = lseek(fd, 0, SEEK_END);
	return shfi_check_limit("reg_dmabuf_mr", "offset", offset, size) ?:
		       shfi_check_limit("reg_dmabuf_mr", "length", length,
					size - offset);
}

int shfi_map_dmabuf(int fd, uint64_t offset, size_t length, bool is_writable,
		    uint64_t *address)
{
	size_t lead = offset % getpagesize();
	int err = check_range(fd, offset, length);
	char *memory;

	if (err)
		return err;
	memory = mmap(NULL, lead + length,
		      PROT_READ | (is_writable ? PROT_WRITE : 0),
		      MAP_SHARED | MAP_POPULATE, fd, (off_t)(offset - lead));
	if (memory == MAP_FAILED)
		return shfi_refuse(
			errno == ENOMEM ? ENOMEM : EOPNOTSUPP,
			"reg_dmabuf_mr: the buffer cannot be mapped: %s",
			strerror(errno));
	*address = (uintptr_t)memory + lead;
	return 0;
}

void shfi_unmap_dmabuf(uint64_t address, size_t length)
{
	size_t lead = address % getpagesize();

	munmap((void *)(uintptr_t)(address - lead), lead + length);
}

int shfi_export_dmabuf(int memfd, size_t length)
{
	struct udmabuf_create request = { .memfd = memfd,
					  .flags = UDMABUF_FLAGS_CLOEXEC,
					  .size = roundup(length,
							  getpagesize()) };
	int device = open("/dev/udmabuf", O_RDWR | O_CLOEXEC), fd;

	if (device < 0) {
		errno = shfi_refuse(EOPNOTSUPP,
				    "dm_export_dmabuf_fd: /dev/udmabuf: %s",
				    strerror(errno));
		return -1;
	}
	fd = ioctl(device, UDMABUF_CREATE, &request);
	close(device);
	return fd;
}
