// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The grace period of a new service, as in NFS's lock manager. The members of the earlier service
 * restore what they hold, and all other requests wait until they have. A member that is stopped
 * cannot, so the wait has a limit. That member then stays absent, and its numbers stay reserved.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "../../fabric/udp.h"
#include "service.h"
#include <common/clock.h>

/* From the last sign of a member that is restoring. */
#define LONGEST_GRACE (2 * SHFI_SECOND)
/* If the directory has been made anew, its locks do not tell who else is to come. */
#define BLIND_GRACE (300 * SHFI_MS)

static const struct timeval tick_in_grace = { .tv_usec = 2000 };
static const struct timeval tick_after = { .tv_usec = 200000 };

static uint32_t *absent;
static size_t absent_count;
static bool is_in_grace, is_unsettled;
static uint64_t earliest_end, latest_end;
static struct event *ticking;
static TAILQ_HEAD(, shfi_caller) waiting = TAILQ_HEAD_INITIALIZER(waiting);

bool shfi_is_absent(uint32_t member)
{
	for (size_t i = 0; i < absent_count; i++)
		if (absent[i] == member)
			return true;
	return false;
}

bool shfi_anyone_is_absent(void)
{
	return absent_count;
}

bool shfi_is_unsettled(void)
{
	return is_unsettled;
}

bool shfi_may_be_absentees(enum shfi_reserved kind, uint32_t number)
{
	return absent_count &&
	       shfi_is_reserved(&shfi_reservations, kind, number);
}

static void add_absent(uint32_t member)
{
	uint32_t *longer =
		reallocarray(absent, absent_count + 1, sizeof(*absent));

	if (!longer)
		return;
	absent = longer;
	absent[absent_count++] = member;
}

/* The kernel names any one lock in a range, so the range is narrowed until that is its lowest. */
static int find_lowest(uint32_t first)
{
	int lowest = SHFI_RESERVABLE, found;

	while ((int)first < lowest &&
	       (found = shfi_find_reserved(&shfi_reservations,
					   SHFI_RESERVED_MEMBER, first,
					   lowest - 1)) >= 0)
		lowest = found;
	return lowest == SHFI_RESERVABLE ? -1 : lowest;
}

static void find_absent(void)
{
	for (int member = 0; (member = find_lowest(member + 1)) > 0;)
		add_absent(member);
}

/* A member is absent until it has restored all that it holds, or has ended. */
static void review_absent(void)
{
	for (size_t i = absent_count; i--;) {
		struct shfi_member *member = shfi_find_member(absent[i]);

		if (member ? member->is_restoring :
			     shfi_is_reserved(&shfi_reservations,
					      SHFI_RESERVED_MEMBER, absent[i]))
			continue;
		absent[i] = absent[--absent_count];
		is_unsettled = true;
	}
}

/*
 * When the directory is removed, its service stays for a moment, and a new program may start the
 * next one first. So each service claims its path with an abstract socket, which no cleaning removes.
 */
static struct sockaddr_un claim_name = { .sun_family = AF_UNIX };
static int claim = -1;

static void name_claim(const char *socket_path)
{
	struct stat mounts = {};
	uint64_t hash = 0;

	stat("/proc/self/ns/mnt", &mounts);
	for (; *socket_path; socket_path++)
		hash = 131 * hash + (uint8_t)*socket_path;
	snprintf(claim_name.sun_path + 1, sizeof(claim_name.sun_path) - 1,
		 "softhfi-service/%ju/%jx", (uintmax_t)mounts.st_ino,
		 (uintmax_t)hash);
}

void shfi_drop_claim(void)
{
	if (claim >= 0)
		close(claim);
	claim = -1;
}

/* Returns false if another service has the claim. */
static bool try_to_claim(void)
{
	if (claim >= 0 || !claim_name.sun_path[1])
		return true;
	claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (claim < 0 ||
	    !bind(claim, (struct sockaddr *)&claim_name, sizeof(claim_name)))
		return true;
	shfi_drop_claim();
	return false;
}

static void settle_sockets(struct shfi_fabric_udp *udp)
{
	struct shfi_fabric_endpoint *endpoint;
	uint32_t number;

	for (number = 1; number < udp->rx_socket_count; number++)
		udp->rx_sockets[number].lent =
			shfi_may_be_absentees(SHFI_RESERVED_RX_SLOT, number);
	shfi_table_for_each(&shfi_fabric.endpoints, number, endpoint)
		if (endpoint->rx_slot)
			udp->rx_sockets[endpoint->rx_slot].lent = true;
	shfi_udp_steer(&shfi_fabric);
	shfi_cm_hear_wire(true);
}

static void settle(void)
{
	is_unsettled = false;
	if (shfi_fabric.udp)
		settle_sockets(shfi_fabric.udp);
	if (!absent_count)
		shfi_settle_xrc();
	shfi_settle_subnet();
	shfi_cm_settle();
}

static void review(void)
{
	uint64_t now = shfi_now();
	struct shfi_caller *caller;

	review_absent();
	if (now >= (absent_count ? latest_end : earliest_end))
		is_in_grace = false;
	if (!is_in_grace && is_unsettled)
		settle();
	while (!is_in_grace && (caller = TAILQ_FIRST(&waiting))) {
		shfi_forget_caller(caller);
		event_add(caller->readable, NULL);
	}
	if (ticking && (is_in_grace || absent_count))
		evtimer_add(ticking,
			    is_in_grace ? &tick_in_grace : &tick_after);
}

static void on_tick(evutil_socket_t fd, short what, void *unused)
{
	review();
}

static void enter_grace(void)
{
	if (!ticking)
		ticking = evtimer_new(shfi_loop, on_tick, NULL);
	is_in_grace = ticking && !evtimer_add(ticking, &tick_in_grace);
	is_unsettled = true;
	latest_end = shfi_now() + LONGEST_GRACE;
}

bool shfi_begin_grace(const char *socket_path)
{
	name_claim(socket_path);
	find_absent();
	if (!try_to_claim() && !absent_count)
		earliest_end = shfi_now() + BLIND_GRACE;
	if (absent_count || earliest_end)
		enter_grace();
	return absent_count;
}

void shfi_note_return(struct shfi_member *member)
{
	if (shfi_is_absent(member->number))
		return;
	add_absent(member->number);
	enter_grace();
	earliest_end = shfi_now() + BLIND_GRACE;
}

void shfi_note_restored(struct shfi_member *member)
{
	member->is_restoring = false;
	try_to_claim();
	if (shfi_is_absent(member->number))
		review();
}

bool shfi_holds_back(struct shfi_caller *caller)
{
	struct shfi_service_request next = { .restores = true };

	if (!is_in_grace)
		return false;
	recv(event_get_fd(caller->readable), &next, sizeof(next),
	     MSG_PEEK | MSG_DONTWAIT);
	if (next.restores) {
		latest_end = shfi_now() + LONGEST_GRACE;
		return false;
	}
	event_del(caller->readable);
	TAILQ_INSERT_TAIL(&waiting, caller, waiting_entry);
	caller->is_waiting = true;
	return true;
}

void shfi_forget_caller(struct shfi_caller *caller)
{
	if (caller->is_waiting)
		TAILQ_REMOVE(&waiting, caller, waiting_entry);
	caller->is_waiting = false;
}
