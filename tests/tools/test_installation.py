# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""What "cmake --install" gives, and the manuals in it."""
import os
import re
import subprocess

import pytest

from host import BUILD, TOP

pytestmark = pytest.mark.only("embedded")


def install(prefix, destination=""):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix],
                   env={**os.environ, "DESTDIR": str(destination)},
                   check=True, timeout=60)


def test_an_installed_tree_can_be_moved(host):
    install(host.directory / "first")
    moved = (host.directory / "first").rename(host.directory / "second")
    host.softhfi = moved / "bin/softhfi"
    for output in host.run_pair("ibv_rc_pingpong"):
        assert "8192000 bytes" in output
    assert f"{moved}/lib/softhfi\n" in host.run_plain(host.softhfi, "doctor")


@pytest.mark.parametrize("prefix, etc", [
    ("/usr", "etc"), ("/opt/a b", "opt/a b/etc")])
def test_a_staged_tree_names_its_final_place(host, prefix, etc):
    install(prefix, host.directory)
    driver = host.directory / etc / "libibverbs.d/softhfi.driver"
    assert driver.read_text() == f"driver {prefix}/lib/softhfi/libsofthfi\n"


def test_installing_enables_nothing_and_keeps_what_was_enabled(host):
    install("/usr", host.directory)
    assert not list(host.directory.rglob("*.wants"))
    modules = host.directory / "etc/modules-load.d/softhfi.conf"
    assert not re.search("^[^#]", modules.read_text(), re.MULTILINE)
    modules.write_text("softhfi\n")
    install("/usr", host.directory)
    assert modules.read_text() == "softhfi\n"


def test_every_version_is_the_commands(host):
    version = host.run_plain(host.softhfi, "--version").split()[1]
    for name, pattern in [("CHANGELOG.md", "^## (.*)"),
                          ("debian/changelog", r"\((.*?)\)"),
                          ("redhat/softhfi.spec", "^Version: *(.*)")]:
        text = (TOP / name).read_text()
        assert re.search(pattern, text, re.MULTILINE)[1] == version


def complete(host, line):
    script = """
        . /usr/share/bash-completion/bash_completion; . "$0"
        COMP_LINE=$1 COMP_POINT=${#1} COMP_CWORD=$(($# - 2))
        COMP_WORDS=("${@:2}")
        _softhfi 2>/dev/null; echo "${COMPREPLY[*]}" """
    host.uid = os.getuid()
    words = line.replace("=", " = ").split(" ")
    return host.run_plain("bash", "-c", script, TOP / "cli/completion.sh",
                          line, *words).split()


@pytest.mark.parametrize("line, offered", [
    ("softhfi do", "doctor"),
    ("softhfi stat --j", "--json"),
    ("softhfi env --fabric mi", "mine"),
    ("softhfi env --fabric=mi", "mine"),
    ("softhfi run ibv_rc_p", "ibv_rc_pingpong"),
    ("softhfi run --fabric mine -- ibv_rc_p", "ibv_rc_pingpong"),
    ("softhfi run --fabric=mine ibv_rc_p", "ibv_rc_pingpong"),
    ("softhfi run ls --alm", "--almost-all"),
])
def test_completion(host, line, offered):
    (host.directory / "mine").mkdir()
    (host.directory / "minutes.txt").touch()
    assert set(complete(host, line)) == {offered}


def test_the_manual_and_completion_have_all_that_the_help_has(host):
    usage = host.run_plain(host.softhfi, "--help")
    manual = (TOP / "man/softhfi.1").read_text().replace(r"Fl \-", "--")
    offered = complete(host, "softhfi ")
    for name, options in re.findall(r"^.{7}softhfi (\w+)(.*)", usage, re.M):
        offered += complete(host, f"softhfi {name} --")
        for word in [name, *re.findall(r"--\w+", options)]:
            assert word in manual
            assert word in offered
