# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The answers to requests that an adapter may send, and softhfi does not."""
import collections
import contextlib
import ipaddress
import os
import pathlib
import signal
import socket
import struct
import sys
import zlib

import pytest

from host import wait_until

pytestmark = [pytest.mark.roce, pytest.mark.stack]

PORT, MTU, OWN_QPN = 4791, 1024, 77
IP_MTU_DISCOVER, IP_PMTUDISC_DO = 10, 2
WRITE_ONLY, READ, FLUSH, ATOMIC_WRITE = 0x0a, 0x0c, 0x1c, 0x1d
FIRST, MIDDLE, LAST, ONLY, ACK = range(0x0d, 0x12)
CNP = 0x81
SEQUENCE_ERROR = 0x60

Answer = collections.namedtuple("Answer", "opcode psn syndrome msn")


class Requester:
    """A UDP socket on a bare node, which Linux gives an IP id of zero."""

    def __init__(self, wire, own, target):
        self.wire, self.own, self.target = wire, own, target
        wire.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO)
        wire.bind((own.address, PORT))
        wire.settimeout(30)
        gid = ipaddress.ip_address(f"::ffff:{own.address}").packed.hex(":", 2)
        program = pathlib.Path(__file__).with_name("responder.py").read_text()
        process = target.start(
            sys.executable, "-c", program, target.name, gid, OWN_QPN, 0)
        self.qpn, self.address, self.rkey, self.pid = map(
            int, process.stdout.readline().split())

    def send(self, opcode, psn, length, *, offset=0, before=b"", payload=b"",
             wants_ack=True):
        def bth(congestion_bits):
            return struct.pack("!BxHII", opcode, 0xffff,
                               congestion_bits << 24 | self.qpn,
                               wants_ack << 31 | psn)

        rest = before + struct.pack(
            "!QII", self.address + offset, self.rkey, length) + payload
        size = 8 + 12 + len(rest) + 4
        invariant = struct.pack(
            "!qBbHHHbBh4s4sHHHh", -1, 0x45, -1, 20 + size, 0, 0x4000, -1,
            socket.IPPROTO_UDP, -1, socket.inet_aton(self.own.address),
            socket.inet_aton(self.target.address), PORT, PORT, size, -1)
        icrc = zlib.crc32(invariant + bth(0xff) + rest).to_bytes(4, "little")
        self.wire.sendto(bth(0) + rest + icrc, (self.target.address, PORT))

    def answers(self):
        for _ in range(100000):
            packet = self.wire.recv(2 * MTU)
            if packet[0] != CNP:
                yield Answer(packet[0], int.from_bytes(packet[9:12]),
                             packet[12], int.from_bytes(packet[13:16]))

    def answers_up_to(self, psn):
        answers = []
        for answer in self.answers():
            answers.append(answer)
            if answer.psn == psn:
                break
        return answers

    @contextlib.contextmanager
    def back_to_back(self):
        """The target then finds them all waiting."""
        tasks = pathlib.Path(f"/proc/{self.pid}/task")
        os.kill(self.pid, signal.SIGSTOP)
        wait_until(lambda: all(") T " in stat.read_text()
                               for stat in tasks.glob("*/stat")))
        yield
        os.kill(self.pid, signal.SIGCONT)


@pytest.fixture
def requester(lan):
    target, own = lan.add(), lan.add("bare")
    with own.namespace.entered():
        wire = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    with wire:
        yield Requester(wire, own, target)


def opcodes(answers):
    return [answer.opcode for answer in answers]


def test_each_read_has_its_own_msn(requester):
    with requester.back_to_back():
        for psn in range(4):
            requester.send(READ, psn, 8)
    assert [a.msn for a in requester.answers_up_to(3)] == [1, 2, 3, 4]


def test_a_part_of_a_read_that_is_asked_for_again_is_a_whole_response(
        requester):
    requester.send(READ, 0, 5 * MTU)
    assert opcodes(requester.answers_up_to(4)) == [FIRST, *[MIDDLE] * 3, LAST]
    requester.send(READ, 1, 2 * MTU, offset=MTU)
    assert opcodes(requester.answers_up_to(2)) == [FIRST, LAST]
    requester.send(READ, 3, MTU, offset=3 * MTU)
    assert opcodes(requester.answers_up_to(3)) == [ONLY]


def test_a_repeated_read_cannot_try_another_key(requester):
    """A READ of nothing has its key checked by nobody."""
    requester.send(READ, 0, 0)
    assert opcodes(requester.answers_up_to(0)) == [ONLY]
    requester.send(READ, 0, 8)
    requester.send(WRITE_ONLY, 1, 8, payload=bytes(8))
    assert opcodes(requester.answers_up_to(1)) == [ACK]


def test_atomic_write_and_flush_each_get_a_read_response(requester):
    with requester.back_to_back():
        requester.send(ATOMIC_WRITE, 0, 8, payload=bytes(8), wants_ack=False)
        requester.send(FLUSH, 1, 8, before=(1).to_bytes(4))
        requester.send(WRITE_ONLY, 2, 8, payload=bytes(8))
    assert [(a.opcode, a.psn, a.msn) for a in requester.answers_up_to(2)] == [
        (ONLY, 0, 1), (ONLY, 1, 2), (ACK, 2, 3)]


def test_an_overflowing_socket_draws_a_nak(requester):
    """No later packet comes to show the gap."""
    rmem_max = int(pathlib.Path("/proc/sys/net/core/rmem_max").read_text())
    count = max(rmem_max, 16 << 20) * 2 // MTU
    with requester.back_to_back():
        for psn in range(count):
            requester.send(WRITE_ONLY, psn, MTU, payload=bytes(MTU),
                           wants_ack=psn % 256 == 255)
    nak = next(answer for answer in requester.answers()
               if answer.syndrome == SEQUENCE_ERROR)
    assert 0 < nak.psn < count
