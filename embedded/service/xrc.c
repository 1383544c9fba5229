// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Shares XRC domains by their files, and target QPs by their numbers. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "service.h"

struct domain {
	struct shfi_fabric_xrcd fabric;
	LIST_ENTRY(domain) entry;
	uint64_t id; /* by which its members find it again at a new service */
	unsigned int references;
	/* The members keep the file open, so that its inode number is not used again. */
	bool has_file;
	struct stat file;
};

struct target {
	struct shfi_fabric_qp qp;
	unsigned int
		openings; /* zero for one that has been restored, until a member claims it */
	struct handle *creator; /* NULL once that handle is closed */
};

/* A member's handle to a domain, or to a target of that domain. */
struct handle {
	struct shfi_member *member;
	uint32_t number;
	struct domain *domain;
	struct target *target;
};

static LIST_HEAD(, domain) domains;

static struct target *target_in(struct domain *domain, uint32_t slot)
{
	struct shfi_fabric_qp *qp =
		shfi_table_get(&domain->fabric.numbers.qps, slot);

	return qp ? container_of(qp, struct target, qp) : NULL;
}

static struct target *find_target(struct domain *domain, uint32_t qpn)
{
	const uint32_t *blocks = domain->fabric.numbers.blocks;

	for (uint32_t run = 0; run < SHFI_TARGET_SLOTS / SHFI_QPN_BLOCK_SIZE;
	     run++)
		if (blocks[run] && blocks[run] == qpn / SHFI_QPN_BLOCK_SIZE)
			return target_in(domain,
					 run * SHFI_QPN_BLOCK_SIZE +
						 qpn % SHFI_QPN_BLOCK_SIZE);
	return NULL;
}

static void destroy_target(struct target *target)
{
	shfi_fabric_remove_target(&target->qp);
	free(target);
}

static void destroy_unclaimed(struct domain *domain)
{
	struct shfi_fabric_qp *qp;
	uint32_t slot;

	shfi_table_for_each(&domain->fabric.numbers.qps, slot, qp)
		if (!target_in(domain, slot)->openings)
			destroy_target(target_in(domain, slot));
}

void shfi_settle_xrc(void)
{
	struct domain *domain;

	LIST_FOREACH(domain, &domains, entry)
		destroy_unclaimed(domain);
}

static void put_domain(struct domain *domain)
{
	if (--domain->references)
		return;
	destroy_unclaimed(domain);
	LIST_REMOVE(domain, entry);
	shfi_fabric_close_xrcd(&domain->fabric);
	free(domain);
}

static int restore_target(struct shfi_numbers *numbers, uint32_t slot)
{
	uint32_t qpn = numbers->blocks[slot / SHFI_QPN_BLOCK_SIZE] *
			       SHFI_QPN_BLOCK_SIZE +
		       slot % SHFI_QPN_BLOCK_SIZE,
		 found;
	struct target *target;
	int err;

	shfi_memory_read(numbers->memory,
			 offsetof(struct shfi_xrcd_memory, slots[0].qpn) +
				 slot * sizeof(struct shfi_target_slot),
			 &found, sizeof(found));
	if (found != qpn)
		return 0;
	target = calloc(1, sizeof(*target));
	err = target ? shfi_quota_take(numbers->uid, SHFI_QUOTA_QPS, 1) :
		       -ENOMEM;
	if (!err && (err = shfi_table_put(&numbers->qps, &target->qp, slot)))
		shfi_quota_return(numbers->uid, SHFI_QUOTA_QPS, 1);
	if (err)
		free(target);
	else
		target->qp =
			(struct shfi_fabric_qp){ .owner = numbers,
						 .slot = slot,
						 .qpn = qpn,
						 .type = SHFI_QPT_XRC_TARGET };
	return err;
}

/* The memory tells of all the domain's targets, and so also of those that only an absent member has open. */
static int restore_domain(struct shfi_numbers *numbers, int fd)
{
	struct shfi_file *memory =
		shfi_memory_wrap(fd, sizeof(struct shfi_xrcd_memory));
	uint32_t blocks[SHFI_TARGET_SLOTS / SHFI_QPN_BLOCK_SIZE];
	int err = 0;

	if (!memory)
		return -EINVAL;
	shfi_file_put(numbers->memory);
	numbers->memory = memory;
	shfi_memory_read(memory, offsetof(struct shfi_xrcd_memory, blocks),
			 blocks, sizeof(blocks));
	for (uint32_t run = 0; run < ARRAY_SIZE(blocks) && !err; run++) {
		if (!blocks[run])
			continue;
		err = shfi_block_restore(numbers, &numbers->blocks[run],
					 blocks[run]);
		for (uint32_t i = 0; i < SHFI_QPN_BLOCK_SIZE && !err; i++)
			err = restore_target(numbers,
					     run * SHFI_QPN_BLOCK_SIZE + i);
	}
	return err;
}

/* @model says what names the domain. The caller gets a reference. */
static int create_domain(struct shfi_exchange *exchange,
			 const struct domain *model, struct domain **made)
{
	struct domain *domain = malloc(sizeof(*domain));
	int err;

	if (!domain)
		return -ENOMEM;
	*domain = *model;
	err = shfi_fabric_open_xrcd(&shfi_fabric, &domain->fabric,
				    exchange->received.sender.uid);
	if (err) {
		free(domain);
		return err;
	}
	domain->references = 1;
	LIST_INSERT_HEAD(&domains, domain, entry);
	if (!exchange->request->restores)
		domain->id = (uint64_t)shfi_random() << 32 | shfi_random();
	else if ((err = restore_domain(&domain->fabric.numbers,
				       shfi_take_fd(exchange))))
		put_domain(domain);
	*made = domain;
	return err;
}

