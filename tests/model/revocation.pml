/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * How an owner ends a grant that a visitor uses by system call, as in
 * direct/board.h and shfi_peer_see_out().
 *
 * No byte may move once the owner has finished, and the owner must finish even
 * if the visitor is stopped for good. Stores wait in store buffers, as on real
 * processors. Each BROKEN_ macro takes one step out, and must make the check fail.
 */
#define VISITS 2

/* Link memory, and the stores that have yet to reach it. */
bit granted = 1, visiting, length;
bit withdrawal_buffered, length_buffered, visiting_buffered;

bit in_call, stopped, revoked;

#define visitor_flushed (!length_buffered && !visiting_buffered)

active proctype store_buffers() {
end:	do
	:: atomic { withdrawal_buffered -> granted = 0; withdrawal_buffered = 0 }
	:: atomic { length_buffered -> length = 1; length_buffered = 0 }
	:: atomic { visiting_buffered && !length_buffered ->
		visiting = 1; visiting_buffered = 0 }
	od
}

active proctype visitor() provided (!stopped) {
	byte visits;
	bit moves;

end:	do
	:: visits < VISITS ->
		visits++;
		length_buffered = 1;
		visiting_buffered = 1;
#ifndef BROKEN_VISITOR_FENCE
		visitor_flushed;
#endif
		if
		:: granted ->
			/* The kernel reads the length once, and copies later. */
			atomic { in_call = 1; moves = length || length_buffered }
			assert(!(moves && revoked));
			in_call = 0
		:: else
		fi;
		visitor_flushed;
		visiting = 0
	od
}

/* A thread stops only outside a system call, and with its stores out. */
active proctype job_control() {
end:	atomic { !in_call && visitor_flushed -> stopped = 1 }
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
	:: visiting ->
#ifndef BROKEN_CUT
		length = 0;
#endif
#ifndef BROKEN_WAIT
		!visiting || stopped;
#endif
		skip
	:: else
	fi;
	revoked = 1
}

active proctype judge() {
	timeout -> assert(revoked)
}
