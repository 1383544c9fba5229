# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""NVMe over Fabrics in the guest, from a RAM disk, with fio."""
import contextlib
import json
import pathlib
import time
from typing import Iterator

from processes import TIME_LIMIT, run_alone

TARGET = pathlib.Path("/sys/kernel/config/nvmet")
# That of shfi0 in the guest.
HOLDER = "198.51.100.1"
SET_UP = f"""modprobe -a softhfi_kverbs nvmet-rdma nvme-rdma
modprobe brd rd_nr=1 rd_size=65536
dd if=/dev/urandom of=/dev/ram0 bs=1M count=64 status=none
mount -t configfs none /sys/kernel/config
mkdir -p {TARGET}/subsystems/bench/namespaces/1
cd {TARGET}/subsystems/bench
echo 1 >attr_allow_any_host
echo -n /dev/ram0 >namespaces/1/device_path
echo 1 >namespaces/1/enable"""


def await_disk() -> pathlib.Path:
    deadline = time.monotonic() + TIME_LIMIT
    while time.monotonic() < deadline:
        for path in pathlib.Path("/dev").glob("nvme*n1"):
            with contextlib.suppress(OSError), path.open("rb") as file:
                if file.read(512):
                    return path
        time.sleep(0.01)
    raise SystemExit("no NVMe disk has appeared")


@contextlib.contextmanager
def connected(address: str, device: str) -> Iterator[pathlib.Path]:
    if not TARGET.exists():
        run_alone(["sh", "-ec", SET_UP])
    port = TARGET / "ports/1"
    port.mkdir()
    for name, value in (("trtype", "rdma"), ("adrfam", "ipv4"),
                        ("traddr", address), ("trsvcid", "4420")):
        (port / f"addr_{name}").write_text(value)
    (port / "subsystems/bench").symlink_to(TARGET / "subsystems/bench")
    pathlib.Path("/dev/nvme-fabrics").write_text(
        f"transport=rdma,traddr={address},trsvcid=4420,nqn=bench")
    try:
        if "type RC" not in run_alone(["rdma", "resource", "show", "qp",
                                       "link", f"{device}/1"]):
            raise SystemExit(f"NVMe does not use {device}")
        yield await_disk()
    finally:
        for control in pathlib.Path("/sys/class/nvme").glob("nvme*"):
            (control / "delete_controller").write_text("1")
        (port / "subsystems/bench").unlink()
        port.rmdir()


def rate(address: str, device: str, pattern: str, size: int,
         depth: int) -> float:
    """In requests a second."""
    with connected(address, device) as disk:
        output = run_alone([
            "fio", "--thread", "--name=bench", f"--filename={disk}",
            "--direct=1", "--ioengine=libaio", "--time_based", "--ramp_time=1",
            "--runtime=3", f"--rw={pattern}", f"--bs={size}",
            f"--iodepth={depth}", "--output-format=json"])
    [job] = json.loads(output)["jobs"]
    return float(job["read"]["iops"] + job["write"]["iops"])
