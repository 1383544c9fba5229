// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Open device nodes. Each is a socket pair, so dup(), fork(), poll() and close() need no help, and
 * the driver's end hangs up with the application's last descriptor.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "objects.h"
#include <common/clock.h>

/* How long a command is repeated for, while a peer is absent or has no room for a link. */
#define PATIENCE (10 * SHFI_SECOND)
#define PAUSE_US 1000

#define MOST_NODES (1 << 20)

atomic_bool shfi_has_opened_node, shfi_has_opened_umad;
struct shfi_table shfi_nodes = { .min_size = 16,
				 .max_size = 2 * MOST_NODES,
				 .limit = MOST_NODES };

/* A forked child has the nodes, but no thread and no membership until it uses one. */
static bool is_resumed;

struct shfi_node *shfi_find_node(const struct shfi_socket_name *name)
{
	struct shfi_node *node = shfi_table_get(&shfi_nodes, name->number);

	return node && !memcmp(&node->name, name, sizeof(*name)) ? node : NULL;
}

static ino_t inode_of(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && S_ISSOCK(status.st_mode) ? status.st_ino :
								 0;
}

/* One node stands for all, as no program closes a range that has only some of our descriptors. */
void shfi_abandon_if_closed(void)
{
	struct shfi_node *node = NULL;
	uint32_t number;

	shfi_table_for_each(&shfi_nodes, number, node)
		break;
	if (!node || inode_of(node->end.fd) == node->end_inode)
		return;
	shfi_abandon_thread();
	shfi_abandon_membership();
	shfi_abandon_objects();
	shfi_abandon_quotas();
	shfi_abandon_cm();
	shfi_abandon_umad();
	shfi_table_destroy(&shfi_nodes);
	is_resumed = false;
}

int shfi_resume(void)
{
	int err = is_resumed || !shfi_nodes.count ? 0 : shfi_start_thread();

	if (err || is_resumed || !shfi_nodes.count)
		return err;
	is_resumed = true;
	shfi_join();
	return 0;
}

static void end_if_unused(void)
{
	if (shfi_nodes.count)
		return;
	shfi_leave();
	shfi_stop_thread();
	is_resumed = false;
}

static void free_node(struct shfi_node *node)
{
	shfi_table_remove(&shfi_nodes, node->name.number);
	shfi_unwatch(&node->end);
	close(node->end.fd);
	free(node);
}

static void end_node(struct shfi_node *node)
{
	if (node->context)
		shfi_close_context(node->context);
	if (node->channel)
		shfi_cm_close_channel(node->channel);
	if (node->umad)
		shfi_umad_close(node->umad);
	free_node(node);
}

static void close_node(struct shfi_watched *end)
{
	end_node(container_of(end, struct shfi_node, end));
	end_if_unused();
}

/* Returns the application's end. */
static int add_node(int role)
{
	struct shfi_node *node = calloc(1, sizeof(*node));
	int ends[2], err;

	if (!node)
		return -ENOMEM;
	/* A stream, as then every thread that waits for an rdma_cm event is woken. */
	err = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ?
		      -errno :
		      0;
	if (!err &&
	    (err = shfi_table_add(&shfi_nodes, node, &node->name.number))) {
		close(ends[0]);
		close(ends[1]);
	}
	if (err) {
		free(node);
		return err;
	}
	node->name.role = role;
	node->end_inode = inode_of(ends[1]);
	/* So that a read does not block. */
	if (role < SHFI_CM_NODE)
		shutdown(ends[1], SHUT_WR);
	node->end = (struct shfi_watched){ ends[1], close_node };
	err = shfi_name_socket(ends[0], &node->name) ?:
						       shfi_watch(&node->end, 0);
	if (!err && role == SHFI_CM_NODE &&
	    !(node->channel = shfi_cm_open_channel(ends[1])))
		err = -ENOMEM;
	if (!err && shfi_role_is_umad(role))
		err = shfi_umad_open(node);
	if (!err)
		return ends[0];
	free_node(node);
	close(ends[0]);
	return err;
}

