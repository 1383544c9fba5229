# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""rdma-core's own test suite, unmodified, with every skip pinned."""
import json
import pathlib
import re
import shutil

import pytest

from host import finish

HERE = pathlib.Path(__file__).parent
HUGE_PAGES = pathlib.Path(
    "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages")
TOTAL = 170


def pinned_skips(has_huge_pages, is_roce):
    """Each test that must skip, and a pattern for its reason."""
    skips, reason = {}, None
    for line in (HERE / "pyverbs_skips.txt").read_text().splitlines():
        if line.startswith("\t"):
            skips[line.strip()] = reason
        elif line and not line.startswith("#"):
            reason = line
    return {test: reason for test, reason in skips.items()
            if not (has_huge_pages and "huge" in test) and
            not (is_roce and "InfiniBand" in reason)}


def run_suite(host, device, is_roce, may_fail=()):
    if not host.embedded:
        HUGE_PAGES.write_text("16")
    has_huge_pages = HUGE_PAGES.exists() and int(HUGE_PAGES.read_text()) > 0
    runner = shutil.copy(HERE / "run_pyverbs.py", host.directory)
    process = host.start("/usr/bin/python3", "-B", runner,
                         host.installation / "pyverbs", device)
    output = finish(process, time_limit=850)
    outcome = json.loads(re.findall(r"^\{.*", output, re.M)[-1])

    assert outcome["failed"].keys() <= set(may_fail), "\n".join(
        outcome["failed"].values())
    pinned = pinned_skips(has_huge_pages, is_roce)
    assert sorted(outcome["skipped"]) == sorted(pinned)
    for test, reason in outcome["skipped"].items():
        assert re.fullmatch(pinned[test], reason), test
    assert outcome["run"] == TOTAL
    assert TOTAL - len(pinned) == (144 if has_huge_pages else 141) + is_roce


@pytest.mark.timeout(900)
def test_the_suite_passes(host):
    run_suite(host, "softhfi0", is_roce=False)
