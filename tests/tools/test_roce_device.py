# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A RoCE device's life, and how it follows its interface."""
import ctypes
import errno
import os
import re
import shlex
import socket

import pytest

from host import finish, wait_until
from network import GID_INDEX, on_the_wire, run_between
from test_module import as_root

pytestmark = pytest.mark.roce

SYS_PIDFD_GETFD = 438


def describe(node):
    return node.run("ibv_devinfo", "-v", "-d", node.name)


def try_to_add(lan, node, interface):
    """Returns what the user is told."""
    if lan.model.embedded:
        return node.run_plain(node.softhfi, "run", "--netdev", interface,
                              "true", status=125)
    return node.administer(f"""
        ! rdma link add never type softhfi netdev {shlex.quote(interface)}
        dmesg | tail -n 5""")


def copy_rx_socket(node, process):
    """Returns a duplicate of the socket that a process has on port 4791."""
    [fd] = re.findall(rf"pid={process.pid},fd=(\d+)",
                      node.administer("ss -Hlunp sport 4791"))
    pidfd = os.pidfd_open(process.pid)
    copy = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, pidfd, int(fd), 0)
    os.close(pidfd)
    return socket.socket(fileno=copy)


def test_it_follows_its_interface(lan):
    node = lan.add(mtu=1500)
    port = describe(node)
    assert re.search(r"link_layer:\s+Ethernet", port)
    assert re.search(r"active_mtu:\s+1024", port)
    assert re.findall(r"GID\[ +\d\]:\s+(?:fe80:.*|(.*)), RoCE v2", port) == [
        "", f"::ffff:{node.address}", node.addresses[6]]
    watcher = node.start("stdbuf", "-oL", "ibv_asyncwatch", "-d", node.name)
    assert "async event FD" in watcher.stdout.readline()

    for where, change, event, effect in [
            (node, "ip link set eth0 mtu 4200", None, r"active_mtu:\s+4096"),
            (node, "ip address add 203.0.113.9/24 dev eth0", "GID_CHANGE",
             r"GID\[  3\]:\s+::ffff:203.0.113.9"),
            (node, f"ip address delete {node.address}/24 dev eth0",
             "GID_CHANGE", r"GID\[  0\].*\s+GID\[  2\].*\s+GID\[  3\]"),
            (lan.switch, "ip link set port1 down", "PORT_ERR", "PORT_DOWN"),
            (lan.switch, "ip link set port1 up", "PORT_ACTIVE",
             "PORT_ACTIVE")]:
        where.administer(change)
        if event:
            assert any(f"IBV_EVENT_{event}" in line for line in watcher.stdout)
        wait_until(lambda: re.search(effect, describe(node)))


@pytest.mark.stack
@pytest.mark.timeout(900)
def test_it_is_ready_as_soon_as_it_is_made(lan):
    rounds = 100
    peer, node = lan.add(), lan.add("bare")
    node.embedded = lan.model.embedded
    node.name = "softhfi0" if node.embedded else "brief"
    for _ in range(rounds):
        if not node.embedded:
            node.administer("rdma link add brief type softhfi netdev eth0")
        run_between(peer, node, "ibv_rc_pingpong", "-n", 1)
        if not node.embedded:
            node.administer("rdma link delete brief")
    assert peer.counters()["udp_rx_packets"] >= rounds


def test_the_first_gid_works(two):
    server, client = two

    def command(node):
        return "ibv_rc_pingpong", "-d", node.name, "-g", 0, "-n", 10

    with on_the_wire(*two):
        listener = server.start_server(*command(server))
        client.run(*command(client), server.address)
        finish(listener)
    client.administer("echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6")
    wait_until(lambda: client.addresses[6] not in describe(client))
    listener = client.start_server(*command(client))
    client.run(*command(client), "127.0.0.1")
    finish(listener)
    # With no IPv6 it leads to no other host, and that is an error.
    server.start_server(*command(server))
    assert "retry counter exceeded" in client.run(
        *command(client), server.address, status=1)


def test_deleting_its_namespace_fails_its_peer_and_hangs_nothing(lan):
    peer, node = lan.add(), lan.add()

    def command(end):
        return "ib_write_bw", "-F", "-d", end.name, "-x", 1, "-D", 1000

    node.start_server(*command(node))
    writer = peer.start(*command(peer), node.address)
    wait_until(lambda: peer.counters()["udp_rx_packets"])
    lan.nodes.remove(node)
    node.end_processes()
    os.close(node.namespace.fd)
    assert "Failed status 12" in finish(writer, None)
    wait_until(lambda: "port2" not in lan.switch.administer("ip link"))
    wait_until(lambda: len(peer.devices()) == (1 if peer.embedded else 2))


def test_what_stands_in_the_way_is_named(lan):
    node = lan.add("bare")
    node.administer("ip link add bare type veth peer name other")
    assert re.search("no such interface|No such device",
                     try_to_add(lan, node, "eth0; x"))
    assert "has no IP address" in try_to_add(lan, node, "bare")
    wait_until(lambda: not node.administer("ss -Hlun sport 4791"))
    with node.namespace.entered():
        rival = socket.socket(type=socket.SOCK_DGRAM)
    with rival:
        rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        rival.bind(("", 4791))
        assert "UDP port 4791 is taken" in try_to_add(lan, node, "eth0")


