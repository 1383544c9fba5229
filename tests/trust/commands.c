// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Seeded random commands on a real device, from two processes on each of two contexts. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "../verbs/end.h"
#include "orders.h"
#include "rounds.h"
#include <common/command.h>

#define PAGE ((size_t)getpagesize())

/* Both processes of a context have it. */
struct shared {
	struct orders orders;
	unsigned long successes;
};

/* Descriptors are kept for a while, as closing one may end what it stands for. */
static void keep(int fd)
{
	static int kept[16];
	static unsigned int next;
	int *slot = &kept[next++ % ARRAY_SIZE(kept)];

	if (*slot > 0)
		close(*slot);
	*slot = fd;
}

/* The back end reads this memory, and must not depend on it. */
static void spoil_memory(int cmd_fd, const struct shfi_attachment *attachment,
			 struct input *input)
{
	size_t size = 4 * PAGE;
	void *memory = NULL;

	if (shfi_attach(cmd_fd, attachment, size, &memory))
		return;
	for (int i = 0; i < 8; i++)
		((uint32_t *)memory)[i ? below(input, size / 4) : 0] =
			take(input, 4);
	munmap(memory, size);
	keep(attachment->sock_fd);
}

static int give_control(int cmd_fd, struct shfi_control request,
			struct shfi_reply *reply, struct input *input)
{
	struct shfi_attachment *attachment =
		&reply->driver_out.control.attachment;
	int err;

	/* It would work, and upset the other tests. */
	if (request.op == SHFI_CHANGE_PORT)
		request.port.mask = 0;
	err = shfi_control(cmd_fd, request,
			   SHFI_BUFFER(reply->driver_out.control));
	if (!err && (request.op == SHFI_OPEN_ENDPOINT ||
		     request.op == SHFI_ACCEPT_LINK))
		spoil_memory(cmd_fd, attachment, input);
	else if (!err && request.op >= SHFI_OPEN_CM_TAP)
		keep(attachment->sock_fd);
	return err;
}

#define APERTURE_SIZE (2 * ORDERS_BUFFER_SIZE)

static uint8_t *aperture = MAP_FAILED, *view = MAP_FAILED;

static void aim_at_aperture(struct order *order, struct input *input)
{
	struct shfi_reg_mr request = { about(
		input, (uintptr_t)aperture + below(input, 3) * PAGE) };

	if (aperture == MAP_FAILED || one_in(input, 2))
		return;
	memcpy(&order->request.driver_in, &request, sizeof(request));
	order->driver_size = sizeof(request);
}

static void play_with_aperture(int cmd_fd, struct input *input)
{
	if (aperture != MAP_FAILED && one_in(input, 8)) {
		munmap(aperture, APERTURE_SIZE);
		aperture = MAP_FAILED;
	}
	if (aperture == MAP_FAILED)
		aperture = mmap(NULL, APERTURE_SIZE,
				PROT_READ | (one_in(input, 4) ? 0 : PROT_WRITE),
				MAP_SHARED, cmd_fd, SHFI_APERTURE_OFFSET);
	if (aperture == MAP_FAILED)
		return;
	/* This splits the mapping. */
	mprotect(aperture + below(input, 3) * PAGE, PAGE,
		 ONE_OF(input, PROT_NONE, PROT_READ | PROT_WRITE));
	getcwd((char *)aperture + below(input, 3) * PAGE + 64, 256);
}

static int give(int cmd_fd, struct order *order, struct shfi_reply *reply,
		struct input *input)
{
	struct shfi_request *request = &order->request;
	int err = 0;

