# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Builds short verbs programs, such as the examples of docs/checking.md."""
import re
import subprocess

from host import BUILD, TOP, finish

GUIDE = (TOP / "docs/checking.md").read_text()
# For each kind: its lines, and the report that is shown for them.
EXAMPLES = {
    kind: (lines, report) for kind, lines, report in re.findall(
        r"^### (\S+)\n.*?^```diff\n(.*?)^```\n(?:\n((?:    [^\n]*\n)+))?",
        GUIDE, re.M | re.S)}


def version(kind, sign):
    """With "-" the bug, and with "+" its fix."""
    return "".join(line[1:] for line in EXAMPLES[kind][0].splitlines(True)
                   if line[0] in " " + sign)


def build(host, text, *flags, name="app"):
    source = host.directory / "app.c"
    source.write_text(text)
    support = sorted(TOP.glob("tests/misuse/support*.c")) if flags else [
        BUILD / "tests/libmisuse-support.a"]
    subprocess.run(
        ["cc", "-D_GNU_SOURCE", "-g", *flags, f'-DEXAMPLE="{source}"',
         "-o", host.directory / name, TOP / "tests/tools/programs/example.c",
         *support, "-libverbs", "-lrdmacm"], check=True)
    return host.directory / name


def run(host, options, *command):
    """Returns the exit status and the output."""
    process = host.start_with(options.split(), *command)
    output = finish(process, None)
    return process.returncode, output


def reports(output):
    """Pairs of a severity and a kind."""
    return set(re.findall(r"^softhfi: check: (error|warning): ([a-z-]+)",
                          output, re.M))
