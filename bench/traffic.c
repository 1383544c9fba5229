// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * traffic [WORD | NAME=VALUE]... times one kind of traffic, and prints the microseconds that a
 * message takes. The two ends are threads of one process, each with its own context and core,
 * unless one has port=PORT and the other has that and to=ADDRESS.
 *
 *   echo single stream both   there and back; one at a time; many at a time, one way or both
 *   send send_imm write write_imm read fetch_add cmp_swap
 *   rc uc ud xrc
 *   blocking in_poll          wait for events in ibv_get_cq_event(), or in poll()
 *   wr ex                     post by ibv_wr_*(); poll by ibv_start_poll()
 *   inline srq
 *   touch                     write each message before it is sent, and read each that comes
 *   size= sges= list= qps= threads= ms=
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "traffic.h"

#define MOST_DEPTH 128U
#define MOST_IN_FLIGHT (4U << 20)
#define MOST_THREADS 8

struct options options = { .pattern = STREAM,
			   .opcode = IBV_WR_SEND,
			   .type = IBV_QPT_RC,
			   .size = 8,
			   .sges = 1,
			   .list = 1,
			   .qps = 1,
			   .threads = 1,
			   .milliseconds = 200 };
static unsigned int port;
static const char *server_address;

static void take_word(const char *word)
{
#define WORD(text, field, value)         \
	if (!strcmp(word, text)) {       \
		options.field = (value); \
		return;                  \
	}
#define NUMBER(name, variable, most)                              \
	if (!strncmp(word, name "=", sizeof(name))) {             \
		(variable) = strtoul(word + sizeof(name), 0, 10); \
		CHECK((variable) && (variable) <= (most));        \
		return;                                           \
	}
	WORD("echo", pattern, ECHO);
	WORD("single", pattern, SINGLE);
	WORD("stream", pattern, STREAM);
	WORD("both", pattern, BOTH);
	WORD("send", opcode, IBV_WR_SEND);
	WORD("send_imm", opcode, IBV_WR_SEND_WITH_IMM);
	WORD("write", opcode, IBV_WR_RDMA_WRITE);
	WORD("write_imm", opcode, IBV_WR_RDMA_WRITE_WITH_IMM);
	WORD("read", opcode, IBV_WR_RDMA_READ);
	WORD("fetch_add", opcode, IBV_WR_ATOMIC_FETCH_AND_ADD);
	WORD("cmp_swap", opcode, IBV_WR_ATOMIC_CMP_AND_SWP);
	WORD("rc", type, IBV_QPT_RC);
	WORD("uc", type, IBV_QPT_UC);
	WORD("ud", type, IBV_QPT_UD);
	WORD("xrc", type, IBV_QPT_XRC_SEND);
	WORD("blocking", waiting, BLOCKING);
	WORD("in_poll", waiting, IN_POLL);
	WORD("wr", posts_by_wr, true);
	WORD("ex", polls_ex, true);
	WORD("inline", is_inline, true);
	WORD("srq", has_srq, true);
	WORD("touch", touches, true);
	NUMBER("size", options.size, 1U << 30);
	NUMBER("sges", options.sges, MOST_SGES);
	NUMBER("list", options.list, MOST_LIST);
	NUMBER("qps", options.qps, MOST_QPS);
	NUMBER("threads", options.threads, MOST_THREADS);
	NUMBER("ms", options.milliseconds, TIME_LIMIT * 1000 / 2);
	NUMBER("port", port, UINT16_MAX);
	if (strncmp(word, "to=", 3) != 0)
		errx(EXIT_FAILURE, "what is %s?", word);
	server_address = word + 3;
}

static int meet_by_tcp(void)
{
	struct sockaddr_in name = { .sin_family = AF_INET,
				    .sin_port = htons(port) };
	struct sockaddr *address = (struct sockaddr *)&name;
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (server_address) {
		CHECK(inet_pton(AF_INET, server_address, &name.sin_addr) &&
		      !connect(fd, address, sizeof(name)));
		return fd;
	}
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	CHECK(!bind(fd, address, sizeof(name)) && !listen(fd, 1));
	return accept(fd, NULL, NULL);
}

static void meet(int fd)
{
	CHECK(write(fd, "", 1) == 1 && read(fd, &(char){ 0 }, 1) >= 0);
}

/* A server's workers never return, so it ends the process as soon as the client has printed. */
static void run_end(int fd, bool is_client)
{
	static struct worker ends[2][MOST_THREADS];
	struct worker *workers = ends[is_client],
		      *end = workers + options.threads;
	struct ibv_pd *pd = open_pd();
	double rate = 0;

	for (struct worker *worker = workers; worker < end; worker++) {
		worker->is_client = is_client;
		set_up(worker, pd, fd);
	}
	meet(fd);
	for (struct worker *worker = workers; worker < end; worker++)
		CHECK(!pthread_create(&worker->thread, NULL, work, worker));
	for (struct worker *worker = workers; is_client && worker < end;
	     worker++) {
		pthread_join(worker->thread, NULL);
		rate += (double)worker->completed / worker->seconds;
	}
	if (is_client) {
		printf("%f\n", 1e6 / rate / (options.pattern == ECHO ? 2 : 1));
		fflush(stdout);
		meet(fd);
	} else {
		CHECK(read(fd, &(char){ 0 }, 1) == 1);
	}
	_exit(EXIT_SUCCESS);
}

static void *serve_in_thread(void *fd)
{
	pin_to_cpu(1);
	run_end(*(int *)fd, false);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	int fds[2];

	while (*++argv)
		take_word(*argv);
	options.depth = MIN(howmany(MOST_IN_FLIGHT, options.size), MOST_DEPTH);
	options.depth = options.pattern <= SINGLE ?
				options.list :
				MAX(options.depth, options.list);
	options.has_srq |= options.type == IBV_QPT_XRC_SEND;
	if (port)
		run_end(meet_by_tcp(), server_address);
	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
	CHECK(!pthread_create(&thread, NULL, serve_in_thread, &fds[1]));
	pin_to_cpu(0);
	run_end(fds[0], true);
}
