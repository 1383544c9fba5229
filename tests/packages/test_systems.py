# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Older and newer systems than this one: from source, and from the archive."""
import pathlib
import shutil
import sys

import pytest

from roots import FIRST_STEPS, TOP, Root, run

sys.path.append(str(TOP / "tests/tools"))
from pyverbs_outcome import (  # noqa: E402
    HUGE_PAGES, check_outcome, has_huge_pages)

# Between them, these load every library that the archive brings.
EVERY_PROGRAM = """
    export PATH=$2/bin:$PATH
    cd; rm -f pingpong.pcap
    $1 ibv_devinfo
    """ + FIRST_STEPS.replace(
    "$1 ibv_rc_pingpong",
    "$1 --check --capture pingpong.pcap ibv_rc_pingpong -e") + """
    test "$(wc -c <pingpong.pcap)" -gt 8192000"""


@pytest.fixture(scope="module")
def roots(work, archives):
    """Makes each at its first use, with the archive in /opt/moved."""
    made = {}

    def root_of(suite):
        if suite not in made:
            root = made[suite] = Root(work / suite, suite)
            root.install("ibverbs-utils", "iproute2", "rdmacm-utils")
            unpack(archives, root.path / "opt/moved")
        return made[suite]
    return root_of


def unpack(archives, directory):
    directory.mkdir(parents=True)
    run("tar", "-xzf", archives["x86_64"], "-C", directory,
        "--strip-components=1")


def assert_well(output):
    for text in "8192000 bytes", "No fault found", "All is well":
        assert text in output, output


def clone(repository, root, directory):
    run("git", "clone", "-q", repository, root.path / directory)
    root.run('chown -R user "$1"', f"/{directory}")


@pytest.mark.parametrize("suite", ["bullseye", "bookworm", "trixie"])
def test_the_archive_needs_only_libibverbs(roots, suite):
    assert_well(roots(suite).run(EVERY_PROGRAM, "softhfi run", "/opt/moved",
                                 user="user"))


def test_the_archive_works_on_arm64(archives):
    assert_well(run(
        TOP / "tests/on-arm64", "sh", "-ec", """
        mkdir -p /opt/moved /root
        tar -xzf "$0" -C /opt/moved --strip-components=1
        """ + EVERY_PROGRAM, archives["aarch64"].relative_to(TOP),
        "softhfi run", "/opt/moved"))


def test_the_archive_works_with_the_oldest_glibc(work, archives):
    """conda-forge's sysroot has AlmaLinux 8's, and is all that is there."""
    run("micromamba", "create", "-q", "-y", "-p", work / "old", "-c",
        "conda-forge", "sysroot_linux-64=2.28", "rdma-core=53")
    root = work / "old/x86_64-conda-linux-gnu/sysroot"
    unpack(archives, root / "opt")
    for part in "bin", "lib":
        shutil.copytree(work / "old" / part, root / "opt" / part,
                        symlinks=True, dirs_exist_ok=True)
    for name in "dev", "mnt", "proc", "sys", "tmp":
        (root / name).mkdir(exist_ok=True)
    # Every system's glibc comes with this.
    shutil.copy(work / "old/lib/libgcc_s.so.1", root / "lib64")
    softhfi = [TOP / "scripts/lib/debian-root", "enter", root,
               "/opt/bin/softhfi"]
    output = run(*softhfi, "doctor")
    assert "rdma-core 53" in output and "No fault found" in output
    run(*softhfi, "run", "--check", "--capture", "/tmp/doctor.pcap",
        "/opt/lib/softhfi/softhfi-probe", "softhfi0")
    assert (root / "tmp/doctor.pcap").stat().st_size > 65536


@pytest.mark.parametrize("suite", ["bullseye", "trixie"])
def test_a_user_builds_from_source(roots, repository, suite):
    root = roots(suite)
    root.install("make", *(TOP / "scripts/packages/build").read_text().split())
    clone(repository, root, "home/user/source")
    assert_well(root.run("""cd
        cmake -S source -B build -DCMAKE_INSTALL_PREFIX=$HOME/.local \
            -DSOFTHFI_WERROR=ON
        cmake --build build --parallel 2
        cmake --install build
        PATH=$HOME/.local/bin:$PATH
        cc -D_GNU_SOURCE source/tests/tools/programs/path_calls.c
        test -z "$($1 ./a.out 2>&1 || echo failed)"
        $1 realpath /sys/class/infiniband/softhfi0 /etc
        """ + FIRST_STEPS, "softhfi run", user="user"))


