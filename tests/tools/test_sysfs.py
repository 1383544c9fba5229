# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What the preload shows in sysfs, in /dev and by RDMA netlink."""
import json
import os

import pytest

from host import finish, wait_until
from test_debuggers import build
from test_pingpong import start_endless_pair

pytestmark = pytest.mark.only("embedded")
DEVICE = "/sys/class/infiniband/softhfi0"
# From Linux's Documentation/ABI/stable/sysfs-class-infiniband.
STABLE = """node_type node_guid sys_image_guid node_desc fw_ver
    ports/1/{lid,rate,lid_mask_count,sm_sl,sm_lid,state,phys_state,cap_mask}
    ports/1/{link_layer,gids/0,pkeys/0,gid_attrs/types/0,hw_counters/lifespan}
    ports/1/counters/{symbol_error,link_downed,link_error_recovery}
    ports/1/counters/{VL15_dropped,local_link_integrity_errors}
    ports/1/counters/excessive_buffer_overrun_errors
    ports/1/counters/port_rcv_{data,packets,errors,constraint_errors}
    ports/1/counters/port_rcv_{remote_physical,switch_relay}_errors
    ports/1/counters/port_xmit_{data,packets,wait,discards,constraint_errors}
    ports/1/counters/{uni,multi}cast_{rcv,xmit}_packets
    device/{numa_node,local_cpus,local_cpulist}
    device/infiniband_verbs/uverbs0/{ibdev,abi_version}""".split()


def rdma(host, *words):
    return json.loads(host.run("rdma", "-j", *words))


def test_every_stable_file_can_be_read(host):
    names = " ".join(f"{DEVICE}/{name}" for name in STABLE)
    assert len(host.run("bash", "-c", f"cat {names}").splitlines()) == 44


def test_every_call_that_takes_a_path_finds_the_device(host):
    for flags in [], ["-O2", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"]:
        assert host.run(build(host, "path_calls", *flags)) == ""


def test_listings_have_the_rdma_directories(host):
    assert host.run("sh", "-c", "echo /dev/inf*/* /sys/class/inf*/soft*") == (
        "/dev/infiniband/issm0 /dev/infiniband/rdma_cm /dev/infiniband/umad0 "
        f"/dev/infiniband/uverbs0 {DEVICE}\n")
    assert host.run("find", "/sys/class", "-name", "soft*") == f"{DEVICE}\n"
    found = host.run("find", "/sys/devices/platform", "-name", "sm_sl")
    assert found.endswith("/infiniband/softhfi0/ports/1/sm_sl\n")


def test_a_node_is_no_regular_file_to_read(host):
    assert host.run("find", "/dev/infiniband", "-type", "f") == ""
    assert host.run("cat", "/dev/infiniband/uverbs0") == ""


def test_a_working_directory_outlasts_its_service(host):
    output = host.run("env", "-C", DEVICE, "sh", "-c", f"""
        while [ -e {host.fabric} ]; do :; done
        cat node_type && ! echo other >node_desc""")
    assert output.startswith("1: CA\n") and "Permission denied" in output


def test_a_child_of_vfork_may_be_the_first_to_look(host):
    assert host.run("python3", "-c", """if True:
        import subprocess, pyverbs.cmid
        subprocess.run(["true"], cwd="/sys/class/infiniband")
        pyverbs.cmid.CMID(pyverbs.cmid.CMEventChannel())""") == ""


def test_a_counter_is_fresh_by_a_relative_path_too(host):
    start_endless_pair(host)
    output = host.run("sh", "-c", f"""
        cd {DEVICE}/ports/1/counters && first=$(cat port_rcv_data) &&
        while [ $(cat port_rcv_data) = $first ]; do :; done && echo risen""")
    assert output == "risen\n"


def test_files_that_were_cleaned_away_come_back(host):
    host.hold_fabric()
    host.run("find", host.fabric, "-type", "f", "-delete")
    assert host.run("cat", f"{DEVICE}/ports/1/state") == "4: ACTIVE\n"


def test_a_static_program_can_be_pointed_at_the_tree(host):
    serving = host.start_plain(host.softhfi, "serve")
    sys = serving.stdout.readline().strip()
    assert host.run_plain("busybox", "cat", f"{sys}/class/infiniband/softhfi0"
                          "/ports/1/state") == "4: ACTIVE\n"
    assert host.run_plain(
        "unshare", "-rm", "sh", "-c", f"mount --bind {sys} /sys && "
        f"busybox cat {DEVICE}/ports/1/state") == "4: ACTIVE\n"


def test_rdma_shows_devices_links_and_the_system(host):
    host.run_options = ["--devices", 2, "--ports", 2]
    assert [dev["ifname"] for dev in rdma(host, "dev")] == [
        "softhfi0", "softhfi1"]
    links = rdma(host, "link")
    assert len({link["lid"] for link in links}) == 4
    assert {link["state"] for link in links} == {"ACTIVE"}
    assert "copy-on-fork on" in host.run("rdma", "system")
    assert "not supported" in host.run("rdma", "link", "delete", "softhfi0",
                                       status=None)


def test_rdma_shows_resources_and_statistics(host):
    server = host.start_listener("rping", "-s", "-a", "127.0.0.1")
    [listener] = rdma(host, "resource", "show", "cm_id")
    assert (listener["state"], listener["pid"]) == ("LISTEN", server.pid)
    client = host.start("rping", "-c", "-a", "127.0.0.1")
    wait_until(lambda: rdma(host, "statistic")[0]["rx_packets"])
    first, second = rdma(host, "resource", "show", "qp")
    assert {first["pid"], second["pid"]} == {server.pid, client.pid}
    assert first["rqpn"] == second["lqpn"] and first["state"] == "RTS"
    [summary] = rdma(host, "resource")
    for kind in "pd", "cq", "mr", "cm_id", "ctx":
        assert len(rdma(host, "resource", "show", kind)) == summary[kind] > 0


def test_libibverbs_learns_that_fork_is_safe(host):
    assert host.run("python3", "-c", """if True:
        import ctypes
        print(ctypes.CDLL("libibverbs.so.1").ibv_is_fork_initialized())
        """) == "2\n"


def test_a_shell_make_and_a_compiler_behave_as_without_it(host):
    (host.directory / "infiniband").mkdir()
    (host.directory / "infiniband/uverbs0").write_text("#define STATUS 7\n")
    (host.directory / "main.c").write_text(
        '#include "infiniband/uverbs0"\nint main(void) { return STATUS; }\n')
    script = """rm -f main; make main && ./main; echo $? *; cd infiniband;
                stat -c %F uverbs0; ls -A .. /proc/self/fd; cat absent; true"""
    assert host.run("sh", "-c", script) == host.run_plain("sh", "-c", script)
    assert not host.fabric.exists()


def test_pythons_own_tests_end_as_without_it(host):
    def outcomes(start):
        output = finish(start("python3", "-m", "test", "-v", "test_os",
                              "test_glob"), None, time_limit=200)
        return [(line.split()[0], line.rpartition(" ... ")[2].split()[:1])
                for line in output.splitlines() if " ... " in line]

    host.environment["TMPDIR"] = os.fspath(host.directory)
    plain = outcomes(host.start_plain)
    assert len(plain) > 300 and outcomes(host.start) == plain
