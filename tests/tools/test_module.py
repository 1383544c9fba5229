# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What only the kernel module has. These run as root, in the guest."""
import pathlib
import re
import subprocess

import pytest

from host import ADDRESS, finish, wait_until
from test_pingpong import start_endless_pair

pytestmark = pytest.mark.only("module")


def as_root(*command):
    return subprocess.check_output(command, text=True, timeout=60)


def test_rdma_shows_the_device_and_its_objects(host):
    assert re.match(r"link softhfi0/1 .* lid 1 .* state ACTIVE",
                    as_root("rdma", "link"))
    pair = start_endless_pair(host)
    # One PD and CQ, and two QPs, are the MAD layer's.
    assert "pd 3 cq 3 qp 4 cm_id 0 mr 2 ctx 2" in as_root("rdma", "resource")
    qps = re.findall(r"lqpn (\d+) rqpn (\d+) type RC state RTS .* pid (\d+)",
                     as_root("rdma", "resource", "show", "qp"))
    assert qps[0][:2] == qps[1][1::-1]
    assert {int(qp[2]) for qp in qps} == {end.pid for end in pair}


def test_it_unloads_and_reloads(host):
    guid = host.device()["guid"]
    for _ in range(2):
        as_root("rmmod", "softhfi")
        assert not host.devices()
        as_root("modprobe", "softhfi")
        host.run_pair("ibv_rc_pingpong", "-n", 10)
    assert host.device()["guid"] == guid


def test_unloading_under_traffic_ends_in_errors(host):
    watcher = host.start("stdbuf", "-oL", "ibv_asyncwatch")
    assert "async event FD" in watcher.stdout.readline()
    pair = start_endless_pair(host)
    as_root("rmmod", "softhfi")
    as_root("modprobe", "softhfi")
    assert "IBV_EVENT_DEVICE_FATAL" in watcher.stdout.readline()
    for end in pair:
        assert "Failed status" in finish(end, status=1)


def test_two_users_connect_and_see_only_their_own_processes(host):
    server = host.start_server("ibv_rc_pingpong")
    stranger = host.start(host.softhfi, "stat", uid=4242)
    assert "ibv_rc_pingpong" not in finish(stranger)
    finish(host.start("ibv_rc_pingpong", "localhost", uid=4242))
    finish(server)


def test_the_embedded_back_end_works_beside_it(host):
    host.embedded = True
    server = host.start_server("ibv_rc_pingpong")
    counts = {device["back_end"]: len(device["processes"])
              for device in host.devices()}
    assert counts == {"module": 0, "embedded": 1}
    host.run("ibv_rc_pingpong", "localhost")
    finish(server)
    wait_until(lambda: not host.fabric.exists())


def test_a_renamed_device_keeps_its_provider(host):
    as_root("rdma", "dev", "set", "softhfi0", "name", "other")
    try:
        assert pathlib.Path("/sys/class/infiniband/other").exists()
        assert "PORT_ACTIVE" in host.run("ibv_devinfo", "-d", "other")
    finally:
        as_root("rdma", "dev", "set", "other", "name", "softhfi0")


def test_unloading_tells_a_connection_that_the_device_has_gone(host):
    server = host.start_listener("rping", "-s", "-a", ADDRESS)
    as_root("rmmod", "softhfi")
    as_root("modprobe", "softhfi")
    assert "device removal" in finish(server, None)


def test_other_users_in_the_kernel_are_turned_away(host):
    others = ["ib_ipoib", "ib_iser", "ib_srp", "rpcrdma"]
    as_root("modprobe", "-a", *others)
    try:
        assert not list(pathlib.Path("/sys/class/net").glob("ib*"))
        qps = as_root("rdma", "resource", "show", "qp")
        assert sorted(re.findall(r"type (\w+)", qps)) == ["GSI", "SMI"]
        server = host.start_listener("rping", "-s", "-a", ADDRESS, "-C", 1)
        host.run("rping", "-c", "-a", ADDRESS, "-C", 1, "-V")
        finish(server)
    finally:
        as_root("rmmod", *others)


def test_the_device_visits_another_network_namespace(host):
    # The mode changes only while there is no other, and those end late.
    wait_until(lambda: not subprocess.call(
        ["rdma", "system", "set", "netns", "exclusive"], timeout=60))
    as_root("ip", "netns", "add", "away")
    try:
        as_root("rdma", "dev", "set", "softhfi0", "netns", "away")
        assert not as_root("rdma", "link")
        assert "ACTIVE" in as_root("ip", "netns", "exec", "away", "rdma",
                                   "link")
    finally:
        as_root("ip", "netns", "delete", "away")
        wait_until(lambda: not subprocess.call(
            ["rdma", "system", "set", "netns", "shared"], timeout=60))
    wait_until(lambda: "ACTIVE" in as_root("rdma", "link"))
    server = host.start_listener("rping", "-s", "-a", ADDRESS, "-C", 1)
    host.run("rping", "-c", "-a", ADDRESS, "-C", 1, "-V")
    finish(server)
