# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The suites of verbs/ and of rdma-core, on RoCE devices."""
import pytest

from network import on_the_wire, run_verbs
from test_pyverbs import run_suite

pytestmark = pytest.mark.roce

LEFT_OUT = [
    # These look into rings, or rely on what a ring says of its peer's life.
    "direct*", "sdma/so_is_direct_*", "system_calls/*", "waking/*",
    "peers/death_*", "peers/garbage_*",
    "peers/a_stopped_peer_*", "peers/a_peer_stopped_*",
    "last_sends/by_ring_*", "threads/*real_time*",
    "datagrams/a_forged_source_*", "datagrams/a_stopped_receiver_*",
    # Nothing holds a sender of datagrams back, so these need large sockets.
    "datagrams/a_burst_longer_*", "unreliable/uc_sends_and_writes_of_*",
    "sdma/*unreliable*",
    # These are about InfiniBand's addresses. roce.c has their counterparts.
    "datagrams/a_datagram_can_be_answered_*", "datagrams/bad_datagrams_*",
    "datagrams/groups_hold_*", "connections/loopback_wildcard_*",
    "connections/addresses_that_*", "rates/infiniband_*",
    # Both processes are in one domain, so on one host. They run there.
    "xrc/*",
    # These take long, or have tests of their own.
    "capacity/*", "*faults/*", "roce_echoes/*"]
ON_ONE_HOST = ("@(xrc/*|transfer/send_every_size|roce/a_datagram_shows_*|"
               "datagrams/a_multicast_*|connections/private_data_*)")


@pytest.mark.stack
def test_the_verbs_between_two_hosts(two):
    with on_the_wire(*two, payload=100 << 20):
        assert run_verbs(*two, f"!({'|'.join(LEFT_OUT)})") == 190


@pytest.mark.only("module")
def test_the_modules_own_part_between_two_hosts(two):
    with on_the_wire(*two):
        assert run_verbs(*two, "@(roce/*|sdma/eager*|datagrams/a_multicast_*|"
                         "connections/@(private|refusals|a_killed|a_data)*)"
                         ) == 11


def test_peers_on_one_host_meet_by_rings(lan):
    node = lan.add()
    assert run_verbs(node, node, ON_ONE_HOST) == 11
    counters = node.counters()
    assert counters["pio_packets"] and not counters["udp_rx_packets"]


@pytest.mark.stack
@pytest.mark.timeout(900)
def test_the_suite_of_rdma_core(lan):
    node = lan.add()
    run_suite(node, node.name, is_roce=True)
