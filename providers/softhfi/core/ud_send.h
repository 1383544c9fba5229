/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Sending for UD QPs. They have no carrier of their own, so their lock nests inside
 * that of the one which each datagram takes.
 */
#ifndef SHFI_CORE_UD_SEND_H
#define SHFI_CORE_UD_SEND_H

#include "endpoint.h"

/*
 * With no lock held, sends what a QP has ready. If it runs out of credit, the
 * QP is left as an errand.
 */
void shfi_send_datagrams(struct shfi_endpoint *endpoint,
			 struct shfi_binding *binding);

#endif
