# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The softhfi command, and the life of the service."""
import contextlib
import fcntl
import os
import pathlib
import re
import shutil
import signal
import socket
import struct
import subprocess
import threading

import pytest

from host import TOP, finish, wait_until
from test_pingpong import start_endless_pair

pytestmark = pytest.mark.only("embedded")


def service_pid(host):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        connection.connect(str(host.fabric / "softhfi.sock"))
        [(_, _, credentials)] = connection.recvmsg(16, 64)[1]
    return struct.unpack("iII", credentials)[0]


def test_run_passes_on_arguments_status_and_signals(host):
    words = ["--fabric", "a b", "$HOME", "", "é'\""]
    assert host.run("--", "printf", "%s|", *words) == "|".join(words) + "|"
    host.run("sh", "-c", "exit 7", status=7)
    host.run("sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
    assert "no-such" in host.run("no-such", status=127)
    host.run("/etc/passwd", status=126)
    assert not host.fabric.exists()


@pytest.mark.parametrize("words, complaint", [
    ([], "say run, env, serve, topology, stat, port, fault or doctor"),
    (["walk"], "no command 'walk'"),
    (["run"], "needs a command"),
    (["run", "--json", "true"], "no option '--json'"),
    (["run", "--fabric"], "needs a directory"),
    (["run", "--fabric=", "true"], "needs a directory"),
    (["run", "--fabric", "/no/such", "true"], "/no/such: No such file"),
    (["run", "--fabric", "/etc/passwd", "true"], "Not a directory"),
    (["env", "more"], "no argument 'more'"),
])
def test_misuse_is_named(host, words, complaint):
    assert complaint in host.run_plain(host.softhfi, *words, status=125)


@pytest.mark.parametrize("name", ["it's a $(dir) é", "long" * 50])
def test_env_sets_up_a_shell_whatever_the_directory(host, name):
    script = '''eval "$("$0" env --fabric "$1")" && eval "$("$0" env)" &&
                cd / && ibv_devices && printenv SOFTHFI_FABRIC LD_PRELOAD'''
    output = host.run_plain("sh", "-c", script, host.softhfi, name)
    assert "softhfi0" in output
    assert f"{host.directory / name}\n" in output
    assert output.count("libsofthfi-preload.so") == 1
    wait_until(lambda: not (host.directory / name).exists())


def test_a_chosen_directory_keeps_the_users_files(host):
    (host.directory / "mine").write_text("kept")
    assert "softhfi0" in host.run("--fabric", ".", "ibv_devices")
    wait_until(lambda: os.listdir(host.directory) == ["mine"])


def test_a_new_fabric_is_private_and_apart_from_others(host):
    host.start_server("ibv_rc_pingpong")
    assert host.fabric.stat().st_mode & 0o777 == 0o700
    assert len(host.device()["processes"]) == 1
    host.environment["SOFTHFI_FABRIC"] = str(host.directory / "other")
    host.hold_fabric()
    assert not host.device()["processes"]


def test_qp_numbers_start_elsewhere_in_each_fabric(host):
    numbers = set()
    for fabric in "abc":
        host.environment["SOFTHFI_FABRIC"] = str(host.directory / fabric)
        output, _ = host.run_pair("ibv_rc_pingpong", "-n", 1)
        numbers.add(re.search(r"QPN (\w+)", output)[1])
    assert len(numbers) == 3


def test_the_service_is_not_confined_to_its_starters_core(host):
    core = min(os.sched_getaffinity(0))
    host.start_server("taskset", "-c", core, "ibv_rc_pingpong")
    assert os.sched_getaffinity(service_pid(host)) >= os.sched_getaffinity(0)


def test_the_preload_leaves_a_loaders_message_alone(host):
    source = host.directory / "failing.c"
    source.write_text("""
        #include <dlfcn.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/mman.h>

        static __attribute__((constructor)) void fail_to_load(void)
        {
            dlopen("libabsent.so", RTLD_NOW);
            free(malloc(1));
            munmap(NULL, 0);
            puts(dlerror());
        }""")
    library = source.with_suffix(".so")
    subprocess.run(["cc", "-shared", "-o", library, source], check=True)
    assert "libabsent.so" in host.run(
        "sh", "-c", 'LD_PRELOAD="$LD_PRELOAD $0" /bin/true', library)


def test_stat_starts_nothing(host):
    assert "No softhfi device" in host.run_plain(host.softhfi, "stat")
    assert not host.fabric.exists()


def test_the_tree_serves_ordinary_tools(host):
    assert host.run("ls", "/sys/class/infiniband") == "softhfi0\n"
    node = host.run("stat", "-c", "%F", "/dev/infiniband/uverbs0")
    assert node == "character special file\n"


def test_programs_that_start_together_all_find_one_service(host):
    for _ in range(10):
        crowd = [host.start("ibv_devinfo") for _ in range(8)]
        for process in crowd:
            assert "PORT_ACTIVE" in finish(process)
    wait_until(lambda: not host.fabric.exists())


def test_the_service_keeps_nothing_of_those_who_have_left(host):
    host.hold_fabric()
    descriptors = pathlib.Path(f"/proc/{service_pid(host)}/fd")
    before = len(os.listdir(descriptors))
    host.run_pair("ibv_rc_pingpong", "-e")
    for end in start_endless_pair(host, "-e"):
        end.kill()
    wait_until(lambda: len(os.listdir(descriptors)) <= before)


def test_traffic_outlives_the_service_and_a_new_one_starts(host):
    command = ["ibv_rc_pingpong", "-n", 2000000]
    server = host.start_server(*command)
    client = host.start(*command, "localhost")
    wait_until(lambda: host.device()["counters"]["rx_packets"])
    os.kill(service_pid(host), signal.SIGKILL)
    assert server.poll() is None
    finish(client)
    finish(server)
    assert "PORT_ACTIVE" in host.run("ibv_devinfo")


def test_a_service_out_of_descriptors_says_so_and_recovers(host):
    holder = host.start_plain(
        "prlimit", "--nofile=40:40", host.softhfi, "run", "cat",
        "/sys/class/infiniband/softhfi0/node_type", "-")
    assert holder.stdout.readline() == "1: CA\n"
    with contextlib.ExitStack() as crowd:
        for _ in range(40):
            caller = crowd.enter_context(
                socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            caller.connect(str(host.fabric / "softhfi.sock"))
        assert "its service has no descriptor left" in host.run(
            "ibv_devinfo", status=None)
    wait_until(lambda: "PORT_ACTIVE" in host.run("ibv_devinfo", status=None))


def test_a_holder_of_the_directorys_lock_holds_up_no_running_service(host):
    holder = host.hold_fabric()
    directory = os.open(host.fabric, os.O_RDONLY)
    fcntl.flock(directory, fcntl.LOCK_EX)
    finish(holder)
    for _ in range(2):
        assert "PORT_ACTIVE" in host.run("ibv_devinfo")
    os.close(directory)
    wait_until(lambda: not host.fabric.exists())


@contextlib.contextmanager
def service_of_another_release(host):
    host.fabric.mkdir()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(host.fabric / "softhfi.sock"))
        (host.fabric / "softhfi.sock").chmod(0o666)
        listener.listen()
        listener.settimeout(60)

        def greet():
            with listener.accept()[0] as connection:
                connection.send(struct.pack("I", 1))

        greeter = threading.Thread(target=greet)
        greeter.start()
        yield
        greeter.join()


def test_a_service_of_another_release_is_refused(host):
    with service_of_another_release(host):
        output = host.run_plain(host.softhfi, "stat", status=125)
    assert "from another release" in output


def test_a_static_program_is_named_and_still_starts_others(host):
    output = host.run("busybox", "sh", "-c", "ibv_devices")
    assert "/busybox is statically linked, so it will not see" in output
    assert "node GUID" in output and output.count("softhfi0") == 2


@pytest.mark.parametrize("command, why", [
    ("mount", "is setuid"), ("chage", "is setgid")])
def test_a_privileged_program_is_named(host, command, why):
    assert f"/{command} {why}, so neither it" in host.run(command, "--help")


def test_a_script_or_the_loader_draws_no_warning(host):
    (host.directory / "script").write_text("#!/bin/sh\n")
    (host.directory / "script").chmod(0o755)
    assert host.run("./script") + host.run("ld.so", "/bin/true") == ""


def test_the_demo_runs_both_stock_programs(host):
    output = finish(host.start_plain(TOP / "scripts/demo", uid=os.getuid()))
    assert "PORT_ACTIVE" in output
    assert "1000 iters" in output


def test_the_demo_names_the_packages_that_it_cannot_install(host):
    host.run_plain("mkdir", "empty", "bin")
    (host.directory / "bin/sudo").symlink_to("/bin/false")
    shutil.copytree(TOP / "scripts", host.directory / "scripts")
    host.environment["DPKG_ADMINDIR"] = str(host.directory / "empty")
    host.environment["PATH"] = f"{host.directory}/bin:/usr/bin:/bin"
    output = host.run_plain("scripts/demo", status=1)
    assert re.search("apt-get install .*libibverbs-dev.* ibverbs-utils",
                     output)
