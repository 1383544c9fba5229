// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

static const char usage[] =
	"Usage: softhfi run [--fabric DIR] [--netdev IF] [--fault SPEC] [--] COMMAND...\n"
	"       softhfi env [--fabric DIR] [--netdev IF] [--fault SPEC]\n"
	"       softhfi stat [--fabric DIR] [--json]\n"
	"       softhfi doctor [--fabric DIR]\n"
	"       softhfi --help | --version\n"
	"\n"
	"An RDMA adapter in software.\n"
	"\n"
	"  run     Run COMMAND and its children with the RDMA device softhfi0.\n"
	"  env     Print the same settings as shell commands.\n"
	"  stat    Show devices, processes, QPs and counters.\n"
	"  doctor  Check the set-up, and say how to mend what is wrong.\n"
	"\n"
	"  --fabric DIR  Meet the programs that use DIR, instead of your other ones.\n"
	"  --netdev IF   Make softhfi0 a RoCE device on IF, which reaches other hosts.\n"
	"  --fault SPEC  Inject faults: drop=P, duplicate=P, reorder=P, corrupt=P, delay=TIME,\n"
	"                seed=N, fail=N:STATUS, qp-error=N, device-fatal=N, with commas between.\n"
	"  --json        Print JSON.\n"
	"\n"
	"Examples:\n"
	"  softhfi run ibv_rc_pingpong &           # a server\n"
	"  softhfi run ibv_rc_pingpong localhost   # and its client\n"
	"  softhfi run --fabric ./mine make test   # on a fabric of its own\n"
	"  softhfi run --netdev eth0 rping -s      # for a client on another host\n"
	"  softhfi run --fault drop=1%,seed=7 ./app  # on a network that loses packets\n"
	"  eval \"$(softhfi env)\"                   # for the rest of this shell\n"
	"\n"
	"The manual pages are softhfi(1) and softhfi(7).\n";

enum {
	RUN = 1 << 0,
	ENV = 1 << 1,
	STAT = 1 << 2,
	DOCTOR = 1 << 3,
};

static const struct subcommand {
	const char *name;
	int (*run)(const struct shfi_options *options);
	unsigned int bit;
} subcommands[] = {
	{ "run", shfi_run, RUN },
	{ "env", shfi_env, ENV },
	{ "stat", shfi_stat, STAT },
	{ "doctor", shfi_doctor, DOCTOR },
};

#define FIELD(name) #name, offsetof(struct shfi_options, name)

static const struct known_option {
	const char *name;
	size_t offset;
	unsigned int subcommands;
	const char *argument; /* or NULL */
} known_options[] = {
	{ FIELD(fabric), ~0U, "a directory" },
	{ FIELD(netdev), RUN | ENV, "the name of an interface" },
	{ FIELD(fault), RUN | ENV, "a list such as drop=0.01,seed=7" },
	{ FIELD(capture), RUN | ENV, "the name of a file" },
	{ FIELD(json), STAT, NULL },
	{ FIELD(watch), STAT, NULL },
};

/* What getopt_long() returns for the first of those. */
#define FIRST_KNOWN 256

#define misuse(format, ...) \
	errx(EXIT_TROUBLE, format "; see 'softhfi --help'", ##__VA_ARGS__)

static __attribute__((noreturn)) void help(void)
{
	fputs(usage, stdout);
	exit(EXIT_SUCCESS);
}

static __attribute__((noreturn)) void
refuse_option(const struct subcommand *subcommand,
	      const struct option *accepted, const char *word)
{
	char names[200] = "";

	for (int at = 0; accepted->name; accepted++)
		at += sprintf(names + at, " --%s", accepted->name);
	misuse("%s has no option '%s', only%s", subcommand->name, word, names);
}

static void parse(const struct subcommand *subcommand, int argc, char **argv,
		  struct shfi_options *options)
{
	struct option accepted[ARRAY_SIZE(known_options) + 2] = {};
	int option, word = optind, count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(known_options); i++)
		if (known_options[i].subcommands & subcommand->bit)
			accepted[count++] =
				(struct option){ known_options[i].name,
						 !!known_options[i].argument,
						 NULL, FIRST_KNOWN + (int)i };
	accepted[count] = (struct option){ "help", no_argument, NULL, 'h' };

	/* "+" stops at the command, whose options are its own. */
	while ((option = getopt_long(argc, argv, "+:h", accepted, NULL)) !=
	       -1) {
		const struct known_option *known;

		if (option == 'h')
			help();
		if (option == '?')
			refuse_option(subcommand, accepted, argv[word]);
		known = &known_options[(option == ':' ? optopt : option) -
				       FIRST_KNOWN];
		if (option == ':' || (known->argument && !*optarg))
			misuse("--%s needs %s", known->name, known->argument);
		*(const char **)((char *)options + known->offset) =
			known->argument ? optarg : "";
		word = optind;
	}
	options->command = argv + optind;
	if (subcommand->bit == RUN && !*options->command)
		misuse("%s needs a command", subcommand->name);
	if (subcommand->bit != RUN && *options->command)
		misuse("%s takes no argument '%s'", subcommand->name,
		       *options->command);
}

int main(int argc, char **argv)
{
	struct shfi_options options = {};

	if (argc < 2)
		misuse("say run, env, stat or doctor");
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") ||
	    !strcmp(argv[1], "help"))
		help();
	if (!strcmp(argv[1], "--version")) {
		puts("softhfi " SHFI_VERSION);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < sizeof(subcommands) / sizeof(*subcommands);
	     i++) {
		int status;

		if (strcmp(argv[1], subcommands[i].name) != 0)
			continue;
		parse(&subcommands[i], argc - 1, argv + 1, &options);
		status = subcommands[i].run(&options);
		if (fflush(stdout) || ferror(stdout))
			err(EXIT_TROUBLE, "standard output");
		return status;
	}
	misuse("there is no command '%s'", argv[1]);
}
