# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""A subnet from a topology file, with the hosts h0, h1 and so on."""
import json
import os
import re
import shutil
import subprocess

from host import TOP, finish, wait_until

# A standby then notices within a second that its master has gone.
OPENSM_SETTINGS = "sminfo_polling_timeout 250\npolling_retry_number 3\n"


def load_module(*parameters):
    subprocess.run(["rmmod", "softhfi"], timeout=120, capture_output=True)
    subprocess.run(["modprobe", "softhfi", *parameters], timeout=280,
                   check=True)


def fields(output):
    """Of smpquery and perfquery."""
    return dict(re.findall(r"^\s*(\w+):?\.{2,}(.*)$", output, re.M))


def follow_guide(host, options):
    """
    Runs the commands of docs/fabric.md that follow the shell with these
    options, and finds the lines shown for each. Returns how many there were.
    """
    guide = (TOP / "docs/fabric.md").read_text()
    [text] = re.findall(rf"^    \$ softhfi run {options} bash\n(.*?)"
                        r"(?=^    \$ softhfi run .[^\n]* bash$|\Z)",
                        guide, re.M | re.S)
    host.environment["PATH"] += f":{host.softhfi.parent}"
    steps = re.findall(r"^    \$ (.*)\n((?:    [^$].*\n)*)", text, re.M)
    for line, shown in steps:
        def shows_it():
            output = finish(host.start("sh", "-c", line), None)
            output = " ".join(output.split())
            missing = [wanted for piece in re.split(r"\.\.\. |\n", shown)
                       if (wanted := " ".join(piece.strip(" .").split()))
                       not in output]
            # A diagnostic may come before a subnet manager has reacted.
            assert not missing or "pingpong" not in line, output
            return not missing

        if line.endswith("&"):
            start = host.start_server if "pingpong" in line else host.start
            start("sh", "-c", f"exec {line[:-1]}")
        else:
            wait_until(shows_it)
    return len(steps)


class Cluster:
    """With the module, every host's adapter is a device of the guest."""

    def __init__(self, host):
        self.host = host
        self.file = host.directory / "cluster.net"
        if not host.embedded:
            host.uid = os.getuid()
        shutil.copy(TOP / "tests/tools/programs/mads.py", host.directory)

    def power_on(self, hosts=4, radix=4, manager="built-in", text=None,
                 nodes="h*"):
        host = self.host
        self.file.write_text(text or host.run_plain(
            host.softhfi, "topology", "--hosts", hosts, "--radix", radix))
        if not host.embedded:
            return load_module(f"topology={self.file}", f"node={nodes}",
                               f"manager={manager}")
        host.run_options = ["--topology", self.file, "--manager", manager]
        self.holder = host.hold_fabric()
        host.run_options = []

    def device(self, node):
        return f"softhfi{0 if self.host.embedded else node}"

    def start(self, node, *command):
        if self.host.embedded:
            return self.host.start_with(["--node", f"h{node}"], *command)
        return self.host.start(*command)

    def run(self, node, *command, status=0):
        return finish(self.start(node, *command), status)

    def start_tool(self, node, name, *arguments):
        return self.start(node, name, "-C", self.device(node), *arguments)

    def tool(self, name, *arguments, node=0, status=0):
        """One of infiniband-diags."""
        return finish(self.start_tool(node, name, *arguments), status)

    def start_script(self, node, *arguments):
        return self.start(node, "/usr/bin/python3", "mads.py",
                          self.device(node), *arguments)

    def port(self, name, *change):
        output = self.host.run_plain(self.host.softhfi, "port", "--json",
                                     name, *change)
        return json.loads(output)["ports"][0]

    def lid(self, name):
        return self.port(f"{name}/1")["lid"]

    def counters(self, name, number):
        output = self.tool("perfquery", "-x", self.lid(name), number)
        return {key: int(value, 0) for key, value in fields(output).items()}

    def route(self, source, destination):
        """The node and the port by which each step leaves."""
        output = self.tool("ibtracert", self.lid(source),
                           self.lid(destination))
        return list(zip(re.findall(r'"(.*)"', output),
                        map(int, re.findall(r"^\[(\d+)\]", output, re.M))))

    def start_opensm(self, node, *flags):
        directory = self.host.directory / f"opensm{node}"
        self.host.run_plain("mkdir", "-p", directory)
        (directory / "settings").write_text(OPENSM_SETTINGS)
        return self.start(
            node, "env", f"OSM_CACHE_DIR={directory}",
            f"OSM_TMP_DIR={directory}", "opensm", "-F", directory / "settings",
            "-f", directory / "log", "-d", 2, "-s", 0,
            "-g", "0x" + self.port(f"h{node}/1")["guid"], *flags)

    def log(self, node=0):
        path = self.host.directory / f"opensm{node}/log"
        return path.read_text() if path.exists() else ""

    def manage(self, *flags):
        """Has opensm bring the subnet up. It sweeps again only for a trap."""
        opensm = self.start_opensm(0, *flags)
        wait_until(lambda: opensm.poll() is not None or
                   "SUBNET UP" in self.log())
        assert opensm.poll() is None, finish(opensm, None)
        return opensm

    def start_pingpong(self, server, client, *flags, kind="rc", port=18515):
        def command(node):
            return (f"ibv_{kind}_pingpong", "-d", self.device(node), "-e",
                    "-p", port, *flags)

        self.host.run_options = ["--node", f"h{server}"]
        first = self.host.start_server(*command(server), port=port)
        self.host.run_options = []
        return first, self.start(client, *command(client), "localhost")

    def can_talk(self, server, client, *flags):
        first, second = self.start_pingpong(server, client, "-n", 20, *flags)
        output = finish(second, None)
        first.kill()
        first.wait()
        assert not second.returncode or "retry counter exceeded" in output
        return not second.returncode
