// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The file through which "softhfi fault --kernel" reaches the kernel's QPs. */
#include "endpoint.h"

static struct dentry *directory;
/* Guards changes. */
static DEFINE_MUTEX(faults_mutex);
static atomic_t changes;

uint32_t shfi_faults_refresh(int cmd_fd)
{
	/* Acquire: pairs with write_faults(). */
	return atomic_read_acquire(&changes);
}

static bool is_sound(const struct shfi_fault_spec *spec)
{
	if (spec->counted_count > SHFI_MOST_COUNTED_FAULTS)
		return false;
	for (unsigned int i = 0; i < spec->counted_count; i++)
		if (!shfi_suits_kernel(&spec->counted[i]))
			return false;
	return true;
}

static ssize_t write_faults(struct file *file, const char __user *from,
			    size_t size, loff_t *position)
{
	struct shfi_kernel_faults *wanted;
	struct shfi_faults *faults;
	int err = 0;

	if (size != sizeof(*wanted))
		return -EPROTO;
	wanted = memdup_user(from, size);
	if (IS_ERR(wanted))
		return PTR_ERR(wanted);
	if (wanted->abi_version != SHFI_ABI_VERSION)
		err = -EPROTO;
	else if (!is_sound(&wanted->spec))
		err = -EINVAL;
	else if (!(faults = calloc(1, sizeof(*faults))))
		err = -ENOMEM;
	if (!err) {
		faults->spec = wanted->spec;
		strscpy(faults->text, wanted->text, sizeof(faults->text));
		mutex_lock(&faults_mutex);
		shfi_faults_install(faults);
		/* The module outlasts many tests, so new links must not pay for the faults of old ones. */
		shfi_queues_packets = faults->spec.queues_packets;
		/* Release: pairs with shfi_faults_refresh(), which each endpoint calls before it sends. */
		atomic_set_release(&changes, atomic_read(&changes) + 1);
		mutex_unlock(&faults_mutex);
	}
	kfree(wanted);
	return err ?: (ssize_t)size;
}

static ssize_t read_faults(struct file *file, char __user *to, size_t size,
			   loff_t *position)
{
	const char *text = shfi_faults->text;

	return simple_read_from_buffer(to, size, position, text, strlen(text));
}

static const struct file_operations faults_ops = {
	.owner = THIS_MODULE,
	.read = read_faults,
	.write = write_faults,
};

void shfi_faults_init(void)
{
	directory = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("faults", 0600, directory, NULL, &faults_ops);
}

void shfi_faults_exit(void)
{
	debugfs_remove(directory);
	/* The first of them is static. */
	for (struct shfi_faults *faults = shfi_faults, *former;
	     (former = faults->former); faults = former)
		free(faults);
}
