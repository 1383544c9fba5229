/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What users call the counters, and how InfiniBand's standard ones follow from them. */
#ifndef SHFI_FABRIC_COUNTERS_H
#define SHFI_FABRIC_COUNTERS_H

#include <rdma/softhfi-subnet.h>

static inline const char *shfi_counter_name(enum shfi_counter counter)
{
	static const char *const names[SHFI_COUNTERS] = {
		[SHFI_COUNT_PIO_PACKETS] = "pio_packets",
		[SHFI_COUNT_PIO_BYTES] = "pio_bytes",
		[SHFI_COUNT_SDMA_PACKETS] = "sdma_packets",
		[SHFI_COUNT_SDMA_BYTES] = "sdma_bytes",
		[SHFI_COUNT_RX_PACKETS] = "rx_packets",
		[SHFI_COUNT_RX_BYTES] = "rx_bytes",
		[SHFI_COUNT_RX_REFUSED] = "rx_refused",
		[SHFI_COUNT_RETRIES] = "retries",
		[SHFI_COUNT_RNR_NAKS] = "rnr_naks",
		[SHFI_COUNT_DOORBELLS] = "doorbells",
		[SHFI_COUNT_LINK_HALTS] = "link_halts",
		[SHFI_COUNT_DATAGRAMS_DROPPED] = "datagrams_dropped",
		[SHFI_COUNT_DIRECT_REQUESTS] = "direct_requests",
		[SHFI_COUNT_DIRECT_BYTES] = "direct_bytes",
		[SHFI_COUNT_FETCHED_BYTES] = "fetched_bytes",
		[SHFI_COUNT_HELPED_BYTES] = "helped_bytes",
		[SHFI_COUNT_DUPLICATES] = "duplicates",
		[SHFI_COUNT_OUT_OF_SEQUENCE] = "out_of_sequence",
		[SHFI_COUNT_UDP_TX_PACKETS] = "udp_tx_packets",
		[SHFI_COUNT_UDP_TX_BYTES] = "udp_tx_bytes",
		[SHFI_COUNT_UDP_RX_PACKETS] = "udp_rx_packets",
		[SHFI_COUNT_UDP_RX_BYTES] = "udp_rx_bytes",
		[SHFI_COUNT_UDP_SEND_ERRORS] = "udp_send_errors",
		[SHFI_COUNT_UDP_MALFORMED] = "udp_malformed",
		[SHFI_COUNT_UDP_CORRUPT] = "udp_corrupt",
		[SHFI_COUNT_UDP_MISADDRESSED] = "udp_misaddressed",
		[SHFI_COUNT_EARLY_RESENDS] = "early_resends",
		[SHFI_COUNT_ECN_MARKS] = "ecn_marks",
		[SHFI_COUNT_CNPS_SENT] = "cnps_sent",
		[SHFI_COUNT_CNPS_RECEIVED] = "cnps_received",
		[SHFI_COUNT_SLOWDOWNS] = "slowdowns",
		[SHFI_COUNT_INJECTED_FAULTS] = "injected_faults",
		[SHFI_COUNT_DIRECT_SERVED] = "direct_served",
		[SHFI_COUNT_DIRECT_TX_BYTES] = "direct_tx_bytes",
		[SHFI_COUNT_DIRECT_RX_BYTES] = "direct_rx_bytes",
		[SHFI_COUNT_TX_NO_PATH] = "tx_no_path",
		[SHFI_COUNT_TX_BAD_PKEY] = "tx_bad_pkey",
		[SHFI_COUNT_RX_WRONG_PATH] = "rx_wrong_path",
		[SHFI_COUNT_RX_BAD_PKEY] = "rx_bad_pkey",
		[SHFI_COUNT_RX_BAD_QKEY] = "rx_bad_qkey",
		[SHFI_COUNT_MIGRATIONS] = "migrations",
		[SHFI_COUNT_SDMA_DESCRIPTORS] = "sdma_descriptors",
		[SHFI_COUNT_SDMA_RING_PACKETS] = "sdma_ring_packets",
		[SHFI_COUNT_SDMA_RING_BYTES] = "sdma_ring_bytes",
		[SHFI_COUNT_MULTICAST_TX] = "multicast_tx_packets",
		[SHFI_COUNT_MULTICAST_RX] = "multicast_rx_packets",
	};

	return names[counter];
}

/* What the endpoints of a port have counted. The rest of @values is left alone. */
static inline void shfi_standard_counters(const struct shfi_counters *counters,
					  __u64 values[SHFI_PORT_COUNTERS])
{
#define OF(name) counters->value[SHFI_COUNT_##name]
	values[SHFI_XMIT_BYTES] = OF(PIO_BYTES) + OF(SDMA_RING_BYTES) +
				  OF(UDP_TX_BYTES) + OF(DIRECT_TX_BYTES);
	values[SHFI_RCV_BYTES] = OF(RX_BYTES) + OF(DIRECT_RX_BYTES);
	values[SHFI_XMIT_PACKETS] = OF(PIO_PACKETS) + OF(SDMA_RING_PACKETS) +
				    OF(UDP_TX_PACKETS) + OF(DIRECT_REQUESTS);
	values[SHFI_RCV_PACKETS] = OF(RX_PACKETS) + OF(DIRECT_SERVED);
	values[SHFI_MULTICAST_XMIT_PACKETS] = OF(MULTICAST_TX);
	values[SHFI_MULTICAST_RCV_PACKETS] = OF(MULTICAST_RX);
	values[SHFI_UNICAST_XMIT_PACKETS] =
		values[SHFI_XMIT_PACKETS] - OF(MULTICAST_TX);
	values[SHFI_UNICAST_RCV_PACKETS] =
		values[SHFI_RCV_PACKETS] - OF(MULTICAST_RX);
	values[SHFI_XMIT_DISCARDS] =
		OF(TX_NO_PATH) + OF(DATAGRAMS_DROPPED) + OF(UDP_SEND_ERRORS);
	values[SHFI_RCV_ERRORS] = OF(UDP_MALFORMED) + OF(UDP_CORRUPT);
	values[SHFI_XMIT_CONSTRAINT_ERRORS] = OF(TX_BAD_PKEY);
	values[SHFI_RCV_CONSTRAINT_ERRORS] = OF(RX_BAD_PKEY);
#undef OF
}

/* Data is shown in words of four bytes. */
static inline __u64 shfi_counter_as_shown(enum shfi_port_counter counter,
					  __u64 value)
{
	return counter == SHFI_XMIT_BYTES || counter == SHFI_RCV_BYTES ?
		       value / 4 :
		       value;
}

#endif
