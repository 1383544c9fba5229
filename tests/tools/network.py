# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Hosts that are network namespaces, each with a RoCE device on its eth0."""
import contextlib
import ctypes
import os
import re
import subprocess

from host import Host, finish, wait_until

CLONE_NEWNET = 0x40000000
# Each host has these, followed by its number. Both are for documentation.
IPV4, IPV6 = "192.0.2.", "2001:db8:1::"
# The indexes of their GIDs.
GID_INDEX = {4: 1, 6: 2}

libc = ctypes.CDLL(None, use_errno=True)


class Namespace:
    def __init__(self, new=True, path="/proc/self/ns/net"):
        with open("/proc/self/ns/net") as home:
            assert not new or not libc.unshare(CLONE_NEWNET)
            self.fd = os.open(path, os.O_RDONLY)
            assert not libc.setns(home.fileno(), CLONE_NEWNET)
        self.path = f"/proc/{os.getpid()}/fd/{self.fd}"

    @contextlib.contextmanager
    def entered(self):
        with open("/proc/self/ns/net") as home:
            assert not libc.setns(self.fd, CLONE_NEWNET)
            try:
                yield
            finally:
                assert not libc.setns(home.fileno(), CLONE_NEWNET)

    def close(self):
        os.close(self.fd)

    def administer(self, script):
        with self.entered():
            result = subprocess.run(
                ["sh", "-ec", script], text=True, timeout=60,
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
                stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert not result.returncode, result.stdout
        return result.stdout


class Node(Host):
    """Its kind is embedded, module, rxe, or bare for none."""

    def __init__(self, model, number, kind):
        super().__init__(model.installation, model.directory,
                         kind == "embedded")
        self.kind = kind
        # rxe serves the first namespace only.
        self.namespace = Namespace(new=kind != "rxe")
        self.administer = self.namespace.administer
        self.addresses = {4: f"{IPV4}{number}", 6: f"{IPV6}{number}"}
        self.address = self.addresses[4]
        self.name = "softhfi0" if self.embedded else f"{kind}{number}"
        self.run_options = ["--netdev", "eth0"]

    def set_up(self, mtu):
        if self.kind == "rxe":
            self.administer("modprobe -a crc32_generic rdma_rxe")
        # The addresses come after the device, so that their order is known.
        link = {"module": "softhfi", "rxe": "rxe"}.get(self.kind)
        self.administer(f"""
            echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
            ip link set lo up
            ip link set eth0 mtu {mtu} up
            ip address add {self.address}/24 dev eth0
            {f"rdma link add {self.name} type {link} netdev eth0" * bool(link)}
            ip address add {self.addresses[6]}/64 dev eth0""")
        if self.embedded:
            self.holder = self.hold_fabric()

    def start_plain(self, *command, uid=None):
        with self.namespace.entered():
            return super().start_plain(*command, uid=uid)

    def start_server(self, *command, port=18515):
        with self.namespace.entered():
            return super().start_server(*command, port=port)

    def command(self, program, version=4):
        """A pingpong or perftest program, on this node's device and GID."""
        index = "-x" if program.startswith("ib_") else "-g"
        return program, "-d", self.name, index, GID_INDEX[version]

    def device(self):
        [device] = [
            device for device in self.devices()
            if (device["name"], device["netdev"]) == (self.name, "eth0")]
        return device

    def counters(self):
        return self.device()["counters"]

    def close(self):
        self.end_processes()
        if self.kind in ("module", "rxe"):
            self.administer(f"""! test -e /sys/class/infiniband/{self.name} ||
                rdma link delete {self.name}""")
        if self.kind == "rxe":
            self.administer("ip link delete eth0")
        self.namespace.close()


class Lan:
    """Nodes on a bridge. That of node N is on the switch's portN."""

    def __init__(self, model):
        self.model = model
        self.nodes = []
        self.switch = Namespace()
        self.switch.administer("""
            ip link add bridge type bridge mcast_snooping 0
            ip link set bridge up""")

    def add(self, kind=None, mtu=9000):
        number = len(self.nodes) + 1
        own = "embedded" if self.model.embedded else "module"
        node = Node(self.model, number, kind or own)
        self.nodes.append(node)
        self.switch.administer(f"""
            ip link add port{number} mtu 9000 type veth \
                peer name eth0 netns {node.namespace.path}
            ip link set port{number} master bridge up""")
        node.set_up(mtu)
        wait_until(lambda: "state forwarding" in self.switch.administer(
            f"bridge link show dev port{number}"))
        return node

    def split_bursts(self):
        """Makes every packet cross the switch by itself, as on a cable."""
        for node in self.nodes:
            node.administer("ethtool -K eth0 tx-udp-segmentation off")

    def impair(self, *faults):
        """Joins the two nodes by cable.c instead. Returns its process."""
        self.split_bursts()
        self.switch.administer("ip link delete bridge")
        with self.switch.entered():
            cable = self.model.start_plain(
                self.model.installation / "tests/programs/cable",
                "port1", "port2", *faults, uid=os.getuid())
        assert cable.stdout.readline() == "ready\n"
        return cable

    def close(self):
        for node in self.nodes:
            node.close()
        self.switch.close()


def run_between(server, client, program, *flags, version=4):
    """Runs a program that meets its client by TCP. Returns both outputs."""
    listener = server.start_server(
        *server.command(program, version), *flags)
    output = client.run(
        *client.command(program, version), *flags, server.address)
    return finish(listener), output


def start_verbs(server, client, pattern):
    """Starts tests of verbs/, whose two processes each go to their node."""
    nodes = server, client
    words = " ".join(f"{node.namespace.path} {node.name} {node.address}"
                     for node in nodes)
    starter = max(nodes, key=lambda node: node.embedded)
    program = starter.installation / "tests/programs/verbs-tests"
    # Only the program may be root, as "softhfi run" might start the service.
    settings = "" if not starter.embedded else starter.run_plain(
        starter.softhfi, "env", *starter.run_options)
    script = "".join(re.findall(r"^export .*\n", settings, re.M))
    return starter.start_plain(
        "sh", "-c", script + 'exec "$@"', "sh", "env", f"VERBS_HOSTS={words}",
        program, pattern, uid=os.getuid())


def run_verbs(server, client, pattern, time_limit=280):
    """Returns how many passed, which is all."""
    process = start_verbs(server, client, pattern)
    return finish(process, time_limit=time_limit).count("[       OK ]")


def act_midway(server, client, pattern, action):
    process = start_verbs(server, client, pattern)
    while (line := process.stdout.readline()) != "connected\n":
        assert line, "it ended early"
    action()
    process.stdin.write("\n")
    assert "[       OK ]" in finish(process)


@contextlib.contextmanager
def on_the_wire(*nodes, payload=1):
    """Requires that each softhfi node sends and receives by UDP."""
    ours = [node for node in nodes if node.kind != "rxe"]
    before = [node.counters() for node in ours]
    yield
    carried = 0
    for node, old in zip(ours, before):
        new = node.counters()
        rise = {name: new[name] - old[name] for name in new}
        assert rise["udp_tx_packets"] + rise["udp_rx_packets"] > 0
        assert rise["udp_corrupt"] == rise["udp_malformed"] == 0
        carried += rise["udp_tx_bytes"] + rise["udp_rx_bytes"]
    assert carried >= payload
