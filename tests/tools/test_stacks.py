# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""libfabric, UCX and fio, each with no other transport allowed."""
import re

import pytest

from host import ADDRESS, finish

pytestmark = pytest.mark.stack


def test_the_stacks_list_the_device_with_its_speed(host):
    assert "domain: softhfi0" in host.run("fi_info", "-p", "verbs")
    listing = host.run("ucx_info", "-d", "-t", "rc_verbs")
    assert "Device: softhfi0:1" in listing
    assert 10000 < float(re.search(r"bandwidth: ([\d.]+)", listing)[1]) < 12500


@pytest.mark.parametrize("provider, endpoint, domain, size", [
    ("verbs", "msg", "softhfi0", 1 << 20),
    ("verbs", "dgram", "softhfi0-dgram", 1024),
    ("verbs;ofi_rxm", "rdm", "softhfi0", 1 << 20),
])
def test_fi_pingpong(host, provider, endpoint, domain, size):
    command = ["fi_pingpong", "-p", provider, "-e", endpoint, "-d", domain,
               "-c", "-I", 5, "-S", size]
    with host.carrying(2 * 5 * size):
        server = host.start_server(*command, port=47592)
        assert "=5" in host.run(*command, ADDRESS)
        finish(server)


@pytest.mark.parametrize("test", [
    "-t am_lat -x rc_verbs -d softhfi0:1 -s 32",
    "-t put_lat -x rc_verbs -d softhfi0:1 -s 32",
    "-t get -D zcopy -x rc_verbs -d softhfi0:1 -s 4096",
    "-t am_lat -x ud_verbs -d softhfi0:1 -s 32",
    "-t tag_bw -s 65536",
])
def test_ucx_perftest(host, test):
    host.environment |= {"UCX_TLS": "rc_v", "UCX_NET_DEVICES": "softhfi0:1"}
    with host.carrying(50 * int(test.split()[-1])):
        server = host.start_server("ucx_perftest", port=13337)
        assert "Final:" in host.run("ucx_perftest", ADDRESS, *test.split(),
                                    "-n", 50, "-w", 2)
        finish(server)


@pytest.mark.parametrize("verb", ["write", "read", "send"])
def test_fio(host, verb):
    command = ["fio", "--name=job", "--ioengine=rdma", "--port=8998",
               "--bs=64k", "--size=1m"]
    with host.carrying(1 << 20):
        server = host.start_listener(*command, "--rw=read", "--iodepth=16")
        assert "err= 0" in host.run(*command, "--rw=write", f"--verb={verb}",
                                    f"--hostname={ADDRESS}")
        finish(server)
