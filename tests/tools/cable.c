// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Joins two interfaces, and spoils the RoCE packets that cross on IPv4.
 *
 *   cable ONE OTHER LOSS DUPLICATION REORDERING CONGESTION
 *
 * The last four are chances in a thousand. It ends with its standard input, and then
 * prints how many packets of RC SENDs and WRITEs came, and how many asked for an ACK.
 */
#include <arpa/inet.h>
#include <err.h>
#include <linux/if_packet.h>
#include <linux/virtio_net.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LAST_WRITE_OPCODE 0x0b
#define ASKS_FOR_ACK(bth) ((bth)[8] >> 7)

enum fault {
	LOSS,
	DUPLICATION,
	REORDERING,
	CONGESTION,
	FAULTS
};

struct frame {
	ssize_t size;
	/* It keeps a checksum that is left to the interface just that. */
	struct virtio_net_hdr offloads;
	struct ether_header ethernet;
	struct iphdr ip;
	struct udphdr udp;
	uint8_t bth[12];
	char rest[9000];
};

static long chances[FAULTS];
static long requests, asking_requests;

static bool happens(enum fault fault)
{
	return random() % 1000 < chances[fault];
}

static int open_port(const char *name)
{
	struct sockaddr_ll port = { .sll_family = AF_PACKET,
				    .sll_protocol = htons(ETH_P_ALL),
				    .sll_ifindex = (int)if_nametoindex(name) };
	int fd = socket(AF_PACKET, SOCK_RAW, 0), yes = 1, room = 4 << 20;

	if (setsockopt(fd, SOL_PACKET, PACKET_VNET_HDR, &yes, sizeof(yes)) ||
	    setsockopt(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, &yes,
		       sizeof(yes)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &room, sizeof(room)) ||
	    bind(fd, (struct sockaddr *)&port, sizeof(port)))
		err(EXIT_FAILURE, "%s", name);
	return fd;
}

static void mark_congested(struct iphdr *ip)
{
	unsigned int ecn = IPTOS_ECN(ip->tos);
	unsigned int sum = (uint16_t)~ntohs(ip->check) + IPTOS_ECN_CE - ecn;

	if (ecn == IPTOS_ECN_NOT_ECT)
		return;
	ip->tos |= IPTOS_ECN_CE;
	ip->check = htons(~(sum + (sum >> 16)));
}

static void pass_on(int to, const struct frame *frame)
{
	send(to, &frame->offloads, frame->size, MSG_DONTWAIT);
}

/* One that is reordered waits in @held for the next. */
static void forward(int from, int to, struct frame *held)
{
	size_t room = sizeof(struct frame) - sizeof(held->size);
	static struct frame frame;

	for (int i = 0; i < 64 && (frame.size = recv(from, &frame.offloads,
						     room, MSG_DONTWAIT)) > 0;
	     i++) {
		if (frame.ethernet.ether_type != htons(ETHERTYPE_IP) ||
		    frame.ip.protocol != IPPROTO_UDP ||
		    frame.udp.dest != htons(4791)) {
			pass_on(to, &frame);
			continue;
		}
		if (frame.bth[0] <= LAST_WRITE_OPCODE) {
			requests++;
			asking_requests += ASKS_FOR_ACK(frame.bth);
		}
		if (happens(CONGESTION))
			mark_congested(&frame.ip);
		if (happens(DUPLICATION))
			pass_on(to, &frame);
		if (!held->size && happens(REORDERING)) {
			*held = frame;
			continue;
		}
		if (!happens(LOSS))
			pass_on(to, &frame);
		if (held->size)
			pass_on(to, held);
		held->size = 0;
	}
}

int main(int argc, char **argv)
{
	struct pollfd ends[3] = { [2] = { STDIN_FILENO, POLLIN, 0 } };
	static struct frame held[2];

	if (argc != 3 + FAULTS)
		errx(EXIT_FAILURE, "takes two interfaces and four chances");
	for (int fault = 0; fault < FAULTS; fault++)
		chances[fault] = strtol(argv[3 + fault], NULL, 10);
	for (int end = 0; end < 2; end++)
		ends[end] =
			(struct pollfd){ open_port(argv[1 + end]), POLLIN, 0 };
	puts("ready");
	fflush(stdout);
	while (poll(ends, 3, -1) > 0 && !ends[2].revents)
		for (int end = 0; end < 2; end++)
			forward(ends[end].fd, ends[!end].fd, &held[end]);
	printf("%ld %ld\n", requests, asking_requests);
	return EXIT_SUCCESS;
}
