// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Packets from another host, against the whole provider. */
#include "../../providers/softhfi/transport/codec.h"
#include "../trust/forger.h"
#include "wire.h"

#define PEER_QPN 0x123
#define MOST_PAYLOAD 4096

static struct victim victim;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	here.is_roce = true;
	inet_pton(AF_INET6, "::ffff:" PEER_ADDRESS, here.peer_gid.raw);
	open_victim(&victim, NULL);
	open_wire();
	return 0;
}

static void send_forgery(struct forger *forger, struct input *input)
{
	struct shfi_header packet =
		forge(forger, input, one_in(input, 8) ? MOST_PAYLOAD : MTU);
	uint8_t bytes[2 * MOST_PAYLOAD] = {};
	struct shfi_layout layout;
	size_t size;

	/* RoCE has no way to say this, and its place goes to what only RoCE has. */
	if (packet.op == SHFI_OP_PROBE)
		packet.op = SHFI_OP_CNP;
	layout = shfi_codec_lay_out(&packet);
	shfi_codec_encode(bytes, layout, &packet);
	garble(input, bytes, 64);
	size = about(input, layout.size) % sizeof(bytes);
	send_sealed(bytes, size, input);
	/* Once more where a sanitizer can see the end. */
	if (size >= SHFI_BTH_SIZE + SHFI_ICRC_SIZE) {
		uint8_t *exact = memcpy(malloc(size), bytes, size);
		struct shfi_packet decoded;

		if (!shfi_codec_decode(exact, size, &decoded) &&
		    decoded.header.length)
			assert_true((const uint8_t *)decoded.payload +
					    decoded.header.length <=
				    exact + size);
		free(exact);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct forger forger;

	expose(&victim, PEER_QPN);
	begin_forging(&forger, &victim.target, PEER_QPN);
	while (input.left) {
		send_forgery(&forger, &input);
		go_about_business(&victim, &input);
	}
	check_secrets(&victim);
	return 0;
}
