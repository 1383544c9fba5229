// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

static const char usage[] =
	"Usage: softhfi run [--fabric DIR] [--netdev IF | --devices N --ports N]\n"
	"                   [--capture FILE] [--fault SPEC] [--] COMMAND [ARGUMENT...]\n"
	"       softhfi env [the options of run]\n"
	"       softhfi serve [--fabric DIR] [--netdev IF | --devices N --ports N]\n"
	"       softhfi stat [--fabric DIR] [--json] [--watch]\n"
	"       softhfi port [--fabric DIR] [--json] [DEVICE[/PORT]] [--state up|down] [--lid N]\n"
	"                    [--lmc N] [--pkeys LIST] [--congestion on|off]\n"
	"       softhfi doctor [--fabric DIR]\n"
	"       softhfi --help | --version\n"
	"\n"
	"An RDMA adapter in software.\n"
	"\n"
	"  run     Run COMMAND and its children with the RDMA device softhfi0.\n"
	"  env     Print the same settings as shell commands.\n"
	"  serve   Run the fabric's service in the foreground, and print where its sysfs is.\n"
	"  stat    Show devices, processes, QPs and counters.\n"
	"  port    Show ports, or change one while it is in use.\n"
	"  doctor  Check the set-up, and say how to mend what is wrong.\n"
	"\n"
	"  --fabric DIR    Meet the programs that use DIR, instead of your other ones.\n"
	"  --netdev IF     Make softhfi0 a RoCE device on IF, which reaches other hosts.\n"
	"  --devices N     Show N InfiniBand devices, up to 8,\n"
	"  --ports N       each with N ports, up to 4.\n"
	"  --capture FILE  Write every packet to FILE, for Wireshark.\n"
	"  --fault SPEC    Inject faults: drop=P, duplicate=P, reorder=P, corrupt=P, delay=TIME,\n"
	"                  seed=N, fail=N:STATUS, qp-error=N, device-fatal=N, with commas between.\n"
	"  --json          Print JSON.\n"
	"  --watch         Print again every second.\n"
	"\n"
	"Examples:\n"
	"  softhfi run ibv_rc_pingpong &              # a server\n"
	"  softhfi run ibv_rc_pingpong localhost      # and its client\n"
	"  softhfi run --fabric ./mine make test      # on a fabric of its own\n"
	"  softhfi run --netdev eth0 rping -s         # for a client on another host\n"
	"  softhfi run --fault drop=1%,seed=7 ./app   # on a network that loses packets\n"
	"  softhfi port softhfi0/1 --state down       # pull the cable\n"
	"  eval \"$(softhfi env)\"                      # for the rest of this shell\n"
	"\n"
	"The manual pages are softhfi(1) and softhfi(7).\n";

enum {
	RUN = 1 << 0,
	ENV = 1 << 1,
	STAT = 1 << 2,
	DOCTOR = 1 << 3,
	PORT = 1 << 4,
	SERVE = 1 << 5,
};

static const struct subcommand {
	const char *name;
	int (*run)(const struct shfi_options *options);
	unsigned int bit;
} subcommands[] = {
	{ "run", shfi_run, RUN },	   { "env", shfi_env, ENV },
	{ "stat", shfi_stat, STAT },	   { "port", shfi_port, PORT },
	{ "doctor", shfi_doctor, DOCTOR }, { "serve", shfi_serve, SERVE },
};

#define FIELD(name) #name, offsetof(struct shfi_options, name)

static const struct known_option {
	const char *name;
	size_t offset;
	unsigned int subcommands;
	const char *argument; /* or NULL */
} known_options[] = {
	{ FIELD(fabric), ~0U, "a directory" },
	{ FIELD(netdev), RUN | ENV | SERVE, "the name of an interface" },
	{ FIELD(fault), RUN | ENV, "a list such as drop=0.01,seed=7" },
	{ FIELD(capture), RUN | ENV, "the name of a file" },
	{ FIELD(devices), RUN | ENV | SERVE, "a number" },
	{ FIELD(ports), RUN | ENV | SERVE, "a number" },
	{ FIELD(state), PORT, "up or down" },
	{ FIELD(lid), PORT, "a number" },
	{ FIELD(lmc), PORT, "a number" },
	{ FIELD(pkeys), PORT, "a list such as 0xffff,0x8001" },
	{ FIELD(congestion), PORT, "on or off" },
	{ FIELD(json), STAT | PORT, NULL },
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
	/* "+" stops at the command, whose options are its own. */
	const char *letters = subcommand->bit == PORT ? ":h" : "+:h";
	int option, count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(known_options); i++)
		if (known_options[i].subcommands & subcommand->bit)
			accepted[count++] =
				(struct option){ known_options[i].name,
						 !!known_options[i].argument,
						 NULL, FIRST_KNOWN + (int)i };
	accepted[count] = (struct option){ "help", no_argument, NULL, 'h' };

	while ((option = getopt_long(argc, argv, letters, accepted, NULL)) !=
	       -1) {
		const struct known_option *known;

		if (option == 'h')
			help();
		if (option == '?')
			refuse_option(subcommand, accepted,
				      optopt && optopt < FIRST_KNOWN ?
					      (char[]){ '-', (char)optopt, 0 } :
					      argv[optind - 1]);
		known = &known_options[(option == ':' ? optopt : option) -
				       FIRST_KNOWN];
		if (option == ':' || (known->argument && !*optarg))
			misuse("--%s needs %s", known->name, known->argument);
		*(const char **)((char *)options + known->offset) =
			known->argument ? optarg : "";
	}
	options->command = argv + optind;
	if (subcommand->bit == RUN && !*options->command)
		misuse("%s needs a command", subcommand->name);
	if (subcommand->bit == PORT && optind < argc)
		optind++;
	if (subcommand->bit != RUN && optind < argc)
		misuse("%s takes no argument '%s'", subcommand->name,
		       argv[optind]);
}

int main(int argc, char **argv)
{
	struct shfi_options options = {};

	if (argc < 2)
		misuse("say run, env, serve, stat, port or doctor");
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
