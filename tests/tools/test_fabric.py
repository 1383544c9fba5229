# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Several devices and ports, and the tools that show and change them."""
import json
import os
import re

import pytest

from cluster import follow_guide, load_module
from host import finish
from test_module import as_root


@pytest.fixture(scope="module")
def module_with_ports(request, usual_module_afterwards):
    if request.config.getoption("--back-end") == "module":
        load_module("devices=2", "ports=2")


@pytest.fixture
def subnet(host, module_with_ports):
    """Two devices of two ports, for a user who may change them."""
    host.run_options = ["--devices", 2, "--ports", 2]
    host.uid = os.getuid()
    host.hold_fabric()
    yield host
    for port, lid in ("0/1", 1), ("0/2", 2), ("1/1", 5), ("1/2", 6):
        host.run(host.softhfi, "port", f"softhfi{port}", "--state=up", "--lid",
                 lid, "--lmc=0", "--pkeys=0xffff", "--congestion=off")


def test_the_verbs_on_a_subnet(subnet):
    subnet.environment["VERBS_SOFTHFI"] = str(subnet.softhfi)
    process = subnet.start(subnet.installation / "tests/programs/verbs-tests",
                           "fabric*")
    assert finish(process, time_limit=280).count("[       OK ]") == 17


def test_the_example_of_the_guide(subnet):
    assert follow_guide(subnet, "--devices 2 --ports 2") > 8


def test_ibstat_shows_every_port(subnet):
    subnet.run(subnet.softhfi, "port", "softhfi1/2", "--state", "down",
               "--lid", 40, "--lmc", 3)
    output = subnet.run("ibstat")
    assert re.findall(r"Base lid: (\d+)", output) == ["1", "2", "5", "40"]
    assert re.findall(r"LMC: (\d+)", output) == ["0", "0", "0", "3"]
    assert re.findall(r"\tState: (\w+)", output) == ["Active"] * 3 + ["Down"]
    guids = re.findall(r"Port GUID: 0x(\w+)", output)
    ports = json.loads(subnet.run(subnet.softhfi, "port", "--json"))["ports"]
    assert guids == [port["guid"] for port in ports] and len(set(guids)) == 4


def test_connection_management_follows_a_new_lid(subnet):
    subnet.run(subnet.softhfi, "port", "softhfi0/1", "--lid", 300)
    command = "rping", "-C", 2, "-a", "127.0.0.1" if subnet.embedded else (
        "198.51.100.1")
    server = subnet.start_listener(*command, "-s")
    subnet.run(*command, "-c")
    finish(server)


@pytest.mark.only("embedded")
def test_a_program_sees_what_it_asked_for(subnet):
    subnet.run_options = []
    output = subnet.run("ibv_devinfo")
    assert output.count("hca_id") == output.count("\tport:") == 1


@pytest.mark.only("embedded")
@pytest.mark.parametrize("words, cause", [
    ("port softhfi0/1 --lid 5", "another port has that LID"),
    ("port softhfi0/1 --lmc 2", "multiple of 2"),
    ("port softhfi0/1 --lid 0", "from 1 to"),
    ("port softhfi0/1 --state off", "'off', but takes up or down"),
    ("port softhfi0/1 --pkeys 0xffff,8001", "'8001', but takes up to 16"),
    ("port softhfi0/3 --state down", "no such port"),
    ("port softhfi7", "softhfi7 is not in use"),
    ("port --fabric unused", "no softhfi device is in use"),
    ("port softhfi0 --state down", "such as softhfi0/1"),
    ("port --lmk 1", "no option '--lmk', only --fabric --state --lid --lmc"),
    ("run --devices 9 true", "from 1 to 8"),
    ("run --ports two true", "from 1 to 4"),
    ("run --ports 2 --netdev lo true", "are for InfiniBand"),
])
def test_a_mistake_is_named_and_changes_nothing(subnet, words, cause):
    before = subnet.run_plain(subnet.softhfi, "port")
    assert cause in subnet.run_plain(subnet.softhfi, *words.split(),
                                     status=125)
    assert subnet.run_plain(subnet.softhfi, "port") == before


@pytest.mark.only("module")
def test_only_the_administrator_changes_a_port(host):
    assert "CAP_NET_ADMIN" in host.run(
        host.softhfi, "port", "softhfi0/1", "--state", "down", status=125)


@pytest.mark.only("module")
def test_rdma_statistic_has_the_counters(host):
    host.run_pair("ibv_rc_pingpong", "-n", 10)
    output = as_root("rdma", "statistic", "show", "link", "softhfi0/1")
    assert int(re.search(r"rx_bytes (\d+)", output)[1]) >= 20 * 4096
