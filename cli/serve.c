// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* "serve": a service that runs in the foreground, and stays when it has no users. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"

/* This is to give up if the directory is removed as fast as it can be made. */
#define ATTEMPTS 32

static volatile sig_atomic_t service_pid, is_ending;

static void pass_signal_on(int signo)
{
	is_ending = true;
	if (service_pid > 0)
		kill(service_pid, SIGTERM);
}

static __attribute__((noreturn)) void
give_up(const struct shfi_fabric_path *fabric, int problem)
{
	shfi_explain_fabric(fabric, problem);
	if (service_pid > 0 && !kill(service_pid, SIGTERM))
		waitpid(service_pid, NULL, 0);
	exit(EXIT_TROUBLE);
}

static __attribute__((noreturn)) void
become_service(const struct shfi_fabric_path *fabric, const char *program,
	       int listener, int directory)
{
	int copies[] = { fcntl(listener, F_DUPFD, SHFI_DIRECTORY_FD + 1),
			 fcntl(directory, F_DUPFD, SHFI_DIRECTORY_FD + 1) };

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	/* An interrupt from the terminal reaches it through its parent. */
	signal(SIGINT, SIG_IGN);
	dup2(copies[0], SHFI_LISTENER_FD);
	dup2(copies[1], SHFI_DIRECTORY_FD);
	execl(program, program, fabric->directory, fabric->service,
	      SHFI_STAY_OPTION, NULL);
	err(EXIT_TROUBLE, "%s", program);
}

/* Takes the place of any service that is running, whose members then come to the new one. */
static void start(const struct shfi_fabric_path *fabric, const char *program)
{
	int listener = -ENOENT;

	for (int i = 0; i < ATTEMPTS && listener == -ENOENT; i++) {
		int directory = shfi_open_fabric(fabric, true);

		if (directory < 0)
			give_up(fabric, directory);
		flock(directory, LOCK_EX);
		listener = shfi_listen(fabric, directory);
		if (listener >= 0 && !(service_pid = fork()))
			become_service(fabric, program, listener, directory);
		flock(directory, LOCK_UN);
		close(directory);
	}
	if (listener < 0 || service_pid < 0)
		give_up(fabric, listener < 0 ? listener : -ECHILD);
	close(listener);
}

/* Has the view's tree written, and says where that is. */
static void announce(struct shfi_fabric_path *fabric)
{
	int fd = shfi_connect(fabric, NULL);
	char view[SHFI_VIEW_NAME_SIZE], *directory;

	if (fd < 0 && !is_ending)
		give_up(fabric, fd == -ECONNREFUSED ? -ECHILD : fd);
	if (fd < 0)
		return;
	close(fd);
	shfi_name_view(&fabric->view, view);
	directory = realpath(fabric->directory, NULL);
	printf("%s/%s" SHFI_TREE_SUFFIX "/%s/sys\n",
	       directory ?: fabric->directory, fabric->service, view);
	fflush(stdout);
	free(directory);
}

int shfi_serve(const struct shfi_options *options)
{
	char *libraries = shfi_library_directory(),
	     *program = shfi_format("%s/" SHFI_SERVICE_NAME, libraries);
	struct sigaction action = { .sa_handler = pass_signal_on,
				    .sa_flags = SA_RESTART };
	struct shfi_fabric_path fabric;
	int status = 0;

	shfi_choose_by_options(&fabric, options);
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGINT, &action, NULL);
	do {
		start(&fabric, program);
		if (is_ending)
			kill(service_pid, SIGTERM);
		announce(&fabric);
		waitpid(service_pid, &status, 0);
		service_pid = 0;
	} while (!is_ending && WIFEXITED(status) &&
		 WEXITSTATUS(status) == SHFI_EXIT_CLEANED);
	free(program);
	free(libraries);
	if (is_ending || !status)
		return EXIT_SUCCESS;
	if (WIFSIGNALED(status))
		errx(EXIT_TROUBLE, "the service has ended: %s",
		     strsignal(WTERMSIG(status)));
	errx(EXIT_TROUBLE, WEXITSTATUS(status) == SHFI_EXIT_REPLACED ?
				   "another service has taken over the fabric" :
				   "the service has failed");
}
