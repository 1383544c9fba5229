# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""An RDMA WRITE by pyverbs, on a QP that is connected to itself."""
import os

from pyverbs import enums
from pyverbs.addr import AHAttr
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, SendWR

SIZE = 1 << 20
ACCESS = enums.IBV_ACCESS_LOCAL_WRITE | enums.IBV_ACCESS_REMOTE_WRITE

context = Context(name="softhfi0")
pd = PD(context)
cq = CQ(context, 1)
qp = QP(pd, QPInitAttr(qp_type=enums.IBV_QPT_RC, scq=cq, rcq=cq,
                       cap=QPCap(max_send_wr=1, max_send_sge=1)))
path = QPAttr()
path.qp_access_flags = ACCESS
path.dest_qp_num = qp.qp_num
path.ah_attr = AHAttr(dlid=context.query_port(1).lid, port_num=1)
qp.to_rts(path)

message = os.urandom(SIZE)
source, sink = MR(pd, SIZE, ACCESS), MR(pd, SIZE, ACCESS)
source.write(message, SIZE)
request = SendWR(opcode=enums.IBV_WR_RDMA_WRITE, num_sge=1,
                 sg=[SGE(source.buf, SIZE, source.lkey)])
request.set_wr_rdma(sink.rkey, sink.buf)
qp.post_send(request)
while not (completions := cq.poll()[1]):
    pass
if completions[0].status or sink.read(SIZE, 0) != message:
    raise SystemExit("the WRITE failed")
print(SIZE, "bytes are right")
