// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Answers the requests of RDMA netlink that only look: devices, links, counters and the system. */
#include "netlink.h"

#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "../../fabric/counters.h"

bool shfi_netlink_number(const struct shfi_netlink_query *query, int type,
			 uint32_t *number)
{
	const struct nlattr *attribute = query->attributes[type];

	if (!attribute || mnl_attr_validate(attribute, MNL_TYPE_U32))
		return false;
	*number = mnl_attr_get_u32(attribute);
	return true;
}

static struct nlmsghdr *put_header(struct shfi_netlink_query *query,
				   uint16_t type)
{
	struct nlmsghdr *message;

	/* Not every libmnl zeroes the padding of attributes. */
	memset(query->buffer, 0, sizeof(query->buffer));
	message = mnl_nlmsg_put_header(query->buffer);
	message->nlmsg_type = type;
	message->nlmsg_flags =
		query->dumps && type != NLMSG_ERROR ? NLM_F_MULTI : 0;
	message->nlmsg_seq = query->request->nlmsg_seq;
	message->nlmsg_pid = query->netlink_port;
	return message;
}

struct nlmsghdr *shfi_netlink_begin(struct shfi_netlink_query *query)
{
	struct nlmsghdr *message =
		put_header(query, query->request->nlmsg_type);
	char name[IBV_SYSFS_NAME_MAX];

	if (!query->adapter)
		return message;
	snprintf(name, sizeof(name), SHFI_DEVICE_STEM "%u", query->index);
	mnl_attr_put_u32(message, ATTR(DEV_INDEX), query->index);
	mnl_attr_put_strz(message, ATTR(DEV_NAME), name);
	return message;
}

void shfi_netlink_end(struct shfi_netlink_query *query,
		      const struct nlmsghdr *message)
{
	fwrite(message, message->nlmsg_len, 1, query->answer);
}

static unsigned int ports_of(const struct shfi_netlink_query *query)
{
	return shfi_ports_seen(query->caller, query->adapter);
}

static int describe_device(struct shfi_netlink_query *query)
{
	const struct shfi_fabric_device *device = &query->adapter->device;
	struct ib_uverbs_query_device_resp attributes = {
		SHFI_DEVICE_ATTRIBUTES(device)
	};
	struct nlmsghdr *message = shfi_netlink_begin(query);

	mnl_attr_put_u32(message, ATTR(PORT_INDEX), ports_of(query));
	mnl_attr_put_u64(message, ATTR(CAP_FLAGS), attributes.device_cap_flags);
	mnl_attr_put_strz(message, ATTR(FW_VERSION), SHFI_FIRMWARE_VERSION);
	mnl_attr_put_u64(message, ATTR(NODE_GUID),
			 shfi_get_be((const uint8_t *)&device->guid,
				     sizeof(device->guid)));
	mnl_attr_put_u64(message, ATTR(SYS_IMAGE_GUID),
			 shfi_get_be((const uint8_t *)&device->system_guid,
				     sizeof(device->system_guid)));
	mnl_attr_put_u8(message, ATTR(DEV_NODE_TYPE), IBV_NODE_CA);
	mnl_attr_put_strz(message, ATTR(DEV_PROTOCOL),
			  device->ifindex ? "roce" : "ib");
	shfi_netlink_end(query, message);
	return 0;
}

static void describe_port(struct shfi_netlink_query *query,
			  struct nlmsghdr *message, uint32_t number)
{
	const struct shfi_fabric_device *device = &query->adapter->device;
	struct ib_uverbs_query_port_resp port = { SHFI_PORT_ATTRIBUTES(
		device, number) };

	if (device->ifindex) {
		mnl_attr_put_u32(message, ATTR(NDEV_INDEX), device->ifindex);
		mnl_attr_put_strz(message, ATTR(NDEV_NAME), device->netdev);
	} else {
		mnl_attr_put_u64(message, ATTR(CAP_FLAGS), port.port_cap_flags);
		mnl_attr_put_u64(
			message, ATTR(SUBNET_PREFIX),
			SHFI_GET(shfi_port_of(device, number)->gid_prefix));
		mnl_attr_put_u32(message, ATTR(LID), port.lid);
		mnl_attr_put_u32(message, ATTR(SM_LID), port.sm_lid);
		mnl_attr_put_u8(message, ATTR(LMC), port.lmc);
	}
	mnl_attr_put_u8(message, ATTR(PORT_STATE), port.state);
	mnl_attr_put_u8(message, ATTR(PORT_PHYS_STATE), port.phys_state);
}

