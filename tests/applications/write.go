// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause

// An RDMA WRITE by cgo, on a QP that is connected to itself.
package main

/*
#cgo LDFLAGS: -libverbs
#include <stdlib.h>
#include <infiniband/verbs.h>

// Go cannot name the members of a union.
static int post_write(struct ibv_qp *qp, struct ibv_mr *from, struct ibv_mr *to)
{
	struct ibv_sge sge = { (uintptr_t)from->addr, from->length, from->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)to->addr, to->rkey },
	};

	return ibv_post_send(qp, &wr, &bad);
}

// Nor call a macro.
static int lid_of(struct ibv_context *context)
{
	struct ibv_port_attr port;

	return ibv_query_port(context, 1, &port) ? 0 : port.lid;
}
*/
import "C"

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"log"
	"unsafe"
)

const (
	size   = 1 << 20
	access = C.IBV_ACCESS_LOCAL_WRITE | C.IBV_ACCESS_REMOTE_WRITE
)

func require(condition bool, what string) {
	if !condition {
		log.Fatal(what, " failed")
	}
}

func connectToItself(qp *C.struct_ibv_qp) {
	attr := C.struct_ibv_qp_attr{
		port_num:        1,
		qp_access_flags: access,
		path_mtu:        C.IBV_MTU_4096,
		dest_qp_num:     qp.qp_num,
		ah_attr:         C.struct_ibv_ah_attr{dlid: C.uint16_t(C.lid_of(qp.context)), port_num: 1},
	}
	move := func(state uint32, mask C.int) {
		attr.qp_state = state
		require(C.ibv_modify_qp(qp, &attr, C.IBV_QP_STATE|mask) == 0, "ibv_modify_qp")
	}
	move(C.IBV_QPS_INIT, C.IBV_QP_PKEY_INDEX|C.IBV_QP_PORT|C.IBV_QP_ACCESS_FLAGS)
	move(C.IBV_QPS_RTR, C.IBV_QP_AV|C.IBV_QP_PATH_MTU|C.IBV_QP_DEST_QPN|C.IBV_QP_RQ_PSN|
		C.IBV_QP_MAX_DEST_RD_ATOMIC|C.IBV_QP_MIN_RNR_TIMER)
	move(C.IBV_QPS_RTS, C.IBV_QP_SQ_PSN|C.IBV_QP_TIMEOUT|C.IBV_QP_RETRY_CNT|
		C.IBV_QP_RNR_RETRY|C.IBV_QP_MAX_QP_RD_ATOMIC)
}

// The memory is C's, as cgo lets no pointer to Go's be kept after a call.
func register(pd *C.struct_ibv_pd) (*C.struct_ibv_mr, []byte) {
	memory := C.calloc(1, size)
	mr := C.ibv_reg_mr_iova2(pd, memory, size, C.uint64_t(uintptr(memory)), access)
	require(mr != nil, "ibv_reg_mr")
	return mr, unsafe.Slice((*byte)(memory), size)
}

func main() {
	devices := C.ibv_get_device_list(nil)
	require(devices != nil && *devices != nil, "ibv_get_device_list")
	context := C.ibv_open_device(*devices)
	require(context != nil, "ibv_open_device")
	pd := C.ibv_alloc_pd(context)
	cq := C.ibv_create_cq(context, 1, nil, nil, 0)
	require(pd != nil && cq != nil, "making a PD and a CQ")
	qp := C.ibv_create_qp(pd, &C.struct_ibv_qp_init_attr{
		send_cq: cq,
		recv_cq: cq,
		qp_type: C.IBV_QPT_RC,
		cap:     C.struct_ibv_qp_cap{max_send_wr: 1, max_send_sge: 1},
	})
	require(qp != nil, "ibv_create_qp")
	connectToItself(qp)

	from, source := register(pd)
	to, sink := register(pd)
	_, err := rand.Read(source)
	require(err == nil, "rand.Read")
	require(C.post_write(qp, from, to) == 0, "ibv_post_send")
	var wc C.struct_ibv_wc
	for C.ibv_poll_cq(cq, 1, &wc) == 0 {
	}
	require(wc.status == C.IBV_WC_SUCCESS && bytes.Equal(source, sink), "the WRITE")
	fmt.Println(size, "bytes are right")
}
