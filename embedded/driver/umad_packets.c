// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The MADs of a umad node: sending them, and their responses, retries and timeouts. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <unistd.h>

#include "umad.h"
#include <common/clock.h>

/* When the driver's thread will next run the timers. Only an earlier deadline has to wake it. */
static uint64_t next_timer = UINT64_MAX;

static struct shfi_umad_packet *new_packet(size_t size)
{
	struct shfi_umad_packet *packet =
		calloc(1, sizeof(*packet) + MAX(size, SHFI_MAD_SIZE));

	if (packet)
		packet->size = size;
	return packet;
}

static struct shfi_mad_header *mad_in(struct shfi_umad_packet *packet)
{
	return (struct shfi_mad_header *)packet->data;
}

/* Receiving */

static struct shfi_umad_packet *find_request(struct shfi_umad_file *file,
					     const struct shfi_mad_header *mad)
{
	struct shfi_umad_packet *request;

	TAILQ_FOREACH(request, &file->awaiting, entry)
		if (shfi_mads_match(mad_in(request), mad))
			break;
	return request;
}

static void queue_from(struct shfi_umad_file *file, uint32_t id,
		       const struct shfi_mad_address *address,
		       struct shfi_umad_packet *packet)
{
	packet->header = (struct ib_user_mad_hdr){
		.id = id,
		.length = shfi_umad_header_size(file) + packet->size,
		.qpn = (SHFI_FORCE __be32)htonl(file->agents[id].qpn),
		.lid = (SHFI_FORCE __be16)htons(address->lid),
		.sl = address->sl,
		.path_bits = address->path_bits,
		.pkey_index = address->pkey_index,
		.grh_present = address->has_grh,
	};
	if (address->has_grh) {
		packet->header.hop_limit = UINT8_MAX;
		memcpy(packet->header.gid, address->gid, sizeof(address->gid));
	}
	shfi_umad_queue(file, packet);
}

/* An agent that does no RMPP gets the first segment alone, as it would never acknowledge that. */
static void queue_segments(struct shfi_umad_file *file, uint32_t id,
			   const struct shfi_mad_address *address,
			   const struct shfi_umad_packet *whole)
{
	uint32_t count = file->agents[id].has_own_rmpp ?
				 shfi_rmpp_count(whole->data, whole->size) :
				 1;
	struct shfi_umad_packet *segment;

	for (uint32_t number = 1;
	     number <= count && (segment = new_packet(SHFI_MAD_SIZE));
	     number++) {
		shfi_rmpp_segment(whole->data, whole->size, number,
				  segment->data);
		queue_from(file, id, address, segment);
	}
}

/* Takes over @packet. A response is only for a request that still waits. */
static void receive(struct shfi_umad_file *file, uint32_t id,
		    const struct shfi_mad_address *address,
		    struct shfi_umad_packet *packet)
{
	const struct shfi_umad_agent *agent = &file->agents[id];
	bool is_response = shfi_mad_is_response(mad_in(packet));
	bool has_rmpp = shfi_mad_has_rmpp(packet->data);
	struct shfi_umad_packet *request =
		is_response ? find_request(file, mad_in(packet)) : NULL;

	if (is_response && !request && !(has_rmpp && agent->has_own_rmpp)) {
		free(packet);
		return;
	}
	if (request) {
		TAILQ_REMOVE(&file->awaiting, request, entry);
		free(request);
	}
	if (has_rmpp && !agent->has_rmpp && packet->size > SHFI_MAD_SIZE) {
		queue_segments(file, id, address, packet);
		free(packet);
		return;
	}
	if (!has_rmpp || !agent->has_rmpp)
		packet->size = SHFI_MAD_SIZE;
	queue_from(file, id, address, packet);
}

static struct shfi_umad_packet *unpack(const struct shfi_mad_message *message,
				       int fd)
{
	struct shfi_umad_packet *packet = message->size <= SHFI_MAX_RMPP_SIZE ?
						  new_packet(message->size) :
						  NULL;

	if (!packet)
		return NULL;
	memcpy(packet->data, message->data, sizeof(message->data));
	if (packet->size <= SHFI_MAD_SIZE ||
	    pread(fd, packet->data, packet->size, 0) == (ssize_t)packet->size)
		return packet;
	free(packet);
	return NULL;
}

/* Returns false if it is for no agent of @file. */
static bool take_for(struct shfi_umad_file *file,
		     const struct shfi_mad_message *message, int fd,
		     bool has_token)
{
	struct shfi_umad_packet *packet;

	if (!message->agent || file->port != message->address.port)
		return false;
	for (uint32_t id = 0; id < SHFI_AGENTS_PER_FILE; id++) {
		if (file->agents[id].request.id != message->agent)
			continue;
		packet = unpack(message, fd);
		if (packet) {
			packet->has_token = has_token;
			receive(file, id, &message->address, packet);
		}
		return true;
	}
	return false;
}

void shfi_umad_take(const struct shfi_mad_message *message, int fd)
{
	struct shfi_umad_file *file;

	LIST_FOREACH(file, &shfi_umad_files, entry)
		if (take_for(file, message, fd, false))
			return;
}

