# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Runs one benchmark once. Latencies are means, one way, in microseconds."""
import dataclasses
import re
import tempfile
import time

from processes import PORT, TOP, Command, run_alone, run_pair

PROGRAMS = TOP / "build/bench/programs"
EMBEDDED: Command = [TOP / "build/bin/softhfi", "run"]
# As between containers, neither end can name the other's process.
FORBIDDEN: Command = [*EMBEDDED, "unshare", "--pid", "--kill-child"]
HOST = "127.0.0.1"


def perftest_columns(output: str, size: int, count: int) -> list[float]:
    [line] = re.findall(rf"^ {size} +{count} .*", output, re.M)
    return [float(column) for column in line.split()]


@dataclasses.dataclass
class Device:
    """Measured by stock perftest."""
    name: str
    prefix: Command = ()

    def perftest(self, program: str, size: int, count: int, *flags: str,
                 cores: int = 2, client_prefix: Command = ()) -> list[float]:
        command = [*self.prefix, program, "-d", self.name, "-F", "-p", PORT,
                   "-s", size, "-n", count, *flags]
        output = run_pair(command, [*client_prefix, *command, HOST], cores)
        return perftest_columns(output, size, count)

    def latency(self, operation: str, size: int, count: int, *flags: str,
                cores: int = 2) -> float:
        """For a READ or an atomic, there and back."""
        return self.perftest(f"ib_{operation}_lat", size, count, *flags,
                             cores=cores)[5]

    def rate(self, operation: str, size: int, count: int) -> float:
        """In millions of messages a second."""
        return self.perftest(f"ib_{operation}_bw", size, count, "-N")[4]

    def system_calls(self, operation: str, count: int) -> int:
        """Of the thread that posts and polls, set-up included."""
        with tempfile.NamedTemporaryFile("r") as log:
            self.perftest(f"ib_{operation}_lat", 8, count,
                          client_prefix=["strace", "-o", log.name])
            return len(log.readlines())


def ucx(test: str, size: int, count: int, *flags: str) -> float:
    """Millions of messages a second, over the whole run."""
    command = ["env", "UCX_TLS=sm,self", "ucx_perftest", "-t", test,
               "-s", size, "-n", count, "-w", count // 10, "-f", "-v",
               "-p", PORT, *flags]
    output = run_pair(command, [*command, HOST])
    [line] = re.findall(rf"^ *{count},.*", output, re.M)
    return float(line.split(",")[-1]) / 1e6


def ucx_latency(size: int, count: int, *flags: str) -> float:
    return 1 / ucx("tag_lat", size, count, *flags)


def traffic(prefix: Command, words: str) -> float:
    """For each message. bench/traffic.c explains the words."""
    command = [*prefix, PROGRAMS / "traffic", *words.split(), f"port={PORT}"]
    return float(run_pair(command, [*command, f"to={HOST}"]))


def libfabric(prefix: Command, provider: str, size: int, count: int) -> float:
    command = [*prefix, "fi_pingpong", "-p", provider, "-e", "rdm",
               "-S", size, "-I", count]
    output = run_pair([*command, "-B", PORT], [*command, "-P", PORT, HOST])
    # The time is printed with too few digits, so use the megabytes.
    return size / float(output.split()[-3])


def mpi(prefix: Command, transport: str, size: int, count: int) -> float:
    with tempfile.NamedTemporaryFile("r") as results:
        run_alone([*prefix, "mpirun.openmpi", "--allow-run-as-root",
                   "-np", 2, "--use-hwthread-cpus", *transport.split(),
                   "NPopenmpi", "-l", size, "-u", size, "-p", 0, "-n", count,
                   "-o", results.name])
        # As above, with megabits.
        return 8 * size / float(results.read().split()[1]) / 1.048576


def tcp_on_one_core() -> float:
    qperf = ["qperf", "-lp", PORT]
    output = run_pair(qperf, [*qperf, HOST, "-t", 1, "-m", 8, "-uu",
                              "tcp_lat", "quit"], cores=1)
    return float(re.findall(r"latency += +(\S+) ns", output)[0]) / 1e3


def connection_rate() -> float:
    """Thousands of rounds of connecting and disconnecting a second."""
    output = run_alone([*EMBEDDED, PROGRAMS / "connections", 2000])
    return float(output.split()[0]) / 1e3


def set_up(prefix: Command, kind: str) -> float:
    """To make and destroy one object, or with no softhfi one TCP socket."""
    return float(run_alone([*prefix, PROGRAMS / "set_up", kind]))


def build_time(prefix: Command) -> float:
    """In seconds, for make and the compiler to compile the programs here."""
    names = [f"{source.stem}.o" for source in (TOP / "bench").glob("*.c")]
    with tempfile.TemporaryDirectory() as directory:
        start = time.monotonic()
        run_alone([*prefix, "make", "-C", directory, f"VPATH={TOP}/bench",
                   "CFLAGS=-O2 -D_GNU_SOURCE", *names])
        return time.monotonic() - start


def crowd(qps: int, peers: int) -> list[float]:
    """The latency alone and in company, and the KiB for each in it."""
    output = run_alone([*EMBEDDED, PROGRAMS / "crowd", qps, peers])
    return [float(word) for word in output.split()]


def instructions(batch: int) -> float:
    """For each 8-byte send: both posts and both completions, no caller."""
    count = 64000
    with tempfile.NamedTemporaryFile("r") as profile:
        run_alone([*EMBEDDED, "valgrind", "--tool=callgrind",
                   f"--callgrind-out-file={profile.name}",
                   *(f"--toggle-collect=shfi_{verb}"
                     for verb in ("post_send", "post_recv", "poll_cq")),
                   PROGRAMS / "short_sends", batch, count])
        [total] = re.findall(r"^totals: (\d+)", profile.read(), re.M)
    return int(total) / count


def floor(measure: str) -> float:
    return float(run_alone([PROGRAMS / "floor", measure]))


def placement() -> str:
    """Virtual cores move. A line takes three times as long between caches."""
    return "near" if floor("line") < 0.15 else "far"
