# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Traffic obeys what a subnet manager has set."""
import re
import signal

import pytest

from host import ADDRESS, finish, is_listening, wait_until

PARTITIONS = """
Default=0x7fff : ALL=limited, SELF=full;
left=0x0001, ipoib, indx0 : {h1}=full, {h2}=full;
right=0x0002, ipoib, indx0 : {h3}=full;
"""


def start_job(cluster, *settings):
    """Of two ranks, on h0 and h2. It runs until there is a file "stop"."""
    host = cluster.host
    words = []
    for node in 0, 2:
        words += [":", "-n", 1, "env", f"SOFTHFI_NODE=h{node}",
                  f"UCX_NET_DEVICES={cluster.device(node)}:1",
                  host.installation / "tests/programs/mpich-check", 131073,
                  "stop"]
    job = host.start("env", "UCX_TLS=rc_v,self", "MPIR_CVAR_NOLOCAL=1",
                     *settings, "mpiexec.mpich", *words[1:])
    await_traffic(cluster, job, "leaf0", 1)
    return job


def await_traffic(cluster, job, *port):
    before = cluster.counters(*port)["PortXmitData"]
    wait_until(lambda: job.poll() is not None or
               cluster.counters(*port)["PortXmitData"] > before + 300000)
    assert job.poll() is None, finish(job, None)


@pytest.mark.stack
def test_mpi_survives_the_loss_of_its_uplink(cluster):
    cluster.power_on(manager="none")
    cluster.manage()
    job = start_job(cluster)
    _, uplink = cluster.route("h0", "h2")[1]
    cluster.tool("ibportstate", cluster.lid("leaf0"), uplink, "disable")
    await_traffic(cluster, job, "leaf0", 3 + 4 - uplink)
    (cluster.host.directory / "stop").touch()
    assert "2 ranks: all results are right" in finish(job)


@pytest.mark.stack
def test_mpi_fails_without_any_uplink(cluster):
    cluster.power_on(manager="none")
    cluster.manage()
    job = start_job(cluster, "UCX_RC_TIMEOUT=100ms")
    for uplink in 3, 4:
        cluster.tool("ibportstate", cluster.lid("leaf0"), uplink, "disable")
    assert "transport retry counter exceeded" in finish(job, None)
    assert job.returncode


def test_traffic_needs_tables_in_both_directions(cluster):
    """With no manager left, nothing is routed around a pulled cable."""
    cluster.power_on(manager="none")
    finish(cluster.start_opensm(0, "-o"))
    for far in 2, 3:
        there, back = (cluster.route(*ends) for ends in
                       (("h0", f"h{far}"), (f"h{far}", "h0")))
        if there[2][0] != back[2][0]:
            break
    assert there[2][0] != back[2][0] and cluster.can_talk(far, 0)
    cluster.port("{}/{}".format(*back[1]), "--cable", "out")
    assert not cluster.can_talk(far, 0)
    assert cluster.can_talk(1, 0)


def test_a_packet_must_fit_every_link(cluster):
    cluster.power_on()
    for uplink in 3, 4:
        cluster.port(f"leaf1/{uplink}", "--mtu", 1024)
    path = cluster.tool("saquery", "--src-to-dst",
                        f"{cluster.lid('h0')}:{cluster.lid('h2')}")
    assert re.search(r"mtu\.+0x83", path)
    assert cluster.can_talk(2, 0, "-m", 1024)
    assert not cluster.can_talk(2, 0, "-m", 2048)
    assert cluster.can_talk(1, 0, "-m", 4096)


def test_each_direction_has_the_mtu_of_its_own_links(cluster):
    cluster.power_on()
    there, back = cluster.route("h0", "h3"), cluster.route("h3", "h0")
    assert there[2][0] != back[2][0]
    cluster.port("{}/{}".format(*there[1]), "--mtu", 1024)
    assert cluster.route("h0", "h3") == there
    for server, client, status in (0, 3, 0), (3, 0, 1):
        def command(node):
            return ("ib_send_bw", "-d", cluster.device(node), "-n", 5,
                    "-m", 4096, "-u", 8, "-F")

        first = cluster.start(server, *command(server))
        wait_until(lambda: is_listening(18515))
        output = cluster.run(client, *command(client), "localhost",
                             status=None)
        first.kill()
        first.wait()
        assert ("Failed status 12" in output) == status, output


def manage_partitions(cluster):
    cluster.power_on(manager="none")
    path = cluster.host.directory / "partitions.conf"
    path.write_text(PARTITIONS.format(**{
        name: "0x" + cluster.port(f"{name}/1")["guid"]
        for name in ("h1", "h2", "h3")}))
    cluster.manage("-P", path)


def test_partitions_keep_nodes_apart(cluster):
    manage_partitions(cluster)
    assert cluster.port("h1/1")["pkeys"] == [0x8001, 0x7fff]
    assert cluster.can_talk(1, 2)
    assert not cluster.can_talk(1, 3)
    assert not cluster.can_talk(3, 2)


def tell(member, line):
    """See group.c and all_devices.c."""
    print(line, file=member.stdin, flush=True)
    answer = member.stdout.readline()
    assert answer.strip().isdigit(), answer + finish(member, None)
    return int(answer)


def start_members(cluster):
    program = cluster.host.installation / "tests/programs/group"
    members = {node: cluster.start(node, program, cluster.device(node))
               for node in (1, 2, 3)}
    for member in members.values():
        tell(member, "count")
    return members


