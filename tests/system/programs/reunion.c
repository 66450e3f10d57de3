// reunion [FOLDER]: a job meets the job that it has spawned again and again, while either, both or
// neither remembers the other. At the end it must hold no more sockets than before.
//
// With a FOLDER, it instead stays connected to its child until FOLDER/part appears, then says so by
// making FOLDER/parted, and runs on until FOLDER/stop appears. It then spawns once more.
#include <fcntl.h>
#include <glob.h>
#include <mpi.h>
#include <stdbool.h>
#include <unistd.h>

#include "check.h"

enum { ROUNDS = 24, LONG_WORDS = 50000 };

static const MPI_Comm world = MPI_COMM_WORLD;
static int rank, out[LONG_WORDS], in[LONG_WORDS];
static bool is_child;

static size_t count_descriptors(void) {
    glob_t found;
    CHECK(!glob("/proc/self/fd/*", 0, NULL, &found));
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void exchange_with_all(MPI_Comm other, int round) {
    int size;
    MPI_Comm_remote_size(other, &size);
    for (int peer = 0; peer < size; peer++) {
        out[LONG_WORDS - 1] = round;
        MPI_Sendrecv(out, LONG_WORDS, MPI_INT, peer, 0, in, LONG_WORDS, MPI_INT, peer, 0, other,
                     MPI_STATUS_IGNORE);
        CHECK_EQ(in[LONG_WORDS - 1], round);
    }
}

static void make_progress(void) {
    usleep(1000);
    MPI_Iprobe(0, 0, world, &(int){0}, MPI_STATUS_IGNORE);
}

// The parent lets go while its last message is on its way, and another that it cancels afterwards.
// The child cancels a send too, which if it is synchronous cannot have finished.
static void part_hastily(MPI_Comm *other, int round) {
    MPI_Request unreceived;
    if (is_child) {
        int last, cancelled;
        bool synchronous = round & 8;
        MPI_Request request;
        MPI_Status status;
        if (synchronous)
            MPI_Issend(out, 1, MPI_INT, rank, 3, *other, &request);
        else
            MPI_Isend(out, 1000, MPI_INT, rank, 3, *other, &request);
        MPI_Send(NULL, 0, MPI_INT, rank, 4, *other);
        for (int turn = 0; turn < 5; turn++)
            make_progress();
        MPI_Recv(&last, 1, MPI_INT, rank, 1, *other, MPI_STATUS_IGNORE);
        CHECK_EQ(last, round);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled || !synchronous);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, rank, 4, *other, MPI_STATUS_IGNORE);
        MPI_Isend(&round, 1, MPI_INT, rank, 2, *other, &unreceived);
        MPI_Send(&round, 1, MPI_INT, rank, 1, *other);
    }
    MPI_Comm_free(other);
    if (is_child)
        return;
    for (int turn = 0; turn < round % 4 * 4; turn++)
        make_progress();
    MPI_Cancel(&unreceived);
    MPI_Wait(&unreceived, MPI_STATUS_IGNORE);
}

static void meet_again(const char *port, int round, MPI_Group *remembered) {
    MPI_Comm other;
    MPI_Group group;
    if (is_child)
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, world, &other);
    else
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, world, &other);
    MPI_Comm_remote_group(other, &group);
    if (*remembered != MPI_GROUP_NULL) {
        int likeness;
        MPI_Group_compare(group, *remembered, &likeness);
        CHECK_EQ(likeness, MPI_IDENT);
        MPI_Group_free(remembered);
    }
    bool remembers = round >> is_child & 1;
    if (remembers)
        *remembered = group;
    else
        MPI_Group_free(&group);
    exchange_with_all(other, round);
    if (round & 4)
        part_hastily(&other, round);
    else
        MPI_Comm_disconnect(&other);
}

static void meet_often(MPI_Comm other) {
    char port[MPI_MAX_PORT_NAME];
    if (!is_child && rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    int parent_root = rank == 0 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Bcast(port, sizeof port, MPI_CHAR, is_child ? 0 : parent_root, other);
    exchange_with_all(other, -1);
    size_t while_connected = count_descriptors();
    MPI_Comm_disconnect(&other);
    MPI_Group remembered = MPI_GROUP_NULL;
    for (int round = 0; round <= ROUNDS; round++)
        meet_again(port, round, &remembered);
    while (count_descriptors() > while_connected - 2) // one for each process of the other job
        make_progress();
}

static void await_file(const char *name) {
    for (int seen = 0; !seen; usleep(1000)) {
        seen = !access(name, F_OK);
        MPI_Allreduce(MPI_IN_PLACE, &seen, 1, MPI_INT, MPI_MAX, world);
    }
}

static MPI_Comm spawn(char **words) {
    MPI_Comm child;
    MPI_Comm_spawn(words[0], words + 1, 2, MPI_INFO_NULL, 0, world, &child, MPI_ERRCODES_IGNORE);
    return child;
}

static void meet_once(MPI_Comm other) {
    exchange_with_all(other, 0);
    MPI_Comm_disconnect(&other);
}

static void meet_round_a_move(char **words) {
    CHECK(!chdir(words[1]));
    MPI_Comm child = spawn(words);
    if (rank == 0)
        puts("running");
    await_file("part");
    meet_once(child);
    MPI_Barrier(world);
    close(creat("parted", 0600));
    await_file("stop");
    meet_once(spawn(words));
}

int main(int count, char **words) {
    MPI_Comm parent;
    MPI_Init(&count, &words);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_get_parent(&parent);
    is_child = parent != MPI_COMM_NULL;
    if (count == 1)
        meet_often(is_child ? parent : spawn(words));
    else if (is_child)
        meet_once(parent);
    else
        meet_round_a_move(words);
    return MPI_Finalize();
}
