/* The agreed switch of src/engine/coll/agreement.h, for one slot of one communicator.
 *
 * Three ranks number their calls at any pace, as nonblocking calls allow. Two of them propose a
 * change each, at any time. The third may close the sequence once it has served its calls, and then
 * answers that it is absent, which withdraws the change. Notices between two ranks arrive in order.
 * Checked: all ranks serve each call with the same table; a change that is in force is used, or a
 * later one, by the first call that no rank had then made; and no call is held for ever.
 *
 * The faults that the check must find: with NO_HOLD a rank runs calls before the verdict; with
 * ARRIVAL_ORDER changes at the same call take over in the order in which a rank hears of them; and
 * with CLOSED_COUNTS_ZERO a rank that has closed the sequence answers zero.
 */

#define RANKS 3
#define PROPOSERS 2
#define CALLS 2

mtype = { PAUSE, COUNT, VERDICT };
#define UNHEARD 0
#define OPEN 1
#define DECIDED 2
#define ABSENT 255 /* as a count, so that a withdrawn change is never due */

chan wire[RANKS * RANKS] = [3] of { mtype, byte, byte }; /* a number and a clock */
#define WIRE(from, to) wire[(from) * RANKS + (to)]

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
#define ANSWER (closed -> 0 : issued)
#else
#define ANSWER (closed -> ABSENT : issued)
#endif

#define DUE(p) (state[p] == DECIDED && number[p] <= served)
#define SECOND_PREVAILS                                                                            \
    (number[1] > number[0] || (number[1] == number[0] && clock_of[1] >= clock_of[0]))

inline decide(p) {
    state[p] = DECIDED;
    number[p] = their_number;
    clock = (their_clock > clock -> their_clock : clock);
    STAMP(p)
}

#define HEAR(from)                                                                                 \
    :: d_step {                                                                                    \
           WIRE(from, _pid)?kind, their_number, their_clock;                                       \
           if                                                                                      \
           :: kind == PAUSE ->                                                                     \
              state[from] = OPEN; number[from] = issued; WIRE(_pid, from)!COUNT, ANSWER, clock     \
           :: kind == COUNT ->                                                                     \
              answers++;                                                                           \
              most = (their_number > most -> their_number : most);                                 \
              latest = (their_clock > latest -> their_clock : latest)                              \
           :: kind == VERDICT -> decide(from)                                                      \
           fi;                                                                                     \
           kind = 0; their_number = 0; their_clock = 0                                             \
       }

#define TELL_OTHERS(kind, a, b)                                                                    \
    WIRE(_pid, (_pid + 1) % RANKS)!kind, a, b; WIRE(_pid, (_pid + 2) % RANKS)!kind, a, b

active [RANKS] proctype rank() {
    byte issued, served, clock, answers, most, latest, their_number, their_clock, table;
    byte state[PROPOSERS], number[PROPOSERS], clock_of[PROPOSERS];
    bool closed;
    mtype kind;
    do
    :: d_step { issued < CALLS -> issued++; numbered = (issued > numbered -> issued : numbered) }
    :: d_step {
           served < issued && !HOLDS(0) && !HOLDS(1) ->
           table = (DUE(1) && (!DUE(0) || SECOND_PREVAILS) -> 3 : (DUE(0) -> 2 : 1));
           assert(!used[served] || used[served] == table);
           assert(served < in_force || table > 1);
           used[served] = table; table = 0; served++
       }
    :: d_step {
           _pid < PROPOSERS && state[_pid % PROPOSERS] == UNHEARD ->
           state[_pid] = OPEN; number[_pid] = issued; most = issued;
           TELL_OTHERS(PAUSE, 0, 0)
       }
    :: d_step {
           answers == RANKS - 1 ->
           their_number = most; their_clock = (latest > clock -> latest : clock) + 1;
           TELL_OTHERS(VERDICT, their_number, their_clock);
           decide(_pid);
           in_force = (most != ABSENT && numbered < in_force -> numbered : in_force);
           answers = 0; most = 0; latest = 0; their_number = 0; their_clock = 0
       }
    :: d_step { _pid >= PROPOSERS && served == CALLS && !closed -> closed = true }
    HEAR(0)
    HEAR(1)
    HEAR(2)
    :: served == CALLS && state[0] == DECIDED && state[1] == DECIDED -> break
    od
}
