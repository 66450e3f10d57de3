// ranks: 2
// env: WEFT_RMA=messages
// Every misuse of a window gives the standard's error class, and changes nothing.
#include <stdlib.h>

#include "window.h"

enum { INTS = 8192 };

static int ints[INTS + 1];

static void bad_creation(void) {
    MPI_Comm world = MPI_COMM_WORLD, inter;
    MPI_Info none = MPI_INFO_NULL;
    MPI_Win win = MPI_WIN_NULL;
    void *base;
    CHECK_CLASS(MPI_Win_create(ints, -1, 1, none, world, &win), MPI_ERR_SIZE);
    CHECK_CLASS(MPI_Win_create(ints, 4, 0, none, world, &win), MPI_ERR_DISP);
    CHECK_CLASS(MPI_Win_create(NULL, 4, 1, none, world, &win), MPI_ERR_BASE);
    CHECK_CLASS(MPI_Win_create(ints, 4, 1, none, MPI_COMM_NULL, &win), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Win_allocate(-1, 1, none, world, &base, &win), MPI_ERR_SIZE);
    // One rank's failure is everybody's.
    MPI_Aint huge = rank ? (MPI_Aint)1 << 60 : 8;
    CHECK_CLASS(MPI_Win_allocate(huge, 1, none, world, &base, &win), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Win_allocate_shared(huge, 1, none, world, &base, &win),
                on_one_host() ? MPI_ERR_NO_MEM : MPI_ERR_RMA_SHARED);
    MPI_Intercomm_create(MPI_COMM_SELF, 0, world, 1 - rank, 0, &inter);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Win_create_dynamic(none, inter, &win), MPI_ERR_COMM);
    MPI_Comm_free(&inter);
    CHECK_CLASS(MPI_Win_fence(0, MPI_WIN_NULL), MPI_ERR_WIN);

    CHECK_CLASS(MPI_Alloc_mem((MPI_Aint)1 << 60, none, &base), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Free_mem(ints), MPI_ERR_BASE);
    CHECK(!MPI_Alloc_mem(100, none, &base));
    CHECK_CLASS(MPI_Free_mem((char *)base + 8), MPI_ERR_BASE);
    CHECK(!MPI_Free_mem(base));
    CHECK_CLASS(MPI_Free_mem(base), MPI_ERR_BASE);
}

static int put_one(MPI_Win win, int target) {
    return MPI_Put(ints, 1, MPI_INT, target, 0, 1, MPI_INT, win);
}

static void bad_synchronisation(MPI_Win win) {
    MPI_Group self;
    MPI_Request request;
    int flag;
    MPI_Comm_group(MPI_COMM_SELF, &self);
    CHECK_CLASS(put_one(win, 0), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush_local_all(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_test(win, &flag), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock(0, 0, 0, win), MPI_ERR_LOCKTYPE);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, ranks, 0, win), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOPUT, win), MPI_ERR_ASSERT);
    CHECK_CLASS(MPI_Win_fence(MPI_MODE_NOCHECK, win), MPI_ERR_ASSERT);
    CHECK_CLASS(MPI_Win_post(MPI_GROUP_NULL, 0, win), MPI_ERR_GROUP);

    for (mode how = 0; how < MODES; how++) {
        open_epoch(win, how);
        CHECK(!put_one(win, rank));
        CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win), MPI_ERR_RMA_SYNC);
        CHECK_CLASS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
        CHECK_CLASS(MPI_Win_start(self, 0, win), MPI_ERR_RMA_SYNC);
        if (STRICT)
            CHECK_CLASS(MPI_Win_fence(MPI_MODE_NOPRECEDE, win), MPI_ERR_RMA_SYNC);
        CHECK_CLASS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
        if (how < LOCK_SHARED) {
            CHECK_CLASS(MPI_Win_flush(rank, win), MPI_ERR_RMA_SYNC);
            if (STRICT)
                CHECK_CLASS(MPI_Rget(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, win, &request),
                            MPI_ERR_RMA_SYNC);
        }
        CHECK(!close_epoch(win, how));
        CHECK_CLASS(put_one(win, rank), MPI_ERR_RMA_SYNC);
        MPI_Barrier(MPI_COMM_WORLD);
    }

    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    CHECK_CLASS(put_one(win, 1 - rank), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush(1 - rank, win), MPI_ERR_RMA_SYNC);
    MPI_Win_unlock(rank, win);
    MPI_Win_post(self, 0, win);
    CHECK_CLASS(MPI_Win_post(self, 0, win), MPI_ERR_RMA_SYNC);
    MPI_Win_start(self, 0, win);
    CHECK_CLASS(put_one(win, 1 - rank), MPI_ERR_RMA_SYNC);
    CHECK(!close_epoch(win, POST_START));
    MPI_Group_free(&self);
}

static void never_called(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)count, (void)type;
    abort();
}

