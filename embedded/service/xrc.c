// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Shares XRC domains by their files, and target QPs by their numbers. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "objects.h"

struct shfi_domain {
	struct shfi_fabric_xrcd fabric;
	LIST_ENTRY(shfi_domain) entry;
	unsigned int references;
	int file; /* kept so that its inode number is not used again; or -1 */
	struct stat identity;
};

struct shfi_target {
	struct shfi_fabric_qp qp;
	LIST_ENTRY(shfi_target) entry;
	unsigned int openings;
	/* The creator's handle, or NULL once that is closed. */
	struct shfi_object *first_opening;
};

static LIST_HEAD(, shfi_domain) domains;
/* The target QPs of all domains, hashed by number. Numbers come in runs, so they spread evenly. */
static LIST_HEAD(, shfi_target) targets[SHFI_TARGET_SLOTS];

static struct shfi_domain *find_domain(const struct stat *identity)
{
	struct shfi_domain *domain;

	LIST_FOREACH(domain, &domains, entry)
		if (domain->file >= 0 &&
		    domain->identity.st_dev == identity->st_dev &&
		    domain->identity.st_ino == identity->st_ino)
			break;
	return domain;
}

static int create_domain(struct shfi_envelope *received,
			 const struct stat *identity, struct shfi_domain **made)
{
	struct shfi_domain *domain = calloc(1, sizeof(*domain));
	int err = domain ? shfi_fabric_open_xrcd(&shfi_fabric, &domain->fabric,
						 received->sender.uid) :
			   -ENOMEM;

	if (err) {
		free(domain);
		return err;
	}
	domain->file = received->fd_count == 2 ?
			       received->fds[--received->fd_count] :
			       -1;
	domain->identity = *identity;
	LIST_INSERT_HEAD(&domains, domain, entry);
	*made = domain;
	return 0;
}

int shfi_open_domain(struct shfi_exchange *exchange, struct shfi_object *xrcd)
{
	const struct ib_uverbs_open_xrcd *request =
		&exchange->request.in.open_xrcd;
	struct shfi_envelope *received = &exchange->received;
	struct shfi_domain *domain = NULL;
	struct stat identity = {};
	int err;

	if ((int)request->fd != -1) {
		if (received->fd_count != 2 ||
		    fstat(received->fds[1], &identity))
			return -EBADF;
		domain = find_domain(&identity);
		if (!domain && !(request->oflags & O_CREAT))
			return -EAGAIN;
		if (domain && (request->oflags & O_EXCL))
			return -EINVAL;
	}
	err = domain ? 0 : create_domain(received, &identity, &domain);
	if (err)
		return err;
	xrcd->domain = domain;
	domain->references++;
	return 0;
}

void shfi_put_domain(struct shfi_domain *domain)
{
	if (--domain->references)
		return;
	LIST_REMOVE(domain, entry);
	shfi_fabric_close_xrcd(&domain->fabric);
	if (domain->file >= 0)
		close(domain->file);
	free(domain);
}

struct shfi_fabric_xrcd *shfi_domain_fabric(struct shfi_domain *domain)
{
	return &domain->fabric;
}

static struct shfi_target *find_target(struct shfi_domain *domain, uint32_t qpn)
{
	struct shfi_target *target;

	LIST_FOREACH(target, &targets[qpn % SHFI_TARGET_SLOTS], entry)
		if (target->qp.qpn == qpn &&
		    target->qp.owner == &domain->fabric.numbers)
			break;
	return target;
}

int shfi_open_target(struct shfi_exchange *exchange,
		     struct shfi_object *opening)
{
	struct shfi_domain *domain = opening->parents[0]->domain;
	struct shfi_target *target;
	int err;

	if (exchange->request.selector == IB_USER_VERBS_CMD_OPEN_QP) {
		target = find_target(domain, exchange->request.in.open_qp.qpn);
		if (!target)
			return -EINVAL;
	} else {
		target = calloc(1, sizeof(*target));
		err = target ? shfi_fabric_add_target(
				       &domain->fabric,
				       exchange->received.sender.uid,
				       &target->qp) :
			       -ENOMEM;
		if (err) {
			free(target);
			return err;
		}
		target->first_opening = opening;
		LIST_INSERT_HEAD(&targets[target->qp.qpn % SHFI_TARGET_SLOTS],
				 target, entry);
	}
	opening->target = target;
	target->openings++;
	return 0;
}

void shfi_close_target(struct shfi_object *opening)
{
	struct shfi_target *target = opening->target;

	if (target->first_opening == opening)
		target->first_opening = NULL;
	if (!--target->openings) {
		LIST_REMOVE(target, entry);
		shfi_fabric_remove_target(&target->qp);
		free(target);
	}
}

const struct shfi_fabric_qp *shfi_target_qp(const struct shfi_target *target)
{
	return &target->qp;
}

void shfi_raise_on_target(struct shfi_domain *domain,
			  const struct shfi_event *event)
{
	struct shfi_target *target = find_target(domain, event->target_qpn);
	/* As in Linux, which gives no event to a QP from ibv_open_qp(). */
	if (target && target->first_opening)
		shfi_raise(&target->first_opening->async, event->type);
}
