// steering_churn: for each line of its input, makes that many changes of every kind, each
// unlike all before, and prints what rank 0 and rank 1 then hold: heap in use, page tables and
// the host's shared file in KiB, descriptors and threads. Between lines it only makes progress.
#include <dirent.h>
#include <malloc.h>
#include <mpi.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft.h>

#include "check.h"
#include "malloc_use.h"

enum { HEAP, PAGE_TABLES, SHARED_FILE, DESCRIPTORS, THREADS, MEASURES };

static int rank;

static void measure(long held[MEASURES]) {
    held[HEAP] = malloc_bytes_in_use() >> 10;
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; fgets(line, sizeof line, status);) {
        if (!strncmp(line, "VmPTE:", 6))
            held[PAGE_TABLES] = strtol(line + 6, NULL, 10);
        if (!strncmp(line, "Threads:", 8))
            held[THREADS] = strtol(line + 8, NULL, 10);
    }
    fclose(status);
    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(descriptors)); held[DESCRIPTORS]++) {
        char target[64] = "";
        struct stat about;
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
            !strncmp(target, "/memfd:weft ", 12) &&
            !fstatat(dirfd(descriptors), entry->d_name, &about, 0))
            held[SHARED_FILE] = about.st_blocks / 2;
    }
    closedir(descriptors);
}

static const char *choose(const weft_query *query, void *context) {
    return strcmp(query->slot, "protocol") ? NULL : context;
}

static void write_variable(const char *name, MPI_Comm *comm, const void *value) {
    int index, count;
    MPI_T_cvar_handle handle;
    CHECK(!MPI_T_cvar_get_index(name, &index));
    CHECK(!MPI_T_cvar_handle_alloc(index, comm, &handle, &count));
    CHECK(!MPI_T_cvar_write(handle, value));
    CHECK(!MPI_T_cvar_handle_free(&handle));
}

static void read_counter(MPI_Comm *comm) {
    int index, count;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    CHECK(!MPI_T_pvar_get_index("weft_messages_to", MPI_T_PVAR_CLASS_COUNTER, &index));
    CHECK(!MPI_T_pvar_session_create(&session));
    CHECK(!MPI_T_pvar_handle_alloc(session, index, comm, &handle, &count));
    CHECK(!MPI_T_pvar_session_free(&session));
}

static void change_everything(int round) {
    char text[256];
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    snprintf(text, sizeof text,
             "protocol = eager when bytes < %d; flow = %s; bcast = %s when bytes < %d", round + 1,
             round % 2 ? "none" : "credit", "scatter-ring", round + 1);
    CHECK(!weft_set(text));
    snprintf(text, sizeof text, "allreduce = ring when bytes < %d; transport = %s", round + 1,
             round % 8 ? "shm" : "tcp");
    CHECK(!weft_comm_set(comm, text));
    snprintf(text, sizeof text, "transport = udp when phase != p%d; reliability = none", round);
    CHECK(weft_set(text));
    snprintf(text, sizeof text, "protocol = m%d", round);
    CHECK(weft_set(text));
    CHECK(!weft_set_policy(choose, round % 2 ? "eager" : "rendezvous"));
    CHECK(!weft_set_class(round % 2 ? "bandwidth" : "none"));

    MPI_Info info;
    MPI_Info_create(&info);
    snprintf(text, sizeof text, "checksum when bytes > %d", round);
    MPI_Info_set(info, "weft_filter", text);
    write_variable("weft_filter", NULL, text);
    snprintf(text, sizeof text, "phase %d", round);
    MPI_Info_set(info, "weft_phase", text);
    CHECK(!weft_set_phase(text));
    write_variable("weft_comm_phase", &comm, text);
    write_variable("weft_comm_bcast", &comm, &(int){2});
    read_counter(&comm);
    MPI_Comm_set_info(comm, info);
    MPI_Comm_set_info(MPI_COMM_WORLD, info);
    MPI_Info_free(&info);

    int sum;
    MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, 2 * round);
    MPI_Comm_free(&comm);
}

// Gives -1 at the end of the input.
static int next_line(void) {
    int rounds = -2;
    while (rounds == -2) {
        char line[32];
        if (!rank && poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 1))
            rounds = fgets(line, sizeof line, stdin) ? (int)strtol(line, NULL, 10) : -1;
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
        MPI_Bcast(&rounds, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    return rounds;
}

int main(void) {
    int level;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0, rounds; (rounds = next_line()) >= 0;) {
        for (; rounds; rounds--)
            change_everything(round++);
        long own[MEASURES] = {0}, held[2 * MEASURES];
        measure(own);
        MPI_Gather(own, MEASURES, MPI_LONG, held, MEASURES, MPI_LONG, 0, MPI_COMM_WORLD);
        for (int i = 0; !rank && i < 2 * MEASURES; i++)
            printf("%ld%c", held[i], i + 1 < 2 * MEASURES ? ' ' : '\n');
        fflush(stdout);
    }
    MPI_Finalize();
    MPI_T_finalize();
    return 0;
}
