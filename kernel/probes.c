// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Not part of the module. Kbuild compiles this once for each PROBE_X, and
 * defines SHFI_HAVE_X for compat.h if that succeeds. A version number would not
 * do: distributions bring new RDMA cores into old kernels.
 */
#include <linux/shmem_fs.h>
#include <net/sock.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

static __maybe_unused void probe(struct ib_device_ops *ops)
{
#ifdef PROBE_CREATE_CQ_ATTRS
	ops->create_cq(NULL, NULL, (struct uverbs_attr_bundle *)NULL);
#endif
#ifdef PROBE_REG_MR_DMAH
	ops->reg_user_mr(NULL, 0, 0, 0, 0, NULL, NULL);
#endif
#ifdef PROBE_RESIZE_USER_CQ
	ops->resize_user_cq = NULL;
#endif
#ifdef PROBE_UMEM_GET_VA
	ib_umem_get_va(NULL, 0, 0, 0);
#endif
#ifdef PROBE_CORE_PORT_EVENTS
	ops->report_port_event = NULL;
#endif
#ifdef PROBE_VM_FLAGS_MOD
	vm_flags_mod(NULL, 0, 0);
#endif
#ifdef PROBE_EXEC_STATE
	current->exec_state = NULL;
#endif
#ifdef PROBE_SK_DROPS_READ
	sk_drops_read(NULL);
#endif
#ifdef PROBE_VFS_MMAP
	vfs_mmap(NULL, NULL);
#endif
#ifdef PROBE_SHMEM_VMA_FLAGS
	shmem_file_setup("", 0, mk_vma_flags(VMA_NORESERVE_BIT));
#endif
}
