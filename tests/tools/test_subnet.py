# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Managing a subnet: umad, opensm and the diagnostics."""
import os
import re
import signal
import subprocess

import pytest

from cluster import fields, follow_guide, load_module
from host import NOBODY, finish, wait_until

HOSTS = ["h0", "h1", "h2", "h3"]
SWITCHES = ["leaf0", "leaf1", "spine0", "spine1"]


def cables_in(text):
    """Of a file that "softhfi topology" has printed."""
    return {(node, int(port), peer, int(peer_port))
            for node, lines in re.findall(r'^\w+\t\d+ "(.*)"\n((?:.+\n)*)',
                                          text, re.M)
            for port, peer, peer_port in
            re.findall(r'\[(\d+)\]\t"(.*)"\[(\d+)\]', lines)}


def links(cluster, state):
    output = cluster.tool("iblinkinfo", "--line")
    return {(node.strip(), int(port), peer, int(peer_port))
            for node, port, peer_port, peer in re.findall(
                rf'"(.*)" +\d+ +(\d+)\[.* {state}/.* (\d+)\[.*"(.*)"', output)}


def test_with_no_option_there_is_one_switch(host):
    host.uid = host.uid if host.embedded else os.getuid()
    host.hold_fabric()

    def sent():
        return int(fields(host.run("perfquery", "-x"))["PortXmitData"])

    assert re.findall(r"^(Switch|Ca)\t", host.run("ibnetdiscover"),
                      re.M) == ["Switch", "Ca"]
    assert "SMINFO_MASTER" in host.run("sminfo")
    assert host.run("saquery").count("NodeRecord") == 2
    assert "2 nodes checked, 0 bad" in host.run("ibqueryerrors")
    before = sent()
    host.run_pair("ibv_rc_pingpong", "-n", 10)
    assert sent() - before == 2 * 10 * 4096 // 4


def test_umad_behaves_as_in_linux(cluster):
    cluster.power_on()
    for scenario in "agents", "timeouts", "bursts", "long_messages", "is_sm":
        finish(cluster.start_script(0, scenario))


@pytest.mark.only("embedded")
def test_a_mad_times_out_while_the_service_is_stopped(cluster):
    cluster.power_on()
    [service] = cluster.host.services()
    finish(cluster.start_script(0, "stopped_service", service.name))


def check_discovery(cluster):
    assert links(cluster, "Active") == cables_in(cluster.file.read_text())
    for tool, names in ("ibhosts", HOSTS), ("ibswitches", SWITCHES):
        assert sorted(re.findall(r'"(.*)"', cluster.tool(tool))) == names
    lids = {name: cluster.lid(name) for name in HOSTS + SWITCHES}
    assert {name: int(lid) for lid, name in re.findall(
        r"\tlid\.+(\d+).*?NodeDescription\.+(\w+)", cluster.tool("saquery"),
        re.S)} == lids
    assert cluster.tool("saquery", "-p").count("PathRecord") == 8 * 8
    assert "spine1" in cluster.tool("smpquery", "nodedesc", lids["spine1"])
    assert "h3" in cluster.tool("smpquery", "-D", "nodedesc", "0,1,3,2,2")
    assert "h2" in cluster.tool("smpquery", "-G", "nodedesc",
                                "0x" + cluster.port("h2/1")["guid"])
    assert "Active" in cluster.tool("ibportstate", lids["leaf1"], 3, "query")


def check_traffic(cluster):
    """Its bytes are on the ports that the tables name, and on no other."""
    there = cluster.route("h0", "h2")
    assert [node[:-1] for node, _ in there] == ["h", "leaf", "spine", "leaf"]
    table = cluster.tool("ibroute", cluster.lid("leaf0"))
    assert f"0x{cluster.lid('h2'):04x} {there[1][1]:03}" in table
    for end in cluster.start_pingpong(0, 2, "-n", 25, "-s", 4000):
        finish(end)
    used = there + cluster.route("h2", "h0")
    for node, port, peer, peer_port in cables_in(cluster.file.read_text()):
        if node in ("h0", "leaf0", "spine0"):
            counters = cluster.counters(node, port)
            assert counters["PortXmitData"] == 25000 * ((node, port) in used)
            assert counters["PortRcvData"] == 25000 * (
                (peer, peer_port) in used)
    cluster.tool("perfquery", "-x", "-R", cluster.lid("leaf0"), 1)
    assert not cluster.counters("leaf0", 1)["PortRcvData"]


def check_ibping(cluster):
    cluster.start_tool(3, "ibping", "-S")
    wait_until(lambda: "1 received" in cluster.tool(
        "ibping", "-c", 1, "-f", cluster.lid("h3"), status=None))


def check_faults(cluster):
    assert "8 nodes checked, 0 bad" in cluster.tool("ibqueryerrors")
    cluster.port("spine0/2", "--symbol-errors", 123)
    output = cluster.tool("ibqueryerrors", status=1)
    assert re.search(r'"spine0"\n.*port 2: \[SymbolErrorCounter == 123\]',
                     output, re.S), output

    cluster.port("leaf1/4", "--width", "1x", "--speed", "QDR")
    wait_until(lambda: re.search(r'leaf1" .* 4\[.* 1X +10.0 Gbps Active',
                                 cluster.tool("iblinkinfo", "--line")))
    cables = cables_in(cluster.file.read_text())
    cluster.port("leaf0/3", "--cable", "out")
    assert cables - links(cluster, "Active") == {
        ("leaf0", 3, "spine0", 1), ("spine0", 1, "leaf0", 3)}
    cluster.port("spine0/1", "--cable", "in")
    wait_until(lambda: links(cluster, "Active") == cables)
    counters = fields(cluster.tool("perfquery", cluster.lid("leaf0"), 3))
    assert counters["LinkDownedCounter"] == "1"


