/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * How the owner of a region revokes a TID entry while a peer copies under it by system call
 * (process_vm_writev or process_vm_readv), as the embedded back end's direct placement does.
 *
 * No byte may move once the owner has finished, and the owner must finish even if the peer is
 * stopped for good. Stores wait in store buffers, as on real processors. Each BROKEN_ macro takes
 * one step out, and must make the check fail.
 */
#define COPIES 2

/* Link memory, and the stores that have yet to reach it. */
bit tid_valid = 1, copying, length;
bit withdrawal_buffered, length_buffered, copying_buffered;

bit in_call, stopped, revoked;

#define peer_flushed (!length_buffered && !copying_buffered)

active proctype store_buffers() {
end:	do
	:: atomic { withdrawal_buffered -> tid_valid = 0; withdrawal_buffered = 0 }
	:: atomic { length_buffered -> length = 1; length_buffered = 0 }
	:: atomic { copying_buffered && !length_buffered ->
		copying = 1; copying_buffered = 0 }
	od
}

active proctype peer() provided (!stopped) {
	byte copies;
	bit moves;

end:	do
	:: copies < COPIES ->
		copies++;
		length_buffered = 1;
		copying_buffered = 1;
#ifndef BROKEN_VISITOR_FENCE
		peer_flushed;
#endif
		if
		:: tid_valid ->
			/* The kernel reads the length once, and copies later. */
			atomic { in_call = 1; moves = length || length_buffered }
			assert(!(moves && revoked));
			in_call = 0
		:: else
		fi;
		peer_flushed;
		copying = 0
	od
}

/* A thread stops only outside a system call, and with its store buffer drained. */
active proctype job_control() {
end:	atomic { !in_call && peer_flushed -> stopped = 1 }
	if
	:: stopped = 0
	:: skip -> revoked; stopped = 0
	fi
}

active proctype owner() {
	withdrawal_buffered = 1;
#ifndef BROKEN_OWNER_FENCE
	!withdrawal_buffered;
#endif
	if
	:: copying ->
#ifndef BROKEN_CUT
		length = 0;
#endif
#ifndef BROKEN_WAIT
		!copying || stopped;
#endif
		skip
	:: else
	fi;
	revoked = 1
}

active proctype judge() {
	timeout -> assert(revoked)
}
