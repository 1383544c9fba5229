// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Waits for a peer's remote copy to end, once the permission for that copy is withdrawn. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "peer.h"
#include <common/system.h>

/* Most remote copies end within this many spins, so /proc is read only after them. */
#define QUIET_ATTEMPTS 1024

/* Returns an errno. */
static int read_thread_file(pid_t pid, uint32_t thread, const char *name,
			    char *text, size_t size)
{
	char path[64];
	ssize_t length;
	int fd, err;

	snprintf(path, sizeof(path), "/proc/%d/task/%u/%s", pid, thread, name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno;
	length = read(fd, text, size - 1);
	err = length < 0 ? errno : 0;
	text[MAX(length, 0)] = '\0';
	close(fd);
	return err;
}

/*
 * Whether the thread is stopped, frozen or dead. A thread stops or is frozen only on its way out of
 * a system call, so it cannot then be in the middle of a remote copy.
 */
static bool is_at_rest(pid_t pid, uint32_t thread)
{
	char text[128];
	int err = read_thread_file(pid, thread, "stat", text, sizeof(text));
	const char *name_end = err ? NULL : strrchr(text, ')');

	if (err == ENOENT || err == ESRCH)
		return true;
	if (!name_end || !name_end[1] || !name_end[2])
		return false;
	if (strchr("TtZX", name_end[2]))
		return true;
	return !read_thread_file(pid, thread, "wchan", text, sizeof(text)) &&
	       (!strcmp(text, "do_freezer_trap") ||
		!strcmp(text, "__refrigerator"));
}

/*
 * Whether the thread has died. Its id alone cannot tell, as the id may live on after exec(). Nor
 * can the liveness page alone, as its mutex can be marked while another thread is still in a call.
 */
static bool is_gone(const struct shfi_peer *peer, uint32_t thread)
{
	int err;

	if (shfi_is_alive(peer->liveness))
		return false;
	if (syscall(SYS_tgkill, peer->pid, (pid_t)thread, 0) && errno == ESRCH)
		return true;
	err = shfi_peer_find_identity(peer, peer->liveness->identity);
	return err == EFAULT || err == EPERM;
}

void shfi_peer_await_copy(struct shfi_peer *peer,
			  struct shfi_remote_copy *remote_copy, uint32_t basis)
{
	uint32_t thread = shfi_remote_copy_thread(remote_copy, basis);
	bool at_rest = false;

	if (!thread)
		return;
	shfi_remote_copy_cut_short(remote_copy);
	for (unsigned int attempt = 0;
	     !at_rest && shfi_remote_copy_thread(remote_copy, basis) == thread;
	     attempt++) {
		shfi_back_off(attempt);
		if (attempt >= QUIET_ATTEMPTS)
			SHFI_UNCANCELLED(at_rest =
						 is_gone(peer, thread) ||
						 is_at_rest(peer->pid, thread));
	}
}
