// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* "fault": shows and changes the faults of running processes, through their fault pages, or of the kernel. */
#include <common/fault_page.h>
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

#define PAGE_LINK "/memfd:" SHFI_FAULT_PAGE_NAME " "
#define MOST_ANCESTORS 4096

struct process {
	pid_t pid;
	int fd;
	struct shfi_fault_page *page;
};

static pid_t need_pid(const char *option, const char *text)
{
	uint64_t pid;

	if (!shfi_read_whole(text, &pid) || !pid || pid > INT_MAX)
		errx(EXIT_TROUBLE, "%s is '%s', but takes the id of a process",
		     option, text);
	return (pid_t)pid;
}

/* Finding processes */

static int open_page(pid_t pid)
{
	char path[64], target[64];
	struct dirent *entry;
	int fd = -1;
	DIR *files;

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	files = opendir(path);
	while (files && fd < 0 && (entry = readdir(files)))
		if (readlinkat(dirfd(files), entry->d_name, target,
			       sizeof(target)) > (ssize_t)strlen(PAGE_LINK) &&
		    !strncmp(target, PAGE_LINK, strlen(PAGE_LINK)))
			fd = openat(dirfd(files), entry->d_name,
				    O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (files)
		closedir(files);
	return fd;
}

/* Returns false if the process has no page that we may open. */
static bool reach(struct process *process, pid_t pid)
{
	int fd = open_page(pid), seals = fd < 0 ? -1 : fcntl(fd, F_GET_SEALS);
	uint32_t version = 0;
	struct stat status;

	*process = (struct process){ pid, fd, MAP_FAILED };
	/* With the seal, no access to the page can raise SIGBUS. */
	if (seals >= 0 && (seals & F_SEAL_SHRINK) && !fstat(fd, &status) &&
	    pread(fd, &version, sizeof(version), 0) > 0 &&
	    version == SHFI_ABI_VERSION &&
	    status.st_size == sizeof(*process->page))
		process->page = mmap(NULL, sizeof(*process->page),
				     PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	else if (version)
		warnx("process %d has another version of softhfi, so it is left alone",
		      pid);
	if (process->page == MAP_FAILED && fd >= 0)
		close(fd);
	return process->page != MAP_FAILED;
}

static struct process need_process(pid_t pid)
{
	struct process process;

	if (!reach(&process, pid))
		errx(EXIT_TROUBLE,
		     "process %d has no softhfi device open, or may not be inspected by you; see \"softhfi stat\"",
		     pid);
	return process;
}

static void leave(struct process *process)
{
	munmap(process->page, sizeof(*process->page));
	close(process->fd);
}

static bool descends_from(pid_t pid, pid_t ancestor)
{
	for (int steps = 0; pid && pid != ancestor && steps < MOST_ANCESTORS;
	     steps++) {
		char path[64], line[512];
		const char *name_end;

		snprintf(path, sizeof(path), "/proc/%d/stat", pid);
		shfi_read_line(path, line, sizeof(line));
		/* The state and the parent follow the name. */
		name_end = strrchr(line, ')');
		pid = name_end && strlen(name_end) > 4 ?
			      (pid_t)strtol(name_end + 4, NULL, 10) :
			      0;
	}
	return pid == ancestor;
}

static char *fabric_of(const struct process *process)
{
	return shfi_format("%.*s", (int)sizeof(process->page->fabric),
			   process->page->fabric);
}

/* With no fabric chosen, that means the user's own processes on the default one, or on the module. */
static bool is_on_fabric(const struct process *process, const char *chosen)
{
	char *own = fabric_of(process),
	     *path = shfi_format("/proc/%d/root/%s", process->pid, own);
	struct stat ours, theirs;
	bool is_on = chosen && *chosen ? *own && !stat(chosen, &ours) &&
						 !stat(path, &theirs) &&
						 ours.st_dev == theirs.st_dev &&
						 ours.st_ino == theirs.st_ino :
					 !*own && !stat(path, &theirs) &&
						 !fstat(process->fd, &theirs) &&
						 theirs.st_uid == geteuid();

	free(path);
	free(own);
	return is_on;
}

/* Changing them */

static bool is_empty(const struct shfi_block_set *set)
{
	for (size_t i = 0; i < ARRAY_SIZE(set->words); i++)
		if (set->words[i])
			return false;
	return true;
}

static void print_faults(const struct process *process)
{
	char path[64], name[64],
		*text = shfi_format("%.*s", SHFI_FAULT_TEXT_SIZE,
				    process->page->text);

	snprintf(path, sizeof(path), "/proc/%d/comm", process->pid);
	shfi_read_line(path, name, sizeof(name));
	printf("process %d (", process->pid);
	shfi_print_name(name);
	fputs("): ", stdout);
	shfi_print_name(*text ? text : "none");
	puts(is_empty(&process->page->cut) ? "" : "; cut off from a peer");
	free(text);
}

static void set_text(const struct process *process, const char *text)
{
	snprintf(process->page->text, sizeof(process->page->text), "%s", text);
	for (size_t i = 0; !strcasecmp(text, "none") &&
			   i < ARRAY_SIZE(process->page->cut.words);
	     i++)
		process->page->cut.words[i] = 0;
	process->page->text_changes++;
	process->page->changes++;
}

/* A process that is asked how full its queues are first takes the change. One with no QP does so at its next call. */
static void wake(json_t *fabrics)
{
	const char *fabric;
	json_t *unused;

	json_object_foreach(fabrics, fabric, unused)
		json_decref(shfi_survey(*fabric ? fabric : NULL));
	json_decref(fabrics);
}

static void finish(struct process *process, json_t *fabrics)
{
	char *fabric = fabric_of(process);

	json_object_set_new_nocheck(fabrics, fabric, json_null());
	print_faults(process);
	leave(process);
	free(fabric);
}

static void change_way(const char *option, const char *pair, bool cuts,
		       json_t *fabrics)
{
	char *second = strdupa(pair), *first = strsep(&second, ",");
	struct process ends[2];

	if (!second)
		errx(EXIT_TROUBLE,
		     "%s is '%s', but takes two process ids with a comma between",
		     option, pair);
	ends[0] = need_process(need_pid(option, shfi_trim(first)));
	ends[1] = need_process(need_pid(option, shfi_trim(second)));
	for (int side = 0; side < 2 && cuts; side++)
		if (is_empty(&ends[side].page->own))
			errx(EXIT_TROUBLE,
			     "process %d has made no QP yet, so there is no way to cut",
			     ends[side].pid);
	for (int side = 0; side < 2; side++) {
		struct shfi_fault_page *page = ends[side].page;

		for (size_t i = 0; i < ARRAY_SIZE(page->cut.words); i++) {
			uint64_t blocks = ends[!side].page->own.words[i];

			if (cuts)
				page->cut.words[i] |= blocks;
			else
				page->cut.words[i] &= ~blocks;
		}
		page->changes++;
	}
	finish(&ends[0], fabrics);
	finish(&ends[1], fabrics);
}

/* With no @text, it only shows them. Returns how many it found. */
static unsigned int change_all(const struct shfi_options *options,
			       const char *text, json_t *fabrics)
{
	pid_t job = options->job ? need_pid("--job", options->job) : 0;
	unsigned int count = 0;
	glob_t found = {};

	glob("/proc/[0-9]*", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		pid_t pid =
			(pid_t)strtol(basename(found.gl_pathv[i]), NULL, 10);
		struct process process;

		if ((job && !descends_from(pid, job)) || !reach(&process, pid))
			continue;
		if (!job &&
		    !is_on_fabric(&process, shfi_chosen_fabric(options))) {
			leave(&process);
			continue;
		}
		if (text)
			set_text(&process, text);
		finish(&process, fabrics);
		count++;
	}
	globfree(&found);
	return count;
}

static void check_suits_kernel(const struct shfi_fault_spec *spec)
{
	bool suits = !spec->chances[SHFI_DROP_CM];

	for (unsigned int i = 0; i < spec->counted_count; i++)
		suits &= shfi_suits_kernel(&spec->counted[i]);
	if (!suits)
		errx(EXIT_TROUBLE,
		     "the kernel takes no cm-drop or device-fatal, and fail-call only for reg_mr, create_srq, create_qp and modify_qp");
}

/* With no @text, it only shows them. */
static void change_kernel(const char *text, const struct shfi_fault_spec *spec)
{
	struct shfi_kernel_faults faults = { SHFI_ABI_VERSION, *spec, "" };
	int fd;

	check_suits_kernel(spec);
	fd = open(SHFI_KERNEL_FAULTS_PATH, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		err(EXIT_TROUBLE,
		    "--kernel needs root, debugfs and the module softhfi_kverbs: " SHFI_KERNEL_FAULTS_PATH);
	snprintf(faults.text, sizeof(faults.text), "%s", text ?: "");
	if ((text ? write(fd, &faults, sizeof(faults)) :
		    read(fd, faults.text, sizeof(faults.text) - 1)) < 0)
		errx(EXIT_TROUBLE, "softhfi_kverbs: %s",
		     errno == EPROTO ? "it is of another version of softhfi" :
				       strerror(errno));
	close(fd);
	fputs("kernel: ", stdout);
	shfi_print_name(*faults.text ? faults.text : "none");
	putchar('\n');
}

int shfi_change_faults(const struct shfi_options *options)
{
	char complaint[SHFI_COMPLAINT_SIZE];
	const char *text = options->fault;
	struct shfi_fault_spec spec = {};
	json_t *fabrics = json_object();

	if (text && !shfi_parse_faults(text, &spec, complaint))
		errx(EXIT_TROUBLE, "%s", complaint);
	if (!!options->pid + !!options->job + !!options->kernel +
			    !!options->cut + !!options->mend >
		    1 ||
	    (text && (options->cut || options->mend)))
		errx(EXIT_TROUBLE,
		     "give one of --pid, --job, --kernel, --cut and --mend at a time, and no faults with the last two");
	if (options->cut || options->mend) {
		change_way(options->cut ? "--cut" : "--mend",
			   options->cut ?: options->mend, options->cut,
			   fabrics);
	} else if (options->kernel) {
		change_kernel(text, &spec);
	} else if (options->pid) {
		struct process process =
			need_process(need_pid("--pid", options->pid));

		if (text)
			set_text(&process, text);
		finish(&process, fabrics);
	} else if (!change_all(options, text, fabrics)) {
		errx(EXIT_TROUBLE,
		     "no process of that %s has a softhfi device open; see \"softhfi stat\"",
		     options->job ? "job" : "fabric");
	}
	wake(fabrics);
	return EXIT_SUCCESS;
}
