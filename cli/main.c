// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <common/text.h>

#include "cli.h"

static const char usage[] =
	"Usage: softhfi run [--fabric DIR] [--netdev IF | --devices N --ports N]\n"
	"                   [--topology FILE] [--node NAME] [--manager built-in|none]\n"
	"                   [--check[=KINDS]] [--suppress FILE] [--halt] [--report FILE]\n"
	"                   [--worst-case[=SEED]] [--like ADAPTER] [--fault SPEC]\n"
	"                   [--capture FILE] [--module] [--] COMMAND [ARGUMENT...]\n"
	"       softhfi env [the options of run]\n"
	"       softhfi serve [--fabric DIR] [--netdev IF | --devices N --ports N]\n"
	"                     [--topology FILE] [--node NAME] [--manager built-in|none]\n"
	"       softhfi topology [--graphviz] (--hosts N [--radix N] | FILE)\n"
	"       softhfi stat [--fabric DIR] [--json] [--watch]\n"
	"       softhfi port [--fabric DIR] [--json] [DEVICE[/PORT] | NODE[/PORT]]\n"
	"                    [--state up|down] [--lid N] [--lmc N] [--pkeys LIST]\n"
	"                    [--congestion on|off] [--cable in|out] [--width 1x] [--speed QDR]\n"
	"                    [--mtu BYTES] [--symbol-errors N]\n"
	"       softhfi fault [--fabric DIR | --job PID | --pid PID | --kernel] [SPEC]\n"
	"       softhfi fault --cut PID,PID | --mend PID,PID\n"
	"       softhfi doctor [--fabric DIR]\n"
	"       softhfi --help | --version\n"
	"\n"
	"An RDMA adapter in software.\n"
	"\n"
	"  run       Run COMMAND and its children with the RDMA device softhfi0.\n"
	"  env       Print the same settings as shell commands.\n"
	"  serve     Run the fabric's service in the foreground, and print where its sysfs is.\n"
	"  topology  Print a fat tree as a topology file, or check or draw a file.\n"
	"  stat      Show devices, processes, QPs and counters.\n"
	"  port      Show ports, a switch's too, or change one while it is in use.\n"
	"  fault     Show the faults of running processes, or replace them; \"none\" ends them.\n"
	"  doctor    Check the set-up, and say how to mend what is wrong.\n"
	"\n"
	"  --fabric DIR     Meet the programs that use DIR, instead of your other ones.\n"
	"  --netdev IF      Make softhfi0 a RoCE device on IF, which reaches other hosts.\n"
	"  --devices N      Show N InfiniBand devices, up to 8,\n"
	"  --ports N        each with N ports, up to 4.\n"
	"  --topology FILE  Make the subnet that FILE describes, in ibnetdiscover's format,\n"
	"  --node NAME      and show the adapters of this host.\n"
	"  --manager none   Leave the ports in Init, for a subnet manager such as opensm.\n"
	"  --module         Use the kernel module's devices, with the options below.\n"
	"  --check          Report misuse of verbs, and exit with 66 after an error. KINDS is a\n"
	"                   list such as fence,in-flight or no-arming.\n"
	"  --suppress FILE  Leave out the reports that match a line KIND:FUNCTION of FILE.\n"
	"  --halt           End a process at its first error.\n"
	"  --report FILE    Add the reports to FILE, as JSON lines.\n"
	"  --worst-case     Be as unkind as the specification allows. A SEED repeats a run.\n"
	"  --like ADAPTER   Keep to the limits of connectx, e810, broadcom, hfi1 or portable.\n"
	"  --fault SPEC     Inject faults: drop=P, duplicate=P, reorder=P, corrupt=P, cm-drop=P,\n"
	"                   delay=TIME, seed=N, fail=N:STATUS, qp-error=N, device-fatal=N and\n"
	"                   fail-call=N:CALL, with commas between. They add up.\n"
	"  --capture FILE   Write every packet to FILE, for Wireshark.\n"
	"  --job PID        Only that process and its descendants; --pid, only that process.\n"
	"  --kernel         The kernel's own QPs instead, with the module softhfi_kverbs.\n"
	"  --cut PID,PID    Lose every packet between two processes, until --mend.\n"
	"  --json           Print JSON.\n"
	"  --watch          Print again every second.\n"
	"\n"
	"Examples:\n"
	"  softhfi run ibv_rc_pingpong &              # a server\n"
	"  softhfi run ibv_rc_pingpong localhost      # and its client\n"
	"  softhfi run --fabric ./mine make test      # on a fabric of its own\n"
	"  softhfi run --netdev eth0 rping -s         # for a client on another host\n"
	"  softhfi run --fault drop=1%,seed=7 ./app   # on a network that loses packets\n"
	"  softhfi run --check --worst-case ./app     # find its bugs\n"
	"  softhfi port softhfi0/1 --state down       # take the link down\n"
	"  softhfi topology --hosts 64 >tree.net      # a cluster\n"
	"  softhfi run --topology tree.net iblinkinfo # and its links\n"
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
	FAULT = 1 << 6,
	TOPOLOGY = 1 << 7,
};

static const struct subcommand {
	const char *name;
	int (*run)(const struct shfi_options *options);
	unsigned int bit;
} subcommands[] = {
	{ "run", shfi_run, RUN },
	{ "env", shfi_env, ENV },
	{ "stat", shfi_stat, STAT },
	{ "port", shfi_port, PORT },
	{ "doctor", shfi_doctor, DOCTOR },
	{ "serve", shfi_serve, SERVE },
	{ "fault", shfi_change_faults, FAULT },
	{ "topology", shfi_topology, TOPOLOGY },
};

