# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The kernel's own users of RDMA, as docs/storage.md sets them up."""
import contextlib
import errno
import pathlib
import random
import re
import socket
import threading

import pytest

import storage
from cluster import load_module
from host import ADDRESS, finish, wait_until
from network import Namespace
from storage import (Guide, carrying, disk, jobs_of, kernel_endpoint,
                     kernel_qps, moved, shell, start_fio, verify)

pytestmark = [pytest.mark.kverbs, pytest.mark.only("module")]

NVME_DISK, SCSI_DISK = "nvme?n1", "sd?"
ROCE_ADDRESS = "192.0.2.1"
LAP = 4 << 20
ISER = "The iSER target", "The iSER initiator", "Ending iSER"


@pytest.fixture(scope="module", autouse=True)
def ram_disk():
    storage.prepare()
    Guide(ADDRESS).follow("A disk to export")


def unload_kverbs():
    wait_until(lambda: not shell("rmmod softhfi_kverbs", None))


@pytest.fixture(autouse=True)
def kverbs():
    """After each test, nothing may be left that keeps the module in use."""
    shell("modprobe softhfi_kverbs")
    yield
    unload_kverbs()


@pytest.fixture
def module_with(request):
    def reload(*parameters):
        unload_kverbs()
        load_module(*parameters)
        shell("modprobe softhfi_kverbs")

    reload(request.param)
    yield
    reload()


@pytest.fixture
def infiniband():
    return "softhfi0", Guide(ADDRESS)


@pytest.fixture
def roce():
    shell(f"""modprobe dummy
        ip link add cable mtu 9000 up type dummy
        ip address add {ROCE_ADDRESS}/24 dev cable
        rdma link add roce0 type softhfi netdev cable""")
    yield "roce0", Guide(ROCE_ADDRESS)
    shell("rdma link delete roce0 || true; ip link delete cable")


@pytest.fixture(params=["infiniband", "roce"])
def either(request):
    return request.getfixturevalue(request.param)


def test_nvme_with_every_size(either):
    name, guide = either
    with guide.nvme(), carrying(name, 40 << 20):
        verify(disk(NVME_DISK))


def test_nvme_with_a_shared_receive_queue(infiniband):
    shell("rmmod nvmet_rdma || true; modprobe nvmet-rdma use_srq=1")
    with infiniband[1].nvme():
        assert shell("rdma resource show srq")
        verify(disk(NVME_DISK))
    shell("rmmod nvmet_rdma")


def test_nfs(either):
    name, guide = either
    data = random.Random(1).randbytes(3 << 20)
    with guide.following("Mounting NFS", "Ending NFS"):
        assert re.search(r"vers=4\.2.*proto=rdma", shell("cat /proc/mounts"))
        with carrying(name, 40 << 20):
            verify("/run/mnt/file")
        pathlib.Path("/run/export/other").write_bytes(data)
        assert pathlib.Path("/run/mnt/other").read_bytes() == data


def test_iser_to_a_target_in_user_space(either):
    name, guide = either
    with guide.following(*ISER), carrying(name, 20 << 20):
        verify(disk(SCSI_DISK))


def test_srp(infiniband):
    name, guide = infiniband
    with guide.following("The SRP target", "The SRP initiator", "Ending SRP"):
        with carrying(name, 40 << 20):
            verify(disk(SCSI_DISK))
    shell("rmmod ib_srp ib_srpt")


def stream(data, address):
    """Returns what arrives by TCP in the namespace "far"."""
    far = Namespace(False, path="/run/netns/far")
    with far.entered():
        listener = socket.create_server((address, 0))
    far.close()
    with listener, socket.create_connection(listener.getsockname(), 60) as out:
        sender = threading.Thread(target=out.sendall, args=[data])
        sender.start()
        with listener.accept()[0] as peer, peer.makefile("rb") as file:
            arrived = file.read(len(data))
        sender.join()
    return arrived


@pytest.mark.parametrize("mode", ["datagram", "connected"])
@pytest.mark.parametrize("module_with", ["devices=2"], indirect=True)
def test_ipoib(module_with, host, mode):
    guide = Guide(ADDRESS)
    guide.variables["MODE"] = mode
    data = random.Random(2).randbytes(4 << 20)
    with guide.following("Two IPoIB interfaces", "Ending IPoIB"):
        with carrying("softhfi1", len(data)):
            assert stream(data, "203.0.113.2") == data
        types = {qp["type"] for qp in kernel_endpoint("softhfi1")["qps"]}
        assert types == {"datagram": {"UD"}, "connected": {"UD", "RC"}}[mode]
        for address in ADDRESS, "127.0.0.1", "203.0.113.1":
            rping = "rping", "-a", address, "-C", 1, "-V"
            server = host.start_listener(*rping, "-s")
            host.run(*rping, "-c")
            finish(server)


@pytest.mark.parametrize("module_with", ["share_roce=1"], indirect=True)
def test_the_kernel_gets_no_socket_of_a_process(module_with, roce, host):
    def count_sockets():
        return len(shell("ss -Haun sport 4791").splitlines())

    name, guide = roce
    first, _ = (
        host.start_server("ibv_rc_pingpong", "-d", name, "-g", 1, "-p", port,
                          port=port) for port in (18515, 18516))
    first.kill()
    wait_until(lambda: len(storage.device(name)["processes"]) == 1)
    # QP1 has one, and that of the first cannot leave the middle of the group.
    assert count_sockets() == 3
    with guide.nvme():
        disk(NVME_DISK)
        assert count_sockets() == 4


