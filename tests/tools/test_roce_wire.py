# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What is on the wire, as others read it, and what happens to forgeries."""
import collections
import signal
import socket
import subprocess

import pytest

from host import wait_until
from network import on_the_wire, run_between, run_verbs
from test_roce_programs import rping

pytestmark = [pytest.mark.roce, pytest.mark.stack]

ETH_P_ALL = 3
BTH_OFFSET = 14 + 20 + 8
UD_SEND_ONLY = 0x64
MAD_OFFSET = BTH_OFFSET + 12 + 8
CM_OFFSET = MAD_OFFSET + 24
REQ, REJ, RTU, DREQ = 0x10, 0x12, 0x14, 0x15


@pytest.fixture(scope="module")
def scapy():
    """It takes long to load, and far longer in the guest."""
    import scapy.contrib.roce
    import scapy.layers.inet
    import scapy.layers.l2
    import scapy.utils
    return scapy


@pytest.fixture
def tap(lan, two):
    """Sees and sends frames at the first node's port of the switch."""
    lan.split_bursts()
    with lan.switch.entered(), socket.socket(
            socket.AF_PACKET, socket.SOCK_RAW) as tap:
        tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        tap.bind(("port1", ETH_P_ALL))
        tap.setblocking(False)
        yield tap


def frames_from(tap):
    for _ in range(10000):
        try:
            yield tap.recv(10000)
        except BlockingIOError:
            return


def is_roce_on_ipv4(frame):
    return frame[12:14] == b"\x08\x00" and frame[36:38] == (4791).to_bytes(2)


def decode(capture, condition, field):
    return subprocess.run(
        ["tshark", "-r", capture, "--disable-protocol", "rpcordma", "-Y",
         condition, "-T", "fields", "-e", field], check=True, text=True,
        capture_output=True, timeout=60).stdout.split()


def test_tshark_decodes_it_and_scapy_has_the_same_icrc(host, two, tap, scapy):
    frames = []
    with on_the_wire(*two):
        for step in [
                # With Linux's usual rmem_max, the tap holds only one ping.
                lambda: rping(*two, 4, count=1),
                lambda: rping(*two, 6, count=1),
                lambda: run_between(*two, "ibv_uc_pingpong", "-n", 2),
                lambda: run_between(*two, "ibv_ud_pingpong", "-n", 2),
                lambda: run_verbs(*two, "roce_echoes/*messages_*"),
                lambda: run_verbs(*two, "transfer/compare_and_swap_*")]:
            step()
            frames += frames_from(tap)
    capture = str(host.directory / "link.pcap")
    scapy.utils.wrpcap(capture, frames, linktype=1)

    assert not decode(capture, "_ws.malformed || _ws.expert.severity == error"
                      " || (udp && !infiniband)", "frame.number")
    opcodes = collections.Counter(
        int(opcode) for opcode in
        decode(capture, "infiniband", "infiniband.bth.opcode"))
    assert set(opcodes) >= {4, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19,
                            32, 33, 34, 100}
    messages = decode(capture, "infiniband.mad", "infiniband.mad.attributeid")
    assert {int(kind, 16) for kind in messages} >= {0x10, 0x13, 0x14, 0x15}

    ids = set()
    for frame in filter(is_roce_on_ipv4, frames):
        packet = scapy.layers.l2.Ether(frame)
        ids.add(packet["IP"].id)
        packet["BTH"].icrc = None
        assert bytes(packet)[-4:] == frame[-4:]
    assert len(ids) > 10


def test_a_datagram_has_a_udp_checksum_too(two, tap, scapy):
    """The ICRC leaves only 16 bits of proof, as the IP id is not known."""
    for node in two:
        node.administer("ethtool -K eth0 tx off")
    run_between(*two, "ibv_ud_pingpong", "-n", 20)
    frames = [frame for frame in frames_from(tap)
              if is_roce_on_ipv4(frame) and frame[BTH_OFFSET] == UD_SEND_ONLY]
    assert len(frames) == 40
    for frame in frames:
        packet = scapy.layers.l2.Ether(frame)
        packet["UDP"].chksum = None
        assert bytes(packet) == frame


