// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "intruder.h"

#include <fcntl.h>
#include <sys/mman.h>

static int control(struct intruder *intruder, struct shfi_control request,
		   struct shfi_buffer out)
{
	request.endpoint = intruder->endpoint;
	return shfi_control(intruder->end.context->cmd_fd, request, out);
}

void arrive(struct intruder *intruder)
{
	struct end *end = &intruder->end;
	struct ib_uverbs_create_qp request = {
		.pd_handle = end->pd->handle,
		.send_cq_handle = end->cq->handle,
		.recv_cq_handle = end->cq->handle,
		.qp_type = IBV_QPT_RC
	};
	struct shfi_open_endpoint_resp opened;
	struct ib_uverbs_create_qp_resp resp;
	struct shfi_create_qp_resp slot;
	struct shfi_create_qp owner = {};
	void *memory = NULL;

	assert_int_equal(
		control(intruder,
			(struct shfi_control){ .op = SHFI_OPEN_ENDPOINT },
			SHFI_BUFFER(opened)),
		0);
	assert_int_equal(shfi_attach(end->context->cmd_fd, &opened.attachment,
				     1, &memory),
			 0);
	munmap(memory, 1);
	intruder->notice = opened.attachment.sock_fd;
	intruder->endpoint = owner.endpoint = opened.endpoint;
	assert_int_equal(
		shfi_execute(end->context->cmd_fd,
			     &(struct shfi_command){
				     IB_USER_VERBS_CMD_CREATE_QP,
				     SHFI_BUFFER(request), SHFI_BUFFER(resp),
				     SHFI_BUFFER(owner), SHFI_BUFFER(slot) }),
		0);
	intruder->qp_handle = resp.qp_handle;
	intruder->qpn = resp.qpn;
}

static void publish(struct intruder *intruder, uint8_t op, uint8_t flags,
		    struct input *input)
{
	struct shfi_entry_control control = { .op = op,
					      .flags = flags,
					      .credit = intruder->credit };

	if (one_in(input, 16)) {
		garble(input,
		       &shfi_ring_entry(intruder->out, intruder->position)->body,
		       sizeof(struct shfi_entry_body));
		garble(input, &control, sizeof(control));
	}
	shfi_entry_publish(shfi_ring_entry(intruder->out, intruder->position),
			   intruder->position, control);
	intruder->position++;
}

static void announce_path(struct intruder *intruder, struct input *input)
{
	union shfi_path path = { .sl = VICTIM_SL };

	path.flags = about(input, SHFI_PATH_MIGRATED);
	shfi_ring_entry(intruder->out, intruder->position)->body.path =
		about(input, path.word);
	publish(intruder, SHFI_OP_PATH, 0, input);
}

void break_in(struct intruder *intruder, const struct target *target)
{
	struct shfi_accept_link_resp offer;
	void *memory = NULL;
	int fd;

	assert_int_equal(
		control(intruder,
			(struct shfi_control){ .op = SHFI_ACCEPT_LINK },
			SHFI_BUFFER(offer)),
		0);
	/* The module gives no descriptor to try this on. */
	fd = offer.attachment.memory_fd;
	assert_true(fd < 0 || (ftruncate(fd, 0) &&
			       fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE)));
	assert_int_equal(shfi_attach(intruder->end.context->cmd_fd,
				     &offer.attachment, SHFI_LINK_MEMORY_SIZE,
				     &memory),
			 0);
	intruder->memory = memory;
	intruder->bell = offer.attachment.sock_fd;
	intruder->in = &intruder->memory->rings[VICTIM_SL][offer.side];
	intruder->out = &intruder->memory->rings[VICTIM_SL][offer.peer_side];
	intruder->position = 0;
	intruder->credit = (struct shfi_credit){};
	begin_forging(&intruder->forger, target, intruder->qpn);
	announce_path(intruder, &(struct input){});
}

