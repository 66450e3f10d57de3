// Every way of making a communicator, checked by who answers on it.
// ranks: 1 2 5
#include "outcome.h"

#include <pthread.h>

enum { MOST = 16 };

typedef struct {
    int size, ranks[MOST];
} list;

static int me, size;

// The world ranks from `first` on, `step` apart.
static list stepped(int first, int step) {
    list members = {0};
    for (int rank = first; rank >= 0 && rank < size; rank += step)
        members.ranks[members.size++] = rank;
    return members;
}

static list on_this_host(void) {
    char names[MOST][MPI_MAX_PROCESSOR_NAME] = {0};
    list members = {0};
    CHECK_OK(MPI_Get_processor_name(names[me], &(int){0}));
    CHECK_OK(
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, names, sizeof *names, MPI_CHAR, MPI_COMM_WORLD));
    for (int rank = 0; rank < size; rank++)
        if (!strcmp(names[rank], names[me]))
            members.ranks[members.size++] = rank;
    return members;
}

static list joined(list first, list second) {
    for (int index = 0; index < second.size; index++)
        first.ranks[first.size++] = second.ranks[index];
    return first;
}

static MPI_Group group_of(list members) {
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    CHECK_OK(MPI_Group_incl(world, members.size, members.ranks, &group));
    MPI_Group_free(&world);
    return group;
}

// Checks whom the communicator reaches, and frees it.
static void expect(MPI_Comm comm, list members) {
    int inter, count = size_of(comm), ranks[MOST];
    CHECK_OK(MPI_Comm_test_inter(comm, &inter));
    if (inter)
        CHECK_OK(MPI_Comm_remote_size(comm, &count));
    CHECK_EQ(count, members.size);
    CHECK_OK(MPI_Allgather(&me, 1, MPI_INT, ranks, 1, MPI_INT, comm));
    CHECK(!memcmp(ranks, members.ranks, count * sizeof(int)));
    CHECK_OK(MPI_Comm_free(&comm));
    CHECK(comm == MPI_COMM_NULL);
}

static int compare(MPI_Comm first, MPI_Comm second) {
    int result;
    CHECK_OK(MPI_Comm_compare(first, second, &result));
    return result;
}

static void test_duplicates(MPI_Comm parent, list members) {
    MPI_Comm copies[3];
    MPI_Request requests[3];
    CHECK_OK(MPI_Comm_idup(parent, &copies[0], &requests[0]));
    CHECK_OK(MPI_Comm_idup_with_info(parent, MPI_INFO_NULL, &copies[1], &requests[1]));
    CHECK_OK(MPI_Comm_dup(parent, &copies[2]));
    CHECK_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    int sent[3] = {0, 1, 2}, received, first = !rank_in(parent);
    for (int index = 0; first && index < 3; index++)
        MPI_Isend(&sent[index], 1, MPI_INT, 0, 0, copies[index], &requests[index]);
    for (int index = 2; first && index >= 0; index--) {
        MPI_Recv(&received, 1, MPI_INT, 0, 0, copies[index], MPI_STATUS_IGNORE);
        CHECK_EQ(received, index);
    }
    CHECK_OK(MPI_Waitall(first ? 3 : 0, requests, MPI_STATUSES_IGNORE));
    CHECK_EQ(compare(parent, parent), MPI_IDENT);
    for (int index = 0; index < 3; index++) {
        CHECK_EQ(compare(parent, copies[index]), MPI_CONGRUENT);
        expect(copies[index], members);
    }
}

