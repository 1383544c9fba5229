// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Counts the calls of UCX's sbrk() that a free() makes while a region is registered. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucm/api/ucm.h>
#include <unistd.h>

static void count(ucm_event_type_t type, ucm_event_t *event, void *calls)
{
	++*(int *)calls;
}

int main(void)
{
	static char buffer[64];
	static int calls;
	struct ibv_pd *pd =
		ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
	void *volatile block = malloc(1);

	if (!ibv_reg_mr(pd, buffer, sizeof(buffer), 0) ||
	    ucm_set_event_handler(UCM_EVENT_SBRK | UCM_EVENT_FLAG_NO_INSTALL, 0,
				  count, &calls))
		abort();
	calls = 0;
	free(block);
	sbrk(0); /* which shows that they are counted */
	printf("%d\n", calls);
	return 0;
}
