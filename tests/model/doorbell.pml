/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The sleep, doorbell and CQ arming protocol of core/progress.c and
 * core/waiter.c, for one lane.
 *
 * A peer publishes packets. The application may poll, arm its CQ and sleep, as a
 * waiter or not, or leave for good, at any point. Once nothing can move any more, every packet
 * must have been consumed, and the application must not be asleep on a
 * completion. While it sleeps the thread's tick is withheld, as a wake-up that
 * needs the tick is a millisecond late.
 *
 * Stores to the two shared words wait in store buffers, as on real processors.
 * Each BROKEN_ macro takes one step out, and must make the check fail.
 */
#define PACKETS 2
#define CALLS 3

/* Link memory, and the stores that have yet to reach it. */
byte published, published_buffered;
bit watching, asking_buffered, has_waiter;

/* The endpoint. */
byte consumed, completions;
bit bell, wake, hot, polled, locked;
bit armed, event, sleeping, on_futex, ticking;

#define has_work (published > consumed)

inline lock() { atomic { !locked -> locked = 1 } }
inline unlock() { locked = 0 }

/* One batch of shfi_channel_service(), with the lane locked. */
inline service() {
	if
	:: has_work ->
		hot = 1;
		consumed++;
		atomic {
			completions++;
			if
			:: armed -> armed = 0; event = 1
			:: else
			fi
		}
	:: else
	fi
}

inline work_on(left) {
	left = 0;
	if
	:: has_work -> lock(); service(); unlock(); left = has_work
	:: else
	fi
}

inline ask_for_doorbell() {
	asking_buffered = 1;
#ifndef BROKEN_READER_FENCE
	!asking_buffered;
#endif
	skip
}

inline ask_for_doorbells(left) {
	left = 0;
	if
	:: hot ->
		lock(); ask_for_doorbell(); unlock();
#ifndef BROKEN_SECOND_LOOK
		work_on(left)
#endif
	:: else
	fi
}

active proctype store_buffers() {
end:	do
	:: atomic { published != published_buffered -> published = published_buffered }
	:: atomic { asking_buffered -> watching = 0; asking_buffered = 0 }
	od
}

active proctype peer() {
	bit to_waiter;

	do
	:: published_buffered < PACKETS ->
		published_buffered++;
#ifndef BROKEN_WRITER_FENCE
		published == published_buffered;
#endif
		if
		:: !watching ->
			/* The exchange is a fence too. */
			published == published_buffered;
			atomic { watching = 1; to_waiter = has_waiter; has_waiter = 0 }
			atomic {
				if
				:: to_waiter && on_futex -> on_futex = 0
#ifdef BROKEN_ABSENT_WAITER
				:: to_waiter && !on_futex
#endif
				:: else -> bell = 1
				fi;
				to_waiter = 0
			}
		:: else
		fi
	:: else -> break
	od
}

active proctype thread() {
	bit woken, rung, leased, left;

	do
	:: true ->
end:		atomic {
			bell || wake || left || (ticking && !(sleeping && !event)) ->
			rung = bell;
			woken = bell || wake;
			bell = 0;
			wake = 0
		}
		if
		:: rung && (watching || has_waiter || has_work) -> lock(); hot = 1; unlock()
		:: else
		fi;

		/* A doorbell can come while an earlier lease still runs. */
		atomic {
			if
			:: polled || (ticking && woken) -> leased = 1
			:: !polled -> leased = 0
			fi;
			polled = 0;
			ticking = leased
		}
#ifndef BROKEN_ARMED_LEASE
		leased = leased && !armed;
#endif

		if
		:: hot ->
			lock();
			has_waiter = 0;
			ask_for_doorbell();
#ifdef BROKEN_COOLING
			hot = 0;
#else
			hot = has_work;
#endif
			unlock()
		:: skip
		fi;

		left = 0;
		if
		:: hot && (woken || !leased) -> work_on(left)
		:: else
		fi;
		if
		:: leased -> left = 0
		:: !leased && !left -> ask_for_doorbells(left)
		:: else
		fi
	od
}

inline poll() {
	polled = 1;
	if
	:: atomic { hot && has_work && !locked -> locked = 1 }; service(); unlock()
	:: else
	fi;
	atomic { found = completions > 0; completions = 0 }
}

/* One sleep of a waiter. A signal may end it at any time, and its handler may never return. */
inline wait_on_futex() {
	lock();
	atomic { hot = 1; watching = 0; has_waiter = 1 }
	unlock();
	atomic {
		on_futex = has_waiter && !has_work && !event;
		sleeping = 1
	}
	if
	:: atomic { !on_futex || event -> on_futex = 0; sleeping = 0 }
	:: atomic { on_futex && !event -> on_futex = 0; sleeping = 0 }; goto gone
	fi;
	polled = 1;
	atomic {
		if
		:: has_waiter -> has_waiter = 0; watching = 1
		:: else
		fi
	}
	if
	:: hot -> work_on(left)
	:: else
	fi
}

inline hand_over() {
	ask_for_doorbells(left);
	wake = wake || left
}

active proctype application() {
	byte calls;
	bit found, left;

	do
	:: calls < CALLS -> calls++; poll()
	:: calls < CALLS ->
		calls++;
		armed = 1;
#ifndef BROKEN_HAND_OVER
		hand_over();
#endif
		if
		:: poll()
		:: found = 0
		fi;
		if
		:: !found ->
			sleeping = 1;
end:			atomic { event -> event = 0; sleeping = 0 }
		:: else
		fi
	:: calls < CALLS ->
		calls++;
		armed = 1;
		if
		:: !ticking -> hand_over()
		:: else
		fi;
		wait_on_futex();
#ifndef BROKEN_WAITER_HANDS_OVER
		if
		:: !event || !ticking -> hand_over()
		:: else
		fi;
#endif
		event = 0
	:: break
	od;
gone:	skip
}

active proctype judge() {
	timeout -> assert(consumed == PACKETS && !(sleeping && event))
}
