# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Fresh Debian systems, to enter or to boot."""
import pathlib
import shutil
import subprocess

TOP = pathlib.Path(__file__).resolve().parents[2]
DEBIAN_ROOT = TOP / "scripts/lib/debian-root"
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# For an ordinary user's shell. $1 is what goes before each program.
PINGPONG = """
    timeout 60 $1 ibv_rc_pingpong >/dev/null &
    timeout 60 sh -c 'until ss -Hltn | grep -q :18515; do sleep 0.1; done'
    timeout 60 $1 ibv_rc_pingpong localhost
    wait $!"""

# The same, for all that a new user would try. It prints "All is well."
FIRST_STEPS = PINGPONG + """
    $1 rping -s -a 127.0.0.1 -C 3 &
    timeout 60 sh -c 'until softhfi stat --json | grep -q 7174; do
        sleep 0.1; done'
    timeout 60 $1 rping -c -a 127.0.0.1 -C 3 -V -v | grep -c "ping data" |
        grep -x 3
    wait $!
    softhfi doctor
    echo All is well."""


def run(*command, **options):
    result = subprocess.run(
        [str(word) for word in command], stdin=subprocess.DEVNULL, text=True,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=1700,
        **options)
    assert result.returncode == 0, result.stdout[-4000:]
    return result.stdout


class Root:
    def __init__(self, path, suite="bookworm"):
        self.path = path
        run(DEBIAN_ROOT, "create", path, suite)

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def run(self, script, *arguments, user="root"):
        return run(*self.command(script, *arguments, user=user))

    def command(self, script, *arguments, user="root"):
        return [DEBIAN_ROOT, "enter", self.path, "runuser", "-u", user, "--",
                "sh", "-ec", script, "sh", *arguments]

    def install(self, *packages):
        names = [package if isinstance(package, str) else
                 "/" + pathlib.Path(shutil.copy(package, self.path)).name
                 for package in packages]
        self.run('apt-get install -y --no-install-recommends "$@"', *names)
        for package in self.path.glob("*.deb"):
            package.unlink()

    def traces(self):
        return self.run("find / -xdev -path /mnt -prune -o "
                        "-iname '*softhfi*' -print").split()

    def boot(self, release, script):
        """Boots with systemd, and returns what root's script prints."""
        self.write("check", script)
        self.write("etc/systemd/system/check.service", """
            [Unit]
            Wants=multi-user.target
            After=multi-user.target
            SuccessAction=poweroff
            FailureAction=poweroff
            [Service]
            Type=oneshot
            ExecStart=sh -c 'sh -e /check >/dev/ttyS1 2>&1'""")
        disk, output = (self.path.parent / name for name in ("disk", "output"))
        run("mkfs.ext4", "-qF", "-d", self.path, disk, "4G")
        console = run(
            "qemu-system-x86_64", "-accel", "tcg,thread=multi", "-smp", 2,
            "-m", "2G", "-nodefaults", "-display", "none", "-nic", "none",
            "-no-reboot", "-serial", "stdio", "-serial", f"file:{output}",
            "-drive", f"file={disk},format=raw,if=virtio",
            "-kernel", self.path / f"boot/vmlinuz-{release}",
            "-initrd", self.path / f"boot/initrd.img-{release}", "-append",
            "root=/dev/vda rw console=ttyS0 quiet panic=-1 oops=panic "
            "systemd.unit=check.service")
        disk.unlink()
        return output.read_text() or console
