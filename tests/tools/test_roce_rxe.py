# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Against Linux's rxe, in both roles, from both back ends."""
import pytest

from network import on_the_wire, run_verbs
from test_roce_programs import rping

pytestmark = [pytest.mark.roce, pytest.mark.stack, pytest.mark.only("module")]

OPERATIONS = ("@(transfer/@(send|write|read)_every_size|"
              "transfer/compare_and_swap_*|roce_faults/some_mebibytes_*|"
              "roce/a_datagram_shows_*)")


@pytest.mark.parametrize("back_end", ["embedded", "module"])
def test_each_operation_and_rping(lan, back_end):
    ours, theirs = lan.add(back_end), lan.add("rxe")
    for pair, version in ((ours, theirs), 4), ((theirs, ours), 6):
        with on_the_wire(ours, payload=10 << 20):
            assert run_verbs(*pair, OPERATIONS) == 6
        with on_the_wire(ours):
            assert run_verbs(*pair, "roce_echoes/@(each|*messages)_*") == 3
        rping(*pair, version)
        rping(*reversed(pair), version)
