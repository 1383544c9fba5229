# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""MPI, by the very commands of docs/mpi.md."""
import os
import re
import shlex

import pytest

from host import TOP, finish

pytestmark = pytest.mark.stack

GUIDE = (TOP / "docs/mpi.md").read_text().replace("\\\n", " ")
OPEN_MPI, MPICH = (
    shlex.split(line) for line in
    re.findall(r"^    softhfi run (.*) \./app$", GUIDE, re.M))
[VERBOSE] = re.findall(r"`(--mca mtl_base_verbose [^`]*)`", GUIDE)
RIGHT = r"{} ranks: all results are right, and (\d+) bytes"


def launch(host, command, ranks, *program):
    command = list(command)
    command[command.index("2")] = ranks
    return finish(host.start(*command, *program), time_limit=280)


def check(host, command, ranks, program, *flags, largest=1 << 24):
    host.hold_fabric()
    before = host.bytes_carried()
    output = launch(host, [*command, *flags], ranks,
                    host.installation / "tests/programs" / program, largest)
    payload = int(re.search(RIGHT.format(ranks), output)[1])
    assert host.bytes_carried() - before >= payload > largest
    return output


@pytest.mark.parametrize("ranks", [2, 8])
def test_open_mpi_over_libfabric(host, ranks):
    output = check(host, OPEN_MPI, ranks, "ompi-check", *VERBOSE.split())
    assert "mtl:ofi:prov: verbs;ofi_rxm" in output
    assert "mtl:ofi:provider: softhfi0" in output


def test_mpich_over_ucx(host):
    check(host, MPICH, 2, "mpich-check")


def test_netpipe_finds_every_byte_intact(host):
    with host.carrying(300000):
        output = launch(host, OPEN_MPI, 2, "NPopenmpi", "-i", "-u", 300000,
                        "-n", 3)
    assert output.count("Integrity check passed") > 20
    assert "failed" not in output


@pytest.mark.only("embedded")
def test_hpcc_verifies_itself(host):
    fields = ["", "", "HPL.out", 8, 1, 400, 1, 80, 0, 1, 1, 2, 16.0, 1, 2, 1,
              4, 1, 2, 1, 1, 1, 1, 1, 1, 2, 64, 0, 0, 1, 8, "#####", 0, 400,
              0, 80]
    (host.directory / "hpccinf.txt").write_text(
        "".join(f"{field} \n" for field in fields))
    with host.carrying(400 * 400 * 4):
        launch(host, OPEN_MPI, 2, "hpcc")
    results = (host.directory / "hpccoutf.txt").read_text()
    assert "Success=1" in results and "FAILED" not in results


@pytest.mark.only("embedded")
@pytest.mark.parametrize("command, program", [(OPEN_MPI, "ompi-check"),
                                              (MPICH, "mpich-check")])
def test_the_commands_fail_without_the_device(host, command, program):
    process = host.start_plain(
        *command, host.installation / "tests/programs" / program, 1)
    assert "results are right" not in finish(process, None)
    assert process.returncode


@pytest.mark.only("embedded")
def test_open_mpi_where_there_is_only_loopback(host):
    alone = ["unshare", "--map-current-user", "--keep-caps", "--net", "sh",
             "-ec", 'ip link set lo up; exec "$@"', "sh"]
    check(host, [*alone, *OPEN_MPI], 2, "ompi-check", largest=1 << 20)


@pytest.mark.only("embedded")
def test_the_demo_shows_mpi(host):
    output = finish(host.start_plain(TOP / "scripts/demo", "mpi",
                                     uid=os.getuid()))
    payload = int(re.search(RIGHT.format(2), output)[1])
    received, placed = re.findall(
        r"^  (?:received|placed) +\d+ \w+ +(\d+) bytes", output, re.M)
    assert int(received) + int(placed) >= payload