static void test_subsets(void) {
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, 7, -me, &comm));
    CHECK_EQ(compare(comm, MPI_COMM_WORLD), size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    expect(comm, stepped(size - 1, -1));
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, me % 3 == 2 ? MPI_UNDEFINED : me % 3, 0, &comm));
    CHECK_EQ(comm == MPI_COMM_NULL, me % 3 == 2);
    if (comm != MPI_COMM_NULL)
        expect(comm, stepped(me % 3, 3));
    CHECK_OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm));
    expect(comm, on_this_host());
    CHECK_OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, MPI_INFO_NULL, &comm));
    CHECK(comm == MPI_COMM_NULL);

    list half = stepped(size - 1 - (size - 1 - me) % 2, -2);
    MPI_Group group = group_of(half);
    CHECK_OK(MPI_Comm_create(MPI_COMM_WORLD, group, &comm));
    expect(comm, half);
    CHECK_OK(MPI_Comm_create_group(MPI_COMM_WORLD, group, 3, &comm));
    expect(comm, half);
    CHECK_OK(MPI_Comm_create_from_group(group, "half", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    expect(comm, half);
    MPI_Group_free(&group);
}

static void test_intercommunicators(void) {
    list ours = stepped(me % 2, 2), theirs = stepped(1 - me % 2, 2);
    MPI_Comm local, inter, comm;
    MPI_Comm_split(MPI_COMM_WORLD, me % 2, 0, &local);
    CHECK_OK(MPI_Intercomm_create(local, ours.size - 1, MPI_COMM_WORLD,
                                  theirs.ranks[theirs.size - 1], 9, &inter));
    test_duplicates(inter, theirs);
    CHECK_OK(MPI_Intercomm_merge(inter, me % 2 == 0, &comm));
    expect(comm, joined(stepped(1, 2), stepped(0, 2)));

    // When both sides ask for the same place, they must still agree on an order.
    int first = me % 2;
    CHECK_OK(MPI_Intercomm_merge(inter, 0, &comm));
    MPI_Bcast(&first, 1, MPI_INT, 0, comm);
    expect(comm, joined(stepped(first, 2), stepped(1 - first, 2)));

    CHECK_OK(MPI_Comm_split(inter, me / 2, 0, &comm));
    CHECK_EQ(comm == MPI_COMM_NULL, (me ^ 1) >= size);
    if (comm != MPI_COMM_NULL)
        expect(comm, stepped(me ^ 1, size));

    MPI_Group here = group_of(ours), there = group_of(theirs);
    CHECK_OK(MPI_Comm_create(inter, here, &comm));
    expect(comm, theirs);
    CHECK_OK(MPI_Intercomm_create_from_groups(here, 0, there, 0, "pair", MPI_INFO_NULL,
                                              MPI_ERRORS_RETURN, &comm));
    expect(comm, theirs);
    CHECK_FAILS(MPI_Comm_create(local, there, &comm), GROUP);
    CHECK_FAILS(MPI_Comm_create_group(inter, here, 0, &comm), COMM);
    MPI_Group_free(&here);
    MPI_Group_free(&there);
    expect(inter, theirs);
    expect(local, ours);
}

static void test_names_and_hints(void) {
    MPI_Comm comm, copy;
    MPI_Info info;
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Info_set(info, "unheard_of", "1");
    CHECK_OK(MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm));
    MPI_Info_free(&info);
    CHECK_OK(MPI_Comm_set_name(comm, "solver  "));
    CHECK_OK(MPI_Comm_dup(comm, &copy));
    CHECK(!MPI_Comm_get_info(comm, &info) && info_says(info, "mpi_assert_no_any_tag", "true"));
    CHECK(!MPI_Comm_get_info(comm, &info) && info_says(info, "unheard_of", NULL));
    CHECK(!MPI_Comm_get_info(copy, &info) && info_says(info, "mpi_assert_no_any_tag", "false"));
    CHECK(!MPI_Comm_get_name(comm, name, &length) && length == 6 && !strcmp(name, "solver"));
    CHECK(!MPI_Comm_get_name(copy, name, &length) && length == 0 && !*name);
    CHECK(!MPI_Comm_get_name(MPI_COMM_WORLD, name, &length) && !strcmp(name, "MPI_COMM_WORLD"));
    CHECK(!MPI_Comm_get_name(MPI_COMM_NULL, name, &length) && !strcmp(name, "MPI_COMM_NULL"));
    MPI_Comm stale = comm;
    MPI_Comm_free(&comm);
    MPI_Comm_free(&copy);
    CHECK_FAILS(MPI_Comm_rank(stale, &length), COMM);
    CHECK_FAILS(MPI_Comm_free(&stale), COMM);
}

static void test_bad_arguments(void) {
    MPI_Comm comm = MPI_COMM_WORLD;
    int value;
    CHECK_FAILS(MPI_Comm_free(&comm), COMM);
    CHECK_FAILS(MPI_Comm_free(NULL), ARG);
    CHECK_FAILS(MPI_Comm_size(MPI_COMM_WORLD, NULL), ARG);
    if (STRICT)
        CHECK_FAILS(MPI_Comm_remote_size(MPI_COMM_WORLD, &value), COMM);
    if (STRICT)
        CHECK_FAILS(MPI_Comm_split(MPI_COMM_WORLD, -5, 0, &comm), ARG);
    CHECK_FAILS(MPI_Comm_split_type(MPI_COMM_WORLD, 12345, 0, MPI_INFO_NULL, &comm), ARG);
    CHECK_FAILS(MPI_Intercomm_create(MPI_COMM_WORLD, size, MPI_COMM_WORLD, 0, 0, &comm), RANK);
    CHECK_FAILS(MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, me, 0, &comm), COMM);
}

// More at once than a 16-bit context could name.
static void test_many(void) {
    enum { MANY = 70000 };
    static MPI_Comm comms[MANY];
    for (int index = 0; index < MANY; index++)
        CHECK_OK(MPI_Comm_dup(MPI_COMM_SELF, &comms[index]));
    for (int index = 0; index < MANY; index++)
        CHECK_OK(MPI_Comm_free(&comms[index]));
}

static void *duplicate_often(void *parent) {
    for (int round = 0; round < 10; round++)
        test_duplicates(*(MPI_Comm *)parent, stepped(0, 1));
    return NULL;
}

static void test_threads(void) {
    MPI_Comm parents[3];
    pthread_t threads[3];
    for (int index = 0; index < 3; index++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &parents[index]);
        CHECK(!pthread_create(&threads[index], NULL, duplicate_often, &parents[index]));
    }
    for (int index = 0; index < 3; index++) {
        pthread_join(threads[index], NULL);
        MPI_Comm_free(&parents[index]);
    }
}

int main(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    me = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    test_duplicates(MPI_COMM_WORLD, stepped(0, 1));
    test_subsets();
    if (size > 1)
        test_intercommunicators();
    else
        test_many();
    test_names_and_hints();
    test_bad_arguments();
    test_threads();
    return MPI_Finalize();
}
