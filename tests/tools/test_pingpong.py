# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The stock programs of libibverbs."""
import json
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
    ("-N", 4096, 1000, "pio"),
    ("-o -P", 4096, 1000, "pio"),
    ("-o -O", 4096, 1000, "pio"),
    ("-j", 4096, 1000, "pio"),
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


def test_timestamps_give_plausible_times(host):
    _, output = host.run_pair("ibv_rc_pingpong", "-t")
    cycles = re.search(r"Average receive completion clock cycles = (\d+)",
                       output)
    microseconds = float(re.search(r"([\d.]+) usec/iter", output)[1])
    assert microseconds / 2 < int(cycles[1]) / 1000 < microseconds * 2


@pytest.mark.parametrize("flags", ["", "-e -g 0"])
@pytest.mark.parametrize("kind, size", [
    ("uc", 20000), ("ud", 4096), ("srq", 20000), ("xsrq", 20000)])
def test_other_kinds_of_qp(host, kind, size, flags):
    host.hold_fabric()
    before = host.device()["counters"]["rx_bytes"]
    host.run_pair(f"ibv_{kind}_pingpong", "-s", size, "-n", 200,
                  *flags.split())
    assert host.device()["counters"]["rx_bytes"] - before >= 2 * 200 * size


def test_asyncwatch_waits_undisturbed_by_traffic(host):
    watcher = host.start("stdbuf", "-oL", "ibv_asyncwatch")
    assert "softhfi0: async event FD" in watcher.stdout.readline()
    host.run_pair("ibv_rc_pingpong")
    assert watcher.poll() is None
    watcher.terminate()
    assert finish(watcher, status=None) == ""


def test_stat_shows_who_talks_to_whom(host):
    pair = start_endless_pair(host)
    device = host.device()
    assert device["back_end"] == ("embedded" if host.embedded else "module")
    first, second = device["processes"]
    assert {first["pid"], second["pid"]} == {end.pid for end in pair}
    for near, far in (first, second), (second, first):
        assert (near["command"], near["links"]) == ("ibv_rc_pingpong", 1)
        [qp], [peer] = near["qps"], far["qps"]
        assert (qp["qpn"], qp["type"], qp["state"], qp["retries"]) == (
            peer["dest_qpn"], "RC", "RTS", 0)
    text = host.run(host.softhfi, "stat")
    assert text.count("softhfi0:") == 1
    assert f"RC  RTS to 0x{first['qps'][0]['qpn']:06x}" in text


@pytest.mark.parametrize("flags", ["", "-e", "-s 1000000"])
@pytest.mark.parametrize("victim", [0, 1])
def test_killing_one_end_fails_any_send_and_leaves_nothing(host, victim,
                                                           flags):
    pair = start_endless_pair(host, *flags.split())
    survivor = pair[1 - victim]

    def only_waits_to_receive():
        """As on an adapter, it then never learns of the death."""
        return any(
            process["pid"] == survivor.pid and not process["links"] and
            [(qp["state"], qp["sq_depth"]) for qp in process["qps"]] ==
            [("RTS", 0)]
            for device in host.devices() for process in device["processes"])

    pair[victim].kill()
    wait_until(lambda: survivor.poll() is not None or only_waits_to_receive())
    if survivor.poll() is None:
        survivor.kill()
    else:
        assert "Failed status" in finish(survivor, status=1)
    if host.embedded:
        wait_until(lambda: not host.fabric.exists())
    else:
        wait_until(lambda: not host.device()["processes"])
        # What is left is the MAD layer's, with QP0 and QP1.
        wait_until(lambda: "pd 1 cq 1 qp 2 cm_id 0 mr 0 ctx 0"
                   in host.run("rdma", "resource"))


def test_watching_shows_queues_and_rising_counters(host):
    start_endless_pair(host)
    watcher = host.start_plain(host.softhfi, "stat", "--watch", "--json")
    first, second = (json.loads(watcher.stdout.readline())["devices"][0]
                     for _ in range(2))
    assert second["counters"]["rx_bytes"] > first["counters"]["rx_bytes"]
    # ibv_rc_pingpong keeps up to 500 receives posted.
    wait_until(lambda: all(0 < process["qps"][0]["rq_depth"] <= 500
                           for process in host.devices()[0]["processes"]))
