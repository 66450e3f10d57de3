// meet ACTION...: one side of a meeting between jobs. It does the actions in order, and its first
// rank prints what happens.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char port[MPI_MAX_PORT_NAME];
static MPI_Comm other;
static int rank;

static void say(const char *text) {
    if (!rank)
        printf("%s\n", text);
    fflush(stdout);
}

// Every rank hears from every rank of the other job. A name has room for either ABI's longest.
static void greet(void) {
    char host[256], hosts[8][256], text[4096] = "met";
    int size;
    MPI_Get_processor_name(host, &size);
    MPI_Comm_remote_size(other, &size);
    MPI_Request requests[16];
    for (int i = 0; i < size; i++) {
        MPI_Isend(host, sizeof host, MPI_CHAR, i, 0, other, &requests[2 * i]);
        MPI_Irecv(hosts[i], sizeof host, MPI_CHAR, i, 0, other, &requests[2 * i + 1]);
    }
    MPI_Waitall(2 * size, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < size; i++)
        sprintf(text + strlen(text), " %s", hosts[i]);
    say(text);
}

static void cancel_receive(void) {
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_INT, 1, 1, other, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// The ranks of both jobs add to a counter at the first of them.
static void share_window(void) {
    MPI_Comm all;
    MPI_Win window;
    int *counter, size, place;
    MPI_Intercomm_merge(other, 0, &all);
    MPI_Comm_size(all, &size);
    MPI_Comm_rank(all, &place);
    MPI_Win_allocate(sizeof size, sizeof size, MPI_INFO_NULL, all, &counter, &window);
    *counter = 0;
    MPI_Win_fence(0, window);
    MPI_Accumulate(&size, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    if (!place)
        printf("counted %d\n", *counter);
    MPI_Win_free(&window);
    MPI_Comm_free(&all);
}

static void say_universe(void) {
    int *size, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &size, &found);
    if (!rank)
        printf("%d\n", found ? *size : -1);
}

// The children's actions are the rest of the words.
static void spawn(char *program, const char *hosts, char **words) {
    MPI_Info info;
    MPI_Info_create(&info);
    if (hosts)
        MPI_Info_set(info, "host", hosts);
    if (getenv("HINT_KEY"))
        MPI_Info_set(info, getenv("HINT_KEY"), getenv("HINT_VALUE"));
    MPI_Comm_spawn(program, words, 2, info, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
}

static void act(const char *action, const char *value, char **words, char **childrens) {
    if (!strcmp(action, "open") && !rank)
        MPI_Open_port(MPI_INFO_NULL, port), say(port);
    if (!strcmp(action, "publish") && !rank)
        MPI_Publish_name(value, MPI_INFO_NULL, port), say("published");
    if (!strcmp(action, "find"))
        MPI_Lookup_name(value, MPI_INFO_NULL, port), say(port);
    if (!strcmp(action, "accept"))
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    if (!strcmp(action, "connect"))
        MPI_Comm_connect(value ? value : port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    if (!strcmp(action, "spawn"))
        spawn(words[0], value, childrens);
    if (!strcmp(action, "greet"))
        greet();
    if (!strcmp(action, "disconnect"))
        MPI_Comm_disconnect(&other);
    if (!strcmp(action, "listen"))
        MPI_Recv(NULL, 0, MPI_INT, 0, 1, other, MPI_STATUS_IGNORE);
    if (!strcmp(action, "idle")) // inside MPI, for longer than it takes to judge a death
        for (double end = MPI_Wtime() + 0.7; MPI_Wtime() < end; usleep(10000))
            MPI_Iprobe(0, 0, MPI_COMM_SELF, &(int){0}, MPI_STATUS_IGNORE);
    if (!strcmp(action, "cancel")) // a receive from the other job's second rank
        cancel_receive();
    if (!strcmp(action, "window"))
        share_window();
    if (!strcmp(action, "universe"))
        say_universe();
    if (!strcmp(action, "getenv"))
        say(getenv(value) ?: "unset");
    if (!strcmp(action, "say"))
        say(value);
    if (!strcmp(action, "pid"))
        printf("%d\n", getpid());
    if (!strcmp(action, "die"))
        raise(SIGKILL);
    if (!strcmp(action, "become") && setuid((uid_t)strtol(value, NULL, 10)))
        abort();
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&other);
    int own = 1;
    while (own < count && strcmp(words[own], "--"))
        own++;
    for (int i = 1; i < own; i++) {
        char *value = words[i];
        const char *action = strsep(&value, "=");
        act(action, value, words, words + own + (own < count));
    }
    return MPI_Finalize();
}