static void describe_counters(struct shfi_netlink_query *query,
			      struct nlmsghdr *message, uint32_t number)
{
	bool has_values = RDMA_NL_GET_OP(query->request->nlmsg_type) ==
			  RDMA_NLDEV_CMD_STAT_GET;
	struct nlattr *table =
		mnl_attr_nest_start(message, ATTR(STAT_HWCOUNTERS));
	struct shfi_counters counters;

	shfi_port_counters(&query->adapter->device, number, &counters);
	for (int counter = 0; counter < SHFI_COUNTERS; counter++) {
		struct nlattr *entry = mnl_attr_nest_start(
			message, ATTR(STAT_HWCOUNTER_ENTRY));

		mnl_attr_put_strz(message, ATTR(STAT_HWCOUNTER_ENTRY_NAME),
				  shfi_counter_name(counter));
		if (has_values)
			mnl_attr_put_u64(message,
					 ATTR(STAT_HWCOUNTER_ENTRY_VALUE),
					 counters.value[counter]);
		else
			mnl_attr_put_u32(message, ATTR(STAT_HWCOUNTER_INDEX),
					 counter);
		mnl_attr_nest_end(message, entry);
	}
	mnl_attr_nest_end(message, table);
}

/* No counter is ever bound to QPs. */
static void describe_counter_mode(struct shfi_netlink_query *query,
				  struct nlmsghdr *message, uint32_t number)
{
	mnl_attr_put_u32(message, ATTR(STAT_MODE), RDMA_COUNTER_MODE_NONE);
}

/* For the port that the request names, or in a dump for all. */
static int describe_ports(struct shfi_netlink_query *query,
			  void (*describe)(struct shfi_netlink_query *query,
					   struct nlmsghdr *message,
					   uint32_t number))
{
	uint32_t first = 1, last = ports_of(query);

	if (!query->dumps) {
		if (!shfi_netlink_number(query, ATTR(PORT_INDEX), &first) ||
		    !first || first > last)
			return -EINVAL;
		last = first;
	}
	for (uint32_t number = first; number <= last; number++) {
		struct nlmsghdr *message = shfi_netlink_begin(query);

		mnl_attr_put_u32(message, ATTR(PORT_INDEX), number);
		describe(query, message, number);
		shfi_netlink_end(query, message);
	}
	return 0;
}

static int describe_links(struct shfi_netlink_query *query)
{
	return describe_ports(query, describe_port);
}

static int describe_statistics(struct shfi_netlink_query *query)
{
	if (!query->attributes[ATTR(STAT_RES)])
		return describe_ports(query, describe_counters);
	return query->dumps ? 0 : describe_ports(query, describe_counter_mode);
}

/* No page is pinned, so fork() needs no care. */
static int describe_system(struct shfi_netlink_query *query)
{
	struct nlmsghdr *message;

	query->dumps = false;
	message = shfi_netlink_begin(query);
	mnl_attr_put_u8(message, RDMA_NLDEV_SYS_ATTR_NETNS_MODE, true);
	mnl_attr_put_u8(message, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, true);
	shfi_netlink_end(query, message);
	return 0;
}

static int describe_node(struct shfi_netlink_query *query)
{
	const struct nlattr *type = query->attributes[ATTR(CHARDEV_TYPE)];
	const char *kind =
		type && !mnl_attr_validate(type, MNL_TYPE_NUL_STRING) ?
			mnl_attr_get_str(type) :
			"";
	struct nlmsghdr *message =
		put_header(query, query->request->nlmsg_type);
	char name[IBV_SYSFS_NAME_MAX];
	uint32_t index;

	if (!strcmp(kind, SHFI_CM_NODE_NAME)) {
		mnl_attr_put_strz(message, ATTR(CHARDEV_NAME), kind);
		mnl_attr_put_u64(message, ATTR(CHARDEV),
				 makedev(SHFI_CM_NODE_MAJOR,
					 SHFI_CM_NODE_MINOR));
		mnl_attr_put_u64(message, ATTR(CHARDEV_ABI),
				 RDMA_USER_CM_ABI_VERSION);
	} else if (!strcmp(kind, SHFI_NODE_STEM) &&
		   shfi_netlink_number(query, ATTR(DEV_INDEX), &index) &&
		   shfi_adapter_in_view(query->caller, index)) {
		snprintf(name, sizeof(name), SHFI_NODE_STEM "%u", index);
		mnl_attr_put_strz(message, ATTR(CHARDEV_NAME), name);
		mnl_attr_put_u64(message, ATTR(CHARDEV),
				 makedev(SHFI_NODE_MAJOR,
					 SHFI_NODE_MINOR + index));
		mnl_attr_put_u64(message, ATTR(CHARDEV_ABI), SHFI_ABI_VERSION);
		mnl_attr_put_u32(message, ATTR(UVERBS_DRIVER_ID),
				 SHFI_DRIVER_ID);
	} else {
		return *kind ? -ENOENT : -EINVAL;
	}
	shfi_netlink_end(query, message);
	return 0;
}