def test_debian_11_has_packages_and_dkms_skips_its_kernel(roots, repository):
    root = roots("bullseye")
    clone(repository, root, "packages/softhfi")
    root.install("linux-headers-amd64")
    output = root.run("""cd /packages/softhfi
        apt-get build-dep -y --no-install-recommends .
        dpkg-buildpackage -us -uc -b
        apt-get install -y --no-install-recommends ../softhfi_*.deb \
            ../softhfi-dkms_*.deb""")
    assert "softhfi: skipping Linux 5.10" in output
    assert_well(root.run(FIRST_STEPS, "softhfi run", user="user"))


@pytest.mark.parametrize("back_end", ["embedded", "module"])
def test_debian_13s_pyverbs_suite_passes(work, roots, back_end):
    root = roots("trixie")
    root.install("python3-pyverbs")
    root.run("""cp -rT /usr/share/doc/rdma-core /opt/suite
                gunzip -rf /opt/suite/tests
                cp /mnt/tests/tools/run_pyverbs.py /opt""")
    command = root.command(
        """cd; /opt/moved/bin/softhfi run $1 \
           python3 -B /opt/run_pyverbs.py /opt/suite softhfi0""",
        "--module" * (back_end == "module"), user="user")
    if back_end == "embedded":
        output = run(TOP / "tests/in-own-network", *command)
    else:
        output = run(TOP / "scripts/guest", "--fast", "sh", "-ec",
                     f'echo 16 >{HUGE_PAGES}; exec "$@"', "sh", *command,
                     cwd=TOP)
    check_outcome(output, 181, back_end == "module" or has_huge_pages())


def test_with_the_module_condas_libibverbs_finds_the_device(work):
    """By each of the ways in docs/install.md."""
    run("micromamba", "create", "-q", "-y", "-p", work / "conda", "-c",
        "conda-forge", "rdma-core=65")
    output = run(TOP / "scripts/guest", "sh", "-ec", """
        CONDA_PREFIX=$0
        ! $CONDA_PREFIX/bin/ibv_devinfo || exit
        build/bin/softhfi run --module $CONDA_PREFIX/bin/ibv_devinfo
        cp /etc/libibverbs.d/softhfi.driver $CONDA_PREFIX/etc/libibverbs.d
        $CONDA_PREFIX/bin/ibv_devinfo""", work / "conda", cwd=TOP)
    assert output.count("PORT_ACTIVE") == 2, output


@pytest.mark.parametrize("kind", ["source", "path", "URL"])
def test_the_action_puts_softhfi_on_the_path(tmp_path, archives, kind):
    archive = {"source": "", "path": str(archives["x86_64"]),
               "URL": archives["x86_64"].as_uri()}[kind]
    step = (TOP / "action.yml").read_text().split("run: ")[-1].strip("'\n")
    run("env", f"ARCHIVE={archive}", f"GITHUB_ACTION_PATH={TOP}",
        f"GITHUB_PATH={tmp_path}/path", f"RUNNER_TEMP={tmp_path}", "bash",
        "-ec", step)
    directory = pathlib.Path((tmp_path / "path").read_text().strip())
    assert "softhfi0" in run(directory / "softhfi", "run", "ibv_devinfo")


def test_the_conda_recipe_builds_and_passes_its_tests(work, archives):
    run("micromamba", "create", "-q", "-y", "-p", work / "rattler", "-c",
        "conda-forge", "rattler-build")
    output = run(work / "rattler/bin/rattler-build", "build", "--recipe",
                 TOP / "conda", "-c", "conda-forge", "--output-dir",
                 work / "channel")
    assert "No fault found" in output and "PORT_ACTIVE" in output
    assert list(work.glob("channel/linux-64/softhfi-*.conda"))
