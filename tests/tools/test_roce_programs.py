# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Stock programs between two hosts, as an ordinary user."""
import pytest

from host import finish
from network import on_the_wire, run_between
from test_perftest import ALL_SIZES, sizes_measured

pytestmark = pytest.mark.roce


@pytest.mark.parametrize("version", [4, 6])
def test_the_pingpongs(two, version):
    for program, *flags in [
            ("rc", "-c", "-s", 100000), ("rc", "-e"), ("rc", "-N", "-s", 1),
            ("uc", "-c"), ("ud", "-c", "-s", 4096), ("srq", "-c")]:
        with on_the_wire(*two):
            for output in run_between(*two, f"ibv_{program}_pingpong", *flags,
                                      "-n", 32, version=version):
                assert "32 iters in" in output
                assert "invalid data" not in output


@pytest.mark.only("embedded")
def test_the_pingpong_for_xrc(two):
    with on_the_wire(*two):
        run_between(*two, "ibv_xsrq_pingpong", "-n", 32)


@pytest.mark.only("embedded")
@pytest.mark.parametrize("operation", ["send", "write", "read"])
def test_perftest_at_every_size(two, operation):
    for kind in "lat", "bw":
        with on_the_wire(*two, payload=5 * sum(ALL_SIZES)):
            _, output = run_between(*two, f"ib_{operation}_{kind}", "-F", "-a",
                                    "-n", 5)
        assert sizes_measured(output) == ALL_SIZES


@pytest.mark.only("embedded")
@pytest.mark.parametrize("command, size", [
    ("ib_atomic_lat", 8), ("ib_atomic_bw -A CMP_AND_SWAP", 8),
    ("ib_send_bw -q 64 -n 20", 65536), ("ib_write_bw -b -n 500", 65536),
    ("ib_send_lat -c UC", 2), ("ib_send_lat -c UD", 2)])
def test_other_kinds_of_perftest(two, command, size):
    with on_the_wire(*two):
        _, output = run_between(*two, *command.split(), "-F")
    assert sizes_measured(output) == [size]


def rping(server, client, version=4):
    flags = "-a", server.addresses[version], "-C", 5, "-S", 60000, "-V"
    with on_the_wire(server, client, payload=5 * 60000):
        listener = server.start_listener("rping", "-s", *flags)
        output = client.run("rping", "-c", *flags) + finish(listener)
    assert "mismatch" not in output


@pytest.mark.parametrize("version", [4, 6])
def test_rping(two, version):
    rping(*two, version)


def test_many_connections_and_datagram_services(two):
    server, client = two
    for program in "ucmatose", "udaddy":
        with on_the_wire(*two):
            listener = server.start_listener(program, "-b", server.address,
                                             "-c", 8)
            output = client.run(program, "-s", server.address, "-c", 8)
            assert "return status 0" in output
            assert "return status 0" in finish(listener)
