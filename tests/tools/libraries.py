# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Copies of this machine's libibverbs that pass for other releases."""
import pathlib
import subprocess

DIRECTORY = pathlib.Path(subprocess.check_output(
    ["pkg-config", "--variable=libdir", "libibverbs"], text=True).strip())


def pose_as(host, name, *replacements):
    """Makes the host's programs load a copy with that file name."""
    code = (DIRECTORY / "libibverbs.so.1").read_bytes()
    for old, new in replacements:
        assert old in code and len(old) == len(new)
        code = code.replace(old, new)
    directory = host.directory / "library"
    directory.mkdir()
    (directory / name).write_bytes(code)
    if name != "libibverbs.so.1":
        (directory / "libibverbs.so.1").symlink_to(name)
    host.environment["LD_LIBRARY_PATH"] = str(directory)
