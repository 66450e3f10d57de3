// ranks: 1 3
// env: TRANSPORTS=shm,tcp
// env: WEFT_HEAP=shared
// Random accesses, checked against a copy that each origin keeps, for every flavour of window and
// every kind of epoch. Modules change at random in the midst of it all, and so do channels,
// between the two TRANSPORTS if those are named.
//
// Each origin has lanes of its own at every target. In an epoch a lane has one put, one get, or a
// run of accumulates, whose order MPI guarantees. The first lane is common, and only ever added to.
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "engine/channel/channel.h"
#include "engine/channel/stack.h"
#include "engine/channel/switch.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/peer/peer.h"
#include "engine/rma/rma.h"
#include "window.h"

enum { LANES = 3, LANE = 1 << 14, EPOCHS = 4 * MODES, MOST_ACCESSES = 4096 };

// Where the ints of a buffer lie.
typedef struct {
    int count, *index;
    int repeat; // the count to give with `type`
    MPI_Datatype type;
} shape;

// A result to check when the epoch is over.
typedef struct {
    shape layout;
    int *memory, *expected;
    MPI_Request request;
} buffer;

static uint64_t seed;
static buffer buffers[MOST_ACCESSES];
static int buffer_count, changes;
static weft_request *moving; // the latest change of transport

static int draw(int bound) {
    return (int)random_below(&seed, (uint64_t)bound);
}

static shape draw_shape(int count, bool plain) {
    shape drawn = {count, malloc(count * sizeof(int)), 1, MPI_INT};
    int kind = plain ? 0 : draw(4), first = draw(3);
    for (int i = 0; i < count; i++)
        drawn.index[i] = kind == 0   ? i
                         : kind == 1 ? 2 * i
                         : kind == 2 ? first + i
                                     : 2 * (count - 1 - i) + draw(2);
    if (kind == 0)
        drawn.repeat = count;
    else if (kind == 1)
        MPI_Type_vector(count, 1, 2, MPI_INT, &drawn.type);
    else
        MPI_Type_create_indexed_block(count, 1, drawn.index, MPI_INT, &drawn.type);
    MPI_Type_commit(&drawn.type);
    return drawn;
}

// A program may free a type as soon as the call has returned.
static void free_type(shape *old) {
    if (old->type != MPI_INT)
        MPI_Type_free(&old->type);
}

static buffer *draw_buffer(int count, bool plain) {
    CHECK(buffer_count < MOST_ACCESSES);
    buffer *drawn = &buffers[buffer_count++];
    size_t bytes = (2 * (size_t)count + 2) * sizeof(int);
    *drawn = (buffer){draw_shape(count, plain), malloc(bytes), malloc(bytes), MPI_REQUEST_NULL};
    for (int i = 0; i < 2 * count + 2; i++)
        drawn->memory[i] = drawn->expected[i] = draw(1000);
    return drawn;
}

static void check_buffers(void) {
    while (buffer_count) {
        buffer *old = &buffers[--buffer_count];
        MPI_Wait(&old->request, MPI_STATUS_IGNORE);
        for (int i = 0; i < 2 * old->layout.count + 2; i++)
            CHECK_EQ(old->memory[i], old->expected[i]);
        free(old->layout.index);
        free(old->memory);
        free(old->expected);
    }
}

static int combine(MPI_Op op, int held, int operand) {
    return op == MPI_SUM       ? held + operand
           : op == MPI_BXOR    ? held ^ operand
           : op == MPI_REPLACE ? operand
                               : held;
}

typedef enum { PUT, GET, ACCUMULATE, GET_ACCUMULATE, SWAP } verb;

#define BUFFER(of) (of)->memory, (of)->layout.repeat, (of)->layout.type
#define TARGET target, at, there.repeat, there.type

static void access_lane(MPI_Win win, int target, MPI_Aint at, int *copy, verb what, MPI_Op op,
                        bool requested) {
    int count = 1 + draw(draw(4) ? 8 : LANE / 2 - 2);
    bool plain = draw(2);
    shape there = draw_shape(count, plain);
    buffer *out = draw_buffer(count, plain), *in = draw_buffer(count, plain);
    MPI_Request *request = &in->request;
    if (what == PUT)
        requested ? MPI_Rput(BUFFER(out), TARGET, win, request) : MPI_Put(BUFFER(out), TARGET, win);
    else if (what == GET)
        requested ? MPI_Rget(BUFFER(in), TARGET, win, request) : MPI_Get(BUFFER(in), TARGET, win);
    else if (what == ACCUMULATE && requested)
        MPI_Raccumulate(BUFFER(out), TARGET, op, win, request);
    else if (what == ACCUMULATE)
        MPI_Accumulate(BUFFER(out), TARGET, op, win);
    else if (requested)
        MPI_Rget_accumulate(BUFFER(out), BUFFER(in), TARGET, op, win, request);
    else
        MPI_Get_accumulate(BUFFER(out), BUFFER(in), TARGET, op, win);
    for (int i = 0; i < count; i++) {
        int *held = &copy[there.index[i]];
        if (what == GET || what == GET_ACCUMULATE)
            in->expected[in->layout.index[i]] = *held;
        *held = combine(op, *held, out->memory[out->layout.index[i]]);
    }
    free_type(&there);
    free_type(&out->layout);
    free_type(&in->layout);
    free(there.index);
    if (requested && draw(2)) {
        MPI_Wait(request, MPI_STATUS_IGNORE);
        CHECK(!memcmp(in->memory, in->expected, (2 * (size_t)count + 2) * sizeof(int)));
    }
}

