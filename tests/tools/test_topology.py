# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Topology files: those that softhfi makes, and those that people bring."""
import re
import time

import pytest

from host import finish

pytestmark = pytest.mark.only("embedded")

DUMP = """\
#
# Topology file: generated on Tue Mar  3 10:00:00 2020
#
# Initiated from node 0002c903000f44d0 port 0002c903000f44d1

vendid=0x2c9
devid=0xcb20
sysimgguid=0x2c9020041e098
switchguid=0x2c9020041e098(2c9020041e098)
Switch\t36 "S-0002c9020041e098"\t\t# "MF0;rack1:MSB7800/U1" enhanced port 0 \
lid 3 lmc 0
[1]\t"H-0002c903000f44d0"[1](2c903000f44d1) \t\t# "n1 HCA-2" lid 40 4xFDR
[2]\t"H-0002c903000f5500"[2](2c903000f5502) \t\t# "n1 HCA-1" lid 7 4xQDR
[9]\t"H-0002c903000f6600"[1](2c903000f6601) \t\t# "n2 "\\N&lt;" lid 9 4xHDR

vendid=0x2c9
devid=0x1017
sysimgguid=0x2c903000f44d0
caguid=0x2c903000f44d0
Ca\t1 "H-0002c903000f44d0"\t\t# "n1 HCA-2"
[1](2c903000f44d1) \t"S-0002c9020041e098"[1]\t\t# lid 40 lmc 0 "x" lid 3 4xFDR

caguid=0x2c903000f5500
Ca\t2 "H-0002c903000f5500"\t\t# "n1 HCA-1"
[2](2c903000f5502) \t"S-0002c9020041e098"[2]\t\t# lid 7 lmc 0 "x" lid 3 4xQDR

caguid=0x2c903000f6600
Ca\t1 "H-0002c903000f6600"\t\t# "n2 "\\N&lt;"
[1](2c903000f6601) \t"S-0002c9020041e098"[9]\t\t# lid 9 lmc 0 "x" lid 3 4xHDR
"""
PAIR = 'Hca 1 "a"\n[1] "b"[1]\n\nHca 2 "b"\n'


def softhfi(host, *words, status=0):
    return host.run_plain(host.softhfi, *words, status=status)


def save(host, text):
    path = host.directory / "my cluster.net"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize("text", [
    DUMP, DUMP.replace("\n", "\r\n"), "\ufeff" + DUMP, DUMP.rstrip(),
    DUMP.replace("\t", "  "), DUMP.replace("\n", " \t\n"),
    DUMP.replace("\n\n", "\n")], ids=range(7))
def test_a_dump_works_however_it_is_saved(host, text):
    output = softhfi(host, "run", "--topology", save(host, text), "ibstat")
    assert re.findall(r"Base lid: (\d+)", output) == ["0", "7", "40"]
    assert re.findall(r"Rate: (\d+)", output)[1:] == ["40", "56"]
    assert re.findall(r"Port GUID: 0x0002c903000f(.*)", output) == [
        "5501", "5502", "44d1"]


@pytest.mark.parametrize("name", [
    "n2", "0x2c903000f6600", "H-0002c903000f6600", 'n2 "\\N&lt;'])
def test_a_node_has_several_names(host, name):
    output = softhfi(host, "run", "--topology", save(host, DUMP), "--node",
                     name, "ibstat")
    assert re.findall(r"Base lid: (\d+)", output) == ["9"]


def test_a_switch_is_named_by_its_description(host):
    output = softhfi(host, "run", "--topology", save(host, DUMP), host.softhfi,
                     "port", "MF0;rack1:MSB7800/U1/2", "--width", "1X")
    assert "1x QDR, MTU 4096, to n1 HCA-1/2" in output


def test_two_adapters_need_no_switch(host):
    output = softhfi(host, "run", "--topology", save(host, PAIR), "ibtracert",
                     1, 2)
    assert output.endswith('"b"\n')


