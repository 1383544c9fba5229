# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Stock qperf."""
import re

import pytest

pytestmark = pytest.mark.stack

PORT = 19765
BANDWIDTH = r"bw += +[1-9]"
LATENCY = r"latency += +[\d.]+ [num]s"
RATE = r"msg_rate += +[1-9]"
TESTS = {
    "rc_bw": BANDWIDTH, "rc_bi_bw": BANDWIDTH, "rc_lat": LATENCY,
    "rc_rdma_read_bw": BANDWIDTH, "rc_rdma_read_lat": LATENCY,
    "rc_rdma_write_bw": BANDWIDTH, "rc_rdma_write_lat": LATENCY,
    "rc_rdma_write_poll_lat": LATENCY,
    "rc_compare_swap_mr": RATE, "rc_fetch_add_mr": RATE,
    "ver_rc_compare_swap": RATE, "ver_rc_fetch_add": RATE,
    "uc_bw": "recv_" + BANDWIDTH, "uc_bi_bw": "recv_" + BANDWIDTH,
    "uc_lat": LATENCY, "uc_rdma_write_bw": "recv_" + BANDWIDTH,
    "uc_rdma_write_lat": LATENCY, "uc_rdma_write_poll_lat": LATENCY,
    "ud_bw": "recv_" + BANDWIDTH, "ud_bi_bw": "recv_" + BANDWIDTH,
    "ud_lat": LATENCY,
}


@pytest.mark.parametrize("test", TESTS)
def test_qperf(host, test):
    host.start_server("qperf", port=PORT)
    output = host.run("qperf", "127.0.0.1", "-t", 1, test)
    assert re.search(TESTS[test], output), output
    assert "warning" not in output and "error" not in output
