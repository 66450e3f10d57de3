/* The agreed switch of src/engine/coll/agreement.h, for one slot of one communicator.
 *
 * Three ranks number their calls at any pace, as nonblocking calls allow. Two of them propose a
 * change each, at any time. A proposal's tree is a chain from its proposer, so that it has a relay.
 * The third rank, which relays one proposal and is the leaf of the other, may close the sequence
 * once it has served its calls. It then answers that it is absent, which withdraws the change.
 * Frames between two ranks arrive in order.
 * Checked: all ranks serve each call with the same table; a change that is in force is used, or a
 * later one, by the first call that no rank had then made; and no call is held for ever.
 *
 * The faults that the check must find: with NO_HOLD a rank runs calls before the verdict; with
 * ARRIVAL_ORDER changes at the same call take over in the order in which a rank hears of them; with
 * CLOSED_COUNTS_ZERO a rank that has closed the sequence answers zero; with CLOSED_KEEPS_VERDICT it
 * no longer passes on a verdict; and with OWN_COUNT_ONLY a relay leaves out its child's count.
 */

#define RANKS 3
#define PROPOSERS 2
#define CALLS 2

mtype = { PAUSE, COUNT, VERDICT };
#define UNHEARD 0
#define OPEN 1
#define DECIDED 2
#define ABSENT 255 /* as a count, so that a withdrawn change is never due */

chan wire[RANKS * RANKS] = [2] of { mtype, byte, byte, byte }; /* proposer, number, clock */
#define WIRE(from, to) wire[(from) * RANKS + (to)]
#define PARENT ((_pid + RANKS - 1) % RANKS)
#define CHILD ((_pid + 1) % RANKS)
#define IS_LEAF(p) (CHILD == p)
#define LARGER(a, b) (a > b -> a : b)

byte used[CALLS]; /* 1 for the first table, and 2 + p for proposer p's */
byte numbered;    /* by the rank that is farthest ahead */
byte in_force = CALLS;

#ifdef NO_HOLD
#define HOLDS(p) false
#else
#define HOLDS(p) (state[p] == OPEN && number[p] <= served)
#endif

#ifdef ARRIVAL_ORDER
#define STAMP(p) clock_of[p] = clock + (state[1 - p] == DECIDED -> 9 : 0)
#else
#define STAMP(p) clock_of[p] = their_clock
#endif

#ifdef CLOSED_COUNTS_ZERO
#define IS_ABSENT false
#else
#define IS_ABSENT closed
#endif

#ifdef CLOSED_KEEPS_VERDICT
#define PASSES_VERDICT !closed
#else
#define PASSES_VERDICT true
#endif

#ifdef OWN_COUNT_ONLY
#define RELAYED_COUNT number[p]
#else
#define RELAYED_COUNT LARGER(number[p], their_number)
#endif

#define DUE(p) (state[p] == DECIDED && number[p] <= served)
#define SECOND_PREVAILS                                                                            \
    (number[1] > number[0] || (number[1] == number[0] && clock_of[1] >= clock_of[0]))

/* A child that answered that it was absent gets no verdict. Here it gets one, and ignores it. */
inline conclude() {
    if
    :: !IS_LEAF(p) && PASSES_VERDICT -> WIRE(_pid, CHILD)!VERDICT, p, their_number, their_clock
    :: else
    fi;
    state[p] = DECIDED;
    number[p] = their_number;
    clock = LARGER(clock, their_clock);
    STAMP(p)
}

inline hear_pause() {
    if
    :: IS_ABSENT -> WIRE(_pid, PARENT)!COUNT, p, ABSENT, 0
    :: else ->
       state[p] = OPEN;
       number[p] = (closed -> 0 : issued);
       if
       :: IS_LEAF(p) -> WIRE(_pid, PARENT)!COUNT, p, number[p], clock
       :: else -> WIRE(_pid, CHILD)!PAUSE, p, 0, 0
       fi
    fi
}

inline hear_count() {
    their_clock = LARGER(clock, their_clock);
    if
    :: p != _pid -> WIRE(_pid, PARENT)!COUNT, p, RELAYED_COUNT, their_clock
    :: else ->
       their_number = LARGER(number[p], their_number);
       their_clock++;
       conclude();
       in_force = (their_number != ABSENT && numbered < in_force -> numbered : in_force)
    fi
}

#define HEAR(from)                                                                                 \
    :: d_step {                                                                                    \
           WIRE(from, _pid)?kind, p, their_number, their_clock;                                    \
           if                                                                                      \
           :: kind == PAUSE -> hear_pause()                                                        \
           :: kind == COUNT -> hear_count()                                                        \
           :: kind == VERDICT && state[p] == OPEN -> conclude()                                    \
           :: else                                                                                 \
           fi;                                                                                     \
           kind = 0; p = 0; their_number = 0; their_clock = 0                                      \
       }

active [RANKS] proctype rank() {
    byte issued, served, clock, p, their_number, their_clock, table;
    byte state[PROPOSERS], number[PROPOSERS], clock_of[PROPOSERS];
    bool closed;
    mtype kind;
    do
    :: d_step { issued < CALLS -> issued++; numbered = LARGER(issued, numbered) }
    :: d_step {
           served < issued && !HOLDS(0) && !HOLDS(1) ->
           table = (DUE(1) && (!DUE(0) || SECOND_PREVAILS) -> 3 : (DUE(0) -> 2 : 1));
           assert(!used[served] || used[served] == table);
           assert(served < in_force || table > 1);
           used[served] = table; table = 0; served++
       }
    :: d_step {
           _pid < PROPOSERS && state[_pid % PROPOSERS] == UNHEARD ->
           state[_pid] = OPEN; number[_pid] = issued;
           WIRE(_pid, CHILD)!PAUSE, _pid, 0, 0
       }
    :: d_step { _pid >= PROPOSERS && served == CALLS && !closed -> closed = true }
    HEAR(PARENT)
    HEAR(CHILD)
    :: timeout -> assert(served == CALLS && state[0] != OPEN && state[1] != OPEN); break
    od
}
