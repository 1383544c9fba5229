// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Usage: gloo RANK RANKS DIRECTORY
 * Sums an array over Gloo's ibverbs transport, and checks every element. The
 * ranks find each other through DIRECTORY, which starts empty.
 */
#include <cstdio>
#include <string>
#include <vector>

#include <gloo/allreduce_ring_chunked.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

/*
 * Gloo's algorithms do not wait for their last sends, yet abort if destroyed
 * with one pending. A pair's sends complete in order, so one more will do.
 */
static void drain(gloo::Context &context)
{
	int slot = context.nextSlot(), out = 0, in;

	for (int peer = 0; peer < context.size; peer++) {
		if (peer == context.rank)
			continue;
		auto &pair = context.getPair(peer);
		auto inbox = pair->createRecvBuffer(slot, &in, sizeof(in));
		auto outbox = pair->createSendBuffer(slot, &out, sizeof(out));

		outbox->send();
		outbox->waitSend();
		inbox->waitRecv();
	}
}

static bool sum_is_right(const std::shared_ptr<gloo::Context> &context,
			 int count)
{
	long ranks = context->size;
	std::vector<long> values(count);
	gloo::AllreduceRingChunked<long> sum(context, { values.data() }, count);

	for (int i = 0; i < count; i++)
		values[i] = (context->rank + 1L) * (i + 1);
	sum.run();
	drain(*context);
	for (int i = 0; i < count; i++)
		if (values[i] != ranks * (ranks + 1) / 2 * (i + 1))
			return false;
	return true;
}

int main(int argc, char **argv)
{
	const int count = 1 << 20;

	if (argc != 4)
		return 2;
	auto device = gloo::transport::ibverbs::CreateDevice(
		{ .name = "softhfi0", .port = 1, .index = 0 });
	auto context = std::make_shared<gloo::rendezvous::Context>(
		std::stoi(argv[1]), std::stoi(argv[2]));
	gloo::rendezvous::FileStore store(argv[3]);

	context->connectFullMesh(store, device);
	if (!sum_is_right(context, count)) {
		std::puts("the sum is wrong");
		return 1;
	}
	std::printf("%zu bytes are right\n", count * sizeof(long));
	return 0;
}
