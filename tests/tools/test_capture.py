# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Captures, as tshark reads them."""
import collections
import re
import shlex
import stat
import subprocess

import pytest

from host import TOP, finish, wait_until
from network import run_between

SEND_FIRST, SEND_MIDDLE, SEND_LAST, ACKNOWLEDGE = 0, 1, 2, 17
Packet = collections.namedtuple("Packet", "opcode qpn psn protocols info")
PINGPONG = "ibv_rc_pingpong", "-n", 20, "-s", 4096, "-m", 1024


def capturing(host, *command, file="f.pcap"):
    """The words that put a command under a capture."""
    if host.embedded:
        return host.softhfi, "run", "--capture", file, *command
    return "env", f"SOFTHFI_CAPTURE={file}", *command


def read(host, file="f.pcap"):
    fields = ["infiniband.bth.opcode", "infiniband.bth.destqp",
              "infiniband.bth.psn", "frame.protocols", "_ws.col.Info"]
    output = subprocess.run(
        ["tshark", "-r", host.directory / file, "-T", "fields",
         "--disable-protocol", "rpcordma", "--disable-protocol",
         "infiniband.eoib", *(f"-e{name}" for name in fields)],
        capture_output=True, text=True, check=True, timeout=200).stdout
    assert "malformed" not in output.lower()
    rows = (line.split("\t") for line in output.splitlines())
    return [Packet(*(int(number, 0) for number in row[:3]), *row[3:])
            for row in rows]


def check_pingpong(packets, output, acknowledged=2):
    """Each direction has every packet once, in order."""
    ends = re.findall(r"QPN (0x\w+), PSN (0x\w+)", output)
    answers = 0
    for (_, first), (qpn, _) in ends, reversed(ends):
        first, qpn = int(first, 0), int(qpn, 0)
        sends = [packet for packet in packets
                 if packet.qpn == qpn and packet.opcode != ACKNOWLEDGE]
        # One that was sent again, as its ACK was late, counts once.
        assert list({packet.psn: packet.opcode for packet in sends}.items()
                    ) == [((first + number) % 2**24, opcode)
                          for number, opcode in enumerate(
                          [SEND_FIRST, SEND_MIDDLE, SEND_MIDDLE,
                           SEND_LAST] * 20)]
        assert len(sends) < 2 * 80
        answers += any(
            packet.qpn != qpn and packet.opcode == ACKNOWLEDGE and
            packet.psn == (first + 79) % 2**24 for packet in packets)
    assert answers == acknowledged


def run_pair(host, server, client):
    listener = host.start_server(*server)
    output = host.run(*client, "localhost")
    finish(listener)
    return output


def test_both_ends_go_into_one_private_file(host):
    command = capturing(host, *PINGPONG, file="two words.pcap")
    output = run_pair(host, command, command)
    check_pingpong(read(host, "two words.pcap"), output)
    mode = (host.directory / "two words.pcap").stat().st_mode
    assert stat.S_IMODE(mode) == 0o600


@pytest.mark.only("embedded")
def test_the_example_of_the_guide(host):
    guide = (TOP / "docs/debugging.md").read_text()
    server, client, tshark, shown = re.search(
        r"\$ softhfi (run --capture .*) &\n +\$ softhfi (.*) localhost\n"
        r" +\$ (tshark .*)\n((?: +\d.*\n)+)", guide).groups()
    for _ in range(2):
        run_pair(host, *([host.softhfi, *shlex.split(words)]
                         for words in (server, client)))
    output = host.run_plain(*shlex.split(tshark))
    for line in shown.splitlines():
        assert re.search(r"RC [\w ]+(?= QP)", line)[0] in output
    # The second run has replaced the first.
    assert len({packet.qpn for packet in read(host)}) == 2


@pytest.mark.only("embedded")
def test_one_end_is_enough_for_both_directions(host):
    output = run_pair(host, PINGPONG, capturing(host, *PINGPONG))
    check_pingpong(read(host), output, acknowledged=1)


def check_connection(packets):
    # One that was slow to be answered has been sent again, and acknowledged.
    summaries = list(dict.fromkeys(packet.info for packet in packets
                                   if "MsgRcptAck" not in packet.info))
    assert summaries[:2] == ["CM: ConnectRequest", "CM: ConnectReply"]
    for wanted in "Read Request", "Read Response", "Write Only", "Disconnect":
        assert any(wanted in summary for summary in summaries)
    return summaries


def rping(role, address="127.0.0.1", port=7174):
    return "rping", role, "-C", 1, "-a", address, "-p", port


@pytest.mark.parametrize("captured", [
    pytest.param("c", marks=pytest.mark.only("embedded")), "s", "cs"])
