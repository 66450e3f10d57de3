// ranks: 1 3
// Spawning, ports and joining. The program spawns itself, with the name of a part to play.
#include <mpi.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "check.h"

enum { LONG = 300000 }; // ints: more than is sent eagerly

static char *self;
static int long_message[LONG];

static int rank_in(MPI_Comm comm) {
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static int size_of(MPI_Comm comm) {
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

static int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static MPI_Comm spawn(char *part, int ranks, MPI_Comm parents) {
    MPI_Comm children;
    int codes[4] = {-1, -1, -1, -1}, size;
    CHECK(!MPI_Comm_spawn(self, (char *[]){part, NULL}, ranks, MPI_INFO_NULL, size_of(parents) - 1,
                          parents, &children, codes));
    MPI_Comm_remote_size(children, &size);
    CHECK(size == ranks && codes[ranks - 1] == MPI_SUCCESS && codes[ranks] == -1);
    return children;
}

// Every pair of the two groups talks, both ways at once.
static MPI_Comm merge(MPI_Comm inter, int high) {
    MPI_Comm all;
    int out[16], in[16], sum, remote;
    MPI_Intercomm_merge(inter, high, &all);
    MPI_Comm_remote_size(inter, &remote);
    int rank = rank_in(all), size = size_of(all);
    CHECK_EQ(rank, rank_in(inter) + high * remote);
    for (int i = 0; i < size; i++)
        out[i] = 100 * rank + i;
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, all);
    for (int i = 0; i < size; i++)
        CHECK_EQ(in[i], 100 * i + rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, all);
    CHECK_EQ(sum, size * (size - 1) / 2);
    return all;
}

// The parents' first and second children have never met. `bridge` holds the parents and the second.
static void introduce(MPI_Comm group, MPI_Comm bridge, int remote_leader, int high) {
    MPI_Comm inter;
    MPI_Intercomm_create(group, 0, bridge, remote_leader, 7, &inter);
    MPI_Comm all = merge(inter, high);
    MPI_Comm_disconnect(&all);
    MPI_Comm_disconnect(&inter);
}

static void test_three_jobs(void) {
    MPI_Comm first = spawn("first", 2, MPI_COMM_WORLD), second = spawn("second", 2, MPI_COMM_WORLD);
    MPI_Comm family = merge(first, 0);
    introduce(family, second, 0, 0);
    MPI_Comm_free(&family);
    MPI_Comm_disconnect(&first);
    MPI_Comm_disconnect(&second);
    CHECK(first == MPI_COMM_NULL);
}

static void test_several_programs(void) {
    MPI_Info infos[2] = {MPI_INFO_NULL};
    MPI_Info_create(&infos[1]);
    MPI_Info_set(infos[1], "wdir", "/");
    char **words[] = {(char *[]){"report", ":", NULL}, (char *[]){"report", "-n 'b'", NULL}};
    char text[64];
    MPI_Comm children;
    int leads = !rank_in(MPI_COMM_WORLD);
    MPI_Comm_spawn_multiple(leads ? 2 : -1, leads ? (char *[]){self, self} : NULL, words,
                            leads ? (int[]){1, 2} : NULL, leads ? infos : NULL, 0, MPI_COMM_WORLD,
                            &children, MPI_ERRCODES_IGNORE);
    for (int child = 0; leads && child < 3; child++) {
        MPI_Recv(text, sizeof text, MPI_CHAR, child, 0, children, MPI_STATUS_IGNORE);
        CHECK(child ? !strcmp(text, "1 -n 'b' /") : !strncmp(text, "0 : /", 5));
    }
    MPI_Comm_disconnect(&children);
    MPI_Info_free(&infos[1]);
}

static void report(MPI_Comm parent, const char *word) {
    char text[64], folder[4096];
    int *program, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &found);
    CHECK(found && getcwd(folder, sizeof folder));
    snprintf(text, sizeof text, "%d %.16s %.16s", *program, word, folder);
    MPI_Send(text, sizeof text, MPI_CHAR, 0, 0, parent);
}

// The child finalises at once, without disconnecting, while its message is still to be fetched.
static void test_a_child_that_leaves(void) {
    MPI_Comm child = spawn("leave", 1, MPI_COMM_SELF);
    usleep(50000);
    MPI_Recv(long_message, LONG, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE);
    for (int i = 0; i < LONG; i++)
        CHECK_EQ(long_message[i], i);
    MPI_Comm_free(&child);
}

