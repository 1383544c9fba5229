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

static const struct subcommand {
	const char *name;
	int (*run)(const struct shfi_options *options);
	bool takes_command, shapes_device, takes_json;
} subcommands[] = {
	{ "run", shfi_run, .takes_command = true, .shapes_device = true },
	{ "env", shfi_env, .shapes_device = true },
	{ "stat", shfi_stat, .takes_json = true },
	{ "doctor", shfi_doctor, .takes_command = false },
};

#define misuse(format, ...) \
	errx(EXIT_TROUBLE, format "; see 'softhfi --help'", ##__VA_ARGS__)

static __attribute__((noreturn)) void help(void)
{
	fputs(usage, stdout);
	exit(EXIT_SUCCESS);
}

static void parse(const struct subcommand *subcommand, int argc, char **argv,
		  struct shfi_options *options)
{
	static const struct option known[] = {
		{ "fabric", required_argument, NULL, 'f' },
		{ "netdev", required_argument, NULL, 'n' },
		{ "fault", required_argument, NULL, 'F' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{},
	};
	int option, word = optind;

	/* "+" stops at the command, whose options are its own. */
	while ((option = getopt_long(argc, argv, "+:h", known, NULL)) != -1) {
		if (option == 'h')
			help();
		else if ((option == ':' && optopt == 'n') ||
			 (option == 'n' && !*optarg))
			misuse("--netdev needs the name of an interface");
		else if (option == ':' && optopt == 'F')
			misuse("--fault needs a list such as drop=0.01,seed=7");
		else if (option == ':' || (option == 'f' && !*optarg))
			misuse("--fabric needs a directory");
		else if (option == 'f')
			options->fabric = optarg;
		else if (option == 'n' && subcommand->shapes_device)
			options->netdev = optarg;
		else if (option == 'F' && subcommand->shapes_device)
			options->fault = optarg;
		else if (option == 'j' && subcommand->takes_json)
			options->json = true;
		else
			misuse("%s has no option '%s'", subcommand->name,
			       argv[word]);
		word = optind;
	}
	options->command = argv + optind;
	if (subcommand->takes_command && !*options->command)
		misuse("%s needs a command", subcommand->name);
	if (!subcommand->takes_command && *options->command)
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
