# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Times management tools on a subnet that is running, in milliseconds."""
import contextlib
import glob
import pathlib
import tempfile
import time
from typing import Callable, ContextManager, Iterator

from processes import TIME_LIMIT, TOP, Command, output_of, run_alone, started

HOSTS = 1000
SOFTHFI = TOP / "build/bin/softhfi"

# Given a topology file, it gives what puts a program on that subnet.
Simulator = Callable[[pathlib.Path], ContextManager[Command]]


@contextlib.contextmanager
def serving(command: Command, is_ready: Callable[[], bool]) -> Iterator[None]:
    deadline = time.monotonic() + TIME_LIMIT
    with started(command) as server:
        while not is_ready():
            if server.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"no subnet:\n{output_of(server)}")
            time.sleep(0.01)
        yield
        server.terminate()
        server.wait(TIME_LIMIT)


@contextlib.contextmanager
def softhfi(file: pathlib.Path) -> Iterator[Command]:
    fabric = file.parent / "fabric"
    with serving([SOFTHFI, "serve", "--fabric", fabric, "--topology", file,
                  "--manager", "none"], lambda: any(fabric.glob("*/*/sys"))):
        yield [SOFTHFI, "run", "--fabric", fabric]


@contextlib.contextmanager
def ibsim(file: pathlib.Path) -> Iterator[Command]:
    [library] = glob.glob("/usr/lib/*/umad2sim/libumad2sim.so")
    sockets = pathlib.Path("/proc/net/unix")
    with serving(["sh", "-c", 'exec ibsim -s -n "$0" >/dev/null 2>&1', file],
                 lambda: "@sim:ctl" in sockets.read_text()):
        yield ["env", "SIM_HOST=h0", f"LD_PRELOAD={library}"]


def timed(command: Command, wanted: str, count: int) -> float:
    start = time.monotonic()
    output = run_alone(command)
    elapsed = time.monotonic() - start
    if output.count(wanted) != count:
        raise SystemExit(f"{command!r} has not done its work:\n{output}")
    return elapsed * 1e3


def manage(simulator: Simulator) -> dict[str, float]:
    """A first sweep of a new subnet, and then a discovery of that."""
    with tempfile.TemporaryDirectory() as directory:
        file = pathlib.Path(directory, "tree.net")
        file.write_text(run_alone([SOFTHFI, "topology", "--hosts", HOSTS,
                                   "--radix", 64]))
        with simulator(file) as prefix:
            prefix = ["env", "-C", directory, f"OSM_CACHE_DIR={directory}",
                      f"OSM_TMP_DIR={directory}", *prefix]
            return {
                "opensm -o": timed([*prefix, "opensm", "-o", "-f", "stdout"],
                                   "SUBNET UP", 1),
                "ibnetdiscover": timed([*prefix, "ibnetdiscover"], "\nCa\t",
                                       HOSTS)}