int shfi_open_node(int role)
{
	int cancel_state, fd;

	if (shfi_is_reentered())
		return -EIO;
	/* An issm node that has just been closed must not stand in the way. */
	if (role >= SHFI_FIRST_ISSM_NODE)
		shfi_end_closed_nodes();
	cancel_state = shfi_lock_driver();
	shfi_abandon_if_closed();
	/* The first to look for devices may have been a child of vfork(). */
	if (!shfi_nodes.count)
		shfi_driver.pid = getpid();
	fd = shfi_start_thread() ?: shfi_join();
	if (!fd)
		fd = role < SHFI_CM_NODE &&
				     role >= shfi_driver.fabric.view.devices ?
			     -ENOENT :
			     add_node(role);
	if (fd >= 0 && shfi_role_is_umad(role))
		shfi_has_opened_umad = true;
	is_resumed |= fd >= 0;
	end_if_unused();
	shfi_has_opened_node = true;
	shfi_unlock_driver(cancel_state);
	return fd;
}

static int do_request(const struct shfi_socket_name *name,
		      struct shfi_exchange *exchange)
{
	int cancel_state = shfi_lock_driver(), err = shfi_resume();

	exchange->node = shfi_find_node(name);
	/* The descriptor has come from another program, whose context is in that program's memory. */
	if (!err)
		err = exchange->node ? shfi_do_request(exchange) : -EOPNOTSUPP;
	shfi_unlock_driver(cancel_state);
	return err;
}

int shfi_node_ioctl(const struct shfi_socket_name *name,
		    struct ib_uverbs_ioctl_hdr *header)
{
	struct shfi_exchange exchange;
	uint64_t deadline = 0;
	int err;

	if (name->role >= SHFI_CM_NODE)
		return -ENOTTY;
	if (shfi_is_reentered())
		return -EIO;
	/* This error makes libibverbs fall back to sysfs. */
	if (!shfi_read_ioctl(header, &exchange.request))
		return -EPROTONOSUPPORT;
	memset(&exchange.reply, 0, sizeof(exchange.reply));
	err = shfi_touch_region(&exchange.request) ?:
						     do_request(name, &exchange);
	while (err == SHFI_TRY_AGAIN) {
		deadline = deadline ?: shfi_now() + PATIENCE;
		if (shfi_now() > deadline) {
			shfi_complain(
				"cannot make a link: the peer has been stopped for 10 s, or this user has more descriptors in flight than the service's \"ulimit -n\"");
			return -ETIMEDOUT;
		}
		SHFI_UNCANCELLED(usleep(PAUSE_US));
		err = do_request(name, &exchange);
	}
	if (!err)
		shfi_answer_ioctl(header, &exchange.reply);
	return err;
}

int shfi_node_write(int fd, const struct shfi_socket_name *name,
		    const void *data, size_t size)
{
	if (shfi_is_reentered())
		return -EIO;
	if (shfi_role_is_umad(name->role))
		return shfi_umad_write(name, data, size);
	return name->role == SHFI_CM_NODE ?
		       shfi_cm_write(fd, name, data, size) :
		       -EOPNOTSUPP;
}

void shfi_end_closed_nodes(void)
{
	int cancel_state;

	if (shfi_is_reentered())
		return;
	cancel_state = shfi_lock_driver();
	shfi_abandon_if_closed();
	shfi_work();
	shfi_unlock_driver(cancel_state);
}

void shfi_end_with_context(int cmd_fd, int channel_fd)
{
	struct shfi_socket_name name;
	struct shfi_node *node;
	int cancel_state;

	if (shfi_is_reentered() || !shfi_read_socket_name(cmd_fd, &name))
		return;
	cancel_state = shfi_lock_driver();
	node = shfi_find_node(&name);
	if (node && node->context)
		shfi_keep_channel(node->context, channel_fd);
	shfi_unlock_driver(cancel_state);
}

int shfi_read_settled_queue(int (*read)(void *argument), void *argument)
{
	int cancel_state, result;

	if (shfi_is_reentered())
		return read ? read(argument) : 0;
	cancel_state = shfi_lock_driver();
	shfi_resume();
	result = read ? read(argument) : 0;
	shfi_unlock_driver(cancel_state);
	return result;
}

void shfi_nodes_after_fork(void)
{
	struct shfi_node *node;
	uint32_t number;

	shfi_umad_after_fork();
	shfi_abandon_if_closed();
	/* These come first, so that nothing below acts on what is still the parent's. */
	shfi_forget_thread();
	shfi_leave();
	is_resumed = false;
	shfi_objects_after_fork();
	shfi_table_for_each(&shfi_nodes, number, node)
		if (node->channel || node->umad)
			end_node(node);
	shfi_cm_after_fork();
}
