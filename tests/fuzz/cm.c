// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Connection management from another host, among a program's own commands. */
#include "../../fabric/udp.h"
#include "service.h"
#include "wire.h"

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	open_wire();
	start_service("near");
	rehearse();
	return 0;
}

static void put_request(struct shfi_cm_msg *msg, struct input *input)
{
	bool is_req = msg->attribute == SHFI_CM_REQ;
	uint64_t service =
		(uint64_t)(is_req ? RDMA_PS_TCP : RDMA_PS_UDP) << 16 | 7000;
	union shfi_cm_message *message = &msg->message;
	struct shfi_cm_ip_header header = { .ip_version =
						    about(input, 4 << 4) };

	inet_pton(AF_INET, PEER_ADDRESS, header.source + SHFI_IPV4_OFFSET);
	inet_pton(AF_INET, OWN_ADDRESS, header.destination + SHFI_IPV4_OFFSET);
	garble(input, &header, sizeof(header));
	shfi_put_be(is_req ? message->req.service_id :
			     message->sidr_req.service_id,
		    8, about(input, service));
	memcpy(is_req ? message->req.private_data :
			message->sidr_req.private_data,
	       &header, sizeof(header));
	if (is_req)
		message->req.mtu_and_rnr_retry_count =
			about(input, IBV_MTU_1024 << 4);
}

static void send_message(struct input *input)
{
	static uint32_t next_id;
	struct shfi_cm_msg msg = {
		.attribute = about(input, SHFI_CM_REQ + below(input, 9))
	};
	const struct shfi_cm_id *id = some_id(input);
	uint32_t own = id ? id->comm_id : 0,
		 peer = id && id->params.remote_id ? id->params.remote_id :
						     ++next_id;
	struct shfi_captured_mad captured;
	struct shfi_mad mad;

	SHFI_PUT(msg.message.ids.local_id,
		 about(input, msg.attribute == SHFI_CM_SIDR_REP ? own : peer));
	if (msg.attribute == SHFI_CM_REQ || msg.attribute == SHFI_CM_SIDR_REQ)
		put_request(&msg, input);
	else if (msg.attribute != SHFI_CM_SIDR_REP && !one_in(input, 8))
		SHFI_PUT(msg.message.ids.remote_id, about(input, own));
	garble(input, &msg.message, sizeof(msg.message));
	shfi_cm_encode_mad(&msg, &mad);
	shfi_mad_describe(&captured,
			  &(struct shfi_fabric_device){ .fabric = &shfi_fabric,
							.ifindex = 1 },
			  &mad, false);
	garble(input, captured.packet, 48);
	send_sealed(captured.packet,
		    about(input, sizeof(captured.packet)) %
			    (sizeof(captured.packet) + 1),
		    input);
	run_short(input);
	run_service();
}

/* Runs an id's timer as if it had expired. */
static void fire_timer(struct input *input)
{
	struct shfi_cm_id *id = some_id(input);

	for (int times = ONE_OF(input, 1, 1, 25);
	     times && id && id->timer && evtimer_pending(id->timer, NULL);
	     times--) {
		uint32_t number = id->user->member->number, handle = id->handle;
		struct shfi_member *member;

		evtimer_add(id->timer, &(struct timeval){});
		run_service();
		member = shfi_find_member(number);
		id = member && member->cm ?
			     shfi_table_get(&member->cm->ids, handle) :
			     NULL;
	}
}

/* No ICMP error comes by itself, as the peer's address is in our own network namespace. */
static void report_icmp_error(struct input *input)
{
	const struct shfi_cm_id *id = some_id(input);

	if (id)
		shfi_cm_icmp_error(id->comm_id, id->route.destination,
				   (int)ONE_OF(input, ECONNREFUSED,
					       EHOSTUNREACH));
	run_service();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };

	begin_input();
	join_clients(PLAIN);
	while (input.left) {
		unsigned int kind = below(&input, 22);

		if (kind < 9)
			give_cm_order(&input);
		else if (kind < 15)
			send_message(&input);
		else if (kind < 16)
			fire_timer(&input);
		else if (kind < 17)
			connect_ids(&input);
		else if (kind < 18)
			restart_service(&input);
		else if (kind < 19)
			report_icmp_error(&input);
		else
			give_order(&input);
	}
	end_input();
	return 0;
}
