# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Programs whose service goes, and "softhfi serve"."""
import contextlib
import os
import random
import signal
import threading

import pytest

from host import finish, wait_until
from network import run_between, run_verbs
from test_embedded import service_pid

pytestmark = pytest.mark.only("embedded")
RPING = ["rping", "-a", "127.0.0.1", "-S", 60000, "-V"]
SOME_VERBS = ("transfer/*|events/*|datagrams/a_multicast_*|"
              "connections/private_*")
KILLS = 100


def kill_service(host):
    os.kill(service_pid(host), signal.SIGKILL)


def remove_directory(host):
    """A slow rm fails, as the programs have begun to fill it again."""
    host.run_plain("rm", "-r", host.fabric, status=None)


def start_serving(host, *options):
    serving = host.start_plain(host.softhfi, "serve", *options)
    assert serving.stdout.readline().endswith("/sys\n")
    return serving


def visit(host):
    assert host.run(*RPING, "-c", "-v", "-C", 3).count("ping data") == 3


@pytest.mark.parametrize("upset", [kill_service, remove_directory,
                                   start_serving])
def test_a_new_program_reaches_a_listener_straight_afterwards(host, upset):
    host.start_listener(*RPING, "-s", "-P")
    steady = host.start(*RPING, "-c")
    wait_until(lambda: host.device()["counters"]["rx_packets"])
    for _ in range(3):
        upset(host)
        visit(host)
    assert steady.poll() is None
    wait_until(lambda: len(host.device()["processes"]) == 2)


def test_port_settings_outlast_the_service(host):
    host.start_listener(*RPING, "-s")
    host.run_plain(host.softhfi, "port", "softhfi0/1", "--lid", 77)
    kill_service(host)
    assert host.run("cat", "/sys/class/infiniband/softhfi0/ports/1/lid") == (
        "0x4d\n")


def test_a_starter_with_closed_streams_gets_a_sound_service(host):
    server = host.start_plain("sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh",
                              host.softhfi, "run", *RPING, "-s", "-C", 3)
    wait_until(lambda: server.poll() is not None or host.count_listeners())
    kill_service(host)
    visit(host)


def test_serve_stays_with_no_users_and_ends_cleanly(host):
    serving = start_serving(host)
    service = service_pid(host)
    assert "PORT_ACTIVE" in host.run("ibv_devinfo")
    assert service_pid(host) == service
    host.fabric.rename(host.directory / "gone")
    assert serving.stdout.readline().endswith("/sys\n")
    serving.terminate()
    assert finish(serving) == ""
    assert not host.fabric.exists()


def test_programs_carry_on_when_serve_ends(host):
    serving = start_serving(host)
    host.start_listener(*RPING, "-s", "-C", 3)
    serving.terminate()
    finish(serving)
    visit(host)


def test_serve_says_why_it_has_ended(host):
    first = start_serving(host)
    second = start_serving(host)
    assert "another service has taken over" in finish(first, 125)
    kill_service(host)
    assert "Killed" in finish(second, 125)


@contextlib.contextmanager
def killing_services(host):
    """Kills every service of the test's, at seeded moments."""
    def kill():
        while not done.wait(chance.uniform(0, 0.05)):
            for service in host.services():
                # Programs give up on one that never gets as far as to sleep.
                with contextlib.suppress(OSError):
                    if ") S " in (service / "stat").read_text():
                        os.kill(int(service.name), signal.SIGKILL)
                        killed.add(service)

    done, chance, killed = threading.Event(), random.Random(17), set()
    killer = threading.Thread(target=kill)
    killer.start()
    try:
        yield killed
    finally:
        done.set()
        killer.join()


def test_the_verbs_pass_while_services_are_killed(host):
    tests = host.installation / "tests/programs/verbs-tests"
    with killing_services(host) as killed:
        while len(killed) < KILLS:
            assert "OK ] xrc/" in host.run(tests, f"@(xrc/*|{SOME_VERBS})")


@pytest.mark.roce
def test_so_they_do_between_two_hosts(host, two):
    with killing_services(host) as killed:
        while len(killed) < KILLS:
            assert run_verbs(*two, f"@({SOME_VERBS})")


@pytest.mark.roce
def test_root_may_take_over_a_users_roce_fabric(host, two):
    two[0].start_server(*two[0].command("ibv_rc_pingpong"), "-p", 18600,
                        port=18600)
    server = two[0].start_plain(host.softhfi, "serve", "--netdev", "eth0",
                                uid=os.getuid())
    assert server.stdout.readline().startswith("/")
    for output in run_between(*two, "ibv_rc_pingpong", "-n", 10):
        assert "10 iters in" in output