def test_the_thread_of_an_unused_qp_is_idle():
    shell("modprobe ib_ipoib")
    try:
        wait_until(lambda: shell("ps -o state= -C kverbs/softhfi0") == "I\n")
    finally:
        shell("rmmod ib_ipoib")


def test_stat_and_rdma_show_the_same_qps(infiniband):
    with infiniband[1].nvme():
        disk(NVME_DISK)
        listed = re.findall(r"lqpn (\d+) rqpn (\d+) type RC state RTS",
                            shell("rdma resource show qp"))
        qps = kernel_endpoint("softhfi0")["qps"]
        assert len(listed) >= 4
        assert sorted((int(own), int(peer)) for own, peer in listed) == sorted(
            (qp["qpn"], qp["dest_qpn"]) for qp in qps if qp["state"] == "RTS")
        assert "\n  the kernel, links 1\n" in shell("softhfi stat")


# Under I/O

def await_traffic(name, fio, payload):
    before = moved(name)
    wait_until(lambda: fio.poll() is not None or
               moved(name) - before > payload)
    assert fio.poll() is None, jobs_of(fio)


@contextlib.contextmanager
def under_io(name, pattern=NVME_DISK):
    """Gives fio, once it is under way. It writes and verifies in laps."""
    fio = start_fio(disk(pattern), "--name=load", "--bsrange=4k-256k",
                    f"--size={LAP}", "--loops=100000")
    try:
        await_traffic(name, fio, 1 << 20)
        yield fio
    finally:
        fio.kill()
        fio.wait()


def assert_goes_on(name, fio):
    """Until the lap that was under way, and another, have been verified."""
    await_traffic(name, fio, 5 * LAP)
    fio.terminate()
    [job] = jobs_of(fio)
    assert not job["error"] and job["read"]["io_bytes"] >= 2 * LAP


def assert_failed(fio):
    [job] = jobs_of(fio)
    assert job["error"] in (errno.EIO, errno.ENOLINK)


def controller(name):
    [path] = pathlib.Path("/sys/class/nvme").glob(f"nvme*/{name}")
    return path


def test_a_controller_reset_ends_in_recovery(either):
    name, guide = either
    with guide.nvme(), under_io(name) as fio:
        before = kernel_qps(name)
        controller("reset_controller").write_text("1")
        wait_until(lambda: before.isdisjoint(kernel_qps(name)))
        assert_goes_on(name, fio)


def test_a_port_taken_down_ends_in_recovery(infiniband):
    name, guide = infiniband
    with guide.nvme(), under_io(name) as fio:
        shell("softhfi port softhfi0/1 --state down")
        try:
            wait_until(lambda: controller("state").read_text() != "live\n")
        finally:
            shell("softhfi port softhfi0/1 --state up")
        assert_goes_on(name, fio)


def test_a_removed_target_ends_in_an_error(infiniband):
    name, guide = infiniband
    with guide.nvme(), under_io(name) as fio:
        controller("ctrl_loss_tmo").write_text("1")
        shell("rm /sys/kernel/config/nvmet/ports/1/subsystems/test")
        assert_failed(fio)


def test_a_killed_peer_ends_in_an_error(infiniband):
    name, guide = infiniband
    with guide.following(*ISER), under_io(name, SCSI_DISK) as fio:
        guide.kill("tgtd")
        assert_failed(fio)


def test_a_deleted_device_ends_in_an_error(roce):
    name, guide = roce
    with guide.nvme(), under_io(name) as fio:
        shell(f"rdma link delete {name}")
        assert_failed(fio)


def test_faults_of_packets_lose_no_data(infiniband):
    name, guide = infiniband
    faults = "drop=1%,duplicate=1%,reorder=1%,corrupt=1%,seed=3"
    with guide.nvme(), under_io(name) as fio:
        shell(f"softhfi fault --kernel {faults}")
        assert shell("softhfi fault --kernel") == f"kernel: {faults}\n"
        assert_goes_on(name, fio)
        counters = kernel_endpoint(name)["counters"]
        assert counters["injected_faults"] and counters["retries"]


def test_a_failed_qp_ends_in_recovery(infiniband):
    name, guide = infiniband
    with guide.nvme(), under_io(name) as fio:
        before = kernel_qps(name)
        shell("softhfi fault --kernel qp-error=20,fail-call=2:create_qp")
        wait_until(lambda: before.isdisjoint(kernel_qps(name)))
        assert_goes_on(name, fio)


def test_the_kernel_refuses_faults_that_it_cannot_have():
    for fault in "cm-drop=1%", "device-fatal=1", "fail-call=1:alloc_pd":
        assert "the kernel takes no" in shell(
            f"softhfi fault --kernel {fault}", 125)
    assert shell("softhfi fault --kernel") == "kernel: none\n"


def test_without_the_module_the_log_names_it(infiniband):
    guide = infiniband[1]
    shell("rmmod softhfi_kverbs")
    with guide.following("The NVMe target", "Ending NVMe"):
        with pytest.raises(AssertionError):
            guide.follow("The NVMe host")
        assert "need the module softhfi_kverbs" in shell("dmesg")
        shell("modprobe softhfi_kverbs")
        guide.follow("The NVMe host")
        disk(NVME_DISK)