void shfi_umad_take_from_tray(struct shfi_umad_file *file,
			      const struct shfi_mad_message *slot)
{
	take_for(file, slot, -1, true);
}

/* Sending */

/*
 * Discovery is thousands of Gets, each of which only reads the subnet. So the fabric's own code
 * answers them here, on our mapping. Returns false if the service has to, as when it is changing that.
 */
static bool answer_here(struct shfi_umad_file *file, uint32_t id,
			struct shfi_mad_address address,
			const struct shfi_smp *request)
{
	const struct shfi_subnet *subnet = shfi_driver.subnet;
	/* Acquire, here and at the fence: they pair with shfi_subnet_commit() and shfi_subnet_begin(). */
	uint32_t sequence = LOAD_ACQUIRE(subnet->sequence), port;
	struct shfi_umad_packet *packet;
	struct shfi_smp smp = *request;

	if (sequence % 2 || smp.header.base_version != SHFI_MAD_BASE_VERSION ||
	    !shfi_mad_route(subnet, &address, &smp))
		return false;
	port = address.port;
	/* The PortInfo of a device has counts that only the service can add up. */
	if (!shfi_sma_takes(subnet, port, &smp.header) ||
	    !shfi_sma_admits(subnet, port, &smp) ||
	    (SHFI_GET(smp.header.attribute) == SHFI_PORT_INFO &&
	     shfi_node_of(subnet, port)->is_device))
		return false;
	shfi_mad_turn(&smp.header, shfi_sma_get(subnet, port, &smp));
	if (!shfi_mad_route(subnet, &address, &smp) ||
	    address.port != file->port)
		return false;
	atomic_thread_fence(memory_order_acquire);
	if (READ_ONCE(subnet->sequence) != sequence ||
	    !(packet = new_packet(sizeof(smp))))
		return false;
	memcpy(packet->data, &smp, sizeof(smp));
	receive(file, id, &address, packet);
	return true;
}

/* If @packet awaits a response, that may come, and free it, during the call. */
static int transmit(struct shfi_umad_file *file,
		    struct shfi_umad_packet *packet)
{
	const struct ib_user_mad_hdr *header = &packet->header;
	bool is_smp = shfi_class_is_smp(mad_in(packet)->class);
	struct shfi_mad_address address = {
		.port = file->port,
		.lid = ntohs((SHFI_FORCE uint16_t)header->lid),
		.path_bits = header->path_bits,
		.pkey_index = header->pkey_index,
		.sl = header->sl % 16,
		.has_grh = header->grh_present && !is_smp
	};
	bool is_awaited = header->timeout_ms &&
			  !shfi_mad_is_response(mad_in(packet));
	struct shfi_service_call call;
	int err;

	/* QP0 takes only SMPs, from QP0; and QP1 only the others. No other QP takes MADs. */
	if (file->agents[header->id].qpn != !is_smp ||
	    ntohl((SHFI_FORCE uint32_t)header->qpn) != !is_smp ||
	    header->pkey_index >= SHFI_PKEY_TABLE_LEN)
		return 0;
	memcpy(address.gid, header->gid, sizeof(address.gid));
	/* A Get must not overtake a Set that is on its way to the service. */
	if (is_smp && mad_in(packet)->method == SHFI_MAD_GET &&
	    TAILQ_FIRST(&file->awaiting) == packet &&
	    shfi_driver.service.is_trusted &&
	    answer_here(file, header->id, address,
			(struct shfi_smp *)packet->data))
		return 0;
	/* Only the first try, so that no request has two responses in the tray. */
	packet->is_posted = false;
	if (is_awaited && packet->size <= SHFI_MAD_SIZE &&
	    packet->retries_left == header->retries &&
	    shfi_umad_post(file, packet, &address))
		return 0;
	shfi_begin_call(&call, SHFI_DO_SEND_MAD);
	/* The service can then take several at a time, as a subnet manager sends them. */
	call.request.wants_no_answer = is_awaited;
	call.request.mad.address = address;
	call.request.mad.size = packet->size;
	memcpy(call.request.mad.data, packet->data, SHFI_MAD_SIZE);
	if (packet->size > SHFI_MAD_SIZE) {
		call.sent.fds[0] =
			shfi_file_holding(packet->data, packet->size);
		if (call.sent.fds[0] < 0)
			return call.sent.fds[0];
		call.sent.fd_count = 1;
	}
	err = shfi_ask(&call);
	shfi_close_envelope(&call.sent);
	return err;
}

/* An adapter's own step of a directed route, which Linux checks. */
static bool may_leave(const struct shfi_umad_file *file,
		      const struct shfi_smp *smp)
{
	bool returns = SHFI_GET(smp->header.status) & SHFI_SMP_RETURNS;
	uint8_t count = smp->header.hop_count;

	if (smp->header.class != SHFI_CLASS_DIRECTED_ROUTE ||
	    (returns ? SHFI_GET(smp->dr_dlid) : SHFI_GET(smp->dr_slid)) !=
		    SHFI_PERMISSIVE_LID)
		return true;
	return count < sizeof(smp->initial_path) &&
	       (!count ||
		(returns ? smp->return_path[count] : smp->initial_path[1]) ==
			shfi_driver.subnet->ports[file->port].number);
}

