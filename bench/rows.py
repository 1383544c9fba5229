# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What is compared with what, and the targets."""
import dataclasses
from typing import Callable

import storage
import subnet
from contenders import (EMBEDDED, FORBIDDEN, Device, build_time,
                        connection_rate, crowd, floor, instructions, libfabric,
                        mpi, set_up, tcp_on_one_core, ucx, ucx_latency)
from hosts import SERVER, Hosts, rxe_write_bandwidth, two_hosts

KIB = 1 << 10
MIB = 1 << 20
MPI_ON_VERBS = ("--mca pml cm --mca mtl ofi --mca btl self "
                "--mca mtl_ofi_provider_include verbs;ofi_rxm")
MPI_ON_VADER = "--mca pml ob1 --mca btl self,vader"

embedded = Device("softhfi0", EMBEDDED)
forbidden = Device("softhfi0", FORBIDDEN)
module = Device("softhfi0")
rxe = Device("rxe0")

# Measures softhfi and its peer once each. It is given the number of the round.
Contest = Callable[[int], tuple[float, float]]


@dataclasses.dataclass
class Row:
    title: str
    unit: str
    contest: Contest
    bound: str  # "<=" or ">="
    near: float
    far: float | None = None  # if it differs

    def target(self, placement: str) -> float:
        return self.far if self.far and placement == "far" else self.near

    def meets(self, ratio: float, placement: str) -> bool:
        target = self.target(placement)
        return ratio <= target if self.bound == "<=" else ratio >= target


def versus(ours: Callable[[], float], theirs: Callable[[], float]) -> Contest:
    def contest(turn: int) -> tuple[float, float]:
        """Neither always goes first."""
        if turn % 2:
            return ours(), theirs()
        first = theirs()
        return ours(), first
    return contest


