# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The doctor names the cause of each fault that it knows."""
import pathlib
import re
import shutil

import pytest

from libraries import pose_as
from test_embedded import service_of_another_release
from test_module import as_root

embedded = pytest.mark.only("embedded")
module = pytest.mark.only("module")

# Runs a command for which process_vm_readv and _writev fail with EPERM.
WITHOUT_PROCESS_VM = ["/usr/bin/python3", "-c", """
import errno, os, seccomp, sys
rules = seccomp.SyscallFilter(seccomp.ALLOW)
for call in "process_vm_readv", "process_vm_writev":
    rules.add_rule(seccomp.ERRNO(errno.EPERM), call)
rules.load()
os.execvp(sys.argv[1], sys.argv[1:])"""]


def finding(output, verdict, check):
    """The cause and the fix, of the one finding of that kind."""
    [found] = re.findall(rf"^  {verdict} +{check} +(.*)\n +to fix it: +(.*)$",
                         output, re.MULTILINE)
    return " / ".join(found)


def fault(host, check, *wrapper):
    output = host.run_plain(*wrapper, host.softhfi, "doctor", status=1)
    assert output.endswith("\n1 fault found.\n"), output
    return finding(output, "FAULT", check)


def note(host, check, *wrapper):
    return finding(host.run_plain(*wrapper, host.softhfi, "doctor"), "note",
                   check)


def copy_installation(host, name="copy"):
    for part in "bin", "lib":
        shutil.copytree(host.installation / part, host.directory / name / part)
    host.softhfi = host.directory / name / "bin/softhfi"
    return host.directory / name / "lib/softhfi"


def after(host, script):
    """A wrapper that first changes mounts of its own, as root."""
    uid, host.uid = host.uid, 0
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh",
            "setpriv", f"--reuid={uid}", "--inh-caps=-all"]


def test_a_sound_set_up_moves_bytes_and_has_no_fault(host):
    with host.carrying(2 * 32768):
        output = host.run_plain(host.softhfi, "doctor")
    assert output.count("ok    transfer") == (1 if host.embedded else 2)
    assert output.endswith("\nNo fault found.\n")


@embedded
@pytest.mark.parametrize("name, replacements, complaint", [
    ("libibverbs.so.1", [(b"\x7fELF", b"text")], "ELF header / install"),
    ("libibverbs.so.1.19.66.0", [(b"IBVERBS_1.13", b"IBVERBS_1.19")],
     "rdma-core 66 .* too new.* SOFTHFI_RDMA_CORE=65"),
    ("libibverbs.so.1.10.32.0",
     [(b"IBVERBS_1.1%d" % n, b"IBVERBS_1.0%d" % n) for n in range(1, 5)],
     "rdma-core 32 .* too old: softhfi needs rdma-core 33"),
])
def test_a_library_that_will_not_do(host, name, replacements, complaint):
    pose_as(host, name, *replacements)
    assert re.search(complaint, fault(host, "library"))


@embedded
@pytest.mark.parametrize("name", [
    "libsofthfi-rdmav34.so", "libsofthfi-preload.so", "softhfi-service",
    "softhfi-probe"])
def test_a_missing_file(host, name):
    (copy_installation(host) / name).unlink()
    assert f"{name}: No such file" in fault(host, "installation")


@embedded
def test_a_provider_that_does_not_load(host):
    (copy_installation(host) / "libsofthfi-rdmav34.so").write_text("cut")
    assert "rdmav34.so: file too short" in fault(host, "provider")


@embedded
def test_warnings_about_other_providers_are_no_fault(host):
    host.environment["RDMAV_DRIVERS"] = ":".join(["removed"] * 2000)
    assert "No fault found" in host.run_plain(host.softhfi, "doctor")


@embedded
def test_a_service_that_does_not_start(host):
    shutil.copy("/bin/false", copy_installation(host) / "softhfi-service")
    assert "service did not start" in fault(host, "fabric")


