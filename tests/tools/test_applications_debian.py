# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Debian's Gloo, tgt and Ceph, and programs in other languages."""
import os
import pathlib
import re
import shutil
import tempfile

import pytest

from host import BUILD, finish, is_listening
from recipes import SECTIONS, add_to_path, follow

pytestmark = [pytest.mark.application, pytest.mark.slow,
              pytest.mark.only("embedded")]


@pytest.fixture(scope="module")
def servers():
    """What tests/with-servers has unpacked, where any user can read it."""
    with tempfile.TemporaryDirectory() as name:
        directory = pathlib.Path(name)
        shutil.copytree(BUILD / "servers/applications", directory,
                        symlinks=True, dirs_exist_ok=True)
        directory.chmod(0o755)
        yield directory


def write(host, name, content):
    path = host.directory / name
    path.write_bytes(content)
    path.chmod(0o666)
    return path


def test_gloo(host):
    size = 8 << 20
    with host.carrying(2 * size):
        output, [other] = follow(host, "Gloo")
        assert output == finish(other) == f"{size} bytes are right\n"


def test_tgt_with_iser(host, servers):
    original = os.urandom(16 << 20)
    write(host, "original", original)
    disk = write(host, "disk", bytes(len(original)))
    add_to_path(host, servers / "sbin")
    with host.carrying(2 * len(original)):
        output, [target] = follow(host, "tgt with iSER", host.count_listeners)
    assert output == f"{len(original)} bytes are right\n"
    assert disk.read_bytes() == original
    assert target.poll() is None, finish(target, None)


def test_ceph(host, servers):
    [libraries] = servers.glob("lib/*-linux-*")
    add_to_path(host, servers / "bin")
    host.environment |= {
        "LD_LIBRARY_PATH": f"{libraries}:{libraries}/ceph",
        "PYTHONPATH": f"{servers}/lib/python3/dist-packages",
        "CEPH_ARGS": f"--plugin_dir={libraries}/ceph "
                     f"--erasure_code_dir={libraries}/ceph/erasure-code "
                     f"--osd_class_dir={libraries}/rados-classes"}
    [settings] = re.findall(r"```ini\n(.*?)```", SECTIONS["Ceph"], re.S)
    write(host, "ceph.conf", settings.encode())
    original = os.urandom(16 << 20)
    write(host, "original", original)
    with host.carrying(2 * len(original)):
        _, daemons = follow(host, "Ceph", lambda: is_listening(3300))
    assert (host.directory / "copy").read_bytes() == original
    for daemon in daemons:
        assert daemon.poll() is None, finish(daemon, None)


@pytest.mark.parametrize("language", ["Python", "Go", "Rust", "Java"])
def test_a_language(host, language):
    size = 1 << 20
    with host.carrying(size):
        output, _ = follow(host, language)
    assert output == f"{size} bytes are right\n"
