// ranks: 1 2 3
// env: WEFT_PROTOCOL=eager
// env: WEFT_PROTOCOL=rendezvous
// env: STACKS=shm,tcp
// env: STACKS=udp,tcp,tcp+retransmit,tcp,shm,ofi,tcp+retransmit,udp,ofi,ofi
// Every rank moves its channels to fresh links 1,000 times, while messages of every size are in
// flight on them. Receives take any tag, so a message that is lost, repeated or overtaken shows.
// STACKS names transports to take in turn.
#include "engine/channel/switch.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "engine/channel/channel.h"
#include "engine/channel/stack.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/peer/peer.h"
#include "payload.h"

enum { SWITCHES = 1000, BURST = 6, SIZE_BITS = 18 };

static int rank, ranks;

static uint64_t key_of(int sender, int number) {
    return (uint64_t)number * (uint64_t)ranks + (uint64_t)sender;
}

static int size_of(uint64_t key) {
    uint64_t seed = weft_mix(key + 1);
    return (int)random_size(&seed, SIZE_BITS);
}

static void name_next(weft_stack *stack) {
    static const char *next = "";
    next = *next ? next + 1 : getenv("STACKS");
    char *name = strndup(next, strcspn(next, "+,"));
    bool retransmit = next[strlen(name)] == '+' || !strcmp(name, "udp");
    stack->transport = (const weft_transport *)weft_module_named(&weft_transport_slot, name);
    stack->reliability = (const weft_reliability *)weft_module_named(
        &weft_reliability_slot, retransmit ? "retransmit" : "none");
    next += strcspn(next, ",");
    free(name);
}

static weft_stack stack_for(int peer, uint64_t *seed) {
    weft_stack stack;
    CHECK(!weft_stack_choose(&(weft_situation){.locality = weft_peers[peer].locality}, &stack));
    if (getenv("STACKS"))
        name_next(&stack);
    stack.flow =
        (const weft_flow *)weft_flow_slot.modules[random_below(seed, weft_flow_slot.count)];
    return stack;
}

// Each burst has two switches in its midst, so the second waits its turn.
static void burst(int to, int from, int first, uint64_t *seed) {
    unsigned char *out[BURST];
    MPI_Request sends[BURST];
    weft_request *changes[2];
    for (int i = 0; i < BURST; i++) {
        uint64_t key = key_of(rank, first + i);
        out[i] = make_payload(key, size_of(key));
        MPI_Isend(out[i], size_of(key), MPI_BYTE, to, first + i, MPI_COMM_WORLD, &sends[i]);
        if (i == 1 || i == 3) {
            weft_stack stack = stack_for(to, seed);
            changes[i / 2] = weft_channel_switch(weft_channel_to(to), &stack);
        }
        for (int turns = (int)random_below(seed, 3); turns; turns--)
            weft_progress();
    }
    static unsigned char in[1 << SIZE_BITS];
    for (int i = 0; i < BURST; i++) {
        MPI_Status status;
        int bytes;
        MPI_Recv(in, sizeof in, MPI_BYTE, from, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        CHECK_EQ(status.MPI_TAG, first + i);
        CHECK_EQ(bytes, size_of(key_of(from, first + i)));
        CHECK(is_payload(in, key_of(from, first + i), bytes));
    }
    MPI_Waitall(BURST, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < BURST; i++)
        free(out[i]);
    for (int i = 0; i < 2; i++)
        CHECK_EQ(weft_request_wait(changes[i]), WEFT_OK);
}

static void unsound_stack_is_refused(int peer) {
    weft_channel *channel = weft_channel_to(peer);
    weft_stack before = channel->stack, stack = before;
    stack.transport = (const weft_transport *)weft_module_named(&weft_transport_slot, "self");
    CHECK(weft_request_wait(weft_channel_switch(channel, &stack)) != WEFT_OK);
    CHECK(strstr(weft_error_text(), "self needs both ends in one process"));
    CHECK(channel->stack.transport == before.transport);
}

// Only this rank has the module, so its peer refuses it.
static void receiver_can_refuse(int peer) {
    static weft_flow extra;
    extra = *weft_channel_to(peer)->stack.flow;
    extra.module.name = "extra";
    CHECK(!weft_slot_add(&weft_flow_slot, &extra.module));
    weft_stack stack = weft_channel_to(peer)->stack;
    stack.flow = &extra;
    CHECK(weft_request_wait(weft_channel_switch(weft_channel_to(peer), &stack)) != WEFT_OK);
    CHECK(strstr(weft_error_text(), "refused: it does not have that module"));
    weft_flow_slot.count--;
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int to = (rank + 1) % ranks, from = (rank + ranks - 1) % ranks;
    uint64_t seed = (uint64_t)rank + 1;
    for (int round = 0; round < SWITCHES / 2; round++) {
        burst(to, from, round * BURST, &seed);
        if (round == 10 && to != rank)
            unsound_stack_is_refused(to);
        if (round == 20 && to != rank && rank == 0)
            receiver_can_refuse(to);
    }
    CHECK_EQ(weft_channel_to(to)->links, SWITCHES + 1);
    MPI_Finalize();
    return 0;
}
