# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Measures softhfi beside its peers, as ratios within each round."""
import argparse
import dataclasses
import os
import statistics
import subprocess
import sys
from typing import Callable

from contenders import (EMBEDDED, TOP, connection_rate, mpi_latency, ucx,
                        verbs_latency, verbs_rate)

MIB = 1 << 20
MPI_ON_VERBS = ("--mca pml cm --mca mtl ofi --mca btl self "
                "--mca mtl_ofi_provider_include verbs;ofi_rxm")
MPI_ON_TCP = "--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo"


@dataclasses.dataclass
class Row:
    title: str
    unit: str
    ours: Callable[[], float]
    theirs: Callable[[], float]
    at_most: float | None = None
    at_least: float | None = None

    def misses(self, ratio: float) -> bool:
        return ((self.at_most is not None and ratio > self.at_most) or
                (self.at_least is not None and ratio < self.at_least))

    def target(self) -> str:
        if self.at_most is not None:
            return f"<= {self.at_most}"
        return "" if self.at_least is None else f">= {self.at_least}"


def bandwidth_row(title: str, size: int, count: int,
                  at_least: float | None = None) -> Row:
    return Row(title, "GB/s",
               lambda: verbs_rate(size, count) * size / 1e3,
               lambda: ucx("tag_bw", size, count) * size / 1e3,
               at_least=at_least)


NATIVE = [
    Row("8 B send latency / UCX tag_lat", "us",
        lambda: verbs_latency(EMBEDDED, "softhfi0", 500000),
        lambda: 1 / ucx("tag_lat", 8, 500000), at_most=1.5),
    Row("8 B send rate / UCX tag_bw", "M/s",
        lambda: verbs_rate(8, 3000000), lambda: ucx("tag_bw", 8, 3000000)),
    bandwidth_row("64 KiB send bandwidth / UCX tag_bw", MIB // 16, 50000),
    bandwidth_row("1 MiB send bandwidth / UCX tag_bw", MIB, 4000, 0.8),
    Row("8 B MPI latency / MPI over TCP", "us",
        lambda: mpi_latency(EMBEDDED, MPI_ON_VERBS),
        lambda: mpi_latency([], MPI_ON_TCP), at_most=0.2),
    Row("Connections / 1,000 a second", "k/s", connection_rate, lambda: 1,
        at_least=1),
]

GUEST = [
    Row("8 B send latency / rxe, in the guest", "us",
        lambda: verbs_latency([], "softhfi0", 20000),
        lambda: verbs_latency([], "rxe0", 2000), at_most=0.05),
]

RXE_SET_UP = """modprobe -a veth crc32_generic rdma_rxe
ip link add bench0 type veth peer name bench1
ip link set bench1 up
ip address add 192.0.2.1/24 dev bench0
ip link set bench0 up
rdma link add rxe0 type rxe netdev bench0"""


def measure(row: Row, rounds: int) -> bool:
    """Prints the row, and returns whether it meets its target."""
    ours, theirs = [], []
    for turn in range(rounds):
        # Neither always goes first.
        if turn % 2:
            theirs.append(row.theirs())
        ours.append(row.ours())
        if not turn % 2:
            theirs.append(row.theirs())
    ratios = [a / b for a, b in zip(ours, theirs)]
    ratio = statistics.median(ratios)
    print(f"{row.title:38}{statistics.median(ours):8.2f}"
          f"{statistics.median(theirs):8.2f} {row.unit:5}{ratio:7.3f}"
          f"{min(ratios):7.3f} -{max(ratios):6.3f}  {row.target()}"
          f"{'  MISSED' if row.misses(ratio) else ''}", flush=True)
    return not row.misses(ratio)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", choices=["native", "guest"])
    parser.add_argument("--inside-guest", action="store_true",
                        help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("two cores are needed")

    if options.inside_guest:
        subprocess.run(["sh", "-ec", RXE_SET_UP], check=True)
        return not all([measure(row, options.rounds) for row in GUEST])

    print(f"{'':38} softhfi    peer        ratio  spread         target",
          flush=True)
    met = [measure(row, options.rounds)
           for row in NATIVE if options.only != "guest"]
    if options.only != "native":
        met.append(not subprocess.call(
            [TOP / "scripts/guest", "--fast", sys.executable, "-B", __file__,
             "--inside-guest", f"--rounds={options.rounds}"]))
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
