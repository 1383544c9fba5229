# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The packages, built once from a clean clone."""
import pathlib
import tempfile

import pytest

from roots import TOP, run


@pytest.fixture(scope="session")
def work():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        pathlib.Path(name).chmod(0o755)
        yield pathlib.Path(name)


@pytest.fixture(scope="session")
def repository(work):
    """The last commit, where any user may read it."""
    run("git", "clone", "-q", "--bare", "--no-local", TOP, work / "git")
    return work / "git"


@pytest.fixture(scope="session")
def archives():
    """By architecture."""
    return {name.split("-")[-1].split(".")[0]: pathlib.Path(name)
            for name in run(TOP / "scripts/dist").split()
            if name.endswith(".tar.gz")}
