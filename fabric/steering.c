// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The classic BPF filter that chooses a packet's receive socket. It sees the UDP payload. */
#include <linux/filter.h>

#include "udp.h"

/* Parts of an opcode. */
#define SERVICE_MASK 0xe0
#define XRC_FIRST_RESPONSE 0xad
#define XRC_LAST_RESPONSE 0xb2
#define XRC_SERVICE 0xa0

/* Loads the block of the destination QP number or, for an XRC request, of the SRQ number. */
static const struct sock_filter find_block[] = {
	BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(struct shfi_bth, opcode)),
	BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, XRC_FIRST_RESPONSE, 0, 1),
	BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, XRC_LAST_RESPONSE, 0, 4),
	BPF_STMT(BPF_ALU | BPF_AND | BPF_K, SERVICE_MASK),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, XRC_SERVICE, 0, 2),
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SHFI_BTH_SIZE),
	BPF_STMT(BPF_JMP | BPF_JA, 1),
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
		 offsetof(struct shfi_bth, congestion)),
	BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xffffff),
	BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, SHFI_QPN_BLOCK_BITS),
};

#define PROLOGUE_LENGTH (sizeof(find_block) / sizeof(*find_block))
/* The filter must fit in net.core.optmem_max, whose default on older kernels is 20 KiB. */
#define MOST_LENGTH (PROLOGUE_LENGTH + (size_t)2 * SHFI_MAX_STEERED_BLOCKS + 1)

/* Returns the length, or zero if there are too many blocks. */
static __u16 write_filter(struct shfi_fabric *fabric,
			  struct sock_filter *filter)
{
	__u16 length = PROLOGUE_LENGTH;
	struct shfi_numbers *numbers;
	__u32 block;

	memcpy(filter, find_block, sizeof(find_block));
	shfi_table_for_each(&fabric->blocks, block, numbers) {
		if (!numbers->endpoint || !numbers->endpoint->rx_slot)
			continue;
		if (length == MOST_LENGTH - 1)
			return 0;
		filter[length++] = (struct sock_filter)BPF_JUMP(
			BPF_JMP | BPF_JEQ | BPF_K, block, 0, 1);
		filter[length++] = (struct sock_filter)BPF_STMT(
			BPF_RET | BPF_K, numbers->endpoint->rx_slot);
	}
	/* Socket 0 gets QP1's packets, and those for unknown QPs, which are counted there. */
	filter[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
	return length;
}

int shfi_udp_steer(struct shfi_fabric *fabric)
{
	struct sock_filter *filter = shfi_zalloc(MOST_LENGTH * sizeof(*filter));
	__u16 length = filter ? write_filter(fabric, filter) : 0;
	int err = length ? shfi_socket_steer(fabric->udp->rx_sockets[0].socket,
					     filter, length) :
			   -ENOMEM;

	shfi_free(filter);
	return err;
}