def test_connection_management_is_there(host, captured):
    def command(role):
        words = rping(f"-{role}")
        return capturing(host, *words) if role in captured else words

    listener = host.start_listener(*command("s"))
    # Another connection meanwhile is no business of this capture's.
    other = host.start_listener(*rping("-s", port=7175), listeners=2)
    host.run(*rping("-c", port=7175))
    host.run(*command("c"))
    finish(listener)
    finish(other)
    assert check_connection(read(host))[2] == "CM: ReadyToUse"
    requests = subprocess.check_output(
        ["tshark", "-r", host.directory / "f.pcap", "-T", "fields", "-e",
         "infiniband.cm.req"], text=True, timeout=200)
    assert len(set(requests.split())) == 1


@pytest.mark.roce
@pytest.mark.parametrize("captured", [
    0, pytest.param(1, marks=pytest.mark.only("embedded"))])
def test_connection_management_between_hosts(two, captured):
    server, client = two
    two[captured].environment["SOFTHFI_CAPTURE"] = "f.pcap"
    listener = server.start_listener(*rping("-s", server.address))
    client.run(*rping("-c", server.address))
    finish(listener)
    check_connection(read(server))


@pytest.mark.only("embedded")
def test_every_kind_of_packet_is_decoded(host):
    output = host.run(*capturing(
        host, host.installation / "tests/programs/verbs-tests",
        "@(transfer/@(compare|inline)*|datagrams/a_datagram_can*|"
        "xrc/an_srq_outside*|windows/*invalid*)"))
    assert "PASSED" in output
    opcodes = {packet.opcode for packet in read(host)}
    assert opcodes >= {0x04, 0x06, 0x11, 0x12, 0x13, 0x17, 0x65, 0xa4}


@pytest.mark.only("embedded")
@pytest.mark.roce
@pytest.mark.parametrize("version, protocol", [(4, "ip"), (6, "ipv6")])
def test_roce_between_hosts(two, version, protocol):
    server, client = two
    client.run_options += ["--capture", "f.pcap"]
    output = run_between(*two, *PINGPONG, version=version)[1]
    packets = read(client)
    check_pingpong(packets, output)
    assert all(f"eth:ethertype:{protocol}:udp:infiniband" in packet.protocols
               for packet in packets)


@pytest.mark.only("embedded")
@pytest.mark.roce
def test_roce_within_a_host(lan):
    node = lan.add()
    node.run_options += ["--capture", "f.pcap"]
    output = run_between(node, node, *PINGPONG)[1]
    packets = read(node)
    check_pingpong(packets, output)
    assert all("ip:udp:infiniband" in packet.protocols for packet in packets)


@pytest.mark.only("embedded")
def test_a_full_disk_ends_the_capture_and_not_the_traffic(host):
    (host.directory / "small").mkdir()
    script = """mount -t tmpfs -o size=32k none small
        "$@"; cp small/f.pcap ."""
    host.fabric.mkdir()
    host.fabric.chmod(0o777)
    server = host.start_server(*PINGPONG)
    output = host.run_plain(
        "unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec",
        script, "sh", *capturing(host, *PINGPONG, "localhost",
                                 file="small/f.pcap"))
    assert "20 iters in" in output and "20 iters in" in finish(server)
    assert output.count("f.pcap: No space left on device") == 1
    assert 20 < len(read(host)) < 80


@pytest.mark.only("embedded")
def test_a_killed_program_leaves_a_whole_file(host):
    command = capturing(host, "ibv_rc_pingpong", "-n", 1 << 30)
    ends = [host.start_server(*command), host.start(*command, "localhost")]
    wait_until(lambda: (host.directory / "f.pcap").stat().st_size > 100000)
    for end in ends:
        end.kill()
        end.wait()
    assert len(read(host)) > 80


@pytest.mark.only("embedded")
@pytest.mark.parametrize("file, cause", [
    ("missing/f.pcap", "No such file or directory"),
    (".", "Is a directory"),
    ("/dev/null", "not a regular file")])
def test_a_bad_file_is_named(host, file, cause):
    output = host.run_plain(*capturing(host, "true", file=file), status=125)
    assert file in output and cause in output


def test_the_variable_never_spoils_another_file(host):
    text = "These are notes, and no capture.\n"
    host.run_plain("sh", "-c", 'printf %s "$1" >notes', "sh", text)
    process = host.start("env", "SOFTHFI_CAPTURE=notes", "ibv_devinfo")
    assert "notes holds something other" in finish(process, None)
    assert process.returncode
    assert (host.directory / "notes").read_text() == text