static void bad_arguments(MPI_Win win) {
    MPI_Datatype pair;
    MPI_Op own;
    int *out = ints + 4;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Op_create(never_called, 1, &own);
    MPI_Win_lock_all(0, win);
    CHECK(!put_one(win, rank) && !put_one(win, MPI_PROC_NULL));
    CHECK_CLASS(put_one(win, ranks), MPI_ERR_RANK);
    CHECK_CLASS(put_one(win, MPI_ANY_SOURCE), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Put(NULL, 1, MPI_INT, rank, 0, 1, MPI_INT, win), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Put(ints, -1, MPI_INT, rank, 0, 1, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Put(ints, 1, MPI_INT, rank, -1, 1, MPI_INT, win), MPI_ERR_DISP);
    CHECK_CLASS(MPI_Put(ints, 2, MPI_INT, rank, 0, 1, pair, win), MPI_ERR_TYPE);
    if (STRICT)
        CHECK_CLASS(MPI_Put(ints, 2, MPI_INT, rank, 0, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    if (STRICT)
        CHECK_CLASS(MPI_Get(ints, 1, MPI_INT, rank, 0, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Get_c(ints, 1, MPI_INT, rank, 0, INT64_MAX, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Accumulate(ints, 1, MPI_INT, rank, 0, 1, MPI_INT, own, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(ints, 1, MPI_INT, rank, 0, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(ints, 1, MPI_FLOAT, rank, 0, 1, MPI_INT, MPI_SUM, win),
                MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Fetch_and_op(ints, out, MPI_FLOAT, rank, 0, MPI_BAND, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Fetch_and_op(ints, out, MPI_INT, rank, 0, own, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Compare_and_swap(ints, ints, out, MPI_FLOAT, rank, 0, win), MPI_ERR_TYPE);
    MPI_Type_commit(&pair);
    CHECK_CLASS(MPI_Fetch_and_op(ints, out, pair, rank, 0, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Win_attach(win, ints, 4), MPI_ERR_RMA_FLAVOR);
    CHECK(!MPI_Win_unlock_all(win));
    MPI_Op_free(&own);
    MPI_Type_free(&pair);
}

// It shows in the access if the origin knows the bounds, and otherwise when the epoch ends.
static void out_of_range(const window *in) {
    int other = 1 - rank;
    for (int i = 0; i <= INTS; i++)
        ints[i] = 7;
    for (int trial = 0; trial < 6 * MODES; trial++) {
        mode how = trial % MODES;
        int count = trial / MODES % 2 ? INTS + 1 : 2, verb = trial / MODES / 2;
        MPI_Aint at = place(in, other, INTS + 1 - count);
        open_epoch(in->win, how);
        int error = verb == 0   ? MPI_Put(ints, count, MPI_INT, other, at, count, MPI_INT, in->win)
                    : verb == 1 ? MPI_Get(ints, count, MPI_INT, other, at, count, MPI_INT, in->win)
                                : MPI_Accumulate(ints, count, MPI_INT, other, at, count, MPI_INT,
                                                 MPI_SUM, in->win);
        int late = close_epoch(in->win, how);
        CHECK(!error || !late);
        CHECK_CLASS(error ? error : late, MPI_ERR_RMA_RANGE);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Request request;
    MPI_Win_lock_all(0, in->win);
    // By the second of these, a put asks for its own answer.
    for (int trial = 0; trial < 4; trial++) {
        MPI_Aint at = place(in, other, trial % 2 ? INTS : 0);
        int error = MPI_Put(&(int){0}, 1, MPI_INT, other, at, 1, MPI_INT, in->win);
        int late = MPI_Win_flush(other, in->win);
        CHECK_CLASS(error ? error : late, trial % 2 ? MPI_ERR_RMA_RANGE : MPI_SUCCESS);
    }
    int error = MPI_Rget(ints, 1, MPI_INT, other, INT64_MAX - 2, 1, MPI_INT, in->win, &request);
    CHECK_CLASS(error ? error : MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_RMA_RANGE);
    CHECK(!MPI_Win_unlock_all(in->win));
    for (int i = 0; i < INTS; i++)
        CHECK(!in->memory[i] && ints[i] == 7);
}

static void bad_attachments(const window *in) {
    MPI_Aint size;
    int unit;
    void *base;
    if (STRICT)
        CHECK_CLASS(MPI_Win_attach(in->win, in->memory + 1, 4), MPI_ERR_RMA_ATTACH);
    CHECK_CLASS(MPI_Win_attach(in->win, ints, -4), MPI_ERR_SIZE);
    if (STRICT)
        CHECK_CLASS(MPI_Win_detach(in->win, ints), MPI_ERR_BASE);
    CHECK_CLASS(MPI_Win_shared_query(in->win, 0, &size, &unit, &base), MPI_ERR_RMA_FLAVOR);
}

int main(void) {
    join_job(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    bad_creation();
    for (flavour kind = 0; kind < FLAVOURS; kind++) {
        window in = open_window(kind, INTS);
        MPI_Win stale = in.win;
        MPI_Win_set_errhandler(in.win, MPI_ERRORS_RETURN);
        out_of_range(&in);
        if (kind == DYNAMIC) {
            bad_attachments(&in);
        } else {
            bad_synchronisation(in.win);
            bad_arguments(in.win);
        }
        close_window(&in);
        CHECK_CLASS(MPI_Win_sync(stale), MPI_ERR_WIN);
    }
    MPI_Finalize();
    return 0;
}
