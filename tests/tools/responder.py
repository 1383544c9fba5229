# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""An RC QP that only answers: responder.py DEVICE PEER_GID PEER_QPN PSN.

It prints how to reach it, and serves until its input ends.
"""
import os
import sys

from pyverbs.addr import GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.enums import IBV_MTU_1024, IBV_QPT_RC
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPInitAttr

# Every remote right, and flushing to global visibility.
ACCESS = 0xf | 1 << 8

device, peer_gid, peer_qpn, psn = sys.argv[1:]
context = Context(name=device)
pd, cq = PD(context), CQ(context, 16)
mr = MR(pd, 1 << 20, ACCESS)
qp = QP(pd, QPInitAttr(IBV_QPT_RC, scq=cq, rcq=cq))
attr = QPAttr()
attr.qp_access_flags, attr.path_mtu = ACCESS, IBV_MTU_1024
attr.dest_qp_num, attr.rq_psn = int(peer_qpn), int(psn)
attr.max_dest_rd_atomic = 8
attr.ah_attr = AHAttr(port_num=1, is_global=1, gr=GlobalRoute(
    dgid=GID(peer_gid), sgid_index=1, hop_limit=64))
qp.to_rtr(attr)
print(qp.qp_num, mr.buf, mr.rkey, os.getpid(), flush=True)
sys.stdin.read()
