/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Fault injection: chooses which packets, requests and calls of this process get the requested faults. */
#ifndef SHFI_UTIL_FAULT_H
#define SHFI_UTIL_FAULT_H

#include <common/fault_page.h>

#include "random.h"

/* One setting of the faults. Only its counts change, and it is never freed, as any thread may be reading it. */
struct shfi_faults {
	struct shfi_fault_spec spec;
	_Atomic uint64_t counts[SHFI_CALLS];
	char text[SHFI_FAULT_TEXT_SIZE];
	struct shfi_faults *former;
};

/* Sequentially consistent, all three. The last two are never cleared. */
extern struct shfi_faults *_Atomic shfi_faults;
/* Packets take the fault queue, as with a capture. */
extern atomic_bool shfi_queues_packets;
/* Each send request is looked at as it is posted, so none takes the posting verbs' fast paths. */
extern atomic_bool shfi_watches_requests;

/* fault.c */

/* Puts @faults, whose counts are zero, in the place of those that were set. */
void shfi_faults_install(struct shfi_faults *faults);

/* Returns a bit for each kind of fault to inject into the next packet of a series. */
unsigned int shfi_faults_next_packet(struct shfi_series_rng *rng);

/* Counts a send request or a set-up call. Returns the status or errno that it is to fail with, or zero. */
uint8_t shfi_faults_count(enum shfi_counted_call call);

/* fault_page.c: changes that come from outside */

/* Installs the faults of @text. */
bool shfi_faults_set(const char *text, char complaint[SHFI_COMPLAINT_SIZE]);

/* Makes the page if this process has none. The second is for when it has closed its last device. */
void shfi_fault_page_open(void);
void shfi_fault_page_close(void);
/* In a forked child, which keeps the faults but must not share the page. */
void shfi_fault_page_forget(void);

void shfi_fault_page_add_qp(uint32_t qpn);
bool shfi_fault_page_cuts(uint32_t dest_qp);

/* Takes any change, and passes its part on to the back end of @cmd_fd. Returns how many there have been. */
uint32_t shfi_faults_refresh(int cmd_fd);

/* For a set-up verb: that, and then shfi_faults_count(). */
int shfi_faults_next_call(int cmd_fd, enum shfi_counted_call call);

#endif
