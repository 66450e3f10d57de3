// sharer FOLDER: two ranks take up what each line of the input names, and print the line. Each
// gives up what it had before.
#include <fcntl.h>
#include <mpi.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 4096 };

static int rank, file = -1, other_end = -1;
static pid_t child;
static char *mapped;

static void require(int condition, const char *what) {
    if (!condition) {
        perror(what);
        MPI_Abort(MPI_COMM_WORLD, 3);
    }
}

// Rank 0 opens what rank 1 has open.
static void share(const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), file);
    MPI_Bcast(path, sizeof path, MPI_CHAR, 1, MPI_COMM_WORLD);
    if (!rank)
        require((file = open(access(name, F_OK) ? path : name, O_RDWR)) >= 0, path);
    MPI_Barrier(MPI_COMM_WORLD);
}

// Rank 1 makes it.
static void make(const char *kind) {
    int ends[2];
    if (!strcmp(kind, "sysv")) {
        int segment = shmget(IPC_PRIVATE, BYTES, 0600);
        mapped = shmat(segment, NULL, 0);
        shmctl(segment, IPC_RMID, NULL);
    } else if (!strcmp(kind, "forked")) {
        child = fork();
        while (!child)
            pause();
    } else if (!strcmp(kind, "traced")) {
        child = fork();
        if (!child) {
            ptrace(PTRACE_TRACEME, 0, NULL, NULL);
            execlp("true", "true", NULL); // which stops it
        }
        waitpid(child, NULL, 0);
    } else if (!strcmp(kind, "pipe")) {
        require(!pipe(ends), kind);
        file = ends[1];
        other_end = ends[0];
    } else if (!strcmp(kind, "fifo")) {
        mkfifo("fifo", 0600);
        file = open("fifo", O_RDWR);
    } else {
        file = strcmp(kind, "memfd") ? open(kind, O_RDWR | O_CREAT, 0600) : memfd_create("data", 0);
        require(!ftruncate(file, BYTES) && pwrite(file, "mark", 4, 0) == 4, kind);
    }
}

static void give_up(void) {
    char mark[4];
    if (pread(file, mark, sizeof mark, 0) >= 0)
        require(!memcmp(mark, "mark", sizeof mark), "the file has changed");
    if (child && !kill(child, SIGKILL))
        waitpid(child, NULL, 0);
    child = 0;
    if (mapped)
        munmap(mapped, BYTES);
    close(file);
    close(other_end);
    file = other_end = -1;
    mapped = NULL;
}

// A line is a kind or a path, and then any of: shared, unlinked, mapped, locked, read-only.
static void take_up(char *line) {
    const char *kind = strsep(&line, " \n");
    if (rank)
        make(kind);
    if (strstr(line, "shared"))
        share(kind);
    if (strstr(line, "unlinked") && rank)
        unlink(kind);
    if (strstr(line, "read-only") && rank) {
        close(file);
        file = open(kind, O_RDONLY);
    }
    if (strstr(line, "locked") && rank)
        require(!flock(file, LOCK_EX), "flock");
    if (strstr(line, "mapped") && file >= 0) {
        mapped = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
        file = -1;
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    require(!chdir(words[1]), words[1]);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!rank)
        puts("running");
    for (char line[256] = ""; strcmp(line, "stop") != 0; usleep(1000)) {
        memset(line, 0, sizeof line);
        if (!rank && !access("stop", F_OK))
            strcpy(line, "stop");
        else if (!rank && poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0))
            require(read(STDIN_FILENO, line, sizeof line - 1) >= 0, "read");
        MPI_Bcast(line, sizeof line, MPI_CHAR, 0, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD); // a broadcast's root never waits, and would hold up a move
        if (!strchr(line, '\n'))
            continue;
        give_up();
        take_up(line);
        if (!rank)
            puts("done");
    }
    give_up();
    return MPI_Finalize();
}
