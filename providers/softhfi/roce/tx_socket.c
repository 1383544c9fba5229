// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "tx_socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <rdma/softhfi-icrc.h>
#include <rdma/softhfi-udp.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../transport/codec.h"
#include <common/log.h>

/* Payload waits once one is held, so the rest are acknowledgements. */
#define MOST_HELD 16

void shfi_outlet_init(struct shfi_outlet *outlet, int fd, uint16_t port,
		      bool bursts)
{
	*outlet = (struct shfi_outlet){ .fd = fd,
					.port = port,
					.bursts = bursts };
	STAILQ_INIT(&outlet->held);
}

static void drop_oldest(struct shfi_outlet *outlet)
{
	struct shfi_burst *burst = STAILQ_FIRST(&outlet->held);

	STAILQ_REMOVE_HEAD(&outlet->held, entry);
	outlet->held_count--;
	free(burst);
}

void shfi_outlet_close(struct shfi_sender *sender, struct shfi_outlet *outlet)
{
	while (outlet->held_count)
		drop_oldest(outlet);
	SHFI_UNCANCELLED(close(outlet->fd));
}

static SHFI_COLD void lose(struct shfi_sender *sender,
			   const struct shfi_burst *burst, int err)
{
	shfi_count(sender->wire, SHFI_COUNT_UDP_SEND_ERRORS, burst->packets);
	shfi_info("%u packets could not be sent: %s", burst->packets,
		  strerror(err));
}

/* Returns zero or a positive errno. */
static int offer(struct shfi_sender *sender, struct shfi_outlet *outlet,
		 const struct shfi_burst *burst)
{
	struct iovec data = { (void *)burst->data, burst->size };
	struct shfi_udp_control label;
	struct msghdr message;
	int err;

	shfi_cmsg_write(&label, &burst->route,
			burst->packets > 1 ? burst->segment : 0);
	message = shfi_cmsg_message(&label, &data);
	/* Not through libc, which would let the thread be cancelled here. */
	err = syscall(SYS_sendmsg, outlet->fd, &message, MSG_DONTWAIT) < 0 ?
		      errno :
		      0;

	if (likely(!err)) {
		shfi_count(sender->wire, SHFI_COUNT_UDP_TX_PACKETS,
			   burst->packets);
		shfi_count(sender->wire, SHFI_COUNT_UDP_TX_BYTES, burst->size);
	}
	return err;
}

/* Brings each packet to the front in turn. From now on, they all leave so. */
static SHFI_COLD void send_singly(struct shfi_sender *sender,
				  struct shfi_outlet *outlet,
				  struct shfi_burst *burst)
{
	uint32_t size = burst->size;
	uint16_t id = 0;

	sender->segments = false;
	burst->packets = 1;
	for (uint32_t at = 0; at < size; at += burst->segment) {
		int err;

		burst->size = MIN(burst->segment, size - at);
		memmove(burst->data, burst->data + at, burst->size);
		shfi_icrc_renumber(&burst->route, burst->data, burst->size,
				   id++, 0);
		err = offer(sender, outlet, burst);
		if (err)
			lose(sender, burst, err);
	}
}

/* Returns false if the socket has no room. */
static bool transmit(struct shfi_sender *sender, struct shfi_outlet *outlet,
		     struct shfi_burst *burst)
{
	int err = offer(sender, outlet, burst);

	/* Linux will not cut it up under IPsec, nor older ones without checksum offload. */
	if (unlikely(err == EIO) && burst->packets > 1)
		send_singly(sender, outlet, burst);
	else if (unlikely(err) && err != EAGAIN)
		lose(sender, burst, err);
	return err != EAGAIN;
}

bool shfi_outlet_retry(struct shfi_sender *sender, struct shfi_outlet *outlet)
{
	while (outlet->held_count &&
	       transmit(sender, outlet, STAILQ_FIRST(&outlet->held)))
		drop_oldest(outlet);
	return !outlet->held_count;
}

static SHFI_COLD void hold(struct shfi_sender *sender,
			   struct shfi_outlet *outlet)
{
	size_t size = offsetof(struct shfi_burst, data) + sender->burst.size;
	struct shfi_burst *copy =
		outlet->held_count < MOST_HELD ? malloc(size) : NULL;

	if (!copy) {
		lose(sender, &sender->burst, ENOBUFS);
		return;
	}
	memcpy(copy, &sender->burst, size);
	STAILQ_INSERT_TAIL(&outlet->held, copy, entry);
	outlet->held_count++;
	sender->choked = true;
}

void shfi_sender_init(struct shfi_sender *sender, struct shfi_wire *wire)
{
	const char *setting = getenv("SOFTHFI_SEGMENTATION") ?: "";

	sender->wire = wire;
	sender->segments = strcasecmp(setting, "off") != 0;
	if (*setting && sender->segments && strcasecmp(setting, "on") != 0)
		shfi_error(
			"SOFTHFI_SEGMENTATION is '%s', but must be on or off",
			setting);
}

void shfi_sender_flush(struct shfi_sender *sender)
{
	struct shfi_outlet *outlet = sender->outlet;

	sender->outlet = NULL;
	if (outlet && (!shfi_outlet_retry(sender, outlet) ||
		       !transmit(sender, outlet, &sender->burst)))
		hold(sender, outlet);
}

static bool may_follow(const struct shfi_sender *sender,
		       const struct shfi_outlet *outlet,
		       const struct shfi_ip_route *route, uint32_t size)
{
	const struct shfi_burst *burst = &sender->burst;

	return sender->outlet == outlet && sender->segments && outlet->bursts &&
	       size <= burst->segment &&
	       burst->size == (uint32_t)burst->packets * burst->segment &&
	       burst->packets < SHFI_MOST_SEGMENTS &&
	       burst->size + size <= SHFI_BURST_SIZE &&
	       !memcmp(route, &burst->route, sizeof(*route));
}

bool shfi_sender_add(struct shfi_sender *sender, struct shfi_outlet *outlet,
		     const struct shfi_ip_route *route,
		     const struct shfi_outbound *outbound)
{
	const struct shfi_packet *header = outbound->header;
	struct shfi_layout layout = shfi_codec_lay_out(header);
	struct shfi_burst *burst = &sender->burst;
	uint8_t *packet;

	if (!may_follow(sender, outlet, route, layout.size)) {
		shfi_sender_flush(sender);
		burst->route = *route;
		burst->segment = layout.size;
		burst->packets = 0;
		burst->size = 0;
	}
	packet = burst->data + burst->size;
	if (header->length &&
	    !shfi_message_payload(outbound->message,
				  packet + layout.payload_offset,
				  header->length, SHFI_COPY_PLAIN))
		return false;
	shfi_codec_encode(packet, layout, header);
	/* Its place in the burst is the id that Linux gives it. */
	shfi_icrc_seal(route, packet, layout.size, burst->packets++);
	/* No change of one bit passes for another id. */
	packet[layout.size - SHFI_ICRC_SIZE - 1] ^= outbound->damaged;
	shfi_tap_udp(route, burst->packets - 1, false, packet, layout.size);
	burst->size += layout.size;
	sender->outlet = outlet;
	return true;
}
