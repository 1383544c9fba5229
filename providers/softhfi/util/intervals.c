// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A treap: a search tree by start address, kept shallow by heap order on a hash of each node. */
#include "intervals.h"

#include <stdbool.h>
#include <stddef.h>

static uint64_t priority_of(const struct shfi_interval *interval)
{
	uint64_t hash = (uintptr_t)interval * 0x9e3779b97f4a7c15;

	return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
}

static bool precedes(const struct shfi_interval *a,
		     const struct shfi_interval *b)
{
	return a->start != b->start ? a->start < b->start :
				      (uintptr_t)a < (uintptr_t)b;
}

static struct shfi_interval *refresh(struct shfi_interval *node)
{
	node->last_end = node->end;
	if (node->left && node->left->last_end > node->last_end)
		node->last_end = node->left->last_end;
	if (node->right && node->right->last_end > node->last_end)
		node->last_end = node->right->last_end;
	return node;
}

/* The recursion is as deep as the tree, which is logarithmic. */
/* NOLINTBEGIN(misc-no-recursion) */

/* All of @left precedes all of @right. */
static struct shfi_interval *join(struct shfi_interval *left,
				  struct shfi_interval *right)
{
	if (!left || !right)
		return left ?: right;
	if (priority_of(left) > priority_of(right)) {
		left->right = join(left->right, right);
		return refresh(left);
	}
	right->left = join(left, right->left);
	return refresh(right);
}

/* Splits a tree into the nodes before and after @pivot. @pivot itself goes into neither. */
static void split(struct shfi_interval *node, const struct shfi_interval *pivot,
		  struct shfi_interval **left, struct shfi_interval **right)
{
	if (!node || node == pivot) {
		*left = node ? node->left : NULL;
		*right = node ? node->right : NULL;
	} else if (precedes(node, pivot)) {
		split(node->right, pivot, &node->right, right);
		*left = refresh(node);
	} else {
		split(node->left, pivot, left, &node->left);
		*right = refresh(node);
	}
}

void shfi_intervals_visit(struct shfi_interval *root, uintptr_t start,
			  uintptr_t end,
			  void (*visit)(struct shfi_interval *interval,
					void *argument),
			  void *argument)
{
	for (; root && root->last_end > start; root = root->right) {
		shfi_intervals_visit(root->left, start, end, visit, argument);
		if (root->start >= end)
			return;
		if (root->end > start)
			visit(root, argument);
	}
}

struct shfi_interval *
shfi_interval_find(struct shfi_interval *root, uintptr_t start, uintptr_t end,
		   bool (*accepts)(const struct shfi_interval *interval,
				   const void *argument),
		   const void *argument)
{
	for (; root && root->last_end > start; root = root->right) {
		struct shfi_interval *found;

		if (root->start < end && root->end > start &&
		    (!accepts || accepts(root, argument)))
			return root;
		found = shfi_interval_find(root->left, start, end, accepts,
					   argument);
		if (found || root->start >= end)
			return found;
	}
	return NULL;
}

/* NOLINTEND(misc-no-recursion) */

void shfi_interval_add(struct shfi_interval **root,
		       struct shfi_interval *interval)
{
	struct shfi_interval *left, *right;

	interval->left = interval->right = NULL;
	split(*root, interval, &left, &right);
	*root = join(join(left, refresh(interval)), right);
}

void shfi_interval_remove(struct shfi_interval **root,
			  struct shfi_interval *interval)
{
	struct shfi_interval *left, *right;

	split(*root, interval, &left, &right);
	*root = join(left, right);
}
