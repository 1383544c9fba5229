// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Cuts an RMPP message into its segments. Within a back end, a message travels whole. */
#include "subnet.h"

#define DEVICE_HEADER_SIZE 64
#define VENDOR_HEADER_SIZE 40
/* The five high bits of the flags: no response time is given. */
#define NO_RESPONSE_TIME 0xf8

__u32 shfi_rmpp_header_size(__u8 class)
{
	switch (class) {
	case SHFI_CLASS_SA:
		return offsetof(struct shfi_sa_mad, data);
	case SHFI_CLASS_DEVICE_MANAGEMENT:
	case SHFI_CLASS_DEVICE_ADMINISTRATION:
	case SHFI_CLASS_BIS:
		return DEVICE_HEADER_SIZE;
	default:
		return shfi_class_has_oui(class) ? VENDOR_HEADER_SIZE : 0;
	}
}

__u32 shfi_rmpp_count(const void *message, __u32 size)
{
	__u32 header = shfi_rmpp_header_size(
		((const struct shfi_mad_header *)message)->class);

	return size > header ?
		       (size - header - 1) / (SHFI_MAD_SIZE - header) + 1 :
		       1;
}

void shfi_rmpp_segment(const void *message, __u32 size, __u32 number, void *mad)
{
	struct shfi_rmpp_mad *segment = mad;
	__u32 header = shfi_rmpp_header_size(
		((const struct shfi_mad_header *)message)->class);
	__u32 count = shfi_rmpp_count(message, size);
	__u32 room = SHFI_MAD_SIZE - header;
	__u32 offset = header + (number - 1) * room;
	__u32 left = size > offset ? size - offset : 0;
	/* The payload of each segment includes the class's own header. */
	__u32 repeated = header - sizeof(*segment);

	if (mad != message) {
		memset(mad, 0, SHFI_MAD_SIZE);
		memcpy(mad, message, header);
		memcpy((__u8 *)mad + header, (const __u8 *)message + offset,
		       left < room ? left : room);
	}
	segment->version = SHFI_RMPP_VERSION;
	segment->type = SHFI_RMPP_DATA;
	segment->flags = NO_RESPONSE_TIME | SHFI_RMPP_ACTIVE |
			 (number == 1 ? SHFI_RMPP_FIRST : 0) |
			 (number == count ? SHFI_RMPP_LAST : 0);
	segment->status = 0;
	SHFI_PUT(segment->segment, number);
	SHFI_PUT(segment->length,
		 number == 1 || number == count ?
			 left + (count - number + 1) * repeated :
			 0);
}