/* For the device that the request names, or in a dump that names none for all. */
static int for_devices(struct shfi_netlink_query *query,
		       int (*describe)(struct shfi_netlink_query *query))
{
	int err = 0;

	if (shfi_netlink_number(query, ATTR(DEV_INDEX), &query->index)) {
		query->adapter =
			shfi_adapter_in_view(query->caller, query->index);
		return query->adapter ? describe(query) : -EINVAL;
	}
	if (!query->dumps)
		return -EINVAL;
	for (; !err && (query->adapter = shfi_adapter_in_view(query->caller,
							      query->index));
	     query->index++)
		err = describe(query);
	return err;
}

static int keep_attribute(const struct nlattr *attribute, void *argument)
{
	struct shfi_netlink_query *query = argument;

	if (mnl_attr_get_type(attribute) < RDMA_NLDEV_ATTR_MAX)
		query->attributes[mnl_attr_get_type(attribute)] = attribute;
	return MNL_CB_OK;
}

static int dispatch(struct shfi_netlink_query *query)
{
	uint16_t type = query->request->nlmsg_type;

	if (RDMA_NL_GET_CLIENT(type) != RDMA_NL_NLDEV)
		return -EOPNOTSUPP;
	mnl_attr_parse(query->request, 0, keep_attribute, query);
	switch (RDMA_NL_GET_OP(type)) {
	case RDMA_NLDEV_CMD_GET:
		return for_devices(query, describe_device);
	case RDMA_NLDEV_CMD_PORT_GET:
		return for_devices(query, describe_links);
	case RDMA_NLDEV_CMD_SYS_GET:
		return describe_system(query);
	case RDMA_NLDEV_CMD_GET_CHARDEV:
		return describe_node(query);
	case RDMA_NLDEV_CMD_STAT_GET:
	case RDMA_NLDEV_CMD_STAT_GET_STATUS:
		return for_devices(query, describe_statistics);
	case RDMA_NLDEV_CMD_RES_GET:
		return for_devices(query, shfi_netlink_summary);
	case RDMA_NLDEV_CMD_RES_QP_GET ... RDMA_NLDEV_CMD_RES_PD_GET:
	case RDMA_NLDEV_CMD_RES_CTX_GET:
	case RDMA_NLDEV_CMD_RES_SRQ_GET:
		return for_devices(query, shfi_netlink_resources);
	default:
		return -EOPNOTSUPP;
	}
}

/* A dump ends with NLMSG_DONE. Anything else is acknowledged if it has failed, or has asked to be. */
static void conclude(struct shfi_netlink_query *query, int err)
{
	struct nlmsgerr acknowledgement = { err, *query->request };
	bool is_done = query->dumps && !err;
	struct nlmsghdr *message;
	size_t size = is_done ? sizeof(err) : sizeof(acknowledgement);

	if (!is_done && !err && !(query->request->nlmsg_flags & NLM_F_ACK))
		return;
	message = put_header(query, is_done ? NLMSG_DONE : NLMSG_ERROR);
	if (!is_done)
		message->nlmsg_flags = NLM_F_CAPPED;
	memcpy(mnl_nlmsg_put_extra_header(message, size), &acknowledgement,
	       size);
	shfi_netlink_end(query, message);
}

int shfi_answer_netlink(struct shfi_exchange *exchange)
{
	const typeof(exchange->request->netlink) *netlink =
		&exchange->request->netlink;
	struct shfi_netlink_query query = {
		.caller = exchange->caller,
		.request = (const void *)netlink->message,
		.netlink_port = netlink->port
	};
	int fd, err;

	if (netlink->size > sizeof(netlink->message) ||
	    query.request->nlmsg_len > netlink->size ||
	    query.request->nlmsg_len < sizeof(*query.request))
		return -EINVAL;
	fd = memfd_create("softhfi-netlink", MFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	query.answer = fdopen(fd, "w");
	if (!query.answer) {
		close(fd);
		return -ENOMEM;
	}
	query.dumps = (query.request->nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP;
	conclude(&query, dispatch(&query));
	err = fflush(query.answer) || ferror(query.answer) ?
		      -ENOMEM :
		      shfi_attach_copy(exchange, fd);
	fclose(query.answer);
	return err;
}
