# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Runs the very commands of docs/applications.md."""
import re
import shutil

from host import TOP, finish, wait_until


def sections(name):
    guide = (TOP / "docs" / name).read_text().replace("\\\n", " ")
    return dict(re.findall(r"^##+ (.*)\n((?:(?!##).*\n)*)", guide, re.M))


SECTIONS = sections("applications.md")
SOURCES = [TOP / "tests/mpi/check.c", *TOP.glob("tests/applications/*.*")]
TIME_LIMIT = 200


def commands(heading):
    found = re.findall(r"^    (.*)", SECTIONS[heading], re.M)
    assert found
    return found


def add_to_path(host, *directories):
    host.environment["PATH"] = ":".join(
        [*map(str, directories), host.environment["PATH"]])


def start(host, command):
    """The shell becomes the program, so that the host can end it."""
    return host.start_plain("sh", "-c", "exec env " + command.rstrip("&"))


def follow(host, heading, ready=lambda: True):
    """
    Returns the last command's output, and the processes in the background.
    After starting one of those, it waits until ready() holds.
    """
    add_to_path(host, host.softhfi.parent)
    for source in SOURCES:
        shutil.copyfile(source, host.directory / source.name)
        (host.directory / source.name).chmod(0o644)
    background = []
    for command in commands(heading):
        process = start(host, command)
        if command.endswith("&"):
            wait_until(lambda: process.poll() is not None or ready())
            assert process.poll() is None, finish(process, None)
            background.append(process)
        else:
            output = finish(process, time_limit=TIME_LIMIT)
    return output, background
