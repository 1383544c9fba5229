# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""One provider binary, with each release of rdma-core."""
import pathlib
import re
import subprocess
import tempfile

import pytest

from host import finish
from libraries import pose_as
from test_module import as_root

# The oldest of conda-forge's, and one for each later layout.
# tests/CMakeLists.txt has them fetched.
RELEASES = [53, *(pytest.param(release, marks=pytest.mark.slow)
                  for release in (57, 59, 63, 64)), 65]

# Between them, these call every operation that the provider has.
OPERATIONS = ("@(datagrams|domains|extended|hints|objects|regions|"
              "shared_queues|windows|xrc)/*")

UNKNOWN = b"IBVERBS_1.13", b"IBVERBS_1.19"


@pytest.fixture(params=RELEASES)
def prefix(request):
    with tempfile.TemporaryDirectory() as name:
        pathlib.Path(name).chmod(0o755)
        subprocess.run(["micromamba", "create", "--offline", "-q", "-y", "-p",
                        f"{name}/env", "-c", "conda-forge",
                        f"rdma-core={request.param}"], check=True, timeout=200)
        yield request.param, pathlib.Path(name, "env")


@pytest.mark.only("embedded")
@pytest.mark.conda
def test_a_release_runs_its_own_programs_and_ours(host, prefix):
    release, prefix = prefix
    for flags in [], ["-N", "-e"]:
        for output in host.run_pair(prefix / "bin/ibv_rc_pingpong", *flags):
            assert "8192000 bytes" in output

    rping = [prefix / "bin/rping", "-a", "127.0.0.1", "-C", 10, "-V"]
    server = host.start_listener(*rping, "-s")
    assert host.run(*rping, "-c", "-v").count("ping data") == 10
    finish(server)

    host.environment["LD_LIBRARY_PATH"] = str(prefix / "lib")
    assert f"rdma-core {release} " in host.run_plain(host.softhfi, "doctor")
    assert "PASSED" in host.run(
        host.installation / "tests/programs/verbs-tests", OPERATIONS)


@pytest.mark.only("embedded")
def test_a_later_release_with_a_known_layout_works(host):
    pose_as(host, "libibverbs.so.1.14.66.0")
    assert "PORT_ACTIVE" in host.run("ibv_devinfo")


@pytest.mark.only("embedded")
@pytest.mark.parametrize("name, called", [
    ("libibverbs.so.1.19.66.0", "rdma-core 66"),
    ("libibverbs.so.1", "libibverbs 1.19 with private ABI 34")])
def test_an_unknown_layout_is_refused_unless_the_user_names_one(
        host, name, called):
    pose_as(host, name, UNKNOWN)
    output = host.run("ibv_rc_pingpong", status=1)
    assert re.search(f"no device: {called} .* is too new", output)
    assert "libsofthfi" not in output
    assert "No IB devices found" in output

    host.environment["SOFTHFI_RDMA_CORE"] = "44"
    for output in host.run_pair("ibv_rc_pingpong"):
        assert "8192000 bytes" in output


@pytest.mark.only("embedded")
@pytest.mark.parametrize("release, complaint", [
    ("65", "does not have the private layouts of rdma-core 65"),
    ("34", "does not have the private layouts of rdma-core 34"),
    ("new", "is 'new', and takes a release from 33 to 65"),
    ("66", "is '66', and takes a release from 33 to 65")])
def test_a_wrong_word_for_the_layout_is_found_out(host, release, complaint):
    host.environment["SOFTHFI_RDMA_CORE"] = release
    assert complaint in host.run("ibv_rc_pingpong", status=1)


@pytest.mark.only("module")
def test_an_unknown_release_leaves_other_providers_alone(host):
    pose_as(host, "libibverbs.so.1.19.66.0", UNKNOWN)
    as_root("ip", "link", "add", "spare", "up", "type", "veth")
    as_root("rdma", "link", "add", "rxe0", "type", "rxe", "netdev", "spare")
    try:
        output = host.run("ibv_devinfo")
        assert "rxe0" in output and "no device: rdma-core 66" in output
        as_root("rmmod", "softhfi")
        output = host.run("ibv_devinfo")
        assert "rxe0" in output and "softhfi" not in output
    finally:
        as_root("modprobe", "softhfi")
        as_root("rdma", "link", "delete", "rxe0")
        as_root("ip", "link", "delete", "spare")