@pytest.mark.only("embedded")
def test_nothing_is_left_behind(two):
    run_between(*two, "ibv_rc_pingpong", "-n", 2)
    for node in two:
        assert "RoCE on eth0" in node.run_plain(node.softhfi, "stat")
        finish(node.holder)
    wait_until(lambda: not two[0].fabric.exists())
    assert not two[0].administer("ss -Hlun")


@pytest.mark.only("embedded")
def test_a_path_mtu_that_the_interface_cannot_carry_is_refused(lan):
    server, client = lan.add(mtu=1500), lan.add()
    server.environment["SOFTHFI_LOG"] = "info"
    command = "ibv_rc_pingpong", "-g", GID_INDEX[4], "-m", 2048
    listener = server.start_server(*command)
    client.run(*command, server.address, status=1)
    assert "and the interface allows 1024" in finish(listener, 1)
    server.start_listener("rping", "-s", "-a", server.address)
    assert "REJECTED, error 26" in client.run(
        "rping", "-c", "-a", server.address, status=None)


@pytest.mark.only("embedded")
def test_a_datagram_above_the_mtu_is_dropped_and_fails_no_qp(lan):
    server, client = lan.add(mtu=1500), lan.add()
    command = "ibv_ud_pingpong", "-g", GID_INDEX[4], "-e", "-s"
    listener = server.start_server(*command, 1024)
    client.start(*command, 1028, server.address)
    wait_until(lambda: server.counters()["rx_refused"])
    [process] = server.device()["processes"]
    assert [qp["state"] for qp in process["qps"]] == ["RTS"]
    assert listener.poll() is None


@pytest.mark.only("embedded")
def test_connecting_to_a_host_with_no_listener_or_none_at_all(lan):
    client, idle = lan.add(), lan.add("bare")
    client.administer(
        "echo 50 >/proc/sys/net/ipv4/neigh/eth0/retrans_time_ms")
    for address, outcome in [(idle.address, "REJECTED, error 8"),
                             ("192.0.2.99", "UNREACHABLE, error -113"),
                             ("2001:db8:9::1", "ADDR_ERROR")]:
        assert outcome in client.run("rping", "-c", "-a", address, status=None)


@pytest.mark.only("embedded")
def test_two_interfaces_of_one_host(lan, two):
    first, peer = two
    first.administer("""
        ip link add eth1 type veth peer name unused
        ip address add 203.0.113.1/24 dev eth1
        ip link set unused up
        ip link set eth1 up""")
    command = "ibv_rc_pingpong", "-g", GID_INDEX[4], "-n", 10, "-c"
    server = first.start_server(*command)
    first.run_plain(first.softhfi, "run", "--netdev", "eth1", *command,
                    "localhost")
    finish(server)
    assert {device["netdev"] for device in first.devices()} == {"eth0", "eth1"}
    assert not first.counters()["udp_tx_packets"]
    with on_the_wire(*two):
        run_between(*two, "ibv_rc_pingpong", "-n", 10)


@pytest.mark.only("module")
def test_one_user_at_a_time_has_the_port_and_only_from_within(host, lan):
    node = lan.add()
    command = "ibv_rc_pingpong", "-d", node.name, "-g", GID_INDEX[4], "-n", 2
    assert "another network namespace" in host.run(*command, status=1)
    server = node.start_server(*command)
    stranger = node.start(*command, "localhost", uid=4242)
    assert "share_roce" in finish(stranger, 1)
    node.run(*command, "localhost")
    finish(server)
    wait_until(lambda: not node.device()["processes"])
    stranger = node.start(*command, uid=4242)
    wait_until(lambda: node.administer("ss -Hltn sport 18515"))
    finish(node.start(*command, "localhost", uid=4242))
    finish(stranger)


@pytest.mark.only("module")
def test_taking_a_socket_back_frees_the_port_for_good(lan):
    node = lan.add()
    server = node.start_server(*node.command("ibv_rc_pingpong"))

    def count_sockets():
        return len(node.administer("ss -Haun sport 4791").splitlines())

    def expect_no_send_and_no_bind(kept):
        with pytest.raises(BrokenPipeError):
            kept.sendto(b"x", (f"::ffff:{node.address}", 4791))
        for port in 4791, 0:
            with pytest.raises(OSError) as refusal:
                kept.bind(("::", port))
            assert refusal.value.errno == errno.EINVAL

    with copy_rx_socket(node, server) as kept:
        assert os.fstat(kept.fileno()).st_uid == 0
        assert count_sockets() == 2
        expect_no_send_and_no_bind(kept)
        server.kill()
        wait_until(lambda: count_sockets() == 1)
        expect_no_send_and_no_bind(kept)
        kept.connect((f"::ffff:{node.address}", 4791))
        unspecified = bytes(16)
        assert not ctypes.CDLL(None).connect(kept.fileno(), unspecified, 16)
        expect_no_send_and_no_bind(kept)
        assert count_sockets() == 1


@pytest.mark.only("module")
def test_a_link_goes_with_the_module_and_frees_the_port(two):
    server, client = two
    pair = [server.start_server("ibv_rc_pingpong", "-d", server.name, "-g", 1,
                                "-e", "-n", 10**9),
            client.start("ibv_rc_pingpong", "-d", client.name, "-g", 1,
                         "-n", 10**9, server.address)]
    wait_until(lambda: client.counters()["udp_rx_packets"])
    server.administer("rmmod softhfi")
    try:
        assert not server.administer("ss -Hlun sport 4791")
        assert "Failed status" in finish(pair[1], 1)
    finally:
        as_root("modprobe", "softhfi")
