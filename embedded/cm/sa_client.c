// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Queries to whichever SA a port's manager runs, as Linux's ib_sa sends them. */
#include "cm.h"

static LIST_HEAD(, shfi_sa_request) unanswered;

static struct shfi_sa_request *find(uint32_t transaction)
{
	struct shfi_sa_request *request;

	LIST_FOREACH(request, &unanswered, entry)
		if (request->transaction == transaction)
			break;
	return request;
}

void shfi_sa_cancel(struct shfi_sa_request *request)
{
	if (!request->transaction)
		return;
	LIST_REMOVE(request, entry);
	if (request->timer)
		event_free(request->timer);
	request->timer = NULL;
	request->transaction = 0;
}

static void finish(struct shfi_sa_request *request, int err, const void *record)
{
	shfi_sa_cancel(request);
	request->done(request, err, record);
}

void shfi_cm_take_sa_response(const struct shfi_mad_packet *packet)
{
	const struct shfi_sa_mad *mad = packet->data;
	struct shfi_sa_request *request =
		find(shfi_get_be(mad->rmpp.header.transaction + 4, 4));

	if (request && mad->rmpp.header.class == SHFI_CLASS_SA)
		finish(request, SHFI_GET(mad->rmpp.header.status) ? -EINVAL : 0,
		       mad->data);
}

static void on_timeout(evutil_socket_t fd, short what, void *request)
{
	finish(request, -ETIMEDOUT, NULL);
}

void shfi_sa_send(const struct shfi_sa_question *question,
		  struct shfi_sa_request *request)
{
	static uint32_t last;
	const struct shfi_subnet_port *port =
		&shfi_fabric.subnet->ports[question->port];
	struct shfi_sa_mad mad = {
		.rmpp.header = { .base_version = SHFI_MAD_BASE_VERSION,
				 .class = SHFI_CLASS_SA,
				 .class_version = SHFI_SA_VERSION,
				 .method = question->method }
	};
	struct shfi_mad_packet packet = {
		.address = { .port = question->port,
			     .lid = port->sm_lid,
			     .sl = shfi_sm_sl(port),
			     .pkey_index = MAX(
				     shfi_find_pkey(port, SHFI_DEFAULT_PKEY),
				     0) },
		.size = sizeof(mad),
		.data = &mad
	};
	uint32_t transaction = ++last ?: ++last;
	struct timeval timeout = { question->timeout_ms / 1000,
				   (long)(question->timeout_ms % 1000) * 1000 };

	SHFI_PUT(mad.rmpp.header.transaction,
		 (uint64_t)SHFI_SERVICE_AGENT << 32 | transaction);
	SHFI_PUT(mad.rmpp.header.attribute, question->attribute);
	SHFI_PUT(mad.components, question->components);
	memcpy(mad.data, question->record, question->size);
	if (request) {
		request->transaction = transaction;
		LIST_INSERT_HEAD(&unanswered, request, entry);
	}
	shfi_mad_send(&shfi_fabric, &packet);
	/* The built-in SA has answered by now, and the request may be gone. */
	request = request ? find(transaction) : NULL;
	if (!request)
		return;
	request->timer = evtimer_new(shfi_loop, on_timeout, request);
	if (!request->timer || evtimer_add(request->timer, &timeout))
		finish(request, -ENOMEM, NULL);
}
