# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Programs under gdb, strace, valgrind, the sanitizers and qemu-user."""
import platform
import re
import shlex
import subprocess

import pytest

from host import TOP, finish

pytestmark = pytest.mark.only("embedded")
SOURCES = TOP / "tests/tools/programs"


def build(host, name, *flags, source=None):
    program = host.directory / name
    subprocess.run(["cc", "-D_GNU_SOURCE", "-g", "-o", program,
                    source or SOURCES / f"{name}.c", *flags], check=True)
    return program


def from_the_guide(host, word, *arguments, status=0):
    """Runs the guide's line with that word, after the line that builds."""
    text = (TOP / "docs/debugging.md").read_text()
    section = text.partition("## Debuggers and sanitizers")[2]
    [line] = re.findall(rf"^    (.*{word}.*)", section, re.MULTILINE)
    *building, running = line.split(" && ")
    flags = shlex.split(building[0])[1:] if building else ["-libverbs"]
    program = build(host, "transfer", *(flag for flag in flags
                                        if flag.startswith(("-f", "-l"))))
    program.rename(host.directory / "prog")
    softhfi, *words = shlex.split(running)
    assert softhfi == "softhfi"
    return host.run_plain(host.softhfi, *words, *arguments, status=status)


def test_gdb_keeps_the_program_that_starts_the_service(host):
    build(host, "transfer", "-libverbs")
    output = host.run("gdb", "-nx", "-batch", "-ex", "run", "./transfer")
    assert "transferred" in output and "exited normally" in output


def test_gdb_stops_where_the_program_crashes(host):
    output = from_the_guide(host, "gdb", "crash", status=None)
    assert re.search(r"SIGSEGV.*\n.*commit_fault", output)


@pytest.mark.parametrize("tool", [["strace", "-f", "-o", "log"],
                                  [f"qemu-{platform.machine()}"]])
def test_the_program_ends_while_the_service_runs_on(host, tool):
    program = build(host, "transfer", "-libverbs")
    assert host.run(*tool, program) == "transferred\n"


@pytest.mark.parametrize("tool", ["valgrind", "=address", "=thread"])
def test_a_correct_program_draws_no_report(host, tool):
    assert from_the_guide(host, tool) == "transferred\n"


@pytest.mark.parametrize("tool, fault", [
    ("valgrind", "overrun"), ("=address", "overrun"), ("=address", "crash"),
    ("=thread", "crash"), ("=thread", "race")])
def test_a_report_begins_in_the_program(host, tool, fault):
    output = from_the_guide(host, tool, fault, status=None)
    frame = re.search(r"(#0 |==    at 0x).*", output)[0]
    assert "commit_fault" in frame or "write_byte" in frame


def test_a_containers_first_process_runs_out_of_children(host):
    script = """if True:
        import os
        os.listdir("/sys/class/infiniband")
        os.system("ibv_devinfo")
        try:
            os.wait()
        except ChildProcessError:
            print("no child of", os.getpid())"""
    output = finish(host.start_plain(
        "unshare", "--map-root-user", "--mount-proc", "--pid", "--kill-child",
        host.softhfi, "run", "python3", "-c", script))
    assert "PORT_ACTIVE" in output and "no child of 1" in output


@pytest.mark.parametrize("way", ["deepbind", "clearenv"])
def test_the_device_is_found_however_libibverbs_is_loaded(host, way):
    host.run_options = ["--devices", 2]
    assert sorted(host.run(build(host, "loader"), way).splitlines()) == [
        "opened softhfi0", "opened softhfi1"]


def test_a_deeply_bound_plugin_is_found_by_its_loaders_run_path(host):
    (host.directory / "plugins").mkdir()
    build(host, "plugins/libplugin.so", "-shared", "-fPIC", "-libverbs",
          source=SOURCES / "transfer.c")
    loader = build(host, "loader", "-Wl,-rpath,$ORIGIN/plugins")
    for way in "deepbind", "plain":
        assert host.run(loader, way, "libplugin.so") == "opened softhfi0\n"


def test_a_libibverbs_out_of_reach_is_explained_in_one_line(host):
    [line] = host.run(build(host, "loader"), "dlmopen").splitlines()
    assert "is loaded by dlmopen()" in line
    program = build(host, "transfer", "-l:libibverbs.a", "-lnl-3",
                    "-lnl-route-3")
    output = host.run(program, status=1)
    assert output.count("has its own libibverbs, linked statically") == 1


def test_a_free_leaves_the_break_to_the_allocator(host):
    """UCX's sbrk(0) sets the break, and so would race with a malloc()."""
    program = build(host, "ucx_break", "-libverbs", "-lucm", "-lucs")
    assert host.run(program) == "1\n"
