#include "launch/agent/pmi/barrier.h"

#include "launch/agent/agent.h"
#include "launch/agent/pmi/keys.h"
#include "launch/agent/pmi/server.h"
#include "launch/agent/tree/tree.h"

static int expected;
static int entered, reported; // of those, in the present barrier
static bool broken;

static void check_stuck(void) {
    if (broken && entered)
        weft_tree_up((weft_tree_message){.kind = WEFT_REPORT_STUCK});
}

void weft_barrier_expect(int ranks) {
    expected += ranks;
}

// A branch can seem complete while the orders to start its deeper ranks are still on their way.
void weft_barrier_add(int ranks) {
    entered += ranks;
    if (entered < expected)
        return;
    if (weft_agent.root) {
        weft_tree_down((weft_tree_message){WEFT_ORDER_RELEASE, .agent = WEFT_ALL_AGENTS});
        return;
    }
    weft_tree_up((weft_tree_message){WEFT_TREE_ENTERED, .number = entered - reported});
    reported = entered;
}

void weft_barrier_enter(weft_rank *rank) {
    rank->in_barrier = true;
    weft_barrier_add(1);
    check_stuck();
}

void weft_barrier_release(void) {
    entered = 0;
    reported = 0;
    weft_keys_distrust_copies();
    for (int i = 0; i < weft_ranks.count; i++) {
        weft_ranks.items[i].in_barrier = false;
        weft_server_release(&weft_ranks.items[i]);
    }
}

void weft_barrier_break(void) {
    broken = true;
    check_stuck();
}
