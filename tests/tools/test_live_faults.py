# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Faults that add up, and those that "softhfi fault" changes as a job runs."""
import pytest

from examples import run
from host import ADDRESS, finish, wait_until

PINGPONG = "ibv_rc_pingpong", "-n", 2000000000
REGISTRAR = """
import sys
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
pd = PD(Context(name="softhfi0"))
print("open", flush=True)
for line in sys.stdin:
    try:
        print(MR(pd, 64, 0).close() or 0, flush=True)
    except Exception as error:
        print(error.error_code, flush=True)
"""


def fault(host, *words, status=0):
    return host.run_plain(host.softhfi, "fault", *words, status=status)


def await_rise(host, name, amount=1):
    def count():
        return host.device()["counters"][name]

    goal = count() + amount
    wait_until(lambda: count() >= goal)


def start_traffic(host, *command):
    host.hold_fabric()
    server = host.start_server(*command)
    client = host.start(*command, "localhost")
    await_rise(host, "rx_packets", 100)
    return server, client


@pytest.fixture(autouse=True)
def own_processes(host):
    """With the module, "softhfi fault" takes those that name no fabric."""
    if not host.embedded:
        del host.environment["SOFTHFI_FABRIC"]


def test_packets_are_lost_from_now_on_and_then_no_more(host):
    ends = start_traffic(host, *PINGPONG)
    assert fault(host, "drop=1%", "seed=2").count("drop=1%,seed=2") == 2
    await_rise(host, "retries", 5)
    assert fault(host, "none").count(": none") == 2
    await_rise(host, "rx_packets", 1000)
    before = host.device()["counters"]["injected_faults"]
    await_rise(host, "rx_packets", 10000)
    assert host.device()["counters"]["injected_faults"] == before
    assert [end.poll() for end in ends] == [None, None]


@pytest.mark.parametrize("option", ["--pid", "--job"])
def test_one_process_fails_a_request(host, option):
    server, client = start_traffic(host, *PINGPONG)
    assert fault(host, option, client.pid, "fail=5:REM_OP_ERR") == (
        f"process {client.pid} (ibv_rc_pingpong): fail=5:REM_OP_ERR\n")
    assert "remote operation error" in finish(client, 1)
    assert "REM_OP_ERR" not in fault(host, status=None)


def test_a_job_is_its_descendants(host):
    job = host.start("sh", "-c", '/usr/bin/python3 -c "$0"; true', REGISTRAR)
    assert job.stdout.readline() == "open\n"
    fault(host, "--job", job.pid, "fail-call=2:reg_mr:EFAULT,"
          "fail-call=4:ibv_reg_mr")
    assert job.communicate("\n" * 5)[0].split() == ["0", "14", "0", "12", "0"]


def test_a_cut_fails_the_connection(host):
    server, client = start_traffic(host, "ib_write_bw", "-F", "-s", 64,
                                   "-D", 1000)
    assert "cut off" in fault(host, "--cut", f"{server.pid},{client.pid}")
    assert "Failed status 12" in finish(client, None)


def test_a_cut_that_is_mended_in_time_loses_nothing(host):
    ends = start_traffic(host, "ib_send_lat", "-F", "-u", 19, "-n", 5000000)
    pair = ",".join(str(end.pid) for end in ends)
    fault(host, "--cut", pair)
    await_rise(host, "injected_faults")
    assert "cut off" not in fault(host, "--mend", pair)
    await_rise(host, "rx_packets", 1000)
    assert [end.poll() for end in ends] == [None, None]


def test_a_lost_connection_message_is_sent_again(host):
    host.hold_fabric()
    server = host.start_listener("rping", "-s", "-C", 1)
    client = host.start_with(["--fault", "cm-drop=1", "--capture", "cm.pcap"],
                             "rping", "-c", "-C", 1, "-v", "-a", ADDRESS)
    capture = host.directory / "cm.pcap"
    # A second MAD of 256 bytes can only be the request again.
    wait_until(lambda: capture.exists() and capture.stat().st_size > 512)
    assert client.poll() is None
    fault(host, "--pid", client.pid, "none")
    assert "rdma-ping-0" in finish(client)
    finish(server)


@pytest.mark.parametrize("call, words", [
    ("open_device", "get context"), ("alloc_pd", "allocate PD"),
    ("reg_mr", "register MR"), ("create_cq", "create CQ"),
    ("create_qp", "create QP"), ("modify_qp", "modify QP")])
def test_each_call_of_a_set_up_can_fail(host, call, words):
    status, output = run(host, f"--fault fail-call=1:{call} --fault drop=0",
                         "ibv_rc_pingpong")
    assert status == 1 and words in output


@pytest.mark.only("embedded")
def test_parts_add_up(host):
    status, output = run(host, "--fault drop=60% --fault drop=0.6", "true")
    assert status == 125 and "add up" in output
    assert "the same one" in run(host, "--fault seed=1,seed=2", "true")[1]


@pytest.mark.parametrize("words, complaint", [
    (["drop=1"], "no process of that fabric"),
    (["dorp=1"], "'dorp=1' is no fault"),
    (["--pid", "x", "drop=1"], "'x', but takes the id"),
    (["--pid", "1", "drop=1"], "process 1 has no softhfi device"),
    (["--cut", "1"], "two process ids")])
def test_a_mistake_is_named(host, words, complaint):
    assert complaint in fault(host, *words, status=125)


def test_none_ends_a_cut_whose_other_side_has_gone(host):
    ends = [host.start_server(*PINGPONG, "-p", port, port=port)
            for port in (18515, 18516)]
    fault(host, "--cut", f"{ends[0].pid},{ends[1].pid}")
    ends[1].kill()
    assert "cut off" in fault(host, "--pid", ends[0].pid)
    assert "cut off" not in fault(host, "--pid", ends[0].pid, "none")
