# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Runs the very commands of docs/storage.md, in the guest."""
import contextlib
import json
import os
import pathlib
import re
import select
import signal
import subprocess
import tempfile

from host import BUILD, wait_until
from recipes import sections

SECTIONS = sections("storage.md")
SERVERS = BUILD / "servers/storage"
TIME_LIMIT = 240
# Each holds data of its own, and its checksum.
VERIFIED = ("--direct=1", "--ioengine=libaio", "--iodepth=16",
            "--rw=randwrite", "--verify=crc32c", "--verify_fatal=1",
            "--verify_state_save=0")


def environment(**variables):
    [libraries] = SERVERS.glob("lib/*-linux-*")
    return {"PATH": f"{SERVERS}/sbin:{BUILD}/bin:/usr/sbin:/usr/bin",
            "LD_LIBRARY_PATH": str(libraries), **variables}


def shell(script, status=0, **variables):
    """Its output goes to a file, which a daemon may keep open."""
    with tempfile.TemporaryFile("w+") as file:
        result = subprocess.run(
            ["bash", "-ec", script], env=environment(**variables),
            stdin=subprocess.DEVNULL, stdout=file, stderr=file,
            timeout=TIME_LIMIT)
        file.seek(0)
        output = file.read()
    assert status is None or result.returncode == status, script + output
    return output


def prepare():
    """What the packages, and systemd, do on a real host."""
    shell("""
        modprobe configfs
        mountpoint -q /sys/kernel/config ||
            mount -t configfs none /sys/kernel/config
        mkdir -p /var/lib/nfs/v4recovery /etc/iscsi /etc/target /run/lock
        mount -t tmpfs tmpfs /var/lib/nfs/v4recovery
        touch /var/lib/nfs/etab /etc/exports /etc/iscsi/iscsid.conf
        echo InitiatorName=iqn.2000-01.test:client \
            >/etc/iscsi/initiatorname.iscsi""")


class Guide:
    """Keeps the daemons that its sections start, so as to end them."""

    def __init__(self, address):
        self.variables = {"ADDRESS": address}
        self.daemons = {}

    def follow(self, heading):
        lines = re.findall(r"^    (.*)", SECTIONS[heading], re.M)
        script = [f"{line} echo; echo daemon {line.split()[0]} $!"
                  if line.endswith("&") else line for line in lines]
        assert script
        output = shell("\n".join(script), **self.variables)
        for name, pid in re.findall(r"^daemon (\S+) (\d+)$", output, re.M):
            self.daemons[name] = os.pidfd_open(int(pid))
        return output

    @contextlib.contextmanager
    def following(self, *headings):
        """The last section is the one that ends what the others began."""
        with contextlib.ExitStack() as stack:
            stack.callback(lambda: [*map(self.kill, list(self.daemons))])
            stack.callback(self.follow, headings[-1])
            for heading in headings[:-1]:
                self.follow(heading)
            yield

    def kill(self, name):
        daemon = self.daemons.pop(name)
        signal.pidfd_send_signal(daemon, signal.SIGKILL)
        assert select.select([daemon], [], [], TIME_LIMIT)[0]
        os.close(daemon)

    def nvme(self):
        return self.following("The NVMe target", "The NVMe host",
                              "Ending NVMe")


def disk(pattern):
    """Waits for the one disk of that name. fio would make a file instead."""
    def find():
        for path in pathlib.Path("/dev").glob(pattern):
            with contextlib.suppress(OSError), path.open("rb") as file:
                return path.is_block_device() and file.read(512) and path

    return wait_until(find)


def start_fio(target, *options):
    return subprocess.Popen(
        ["fio", "--thread", "--output-format=json", f"--filename={target}",
         *VERIFIED, *options], text=True, stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT)


def jobs_of(fio):
    output = fio.communicate(timeout=TIME_LIMIT)[0]
    return json.loads(output[output.index("{"):output.rindex("}") + 1])["jobs"]


def assert_verified(fio):
    jobs = jobs_of(fio)
    assert not fio.returncode and jobs, jobs
    for job in jobs:
        assert not job["error"]
        assert job["read"]["io_bytes"] == job["write"]["io_bytes"] > 0


def verify(target):
    """With each size from 512 bytes to 1 MiB, and then with them mixed."""
    jobs = [("--name=one", "--stonewall", f"--bs={512 << step}",
             f"--size={min(16384 << step, 4 << 20)}") for step in range(12)]
    jobs.append(("--name=mixed", "--stonewall", "--bsrange=512-1m",
                 "--size=8m"))
    assert_verified(start_fio(target, *sum(jobs, ())))


def device(name):
    devices = json.loads(shell("softhfi stat --json"))["devices"]
    [found] = [device for device in devices if device["name"] == name]
    return found


def moved(name):
    return device(name)["counters"]["rx_bytes"]


def kernel_endpoint(name):
    """What "softhfi stat" says of it, or None."""
    processes = device(name)["processes"]
    return next((one for one in processes if one["kernel"]), None)


def kernel_qps(name):
    return {qp["qpn"] for qp in (kernel_endpoint(name) or {"qps": []})["qps"]}


def received(name):
    return kernel_endpoint(name)["counters"]["rx_bytes"]


@contextlib.contextmanager
def carrying(name, payload):
    """A consumer would hide a broken connection by making a new one."""
    before, qps = received(name), kernel_qps(name)
    yield
    assert qps <= kernel_qps(name)
    assert received(name) - before >= payload
