// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Finds a connection by its remote QP, in order to detect stale connections. */
#include "cm.h"

#define BUCKET_BITS 16
/* 2^64 divided by the golden ratio, which spreads numbers that follow in turn. */
#define MULTIPLIER 0x9e3779b97f4a7c15

/* Each remote QP appears at most once in this hash table. */
static LIST_HEAD(bucket, shfi_cm_id) buckets[1 << BUCKET_BITS];

SHFI_ASSERT_SIZE(struct shfi_cm_peer_qp, 4 * sizeof(uint64_t));

static struct bucket *bucket_of(const struct shfi_cm_peer_qp *qp)
{
	uint64_t words[4], hash = shfi_cm_salt;

	memcpy(words, qp, sizeof(words));
	for (int i = 0; i < 4; i++)
		hash = (hash ^ hash >> 32 ^ words[i]) * MULTIPLIER;
	return &buckets[hash >> (64 - BUCKET_BITS)];
}

static struct shfi_cm_id *find(const struct shfi_cm_peer_qp *qp)
{
	struct shfi_cm_id *id;

	LIST_FOREACH(id, bucket_of(qp), peer_qp_entry)
		if (!memcmp(&id->peer_qp, qp, sizeof(*qp)))
			break;
	return id;
}

struct shfi_cm_peer_qp shfi_cm_name_peer_qp(const struct shfi_cm_msg *msg,
					    const uint8_t ca_guid[8],
					    uint32_t qpn)
{
	struct shfi_cm_peer_qp qp = { .qpn = qpn, .is_remote = msg->is_remote };

	if (msg->is_remote)
		memcpy(qp.host, msg->route.source, sizeof(qp.host));
	memcpy(qp.ca_guid, ca_guid, sizeof(qp.ca_guid));
	return qp;
}

struct shfi_cm_id *shfi_cm_find_by_peer_qp(const struct shfi_cm_peer_qp *qp)
{
	struct shfi_cm_id *id = find(qp);

	return id && id->state < SHFI_CM_TIME_WAIT ? id : NULL;
}

void shfi_cm_set_peer_qp(struct shfi_cm_id *id,
			 const struct shfi_cm_peer_qp *qp)
{
	struct shfi_cm_id *ended = find(qp);

	if (ended)
		shfi_cm_forget_peer_qp(ended);
	id->has_peer_qp = true;
	id->peer_qp = *qp;
	LIST_INSERT_HEAD(bucket_of(qp), id, peer_qp_entry);
}

void shfi_cm_forget_peer_qp(struct shfi_cm_id *id)
{
	if (id->has_peer_qp)
		LIST_REMOVE(id, peer_qp_entry);
	id->has_peer_qp = false;
}
