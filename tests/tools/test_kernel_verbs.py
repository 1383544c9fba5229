# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The kernel's verbs one by one, and against a hostile peer."""
import os
import socket
import struct
import subprocess

import pytest

from host import BUILD, finish
from network import on_the_wire, run_verbs

pytestmark = [pytest.mark.kverbs, pytest.mark.only("module")]

VERBS_TESTS = 15


@pytest.fixture(scope="module", autouse=True)
def modules():
    names = ["softhfi_consumer", "softhfi_kverbs"]
    subprocess.run(["modprobe", "-a", *names], check=True, timeout=120)
    yield
    subprocess.run(["rmmod", *names], check=True, timeout=120)


def passes(host, program, pattern):
    process = host.start("env", "VERBS_KERNEL=1", "TRUST_PERCENT=3",
                         BUILD / "tests" / program, pattern, uid=os.getuid())
    return finish(process, time_limit=280).count("[       OK ]")


def test_with_a_process_on_the_same_host(host):
    assert passes(host, "verbs-tests", "kernel/*") == VERBS_TESTS


def test_with_a_process_on_another_host(two):
    two[0].environment["VERBS_KERNEL"] = "1"
    with on_the_wire(*two, payload=4 << 20):
        assert run_verbs(*two, "kernel/*") == VERBS_TESTS


def test_a_hostile_peer(host):
    assert passes(host, "trust-tests", "@(hostile|kernel_victim)/*") == 7


def attributes(data):
    found = {}
    while data:
        length, kind = struct.unpack_from("HH", data)
        found[kind & 0x3fff] = data[4:length]
        data = data[(length + 3) & ~3:]
    return found


def ask(family, command, flags, payload=b""):
    """Returns the attributes of a generic netlink family's first answer."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 16) as generic:
        generic.send(struct.pack("IHHIIBBxx", 20 + len(payload), family, flags,
                                 0, 0, command, 1) + payload)
        answer = generic.recv(65536)
    return attributes(answer[20:struct.unpack_from("I", answer)[0]])


def test_smc_finds_no_pci_identity():
    """KASAN reports the read, on a kernel that has it."""
    controller, get_family, get_devices, dump = 16, 3, 6, 0x301
    smcr_device, pci_vendor, pci_device, name = 6, 5, 6, 10
    subprocess.run(["modprobe", "smc"], check=True, timeout=120)
    try:
        family = ask(controller, get_family, 1,
                     struct.pack("HH16s", 20, 2, b"SMC_GEN_NETLINK"))[1]
        device = attributes(ask(struct.unpack("H", family)[0], get_devices,
                                dump)[smcr_device])
    finally:
        subprocess.run(["rmmod", "smc"], check=True, timeout=120)
    assert device[name] == b"softhfi0\0"
    assert device[pci_vendor] == device[pci_device] == bytes(2)