static void leave(MPI_Comm parent) {
    MPI_Request request;
    for (int i = 0; i < LONG; i++)
        long_message[i] = i;
    MPI_Isend(long_message, LONG, MPI_INT, 0, 0, parent, &request);
    MPI_Request_free(&request);
}

static void test_a_child_that_never_joins(void) {
    MPI_Comm child;
    int codes[2] = {0};
    CHECK_EQ(class_of(MPI_Comm_spawn("true", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                                     &child, codes)),
             MPI_ERR_SPAWN);
    CHECK(child == MPI_COMM_NULL && class_of(codes[1]) == MPI_ERR_SPAWN);
}

static int connect_briefly(const char *port) {
    MPI_Comm comm;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "timeout", "0.02");
    int code = MPI_Comm_connect(port, info, 0, MPI_COMM_WORLD, &comm);
    MPI_Info_free(&info);
    return class_of(code);
}

static void test_ports(void) {
    char port[MPI_MAX_PORT_NAME];
    int rank = rank_in(MPI_COMM_WORLD);
    if (!rank)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK_EQ(connect_briefly(port), MPI_ERR_PORT);

    // The call that gave up is still queued at the port, and must be passed over.
    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, 0, &half);
    for (int round = 0; round < 3 && size_of(MPI_COMM_WORLD) > 1; round++) {
        CHECK(!(rank ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, half, &inter));
        MPI_Comm all = merge(inter, rank > 0);
        MPI_Comm_free(&all);
        MPI_Comm_disconnect(&inter);
    }
    MPI_Comm_free(&half);

    CHECK_EQ(class_of(MPI_Close_port(port)), rank ? MPI_ERR_PORT : MPI_SUCCESS);
    CHECK_EQ(class_of(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter)),
             MPI_ERR_PORT);
    CHECK_EQ(connect_briefly(port), MPI_ERR_PORT);
    CHECK_EQ(connect_briefly("weft:1:2"), MPI_ERR_PORT);
}

static void test_join(void) {
    int ends[2], heard = 0;
    char text[16], byte;
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    snprintf(text, sizeof text, "%d", ends[1]);
    MPI_Comm child, joined;
    MPI_Comm_spawn(self, (char *[]){"join", text, NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                   MPI_ERRCODES_IGNORE);
    CHECK(!MPI_Comm_join(ends[0], &joined));
    CHECK(read(ends[0], &byte, 1) == 1 && byte == '!');
    MPI_Recv(&heard, 1, MPI_INT, 0, 0, joined, MPI_STATUS_IGNORE);
    CHECK_EQ(heard, ends[1]);
    MPI_Comm_disconnect(&joined);
    MPI_Comm_disconnect(&child);
    close(ends[1]);
    CHECK_EQ(class_of(MPI_Comm_join(ends[0], &joined)), MPI_ERR_PORT);
    close(ends[0]);
    CHECK_EQ(class_of(MPI_Comm_join(ends[0], &joined)), MPI_ERR_ARG);
}

static void join(int socket) {
    MPI_Comm joined;
    MPI_Comm_join(socket, &joined);
    CHECK(write(socket, "!", 1) == 1);
    close(socket);
    MPI_Send(&socket, 1, MPI_INT, 0, 0, joined);
    MPI_Comm_disconnect(&joined);
}

static void play(MPI_Comm parent, char **words) {
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Comm_get_name(parent, name, &(int){0});
    CHECK(!strcmp(name, "MPI_COMM_PARENT"));
    if (!strcmp(words[1], "leave")) {
        leave(parent);
        return;
    }
    if (!strcmp(words[1], "first")) {
        MPI_Comm family = merge(parent, 1);
        introduce(family, MPI_COMM_NULL, -1, 0);
        MPI_Comm_free(&family);
    } else if (!strcmp(words[1], "second")) {
        introduce(MPI_COMM_WORLD, parent, 0, 1);
    } else if (!strcmp(words[1], "report")) {
        report(parent, words[2]);
    } else {
        join((int)strtol(words[2], NULL, 10));
    }
    MPI_Comm_disconnect(&parent);
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
}

int main(int count, char **words) {
    MPI_Comm parent;
    MPI_Init(&count, &words);
    MPI_Comm_get_parent(&parent);
    self = words[0];
    CHECK((count > 1) == (parent != MPI_COMM_NULL));
    if (count > 1) {
        play(parent, words);
        return MPI_Finalize();
    }
    test_three_jobs();
    test_several_programs();
    test_a_child_that_leaves();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    test_a_child_that_never_joins();
    test_ports();
    test_join();
    return MPI_Finalize();
}
