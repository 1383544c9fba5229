// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Runs the probe, and reports what became of it. */
#include <common/profile.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "doctor.h"
#include "probe.h"

/* Joins the probe's error output into one line, leaving out complaints about other providers. */
static void read_complaints(int fd, char *text, size_t size)
{
	FILE *stream = fdopen(fd, "r");
	char line[512];

	*text = '\0';
	if (!stream)
		err(EXIT_TROUBLE, NULL);
	while (fgets(line, sizeof(line), stream)) {
		size_t used = strlen(text);

		line[strcspn(line, "\n")] = '\0';
		if (strstr(line, "couldn't load driver") &&
		    !strstr(line, SHFI_PROVIDER_NAME))
			continue;
		snprintf(text + used, size - used, "%s%s", used ? " " : "",
			 line);
	}
	fclose(stream);
}

/* Returns an errno, or zero and how the probe ended. */
static int run_probe(char *const argv[], int *status, char *complaints,
		     size_t size)
{
	posix_spawn_file_actions_t actions;
	int ends[2], error;
	pid_t probe;

	if (pipe2(ends, O_CLOEXEC))
		return errno;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
	error = posix_spawn(&probe, *argv, &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	read_complaints(ends[0], complaints, size);
	return error ?: waitpid(probe, status, 0) < 0 ? errno : 0;
}

bool shfi_check_transfer(const char *directory, const char *device,
			 const char *provider_fix)
{
	static const char fix[] =
		"raise the limit (ulimit -a) or loosen the sandbox that this points to";
	char *path = shfi_format("%s/" SHFI_PROBE_NAME, directory);
	char complaints[1024];
	int status = 0, error;

	setenv("SOFTHFI_LOG", "info", 1);
	unsetenv(SHFI_FAULT_VARIABLE);
	unsetenv(SHFI_CAPTURE_VARIABLE);
	unsetenv(SHFI_LIKE_VARIABLE);
	error = run_probe((char *[]){ path, (char *)device, NULL }, &status,
			  complaints, sizeof(complaints));
	free(path);
	if (error)
		return shfi_fault("transfer", fix, SHFI_PROBE_NAME ": %s",
				  strerror(error));
	if (WIFEXITED(status) && WEXITSTATUS(status) == SHFI_PROBE_NO_DEVICE)
		return shfi_fault("provider", provider_fix, "%s", complaints);
	if (WIFSIGNALED(status))
		return shfi_fault("transfer", fix, "%s. %s",
				  WTERMSIG(status) == SIGALRM ?
					  "Timed out" :
					  strsignal(WTERMSIG(status)),
				  complaints);
	if (status)
		return shfi_fault("transfer", fix, "%s", complaints);
	shfi_fine("provider", "libibverbs lists %s", device);
	return shfi_fine("transfer",
			 "two processes wrote and read each other's memory");
}
