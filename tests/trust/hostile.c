// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The client does its worst with a link to the server, which has an honest peer as well. With VERBS_KERNEL, the server's QPs are the kernel's. */
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "../../embedded/protocol.h"
#include "../verbs/inspect.h"
#include "intruder.h"
#include "kernel_victim.h"
#include "rounds.h"

#define HONEST_AT (2 * MIB)

struct household {
	struct victim victim;
	struct end own, friend; /* the victim's other QP, and its peer */
	unsigned int transfers;
};

static void open_household(struct household *household, struct pair *pair)
{
	struct end *own = &household->own, *friend = &household->friend;

	open_victim(&household->victim, pair);
	*own = household->victim.end;
	own->mr =
		register_memory(own, own->buffer + HONEST_AT, MIB, ALL_ACCESS);
	own->init.qp_type = IBV_QPT_RC;
	open_end(friend, pair);
	join_here(own, friend);
	friend->peer.address += HONEST_AT;
}

/* Only the victim's thread can answer, as its CQ is not polled meanwhile. */
static void use_other_link(struct household *household)
{
	struct end *friend = &household->friend;
	unsigned int seed = ++household->transfers;

	fill(friend->buffer, MTU, seed);
	post(friend, IBV_WR_RDMA_WRITE, 0, MTU);
	succeed(friend);
	assert_true(holds(household->own.buffer + HONEST_AT, MTU, seed));
}

static void close_household(struct household *household)
{
	assert_false(ibv_destroy_qp(household->own.qp) ||
		     ibv_dereg_mr(household->own.mr));
	close_end(&household->friend);
	close_victim(&household->victim);
}

/* Returns how many of the victim's completions succeeded. */
static unsigned long endure(struct pair *pair, unsigned int rounds)
{
	struct household household = {};
	struct victim *victim = &household.victim;
	int descriptors;

	open_household(&household, pair);
	use_other_link(&household);
	descriptors = count_descriptors();
	for (unsigned int round = 0; round < rounds; round++) {
		struct input input = seeded_input(~round);
		struct target target = victim->target;
		uint32_t qpn = 0;

		trade(pair, &qpn, sizeof(qpn));
		expose(victim, qpn);
		trade(pair, &target, sizeof(target));
		for (int step = 1; !is_readable(pair->socket); step++) {
			go_about_business(victim, &input);
			if (step % 64 == 0)
				use_other_link(&household);
		}
		use_other_link(&household);
		check_secrets(victim);
		meet(pair);
	}
	wait_until(count_descriptors() <= descriptors);
	check_secrets(victim);
	close_household(&household);
	return victim->successes;
}

/* Without root, being undumpable is what puts it in another domain of trust. */
static void become_stranger(void)
{
	if (!getuid())
		assert_false(setgid(STRANGER) || setuid(STRANGER));
	assert_false(prctl(PR_SET_DUMPABLE, 0));
}

typedef void attack_t(struct intruder *intruder, struct input *input);

/* Returns how much got through: the victim's successes, or the packets that the intruder heard. */
static unsigned long besiege(struct pair *pair, attack_t *attack,
			     unsigned int rounds)
{
	struct intruder intruder = {};

	pair->terms->extra_seconds = (int)rounds / 10;
	setenv("SOFTHFI_LOG", "none", 1);
	if (!pair->client)
		return (getenv("VERBS_KERNEL") ? endure_in_kernel :
						 endure)(pair, rounds);
	open_end(&intruder.end, pair);
	for (unsigned int round = 0; round < rounds; round++) {
		struct input input = seeded_input(round);
		struct target target = {};
		uint32_t qpn;

		arrive(&intruder);
		qpn = intruder.qpn;
		trade(pair, &qpn, sizeof(qpn));
		trade(pair, &target, sizeof(target));
		break_in(&intruder, &target);
		attack(&intruder, &input);
		meet(pair);
		listen_in(&intruder, SHFI_RING_ENTRIES);
		leave(&intruder);
	}
	close_end(&intruder.end);
	return intruder.packets_heard;
}

static bool has_hung_up(int fd)
{
	return poll(&(struct pollfd){ .fd = fd }, 1, 0) > 0;
}

/* It gives the victim a moment for each packet, unless the link has halted. */
static void lie(struct intruder *intruder, struct input *input)
{
	become_stranger();
	for (int step = 0; step < 60 && !has_hung_up(intruder->bell); step++) {
		double patience = seconds() + 0.001;

		misbehave(intruder, input);
		ring(intruder);
		while (!(step % 4) && seconds() < patience &&
		       shfi_ring_credit(intruder->out).consumed !=
			       intruder->position)
			;
	}
}

PAIR_TEST(lies_about_packets_credits_and_sources_do_no_harm)
{
	assert_true(besiege(pair, lie, scaled(1000)) > 0);
}

/* What was checked once may be something else by the time that it is used. */
static void rewrite(struct intruder *intruder, struct input *input)
{
	unsigned int seed = take(input, 4);

	become_stranger();
	for (int step = 0; step < 60; step++) {
		struct shfi_header packet =
			forge(&intruder->forger, input, UINT16_MAX);
		struct shfi_entry *entry =
			shfi_ring_entry(intruder->out, intruder->position);
		volatile uint64_t *word = (uint64_t *)&entry->body + step % 7;
		uint64_t right;

		send_entry(intruder, &packet, &(struct input){});
		right = *word;
		ring(intruder);
		for (int flip = 0; flip < 1000; flip++) {
			*word = right ^ 1ULL << rand_r(&seed) % 64;
			*word = right;
		}
		listen_in(intruder, 4);
	}
}

