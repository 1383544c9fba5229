# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Stock perftest."""
import re

import pytest

pytestmark = pytest.mark.stack

ALL_SIZES = [2 ** power for power in range(1, 24)]


def sizes_measured(output):
    return [int(size) for size in re.findall(r"^ (\d+) +\d+ ", output, re.M)]


@pytest.mark.parametrize("kind", [
    pytest.param("lat", marks=pytest.mark.slow), "bw"])
@pytest.mark.parametrize("operation", [
    "send", pytest.param("write", marks=pytest.mark.slow),
    pytest.param("read", marks=pytest.mark.slow)])
def test_every_size(host, operation, kind):
    _, output = host.run_pair(f"ib_{operation}_{kind}", "-F", "-a", "-n", 5)
    assert sizes_measured(output) == ALL_SIZES


@pytest.mark.parametrize("flags, size", [
    ("-c UC", 65536), ("-c UD", 4096), ("--use-srq", 65536),
    ("-q 64 -n 20", 65536)])
def test_other_kinds_of_qp(host, flags, size):
    for output in host.run_pair("ib_send_bw", "-F", *flags.split()):
        assert sizes_measured(output) == [size]


@pytest.mark.parametrize("command, size", [
    ("ib_send_bw -b -q 16 -n 200", 65536), ("ib_send_lat", 2),
    ("ib_read_lat", 2)])
def test_sleeping_on_events(host, command, size):
    _, output = host.run_pair(*command.split(), "-F", "-e")
    assert sizes_measured(output) == [size]


@pytest.mark.parametrize("kind", ["lat", "bw"])
@pytest.mark.parametrize("atomic", ["FETCH_AND_ADD", "CMP_AND_SWAP"])
def test_atomics(host, atomic, kind):
    _, output = host.run_pair(f"ib_atomic_{kind}", "-F", "-A", atomic)
    assert sizes_measured(output) == [8]