def of_device(device: Device) -> list[Row]:
    """The rows that hold with direct placement allowed, and forbidden."""
    def latency(name: str, operation: str, near: float, *flags: str,
                far: float | None = None) -> Row:
        trips = 1 if operation == "send" else 2
        return Row(f"8 B {name} latency / {trips} tag_lat", "us", versus(
            lambda: device.latency(operation, 8, 300000, *flags),
            lambda: trips * ucx_latency(8, 300000)), "<=", near, far)

    def rate(operation: str, near: float, far: float | None = None) -> Row:
        return Row(f"8 B {operation} rate / tag_bw", "M/s", versus(
            lambda: device.rate(operation, 8, 3000000),
            lambda: ucx("tag_bw", 8, 3000000)), ">=", near, far)

    def bandwidth(operation: str, name: str, size: int) -> Row:
        count = min(4000 * MIB // size, 500000)
        return Row(f"{name} {operation} / tag_bw", "GB/s", versus(
            lambda: device.rate(operation, size, count) * size / 1e3,
            lambda: ucx("tag_bw", size, count) * size / 1e3), ">=",
            1.8 if size > 4 * KIB and device is embedded else 1.5)

    return [
        latency("send", "send", 0.9, far=0.75),
        *(latency(kind, "send", 1.2, "-c", kind)
          for kind in ("UD", "UC", "XRC")),
        latency("SRQ", "send", 1.2, "--use-srq"),
        *(rate(operation, 2, far=4) for operation in ("send", "write")),
        *(latency(name, name, 1.5) for name in ("read", "atomic")),
        *(rate(operation, 0.75) for operation in ("read", "atomic")),
        Row("Events / UCX asleep", "us", versus(
            lambda: device.latency("send", 8, 20000, "-e"), ucx_asleep),
            "<=", 1.5),
        Row("Events on one core / TCP", "us", versus(
            lambda: device.latency("send", 8, 20000, "-e", cores=1),
            tcp_on_one_core), "<=", 1.5),
        *(bandwidth(operation, name, size) for name, size in
          (("4 KiB", 4 * KIB), ("64 KiB", 64 * KIB), ("1 MiB", MIB))
          for operation in ("send", "write", "read")),
        Row("8 B fi_pingpong / shm", "us", versus(
            lambda: libfabric(device.prefix, "verbs;ofi_rxm", 8, 300000),
            lambda: libfabric([], "shm", 8, 300000)), "<=", 1.1),
    ]


def ucx_asleep() -> float:
    return ucx_latency(8, 20000, "-E", "sleep")


def checked_mpi(name: str, size: int, count: int) -> Row:
    return Row(f"{name} MPI under --check / without", "us", versus(
        lambda: mpi([*EMBEDDED, "--check"], MPI_ON_VERBS, size, count),
        lambda: mpi(EMBEDDED, MPI_ON_VERBS, size, count)), "<=", 5)


def over_mpi(name: str, size: int, count: int, target: float) -> Row:
    return Row(f"{name} MPI / vader", "us", versus(
        lambda: mpi(EMBEDDED, MPI_ON_VERBS, size, count),
        lambda: mpi([], MPI_ON_VADER, size, count)), "<=", target)


def in_company(name: str, qps: int, peers: int) -> Row:
    def contest(_: int) -> tuple[float, float]:
        alone, crowded, _kibibytes = crowd(qps, peers)
        return crowded, alone
    return Row(f"Beside {name} / alone", "us", contest, "<=", 1.25)


def against(limit: float, measure: Callable[[], float]) -> Contest:
    return lambda _: (measure(), limit)


def against_socket(name: str, kind: str, target: float) -> Row:
    return Row(f"{name} / TCP socket", "us", versus(
        lambda: set_up(EMBEDDED, kind), lambda: set_up([], "socket")),
        "<=", target)


def against_ibsim(tool: str) -> Row:
    return Row(f"{tool}, 1,000 hosts / ibsim", "ms", versus(
        lambda: subnet.manage(subnet.softhfi)[tool],
        lambda: subnet.manage(subnet.ibsim)[tool]), "<=", 0.75)


def between_hosts(ours: Callable[[Hosts], float],
                  theirs: Callable[[Hosts], float], mtu: int = 9000,
                  is_embedded: bool = True) -> Contest:
    def contest(turn: int) -> tuple[float, float]:
        with two_hosts(mtu, is_embedded) as hosts:
            return versus(lambda: ours(hosts), lambda: theirs(hosts))(turn)
    return contest


def against_tcp(operation: str, mtu: int) -> Row:
    title = f"RoCE: 1 MiB {operation}, MTU {mtu} / TCP"
    return Row(title, "GB/s", between_hosts(
        lambda hosts: hosts.bandwidth(operation, MIB, 2000),
        lambda hosts: hosts.tcp_bandwidth(MIB), mtu), ">=", 1.2)


def against_udp(operation: str, trips: int) -> Row:
    title = f"RoCE: 8 B {operation} latency / {trips} UDP"
    return Row(title, "us", between_hosts(
        lambda hosts: hosts.latency(operation),
        lambda hosts: trips * hosts.udp_latency()), "<=", 2)


NATIVE = [
    *of_device(embedded),
    *(dataclasses.replace(row, title=f"Forbidden: {row.title}")
      for row in of_device(forbidden)),
    Row("8 B write latency / process_vm_writev", "us", versus(
        lambda: embedded.latency("write", 8, 100000),
        lambda: floor("call")), "<=", 1.2),
    Row("Forbidden: 8 B write latency / UCX asleep", "us", versus(
        lambda: forbidden.latency("write", 8, 10000), ucx_asleep), "<=", 3),
    Row("Instructions, 16 sends at once / 500", "",
        against(500, lambda: instructions(16)), "<=", 1),
    Row("Instructions, one send at once / 1,000", "",
        against(1000, lambda: instructions(1)), "<=", 1),
    Row("1 MiB fi_pingpong / shm", "us", versus(
        lambda: libfabric(EMBEDDED, "verbs;ofi_rxm", MIB, 2000),
        lambda: libfabric([], "shm", MIB, 2000)), "<=", 1),
    over_mpi("8 B", 8, 50000, 2.5),
    over_mpi("1 MiB", MIB, 500, 1),
    checked_mpi("8 B", 8, 50000),
    checked_mpi("4 KiB", 4096, 20000),
    checked_mpi("1 MiB", MIB, 500),
    in_company("10,000 idle QPs", 10000, 0),
    in_company("64 idle peers", 0, 64),
    Row("Memory of an idle QP / 4 KiB", "KiB",
        against(4, lambda: crowd(2000, 0)[2]), "<=", 1),
    Row("Memory of an idle link / 128 KiB", "KiB",
        against(128, lambda: crowd(0, 64)[2]), "<=", 1),
    Row("Connections / 5,000 a second", "k/s", against(5, connection_rate),
        ">=", 1),
    against_socket("Register and deregister", "mr", 0.5),
    against_socket("Make and destroy a CQ", "cq", 2),
    against_socket("Make and destroy a QP", "qp", 2),
    Row("A build under softhfi run / without", "s", versus(
        lambda: build_time(EMBEDDED), lambda: build_time([])), "<=", 1.03),
    *map(against_ibsim, ("opensm -o", "ibnetdiscover")),
    against_udp("send", 1),
    against_udp("write", 1),
    against_udp("read", 2),
    *(against_tcp(operation, mtu) for operation in ("write", "read")
      for mtu in (9000, 1500)),
]


def against_rxe(operation: str) -> Row:
    return Row(f"Module: {operation} latency / rxe", "us", versus(
        lambda: module.latency(operation, 8, 20000),
        lambda: rxe.latency(operation, 8, 2000)), "<=", 1 / 50)


def against_memcpy(operation: str) -> Row:
    return Row(f"Module: 1 MiB {operation} / memcpy", "GB/s", versus(
        lambda: module.rate(operation, MIB, 5000) * MIB / 1e3,
        lambda: floor("memcpy")), ">=", 0.8)


def calls_in_a_longer_run(_: int) -> tuple[float, float]:
    """Those of the first, cold operations differ by a few from run to run."""
    more = 100000
    calls = [module.system_calls("read", n) for n in (1000, 1000 + more)]
    return max(calls[1] - calls[0], 0), more


def nvme(title: str, pattern: str, size: int, depth: int, least: float) -> Row:
    unit, scale = ("k/s", 1e-3) if size < MIB else ("GB/s", size / 1e9)

    def on(address: str, device: str) -> Callable[[], float]:
        return lambda: scale * storage.rate(address, device, pattern, size,
                                            depth)

    return Row(f"NVMe: {title} at depth {depth} / rxe", unit, versus(
        on(storage.HOLDER, "softhfi0"), on(SERVER, "rxe0")), ">=", least)


GUEST = [
    *map(against_rxe, ("send", "write", "read", "atomic")),
    *(against_memcpy(operation) for operation in ("write", "read")),
    Row("Module: system calls / reads", "", calls_in_a_longer_run,
        "<=", 0.001),
    Row("RoCE: module's 1 MiB write / rxe", "GB/s", between_hosts(
        lambda hosts: hosts.bandwidth("write", MIB, 200),
        lambda _: rxe_write_bandwidth(MIB, 200),
        mtu=1500, is_embedded=False), ">=", 3),
    nvme("4 KiB reads", "randread", 4 * KIB, 1, 2),
    nvme("4 KiB writes", "randwrite", 4 * KIB, 32, 1),
    nvme("1 MiB reads", "read", MIB, 4, 4),
    nvme("1 MiB writes", "write", MIB, 4, 1),
]
