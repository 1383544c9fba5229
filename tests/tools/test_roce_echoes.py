# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Quick exchanges whose lengths, traffic classes and routes keep changing."""
import pytest

from network import act_midway, on_the_wire, run_verbs

pytestmark = pytest.mark.roce


@pytest.mark.parametrize("test", ["each_datagram", "messages", "unreliable",
                                  "a_peer"])
@pytest.mark.parametrize("offloads", ["on", "off"])
def test_no_packet_is_spoiled(two, test, offloads):
    for node in two:
        node.administer(f"ethtool -K eth0 tx {offloads} sg {offloads}")
    with on_the_wire(*two):
        assert run_verbs(*two, f"roce_echoes/{test}_*") == 1
    for counters in (node.counters() for node in two):
        assert counters["udp_send_errors"] == counters["out_of_sequence"] == 0


def test_a_new_route_is_taken(two):
    def replace_routes():
        for node in two:
            # Deleting an interface waits for the old route to be freed.
            node.administer("""
                ip route delete 192.0.2.0/24
                ip route add 192.0.2.0/24 dev eth0
                ip link add spare type veth
                ip link delete spare""")

    with on_the_wire(*two):
        act_midway(*two, "roce_echoes/no_datagram_*", replace_routes)
