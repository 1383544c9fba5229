# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""rdma-core's own test suite, unmodified, with every skip pinned."""
import shutil

import pytest

from host import finish
from pyverbs_outcome import HERE, HUGE_PAGES, check_outcome, has_huge_pages

TOTAL = 170


def run_suite(host, device, is_roce, may_fail=()):
    if not host.embedded:
        HUGE_PAGES.write_text("16")
    runner = shutil.copy(HERE / "run_pyverbs.py", host.directory)
    process = host.start("/usr/bin/python3", "-B", runner,
                         host.installation / "pyverbs", device)
    check_outcome(finish(process, time_limit=850), TOTAL, has_huge_pages(),
                  is_roce, may_fail)


@pytest.mark.timeout(900)
def test_the_suite_passes(host):
    run_suite(host, "softhfi0", is_roce=False)
