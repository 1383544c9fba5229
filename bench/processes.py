# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Starts the two ends of a benchmark, each on a core of its own."""
import contextlib
import os
import pathlib
import subprocess
import time
from typing import Iterator, Sequence

TOP = pathlib.Path(__file__).resolve().parents[1]
PORT = "18530"
TIME_LIMIT = 300

Command = Sequence[object]


def on_cpu(nth: int) -> Command:
    return ["taskset", "-c", sorted(os.sched_getaffinity(0))[nth]]


def is_listening(where: Command) -> bool:
    return bool(run_alone([*where, "ss", "-Hltun", f"sport = :{PORT}"]))


@contextlib.contextmanager
def started(command: Command) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen([str(word) for word in command], text=True,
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


def run_alone(command: Command) -> str:
    with started(command) as process:
        return output_of(process)


def run_pair(server: Command, client: Command, cores: int = 2,
             where: Command = ()) -> str:
    """The server is to listen on PORT. Returns what the client printed."""
    deadline = time.monotonic() + TIME_LIMIT
    with started([*on_cpu(0), *server]) as listener:
        while not is_listening(where):
            if listener.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"no server:\n{output_of(listener)}")
            time.sleep(0.01)
        output = run_alone([*on_cpu(cores - 1), *client])
        output_of(listener)
    return output
