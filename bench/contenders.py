# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Runs one stock benchmark once, with its two ends on two cores."""
import contextlib
import os
import pathlib
import re
import subprocess
import tempfile
import time
from typing import Iterator, Mapping, Sequence

TOP = pathlib.Path(__file__).resolve().parents[1]
EMBEDDED = [str(TOP / "build/bin/softhfi"), "run"]
PORT = 18530
TIME_LIMIT = 300


def is_listening() -> bool:
    return bool(subprocess.check_output(["ss", "-Hltn", f"sport = :{PORT}"]))


@contextlib.contextmanager
def started(command: Sequence[str], nth_cpu: int,
            variables: Mapping[str, str]) -> Iterator["subprocess.Popen[str]"]:
    cpu = sorted(os.sched_getaffinity(0))[nth_cpu]
    with subprocess.Popen(["taskset", "-c", str(cpu), *command], text=True,
                          env={**os.environ, **variables},
                          stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(process: "subprocess.Popen[str]") -> str:
    output = process.communicate(timeout=TIME_LIMIT)[0]
    if process.returncode:
        raise SystemExit(f"{process.args!r} failed:\n{output}")
    return output


def run_pair(command: Sequence[str], **variables: str) -> str:
    """Returns what the client printed."""
    command = [*command, "-p", str(PORT)]
    deadline = time.monotonic() + TIME_LIMIT
    with started(command, 0, variables) as server:
        while not is_listening():
            if server.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"no server:\n{output_of(server)}")
            time.sleep(0.01)
        with started([*command, "127.0.0.1"], 1, variables) as client:
            output = output_of(client)
        output_of(server)
    return output


def perftest(prefix: Sequence[str], device: str, program: str, size: int,
             count: int, *flags: str) -> list[float]:
    """The columns of the result line."""
    output = run_pair([*prefix, program, "-d", device, "-F", "-s", str(size),
                       "-n", str(count), *flags])
    [line] = re.findall(rf"^ {size} +{count} .*", output, re.M)
    return [float(column) for column in line.split()]


def verbs_latency(prefix: Sequence[str], device: str, count: int) -> float:
    """The mean, one way, in microseconds."""
    return perftest(prefix, device, "ib_send_lat", 8, count)[5]


def verbs_rate(size: int, count: int) -> float:
    """In millions of messages a second."""
    return perftest(EMBEDDED, "softhfi0", "ib_send_bw", size, count, "-N")[4]


def run_alone(command: Sequence[str]) -> str:
    with subprocess.Popen(command, text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as process:
        try:
            return output_of(process)
        finally:
            process.kill()


def mpi_latency(prefix: Sequence[str], transport: str) -> float:
    """NetPIPE's figure for 8 bytes, one way, in microseconds."""
    with tempfile.NamedTemporaryFile("r") as results:
        run_alone([str(TOP / "tests/in-own-network"), *prefix,
                   "mpirun.openmpi", "--allow-run-as-root",
                   "-np", "2", "--use-hwthread-cpus", *transport.split(),
                   "NPopenmpi", "-l", "8", "-u", "8", "-p", "0",
                   "-n", "20000", "-o", results.name])
        # The time is printed with too few digits, so use the megabits.
        return 8 * 8 / float(results.read().split()[1]) / 1.048576


def connection_rate() -> float:
    """Thousands of rounds of connecting and disconnecting a second."""
    output = run_alone([*EMBEDDED, str(TOP / "build/connections"), "2000"])
    return float(output.split()[0]) / 1e3


def ucx(test: str, size: int, count: int) -> float:
    """Millions of messages a second, over the whole run."""
    output = run_pair(["ucx_perftest", "-t", test, "-s", str(size),
                       "-n", str(count), "-w", str(count // 10), "-f", "-v"],
                      UCX_TLS="sm,self")
    [line] = re.findall(rf"^{count},.*", output, re.M)
    return float(line.split(",")[-1]) / 1e6
