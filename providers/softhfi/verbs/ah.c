// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Address vectors, address handles and multicast groups. */
#include "../core/routes.h"
#include "../transport/ud.h"
#include "verbs.h"

#define MAX_SL 15

static bool has_gid(struct ibv_context *context, const struct ibv_ah_attr *attr)
{
	union ibv_gid gid;

	return !ibv_query_gid(context, attr->port_num, attr->grh.sgid_index,
			      &gid) &&
	       gid.global.interface_id;
}

static int check_ah_attr(struct ibv_context *context, const char *verb,
			 const struct ibv_ah_attr *attr)
{
	const struct shfi_session *session = shfi_session_of(context);
	bool is_roce = session->is_roce;

	if (!attr->port_num || attr->port_num > session->ports)
		return shfi_refuse(
			EINVAL, "%s: ah_attr.port_num is %u, not from 1 to %u",
			verb, attr->port_num, session->ports);
	if (is_roce && !attr->is_global)
		return shfi_refuse(
			EINVAL,
			"%s: RoCE addresses by GID, so it needs is_global",
			verb);
	if (!is_roce && attr->is_global && attr->grh.sgid_index &&
	    !has_gid(context, attr))
		return shfi_refuse(EINVAL, "%s: sgid_index %u has no GID", verb,
				   attr->grh.sgid_index);
	return shfi_check_limit(verb, "ah_attr.sl", attr->sl, MAX_SL);
}

static int find_path(struct ibv_context *context, const char *verb,
		     uint8_t sgid_index, struct shfi_address *address)
{
	struct shfi_control request = { .op = SHFI_FIND_PATH,
					.sgid_index = sgid_index };
	struct shfi_path_resp path;
	int err;

	memcpy(request.dgid, address->route.dgid, sizeof(request.dgid));
	err = shfi_control(context->cmd_fd, request, SHFI_BUFFER(path));
	if (err == ENODATA || err == EINVAL)
		return shfi_refuse(
			EINVAL, "%s: sgid_index %u has %s", verb, sgid_index,
			err == ENODATA ?
				"no GID" :
				"a GID of another IP version than dgid");
	if (err)
		return shfi_refuse(err, "%s: %s", verb, strerror(err));
	shfi_aim_by_ip(address, &path);
	return 0;
}

int shfi_resolve_address(struct ibv_context *context, const char *verb,
			 const struct ibv_ah_attr *attr,
			 struct shfi_address *address)
{
	if (check_ah_attr(context, verb, attr))
		return EINVAL;
	*address = (struct shfi_address){
		.route.class_and_flow =
			attr->grh.traffic_class << 20 |
			(attr->grh.flow_label & IB_GRH_FLOWLABEL_MASK),
		.route.hop_limit = attr->grh.hop_limit,
		.route.source = attr->src_path_bits,
		.dlid = attr->dlid,
		.rate = shfi_static_rate(ibv_rate_to_mbps(attr->static_rate)),
		.sl = attr->sl,
		.global = attr->is_global,
	};
	memcpy(address->route.dgid, attr->grh.dgid.raw,
	       sizeof(address->route.dgid));
	shfi_aim_in_subnet(address);
	return shfi_session_of(context)->is_roce ?
		       find_path(context, verb, attr->grh.sgid_index, address) :
		       0;
}

struct ibv_ah *shfi_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct shfi_session *session = shfi_session_of(pd->context);
	struct shfi_address address;
	int err =
		shfi_resolve_address(pd->context, "create_ah", attr, &address) ?:
			shfi_injected_error(pd->context, SHFI_CALL_CREATE_AH);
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
	ah->address = address;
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

static struct shfi_membership *find_membership(struct shfi_verbs_qp *qp,
					       const union ibv_gid *gid,
					       uint16_t lid)
{
	struct shfi_membership *membership;

	LIST_FOREACH(membership, &qp->memberships, entry)
		if (membership->lid == lid &&
		    !memcmp(membership->gid.raw, gid->raw, sizeof(gid->raw)))
			break;
	return membership;
}

static int attach(struct shfi_verbs_qp *qp, const union ibv_gid *gid,
		  uint16_t lid)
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
				"it takes a UD QP, a multicast GID and, on InfiniBand, a LID from 0xc000 to 0xfffe" :
			err == ENOMEM ?
				"past max_mcast_grp or max_mcast_qp_attach" :
				strerror(err));
	}
	err = shfi_route_group(&qp->transport, gid->raw, true);
	if (err) {
		tell_back_end(&qp->verbs.qp, IB_USER_VERBS_CMD_DETACH_MCAST,
			      gid, lid);
		free(membership);
		return err;
	}
	membership->gid = *gid;
	membership->lid = lid;
	LIST_INSERT_HEAD(&qp->memberships, membership, entry);
	return 0;
}

static int detach(struct shfi_verbs_qp *qp, const union ibv_gid *gid,
		  uint16_t lid)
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
	if (qp->creator == shfi_pid)
		shfi_route_group(&qp->transport, gid->raw, false);
	LIST_REMOVE(membership, entry);
	free(membership);
	return 0;
}

static int change_membership(struct ibv_qp *ibv, const union ibv_gid *gid,
			     uint16_t lid, bool attaches)
{
	struct shfi_verbs_qp *qp = to_verbs_qp(ibv);
	int err;

	/* On RoCE a group has no LID, whatever the program passes. */
	if (shfi_session_of(ibv->context)->is_roce)
		lid = 0;
	/* In a forked child, a thread of the parent may have left the mutex locked. */
	if (qp->creator != shfi_pid)
		return attaches ? shfi_check_owner(qp->creator, "QP") :
				  detach(qp, gid, lid);
	pthread_mutex_lock(&qp->modify_mutex);
	err = attaches ? attach(qp, gid, lid) : detach(qp, gid, lid);
	pthread_mutex_unlock(&qp->modify_mutex);
	return err;
}

int shfi_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return shfi_check_feature("attach_mcast", SHFI_HAS_MULTICAST) ?:
		       shfi_injected_error(qp->context, SHFI_CALL_ATTACH_MCAST) ?:
		       change_membership(qp, gid, lid, true);
}

int shfi_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return change_membership(qp, gid, lid, false);
}
