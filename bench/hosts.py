# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Two network namespaces, joined by a veth pair."""
import contextlib
import dataclasses
import pathlib
import re
from typing import Iterator

from contenders import EMBEDDED, PROGRAMS, perftest_columns
from processes import PORT, Command, run_alone, run_pair, started

SERVER, CLIENT = "192.0.2.11", "192.0.2.12"


@dataclasses.dataclass
class Hosts:
    """Each prefix runs a command in one of them."""
    server: Command
    client: Command
    embedded: bool
    devices: tuple[str, str] = ("roce0", "roce1")

    def run(self, server: Command, client: Command) -> str:
        return run_pair([*self.server, *server], [*self.client, *client],
                        where=self.server)

    def perftest(self, program: str, size: int, count: int) -> list[float]:
        def command(device: str) -> Command:
            start = ([*EMBEDDED, "--netdev", "eth0", program]
                     if self.embedded else [program, "-d", device])
            return [*start, "-x", 1, "-F", "-p", PORT, "-s", size, "-n", count,
                    *["-N"] * program.endswith("bw")]
        server, client = map(command, self.devices)
        output = self.run(server, [*client, SERVER])
        return perftest_columns(output, size, count)

    def latency(self, operation: str) -> float:
        return self.perftest(f"ib_{operation}_lat", 8, 30000)[5]

    def bandwidth(self, operation: str, size: int, count: int) -> float:
        """In GB/s."""
        return self.perftest(f"ib_{operation}_bw", size, count)[4] * size / 1e3

    def traffic(self, words: str) -> float:
        command = [*EMBEDDED, "--netdev", "eth0", PROGRAMS / "traffic",
                   *words.split(), f"port={PORT}"]
        return float(self.run(command, [*command, f"to={SERVER}"]))

    def udp_latency(self) -> float:
        command = [PROGRAMS / "udp", PORT]
        return float(self.run(command, [*command, SERVER]))

    def qperf(self, test: str, size: int) -> float:
        """In nanoseconds, or in bytes a second."""
        qperf = ["qperf", "-lp", PORT]
        output = self.run(qperf, [*qperf, SERVER, "-t", 1, "-m", size, "-uu",
                                  test, "quit"])
        return float(re.findall(r"= +(\S+)", output)[0])

    def tcp_bandwidth(self, size: int) -> float:
        return self.qperf("tcp_bw", size) / 1e9


# rxe stays in the first namespace, so both ends of its veth are there. It
# names the interface to leave by, which keeps its packets off the loopback.
RXE_SET_UP = f"""modprobe -a veth crc32_generic rdma_rxe
ip link add bench0 type veth peer name bench1
echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
ip address add {SERVER}/24 dev bench0
ip address add {CLIENT}/24 dev bench1
for side in 0 1; do
    ip link set bench$side up
    rdma link add rxe$side type rxe netdev bench$side
done"""


def rxe_write_bandwidth(size: int, count: int) -> float:
    """Across that veth, in GB/s."""
    received = pathlib.Path("/sys/class/net/bench0/statistics/rx_bytes")
    before = int(received.read_text())
    bandwidth = Hosts((), (), False, ("rxe0", "rxe1")).bandwidth(
        "write", size, count)
    if int(received.read_text()) - before < size * count:
        raise SystemExit("rxe's packets did not cross the veth")
    return bandwidth


@contextlib.contextmanager
def namespace() -> Iterator[int]:
    """Gives the process that holds it."""
    with started(["unshare", "--net", "sh", "-c",
                  "echo; exec sleep 3600"]) as holder:
        assert holder.stdout and holder.stdout.readline()
        yield holder.pid


@contextlib.contextmanager
def two_hosts(mtu: int, embedded: bool) -> Iterator[Hosts]:
    with namespace() as first, namespace() as second:
        hosts = Hosts(["nsenter", "-n", "-t", first],
                      ["nsenter", "-n", "-t", second], embedded)
        run_alone([*hosts.server, "ip", "link", "add", "eth0", "type", "veth",
                   "peer", "name", "eth0", "netns", second])
        sides = [(hosts.server, SERVER, "roce0"),
                 (hosts.client, CLIENT, "roce1")]
        for prefix, address, device in sides:
            run_alone([*prefix, "sh", "-ec", f"""
                ip address add {address}/24 dev eth0
                ip link set eth0 mtu {mtu} up"""])
            if not embedded:
                run_alone([*prefix, "rdma", "link", "add", device, "type",
                           "softhfi", "netdev", "eth0"])
        yield hosts
        if not embedded:
            for _, _, device in sides:
                run_alone(["rdma", "link", "delete", device])
