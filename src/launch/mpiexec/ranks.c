// Starting the ranks.
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/processors.h"
#include "launch/mpiexec/job.h"
#include "launch/mpiexec/launch.h"

enum { FILES_PER_RANK = 3, SPARE_FILES = 24 };

typedef struct {
    const weft_program *program;
    const weft_processors *processors;
    int output[2], errors[2], socket[2];
    volatile int failure; // left by a child that could not execute its program
} birth;

static struct rlimit users_file_limit;

// Open on /dev/null. Each rank gets its PMI socket under this number, which is low and which is not
// one of the descriptors that the user passed in.
static int nothing = -1;

// Runs after vfork, on the supervisor's memory.
static WEFT_NOINLINE _Noreturn void become_rank(birth *child) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    dup2(weft_run.started == weft_launch.input_rank ? weft_run.input : nothing, STDIN_FILENO);
    dup2(child->output[1], STDOUT_FILENO);
    dup2(child->errors[1], STDERR_FILENO);
    dup2(child->socket[1], nothing);
    setrlimit(RLIMIT_NOFILE, &users_file_limit);
    if (child->processors)
        sched_setaffinity(0, sizeof *child->processors, child->processors->sets);
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
    child->failure = weft_program_execute(child->program);
    _exit(127);
}

static WEFT_NOINLINE pid_t give_birth(birth *child) {
    pid_t process = vfork();
    if (!process)
        become_rank(child);
    return process;
}

static int start_rank(int program) {
    int number = weft_run.started;
    birth child = {.program = &weft_launch.programs[program]};
    weft_processors processors;
    const weft_job_map *map = &weft_run.map;
    if (weft_place_prepare(&map->places[number], map->size, map->universe, &processors))
        child.processors = &processors;
    bool joined = !pipe2(child.output, O_CLOEXEC) && !pipe2(child.errors, O_CLOEXEC) &&
                  !socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, child.socket);
    pid_t process = joined ? give_birth(&child) : -1;
    if (process < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start rank %d: %m", number);
    weft_rank *rank = &weft_run.ranks[weft_run.started++];
    *rank = (weft_rank){number, program, process, .stream.descriptor = child.socket[0]};
    weft_run.running++;

    close(child.output[1]);
    close(child.errors[1]);
    close(child.socket[1]);
    weft_relay_add(child.output[0], STDOUT_FILENO, weft_launch.label ? number : -1);
    weft_relay_add(child.errors[0], STDERR_FILENO, weft_launch.label ? number : -1);
    fcntl(child.socket[0], F_SETFL, O_NONBLOCK);
    struct epoll_event readable = {.events = EPOLLIN, .data.ptr = rank};
    if (epoll_ctl(weft_run.events, EPOLL_CTL_ADD, child.socket[0], &readable))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot watch rank %d: %m", number);
    return child.failure;
}

static int start_program(int program) {
    WEFT_TRY(weft_program_environment(&weft_launch.programs[program]));
    weft_set_number("PMI_FD", nothing);
    weft_set_number("WEFT_CORES", weft_processor_count());
    weft_set_number("WEFT_LAUNCHER", getpid());

    // These describe the job in which this mpiexec was itself started.
    unsetenv("WEFT_BOOT");
    unsetenv("WEFT_PROGRAM");
    for (int i = 0; i < weft_launch.programs[program].ranks; i++)
        WEFT_TRY(start_rank(program));
    return WEFT_OK;
}

int weft_ranks_start(void) {
    nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    getrlimit(RLIMIT_NOFILE, &users_file_limit);
    weft_allow_descriptors();
    int needed = weft_launch.size * FILES_PER_RANK + SPARE_FILES;
    if ((rlim_t)needed > users_file_limit.rlim_max)
        return weft_fail(WEFT_ERR_SYSTEM,
                         "%d ranks on one host need %d open files, but `ulimit -Hn` allows %d",
                         weft_launch.size, needed, (int)users_file_limit.rlim_max);
    weft_run.ranks = WEFT_NEW(weft_rank, weft_launch.size);
    for (int program = 0; program < weft_launch.program_count; program++)
        WEFT_TRY(start_program(program));
    return WEFT_OK;
}
