# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Stock programs and the verbs suite under injected faults."""
import re
import shlex

import pytest

from host import TOP, finish
from network import run_between, run_verbs
from test_mpi import OPEN_MPI, check

LOSSY = "drop=0.05,reorder=0.05,duplicate=0.05,seed=1"
GUIDE = (TOP / "docs/debugging.md").read_text()


def start_with(host, faults, *command):
    """By the option where there is one, and otherwise by the variable."""
    if host.embedded:
        return host.start_plain(host.softhfi, "run", "--fault", faults,
                                *command)
    return host.start("env", f"SOFTHFI_FAULT={faults}", *command)


def rises(host, action):
    host.hold_fabric()
    before = host.device()["counters"]
    action()
    after = host.device()["counters"]
    return {name: after[name] - before[name] for name in after}


def test_bytes_are_right_on_a_lossy_fabric(host):
    def run():
        pattern, count = (
            ("@(transfer|ordering|xrc)/*", 29) if host.embedded else
            ("transfer/@(read_every|lists|compare|many)*", 4))
        process = start_with(host, LOSSY, host.installation /
                             "tests/programs/verbs-tests", pattern)
        assert finish(process, time_limit=280).count("[       OK ]") == count

    rise = rises(host, run)
    for name in "injected_faults", "retries", "duplicates", "out_of_sequence":
        assert rise[name] > 10


@pytest.mark.stack
def test_mpi_is_right_on_a_lossy_fabric(host):
    host.environment["SOFTHFI_FAULT"] = LOSSY
    rise = rises(host, lambda: check(host, OPEN_MPI, 2, "ompi-check",
                                     largest=1 << 20))
    assert rise["retries"] > 10


@pytest.mark.only("embedded")
@pytest.mark.roce
def test_the_icrc_catches_corruption(two):
    server, client = two
    client.run_options += ["--fault", "corrupt=0.05"]
    for output in run_between(*two, "ibv_rc_pingpong", "-n", 300):
        assert "300 iters in" in output
    assert (client.counters()["injected_faults"] >=
            server.counters()["udp_corrupt"] > 10)


@pytest.mark.only("embedded")
@pytest.mark.roce
def test_each_fault_between_two_hosts(two):
    assert run_verbs(*two, "faults/*") == 11


EXAMPLES = re.findall(
    r"^    \$ softhfi run --fault (\S+) (.*)\n((?:    [^$].*\n)+)", GUIDE,
    re.M)


@pytest.mark.parametrize("number", range(2))
def test_the_examples_of_the_guide(host, number):
    faults, command, shown = EXAMPLES[number]
    *program, peer = shlex.split(command)
    server = host.start_server(*program)
    output = finish(start_with(host, faults, *program, peer), None)
    server.kill()
    for line in shown.splitlines():
        assert line.strip(" .") in output


@pytest.mark.only("embedded")
@pytest.mark.parametrize("part, advice", [
    ("dorp=0.1", "any of drop=P, duplicate=P"),
    ("drop", "from 0 to 1"),
    ("drop=5", "such as 0.01 or 1%"),
    ("reorder=nan", "from 0 to 1"),
    ("delay=50", "ns, us, ms or s"),
    ("delay=11s", "up to 10s"),
    ("seed=-1", "whole number"),
    ("fail=3", "3:RETRY_EXC_ERR"),
    ("fail=3:SUCCESS", "error status"),
    ("qp-error=0", "from 1"),
])
def test_a_mistake_is_named_with_the_accepted_forms(host, part, advice):
    output = finish(start_with(host, f"seed=1,{part},drop=0", "true"), 125)
    assert f"'{part}'" in output and advice in output


def test_a_mistake_in_the_variable_keeps_the_device_shut(host):
    process = host.start("env", "SOFTHFI_FAULT=dorp=1", "ibv_devinfo")
    assert "SOFTHFI_FAULT: 'dorp=1' is no fault" in finish(process, None)
    assert process.returncode


@pytest.mark.only("embedded")
def test_the_doctor_is_not_misled_by_faults(host):
    host.environment["SOFTHFI_FAULT"] = "drop=1"
    assert "wrote and read" in host.run_plain(host.softhfi, "doctor")
