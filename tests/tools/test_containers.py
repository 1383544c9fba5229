# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Programs in namespaces, as in containers that share a volume."""
import pytest

from host import finish, wait_until

pytestmark = pytest.mark.only("embedded")
RPING = ["rping", "-a", "127.0.0.1", "-C", 10, "-S", 60000, "-V"]


def start_container(host, name, *command):
    """It has no network, sees no other process, and has the fabric at /mnt."""
    return host.start_plain(
        "unshare", "--map-root-user", "--mount-proc", "--pid", "--kill-child",
        "--net", "--ipc", "--uts", "sh", "-ec",
        'mount --bind "$SOFTHFI_FABRIC" /mnt; hostname $0; exec "$@"', name,
        host.softhfi, "run", "--fabric", "/mnt", *command)


def test_two_containers_connect_through_the_fabric_alone(host):
    host.run_plain("mkdir", host.fabric)
    server = start_container(host, "server", *RPING, "-s")
    wait_until(lambda: server.poll() is not None or host.count_listeners())
    client = start_container(host, "client", *RPING, "-c", "-v")
    assert finish(client).count("ping data: rdma-ping-") == 10
    finish(server)
    assert "PORT_ACTIVE" in finish(start_container(host, "new", "ibv_devinfo"))


def test_the_container_that_has_the_service_may_end_first(host):
    host.run_plain("mkdir", host.fabric)
    first = start_container(host, "first", "stdbuf", "-oL", "ibv_asyncwatch")
    assert "async event FD" in first.stdout.readline()
    server = start_container(host, "server", *RPING, "-s")
    wait_until(lambda: server.poll() is not None or host.count_listeners())
    first.kill()
    finish(first, None)
    client = start_container(host, "client", *RPING, "-c", "-v")
    assert finish(client).count("ping data: rdma-ping-") == 10
    finish(server)
