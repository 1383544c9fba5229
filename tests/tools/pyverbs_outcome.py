# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Judges the output of run_pyverbs.py."""
import json
import pathlib
import re

HERE = pathlib.Path(__file__).parent
HUGE_PAGES = pathlib.Path(
    "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages")


def has_huge_pages():
    return HUGE_PAGES.exists() and int(HUGE_PAGES.read_text()) > 0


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


def check_outcome(output, total, has_huge_pages, is_roce=False, may_fail=()):
    outcome = json.loads(re.findall(r"^\{.*", output, re.M)[-1])

    assert outcome["failed"].keys() <= set(may_fail), "\n".join(
        outcome["failed"].values())
    pinned = pinned_skips(has_huge_pages, is_roce)
    assert sorted(outcome["skipped"]) == sorted(pinned)
    for test, reason in outcome["skipped"].items():
        assert re.fullmatch(pinned[test], reason), test
    assert outcome["run"] == total
    assert len(pinned) == (26 if has_huge_pages else 29) - is_roce
