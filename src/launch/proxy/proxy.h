// The proxy: what a launcher takes for a rank that can move (boot/proxy.h).
//
//   proxy.c     holds the link to the rank's shim, and passes on input and signals
//   directory.c  the launcher's calls, and the other proxies' questions
//   steps.c      takes each step of a move, and passes it down a tree of proxies
//   shipping.c   the steps that copy this proxy's own rank
//   leader.c     the first proxy: orders the steps, one move at a time
//   reception.c  the first proxy: takes requests for moves, and says what has come of them
//
// A proxy alone decides which copy of its rank lives, so there are never two. Each job here has a
// thread, which blocks.
//
// A shim (shim.c) is the parent of a rank on the host where it now runs, and copies it. It joins
// the rank's requests and input to the link to the proxy, and when that link ends, so does the
// rank.
//
// Neither supervises. That is for the agent of the rank's present host (launch/agent): the rank
// writes to that agent's pipes, the shim tells it how the rank has ended, and it clears up.
#pragma once

#include <sys/types.h>

#include "boot/proxy.h"
#include "launch/proxy/link.h"

// CRIU could harm a process if it were killed while it takes hold of it, so a dump gets some time.
enum { WEFT_LOOK_MS = 5, WEFT_LEAST_DUMP_SECONDS = 2 };

_Noreturn void weft_proxy_run(char **command);

// The first starts the rank. The second takes it over, in a new namespace for process ids.
_Noreturn void weft_shim_start(int link, char **command);
_Noreturn void weft_shim_adopt(int link, const weft_invitation *invitation);

void weft_proxy_thread(void *(*function)(void *), void *argument);

// A listening socket. Each caller gets a thread, and is served if it is admitted.
typedef struct {
    int socket;
    bool (*admit)(int caller);
    void (*serve)(int caller);
    _Atomic int strangers; // callers that have not yet proved themselves
} weft_listener;

void weft_proxy_open_listener(weft_listener *listener);

// Sends to the rank's shim. While the rank is being copied, it waits for the copy that lives.
void weft_proxy_send(int kind, const void *payload, size_t bytes);

// Has the rank stopped, and its image sent on `link`. The same thread then chooses the copy that
// lives, even after a failure: that link's, or with -1 the one that was there.
void weft_proxy_ship(int link, const weft_proxy_message *step);
void weft_proxy_choose_copy(int link);

// Does what the rank has asked, and never waits for weft_proxy_send.
void weft_directory_serve(const weft_proxy_message *request);
int weft_directory_dial(int rank, int *link);

// Once set, addresses come from the proxies, since the launcher's are out of date.
extern _Atomic bool weft_directory_renewed;

// A proxy has one move at a time, which ends only when every rank has resumed.
void weft_steps_begin(void);
void weft_steps_end(void);

// Takes a step here and in all the proxies below. The message returns with what they have given.
int weft_steps_take(weft_proxy_message *message);
void weft_steps_serve(int parent, weft_proxy_message *message);

// Ends the waits of a move that will not be committed, here and in all the proxies below.
void weft_steps_call_off(uint64_t move);

// Fails if the step's move has been called off. Whoever waits asks every WEFT_LOOK_MS.
int weft_steps_check(const weft_proxy_message *message);

// How much longer than its time-out a step may take to come back to this proxy.
double weft_steps_grace(void);

// The rank has answered a step, or its shim has for it. The deadline may be 0, for none; a wait
// that has one also ends if the move is called off.
void weft_steps_done(const weft_proxy_message *done);
int weft_steps_await(weft_proxy_message *message, uint64_t deadline);

// A new shim has dialled. If it is awaited, this keeps a copy of the link.
void weft_shipping_welcome(int link, const weft_proxy_message *hello);
int weft_shipping_step(weft_proxy_message *message);

// Whichever leaves UNDECIDED first holds, so a move is either made on all ranks or on none.
typedef enum { WEFT_UNDECIDED, WEFT_COMMITTED, WEFT_CALLED_OFF } weft_decision;

typedef struct {
    weft_proxy_message message; // the request, and in the end its failure or its figures
    _Atomic weft_decision decision;
    _Atomic uint64_t due; // of the present step; if that passes, a rank or proxy is stuck
} weft_move;

// Makes a move, between weft_steps_begin and weft_steps_end.
int weft_leader_move(weft_move *move);

// Makes the move that a rank has asked for.
int weft_reception_move(weft_proxy_message *message);
void weft_reception_open_listener(void);
