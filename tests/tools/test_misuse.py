# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The programs of tests/misuse: each bug is found, and nothing else is."""
import concurrent.futures
import os
import re
import subprocess

import pytest

from examples import reports, run
from host import BUILD, TOP, finish
from network import on_the_wire

CASES = [line.split() for line in subprocess.check_output(
    [BUILD / "tests/programs/misuse", "--list"], text=True).splitlines()]
KINDS = sorted({kind for _, kind, _ in CASES})
SEEDS = range(1, 6)
# Legal, and worth knowing.
WARNINGS = {"rnr-as-flow-control": "late-receive",
            "datagrams-may-be-lost": "late-receive",
            "unposted-source-changed": "grant"}


def try_bug(start, name, kind, how):
    ways = set(how.split("+"))
    if severities := ways - {"provoked", "missed"}:
        # Halting ends those that are stuck.
        status, output = start("--halt", name, "bug")
        assert {(each, kind) for each in severities} <= reports(output), output
        assert status or "error" not in ways, output
    if ways == {"provoked"}:
        assert any(start(f"--worst-case={seed}", name, "bug")[0]
                   for seed in SEEDS), name


def try_fix(start, name, seeds):
    allowed = {("warning", WARNINGS.get(name))}
    for options in ["--check", *(f"--worst-case={seed}" + " --check" * (
            seed % 2) for seed in seeds)]:
        status, output = start(options, name, "fixed")
        assert not status and reports(output) <= allowed, (name, output)


def try_cases(start, cases, seeds, threads=4):
    def try_case(case):
        if case[1] != "legal":
            try_bug(start, *case)
        try_fix(start, case[0], seeds)

    assert cases
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        list(pool.map(try_case, cases))


def test_few_are_missed():
    bugs = [how for _, kind, how in CASES if kind != "legal"]
    assert (len(bugs), bugs.count("missed"), len(KINDS)) == (81, 2, 17)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind(host, kind):
    program = host.installation / "tests/programs/misuse"
    host.hold_fabric()
    try_cases(lambda options, *words: run(host, options, program, *words),
              [case for case in CASES if case[1] == kind],
              SEEDS if host.embedded else [1])


@pytest.mark.only("embedded")
@pytest.mark.roce
def test_between_hosts(two):
    """Those with two processes, which meet without rdma_cm."""
    def start(options, *words):
        process = two[0].start_with(
            options.split(), "env", f"MISUSE_OTHER_HOST={other}", program,
            *words, uid=os.getuid())
        output = finish(process, None)
        return process.returncode, output

    program = two[0].installation / "tests/programs/misuse"
    other = two[1].namespace.path
    text = "".join(path.read_text() for path in TOP.glob("tests/misuse/*.c"))
    names = {name.replace("_", "-") for name, body in re.findall(
        r"^static void (\w+)\(bool fixed\)\n(.*?)^}", text, re.M | re.S)
        if "REMOTE_END" in body}
    cases = [case for case in CASES if case[0] in names]
    assert len(cases) == 16
    with on_the_wire(*two):
        try_cases(start, cases, SEEDS, threads=1)
