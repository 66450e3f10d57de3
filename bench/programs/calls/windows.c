// One-sided cases: rma.FLAVOUR.SYNCHRONISATION.OPERATION
//
// Every rank works on the window of the rank to its right. Under active synchronisation the target
// writes or reads its window at every step. Under passive it does so before and after them all.
#include "harness.h"

static MPI_Win window;
static double *exposed; // this rank's part of the window
static MPI_Aint target; // the displacement of its neighbour's
static MPI_Group origins, targets;
static enum { FENCE, PSCW, LOCK, LOCK_SHARED, FLUSH, FLUSH_ALL, FLUSH_LOCAL } synchronisation;
static enum { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP } operation;
static bool by_request;

// What a window holds: a ramp.
struct content {
    double start, slope;
};
static struct content here, there;

static bool is_active(void) {
    return synchronisation == FENCE || synchronisation == PSCW;
}

static bool is_locked_throughout(void) {
    return synchronisation == FLUSH || synchronisation == FLUSH_ALL ||
           synchronisation == FLUSH_LOCAL;
}

static void open_epoch(void) {
    if (synchronisation == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    } else if (synchronisation == PSCW) {
        MPI_Win_post(origins, 0, window);
        MPI_Win_start(targets, 0, window);
    } else if (synchronisation == LOCK) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, window);
    } else if (synchronisation == LOCK_SHARED) {
        MPI_Win_lock(MPI_LOCK_SHARED, right, 0, window);
    }
}

static void close_epoch(void) {
    switch (synchronisation) {
    case FENCE:
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
        break;
    case PSCW:
        MPI_Win_complete(window);
        MPI_Win_wait(window);
        break;
    case LOCK:
    case LOCK_SHARED:
        MPI_Win_unlock(right, window);
        break;
    case FLUSH:
        MPI_Win_flush(right, window);
        break;
    case FLUSH_ALL:
        MPI_Win_flush_all(window);
        break;
    case FLUSH_LOCAL:
        MPI_Win_flush_local(right, window);
        break;
    }
}

#define MINE(buffer) buffer, length, MPI_DOUBLE
#define THEIRS right, target, length, MPI_DOUBLE

static void issue(void) {
    static double compared; // which must last until the epoch ends
    switch (operation) {
    case PUT:
        MPI_Put(MINE(out), THEIRS, window);
        break;
    case GET:
        MPI_Get(MINE(in), THEIRS, window);
        break;
    case ACCUMULATE:
        MPI_Accumulate(MINE(out), THEIRS, MPI_SUM, window);
        break;
    case GET_ACCUMULATE:
        MPI_Get_accumulate(MINE(out), MINE(in), THEIRS, MPI_SUM, window);
        break;
    case FETCH_AND_OP:
        MPI_Fetch_and_op(out, in, MPI_DOUBLE, right, target, MPI_SUM, window);
        break;
    case COMPARE_AND_SWAP:
        compared = there.start;
        MPI_Compare_and_swap(out, &compared, in, MPI_INT64_T, right, target, window);
        break;
    }
}

static void issue_and_wait(void) {
    MPI_Request request;
    if (operation == PUT)
        MPI_Rput(MINE(out), THEIRS, window, &request);
    else if (operation == GET)
        MPI_Rget(MINE(in), THEIRS, window, &request);
    else if (operation == ACCUMULATE)
        MPI_Raccumulate(MINE(out), THEIRS, MPI_SUM, window, &request);
    else
        MPI_Rget_accumulate(MINE(out), MINE(in), THEIRS, MPI_SUM, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// Follows what this step's operation from `origin` does to a window.
static void apply(struct content *content, int origin) {
    if (operation == PUT || operation == COMPARE_AND_SWAP) {
        *content = (struct content){start_of(origin), 1};
    } else if (operation != GET) {
        content->start += start_of(origin);
        content->slope++;
    }
}

static void write_window(void) {
    here = (struct content){start_of(rank), 1};
    there = (struct content){start_of(right), 1};
    write_ramp(exposed, length, here.start);
}

static void step(void) {
    if (operation != GET)
        write_ramp(out, length, start_of(rank));
    else if (is_active())
        write_window();
    else
        in[0] = in[length - 1] = -1;
    open_epoch();
    if (by_request)
        issue_and_wait();
    else
        issue();
    close_epoch();
    if (operation != PUT && operation != ACCUMULATE)
        read_slope(in, length, there.start, there.slope);
    apply(&there, rank);
    apply(&here, left);
    if (operation != GET && is_active())
        read_slope(exposed, length, here.start, here.slope);
}

static void make_window(void) {
    // The window's base and size are multiples of what malloc aligns to, as MPICH 4.0 needs.
    enum { ALIGNED = 16 };
    MPI_Aint bytes = (length * (MPI_Aint)sizeof(double) + ALIGNED - 1) / ALIGNED * ALIGNED;
    exposed = in + length;
    exposed += (size_t)exposed % ALIGNED / sizeof(double);
    target = 0;
    if (has_word("allocate")) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    } else if (has_word("shared")) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    } else if (has_word("dynamic")) {
        MPI_Aint address;
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_attach(window, exposed, bytes);
        MPI_Get_address(exposed, &address);
        MPI_Sendrecv(&address, 1, MPI_AINT, left, 0, &target, 1, MPI_AINT, right, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    } else {
        MPI_Win_create(exposed, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    }
}

// Does something to this rank's own window, between epochs.
static void with_own_window(void (*action)(void)) {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    action();
    MPI_Win_unlock(rank, window);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void read_window(void) {
    read_slope(exposed, length, here.start, here.slope);
}

static void time_operation_on_window(void) {
    synchronisation =
        WHICH("fence", "pscw", "lock", "lock-shared", "flush", "flush-all", "flush-local");
    operation =
        WHICH("put", "get", "accumulate", "get-accumulate", "fetch-and-op", "compare-and-swap");
    by_request = has_word("request");
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &left, &origins);
    MPI_Group_incl(world, 1, &right, &targets);
    with_own_window(write_window);
    if (is_locked_throughout())
        MPI_Win_lock_all(0, window);
    measure(step);
    if (is_locked_throughout())
        MPI_Win_unlock_all(window);
    with_own_window(read_window);
    MPI_Group_free(&world);
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

static const double *neighbours_part;

static void synchronise_memory(void) {
    MPI_Win_sync(window);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(window);
}

static void load_and_store(void) {
    write_window();
    synchronise_memory();
    read_ramp(neighbours_part, length, there.start);
    synchronise_memory();
}

static void time_load_and_store(void) {
    MPI_Aint bytes;
    int unit;
    MPI_Win_shared_query(window, right, &bytes, &unit, &neighbours_part);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    measure(load_and_store);
    MPI_Win_unlock_all(window);
}

void time_window(void) {
    make_buffers(2 * (size_t)length + 2);
    make_window();
    if (has_word("load-store"))
        time_load_and_store();
    else
        time_operation_on_window();
    if (has_word("dynamic"))
        MPI_Win_detach(window, exposed);
    MPI_Win_free(&window);
}
