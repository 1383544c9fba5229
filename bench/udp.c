// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A busy-polled ping-pong of 8 bytes over plain UDP.
 *
 *   udp PORT          answers
 *   udp PORT ADDRESS  asks, and prints the time one way, in microseconds
 */
#include <arpa/inet.h>
#include <stdio.h>

#include "support.h"

#define TRIPS 100000

int main(int argc, char **argv)
{
	struct sockaddr_in peer = { .sin_family = AF_INET };
	struct sockaddr *address = (struct sockaddr *)&peer;
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	socklen_t size = sizeof(peer);
	bool asks = argc == 3;
	uint64_t payload = 0;
	double start = 0;

	CHECK(argc == 2 || asks);
	alarm(TIME_LIMIT);
	peer.sin_port = htons(strtol(argv[1], NULL, 10));
	CHECK(asks ? inet_pton(AF_INET, argv[2], &peer.sin_addr) :
		     !bind(fd, address, size));
	for (int trip = 0; trip <= TRIPS; trip++) {
		if (asks)
			CHECK(sendto(fd, &payload, sizeof(payload), 0, address,
				     size) > 0);
		while (recvfrom(fd, &payload, sizeof(payload), MSG_DONTWAIT,
				address, &size) < 0)
			;
		if (!asks)
			CHECK(sendto(fd, &payload, sizeof(payload), 0, address,
				     size) > 0);
		/* The first trip waits for ARP. */
		start = start ?: seconds();
	}
	printf("%f\n", (seconds() - start) / TRIPS / 2 * 1e6);
	return EXIT_SUCCESS;
}