static void access_first_int(MPI_Win win, int target, MPI_Aint at, int *copy, MPI_Op op) {
    buffer *own = draw_buffer(1, false);
    int *operand = &own->memory[0], *compare = &own->memory[1], *result = &own->memory[2];
    free_type(&own->layout);
    own->expected[2] = *copy;
    if (draw(2)) {
        MPI_Fetch_and_op(operand, result, MPI_INT, target, at, op, win);
        *copy = combine(op, *copy, *operand);
        return;
    }
    *compare = own->expected[1] = *copy + draw(2);
    MPI_Compare_and_swap(operand, compare, result, MPI_INT, target, at, win);
    *copy = *compare == *copy ? *operand : *copy;
}

static void perhaps_change_module(MPI_Win win) {
    if (draw(4))
        return;
    ask_for_module(win, weft_rma_slot.modules[draw(weft_rma_slot.count)]->name);
    changes++;
}

static void change_transport(int target) {
    const char *names = getenv("TRANSPORTS");
    if (!names || target == rank)
        return;
    names += draw(2) ? strcspn(names, ",") + 1 : 0;
    char *name = strndup(names, strcspn(names, ","));
    weft_stack stack;
    CHECK(!weft_stack_choose(&(weft_situation){.locality = weft_peers[target].locality}, &stack));
    stack.transport = (const weft_transport *)weft_module_named(&weft_transport_slot, name);
    if (moving)
        CHECK(!weft_request_wait(moving));
    moving = weft_channel_switch(weft_channel_to(target), &stack);
    free(name);
}

static void use_lane(MPI_Win win, int target, MPI_Aint at, int *copy, bool passive) {
    const MPI_Op ops[] = {MPI_SUM, MPI_BXOR, MPI_REPLACE, MPI_NO_OP};
    int use = draw(3);
    perhaps_change_module(win);
    if (use <= GET)
        access_lane(win, target, at, copy, use, use ? MPI_NO_OP : MPI_REPLACE, passive && draw(2));
    for (int left = use <= GET ? 0 : 1 + draw(4); left; left--) {
        verb what = ACCUMULATE + draw(3);
        MPI_Op op = ops[draw(what == ACCUMULATE ? 3 : 4)];
        if (what == SWAP)
            access_first_int(win, target, at, copy, op);
        else
            access_lane(win, target, at, copy, what, op, passive && draw(2));
        perhaps_change_module(win);
    }
}

// `copies` has, for each target, this rank's share of the common lane and then its own lanes.
static void run_epoch(const window *in, mode how, int *copies) {
    bool passive = how >= LOCK_SHARED;
    // MPI_Win_lock_all locks in no set order, so it must not meet a rank that is collecting
    // exclusive locks.
    if (how == LOCK_ALL)
        MPI_Barrier(MPI_COMM_WORLD);
    open_epoch(in->win, how);
    for (int pass = 0; pass <= passive; pass++) {
        for (int target = 0; target < ranks; target++) {
            int *copy = copies + (size_t)target * (1 + LANES) * LANE;
            access_lane(in->win, target, place(in, target, 0), copy, ACCUMULATE, MPI_SUM, false);
            change_transport(target);
            for (int lane = 1; lane <= LANES; lane++)
                use_lane(in->win, target, place(in, target, (rank * LANES + lane) * LANE),
                         copy + (size_t)lane * LANE, passive);
            if (passive && !pass && how == LOCK_SHARED)
                MPI_Win_flush(target, in->win);
        }
        if (passive && !pass) {
            how == LOCK_SHARED ? MPI_Win_flush_local_all(in->win) : MPI_Win_flush_all(in->win);
            check_buffers();
        }
    }
    close_epoch(in->win, how);
    check_buffers();
}

static void check_memory(const window *in, const int *copies) {
    enum { EACH = (1 + LANES) * LANE };
    int *expected = malloc((size_t)ranks * EACH * sizeof(int));
    MPI_Alltoall(copies, EACH, MPI_INT, expected, EACH, MPI_INT, MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, in->win);
    for (int i = 0; i < LANE; i++) {
        int sum = 0;
        for (int origin = 0; origin < ranks; origin++)
            sum += expected[origin * EACH + i];
        CHECK_EQ(in->memory[i], sum);
    }
    for (int origin = 0; origin < ranks; origin++)
        CHECK(!memcmp(&in->memory[(size_t)(origin * LANES + 1) * LANE],
                      &expected[origin * EACH + LANE], sizeof(int) * LANES * LANE));
    MPI_Win_unlock(rank, in->win);
    MPI_Barrier(MPI_COMM_WORLD);
    free(expected);
}

int main(int count, char **arguments) {
    join_job(MPI_THREAD_SINGLE);
    seed = weft_mix((count > 1 ? strtoull(arguments[1], NULL, 0) : 1) * 1000 + (uint64_t)rank);
    for (flavour kind = 0; kind < FLAVOURS; kind++) {
        window in = open_window(kind, (1 + ranks * LANES) * LANE);
        int *copies = calloc((size_t)ranks * (1 + LANES) * LANE, sizeof(int));
        for (int epoch = 0; epoch < EPOCHS; epoch++) {
            run_epoch(&in, epoch % MODES, copies);
            if (epoch % MODES == LOCK_ALL)
                check_memory(&in, copies);
        }
        free(copies);
        close_window(&in);
    }
    CHECK(changes > 100 && !(moving && weft_request_wait(moving)));
    MPI_Finalize();
    return 0;
}
