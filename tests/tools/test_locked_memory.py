# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""RLIMIT_MEMLOCK, and huge pages."""
import pathlib

import pytest

GIB = 1 << 30
LIMITED = ["prlimit", "--memlock=65536"]


@pytest.mark.only("embedded")
def test_a_gibibyte_registers_under_a_64_kib_limit(host):
    for output in host.run_pair(*LIMITED, "ibv_rc_pingpong", "-s", GIB,
                                "-n", 1):
        assert f"{2 * GIB} bytes" in output


@pytest.mark.only("module")
def test_the_limit_is_named_when_it_refuses(host):
    host.environment["SOFTHFI_LOG"] = "info"
    command = [*LIMITED, "ibv_rc_pingpong", "-s", 1000000, "-n", 2]
    assert "RLIMIT_MEMLOCK" in host.run(*command, status=1)
    host.run_pair(*command, "-o")


@pytest.mark.only("module")
@pytest.mark.parametrize("embedded", [False, True])
def test_huge_pages_register(host, embedded):
    """In the guest for both back ends, as only there may we reserve them."""
    pathlib.Path("/proc/sys/vm/nr_hugepages").write_text("16")
    host.embedded = embedded
    host.uid = 0
    for output in host.run_pair("ib_write_bw", "-F", "--use_hugepages",
                                "-n", 20):
        assert " 65536 " in output
