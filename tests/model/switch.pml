/* The switch point of src/engine/channel/switch.h, in one direction of one channel.
 *
 * The sender posts numbered messages and asks for switches at any time. Links are bounded, so
 * frames wait in the backlog; the receiver polls the links in any order; either end may refuse.
 * Checked: messages arrive once and in order, no frame is left on a retired link, and the only
 * final state is the one in which everything has arrived.
 *
 * The fault that the check must find: with EARLY_TAKEOVER the receiver ignores the frame number.
 */

#define MESSAGES 4
#define SWITCHES 3
#define LINKS (SWITCHES + 1)

mtype = { MESSAGE, OFFER, TAKEOVER };

chan link[LINKS] = [2] of { mtype, byte };
chan backlog = [MESSAGES + 2 * SWITCHES] of { mtype, byte };
chan answers = [1] of { bool };

byte received;
bool sender_done;

active proctype sender() {
    byte posted, asked, opened, current, frames, value;
    bool offered, accepted;
    mtype kind;
    do
    :: atomic { posted < MESSAGES -> backlog!MESSAGE, posted; posted++ }
    :: atomic { asked < SWITCHES && !offered -> backlog!OFFER, 0; offered = true; asked++ }
    :: atomic {
           answers?accepted -> offered = false;
           if
           :: accepted -> opened++; backlog!TAKEOVER, opened
           :: skip /* refused, or the link could not be opened */
           fi
       }
    :: atomic {
           backlog?[TAKEOVER, _] -> backlog?TAKEOVER, current;
           link[current]!TAKEOVER, frames;
           frames = 1
       }
    :: atomic {
           (backlog?[MESSAGE, _] || backlog?[OFFER, _]) && nfull(link[current]) ->
           backlog?kind, value;
           link[current]!kind, value;
           frames++
       }
    :: posted == MESSAGES && asked == SWITCHES && !offered && empty(backlog) -> break
    od;
    sender_done = true
}

byte inlet;        /* the link in force at the receiver */
byte taken[LINKS]; /* frames, for each link */

#ifdef EARLY_TAKEOVER
#define DUE(l) (l == inlet + 1 && link[l]?[TAKEOVER, _])
#else
#define DUE(l) (l == inlet + 1 && link[l]?[TAKEOVER, eval(taken[inlet])])
#endif

/* Only a TAKEOVER is ever held: a transport delivers any other frame as it finds it. */
#define POLL(l)                                                                                    \
    :: atomic { link[l]?MESSAGE, value -> assert(value == received); received++; taken[l]++ }      \
    :: atomic { link[l]?OFFER, _ -> taken[l]++; if :: answers!true :: answers!false fi }           \
    :: atomic { DUE(l) -> link[l]?TAKEOVER, _; assert(empty(link[inlet])); inlet = l; taken[l]++ }

active proctype receiver() {
    byte value;
    do
    POLL(0)
    POLL(1)
    POLL(2)
    POLL(3)
    :: sender_done && empty(link[0]) && empty(link[1]) && empty(link[2]) && empty(link[3]) -> break
    od;
    assert(received == MESSAGES)
}
