# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A network that loses, repeats, reorders, marks and forges packets."""
import pytest

from host import finish, wait_until
from network import act_midway, on_the_wire, run_verbs
from test_roce_programs import rping

pytestmark = pytest.mark.roce

SOME = "roce_faults/some_mebibytes_*"
PACKETS_IN_LEAST_WINDOW = 4


@pytest.mark.stack
def test_a_gibibyte_survives_loss_duplication_and_reordering(lan, two):
    lan.impair(10, 10, 10, 0)
    with on_the_wire(*two, payload=2 << 30):
        assert run_verbs(*two, "roce_faults/a_gibibyte_*") == 1
    receiver, sender = (node.counters() for node in two)
    assert receiver["duplicates"] > 1000 < receiver["out_of_sequence"]
    assert sender["retries"] > 1000 < sender["slowdowns"]


@pytest.mark.stack
def test_connections_survive_heavy_loss(lan, two):
    server, client = two
    lan.impair(150, 300, 100, 0)
    listener = server.start_listener("ucmatose", "-b", server.address,
                                     "-c", 16, "-C", 0)
    output = client.run("ucmatose", "-s", server.address, "-c", 16, "-C", 0)
    assert "return status 0" in output
    assert "return status 0" in finish(listener)


@pytest.mark.stack
def test_total_loss(lan, two):
    with on_the_wire(*two):
        act_midway(*two, "roce_faults/total_loss_*",
                   lambda: lan.switch.administer("ip link delete bridge"))
    assert [node.counters()["retries"] for node in two] == [3, 3]


def test_removing_the_interface(two):
    server, client = two
    watcher = client.start("stdbuf", "-oL", "ibv_asyncwatch", "-d",
                           client.name)
    assert "async event FD" in watcher.stdout.readline()
    with on_the_wire(server):
        act_midway(*two, "roce_faults/losing_the_interface_*",
                   lambda: client.administer("ip link delete eth0"))
    assert any("IBV_EVENT_DEVICE_FATAL" in line for line in watcher.stdout)
    wait_until(lambda: not any(
        device["name"] == client.name and device["netdev"]
        for device in client.devices()))


@pytest.mark.stack
def test_three_senders_into_one_socket_all_progress(lan):
    receiver, *senders = (lan.add() for _ in range(4))

    def command(node, port):
        return (*node.command("ibv_srq_pingpong"), "-p", port, "-q", 4,
                "-r", 8, "-s", 1 << 20, "-m", 4096, "-n", 64, "-e")

    ports = range(18601, 18604)
    with on_the_wire(receiver, *senders, payload=3 * 64 << 20):
        servers = [receiver.start_server(*command(receiver, port), port=port)
                   for port in ports]
        clients = [sender.start(*command(sender, port), receiver.address)
                   for sender, port in zip(senders, ports)]
        for process in clients + servers:
            assert "64 iters in" in finish(process)


def packets_per_ack_request(lan, two, marks):
    """A sender asks a few times in each window, so this follows its size.

    The answers would not do: they merge, or repeat, as the scheduler has it.
    """
    cable = lan.impair(0, 0, 0, marks)
    with on_the_wire(*two, payload=48 << 20):
        run_verbs(*two, SOME)
    requests, asking = map(int, finish(cable).split())
    return requests / asking


@pytest.mark.stack
def test_marks_are_answered_and_the_sender_slows_down(lan, two):
    receiver, sender = two
    when_calm = packets_per_ack_request(lan, two, marks=0)
    calm = receiver.counters()
    assert calm["ecn_marks"] == calm["cnps_sent"] == 0
    lan.switch.administer("ip link add bridge type bridge")
    when_marked = packets_per_ack_request(lan, two, marks=1000)
    marked = receiver.counters()
    assert marked["ecn_marks"] >= marked["cnps_sent"] > 100
    assert sender.counters()["cnps_received"] > 100
    assert sender.counters()["slowdowns"]
    assert when_calm > 3 * when_marked
    assert when_marked < PACKETS_IN_LEAST_WINDOW


@pytest.mark.stack
def test_without_segmentation(two):
    for node in two:
        node.environment["SOFTHFI_SEGMENTATION"] = "off"
    rping(*two)


@pytest.mark.only("module")
@pytest.mark.stack
def test_a_slow_link_fills_the_socket_and_loses_nothing(lan, two):
    lan.split_bursts()
    for node in two:
        node.administer("tc qdisc add dev eth0 root netem rate 100mbit")
    with on_the_wire(*two):
        run_verbs(*two, "@(transfer/read_every_size|"
                  "unreliable/uc_sends_and_writes_of_every_size)")
    assert not any(node.counters()["udp_send_errors"] for node in two)
