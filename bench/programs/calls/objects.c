// Making an object, using it once and freeing it: object.KIND
#include <string.h>

#include "harness.h"

#define WORLD MPI_COMM_WORLD

static MPI_Group everyone;

// Communicators

static void use_and_free(MPI_Comm comm) {
    int size, one = 1, total;
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, comm);
    require(total == size);
    MPI_Comm_free(&comm);
}

static void comm_dup(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    use_and_free(comm);
}

static void comm_dup_unused(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_free(&comm);
}

static void comm_idup(void) {
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_idup(WORLD, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    use_and_free(comm);
}

// Into halves, unless that would leave each rank alone.
static void comm_split(void) {
    MPI_Comm comm;
    MPI_Comm_split(WORLD, ranks > 2 ? rank % 2 : 0, -rank, &comm);
    use_and_free(comm);
}

static void comm_split_type(void) {
    MPI_Comm comm;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    use_and_free(comm);
}

static void comm_create(void) {
    MPI_Comm comm;
    MPI_Comm_create(WORLD, everyone, &comm);
    use_and_free(comm);
}

static void comm_create_group(void) {
    MPI_Comm comm;
    MPI_Comm_create_group(WORLD, everyone, 0, &comm);
    use_and_free(comm);
}

static void intercomm(void) {
    MPI_Comm half, between, merged;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 0, &between);
    MPI_Intercomm_merge(between, rank % 2, &merged);
    use_and_free(merged);
    MPI_Comm_free(&between);
    MPI_Comm_free(&half);
}

static void cartesian(void) {
    int sizes[2] = {0, 0}, coordinates[2], found, before, after;
    MPI_Comm grid, line;
    MPI_Dims_create(ranks, 2, sizes);
    MPI_Cart_create(WORLD, 2, sizes, (int[]){1, 1}, 0, &grid);
    MPI_Cart_coords(grid, rank, 2, coordinates);
    MPI_Cart_rank(grid, coordinates, &found);
    MPI_Cart_shift(grid, 0, 1, &before, &after);
    require(found == rank && after == (rank + sizes[1]) % ranks);
    MPI_Cart_sub(grid, (int[]){1, 0}, &line);
    use_and_free(line);
    MPI_Comm_free(&grid);
}

static void graph(void) {
    MPI_Comm comm;
    int one = 1, from = -1;
    MPI_Dist_graph_create(WORLD, 1, &rank, &one, &right, &one, MPI_INFO_NULL, 0, &comm);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, &from, 1, MPI_INT, comm);
    require(from == left);
    MPI_Comm_free(&comm);
}

// Windows

static MPI_Aint window_bytes(void) {
    return length / 2 * 2 * (MPI_Aint)sizeof(double); // a multiple of 16, as MPICH 4.0 needs
}

static void put_and_free(MPI_Win window, const double *exposed, MPI_Aint target) {
    out[0] = start_of(rank);
    MPI_Win_fence(0, window);
    MPI_Put(out, 1, MPI_DOUBLE, right, target, 1, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    read_ramp(exposed, 1, start_of(left));
    MPI_Win_free(&window);
}

static void win_create(void) {
    MPI_Win window;
    MPI_Win_create(in, window_bytes(), 1, MPI_INFO_NULL, WORLD, &window);
    put_and_free(window, in, 0);
}

static void win_allocate(void) {
    MPI_Win window;
    double *exposed;
    MPI_Win_allocate(window_bytes(), 1, MPI_INFO_NULL, WORLD, &exposed, &window);
    put_and_free(window, exposed, 0);
}

static void win_shared(void) {
    MPI_Win window;
    double *exposed;
    MPI_Win_allocate_shared(window_bytes(), 1, MPI_INFO_NULL, WORLD, &exposed, &window);
    put_and_free(window, exposed, 0);
}

static void win_dynamic(void) {
    MPI_Win window;
    MPI_Aint address, target;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, in, window_bytes());
    MPI_Get_address(in, &address);
    MPI_Sendrecv(&address, 1, MPI_AINT, left, 0, &target, 1, MPI_AINT, right, 0, WORLD,
                 MPI_STATUS_IGNORE);
    put_and_free(window, in, target);
}

