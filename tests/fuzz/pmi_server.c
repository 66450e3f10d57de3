// The input is all that one of a job's two ranks ever sends to its agent, and the other repeats it.
// sources: launch/agent/pmi/server.c launch/agent/pmi/keys.c
// sources: launch/agent/pmi/barrier.c launch/agent/loop.c launch/agent/tree/message.c
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "launch/agent/agent.h"
#include "launch/agent/loop.h"
#include "launch/agent/pmi/barrier.h"
#include "launch/agent/pmi/server.h"
#include "launch/agent/tree/tree.h"

enum { RANKS = 2 };

static weft_rank ranks[RANKS];
static const weft_tree_root root;
struct weft_ranks weft_ranks = {ranks, RANKS, RANKS};
struct weft_agent weft_agent = {.root = &root};

void weft_agent_fail(int status, const char *format, ...) {
    (void)format;
    CHECK_EQ(status, 1);
}

void weft_tree_up(weft_tree_message message) {
    CHECK_EQ(message.kind, WEFT_REPORT_ABORTED);
}

void weft_tree_down(weft_tree_message order) {
    CHECK_EQ(order.kind, WEFT_ORDER_RELEASE);
    CHECK(ranks[0].in_barrier && ranks[1].in_barrier);
    weft_barrier_release();
}

void weft_tree_tell_child(int child, weft_tree_message message) {
    (void)message;
    CHECK(child < 0); // there are none
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (weft_loop_set < 0) {
        CHECK_EQ(weft_loop_start(), WEFT_OK);
        weft_barrier_expect(RANKS);
    }
    int ends[RANKS][2];
    for (int i = 0; i < RANKS; i++) {
        fuzz_socket(data, size, ends[i]);
        ranks[i] = (weft_rank){.number = i, .watch.descriptor = -1};
        weft_server_attach(&ranks[i], ends[i][0]);
    }
    for (int i = 0; i < RANKS; i++) {
        weft_server_serve(&ranks[i]);
        CHECK_EQ(ranks[i].stream.descriptor, -1);
        close(ends[i][1]);
    }
    weft_barrier_release();
    return 0;
}
