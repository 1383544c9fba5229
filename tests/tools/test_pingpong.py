# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Stock ibv_devinfo and ibv_rc_pingpong."""
import re

import pytest

from host import finish, wait_until

ENDLESS = ["ibv_rc_pingpong", "-n", 2000000000]


def start_endless_pair(host, *flags):
    server = host.start_server(*ENDLESS, *flags)
    client = host.start(*ENDLESS, *flags, "localhost")

    def both_receive():
        processes = host.device()["processes"]
        return [p["counters"]["rx_packets"] > 9 for p in processes] == [1, 1]

    wait_until(both_receive)
    return server, client


def test_devinfo_shows_an_active_port(host):
    output = host.run("ibv_devinfo", "-v")
    assert re.search(r"hca_id:\s+softhfi0", output)
    assert re.search(r"state:\s+PORT_ACTIVE", output)
    assert re.search(r"GID\[\s*0\]:\s+fe80:", output)


def test_two_commands_meet_with_no_flag_or_setting(host):
    del host.environment["SOFTHFI_FABRIC"]
    for output in host.run_pair("ibv_rc_pingpong"):
        assert "8192000 bytes" in output


@pytest.mark.parametrize("flags, size, count, mechanism", [
    ("-e", 4096, 1000, "pio"),
    ("-g 0", 4096, 1000, "pio"),
    ("-s 1", 1, 1000, "pio"),
    ("-s 8388608 -n 20", 8388608, 20, "sdma"),
])
def test_pingpong_moves_its_bytes(host, flags, size, count, mechanism):
    host.hold_fabric()
    before = host.device()["counters"]
    for output in host.run_pair("ibv_rc_pingpong", "-c", *flags.split()):
        assert f"{2 * size * count} bytes" in output
        assert "invalid data" not in output
    after = host.device()["counters"]
    moved = {name: after[name] - before[name] for name in after}
    assert moved["rx_bytes"] == 2 * size * count
    assert moved[f"{mechanism}_bytes"] == 2 * size * count


def test_stat_shows_who_talks_to_whom(host):
    pair = start_endless_pair(host)
    device = host.device()
    assert device["back_end"] == ("embedded" if host.embedded else "module")
    first, second = device["processes"]
    assert {first["pid"], second["pid"]} == {end.pid for end in pair}
    for near, far in (first, second), (second, first):
        assert (near["command"], near["links"]) == ("ibv_rc_pingpong", 1)
        assert near["qps"] == [{"qpn": far["qps"][0]["dest_qpn"],
                                "dest_qpn": far["qps"][0]["qpn"],
                                "type": "RC", "state": "RTS"}]
    text = host.run(host.softhfi, "stat")
    assert text.count("softhfi0:") == 1
    assert f"RC  RTS to 0x{first['qps'][0]['qpn']:06x}" in text


@pytest.mark.parametrize("flags", ["", "-e", "-s 1000000"])
@pytest.mark.parametrize("victim", [0, 1])
def test_killing_one_end_fails_the_other_and_leaves_nothing(host, victim,
                                                            flags):
    pair = start_endless_pair(host, *flags.split())
    pair[victim].kill()
    assert "Failed status" in finish(pair[1 - victim], status=1)
    if host.embedded:
        wait_until(lambda: not host.fabric.exists())
    else:
        wait_until(lambda: not host.device()["processes"])
        wait_until(lambda: "pd 0 cq 0 qp 0 cm_id 0 mr 0 ctx 0"
                   in host.run("rdma", "resource"))