// Requests and memory

static void persistent_allreduce(void) {
    MPI_Request request;
    write_ramp(out, length, start_of(rank));
    MPI_Allreduce_init(out, in, length, MPI_DOUBLE, MPI_MAX, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    read_ramp(in, length, start_of(ranks - 1));
}

static void persistent_exchange(void) {
    MPI_Request requests[2];
    write_ramp(out, length, start_of(rank));
    MPI_Recv_init(in, length, MPI_DOUBLE, left, 0, WORLD, &requests[0]);
    MPI_Send_init(out, length, MPI_DOUBLE, right, 0, WORLD, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    read_ramp(in, length, start_of(left));
}

static void memory(void) {
    double *block;
    MPI_Alloc_mem(window_bytes(), MPI_INFO_NULL, &block);
    write_ramp(block, length / 2 * 2, start_of(rank));
    MPI_Free_mem(block);
}

// Local objects

static void group(void) {
    MPI_Group evens, odds, all;
    int first = 0, found, likeness;
    MPI_Group_range_incl(everyone, 1, (int[][3]){{0, ranks - 1, 2}}, &evens);
    MPI_Group_difference(everyone, evens, &odds);
    MPI_Group_union(odds, evens, &all);
    MPI_Group_translate_ranks(all, 1, &first, everyone, &found);
    MPI_Group_compare(all, everyone, &likeness);
    require(found == 1 && likeness == MPI_SIMILAR);
    MPI_Group_free(&evens);
    MPI_Group_free(&odds);
    MPI_Group_free(&all);
}

static void info(void) {
    MPI_Info made;
    char value[8];
    int room = sizeof value, found;
    MPI_Info_create(&made);
    MPI_Info_set(made, "no_locks", "true");
    MPI_Info_get_string(made, "no_locks", &room, value, &found);
    require(found && !strcmp(value, "true"));
    MPI_Info_free(&made);
}

static int key;

// Libraries such as PETSc look their state up in this way at every call.
static void attribute(void) {
    void *value;
    int found;
    MPI_Comm_get_attr(WORLD, key, &value, &found);
    require(found && value == &key);
}

static void inquiries(void) {
    int own_rank, size, bytes;
    MPI_Aint lower, extent;
    MPI_Comm_rank(WORLD, &own_rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Type_size(MPI_DOUBLE, &bytes);
    MPI_Type_get_extent(MPI_DOUBLE, &lower, &extent);
    require(own_rank == rank && size == ranks && bytes == extent);
}

static void wtime(void) {
    double first = MPI_Wtime();
    require(MPI_Wtime() >= first);
}

void time_object(void) {
    static const struct named_step steps[] = {
        {"comm-dup", comm_dup},
        {"comm-dup-unused", comm_dup_unused},
        {"comm-idup", comm_idup},
        {"comm-split", comm_split},
        {"comm-split-type", comm_split_type},
        {"comm-create", comm_create},
        {"comm-create-group", comm_create_group},
        {"intercomm", intercomm},
        {"cartesian", cartesian},
        {"graph", graph},
        {"win-create", win_create},
        {"win-allocate", win_allocate},
        {"win-shared", win_shared},
        {"win-dynamic", win_dynamic},
        {"persistent-allreduce", persistent_allreduce},
        {"persistent-exchange", persistent_exchange},
        {"memory", memory},
        {"group", group},
        {"info", info},
        {"attribute", attribute},
        {"inquiries", inquiries},
        {"wtime", wtime},
    };
    make_buffers((size_t)length);
    MPI_Comm_group(WORLD, &everyone);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, &key);
    measure(find_step(steps, COUNT_OF(steps)));
    MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_free_keyval(&key);
    MPI_Group_free(&everyone);
}
