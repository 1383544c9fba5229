# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Runs programs on a softhfi device."""
import contextlib
import json
import os
import pathlib
import signal
import subprocess
import time

TOP = pathlib.Path(__file__).resolve().parents[2]
BUILD = TOP / "build"
NOBODY = 65534
# The guest's, and that of tests/in-own-network.
ADDRESS = "198.51.100.1"
TIME_LIMIT = 60


def wait_until(condition):
    deadline = time.monotonic() + TIME_LIMIT
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def is_listening(port):
    for table in pathlib.Path("/proc/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, local, _, state, *_ = line.split()
            if state == "0A" and int(local.split(":")[1], 16) == port:
                return True
    return False


def finish(process, status=0, time_limit=TIME_LIMIT):
    output = process.communicate(timeout=time_limit)[0]
    assert status is None or process.returncode == status, output
    return output


class Host:
    def __init__(self, installation, directory, embedded):
        self.installation = installation
        self.softhfi = installation / "bin/softhfi"
        self.directory = directory
        self.embedded = embedded
        self.uid = os.getuid() or NOBODY
        self.fabric = directory / "fabric"
        self.environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
                            "HOME": str(directory),
                            "SOFTHFI_FABRIC": str(self.fabric)}
        self.processes = []
        self.run_options = []

    def start_plain(self, *command, uid=None):
        uid = self.uid if uid is None else uid
        identity = {} if uid == os.getuid() else {
            "user": uid, "group": uid, "extra_groups": []}
        process = subprocess.Popen(
            [str(word) for word in command], cwd=self.directory,
            env=self.environment, stdin=subprocess.PIPE, text=True,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **identity)
        self.processes.append(process)
        return process

    def start(self, *command, uid=None):
        prefix = [self.softhfi, "run", *self.run_options] * self.embedded
        return self.start_plain(*prefix, *command, uid=uid)

    def start_with(self, options, *command, uid=None):
        """With options of "softhfi run", on either back end."""
        options = [*self.run_options, *options] if self.embedded else [
            "--module", *options]
        return self.start_plain(self.softhfi, "run", *options, *command,
                                uid=uid)

    def run(self, *command, status=0):
        return finish(self.start(*command), status)

    def run_plain(self, *command, status=0):
        return finish(self.start_plain(*command), status)

    def start_server(self, *command, port=18515):
        assert not is_listening(port)
        server = self.start(*command)
        wait_until(lambda: server.poll() is not None or is_listening(port))
        assert server.poll() is None, finish(server, None)
        return server

    def run_pair(self, *command):
        """Runs a server and its client, and returns the output of both."""
        server = self.start_server(*command)
        client_output = self.run(*command, "localhost")
        return finish(server), client_output

    def start_listener(self, *command, listeners=1):
        """Starts a server that listens through the connection manager."""
        server = self.start(*command)
        wait_until(lambda: server.poll() is not None or
                   self.count_listeners() >= listeners)
        assert server.poll() is None, finish(server, None)
        return server

    def count_listeners(self):
        if self.embedded:
            return sum(len(device.get("listeners", []))
                       for device in self.devices())
        return self.run_plain("rdma", "resource", "show",
                              "cm_id").count("LISTEN")

    @contextlib.contextmanager
    def carrying(self, payload):
        """Requires that softhfi, and no other transport, moves the bytes."""
        self.hold_fabric()
        before = self.bytes_carried()
        yield
        assert self.bytes_carried() - before >= payload

    def bytes_carried(self):
        counters = self.device()["counters"]
        return counters["rx_bytes"] + counters["direct_bytes"]

    def devices(self):
        output = self.run_plain(self.softhfi, "stat", "--json")
        return json.loads(output)["devices"]

    def device(self):
        [device] = [device for device in self.devices()
                    if (device["back_end"] == "embedded") == self.embedded]
        return device

    def hold_fabric(self):
        """Keeps the service, and with it the counters, until the test ends."""
        holder = self.start("cat", "/sys/class/infiniband/softhfi0/node_type",
                            "-")
        assert "1: CA\n" in iter(holder.stdout.readline, "")
        return holder

    def end_processes(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def services(self):
        """The directories in /proc of those that this test has started."""
        found = []
        for process in pathlib.Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                words = (process / "cmdline").read_bytes().split(b"\0")
                if (words[0].endswith(b"softhfi-service") and
                        words[1].startswith(bytes(self.directory) + b"/")):
                    found.append(process)
        return found

    def end_services(self):
        """One that is still leaving may write to our directory."""
        for service in self.services():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(service.name), signal.SIGKILL)
        wait_until(lambda: not self.services())