	/* Linux leaves a lock of such a QP zeroed, at which lockdep gives up. */
	if (request->object == UVERBS_OBJECT_DEVICE &&
	    request->selector == IB_USER_VERBS_CMD_OPEN_QP &&
	    !access("/proc/lockdep", F_OK))
		return EOPNOTSUPP;
	if (request->object == UVERBS_OBJECT_DEVICE) {
		if (request->selector == IB_USER_VERBS_CMD_REG_MR ||
		    request->selector == IB_USER_VERBS_CMD_REREG_MR)
			aim_at_aperture(order, input);
		err = shfi_execute(
			cmd_fd,
			&(struct shfi_command){
				request->selector,
				{ &request->in, order->in_size },
				SHFI_BUFFER(reply->out),
				{ &request->driver_in, order->driver_size },
				SHFI_BUFFER(reply->driver_out) });
		if (!err &&
		    request->selector == IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL)
			keep((int)reply->out.number);
	} else if (request->method == SHFI_METHOD_CONTROL) {
		err = give_control(cmd_fd, request->driver_in.control, reply,
				   input);
	} else if (request->method <= SHFI_METHOD_XRCD_EVENT) {
		shfi_raise_event(cmd_fd, request->method, request->selector,
				 request->driver_in.event);
	} else {
		err = shfi_ask_object(cmd_fd, request->method,
				      request->selector,
				      SHFI_BUFFER(reply->driver_out));
		if (!err && request->method == SHFI_METHOD_MAP_XRCD)
			spoil_memory(cmd_fd,
				     &reply->driver_out.control.attachment,
				     input);
	}
	return err;
}

/* Only the module has windows. A mapping outlasts what is done to its window next. */
static void play_with_windows(int cmd_fd, struct orders *orders,
			      struct input *input)
{
	struct shfi_open_tid window = { about(input, 0), about(input, 2 * PAGE),
					about(input, true) };
	uint64_t token = recall(orders, input, TOKEN);

	switch (below(input, 5)) {
	case 0:
	case 1:
		token = shfi_open_tid(cmd_fd, recall(orders, input, MR),
				      window);
		if (token)
			remember(orders, TOKEN, token);
		break;
	case 2:
		if (view != MAP_FAILED)
			munmap(view, 3 * PAGE);
		view = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED,
			    cmd_fd, (off_t)(token * PAGE));
		break;
	case 3:
		shfi_close_tid(cmd_fd, token);
		break;
	default:
		madvise((void *)orders->buffer, ORDERS_BUFFER_SIZE,
			MADV_DONTNEED);
	}
	/* By a system call, for which a page that is not there is no signal. */
	if (view != MAP_FAILED)
		getcwd((char *)view + below(input, 3) * PAGE + 64, 256);
}

static void give_orders(int cmd_fd, struct shared *shared, unsigned int seed)
{
	struct input input = seeded_input(seed);
	struct shfi_reply reply;

	while (input.left) {
		struct order order = next_order(&shared->orders, &input);

		if (!give(cmd_fd, &order, &reply, &input)) {
			learn(&shared->orders, &order.request, &reply);
			shared->successes++;
		}
		if (one_in(&input, 4))
			play_with_windows(cmd_fd, &shared->orders, &input);
		if (one_in(&input, 16))
			play_with_aperture(cmd_fd, &input);
	}
}

PAIR_TEST(random_commands_leave_the_back_end_sound)
{
	struct shared *shared = mmap(NULL, sizeof(*shared),
				     PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	unsigned int rounds = scaled(40);
	void *buffer = map_memory(ORDERS_BUFFER_SIZE);
	struct end end;

	pair->terms->extra_seconds = (int)rounds;
	setenv("SOFTHFI_LOG", "none", 1);
	for (unsigned int round = 0; round < rounds; round++) {
		struct ibv_context *context = open_device();
		struct ibv_comp_channel *channel =
			ibv_create_comp_channel(context);
		unsigned int seed = 4 * (2 * round + pair->client);
		int status;
		pid_t child;

		shared->orders.buffer = (uintptr_t)buffer;
		shared->orders.channel = channel->fd;
		child = fork();
		/* A child does not inherit the mappings, and something else may take their places. */
		if (!child)
			aperture = view = MAP_FAILED;
		give_orders(context->cmd_fd, shared, seed + 2 * !child);
		give_orders(context->cmd_fd, shared, seed + 2 * !child + 1);
		if (!child)
			_exit(EXIT_SUCCESS);
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_int_equal(status, 0);
		assert_false(ibv_destroy_comp_channel(channel) ||
			     ibv_close_device(context));
	}
	assert_true(shared->successes > 50UL * rounds);
	open_connected(&end, pair);
	ping_pong(&end, 10, 100);
	finish(&end);
}
