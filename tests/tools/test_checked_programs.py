# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Correct programs under --check and --worst-case: no error, no failure."""
import pytest

from examples import reports
from host import ADDRESS, TOP, finish
from network import run_between, run_verbs
from test_mpi import MPICH, OPEN_MPI, check
from test_pyverbs import run_suite

MODES = [pytest.param(f"--check --worst-case={seed}", id=f"seed{seed}",
                      marks=[pytest.mark.slow] * (seed > 1))
         for seed in range(1, 6)]
pytestmark = [pytest.mark.only("embedded"),
              pytest.mark.parametrize("mode", ["--check", *MODES])]


def assert_no_error(*outputs):
    for output in outputs:
        assert "error" not in dict(reports(output)), output


def test_pingpongs_and_perftest(host, mode):
    host.run_options += mode.split()
    for command in [
            "ibv_rc_pingpong -c -e", "ibv_uc_pingpong -c", "ibv_ud_pingpong",
            "ibv_srq_pingpong -c", "ibv_xsrq_pingpong", "ib_send_bw -F -e",
            "ib_write_lat -F -s 4096", "ib_read_bw -F", "ib_atomic_lat -F"]:
        assert_no_error(*host.run_pair(*command.split(), "-n", 600))


def test_rping(host, mode):
    host.run_options += mode.split()
    server = host.start_listener("rping", "-s", "-V", "-C", 50)
    assert_no_error(host.run("rping", "-c", "-V", "-C", 50, "-a", ADDRESS),
                    finish(server))


def test_mpi(host, mode):
    host.run_options += mode.split()
    assert_no_error(check(host, OPEN_MPI, 2, "ompi-check", largest=1 << 20))
    # UCX does not poll after arming.
    host.run_options += ["--check=no-arming", "--worst-case=no-arming"][
        :len(mode.split())]
    assert_no_error(check(host, MPICH, 2, "mpich-check", largest=1 << 20))


@pytest.mark.roce
def test_between_hosts(two, mode):
    for node in two:
        node.run_options += mode.split()
    assert_no_error(*run_between(*two, "ibv_rc_pingpong", "-c", "-n", 100))
    assert run_verbs(*two, "transfer/@(read_every|compare|lists)*") == 3


@pytest.mark.slow
def test_the_verbs_suite(host, mode):
    lines = (TOP / "tests/tools/unchecked_tests.txt").read_text().splitlines()
    left_out = "|".join(line for line in lines if line[:1].isalpha())
    host.run_options += mode.split()
    process = host.start(host.installation / "tests/programs/verbs-tests",
                         f"!({left_out})")
    assert finish(process, time_limit=280).count("[       OK ]") == 186


@pytest.mark.slow
def test_pyverbs(host, mode):
    host.run_options += mode.split()
    may_fail = []
    if "worst" in mode:
        # The suite reads a receive's buffer after it has posted it again.
        host.run_options += ["--worst-case=no-receive-buffer"]
        # This takes its sends for complete as soon as they are posted.
        may_fail = ["tests.test_cq.CQTest.test_resize_cq"]
    run_suite(host, "softhfi0", is_roce=False, may_fail=may_fail)
