# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""--like: the limits that a profile shows, and that the verbs enforce."""
import json
import shutil

import pytest

from examples import run
from host import TOP

LISTS = "qp_types", "opcodes", "features"
SHOWN = ("max_sge", "max_qp_wr", "max_cqe", "max_srq_wr", "max_srq_sge",
         "max_qp_rd_atom", "max_qp_init_rd_atom")


def read(path):
    profile = {}
    for line in path.read_text().splitlines():
        key, *words = line.partition("#")[0].split() or [None]
        if key in LISTS:
            profile[key] = profile.get(key, set()) | set(words)
        elif key:
            profile[key] = int(*words)
    return profile


PROFILES = {path.name: read(path) for path in TOP.glob("profiles/*")}


def probe(host, options):
    script = shutil.copy(TOP / "tests/tools/probe_limits.py", host.directory)
    status, output = run(host, options, "/usr/bin/python3", "-B", script)
    assert not status, output
    return json.loads(output)


def test_portable_is_the_least():
    others = [PROFILES[name] for name in PROFILES.keys() - {"portable"}]
    assert len(others) == 4
    for key in set().union(*others):
        values = [other[key] for other in others if key in other]
        assert PROFILES["portable"][key] == (
            set.intersection(*values) if key in LISTS else min(values)), key


@pytest.mark.parametrize("name", sorted(PROFILES))
def test_the_device_shows_and_enforces_it(host, name):
    profile, own = PROFILES[name], probe(host, "")
    found = probe(host, f"--like {name}")
    assert found["name"] == "softhfi0"
    for key in SHOWN:
        limit = min(own["shown"][key], profile.get(key, 1 << 32))
        assert found["shown"][key] == (
            0 if "srq" in key and "srq" not in profile["features"] else limit)
    for key, most in found["taken"].items():
        if key in profile:
            assert most == min(own["taken"][key], profile[key]), key
    for key in "qp_types", "features":
        assert set(found[key]) == profile[key] & set(own[key])
    assert len(own["qp_types"]) == 4 and len(own["features"]) == 5


@pytest.mark.only("embedded")
def test_a_profile_of_ones_own(host):
    (host.directory / "mine").write_bytes(
        b"\xef\xbb\xbfmax_sge = 2 \r\n\r\nmax_mtu\t1024\r\nopcodes send\r\n")
    _, output = run(host, "--like ./mine", "ibv_devinfo", "-v")
    for words in "max_sge: 2 ", "active_mtu: 1024 ", "ATOMIC_NONE":
        assert words in " ".join(output.split())
    misuse = host.installation / "tests/programs/misuse"
    assert run(host, "--like ./mine", misuse, "read-then-send", "fixed")[0]
    assert not run(host, "--like ./mine", misuse, "send-not-counted",
                   "fixed")[0]