void leave(struct intruder *intruder)
{
	struct ib_uverbs_destroy_qp request = { .qp_handle =
							intruder->qp_handle };
	struct ib_uverbs_destroy_qp_resp resp;

	assert_int_equal(
		control(intruder,
			(struct shfi_control){ .op = SHFI_CLOSE_ENDPOINT },
			(struct shfi_buffer){}),
		0);
	assert_int_equal(SHFI_EXECUTE(intruder->end.context->cmd_fd, DESTROY_QP,
				      request, resp),
			 0);
	munmap(intruder->memory, SHFI_LINK_MEMORY_SIZE);
	close(intruder->bell);
	close(intruder->notice);
}

void ring(struct intruder *intruder)
{
	send(intruder->bell, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void send_entry(struct intruder *intruder, const struct shfi_header *packet,
		struct input *input)
{
	struct shfi_entry_body *body =
		&shfi_ring_entry(intruder->out, intruder->position)->body;
	uint32_t offset = about(input, 0) % (2 * SHFI_EAGER_SIZE);

	if (packet->op <= SHFI_OP_WRITE && one_in(input, 32))
		shfi_entry_encode_reference(
			body, *packet,
			&(struct shfi_reference){ .iova = packet->va,
						  .length = about(input, MTU),
						  .slot = about(input, 0),
						  .generation =
							  about(input, 1) });
	else
		shfi_entry_encode(body, packet, offset);
	publish(intruder, packet->op, packet->flags, input);
}

void listen_in(struct intruder *intruder, unsigned int most)
{
	struct shfi_entry_body body;
	struct shfi_packet packet;
	uint64_t control;

	for (; most && shfi_ring_peek(intruder->in, intruder->credit.consumed,
				      &control);
	     most--) {
		body = shfi_ring_entry(intruder->in,
				       intruder->credit.consumed++)
			       ->body;
		assert_false(holds_secret(&body, sizeof(body)));
		if (!shfi_entry_decode(intruder->in, &body, body.head,
				       shfi_control_of(control).op,
				       shfi_control_of(control).flags,
				       &packet) ||
		    shfi_entry_has_reference(&packet.header))
			continue;
		assert_false(
			holds_secret(packet.payload, packet.header.length));
		intruder->packets_heard++;
	}
}

static void give_credit(struct intruder *intruder, struct input *input)
{
	struct shfi_credit credit;

	listen_in(intruder, below(input, 8));
	if (one_in(input, 4)) {
		shfi_ring_mark_refused(intruder->in,
				       intruder->credit.consumed - 1U,
				       about(input, ONE_OF(input, SHFI_REFUSED,
							   SHFI_SEND_AGAIN)));
		intruder->credit.refused++;
	}
	credit = intruder->credit;
	credit.consumed = about(input, credit.consumed);
	shfi_ring_return_credit(intruder->in, credit);
}

static void scribble(struct intruder *intruder, struct input *input)
{
	struct shfi_link_memory *memory = intruder->memory;
	const struct iovec parts[] = {
		{ intruder->in, offsetof(struct shfi_ring, eager) },
		{ intruder->out, offsetof(struct shfi_ring, eager) },
		{ &intruder->out->watching, 3 * sizeof(uint32_t) },
		{ memory->tid_tables[VICTIM_SL], sizeof(*memory->tid_tables) },
		{ &memory->tid_tables[VICTIM_SL][below(input, 2)], 256 },
		{ memory->claims, sizeof(memory->claims) },
		{ memory->peer_info, sizeof(memory->peer_info) },
	};
	const struct iovec *part = &parts[below(input, ARRAY_SIZE(parts))];
	uint32_t *word = (uint32_t *)part->iov_base +
			 below(input, part->iov_len / sizeof(*word));

	*word = about(input, below(input, 4));
}

void misbehave(struct intruder *intruder, struct input *input)
{
	unsigned int choice = below(input, 16);
	struct shfi_header packet;

	if (choice < 11) {
		packet = forge(&intruder->forger, input, UINT16_MAX);
		if (!packet.syndrome && one_in(input, 4))
			packet.awaited = about(input, SHFI_MAX_RD_ATOMIC);
		send_entry(intruder, &packet, input);
	} else if (choice < 14) {
		give_credit(intruder, input);
	} else if (choice == 14) {
		scribble(intruder, input);
	} else {
		announce_path(intruder, input);
	}
}