@pytest.mark.parametrize("text, cause", [
    (PAIR + '[3] "a"[1]', ':5: "b" has the ports 1 to 2, and no 3'),
    (PAIR + '[2] "a"[1]', ':5: "a"[1] already has a cable to "b"[1]'),
    (PAIR + '[2] "c"[1]', ':5: no node has the id "c"'),
    (PAIR + 'Hca 1 "a"', ':5: "a" is already the id of line 1'),
    (PAIR + 'Swich 8 "s"', ":5: 'Swich' stands where Switch, Ca"),
    (PAIR + 'Switch 255 "s"', ":5: '255' stands where a number of ports"),
    (PAIR + 'Hca 1 "c', ":5: a name has no closing quote"),
    ('[1] "b"[1]', ":1: a port comes before any node"),
    ('Switch 8 "s"', ": it has no adapter"),
    ("", ": it has no node"),
    (PAIR.encode("utf-16"), "UTF-16"),
    ("".join(f'Hca 1 "{i}"\n' for i in range(8193)), ":8193: a subnet may"),
    ("".join(f'Switch 254 "{i}"\n' for i in range(200)), "49152 ports"),
], ids=range(13))
def test_a_wrong_file_gets_its_line_and_the_cause(host, text, cause):
    output = softhfi(host, "run", "--topology", save(host, text), "true",
                     status=125)
    assert "my cluster.net" in output and cause in output


def test_an_endless_file_is_refused_quickly(host):
    start = time.monotonic()
    assert "longer than 16 MiB" in softhfi(host, "topology", "/dev/zero",
                                           status=125)
    assert time.monotonic() - start < 10


@pytest.mark.parametrize("words, cause", [
    ("run --topology missing true", "missing: No such file"),
    ("run --topology FILE --node n3 true", "'n3': the topology has none"),
    ("run --topology FILE --node S-0002c9020041e098 true", "it is a switch"),
    ("run --topology FILE --devices 2 true", "leave out --devices"),
    ("run --topology FILE --netdev lo true", "are for InfiniBand"),
    ("run --topology FILE --module true", "parameters of its own"),
    ("run --node n1 true", "give one with --topology"),
    ("run --manager opensm true", "takes built-in or none"),
    ("topology", "either --hosts"),
    ("topology --hosts 8 --radix 7", "must be even"),
    ("topology --hosts 17 --radix 4", "room for 16 hosts"),
    ("topology --hosts 8000", "more than the 8192 nodes"),
])
def test_a_mistake_in_the_options_is_named(host, words, cause):
    path = save(host, DUMP)
    assert cause in softhfi(host, *(path if word == "FILE" else word
                                    for word in words.split()), status=125)


def test_a_fabric_has_one_subnet_at_a_time(host):
    for text in DUMP, PAIR, DUMP:
        softhfi(host, "run", "--topology", save(host, text), "ibstat")
    host.hold_fabric()
    assert "in use with another topology" in softhfi(
        host, "run", "--topology", save(host, PAIR), "true", status=125)


def test_a_file_may_be_a_pipe(host):
    output = host.run_plain(
        "sh", "-c", '"$0" topology --hosts 5 | "$0" run --topology - ibhosts',
        host.softhfi)
    assert output.count("\n") == 5


def test_the_variables_are_enough(host):
    host.environment["SOFTHFI_DEVICES"] = "2"
    output = host.run_plain(
        "sh", "-c", 'eval "$("$0" env --topology "$1" --node n2)"; cd /; '
        'ibstat && "$0" doctor', host.softhfi, save(host, DUMP))
    assert "Base lid: 9" in output


@pytest.mark.parametrize("hosts, radix, switches, cables", [
    (3, 36, 1, 3), (19, 36, 4, 19 + 36), (648, 36, 54, 2 * 648),
    (16, 4, 20, 3 * 16), (1000, 64, 48, 1000 + 1024)])
def test_a_fat_tree_has_every_host(host, hosts, radix, switches, cables):
    path = save(host, softhfi(host, "topology", "--hosts", hosts, "--radix",
                              radix))
    assert softhfi(host, "topology", path) == (
        f"adapters {hosts}, switches {switches}, cables {cables}\n")
    output = softhfi(host, "run", "--topology", path, "ibhosts")
    assert output.count("\n") == hosts


def test_graphviz_draws_names_as_they_are(host):
    dot = host.start_plain("dot", "-Tsvg")
    dot.stdin.write(softhfi(host, "topology", "--graphviz", save(host, DUMP)))
    picture = finish(dot)
    assert ">n2 &quot;\\N&amp;lt;<" in picture
    assert picture.count('class="edge"') == 3
