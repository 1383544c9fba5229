# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Current MPI, OpenSHMEM, UCX and libfabric, from conda-forge."""
import pathlib
import re
import subprocess
import tempfile

import pytest

from host import finish, is_listening
from recipes import commands, follow
from test_mpi import RIGHT

pytestmark = [pytest.mark.application, pytest.mark.slow,
              pytest.mark.only("embedded")]


@pytest.fixture(scope="module")
def environments():
    """tests/CMakeLists.txt has their packages fetched."""
    with tempfile.TemporaryDirectory() as name:
        directory = pathlib.Path(name)
        directory.chmod(0o755)
        for command in commands("From conda-forge"):
            subprocess.run([*command.split(), "--offline", "-q"],
                           cwd=directory, check=True, timeout=200)
        yield list(directory.iterdir())


@pytest.fixture(autouse=True)
def link_environments(host, environments):
    for environment in environments:
        (host.directory / environment.name).symlink_to(environment)


def check_job(host, heading):
    host.hold_fabric()
    before = host.bytes_carried()
    output, _ = follow(host, heading)
    payload = int(re.search(RIGHT.format(2), output)[1])
    assert host.bytes_carried() - before >= payload > 1 << 24
    return output


def test_open_mpi_over_ucx(host):
    host.environment["OMPI_MCA_pml_base_verbose"] = "10"
    assert "component ucx selected" in check_job(host, "Open MPI 5 over UCX")


def test_open_mpi_over_libfabric(host):
    host.environment |= {"OMPI_MCA_mtl_base_verbose": "1",
                         "OMPI_MCA_opal_common_ofi_verbose": "1"}
    output = check_job(host, "Open MPI 5 over libfabric")
    assert "mtl:ofi:provider: verbs;ofi_rxm" in output
    assert "mtl:ofi:provider:domain: softhfi0" in output


def test_openshmem(host):
    check_job(host, "OpenSHMEM")


def test_mpich_over_ucx(host):
    host.environment["UCX_LOG_LEVEL"] = "info"
    assert "rc_verbs/softhfi0:1" in check_job(host, "MPICH 5 over UCX")


def test_mpich_over_libfabric(host):
    host.environment["MPIR_CVAR_DEBUG_SUMMARY"] = "1"
    output = check_job(host, "MPICH 5 over libfabric")
    assert "provider: verbs;ofi_rxm" in output


def test_ucx(host):
    with host.carrying(20 << 20):
        output, [server] = follow(host, "UCX", host.count_listeners)
    assert "Client exit with status 'OK'" in output
    assert server.poll() is None, finish(server, None)


def test_libfabric(host):
    host.environment |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": "loader"}
    with host.carrying(2 * 10 << 20):
        output, [server] = follow(host, "libfabric",
                                  lambda: is_listening(47592))
        finish(server)
    assert re.search(r"^1m +10 +=10 ", output, re.M)
    loaded = (host.directory / f"loader.{server.pid}").read_text()
    assert "calling init: openmpi/lib/libfabric.so.1" in loaded
