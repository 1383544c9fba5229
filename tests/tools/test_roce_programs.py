# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Stock programs between two hosts, as an ordinary user."""
import os
import re
import shlex

import pytest

from host import TOP, finish
from network import on_the_wire, run_between
from test_mpi import RIGHT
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


@pytest.mark.stack
@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("program", ["rc", "uc", "ud"])
def test_long_pingpongs(two, program, version):
    with on_the_wire(*two):
        for output in run_between(*two, f"ibv_{program}_pingpong", "-s", 64,
                                  "-n", 20000, version=version):
            assert "20000 iters in" in output


@pytest.mark.stack
def test_the_pingpong_for_xrc(two):
    with on_the_wire(*two):
        run_between(*two, "ibv_xsrq_pingpong", "-n", 32)


@pytest.mark.slow
@pytest.mark.stack
@pytest.mark.parametrize("operation", ["send", "write", "read"])
def test_perftest_at_every_size(two, operation):
    for kind in "lat", "bw":
        with on_the_wire(*two, payload=5 * sum(ALL_SIZES)):
            _, output = run_between(*two, f"ib_{operation}_{kind}", "-F", "-a",
                                    "-n", 5)
        assert sizes_measured(output) == ALL_SIZES


@pytest.mark.stack
@pytest.mark.parametrize("command, size", [
    ("ib_send_lat", 2), ("ib_write_lat", 2), ("ib_read_lat", 2),
    ("ib_atomic_lat", 8), ("ib_send_lat -c UC", 2), ("ib_send_lat -c UD", 2),
    ("ib_send_bw -q 64 -n 20", 65536), ("ib_write_bw -b -n 500", 65536),
    ("ib_read_bw -s 8388608 -n 8", 8388608)])
def test_perftest(two, command, size):
    with on_the_wire(*two):
        _, output = run_between(*two, *command.split(), "-F")
    assert sizes_measured(output) == [size]


def rping(server, client, version=4, count=5):
    flags = "-a", server.addresses[version], "-C", count, "-S", 60000, "-V"
    with on_the_wire(server, client, payload=count * 60000):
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


@pytest.mark.stack
def test_mpi_on_four_hosts_by_the_command_of_the_guide(host, lan):
    nodes = [lan.add() for _ in range(4)]
    guide = (TOP / "docs/roce.md").read_text().replace("\\\n", " ")
    [command] = re.findall(r"^    (mpirun.*) \./app$", guide, re.M)
    if not host.embedded:
        command = command.removesuffix("softhfi run --netdev eth0")
    (host.directory / "hosts").write_text(
        "".join(f"{node.address} slots=1\n" for node in nodes))
    # It stands for ssh. With one kernel, each host sees every module device.
    agent = host.directory / "agent"
    agent.write_text("#!/bin/sh\ncase $1 in\n" + "".join(
        f"{node.address}) network={node.namespace.path} device={node.name};;\n"
        for node in nodes) + """esac
        name=host${1##*.}
        shift
        export FI_VERBS_DEVICE_NAME=$device
        exec nsenter --net="$network" unshare --uts sh -c "hostname $name; $*"
        """)
    agent.chmod(0o755)
    nodes[0].environment |= {
        "PATH": f"{host.softhfi.parent}:{host.environment['PATH']}",
        "FI_VERBS_DEVICE_NAME": nodes[0].name,
        "OMPI_MCA_plm_rsh_agent": str(agent),
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    with on_the_wire(*nodes):
        output = finish(nodes[0].start_plain(
            *shlex.split(command),
            host.installation / "tests/programs/ompi-check", 1 << 22,
            uid=os.getuid()))
    payload = int(re.search(RIGHT.format(4), output)[1])
    assert sum(node.counters()["udp_rx_bytes"] for node in nodes) >= payload