static struct domain *find_domain(const struct domain *model, bool by_id)
{
	struct domain *domain;

	LIST_FOREACH(domain, &domains, entry)
		if (by_id ? domain->id == model->id :
			    model->has_file && domain->has_file &&
				    domain->file.st_dev == model->file.st_dev &&
				    domain->file.st_ino == model->file.st_ino)
			break;
	return domain;
}

/* Takes over a reference to @domain. */
static int add_handle(struct shfi_exchange *exchange, struct domain *domain,
		      struct handle **made)
{
	struct shfi_member *member = exchange->member;
	struct handle *handle = malloc(sizeof(*handle));
	int err = handle ? shfi_table_put(&member->xrc_handles, handle,
					  exchange->request->handle) :
			   -ENOMEM;

	if (err) {
		free(handle);
		put_domain(domain);
		return err;
	}
	*handle = (struct handle){ member, exchange->request->handle, domain,
				   NULL };
	*made = handle;
	return 0;
}

static void close_handle(struct handle *handle)
{
	struct target *target = handle->target;

	if (target && target->creator == handle)
		target->creator = NULL;
	if (target && !--target->openings && !shfi_anyone_is_absent())
		destroy_target(target);
	put_domain(handle->domain);
	shfi_table_remove(&handle->member->xrc_handles, handle->number);
	free(handle);
}

int shfi_open_domain(struct shfi_exchange *exchange)
{
	const struct shfi_service_request *request = exchange->request;
	struct domain *domain, model = { .id = request->domain.id,
					 .has_file = request->domain.has_file };
	struct handle *handle;
	int err = 0;

	if (model.has_file) {
		int file = shfi_take_fd(exchange);

		err = fstat(file, &model.file);
		close(file);
		if (err)
			return -EBADF;
	}
	domain = find_domain(&model, request->restores);
	if (!request->restores && model.has_file && !domain &&
	    !(request->domain.oflags & O_CREAT))
		return -EAGAIN;
	if (!request->restores && domain && (request->domain.oflags & O_EXCL))
		return -EINVAL;
	if (domain)
		domain->references++;
	else
		err = create_domain(exchange, &model, &domain);
	if (err || (err = add_handle(exchange, domain, &handle)))
		return err;
	exchange->answer.domain = domain->id;
	/* Only the user who has created a domain may map it. */
	if (!request->restores &&
	    exchange->received.sender.uid == domain->fabric.numbers.uid &&
	    (err = shfi_attach_copy(exchange,
				    domain->fabric.numbers.memory->fd)))
		close_handle(handle);
	return err;
}

static int create_target(struct domain *domain, uint32_t uid,
			 struct target **made)
{
	struct target *target = calloc(1, sizeof(*target));
	int err = target ? shfi_fabric_add_target(&domain->fabric, uid,
						  &target->qp) :
			   -ENOMEM;

	if (err)
		free(target);
	else
		*made = target;
	return err;
}

int shfi_open_target(struct shfi_exchange *exchange)
{
	const struct shfi_service_request *request = exchange->request;
	struct handle *handle,
		*of_domain = shfi_table_get(&exchange->member->xrc_handles,
					    request->target.domain);
	struct target *target = NULL;
	int err;

	if (!of_domain)
		return -EINVAL;
	if (request->target.qpn &&
	    !(target = find_target(of_domain->domain, request->target.qpn)))
		return -EINVAL;
	of_domain->domain->references++;
	err = add_handle(exchange, of_domain->domain, &handle);
	if (!err && !target &&
	    (err = create_target(handle->domain, exchange->received.sender.uid,
				 &target)))
		close_handle(handle);
	if (err)
		return err;
	handle->target = target;
	target->openings++;
	if (request->target.is_creator)
		target->creator = handle;
	exchange->answer.number = target->qp.qpn;
	return 0;
}

int shfi_close_xrc(struct shfi_exchange *exchange)
{
	struct handle *handle = shfi_table_get(&exchange->member->xrc_handles,
					       exchange->request->handle);

	if (handle)
		close_handle(handle);
	return handle ? 0 : -ENOENT;
}

void shfi_close_all_xrc(struct shfi_member *member)
{
	struct handle *handle;
	uint32_t number;

	shfi_table_for_each(&member->xrc_handles, number, handle)
		close_handle(handle);
}

/* As in Linux, which gives no event to a QP from ibv_open_qp(). */
int shfi_raise_on_target(struct shfi_exchange *exchange)
{
	const struct shfi_event *event = &exchange->request->event;
	struct handle *handle = shfi_table_get(&exchange->member->xrc_handles,
					       exchange->request->handle);
	struct target *target =
		handle ? find_target(handle->domain, event->target_qpn) : NULL;

	if (target && target->creator &&
	    handle->domain->fabric.numbers.uid ==
		    exchange->received.sender.uid) {
		struct shfi_notice *notice = shfi_notify(
			target->creator->member, SHFI_NOTICE_TARGET_EVENT,
			SHFI_NOTICE_SIZE(target_event));

		notice->target_event.handle = target->creator->number;
		notice->target_event.type = event->type;
	}
	return 0;
}

const struct shfi_fabric_qp *shfi_created_target(struct shfi_member *member,
						 uint32_t number)
{
	struct handle *handle = shfi_table_get(&member->xrc_handles, number);

	return handle && handle->target && handle->target->creator == handle ?
		       &handle->target->qp :
		       NULL;
}