/* For an argument that follows an equals sign, if there is one. */
#define OPTIONAL ""
#define FIELD(name) #name, offsetof(struct shfi_options, name)

static const struct known_option {
	const char *name;
	size_t offset;
	unsigned int subcommands;
	const char *argument; /* or NULL */
	/* If it may be repeated, what its arguments are joined with. */
	const char *separator;
} known_options[] = {
	{ FIELD(fabric), ~TOPOLOGY, "a directory", NULL },
	{ FIELD(netdev), RUN | ENV | SERVE, "the name of an interface", NULL },
	{ FIELD(fault), RUN | ENV | FAULT, "a list such as drop=0.01,seed=7",
	  "," },
	{ FIELD(capture), RUN | ENV, "the name of a file", NULL },
	{ FIELD(devices), RUN | ENV | SERVE, "a number", NULL },
	{ FIELD(ports), RUN | ENV | SERVE, "a number", NULL },
	{ FIELD(topology), RUN | ENV | SERVE, "the name of a file", NULL },
	{ FIELD(node), RUN | ENV | SERVE, "the name of a host", NULL },
	{ FIELD(manager), RUN | ENV | SERVE, "built-in or none", NULL },
	{ FIELD(hosts), TOPOLOGY, "a number", NULL },
	{ FIELD(radix), TOPOLOGY, "a number", NULL },
	{ FIELD(graphviz), TOPOLOGY, NULL, NULL },
	{ FIELD(module), RUN | ENV, NULL, NULL },
	{ FIELD(check), RUN | ENV, OPTIONAL, "," },
	{ FIELD(suppress), RUN | ENV, "the name of a file", ":" },
	{ FIELD(halt), RUN | ENV, NULL, NULL },
	{ FIELD(report), RUN | ENV, "the name of a file", NULL },
	{ "worst-case", offsetof(struct shfi_options, worst_case), RUN | ENV,
	  OPTIONAL, "," },
	{ FIELD(like), RUN | ENV, "the name of an adapter, such as connectx",
	  NULL },
	{ FIELD(pid), FAULT, "the id of a process", NULL },
	{ FIELD(job), FAULT, "the id of a process", NULL },
	{ FIELD(kernel), FAULT, NULL, NULL },
	{ FIELD(cut), FAULT, "two process ids, with a comma between", NULL },
	{ FIELD(mend), FAULT, "two process ids, with a comma between", NULL },
	{ FIELD(state), PORT, "up or down", NULL },
	{ FIELD(lid), PORT, "a number", NULL },
	{ FIELD(lmc), PORT, "a number", NULL },
	{ FIELD(pkeys), PORT, "a list such as 0xffff,0x8001", NULL },
	{ FIELD(congestion), PORT, "on or off", NULL },
	{ FIELD(cable), PORT, "in or out", NULL },
	{ FIELD(width), PORT, "a width such as 1x", NULL },
	{ FIELD(speed), PORT, "a speed such as QDR", NULL },
	{ FIELD(mtu), PORT, "a number of bytes", NULL },
	{ "symbol-errors", offsetof(struct shfi_options, symbol_errors), PORT,
	  "a number", NULL },
	{ FIELD(json), STAT | PORT, NULL, NULL },
	{ FIELD(watch), STAT, NULL, NULL },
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
	char names[300] = "";

	for (int at = 0; accepted->name; accepted++)
		at += sprintf(names + at, " --%s", accepted->name);
	misuse("%s has no option '%s', only%s", subcommand->name, word, names);
}

static int argument_kind(const struct known_option *known)
{
	return !known->argument ? no_argument :
	       *known->argument ? required_argument :
				  optional_argument;
}

/* What is joined lasts as long as the process. */
static void store(const char **field, const char *separator, const char *value)
{
	*field = *field && separator ?
			 shfi_format("%s%s%s", *field, separator, value) :
			 value;
}

static void parse(const struct subcommand *subcommand, int argc, char **argv,
		  struct shfi_options *options)
{
	struct option accepted[ARRAY_SIZE(known_options) + 2] = {};
	/* "+" stops at the command, whose options are its own. */
	const char *letters =
		subcommand->bit & (PORT | FAULT | TOPOLOGY) ? ":h" : "+:h";
	int option, count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(known_options); i++)
		if (known_options[i].subcommands & subcommand->bit)
			accepted[count++] = (struct option){
				known_options[i].name,
				argument_kind(&known_options[i]), NULL,
				FIRST_KNOWN + (int)i
			};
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
		if (option == ':' ||
		    (argument_kind(known) == required_argument && !*optarg))
			misuse("--%s needs %s", known->name, known->argument);
		store((const char **)((char *)options + known->offset),
		      known->separator, optarg ?: "");
	}
	while (subcommand->bit == FAULT && optind < argc)
		store(&options->fault, ",", argv[optind++]);
	options->command = argv + optind;
	if (subcommand->bit == RUN && !*options->command)
		misuse("%s needs a command", subcommand->name);
	if (subcommand->bit == RUN && options->worst_case &&
	    !*options->worst_case &&
	    shfi_read_whole(*options->command, &(uint64_t){ 0 }))
		misuse("a seed follows an equals sign, as in --worst-case=%s",
		       *options->command);
	if ((subcommand->bit & (PORT | TOPOLOGY)) && optind < argc)
		optind++;
	if (subcommand->bit != RUN && optind < argc)
		misuse("%s takes no argument '%s'", subcommand->name,
		       argv[optind]);
}

int main(int argc, char **argv)
{
	static struct shfi_options options;

	if (argc < 2)
		misuse("say run, env, serve, topology, stat, port, fault or doctor");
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
