# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""
NVMe between softhfi and rxe, in both roles. Linux keeps NVMe in its first
network namespace, so each needs a guest, in which this file is the program.
"""
import contextlib
import os
import pathlib
import subprocess
import sys
import tempfile
import time

import pytest

import storage
from host import BUILD, TOP

pytestmark = [pytest.mark.guests, pytest.mark.only("module")]

ADDRESSES = {"softhfi": "192.0.2.1", "rxe": "192.0.2.2"}
TIME_LIMIT = 600


def meet(directory, own, peer, step):
    """The other guest may be waiting for a kernel, so this takes long."""
    deadline = time.monotonic() + TIME_LIMIT
    (directory / f"{own}.{step}").touch()
    while f"{peer}.{step}" not in (names := os.listdir(directory)):
        assert "failed" not in names and time.monotonic() < deadline
        time.sleep(0.1)


def take_part(directory, own, peer):
    storage.prepare()
    modules = {"softhfi": "softhfi_kverbs", "rxe": "crc32_generic rdma_rxe"}
    storage.shell(f"""modprobe -a virtio_net {modules[own]}
        ip link set eth0 up
        ip address add {ADDRESSES[own]}/24 dev eth0
        rdma link add roce0 type {own} netdev eth0""")
    target, host = (storage.Guide(ADDRESSES[side]) for side in (own, peer))
    target.follow("A disk to export")
    with target.following("The NVMe target", "Ending NVMe"):
        meet(directory, own, peer, "listens")
        host.follow("The NVMe host")
        storage.verify(storage.disk("nvme?n1"))
        assert "error recovery" not in storage.shell("dmesg")
        if own == "softhfi":
            counters = storage.kernel_endpoint("roce0")["counters"]
            assert counters["udp_rx_bytes"] > 20 << 20
            assert counters["udp_corrupt"] == counters["udp_malformed"] == 0
        storage.shell("nvme disconnect -n test")
        meet(directory, own, peer, "has-finished")


def test_nvme_against_rxe_in_both_roles(pytestconfig):
    with contextlib.ExitStack() as stack:
        shared = stack.enter_context(tempfile.TemporaryDirectory(dir=BUILD))
        sockets = stack.enter_context(tempfile.TemporaryDirectory())
        guests = [stack.enter_context(subprocess.Popen(
            [TOP / "scripts/guest", "--fast", f"--timeout={TIME_LIMIT}",
             "--kernel", pytestconfig.getoption("--kernel"),
             f"--cable={sockets}/{own},{sockets}/{peer}", sys.executable, "-B",
             __file__, shared, own, peer], cwd=TOP))
            for own, peer in (("softhfi", "rxe"), ("rxe", "softhfi"))]
        while None in (statuses := [guest.poll() for guest in guests]):
            if any(statuses):
                pathlib.Path(shared, "failed").touch()
            time.sleep(0.1)
        assert statuses == [0, 0]


if __name__ == "__main__":
    take_part(pathlib.Path(sys.argv[1]), *sys.argv[2:])
