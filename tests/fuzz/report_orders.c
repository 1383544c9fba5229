// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Netlink requests, and the ledgers from which the service answers them. */
#include "../../embedded/service/netlink.h"
#include "service.h"

#define HANDLES 16
#define COMMAND(name) RDMA_NLDEV_CMD_##name

static void put_entry(int ledger, uint32_t handle, struct input *input)
{
	struct shfi_ledger_entry entry = { .context = 1, .endpoint = 1 };

	entry.kind = about(input, 1 + (handle + below(input, SHFI_KINDS)) %
						  SHFI_KINDS);
	entry.type = ONE_OF(input, IBV_QPT_RC, IBV_QPT_UD);
	entry.pd = !one_in(input, 2);
	entry.qpn = handle;
	entry.slot = about(input, ONE_OF(input, 1, SHFI_QP_SLOTS - 1));
	garble(input, &entry, sizeof(entry));
	pwrite(ledger, &entry, sizeof(entry),
	       (off_t)(offsetof(struct shfi_ledger, entries) +
		       handle * sizeof(entry)));
}

/* The end stays low, as reading a whole ledger takes too long to be done for every input. */
void scribble_on_ledger(const struct client *client, struct input *input)
{
	uint32_t end = HANDLES - below(input, 2), odd = below(input, HANDLES);

	pwrite(client->ledger, &end, sizeof(end), 0);
	for (uint32_t handle = 0; handle < HANDLES; handle++)
		put_entry(client->ledger, handle,
			  handle == odd ? input : PLAIN);
}

static void put_attribute(struct nlmsghdr *message, struct input *input)
{
	const struct shfi_member *member = TAILQ_FIRST(&shfi_members);
	uint16_t type = ONE_OF(input, ATTR(PORT_INDEX), ATTR(CHARDEV_TYPE),
			       ATTR(STAT_RES), ATTR(RES_LQPN), ATTR(RES_PDN),
			       ATTR(RES_CM_IDN), ATTR(RES_CTXN),
			       take(input, 2));
	uint32_t number = 1;

	if (member && type != ATTR(PORT_INDEX) && type != ATTR(RES_LQPN))
		number += member->serial * SHFI_MAX_HANDLES;
	if (type == ATTR(CHARDEV_TYPE))
		mnl_attr_put_strz(message, type,
				  one_in(input, 2) ? SHFI_CM_NODE_NAME :
						     SHFI_NODE_STEM);
	else
		mnl_attr_put_u32(message, type, about(input, number));
}

void put_netlink(struct shfi_service_request *request, struct input *input)
{
	struct nlmsghdr *message =
		mnl_nlmsg_put_header(request->netlink.message);
	unsigned int command =
		one_in(input, 2) ?
			below(input, RDMA_NLDEV_NUM_OPS + 1) :
			ONE_OF(input, COMMAND(RES_GET), COMMAND(RES_QP_GET),
			       COMMAND(RES_CM_ID_GET), COMMAND(RES_PD_GET),
			       COMMAND(RES_CQ_GET), COMMAND(RES_MR_GET),
			       COMMAND(RES_SRQ_GET), COMMAND(STAT_GET));
	size_t size;

	message->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command);
	message->nlmsg_flags = ONE_OF(input, NLM_F_DUMP, NLM_F_ACK, 0);
	if (!one_in(input, 4))
		mnl_attr_put_u32(message, ATTR(DEV_INDEX), about(input, 0));
	for (unsigned int left = below(input, 4); left; left--)
		put_attribute(message, input);
	size = message->nlmsg_len;
	if (one_in(input, 16))
		size = message->nlmsg_len = sizeof(request->netlink.message);
	garble(input, message, size);
	request->netlink.size = about(input, size);
}
