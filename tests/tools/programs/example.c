// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Surrounds an example of docs/checking.md, which is the file that EXAMPLE names. */
#include "../../misuse/support.h"

struct end *a, *b, *u, *v;
struct ibv_wc wc;

static void example(void)
{
#ifdef EXAMPLE
#include EXAMPLE
#endif
}

int main(void)
{
	alarm(PATIENCE);
	a = OPEN_END(.events = true);
	b = PARTNER(a, .events = true);
	u = OPEN_END(.type = IBV_QPT_UD);
	v = PARTNER(u, .type = IBV_QPT_UD);
	example();
	return finish();
}
