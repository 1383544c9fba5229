# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""
Usage: mads.py DEVICE SCENARIO [ARGUMENT]
Uses a umad node directly. With the module, the answers are Linux's own.
"""
import errno
import fcntl
import os
import pathlib
import select
import signal
import struct
import sys
import time

HEADER = struct.Struct("=5I4s4s2s6B16s4sH6x")
ENABLE_PKEY, REGISTER, UNREGISTER = 0x1b03, 0xc01c1b01, 0x40041b02
GET, SET = 1, 2
SA, VENDOR, OUI = 3, 0x33, b"\x02\x53\x57"
BROADCAST = "ff12:401b:ffff:0000:0000:0000:ffff:ffff"

device = sys.argv[1]
[node] = [path.parent.name for path in
          pathlib.Path("/sys/class/infiniband_mad").glob("umad*/ibdev")
          if path.read_text().strip() == device and
          (path.parent / "port").read_text().strip() == "1"]


def own(name):
    path = pathlib.Path("/sys/class/infiniband", device, "ports/1", name)
    return path.read_text().strip()


def fails(number, call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        assert error.errno == number, error
    else:
        raise AssertionError(f"{call} has not failed")


def mad(kind, method, attribute=1, tid=1, rest=b"", rmpp_flags=0):
    start = struct.pack(">4B4xQH6x2xB9x", 1, kind, 1 + (kind == SA), method,
                        tid, attribute, rmpp_flags)
    return (start + (b"\0" + OUI) * (kind == VENDOR) + rest).ljust(256, b"\0")


class Umad:
    def __init__(self):
        self.fd = os.open(f"/dev/infiniband/{node}", os.O_RDWR | os.O_NONBLOCK)
        fcntl.ioctl(self.fd, ENABLE_PKEY)

    def register(self, kind, *methods, rmpp=0):
        request = bytearray(struct.pack(
            "=I2Q3B3sBx", 0, sum(1 << method for method in methods), 0,
            kind != 1, kind, 1 + (kind == SA), OUI, rmpp))
        fcntl.ioctl(self.fd, REGISTER, request)
        return request[0]

    def send(self, agent, lid, data, timeout=0, retries=0):
        os.write(self.fd, HEADER.pack(
            agent, 0, timeout, retries, 0, (data[1] != 1).to_bytes(4, "big"),
            b"\x80\x01\0\0", lid.to_bytes(2, "big"), *[0] * 6, b"", b"", 0) +
            data)

    def is_readable(self, seconds=30):
        return bool(select.select([self.fd], [], [], seconds)[0])

    def receive(self):
        """Returns the status, and the MAD."""
        assert self.is_readable()
        message = os.read(self.fd, 1 << 20)
        return HEADER.unpack_from(message)[1], message[HEADER.size:]


def agents():
    umad, other = Umad(), Umad()
    fails(errno.EAGAIN, os.read, umad.fd, 1000)
    assert [umad.register(VENDOR) for _ in range(31)] == list(range(31))
    assert umad.register(VENDOR, GET) == 31
    fails(errno.ENOMEM, umad.register, VENDOR)
    fails(errno.EINVAL, other.register, VENDOR, GET, SET)
    assert other.register(VENDOR, SET) == 0
    fcntl.ioctl(umad.fd, UNREGISTER, struct.pack("I", 7))
    fails(errno.EINVAL, fcntl.ioctl, umad.fd, UNREGISTER, struct.pack("I", 7))
    assert umad.register(SA) == 7
    fails(errno.EINVAL, fcntl.ioctl, umad.fd, ENABLE_PKEY)
    os.close(umad.fd)
    assert other.register(VENDOR, GET) == 1


def timeouts():
    client, server, lid = Umad(), Umad(), int(own("lid"), 16)
    client.register(VENDOR)
    client.send(0, lid, mad(VENDOR, GET), 30000)
    status, response = client.receive()
    assert (status, response[3:6]) == (0, b"\x81\x00\x0c")

    server.register(VENDOR, GET)
    start = time.monotonic()
    client.send(0, lid, mad(VENDOR, GET, tid=5), 100, 2)
    fails(errno.EINVAL, client.send, 0, lid, mad(VENDOR, GET, tid=5), 100)
    status, header = client.receive()
    assert (status, len(header), header[15]) == (errno.ETIMEDOUT, 24, 5)
    assert time.monotonic() - start > 0.28
    copies = [server.receive()[1] for _ in range(3)]
    assert len(set(copies)) == 1 and not server.is_readable(0)

    # The first response is too late, so only the second is delivered.
    client.send(0, lid, mad(VENDOR, GET, tid=6), 30000)
    for request in copies[0], server.receive()[1]:
        server.send(0, lid, request[:3] + b"\x81" + request[4:])
    assert client.receive()[1][15] == 6 and not client.is_readable(0)


def ask(umad, tids, timeout=30000):
    """With no agent to take them, the port refuses them at once."""
    lid = int(own("lid"), 16)
    for tid in tids:
        umad.send(0, lid, mad(VENDOR, GET, tid=tid), timeout)


def expect(umad, tids, status=0):
    got = [umad.receive() for _ in tids]
    assert sorted((each, data[15]) for each, data in got) == [
        (status, tid) for tid in tids]
    assert not umad.is_readable(0)


def bursts():
    umad = Umad()
    umad.register(VENDOR)
    for count in 1, 1, 4, 200, 4:
        ask(umad, range(count))
        expect(umad, range(count))
    # A response ends its request, whether or not anyone reads it.
    for _ in range(2):
        ask(umad, [1], 300)
        assert umad.is_readable()
    time.sleep(0.4)
    expect(umad, [1, 1])
    # Whatever is left of an agent that has gone, a readable node has a MAD.
    ask(umad, range(4))
    fcntl.ioctl(umad.fd, UNREGISTER, struct.pack("I", 0))
    for _ in range(4):
        if umad.is_readable(0.01):
            umad.receive()
    assert not umad.is_readable(0)
    # What has come for an agent outlasts it.
    umad.register(VENDOR)
    ask(umad, [9])
    assert umad.is_readable()
    fcntl.ioctl(umad.fd, UNREGISTER, struct.pack("I", 0))
    expect(umad, [9])


def stopped_service(pid):
    umad = Umad()
    umad.register(VENDOR)
    for ending in signal.SIGCONT, signal.SIGKILL:
        for tid in range(3):
            ask(umad, [tid])
            expect(umad, [tid])
        os.kill(int(pid), signal.SIGSTOP)
        deadline = time.monotonic() + 30
        while ") T " not in pathlib.Path(f"/proc/{pid}/stat").read_text():
            assert time.monotonic() < deadline
            time.sleep(0.001)
        ask(umad, range(2), 20)
        expect(umad, range(2), errno.ETIMEDOUT)
        os.kill(int(pid), ending)
        assert not umad.is_readable(0.1)
    for _ in range(3):
        ask(umad, range(4))
        expect(umad, range(4))


def long_messages():
    client, server, lid = Umad(), Umad(), int(own("lid"), 16)
    client.register(VENDOR, rmpp=1)
    server.register(VENDOR, SET, rmpp=1)
    for size in 217, 432, 100000:
        payload = os.urandom(size)
        client.send(0, lid, mad(VENDOR, SET, 1, size, payload, 1))
        assert server.is_readable()
        fails(errno.ENOSPC, os.read, server.fd, HEADER.size + 256)
        assert server.receive()[1][40:] == payload
    plain = client.register(VENDOR)
    fails(errno.EINVAL, client.send, plain, lid, mad(VENDOR, SET) + b"more")


def is_sm():
    def shows_it():
        return bool(int(own("cap_mask"), 16) & 2)

    path = "/dev/infiniband/" + node.replace("umad", "issm")
    for _ in range(2):
        fd = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        assert shows_it()
        fails(errno.EAGAIN, os.open, path, os.O_RDWR | os.O_NONBLOCK)
        os.close(fd)
    deadline = time.monotonic() + 30
    while shows_it():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def join_broadcast_group():
    umad = Umad()
    umad.register(SA)
    record = (bytes.fromhex((BROADCAST + own("gids/0")).replace(":", "")) +
              bytes(16) + b"\x01")
    # The MGID, the port's GID and the state of membership.
    components = struct.pack(">12xQ", 0x10003)
    umad.send(0, int(own("sm_lid"), 16),
              mad(SA, SET, 0x38, rest=components + record), 5000, 5)
    status, response = umad.receive()
    assert (status, response[4:6]) == (0, b"\0\0")


globals()[sys.argv[2]](*sys.argv[3:])