/* Makes what the application has written into what is sent. */
static int prepare(struct shfi_umad_file *file, struct shfi_umad_packet *packet)
{
	const struct shfi_umad_agent *agent = &file->agents[packet->header.id];
	struct shfi_mad_header *mad = mad_in(packet);

	if (!agent->request.id)
		return -EIO;
	if (packet->size < shfi_rmpp_header_size(mad->class) ||
	    !may_leave(file, (struct shfi_smp *)mad))
		return -EINVAL;
	if (agent->has_rmpp && shfi_mad_has_rmpp(mad))
		shfi_rmpp_segment(mad, packet->size, 1, mad);
	else if (packet->size > SHFI_MAD_SIZE)
		return -EINVAL;
	else
		packet->size = SHFI_MAD_SIZE;
	if (shfi_mad_is_response(mad))
		return 0;
	shfi_put_be(mad->transaction, 4, agent->request.id);
	return find_request(file, mad) && !(agent->has_own_rmpp &&
					    shfi_mad_has_rmpp(mad)) ?
		       -EINVAL :
		       0;
}

/* Takes over @packet. */
static int send_packet(struct shfi_umad_file *file,
		       struct shfi_umad_packet *packet)
{
	int err = prepare(file, packet);
	struct shfi_mad_header mad = *mad_in(packet);
	uint64_t deadline;

	if (err || !packet->header.timeout_ms || shfi_mad_is_response(&mad)) {
		err = err ?: transmit(file, packet);
		free(packet);
		return err;
	}
	deadline = packet->deadline =
		shfi_now() + packet->header.timeout_ms * SHFI_MS;
	packet->retries_left = packet->header.retries;
	TAILQ_INSERT_TAIL(&file->awaiting, packet, entry);
	/* One that cannot be sent is as good as lost, and times out. */
	transmit(file, packet);
	if (deadline < next_timer && find_request(file, &mad)) {
		next_timer = deadline;
		shfi_wake_driver();
	}
	return 0;
}

static int write_locked(struct shfi_umad_file *file, const void *data,
			size_t size)
{
	struct shfi_umad_packet *packet;

	if (!file)
		return -EACCES;
	if (file->is_issm ||
	    size < shfi_umad_header_size(file) + sizeof(struct shfi_rmpp_mad))
		return -EINVAL;
	/* A request that has its response, even unread, stands in no other's way. */
	shfi_umad_collect(file);
	size -= shfi_umad_header_size(file);
	packet = size <= SHFI_MAX_RMPP_SIZE ? new_packet(size) : NULL;
	if (!packet)
		return -ENOMEM;
	memcpy(&packet->header, data, shfi_umad_header_size(file));
	memcpy(packet->data, (const char *)data + shfi_umad_header_size(file),
	       size);
	if (packet->header.id < SHFI_AGENTS_PER_FILE)
		return send_packet(file, packet);
	free(packet);
	return -EINVAL;
}

int shfi_umad_write(const struct shfi_socket_name *name, const void *data,
		    size_t size)
{
	int cancel_state = shfi_lock_driver();
	int err = write_locked(shfi_find_umad_file(name), data, size);

	shfi_unlock_driver(cancel_state);
	return err;
}

/* Timeouts */

/* The application gets its own header back, and the MAD's. */
static void expire(struct shfi_umad_file *file,
		   struct shfi_umad_packet *request, uint64_t now)
{
	/* A late response would wake the reader for nothing. This may bring it after all. */
	if (request->is_posted &&
	    request->place - file->tray.seen.served <
		    file->tray.posted - file->tray.seen.served) {
		shfi_umad_close_tray(file);
		return;
	}
	if (request->retries_left) {
		request->retries_left--;
		request->deadline = now + request->header.timeout_ms * SHFI_MS;
		transmit(file, request);
		return;
	}
	TAILQ_REMOVE(&file->awaiting, request, entry);
	request->header.status = ETIMEDOUT;
	request->size = sizeof(struct shfi_mad_header);
	shfi_umad_queue(file, request);
}

int shfi_umad_run_timers(void)
{
	uint64_t now = LIST_EMPTY(&shfi_umad_files) ? UINT64_MAX : shfi_now();
	uint64_t next = next_timer > now ? next_timer : UINT64_MAX;
	struct shfi_umad_packet *request;
	struct shfi_umad_file *file;

	LIST_FOREACH(file, &shfi_umad_files, entry) {
		shfi_umad_collect(file);
		/* A request that is sent again may bring any responses, so the search then starts anew. */
		for (request = TAILQ_FIRST(&file->awaiting); request;) {
			if (request->deadline <= now) {
				expire(file, request, now);
				request = TAILQ_FIRST(&file->awaiting);
			} else {
				next = MIN(next, request->deadline);
				request = TAILQ_NEXT(request, entry);
			}
		}
	}
	next_timer = next;
	return next == UINT64_MAX ?
		       -1 :
		       (int)MIN((next - now) / SHFI_MS + 1, (uint64_t)INT_MAX);
}
