# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The Debian packages, in a fresh root. The tests follow one system's life."""
import shlex
import shutil

import pytest

from roots import PINGPONG, Root, run

USE_THE_MODULE = f"""
    timeout 120 sh -c 'until systemctl -q is-active softhfi-holder@shfi0; do
        sleep 0.2; done'
    runuser -u user -- sh -ec {shlex.quote(PINGPONG + '''
        for address in $ADDRESSES; do
            rping -s -a $address -C 3 &
            timeout 60 sh -c "until rdma resource show cm_id | grep -q LISTEN
                do sleep 0.1; done"
            rping -c -a $address -C 3 -V -v
            wait $!
        done
        softhfi doctor''')}
    systemctl --failed --no-legend | grep softhfi || echo "No unit failed."
"""


@pytest.fixture(scope="module")
def packages(work, repository):
    run("git", "clone", "-q", repository, work / "debian/softhfi")
    run("dpkg-buildpackage", "-us", "-uc", cwd=work / "debian/softhfi")
    shutil.rmtree(work / "debian/softhfi")
    return work / "debian"


@pytest.fixture(scope="module")
def root(work):
    root = Root(work / "root")
    root.install("ibverbs-utils", "iproute2", "rdmacm-utils")
    return root


@pytest.fixture(scope="module")
def kernels(root, packages):
    root.install("systemd-sysv", "udev", "dbus", "initramfs-tools")
    root.write("etc/initramfs-tools/conf.d/small", "MODULES=list\n")
    root.write("etc/initramfs-tools/modules",
               "virtio_pci\nvirtio_blk\next4\n")
    root.install(*(f"linux-{part}-{flavour}" for part in ("image", "headers")
                   for flavour in ("amd64", "6.12-amd64")))
    root.install(*packages.glob("softhfi_*.deb"),
                 *packages.glob("softhfi-dkms_*.deb"))
    releases = [path.name for path in (root.path / "lib/modules").iterdir()]
    return {name.rsplit(".", name.count(".") - 1)[0]: name
            for name in releases}


def test_lintian_finds_no_error_and_no_warning(packages):
    run("lintian", "--fail-on", "error,warning", *packages.glob("*.changes"))


def test_a_user_runs_pingpong_and_purging_leaves_nothing(root, packages):
    root.install(*packages.glob("softhfi_*.deb"))
    assert "8192000 bytes" in root.run(PINGPONG, "softhfi run", user="user")
    assert "No fault found" in root.run("softhfi doctor", user="user")
    root.run("apt-get remove -y softhfi")
    assert not list(root.path.glob("etc/libibverbs.d/softhfi*"))
    root.run("dpkg --purge softhfi")
    assert not root.traces()


def test_dkms_builds_for_both_kernels(root, kernels):
    assert set(kernels) == {"6.1", "6.12"}
    for release in kernels.values():
        assert "installed" in root.run('dkms status softhfi -k "$1"', release)
        needed = root.run('modprobe -S "$1" -D softhfi_kverbs', release)
        assert "/softhfi.ko" in needed and "/softhfi_kverbs.ko" in needed


def test_nothing_is_loaded_until_the_service_is_started(root, kernels):
    output = root.boot(kernels["6.12"], f"""
        test -e /sys/module/softhfi || echo "Not loaded."
        systemctl enable --now softhfi
        ip address show shfi0
        export ADDRESSES=198.51.100.1
        {USE_THE_MODULE}
        systemctl restart softhfi
        softhfi doctor
        apt-get remove -y softhfi-dkms
        test -e /sys/module/softhfi || echo "Unloaded." """)
    for text in ("Not loaded.", "inet 198.51.100.1/32", "No unit failed.",
                 "Unloaded."):
        assert text in output, output
    assert output.count("shfi0 has an address") == 2, output


def test_the_enabled_service_gives_a_user_the_device(root, kernels):
    root.run("systemctl enable softhfi")
    output = root.boot(kernels["6.12"], f"""
        export ADDRESSES='198.51.100.1 127.0.0.1'
        {USE_THE_MODULE}""")
    root.run("systemctl disable softhfi")
    assert output.count("ping data") == 6, output
    assert "No unit failed." in output, output


def test_so_does_the_list_of_modules_with_addresses_of_choice(root, kernels):
    root.run("sed -i s/^#softhfi/softhfi/ /etc/modules-load.d/softhfi.conf")
    root.write("etc/rdma/softhfi.conf",
               'SOFTHFI_ADDRESSES="192.0.2.1/32 2001:db8::1/128"\n')
    output = root.boot(kernels["6.1"], f"""
        export ADDRESSES='192.0.2.1 2001:db8::1 ::1'
        {USE_THE_MODULE}
        ip address show shfi0""")
    (root.path / "etc/rdma/softhfi.conf").unlink()
    assert output.count("ping data") == 9, output
    assert "nodad" in output, output
    assert "No unit failed." in output, output


def test_purging_both_leaves_nothing(root, kernels):
    root.run("apt-get purge -y softhfi softhfi-dkms")
    assert not root.traces()