@embedded
def test_a_space_in_the_installations_path(host):
    libraries = copy_installation(host, "my programs")
    complaint = f"'{libraries}', whose name has a space"
    assert complaint in fault(host, "preload")
    assert complaint in host.run("true", status=125)


@embedded
def test_a_fabric_that_may_not_be_written(host):
    host.fabric.mkdir(0o555)
    assert "Permission denied / choose" in fault(host, "fabric")


@embedded
def test_a_fabric_of_another_release(host):
    with service_of_another_release(host):
        assert "another release / end the programs" in fault(host, "fabric")


@embedded
def test_a_limit_that_stops_the_transfer(host):
    host.hold_fabric()
    assert re.search("Too many open files.* / .*ulimit",
                     fault(host, "transfer", "prlimit", "--nofile=12"))


@embedded
def test_direct_placement_forbidden_by_a_sandbox(host):
    assert re.search("not permitted.* / .*seccomp",
                     note(host, "direct placement", *WITHOUT_PROCESS_VM))


@module
def test_direct_placement_forbidden_by_yama(host):
    scope = pathlib.Path("/proc/sys/kernel/yama/ptrace_scope")
    scope.write_text("1")
    try:
        assert "ptrace_scope=0" in note(host, "direct placement")
    finally:
        scope.write_text("0")


@module
@pytest.mark.parametrize("check, script, complaint", [
    ("permissions", "install -m 600 /dev/null private; "
     "mount --bind private /dev/infiniband/uverbs0", "denied / .*0666"),
    ("module", "mount -t tmpfs none /sys/devices/platform/softhfi/*_verbs",
     "no device node / .*ib_uverbs"),
    ("module", "echo 1 >old; mount --bind old "
     "/sys/class/infiniband_verbs/uverbs0/abi_version", "another release"),
    ("provider", "mount --bind /dev/null /etc/libibverbs.d/softhfi.driver",
     "no provider for softhfi0 / .*softhfi.driver"),
    ("lock limit", "ulimit -l 16", "16 KiB .* / .*memlock unlimited"),
    ("connections", "install -m 600 /dev/null private; "
     "mount --bind private /dev/infiniband/rdma_cm", "denied / .*0666"),
    ("connections", "cp -a /dev/infiniband/uverbs0 /dev/shm/node; "
     "mount -t tmpfs none /dev/infiniband; "
     "mv /dev/shm/node /dev/infiniband/uverbs0", "No such file.*rdma_ucm"),
    ("fabric", "unset SOFTHFI_FABRIC; install -d /tmp/softhfi-4242",
     "another user owns it.* / remove it"),
])
def test_a_fault_that_takes_root_to_make(host, check, script, complaint):
    host.uid = 4242
    assert re.search(complaint, fault(host, check, *after(host, script)))


@module
def test_a_container_that_lacks_the_device_or_its_network(host):
    host.uid = 0
    assert "--network host" in note(host, "connections", "unshare", "--net")
    assert "--device" in note(host, "permissions", *after(
        host, "mount -t tmpfs none /dev/infiniband"))


@module
def test_root_without_the_capability_has_a_lock_limit(host):
    host.uid = 0
    assert "16 KiB" in fault(host, "lock limit", "prlimit", "--memlock=16384",
                             "setpriv", "--bounding-set=-ipc_lock")


@module
def test_a_lock_limit_that_is_only_low(host):
    assert "8192 KiB is enough for small" in note(
        host, "lock limit", "prlimit", "--memlock=8388608")


@module
def test_a_holder_with_no_address(host):
    as_root("ip", "-4", "address", "flush", "dev", "shfi0")
    try:
        assert "softhfi-holder@shfi0" in fault(host, "connections")
    finally:
        as_root("rmmod", "softhfi")
        as_root("modprobe", "softhfi")


@module
def test_a_module_that_the_preload_hides(host):
    assert "hidden" in note(host, "module", host.softhfi, "run")
