// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Address vectors, address handles and multicast groups. */
#include "verbs.h"

#define MAX_SL 15
#define MULTICAST_PREFIX 0xff

int shfi_check_ah_attr(const char *verb, const struct ibv_ah_attr *attr)
{
	if (attr->port_num != SHFI_PORT)
		return shfi_refuse(EINVAL, "%s: ah_attr.port_num is %u, not %d",
				   verb, attr->port_num, SHFI_PORT);
	if (attr->is_global && attr->grh.sgid_index)
		return shfi_refuse(EINVAL,
				   "%s: sgid_index is %u, and only 0 has a GID",
				   verb, attr->grh.sgid_index);
	return shfi_check_limit(verb, "ah_attr.sl", attr->sl, MAX_SL);
}

enum shfi_reach shfi_reach_of(const struct shfi_port *port,
			      const struct ibv_ah_attr *attr)
{
	const union ibv_gid *dgid = &attr->grh.dgid;

	if (attr->dlid >= SHFI_FIRST_MULTICAST_LID && attr->is_global &&
	    dgid->raw[0] == MULTICAST_PREFIX)
		return SHFI_REACHES_GROUP;
	if (attr->dlid == port->lid &&
	    (!attr->is_global ||
	     !memcmp(dgid->raw, port->gid.raw, sizeof(dgid->raw))))
		return SHFI_REACHES_PORT;
	return SHFI_REACHES_NOTHING;
}

struct ibv_ah *shfi_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct shfi_session *session = shfi_session_of(pd->context);
	int err = shfi_check_ah_attr("create_ah", attr);
	struct shfi_ah *ah;

	if (err)
		return shfi_fail(err);
	ah = session->address_handles++ < SHFI_MAX_AH ? calloc(1, sizeof(*ah)) :
							NULL;
	if (!ah) {
		session->address_handles--;
		return shfi_fail(shfi_refuse(
			ENOMEM, "create_ah: out of memory, or past max_ah, %d",
			SHFI_MAX_AH));
	}
	ah->address = (struct shfi_address){
		.route.class_and_flow =
			attr->grh.traffic_class << 20 |
			(attr->grh.flow_label & IB_GRH_FLOWLABEL_MASK),
		.route.hop_limit = attr->grh.hop_limit,
		.dlid = attr->dlid,
		.sl = attr->sl,
		.global = attr->is_global,
		.reach = shfi_reach_of(&session->port, attr),
	};
	memcpy(ah->address.route.dgid, attr->grh.dgid.raw,
	       sizeof(ah->address.route.dgid));
	to_shfi_pd(pd)->users++;
	return &ah->ibv;
}

int shfi_destroy_ah(struct ibv_ah *ah)
{
	shfi_session_of(ah->context)->address_handles--;
	to_shfi_pd(ah->pd)->users--;
	free(to_shfi_ah(ah));
	return 0;
}

static int tell_back_end(struct ibv_qp *qp, enum ib_uverbs_write_cmds number,
			 const union ibv_gid *gid, uint16_t lid)
{
	struct ib_uverbs_attach_mcast request = { .qp_handle = qp->handle,
						  .mlid = lid };
	struct shfi_command command = { .number = number,
					.in = SHFI_BUFFER(request) };

	memcpy(request.gid, gid->raw, sizeof(request.gid));
	return shfi_execute(qp->context->cmd_fd, &command);
}

static struct shfi_membership *
find_membership(struct shfi_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	struct shfi_membership *membership;

	LIST_FOREACH(membership, &qp->memberships, entry)
		if (membership->lid == lid &&
		    !memcmp(membership->gid.raw, gid->raw, sizeof(gid->raw)))
			break;
	return membership;
}

static int attach(struct shfi_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	struct shfi_membership *membership;
	int err;

	if (find_membership(qp, gid, lid))
		return 0;
	membership = malloc(sizeof(*membership));
	err = membership ?
		      tell_back_end(&qp->verbs.qp,
				    IB_USER_VERBS_CMD_ATTACH_MCAST, gid, lid) :
		      ENOMEM;
	if (err) {
		free(membership);
		return shfi_refuse(
			err, "attach_mcast: %s",
			err == EINVAL ?
				"it takes a UD QP, a GID in ff00::/8 and a LID from 0xc000 to 0xfffe" :
				"past max_mcast_grp or max_mcast_qp_attach");
	}
	membership->gid = *gid;
	membership->lid = lid;
	LIST_INSERT_HEAD(&qp->memberships, membership, entry);
	return 0;
}

static int detach(struct shfi_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	struct shfi_membership *membership = find_membership(qp, gid, lid);
	int err = 0;

	if (!membership)
		return shfi_refuse(
			EINVAL,
			"detach_mcast: the QP is not attached to that group");
	if (qp->creator == shfi_pid)
		err = tell_back_end(&qp->verbs.qp,
				    IB_USER_VERBS_CMD_DETACH_MCAST, gid, lid);
	if (err && err != EIO)
		return err;
	LIST_REMOVE(membership, entry);
	free(membership);
	return 0;
}

int shfi_attach_mcast(struct ibv_qp *ibv, const union ibv_gid *gid,
		      uint16_t lid)
{
	struct shfi_qp *qp = to_shfi_qp(ibv);
	int err;

	pthread_mutex_lock(&qp->modify_mutex);
	err = shfi_check_owner(qp->creator, "QP") ?: attach(qp, gid, lid);
	pthread_mutex_unlock(&qp->modify_mutex);
	return err;
}

int shfi_detach_mcast(struct ibv_qp *ibv, const union ibv_gid *gid,
		      uint16_t lid)
{
	struct shfi_qp *qp = to_shfi_qp(ibv);
	int err;

	pthread_mutex_lock(&qp->modify_mutex);
	err = detach(qp, gid, lid);
	pthread_mutex_unlock(&qp->modify_mutex);
	return err;
}
