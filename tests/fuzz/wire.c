// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "wire.h"

static struct sockaddr_in destination = { .sin_family = AF_INET };
static struct shfi_ip_route route = { .source = { [10] = 0xff, 0xff },
				      .destination = { [10] = 0xff, 0xff } };
static int fd;

void open_wire(void)
{
	struct sockaddr_in source = { .sin_family = AF_INET };
	socklen_t size = sizeof(source);

	inet_pton(AF_INET, PEER_ADDRESS, &source.sin_addr);
	inet_pton(AF_INET, OWN_ADDRESS, &destination.sin_addr);
	destination.sin_port = htons(SHFI_ROCE_PORT);
	fd = socket(AF_INET, SOCK_DGRAM, 0);
	assert_false(bind(fd, &source, size) ||
		     getsockname(fd, &source, &size));
	memcpy(route.source + SHFI_IPV4_OFFSET, &source.sin_addr, 4);
	memcpy(route.destination + SHFI_IPV4_OFFSET, &destination.sin_addr, 4);
	route.source_port = ntohs(source.sin_port);
}

void send_sealed(uint8_t *packet, size_t size, struct input *input)
{
	int congested = one_in(input, 16) ? 3 : 0;

	if (size >= SHFI_BTH_SIZE + SHFI_ICRC_SIZE && !one_in(input, 64))
		shfi_icrc_seal(&route, packet, size, 0);
	setsockopt(fd, IPPROTO_IP, IP_TOS, &congested, sizeof(congested));
	assert_int_equal(sendto(fd, packet, size, 0, &destination,
				sizeof(destination)),
			 size);
}
