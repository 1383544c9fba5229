# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The stock programs of librdmacm, and perftest through it."""
import hashlib
import random
import re

import pytest

from host import ADDRESS, finish, wait_until


@pytest.mark.parametrize("address, flags", [
    (ADDRESS, ""), (ADDRESS, "-q"), ("127.0.0.1", ""),
    ("2001:db8::1", ""), ("::1", "")])
def test_rping(host, address, flags):
    common = ["-a", address, "-C", 10, "-S", 4096, "-V", *flags.split()]
    with host.carrying(2 * 10 * 4096):
        server = host.start_listener("rping", "-s", *common)
        output = host.run("rping", "-c", "-v", *common)
        finish(server)
    assert output.count("ping data: rdma-ping-") == 10


@pytest.mark.parametrize("command, payload", [
    ("ucmatose -c 20 -C 10 -S 100", 2 * 20 * 10 * 100),
    ("ucmatose -c 4 -C 10 -S 100 -m -t 8 -a 16", 2 * 4 * 10 * 100),
    ("udaddy -c 4 -C 10 -S 100", 2 * 4 * 10 * 100),
    ("rstream -T v -S 4096 -C 10 -I 2", 2 * 20 * 4096),
])
def test_a_server_and_its_client(host, command, payload):
    with host.carrying(payload):
        server = host.start_listener(*command.split(), "-b", ADDRESS)
        host.run(*command.split(), "-s", ADDRESS)
        finish(server)


def test_mckey_reaches_two_receivers(host):
    command = ["mckey", "-m", "239.1.1.1", "-b", ADDRESS, "-C", 10, "-S", 100]
    with host.carrying(2 * 10 * 100):
        receivers = [host.start("stdbuf", "-oL", *command) for _ in range(2)]
        for receiver in receivers:
            assert any("receiving data" in line for line in receiver.stdout)
        host.run(*command, "-s")
        for receiver in receivers:
            assert "return status 0" in finish(receiver)


def test_rcopy_copies_a_file(host):
    data = random.Random(1).randbytes(3_000_001)
    (host.directory / "original").write_bytes(data)
    copy = host.directory / "copy"
    with host.carrying(len(data)):
        host.start_listener("rcopy")
        host.run("rcopy", "original", f"{ADDRESS}:{copy}")
    assert (hashlib.sha256(copy.read_bytes()).digest() ==
            hashlib.sha256(data).digest())


@pytest.mark.stack
def test_riostream_verifies_its_data(host):
    flags = "-T", "verify", "-S", 65536, "-C", 4, "-I", 5
    with host.carrying(20 * 65536):
        server = host.start_listener("riostream", *flags)
        output = host.run("riostream", "-s", ADDRESS, *flags) + finish(server)
    assert output.count("custom") == 2 and "failed" not in output


@pytest.mark.stack
@pytest.mark.parametrize("program", ["ib_send_bw", "ib_write_bw",
                                     "ib_read_lat"])
def test_perftest_connects_through_it(host, program):
    measure = "latency" if program.endswith("lat") else "bandwidth"
    command = [program, "-F", "-R", "-s", 4096, "-n", 200,
               f"--output={measure}"]
    with host.carrying(200 * 4096):
        # Its client makes a second connection without waiting for the server
        # to listen again, and on a busy machine can get there first.
        for _ in range(10):
            server = host.start_listener(*command)
            client = host.start(*command, "127.0.0.1")
            output = finish(client, None)
            if "REJECTED; error: 8." not in output:
                break
            server.kill()
            wait_until(lambda: not host.count_listeners())
        assert client.returncode == 0, output
        # On a busy machine it cannot measure the CPU's clock, and says so.
        assert float(output.split()[-1]) > 0 or "Correlation" in output
        finish(server)


@pytest.mark.only("embedded")
def test_stat_lists_listeners(host):
    host.start_listener("rping", "-s", "-a", "::1", "-p", 7174)
    assert host.device()["listeners"] == [
        {"address": "::1", "port": 7174, "port_space": "TCP"}]
    assert "listening on ::1, TCP port 7174" in host.run_plain(host.softhfi,
                                                               "stat")


@pytest.mark.only("embedded")
def test_thousands_of_connections_leave_the_service_as_it_was(host):
    def descriptors():
        return len(list((service / "fd").iterdir()))

    def sockets():
        return sum(path.is_socket() for path in (service / "fd").iterdir())

    def resident_kib():
        return int(re.search(r"RssAnon:\s+(\d+)",
                             (service / "status").read_text())[1])

    connections = host.installation / "bench/programs/connections"
    host.hold_fabric()
    [service] = host.services()
    # Its listener, its claim and the holder's. Others may not be closed yet.
    wait_until(lambda: sockets() == 3)
    idle = descriptors()
    # Enough to have touched every page of its hash tables.
    host.run(connections, 9000)
    wait_until(lambda: descriptors() == idle)
    warm = resident_kib()
    host.run(connections, 5000)
    wait_until(lambda: descriptors() == idle)
    assert resident_kib() - warm < 40
    assert host.device()["processes"] == []


@pytest.mark.stack
@pytest.mark.only("module")
def test_thousands_of_connections_leave_no_object(host):
    idle = host.run_plain("rdma", "resource")
    host.run(host.installation / "bench/programs/connections", 2000)
    wait_until(lambda: host.run_plain("rdma", "resource") == idle)
