// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The codec and the ICRC against a real adapter. The values are those of a congestion
 * notification from a ConnectX-4 Lx, as published with Scapy's RoCE layer.
 */
#include <rdma/softhfi-icrc.h>

#include "../../providers/softhfi/transport/codec.h"
#include "network.h"

#define IP_ID 0x718c
#define ICRC 0x82fd002a

static void our_notification_has_the_icrc_of_an_adapters(void **state)
{
	struct shfi_header cnp = { .op = SHFI_OP_CNP, .dest_qp = 0x118 };
	struct shfi_layout layout = shfi_codec_lay_out(&cnp);
	struct shfi_ip_route route = { .traffic_class = 0xc2, .hop_limit = 64 };
	struct shfi_icrc_memo memo = {};
	uint8_t packet[64];

	shfi_gid_from_ipv4(route.source, (uint8_t[]){ 10, 0, 17, 1 });
	shfi_gid_from_ipv4(route.destination, (uint8_t[]){ 10, 0, 18, 1 });
	shfi_codec_encode(packet, layout, &cnp);
	shfi_icrc_seal(&route, packet, layout.size, IP_ID);
	assert_int_equal(shfi_get_be(packet + layout.size - SHFI_ICRC_SIZE,
				     SHFI_ICRC_SIZE),
			 ICRC);
	assert_int_equal(shfi_icrc_check(&memo, &route, packet, layout.size, 0),
			 IP_ID);
}

/* Short packets and long ones take different ways through the CRC. */
static void another_id_keeps_a_packet_sound_or_damaged(void **state)
{
	struct shfi_ip_route route = {};
	struct shfi_icrc_memo memo = {};
	uint8_t packet[100] = { 1, 2, 3 };

	shfi_gid_from_ipv4(route.source, (uint8_t[]){ 192, 0, 2, 1 });
	shfi_gid_from_ipv4(route.destination, (uint8_t[]){ 192, 0, 2, 2 });
	for (size_t size = 20; size <= sizeof(packet); size += 4) {
		shfi_icrc_seal(&route, packet, size, IP_ID);
		shfi_icrc_renumber(&route, packet, size, IP_ID, 3);
		assert_int_equal(
			shfi_icrc_check(&memo, &route, packet, size, 0), 3);
		packet[size - SHFI_ICRC_SIZE - 1] ^= 1;
		shfi_icrc_renumber(&route, packet, size, 3, 0);
		assert_int_equal(
			shfi_icrc_check(&memo, &route, packet, size, 0), -1);
	}
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(our_notification_has_the_icrc_of_an_adapters),
		cmocka_unit_test(another_id_keeps_a_packet_sound_or_damaged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
