// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Finds and opens the devices of both back ends. */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../fabric/attributes.h"
#include "cli.h"
#include <common/command.h>

#define VERBS_CLASS "/sys/class/infiniband_verbs"

struct visitor {
	shfi_device_action_t *action;
	void *argument;
	bool of_any_node;
};

/* The provider's commands end here, so this program needs no preload. */
int __wrap_ioctl(int fd, unsigned long number, void *argument);
int __wrap_ioctl(int fd, unsigned long number, void *argument)
{
	struct shfi_service_request request;
	struct shfi_request command;
	struct shfi_answer answer;

	if (!shfi_is_connection(fd))
		return (int)syscall(SYS_ioctl, fd, number, argument);
	shfi_read_ioctl(argument, &command);
	shfi_begin_request(&request, SHFI_DO_CONTROL);
	request.control = command.driver_in.control;
	errno = -shfi_exchange(fd, &request, &answer, NULL);
	if (errno)
		return -1;
	shfi_answer_ioctl(argument,
			  &(struct shfi_reply){ .driver_out.control =
							answer.control });
	return 0;
}

/* Takes over @fd. */
static void visit(const struct visitor *visitor, int fd, const char *name)
{
	int problem = shfi_is_connection(fd) ? 0 : shfi_get_context(fd);

	if (problem)
		errx(EXIT_TROUBLE, "%s: %s", name, strerror(problem));
	visitor->action(fd, name, visitor->argument);
	close(fd);
}

static void visit_node(const struct visitor *visitor, const char *node)
{
	char path[PATH_MAX], target[PATH_MAX], line[IBV_SYSFS_NAME_MAX];
	int fd;

	/* Under the preload these are the embedded devices, which are visited through their service. */
	snprintf(path, sizeof(path), VERBS_CLASS "/%s", node);
	if (!realpath(path, target) || strstr(target, "/" SHFI_PARENT_STEM))
		return;
	snprintf(path, sizeof(path), VERBS_CLASS "/%s/device/modalias", node);
	shfi_read_line(path, line, sizeof(line));
	if (strcmp(line, "platform:softhfi") != 0)
		return;
	snprintf(path, sizeof(path), VERBS_CLASS "/%s/ibdev", node);
	shfi_read_line(path, line, sizeof(line));
	snprintf(path, sizeof(path), "/dev/infiniband/%s", node);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		err(EXIT_TROUBLE, "%s", path);
	visit(visitor, fd, line);
}

static void visit_module(const struct visitor *visitor)
{
	struct dirent **nodes = NULL;
	int count = scandir(VERBS_CLASS, &nodes, NULL, versionsort);

	for (int i = 0; i < count; i++) {
		visit_node(visitor, nodes[i]->d_name);
		free(nodes[i]);
	}
	free(nodes);
}

/* Returns false if there is no such device. */
static bool visit_service(const struct visitor *visitor,
			  struct shfi_fabric_path *fabric)
{
	int fd = shfi_connect(fabric, NULL);
	char name[IBV_SYSFS_NAME_MAX];

	snprintf(name, sizeof(name), SHFI_DEVICE_STEM "%u",
		 fabric->view.device);
	if (fd >= 0) {
		visit(visitor, fd, name);
	} else if (fd != -ENOENT && fd != -ECONNREFUSED && fd != -ENODEV &&
		   fd != -ENODATA) {
		shfi_explain_fabric(fabric, fd);
		exit(EXIT_TROUBLE);
	}
	return fd >= 0;
}

/* The RoCE devices are those of this network namespace. */
static void visit_embedded(const struct visitor *visitor, const char *chosen)
{
	struct shfi_fabric_path fabric;
	DIR *interfaces;
	char *tree;

	shfi_choose_fabric(&fabric, chosen);
	shfi_choose_subnet(
		&fabric, NULL,
		visitor->of_any_node ? NULL : getenv(SHFI_NODE_VARIABLE), NULL);
	fabric.choice.of_any_node = visitor->of_any_node;
	while (visit_service(visitor, &fabric))
		fabric.choice.device++;
	fabric.choice.device = 0;
	shfi_choose_netdev(&fabric, "lo");
	tree = shfi_format("%s/%s" SHFI_TREE_SUFFIX, fabric.directory,
			   fabric.service);
	interfaces = opendir(tree);
	free(tree);
	if (!interfaces)
		return;
	for (struct dirent *entry; (entry = readdir(interfaces));) {
		shfi_choose_netdev(&fabric, entry->d_name);
		visit_service(visitor, &fabric);
	}
	closedir(interfaces);
}

void shfi_for_each_device(const char *fabric, bool of_any_node,
			  shfi_device_action_t *action, void *argument)
{
	struct visitor visitor = { action, argument, of_any_node };

	if (!fabric)
		visit_module(&visitor);
	visit_embedded(&visitor, fabric ?: getenv(SHFI_FABRIC_VARIABLE));
}
