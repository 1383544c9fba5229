/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The lists of queue(3) that the provider uses. Each member points back at the pointer that leads to it. */
#ifndef SHFI_KVERBS_SYS_QUEUE_H
#define SHFI_KVERBS_SYS_QUEUE_H

#define TAILQ_HEAD(name, type)             \
	struct name {                      \
		struct type *first, **end; \
	}
#define TAILQ_ENTRY(type)                      \
	struct {                               \
		struct type *next, **tqe_prev; \
	}
#define TAILQ_INIT(head) ((head)->first = NULL, (head)->end = &(head)->first)
#define TAILQ_FIRST(head) ((head)->first)
#define TAILQ_EMPTY(head) (!(head)->first)
#define TAILQ_NEXT(member, field) ((member)->field.next)
#define TAILQ_FOREACH(member, head, field)       \
	for ((member) = (head)->first; (member); \
	     (member) = (member)->field.next)
/* @end points into the last entry, or the head, and those two have the same layout. */
#define TAILQ_LAST(head, name) (*((struct name *)(head)->end)->end)

/* Puts @member where @place points. */
#define SHFI_LINK_AT(place, member, field)                        \
	do {                                                      \
		(member)->field.tqe_prev = (place);               \
		(member)->field.next = *(member)->field.tqe_prev; \
		*(member)->field.tqe_prev = (member);             \
		if ((member)->field.next)                         \
			(member)->field.next->field.tqe_prev =    \
				&(member)->field.next;            \
	} while (0)

#define LIST_REMOVE(member, field)                                \
	do {                                                      \
		*(member)->field.tqe_prev = (member)->field.next; \
		if ((member)->field.next)                         \
			(member)->field.next->field.tqe_prev =    \
				(member)->field.tqe_prev;         \
	} while (0)

#define TAILQ_INSERT_BEFORE(later, member, field) \
	SHFI_LINK_AT((later)->field.tqe_prev, member, field)

#define TAILQ_INSERT_TAIL(head, member, field)            \
	do {                                              \
		SHFI_LINK_AT((head)->end, member, field); \
		(head)->end = &(member)->field.next;      \
	} while (0)

#define TAILQ_REMOVE(head, member, field)                       \
	do {                                                    \
		if (!(member)->field.next)                      \
			(head)->end = (member)->field.tqe_prev; \
		LIST_REMOVE(member, field);                     \
	} while (0)

#define LIST_ENTRY TAILQ_ENTRY
#define LIST_FIRST(head) ((head)->lh_first)
#define LIST_NEXT TAILQ_NEXT
#define LIST_FOREACH(member, head, field)           \
	for ((member) = LIST_FIRST(head); (member); \
	     (member) = (member)->field.next)
#define LIST_INSERT_HEAD(head, member, field) \
	SHFI_LINK_AT(&LIST_FIRST(head), member, field)

#endif