@pytest.mark.parametrize("manager", ["built-in", "none"])
def test_the_diagnostics_agree_with_the_file_and_the_traffic(cluster, manager):
    cluster.power_on(manager=manager)
    if manager == "none":
        assert links(cluster, "Initialize") == cables_in(
            cluster.file.read_text())
        assert "Initializing" in cluster.run(2, "ibstat", cluster.device(2))
        cluster.manage()
        assert "ERR" not in cluster.log()
    check_discovery(cluster)
    check_traffic(cluster)
    check_ibping(cluster)
    check_faults(cluster)
    assert manager != "none" or "num:128" in cluster.log()


def test_a_second_opensm_takes_over(cluster):
    def master():
        return cluster.tool("sminfo", "-t", 200, node=3, status=None)

    cluster.power_on(manager="none")
    first = cluster.manage("-p", 5)
    cluster.start_opensm(2, "-p", 1)
    wait_until(lambda: "Entering STANDBY" in cluster.log(2))
    assert f"sm lid {cluster.lid('h0')} " in master()
    first.kill()
    wait_until(lambda: re.search(
        f"sm lid {cluster.lid('h2')} .* priority 1 .*MASTER", master()))
    cluster.port("h1/1", "--cable", "out")
    cluster.port("h1/1", "--cable", "in")
    wait_until(lambda: cluster.port("h1/1")["state"] == "up")
    assert cluster.can_talk(1, 3)


def test_opensm_takes_the_place_of_the_built_in_manager(cluster):
    cluster.power_on()
    lids = [cluster.lid(name) for name in HOSTS]
    opensm = cluster.manage("-p", 7)
    assert "priority 7" in cluster.tool("sminfo", node=3)
    assert [cluster.lid(name) for name in HOSTS] == lids
    opensm.kill()
    wait_until(lambda: "priority 0" in cluster.tool("sminfo", "-t", 200,
                                                    status=None))
    assert cluster.can_talk(1, 3)


def test_a_dump_gives_the_same_dump(cluster):
    def dump():
        return re.sub("generated on .*", "", cluster.tool("ibnetdiscover"))

    cluster.power_on(hosts=10, radix=4, manager="none", nodes="h0")
    opensm = cluster.manage("--lmc", 2)
    cluster.port("h7/1", "--width", "2x", "--speed", "DDR")
    wait_until(lambda: cluster.port("h7/1")["state"] == "up")
    first = dump()
    assert "2xDDR" in first and "lmc 2" in first and "core3" in first
    cluster.host.end_processes()
    assert opensm.returncode
    cluster.power_on(text=first, nodes="h0")
    assert dump() == first


def test_four_thousand_hosts(cluster):
    cluster.power_on(hosts=4096, radix=36, nodes="h0")
    assert cluster.tool("saquery").count("NodeRecord") == 4096 + 588
    assert len(cluster.route("h0", "h4095")) == 6
    if cluster.host.embedded:
        assert cluster.tool("ibhosts").count("\n") == 4096
        cluster.manage()
        assert "ERR" not in cluster.log()
        assert cluster.can_talk(17, 4095)


@pytest.mark.only("embedded")
def test_the_subnet_and_its_manager_outlive_the_service(cluster):
    cluster.power_on(manager="none")
    cluster.manage()
    cluster.port("leaf1/3", "--symbol-errors", 9)
    before = cluster.route("h1", "h2")
    [service] = cluster.host.services()
    os.kill(int(service.name), signal.SIGKILL)
    wait_until(lambda: set(cluster.host.services()) - {service})
    assert cluster.route("h1", "h2") == before
    assert cluster.port("leaf1/3")["link"]["symbol_errors"] == 9
    cluster.port("{}/{}".format(*before[1]), "--cable", "out")
    wait_until(lambda: cluster.can_talk(1, 2))


@pytest.mark.only("embedded")
@pytest.mark.parametrize("options", [
    "--topology tree.net", "--topology tree.net --manager none"])
def test_the_examples_of_the_guide(host, options):
    (host.directory / "tree.net").write_text(host.run_plain(
        host.softhfi, "topology", "--hosts", 4, "--radix", 4))
    host.run_options = options.split()
    host.hold_fabric()
    assert follow_guide(host, options) > 5


@pytest.mark.only("module")
def test_only_root_manages_the_modules_subnet(cluster):
    cluster.power_on()
    host = cluster.host
    lid = cluster.lid("leaf0")
    host.uid = NOBODY
    assert "can't open UMAD port" in host.run("ibportstate", lid, 1, "disable",
                                              status=255)
    assert "Permission denied" in host.run(
        "sh", "-c", ": </dev/infiniband/issm0", status=2)
    assert "CAP_NET_ADMIN" in host.run(host.softhfi, "port", "leaf0/1",
                                       "--cable", "out", status=125)
    assert cluster.can_talk(0, 2)


@pytest.mark.only("module")
def test_the_module_names_a_mistake_in_its_parameters(cluster):
    cluster.power_on()
    wrong = cluster.host.directory / "wrong.net"
    wrong.write_text('Hca 1 "h0"\n[1] "nowhere"[1]\n')
    for parameters, cause in (
            ([f"topology={wrong}"], ':2: no node has the id "nowhere"'),
            ([f"topology={cluster.file}", "node=h1,leaf0"], "it is a switch"),
            (["topology=/dev/zero"], "must be a regular file")):
        with pytest.raises(subprocess.CalledProcessError):
            load_module(*parameters)
        assert cause in subprocess.check_output("dmesg", text=True)