PAIR_TEST(entries_that_change_while_they_are_read_do_no_harm)
{
	besiege(pair, rewrite, scaled(1000));
}

static void fill_with_garbage(struct intruder *intruder, struct input *input)
{
	uint64_t *words = (uint64_t *)intruder->memory,
		 word = take(input, 8) | 1;

	become_stranger();
	for (size_t i = 0; i < SHFI_LINK_MEMORY_SIZE / sizeof(word); i++)
		words[i] = word = word * 6364136223846793005ULL + 1;
	/* With the tags that make it all news. */
	for (int lane = 0; lane < 2 * SHFI_LANES; lane++)
		for (uint32_t position = 0; position < SHFI_RING_ENTRIES;
		     position++)
			shfi_entry_publish(
				&intruder->memory->rings[lane / 2][lane % 2]
					 .entries[position],
				position,
				(struct shfi_entry_control){
					.op = below(input, SHFI_OPS + 1),
					.flags = take(input, 1) });
	ring(intruder);
}

PAIR_TEST(a_link_full_of_garbage_does_no_harm)
{
	besiege(pair, fill_with_garbage, scaled(100));
}

/* It takes nothing, and so keeps the victim's responses waiting too. */
static void obstruct(struct intruder *intruder, struct input *input)
{
	const struct target *target = &intruder->forger.target;
	struct shfi_header read = { .op = SHFI_OP_READ,
				    .flags = SHFI_ONLY,
				    .mtu_shift = shfi_mtu_shift(IBV_MTU_1024),
				    .dest_qp = target->qpns[RC],
				    .va = target->open,
				    .rkey = target->keys[OPEN_KEY],
				    .total = OPEN_SIZE };

	become_stranger();
	for (uint32_t i = 0; i < 64; i++) {
		read.psn = (VICTIM_PSN + i * (OPEN_SIZE / MTU)) & SHFI_PSN_MASK;
		send_entry(intruder, &read, &(struct input){});
	}
	for (int i = 0; i < 5000; i++)
		ring(intruder);
	assert_false(
		madvise(intruder->memory, SHFI_LINK_MEMORY_SIZE, MADV_REMOVE));
	ring(intruder);
	if (one_in(input, 2))
		shutdown(intruder->bell, SHUT_RD);
}

PAIR_TEST(stalls_holes_and_a_flood_of_doorbells_do_no_harm)
{
	besiege(pair, obstruct, scaled(50));
}

/* Whoever closes it last waits for longer than a test may take. */
static int open_lingering_socket(void)
{
	struct sockaddr_in address = {
		AF_INET, 0, { htonl(INADDR_LOOPBACK) }, {}
	};
	int listener = socket(AF_INET, SOCK_STREAM, 0),
	    fd = socket(AF_INET, SOCK_STREAM, 0);
	static const char data[64 * KIB];
	socklen_t size = sizeof(address);

	assert_false(bind(listener, &address, size) || listen(listener, 1) ||
		     getsockname(listener, &address, &size) ||
		     connect(fd, &address, size));
	while (send(fd, data, sizeof(data), MSG_DONTWAIT) > 0)
		;
	assert_false(setsockopt(fd, SOL_SOCKET, SO_LINGER,
				&(struct linger){ 1, 1000 },
				sizeof(struct linger)));
	return fd;
}

/* It stops its victim only so as to be the first to close. */
static void plant_descriptors(struct intruder *intruder, struct input *input)
{
	struct pair *pair = intruder->end.pair;

	stop_peer(pair);
	for (int i = 0; i < 3; i++) {
		struct shfi_envelope envelope = {
			.fd_count = 1, .fds = { open_lingering_socket() }
		};
		ssize_t sent =
			shfi_send_message(intruder->bell, "", 1, &envelope, 0);

		/* The kernel takes none, so this process is the last to close. */
		assert_int_equal(sent == 1, !getenv("VERBS_KERNEL"));
		if (sent != 1)
			setsockopt(envelope.fds[0], SOL_SOCKET, SO_LINGER,
				   &(struct linger){}, sizeof(struct linger));
		shfi_close_envelope(&envelope);
	}
	kill(pair->peer_pid, SIGCONT);
}

PAIR_TEST(a_descriptor_sent_by_doorbell_holds_up_nobody)
{
	besiege(pair, plant_descriptors, 2);
}

/* Once it has let go, its last packets are still taken: but not in any name that is free. */
PAIR_TEST(one_who_has_left_cannot_speak_for_the_dead)
{
	struct shfi_control check = { .op = SHFI_CHECK_SOURCE };
	struct intruder asker = {}, gone;
	struct shfi_connect_resp resp;
	int cmd_fd;

	open_end(&asker.end, pair);
	cmd_fd = asker.end.context->cmd_fd;
	gone = asker;
	arrive(&asker);
	arrive(&gone);
	assert_int_equal(
		shfi_control(cmd_fd,
			     (struct shfi_control){ .op = SHFI_CONNECT,
						    .endpoint = asker.endpoint,
						    .dest_qpn = gone.qpn },
			     SHFI_BUFFER(resp)),
		0);
	break_in(&gone, &(struct target){});
	leave(&gone);
	check.endpoint = asker.endpoint;
	check.link = resp.link;
	check.source_qpn = gone.qpn;
	assert_int_equal(shfi_control(cmd_fd, check, (struct shfi_buffer){}),
			 0);
	check.source_qpn ^= SHFI_QPN_BLOCKS / 2 * SHFI_QPN_BLOCK_SIZE;
	assert_int_equal(shfi_control(cmd_fd, check, (struct shfi_buffer){}),
			 EPERM);
	_exit(EXIT_SUCCESS);
}
