// cases [--floor] KIND[:BYTES]...
//
// Times each case in turn. Sends and receives use separate buffers that do not change, as the OSU
// and Intel benchmarks do by default.
#include "measure.h"

enum { MOST_BYTES = 32 << 20, IN_FLIGHT = 64, DEPTH = 4096, STRIDED = 16384, STRIDE = 8 };

static char *out, *in;
static MPI_Datatype strided_type;
static MPI_Win window;
static MPI_Request requests[DEPTH];

static void ping_pong(int count, MPI_Datatype type) {
    if (rank == 0)
        MPI_Send(out, count, type, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(in, count, type, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(out, count, type, 0, 0, MPI_COMM_WORLD);
}

static void latency(int bytes) {
    ping_pong(bytes, MPI_BYTE);
}

// Each side sends back what it has just received, so the payload is never in the right cache.
static void relay(int bytes) {
    if (rank == 0)
        MPI_Send(in, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(in, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(in, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static void strided(int bytes) {
    (void)bytes;
    ping_pong(1, strided_type);
}

static void signal_from(int sender) {
    if (rank == sender)
        MPI_Send(NULL, 0, MPI_BYTE, !rank, DEPTH, MPI_COMM_WORLD);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, !rank, DEPTH, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void stream(int bytes) {
    for (int i = 0; i < IN_FLIGHT; i++) {
        if (rank == 0)
            MPI_Isend(out, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(in + i * bytes, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(IN_FLIGHT, requests, MPI_STATUSES_IGNORE);
    signal_from(1);
}

static void reverse(int bytes) {
    for (int tag = 0; rank == 1 && tag < DEPTH; tag++)
        MPI_Irecv(in + tag * bytes, bytes, MPI_BYTE, 0, tag, MPI_COMM_WORLD, &requests[tag]);
    signal_from(1);
    for (int tag = DEPTH - 1; rank == 0 && tag >= 0; tag--)
        MPI_Send(out, bytes, MPI_BYTE, 1, tag, MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Waitall(DEPTH, requests, MPI_STATUSES_IGNORE);
}

// With the ranks on either side, in a ring.
static void halo(int bytes) {
    int sides[] = {(rank + ranks - 1) % ranks, (rank + 1) % ranks};
    for (int i = 0; i < 2; i++)
        MPI_Irecv(in + i * bytes, bytes, MPI_BYTE, sides[i], i, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; i < 2; i++)
        MPI_Isend(out + i * bytes, bytes, MPI_BYTE, sides[!i], i, MPI_COMM_WORLD, &requests[2 + i]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static void barrier(int bytes) {
    (void)bytes;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void allreduce(int bytes) {
    MPI_Allreduce(out, in, bytes / (int)sizeof(double), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void bcast(int bytes) {
    MPI_Bcast(rank == 0 ? out : in, bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
}

static void alltoall(int bytes) {
    MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static void reduce(int bytes) {
    MPI_Reduce(out, in, bytes / (int)sizeof(double), MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
}

static void allgather(int bytes) {
    MPI_Allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static void put(int bytes) {
    if (rank == 0) {
        MPI_Put(out, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, window);
        MPI_Win_flush(1, window);
    }
}

static void get(int bytes) {
    if (rank == 0) {
        MPI_Get(in, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, window);
        MPI_Win_flush(1, window);
    }
}

// No MPI: the limit for a large message.
static void copy(int bytes) {
    if (rank == 0)
        memcpy(in, out, bytes);
}

static const struct kind {
    const char *name;
    void (*step)(int bytes);
    int operations;
} kinds[] = {
    {"latency", latency, 2},
    {"relay", relay, 2},
    {"strided", strided, 2},
    {"stream", stream, IN_FLIGHT},
    {"reverse", reverse, DEPTH},
    {"halo", halo, 1},
    {"barrier", barrier, 1},
    {"allreduce", allreduce, 1},
    {"bcast", bcast, 1},
    {"alltoall", alltoall, 1},
    {"reduce", reduce, 1},
    {"allgather", allgather, 1},
    {"put", put, 1},
    {"get", get, 1},
    {"memcpy", copy, 1},
};

static void run_case(const char *name, const struct kind *kind, int bytes) {
    int one_sided = kind->step == put || kind->step == get;
    if (one_sided) {
        void *base;
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
        MPI_Win_lock_all(0, window);
    }
    measure(name, kind->step, bytes, kind->operations);
    if (one_sided) {
        MPI_Win_unlock_all(window);
        MPI_Win_free(&window);
    }
}

static void run_named(const char *name) {
    size_t length = strcspn(name, ":");
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (strlen(kinds[i].name) == length && !strncmp(name, kinds[i].name, length)) {
            run_case(name, &kinds[i], name[length] ? atoi(name + length + 1) : 0);
            return;
        }
    }
    fprintf(stderr, "no such case: %s\n", name);
    MPI_Abort(MPI_COMM_WORLD, 2);
}

// Written, so that every page is the process's own.
static char *make_buffer(void) {
    double *values = malloc(MOST_BYTES);
    for (size_t i = 0; i < MOST_BYTES / sizeof *values; i++)
        values[i] = (double)(i % 1000);
    return (char *)values;
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    out = make_buffer();
    in = make_buffer();
    MPI_Type_vector(STRIDED, 1, STRIDE, MPI_DOUBLE, &strided_type);
    MPI_Type_commit(&strided_type);
    for (int i = 1; i < count; i++) {
        if (!strcmp(words[i], "--floor"))
            start_floor("/dev/shm");
        else
            run_named(words[i]);
    }
    stop_floor();
    MPI_Type_free(&strided_type);
    MPI_Finalize();
    return 0;
}
