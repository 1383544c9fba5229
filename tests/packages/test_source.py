# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""From a clone: under a home directory, and as an RPM."""
import re

from roots import PATH, PINGPONG, TOP, run

NOBODY = 65534


def test_a_user_installs_under_their_home(work, repository):
    home = work / "home"
    home.mkdir()
    run("cp", "-r", repository, home / "git")
    run("chown", "-R", NOBODY, home)
    output = run("sh", "-ec", """
        git clone -q "file://$HOME/git" "my checkout"
        cmake -S "my checkout" -B build -DCMAKE_INSTALL_PREFIX="$HOME/.local"
        cmake --build build --parallel
        cmake --install build
        rm -r "my checkout" build""" + PINGPONG, "sh", "softhfi run",
                 cwd=home, user=NOBODY, group=NOBODY, extra_groups=[],
                 env={"HOME": str(home), "PATH": f"{home}/.local/bin:{PATH}"})
    assert "8192000 bytes" in output


def test_rpmbuild_makes_packages_whose_files_work(work, repository):
    spec = TOP / "redhat/softhfi.spec"
    name = "softhfi-" + re.search(r"Version: *(.*)", spec.read_text())[1]
    top = work / "rpm"
    top.mkdir()
    run("git", "-C", repository, "archive", f"--prefix={name}/", "-o",
        top / f"{name}.tar.gz", "HEAD")
    # Debian's packages are not in RPM's database.
    run("rpmbuild", "--nodeps", "--define", f"_topdir {top}", "-ta",
        top / f"{name}.tar.gz")
    [main] = top.glob(f"RPMS/*/{name}-*.rpm")
    [module] = top.glob("RPMS/noarch/softhfi-dkms-*.rpm")
    assert f"/usr/src/{name}/dkms.conf" in run("rpm", "-qlp", module)
    run("sh", "-ec", 'rpm2cpio "$0" | cpio -id', main, cwd=top)
    assert "No fault found" in run(top / "usr/bin/softhfi", "doctor")
