# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Who gets direct placement, by the device's counters."""
import pytest

from host import finish

DIRECT = ("direct_bytes", "fetched_bytes", "helped_bytes")
SIZE, COUNT = 1 << 20, 20


def moved_directly(host, program, client_uid):
    host.fabric.mkdir()
    host.fabric.chmod(0o777)
    command = [program, "-F", "-s", SIZE, "-n", COUNT, "-t", 2]
    with host.carrying(SIZE * COUNT):
        before = host.device()["counters"]
        server = host.start_server(*command)
        finish(host.start(*command, "localhost", uid=client_uid))
        finish(server)
    after = host.device()["counters"]
    return sum(after[name] - before[name] for name in DIRECT)


@pytest.mark.parametrize("program", ["ib_send_bw", "ib_write_bw",
                                     "ib_read_bw"])
def test_one_user_does(host, program):
    """The module maps only regions that peers may read, as ib_read_bw's."""
    moved = moved_directly(host, program, host.uid)
    if host.embedded or program == "ib_read_bw":
        assert moved >= SIZE * COUNT / 2
    else:
        assert moved == 0


@pytest.mark.only("module")
@pytest.mark.parametrize("embedded", [False, True])
@pytest.mark.parametrize("program, uid", [
    ("ib_send_bw", 0), ("ib_write_bw", 0), ("ib_read_bw", 4242)])
def test_two_users_do_not_even_if_one_is_root(host, embedded, program, uid):
    """In the guest for both back ends, as only there are we sure of root."""
    host.embedded = embedded
    assert moved_directly(host, program, uid) == 0
