// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Each client runs this program. The first instance to lock the file stays to write it. The others
 * hand their clients over to that one, through a socket that is named after the file.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "capture.h"
#include <common/spawn.h>

#define CLIENT SHFI_FIRST_SPAWNED_FD
/* A writer may be just coming or going. */
#define ATTEMPTS 300
#define PAUSE_US 10000

static struct sockaddr_un address = { .sun_family = AF_UNIX };

static bool complain_of(const char *name)
{
	return shfi_complain("%s: %s", name, strerror(errno));
}

static bool open_file(const char *name, int *fd)
{
	struct stat status;

	*fd = open(name, O_RDWR | O_CREAT | O_NOCTTY | O_NONBLOCK, 0600);
	if (*fd < 0 || fstat(*fd, &status))
		return complain_of(name);
	if (!S_ISREG(status.st_mode))
		return shfi_complain("%s is not a regular file", name);
	if (status.st_uid != geteuid())
		return shfi_complain("%s belongs to another user", name);
	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1,
		 SHFI_CAPTURE_PROGRAM "/%ju/%ju", (uintmax_t)status.st_dev,
		 (uintmax_t)status.st_ino);
	return true;
}

static bool become_writer(int file, const char *name, bool replace)
{
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);

	if (listener < 0 ||
	    bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, SOMAXCONN) || (replace && ftruncate(file, 0)))
		return complain_of(name);
	if (!shfi_file_open(file, name))
		return false;
	/* Packets hold the programs' data, and the keys to their memory. */
	if (fchmod(file, 0600) || chdir("/"))
		return complain_of(name);
	shfi_serve_clients(CLIENT, listener);
	/*
	 * Close the listener before the file is unlocked, as the next writer needs the socket's
	 * name.
	 */
	close(listener);
	return true;
}

static bool join_writer(void)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	bool joined =
		fd >= 0 &&
		!connect(fd, (struct sockaddr *)&address, sizeof(address)) &&
		shfi_is_own_user(fd) && shfi_hand_over(fd, CLIENT);

	if (fd >= 0)
		close(fd);
	return joined;
}

static bool capture(const char *name, bool replace)
{
	int file;

	if (!open_file(name, &file))
		return false;
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		if (!flock(file, LOCK_EX | LOCK_NB))
			return become_writer(file, name, replace);
		if (errno != EWOULDBLOCK)
			return complain_of(name);
		if (join_writer())
			return true;
		usleep(PAUSE_US);
	}
	return shfi_complain(
		"%s is being written from another host or network namespace; give each its own file",
		name);
}

int main(int argc, char **argv)
{
	int status = EXIT_SUCCESS;

	if (argc != 3) {
		fputs("This is a part of softhfi. Use \"softhfi run --capture FILE\".\n",
		      stderr);
		return EXIT_FAILURE;
	}
	shfi_shed_inheritance(1);
	shfi_shed_scheduling();
	/* Do this first, or the file could take the number of a standard stream that is closed. */
	shfi_close_standard_streams();
	if (!capture(argv[2], !strcmp(argv[1], SHFI_CAPTURE_REPLACE))) {
		shfi_answer(CLIENT);
		status = EXIT_FAILURE;
	}
	/* Not exit(), whose flush could append part of a record that the disk had no room for. */
	_exit(status);
}
