# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Times every kind of traffic once, beside a peer's messages of that size."""
import functools
import re
from typing import Any, Callable, Iterator

from contenders import (EMBEDDED, FORBIDDEN, placement, set_up, traffic, ucx,
                        ucx_latency)
from hosts import Hosts, two_hosts
from processes import Command

SMALL, ODD, LARGE = 8, 3001, 1 << 20
OPCODES = {"rc": "send send_imm write write_imm read fetch_add cmp_swap",
           "xrc": "send write read fetch_add",
           "uc": "send write write_imm", "ud": "send send_imm"}
FETCHING = {"read", "fetch_add", "cmp_swap"}
# Each is tried on an RC QP's SENDs, WRITEs and READs.
VARIANTS = ["wr", "ex", "srq", "sges=4", "inline", "list=16", "qps=256",
            "threads=2", "touch", "blocking", "in_poll"]

Result = dict[str, Any]
# The microseconds for a peer's message: of a size, one at a time, asleep.
Peer = Callable[[int, bool, bool], float]


def is_possible(words: set[str], size: int) -> bool:
    return not (
        (size != SMALL and words & {"fetch_add", "cmp_swap", "inline"}) or
        (size == LARGE and words & {"ud", "qps=256", "list=16"}) or
        ("srq" in words and "send" not in words) or
        ("inline" in words and "read" in words) or
        ("echo" in words and words & (FETCHING | {"list=16"})) or
        ("single" in words and not words & (FETCHING | {"write"})) or
        # Nothing says when an unreliable WRITE has landed.
        {"uc", "write", "single"} <= words or
        # Two threads that spin on memory would only time the scheduler.
        {"write", "echo", "threads=2"} <= words)


def cases() -> Iterator[tuple[str, int]]:
    kinds = [f"{qp} {opcode}" for qp, opcodes in OPCODES.items()
             for opcode in opcodes.split()]
    kinds += [f"rc {opcode} {variant}" for variant in VARIANTS
              for opcode in ("send", "write", "read")]
    for kind in kinds:
        patterns = ["echo", "single", "stream"]
        for pattern in patterns + ["both"] * (len(kind.split()) == 2):
            for size in SMALL, ODD, LARGE:
                if is_possible({*kind.split(), pattern}, size):
                    yield f"{kind} {pattern}", size


def survey(where: str, ours: Callable[[str], float], peer: Peer,
           wanted: "re.Pattern[str]") -> Iterator[Result]:
    for kind, size in cases():
        title, words = f"{where}: {kind} size={size}", kind.split()
        if not wanted.search(title):
            continue
        is_latency = words[-1] in ("echo", "single")
        sleeps = is_latency and bool({"blocking", "in_poll"} & set(words))
        trips = 2 if words[-1] in ("single", "both") else 1
        yield {"title": title, "softhfi": ours(f"{kind} size={size} ms=50"),
               "peer": trips * peer(size, is_latency, sleeps)}


def ucx_as_peer(slowdown: int = 1) -> Peer:
    @functools.cache
    def measure(size: int, is_latency: bool, sleeps: bool, _: str) -> float:
        count = min(20000 if sleeps else 300000, (2 << 30) // size) // slowdown
        if is_latency:
            return ucx_latency(size, count, *["-E", "sleep"] * sleeps)
        return 1 / ucx("tag_bw", size, count)
    return lambda size, is_latency, sleeps: measure(
        size, is_latency, sleeps, placement() if slowdown == 1 else "guest")


def tcp_as_peer(hosts: Hosts) -> Peer:
    @functools.cache
    def measure(size: int, is_latency: bool) -> float:
        if is_latency:
            return hosts.qperf("tcp_lat", size) / 1e3
        return size / hosts.qperf("tcp_bw", size) * 1e6
    return lambda size, is_latency, _: measure(size, is_latency)


def of_set_up(where: str, prefix: Command,
              wanted: "re.Pattern[str]") -> Iterator[Result]:
    for kind in "mr", "cq", "qp":
        title = f"{where}: make and destroy {kind}"
        if wanted.search(title):
            yield {"title": title, "softhfi": set_up(prefix, kind),
                   "peer": set_up([], "socket")}


def natively(wanted: "re.Pattern[str]") -> list[Result]:
    peer = ucx_as_peer()
    with two_hosts(9000, embedded=True) as hosts:
        return [
            *survey("allowed", lambda words: traffic(EMBEDDED, words), peer,
                    wanted),
            *survey("forbidden", lambda words: traffic(FORBIDDEN, words),
                    peer, wanted),
            *survey("RoCE", hosts.traffic, tcp_as_peer(hosts), wanted),
            *of_set_up("embedded", EMBEDDED, wanted)]


def of_module(wanted: "re.Pattern[str]") -> list[Result]:
    return [*survey("module", lambda words: traffic([], words),
                    ucx_as_peer(slowdown=20), wanted),
            *of_set_up("module", [], wanted)]


def show(results: list[Result]) -> None:
    print(f"{'Microseconds for each':56}   softhfi      peer   ratio")
    for result in sorted(results,
                         key=lambda r: float(r["peer"] / r["softhfi"])):
        ours, theirs = result["softhfi"], result["peer"]
        print(f"{result['title']:56}{ours:10.3f}{theirs:10.3f}"
              f"{ours / theirs:8.2f}")
