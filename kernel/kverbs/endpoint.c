// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "endpoint.h"

#include <providers/softhfi/roce/roce.h>
#include <providers/softhfi/shm/links.h>

/* By @cmd_fd. The mutex guards changes, and the counts of users. */
static DEFINE_XARRAY_ALLOC1(endpoints);
static DEFINE_MUTEX(endpoints_mutex);

int shfi_control(int fd, struct shfi_control request, struct shfi_buffer out)
{
	struct shfi_kendpoint *kep = xa_load(&endpoints, fd);
	struct shfi_attachment *attachment = out.data;
	struct shfi_kernel_files files;
	int err = shfi_kernel_control(kep->context, &request, out.data,
				      out.size, &files);

	if (err || !(files.memory || files.socket))
		return -err;
	attachment->memory_fd = shfi_file_install(files.memory);
	attachment->sock_fd = shfi_file_install(files.socket);
	if ((files.memory && attachment->memory_fd < 0) ||
	    (files.socket && attachment->sock_fd < 0))
		attachment->error = ENOMEM;
	return 0;
}

/* Memory may be waiting for the very I/O that the holder is to carry, so no allocation may start more. */
void shfi_kendpoint_lock(struct shfi_kendpoint *kep)
{
	mutex_lock(&kep->mutex);
	kep->allocation_flags = memalloc_noio_save();
}

void shfi_kendpoint_unlock(struct shfi_kendpoint *kep)
{
	shfi_kendpoint_deliver(kep);
	memalloc_noio_restore(kep->allocation_flags);
	mutex_unlock(&kep->mutex);
}

static void take_notice(struct shfi_fd_handler *handler)
{
	shfi_endpoint_take_notice(
		&container_of(handler, struct shfi_kendpoint, notice_handler)
			 ->endpoint);
}

/* Returns zero or a positive errno. */
static int open_channels(struct shfi_kendpoint *kep)
{
	struct shfi_endpoint *endpoint = &kep->endpoint;
	struct shfi_open_endpoint_resp resp;
	int err =
		shfi_control(endpoint->cmd_fd,
			     (struct shfi_control){ .op = SHFI_OPEN_ENDPOINT },
			     SHFI_BUFFER(resp));

	if (err)
		return err;
	endpoint->id = resp.endpoint;
	endpoint->notice_fd = resp.attachment.sock_fd;
	kep->memory_file = shfi_file_take(resp.attachment.memory_fd);
	if (resp.attachment.error)
		return resp.attachment.error;
	endpoint->subnet = (void *)(uintptr_t)resp.subnet_address;
	endpoint->memory = shfi_endpoint_memory_map(kep->memory_file);
	endpoint->sdma_rings = calloc(SHFI_OWN_LANES, SHFI_SDMA_RINGS_SIZE);
	endpoint->links = calloc(1, sizeof(*endpoint->links));
	if (!endpoint->memory || !endpoint->sdma_rings || !endpoint->links)
		return ENOMEM;
	endpoint->first_port = endpoint->memory->first_port;
	err = shfi_poll_set_add_fd(&endpoint->poll_set, endpoint->notice_fd,
				   &kep->notice_handler);
	return err || !endpoint->memory->network.device ?
		       err :
		       shfi_roce_open(endpoint);
}

static void close_endpoint(struct shfi_kendpoint *kep)
{
	struct shfi_endpoint *endpoint = &kep->endpoint;

	/* Sockets go on waking the thread until they are closed below. */
	kthread_stop(kep->thread);
	shfi_kendpoint_lock(kep);
	if (endpoint->id)
		shfi_endpoint_hang_up(endpoint);
	shfi_endpoint_free_channels(endpoint);
	shfi_close_socket(endpoint->notice_fd);
	shfi_kendpoint_unlock(kep);
	put_task_struct(kep->thread);

	free(endpoint->sdma_rings);
	shfi_endpoint_memory_unmap(endpoint->memory);
	if (kep->memory_file)
		fput(kep->memory_file);
	shfi_close_kernel_context(kep->context);
	xa_erase(&endpoints, endpoint->cmd_fd);
	mutex_destroy(&kep->mutex);
	free(kep);
}

static struct shfi_kendpoint *alloc_endpoint(struct ib_device *device)
{
	struct shfi_kendpoint *kep = calloc(1, sizeof(*kep));

	if (!kep)
		return NULL;
	kep->device = device;
	kep->notice_handler.handle = take_notice;
	mutex_init(&kep->mutex);
	spin_lock_init(&kep->lock);
	INIT_LIST_HEAD(&kep->eventful_qps);
	INIT_LIST_HEAD(&kep->rung_qps);
	INIT_LIST_HEAD(&kep->readable_files);
	kep->endpoint.notice_fd = -1;
	kep->endpoint.poll_set.deadline = SHFI_NEVER;
	TAILQ_INIT(&kep->endpoint.deferred);
	return kep;
}

static struct shfi_kendpoint *open_endpoint(struct ib_device *device)
{
	struct shfi_kendpoint *kep = alloc_endpoint(device);
	u32 id;
	int err =
		kep ? xa_alloc(&endpoints, &id, kep, xa_limit_31b, GFP_KERNEL) :
		      -ENOMEM;

	if (err)
		goto err_free;
	kep->endpoint.cmd_fd = (int)id;
	kep->context = shfi_open_kernel_context(device);
	err = PTR_ERR_OR_ZERO(kep->context);
	if (err)
		goto err_erase;
	kep->thread = kthread_create(shfi_kendpoint_run, kep, "kverbs/%s",
				     dev_name(&device->dev));
	err = PTR_ERR_OR_ZERO(kep->thread);
	if (err)
		goto err_context;
	get_task_struct(kep->thread);

	shfi_kendpoint_lock(kep);
	err = -open_channels(kep);
	kep->is_open = !err;
	shfi_kendpoint_unlock(kep);
	/* A new thread counts as hung until it has run. */
	wake_up_process(kep->thread);
	if (!err)
		return kep;
	close_endpoint(kep);
	return ERR_PTR(err);

err_context:
	shfi_close_kernel_context(kep->context);
err_erase:
	xa_erase(&endpoints, id);
err_free:
	free(kep);
	return ERR_PTR(err);
}

static struct shfi_kendpoint *find_endpoint(const struct ib_device *device)
{
	struct shfi_kendpoint *kep;
	unsigned long id;

	xa_for_each(&endpoints, id, kep)
		if (kep->device == device)
			break;
	return kep;
}

/* A consumer on another device may need the mutex in order to reconnect, so this starts no I/O either. */
struct shfi_kendpoint *shfi_kendpoint_get(struct ib_device *device)
{
	unsigned int allocation_flags = memalloc_noio_save();
	struct shfi_kendpoint *kep;

	mutex_lock(&endpoints_mutex);
	kep = find_endpoint(device) ?: open_endpoint(device);
	if (!IS_ERR(kep))
		kep->users++;
	mutex_unlock(&endpoints_mutex);
	memalloc_noio_restore(allocation_flags);
	return kep;
}

void shfi_kendpoint_put(struct shfi_kendpoint *kep)
{
	mutex_lock(&endpoints_mutex);
	if (!--kep->users)
		close_endpoint(kep);
	mutex_unlock(&endpoints_mutex);
}