def test_a_multicast_reaches_only_the_ports_that_have_joined(cluster):
    cluster.power_on(manager="none")
    cluster.manage()
    members = start_members(cluster)
    for node in 1, 2:
        finish(cluster.start_script(node, "join_broadcast_group"))
    wait_until(lambda: tell(members[1], "send") >= 0 and
               tell(members[2], "count"))
    assert re.search(r"0xc000 +x", cluster.tool("ibroute", "-M",
                                                cluster.lid("leaf1")))
    assert not tell(members[3], "count")
    finish(cluster.start_script(3, "join_broadcast_group"))
    wait_until(lambda: tell(members[1], "send") >= 0 and
               tell(members[3], "count"))


def test_a_multicast_must_fit_the_links_to_each_member(cluster):
    cluster.power_on()
    cluster.port("h2/1", "--mtu", 256)
    members = start_members(cluster)
    wait_until(lambda: tell(members[1], "send") >= 0 and
               tell(members[3], "count"))
    assert not tell(members[2], "count")


def connect_by_gid(cluster, server, client):
    """Through librdmacm, which asks the SA for the path."""
    def gid(node):
        guid = cluster.port(f"h{node}/1")["guid"]
        return "fe80::" + ":".join(re.findall("....", guid))

    def connects():
        """Linux does not list a listener that has a GID."""
        output = cluster.run(client, *command, "-b", gid(client),
                             "-s", gid(server), status=None)
        assert "REJECTED" in output or "transfers complete" in output, output
        return "REJECTED" not in output

    command = "ucmatose", "-f", "gid", "-P", "ib", "-C", 2
    listener = cluster.start(server, *command, "-b", gid(server))
    wait_until(connects)
    finish(listener)


def test_rdma_cm_between_ports_with_long_lids(cluster):
    cluster.power_on()
    connect_by_gid(cluster, 1, 2)
    cluster.port("h1/1", "--lid", 0x12345)
    connect_by_gid(cluster, 1, 2)
    connect_by_gid(cluster, 2, 1)
    assert cluster.counters("leaf0", 2)["PortRcvData"]


def test_rdma_cm_asks_opensm_for_paths_and_groups(cluster):
    """The module has IP addresses on one port, so there both ends are h0."""
    host = cluster.host
    cluster.power_on(manager="none")
    opensm = cluster.manage()
    connect_by_gid(cluster, 1, 2)
    receiver = cluster.start(3, "stdbuf", "-oL", "mckey", "-m", "239.1.2.3",
                             "-b", ADDRESS)
    assert any("receiving" in line for line in receiver.stdout)
    assert "ff12:4001:ffff::f01:203" in cluster.tool("saquery", "-g")
    cluster.run(1, "mckey", "-m", "239.1.2.3", "-b", ADDRESS, "-s")
    finish(receiver)
    opensm.kill()
    opensm.wait()
    host.environment["SOFTHFI_NODE"] = "h1"
    assert "ROUTE_ERROR" in host.run("rping", "-c", "-a", ADDRESS, status=None)


@pytest.mark.only("embedded")
def test_rdma_cm_stays_within_its_partition(cluster):
    manage_partitions(cluster)
    command = "rping", "-C", 2, "-V", "-a", ADDRESS
    server = cluster.start(1, *command, "-s")
    wait_until(cluster.host.count_listeners)
    assert "ROUTE_ERROR" in cluster.run(3, *command, "-c", status=None)
    cluster.run(2, *command, "-c")
    finish(server)


@pytest.mark.only("embedded")
def test_rdma_cm_keeps_the_ports_of_an_adapter_apart(cluster):
    """Without a switch, and with no cable in the file's first port."""
    cluster.power_on(text='Hca 3 "h0"\n[2] "h1"[2]\n[3] "h1"[3]\nHca 3 "h1"\n')
    command = "ucmatose", "-f", "gid", "-P", "ib", "-C", 2

    def gid(name):
        return "fe80::" + ":".join(re.findall("....",
                                              cluster.port(name)["guid"]))

    servers = []
    for port in 2, 3:
        servers.append(cluster.start(1, *command, "-b", gid(f"h1/{port}")))
        wait_until(lambda: cluster.host.count_listeners() >= len(servers))
    cluster.run(0, *command, "-b", gid("h0/2"), "-s", gid("h1/2"))
    finish(servers[0])
    assert servers[1].poll() is None


def packets_received(cluster):
    output = cluster.tool("ibqueryerrors", "--counters", "--ca")
    return dict(re.findall(r'"(h\d+)"\n.*PortRcvPkts == (\d+)', output))


@pytest.mark.only("module")
@pytest.mark.stack
def test_256_devices_carry_traffic_at_once_and_unload(cluster):
    host = cluster.host
    cluster.power_on(hosts=256, radix=32)
    program = host.start("prlimit", "--nofile=4096",
                         host.installation / "tests/programs/all-devices")
    for _ in range(20):
        assert tell(program, "send") == 256
    counts = packets_received(cluster)
    assert len(counts) == 256 and min(map(int, counts.values())) >= 20
    # It never answers, and a wait for each device would outlast the limit.
    program.send_signal(signal.SIGSTOP)
    host.run_plain("rmmod", "softhfi")


@pytest.mark.only("embedded")
def test_256_ports_carry_traffic_at_once(cluster):
    """That many busy processes are too much for an emulated guest."""
    cluster.power_on(hosts=256, radix=32)

    def start(node, *server):
        return cluster.start(node, "chrt", "--idle", 0, "ibv_rc_pingpong",
                             "-d", cluster.device(node), "-e",
                             "-n", 2000000000, "-p", 20000 + node % 128,
                             *server)

    ends = [start(node) for node in range(128)]
    for node in range(128):
        wait_until(lambda: is_listening(20000 + node))
    ends += [start(node, "localhost") for node in range(128, 256)]
    wait_until(lambda: "0" not in packets_received(cluster).values())
    first = packets_received(cluster)
    assert len(first) == 256
    wait_until(lambda: not first.items() & packets_received(cluster).items())
    assert all(end.poll() is None for end in ends)
