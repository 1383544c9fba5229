// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "cm_protocol.h"

bool shfi_cm_is_wildcard(const union shfi_cm_address *address)
{
	if (address->family == AF_INET)
		return !address->ipv4.sin_addr.s_addr;
	return IN6_IS_ADDR_UNSPECIFIED(shfi_cm_long_host(address));
}

bool shfi_cm_is_loopback(const union shfi_cm_address *address)
{
	if (address->family == AF_INET)
		return ntohl(address->ipv4.sin_addr.s_addr) >>
			       IN_CLASSA_NSHIFT ==
		       IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(shfi_cm_long_host(address));
}

bool shfi_cm_same_host(const union shfi_cm_address *a,
		       const union shfi_cm_address *b)
{
	if (a->family != b->family)
		return false;
	if (a->family == AF_INET)
		return a->ipv4.sin_addr.s_addr == b->ipv4.sin_addr.s_addr;
	return IN6_ARE_ADDR_EQUAL(shfi_cm_long_host(a), shfi_cm_long_host(b));
}

bool shfi_cm_is_multicast(const union shfi_cm_address *address)
{
	if (address->family == AF_INET)
		return IN_MULTICAST(ntohl(address->ipv4.sin_addr.s_addr));
	return IN6_IS_ADDR_MULTICAST(shfi_cm_long_host(address));
}
