// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The rdma_cm events that a program raises itself, with a librdmacm that has them. */
#include <rdma/rdma_cma.h>

#include "end.h"

#ifdef HAVE_NEW_CM_EVENTS

static struct rdma_cm_id *make_id(void)
{
	struct rdma_cm_id *id;

	assert_return_code(rdma_create_id(rdma_create_event_channel(), &id,
					  NULL, RDMA_PS_TCP),
			   errno);
	return id;
}

static struct rdma_cm_event *await(struct rdma_cm_id *id,
				   enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	assert_return_code(rdma_get_cm_event(id->channel, &event), errno);
	assert_string_equal(rdma_event_str(event->event), rdma_event_str(type));
	assert_false(is_readable(id->channel->fd));
	return event;
}

PAIR_TEST(a_users_event_has_its_status_and_argument)
{
	struct rdma_cm_id *id = make_id();
	struct rdma_cm_event *event;

	assert_return_code(rdma_write_cm_event(id, RDMA_CM_EVENT_USER, 5, 42),
			   errno);
	assert_true(is_readable(id->channel->fd));
	event = await(id, RDMA_CM_EVENT_USER);
	assert_true(event->status == 5 && event->param.arg == 42);
}

PAIR_TEST(a_name_is_resolved_by_an_event)
{
	struct rdma_addrinfo hints = { .ai_flags = RAI_DNS | RAI_NUMERICHOST,
				       .ai_port_space = RDMA_PS_TCP },
			     *found;
	struct rdma_cm_id *id = make_id();

	assert_return_code(
		rdma_resolve_addrinfo(id, "127.0.0.1", "7471", &hints), errno);
	await(id, RDMA_CM_EVENT_ADDRINFO_RESOLVED);
	assert_return_code(rdma_query_addrinfo(id, &found), errno);
	assert_int_equal(((struct sockaddr_in *)found->ai_dst_addr)->sin_port,
			 htons(7471));
}

PAIR_TEST(a_service_that_the_administrator_lacks_gives_an_error_event)
{
	struct sockaddr_in own = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, {} };
	struct rdma_cm_id *id = make_id();

	assert_return_code(rdma_bind_addr(id, (struct sockaddr *)&own), errno);
	assert_return_code(rdma_resolve_addrinfo(id, NULL, "absent",
						 &(struct rdma_addrinfo){
							 .ai_flags = RAI_SA }),
			   errno);
	await(id, RDMA_CM_EVENT_ADDRINFO_ERROR);
}

#endif
