// Changes from outside, which a control client (control/command/server.h) makes on all ranks or on
// none.
//
// Rank 0 is the one point of decision. It numbers the changes, lets one be open at a time, and
// gives each a verdict: kept if it is told to commit first, and otherwise undone. The client asks
// for that only when every rank has the change in force, and has promised to wait for the verdict.
// A rank that loses its client before that promise undoes the change, which can no longer be kept.
//
// The client carries the verdict to the other ranks. Unless it then reports that all have it, rank
// 0 sends it down the tree of ranks as well; and it comes with the next change in any case. So
// ranks agree whichever connection breaks or is late.
//
//   To rank 0:
//   claim TOKEN           waits for the open change to end, and opens one: "number" and "kept",
//                         the number of the latest that was kept. TOKEN is the client's name for it
//   commit                keeps it, unless it has its verdict already: "committed"
//   resolve TOKEN         undoes it, unless it has its verdict already: "committed". Any client may
//   done                  every rank has the verdict
//
//   To every rank:
//   begin NUMBER KEPT     what follows belongs to that change
//   check PATH, add PATH  the two halves of loading a plug-in, which cannot be undone
//   adopt PATH            answered once the engine has taken up that plug-in's policy
//   apply SOURCE\nRULES   the same for rules
//   class NAME            and for a class
//   await                 answered once the switches that those began have ended
//   promise               and those of the channels that other ranks' switches have made
//   keep, undo            the verdict
//   revert                answered once the modules from before an undone change are back
//
// A request that waits fails as soon as its client hangs up or sends another.
#pragma once

#include "base/array.h"
#include "base/list.h"

// One client's part in a change. Set `socket`, and zero the rest.
typedef struct {
    int socket;
    int wake;         // an eventfd, if it is listed
    weft_list member; // among the clients to wake, from its first order on
    uint64_t number;  // of its change, or 0
    bool claimed;     // it opened that change, here on rank 0
    bool promised, done;
} weft_orders;

// Called before the engine starts.
void weft_orders_prepare(void);

// These run on the client's thread, and leave the work to the engine's next turn of progress. The
// first adds any members of its answer to `json`.
int weft_orders_give(weft_orders *orders, const char *verb, const char *argument, weft_chars *json);
void weft_orders_close(weft_orders *orders);