def test_bad_packets_are_dropped_and_counted(lan, two, tap, scapy):
    server, client = two
    program, *flags = "ibv_rc_pingpong", "-e", "-s", 64, "-n", 10**9
    pair = (server.start_server(*server.command(program), *flags),
            client.start(*client.command(program), *flags, server.address))
    send = wait_until(lambda: next((
        frame for frame in frames_from(tap) if is_roce_on_ipv4(frame) and
        frame[BTH_OFFSET] == 4 and
        frame[30:34] == socket.inet_aton(server.address)), None))

    def forge(payload=None, source=client.address, **bth):
        packet = scapy.layers.l2.Ether(send)
        ip, udp = packet["IP"], packet["UDP"]
        ip.src, ip.id, ip.len, ip.chksum = source, 54321, None, None
        udp.len, udp.chksum = None, 0
        for name, value in {"icrc": None, **bth}.items():
            setattr(packet["BTH"], name, value)
        if payload is not None:
            udp.remove_payload()
            udp.add_payload(payload)
        return bytes(packet)

    qpn = int.from_bytes(send[BTH_OFFSET + 5:BTH_OFFSET + 8])
    sound = forge()[BTH_OFFSET:]
    for counter, frame in [
            ("duplicates", forge(migreq=0)),
            ("duplicates", forge(migreq=1)),
            ("udp_corrupt", forge(sound[:20] + b"?" + sound[21:])),
            ("udp_corrupt", forge(sound[:40])),
            ("udp_malformed", forge(sound[:10])),
            ("udp_malformed", forge(sound[:3])),
            ("udp_malformed", forge(opcode=0x1f)),
            ("udp_malformed", forge(opcode=17)),
            ("udp_misaddressed", forge(dqpn=qpn + 1)),
            ("udp_misaddressed", forge(dqpn=qpn ^ 0x800000)),
            ("udp_misaddressed", forge(pkey=0x1234)),
            ("udp_misaddressed", forge(source="192.0.2.77"))]:
        before = server.counters()[counter]
        tap.send(frame)
        wait_until(lambda: server.counters()[counter] > before)

    before = server.counters()["rx_bytes"]
    wait_until(lambda: server.counters()["rx_bytes"] > before)
    assert [end.poll() for end in pair] == [None, None]


@pytest.mark.only("embedded")
def test_only_its_own_peer_makes_a_connection_stale(lan, two, tap, scapy):
    server, client = two
    stranger = lan.add("bare")
    seen = {}

    def await_message(attribute):
        def look():
            for frame in frames_from(tap):
                if is_roce_on_ipv4(frame) and \
                        frame[BTH_OFFSET] == UD_SEND_ONLY:
                    seen.setdefault(frame[MAD_OFFSET + 17], frame)
            return seen.pop(attribute, None)
        return wait_until(look)

    def reason_for_request_from(node):
        """Sends the first request again, as that of another id."""
        frame = bytearray(request)
        frame[CM_OFFSET + 1] ^= 0xff
        packet = scapy.layers.l2.Ether(bytes(frame))
        packet["IP"].src, packet["IP"].chksum = node.address, None
        packet["UDP"].chksum, packet["BTH"].icrc = 0, None
        tap.send(bytes(packet))
        return int.from_bytes(await_message(REJ)[CM_OFFSET + 10:][:2])

    server.start_listener("rping", "-s", "-a", server.address)
    caller = client.start("rping", "-c", "-a", server.address)
    request = await_message(REQ)
    await_message(RTU)
    # Its traffic would crowd the messages out of the tap.
    caller.send_signal(signal.SIGSTOP)
    wait_until(lambda: not list(frames_from(tap)))

    assert reason_for_request_from(stranger) == 8
    assert DREQ not in seen
    assert reason_for_request_from(client) == 10
    await_message(DREQ)
