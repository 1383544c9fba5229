# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Fixtures for driving stock programs, as an ordinary user."""
import pathlib
import shutil
import tempfile

import pytest

from cluster import Cluster, load_module
from host import BUILD, Host
from network import Lan


def pytest_addoption(parser):
    parser.addoption("--back-end", choices=["embedded", "module"],
                     default="embedded")
    parser.addoption("--kernel", default="6.12", help="for its own guests")


def pytest_configure(config):
    config.addinivalue_line("markers", "only(back_end): for one back end")
    config.addinivalue_line("markers", "stack: slow in the guest")
    config.addinivalue_line("markers", "roce: makes hosts of its own")
    config.addinivalue_line("markers", "kverbs: loads softhfi_kverbs")
    config.addinivalue_line("markers", "guests: boots guests of its own")
    config.addinivalue_line("markers", "conda: needs micromamba")
    config.addinivalue_line("markers", "application: has a recipe")
    config.addinivalue_line("markers", "slow: only for scripts/test --all")


def pytest_collection_modifyitems(config, items):
    back_end = config.getoption("--back-end")
    items[:] = [item for item in items
                if all(mark.args[0] == back_end
                       for mark in item.iter_markers("only"))]


@pytest.fixture(scope="session")
def installation():
    """A copy of the programs that any user can read."""
    with tempfile.TemporaryDirectory() as name:
        directory = pathlib.Path(name)
        for part in ("bin", "lib", "pyverbs/tests", "tests/programs",
                     "bench/programs"):
            shutil.copytree(BUILD / part, directory / part, symlinks=True)
        shutil.copy(BUILD / "tests/verbs-tests", directory / "tests/programs")
        for path in [directory, *directory.rglob("*")]:
            path.chmod(0o755)
        yield directory


@pytest.fixture
def host(request, installation):
    with tempfile.TemporaryDirectory() as name:
        directory = pathlib.Path(name)
        directory.chmod(0o777)
        embedded = request.config.getoption("--back-end") == "embedded"
        host = Host(installation, directory, embedded)
        yield host
        host.end_processes()
        host.end_services()


@pytest.fixture
def lan(host):
    lan = Lan(host)
    yield lan
    lan.close()


@pytest.fixture
def two(lan):
    return lan.add(), lan.add()


@pytest.fixture(scope="module")
def usual_module_afterwards(request):
    yield
    if request.config.getoption("--back-end") == "module":
        load_module()


@pytest.fixture
def cluster(host, usual_module_afterwards):
    return Cluster(host)
