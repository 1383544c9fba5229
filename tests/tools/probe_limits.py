# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""Prints what the first device says that it has, and what it really takes."""
import bisect
import json
import os

import pyverbs.enums as e
from pyverbs.cq import CQ, CQEX, CqInitAttrEx
from pyverbs.device import Context, get_device_list
from pyverbs.mr import MR, MW
from pyverbs.pd import PD
from pyverbs.pyverbs_error import PyverbsError
from pyverbs.qp import QP, QPCap, QPInitAttr, QPInitAttrEx
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr

context = Context(name=get_device_list()[0].name.decode())
pd = PD(context)
cq = CQ(context, 1)


def works(make, *arguments):
    try:
        make(*arguments).close()
    except PyverbsError:
        return False
    return True


def most(make):
    return bisect.bisect(range(1, 1 << 23), False,
                         key=lambda size: not works(make, size))


def make_qp(qp_type=e.IBV_QPT_RC, **cap):
    return QP(pd, QPInitAttr(qp_type=qp_type, scq=cq, rcq=cq,
                             cap=QPCap(**cap)))


FEATURES = {
    "srq": lambda: SRQ(pd, SrqInitAttr(SrqAttr(1, 1))),
    "odp": lambda: MR(pd, os.sysconf("SC_PAGESIZE"), e.IBV_ACCESS_ON_DEMAND),
    "mw": lambda: MW(pd, e.IBV_MW_TYPE_1),
    "cq_ex": lambda: CQEX(context, CqInitAttrEx()),
    "wr_api": lambda: QP(context, QPInitAttrEx(
        qp_type=e.IBV_QPT_RC, scq=cq, rcq=cq, pd=pd, cap=QPCap(),
        send_ops_flags=e.IBV_QP_EX_WITH_SEND,
        comp_mask=e.IBV_QP_INIT_ATTR_PD | e.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))}
TYPES = {"RC": e.IBV_QPT_RC, "UC": e.IBV_QPT_UC, "UD": e.IBV_QPT_UD,
         "XRC": e.IBV_QPT_XRC_SEND}
attr = context.query_device()

print(json.dumps({
    "name": context.name,
    "shown": {key: getattr(attr, key) for key in dir(attr)
              if key.startswith("max_")},
    "taken": {
        "max_sge": most(lambda size: make_qp(max_send_sge=size)),
        "max_qp_wr": most(lambda size: make_qp(max_send_wr=size)),
        "max_inline_data": most(lambda size: make_qp(max_inline_data=size)),
        "max_cqe": most(lambda size: CQ(context, size))},
    "qp_types": [name for name in TYPES if works(make_qp, TYPES[name])],
    "features": [name for name in FEATURES if works(FEATURES[name])]}))
