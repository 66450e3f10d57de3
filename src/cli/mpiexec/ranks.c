// Starting the ranks.
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/file.h"
#include "cli/mpiexec/binding.h"
#include "cli/mpiexec/job.h"
#include "cli/mpiexec/program.h"
#include "cli/mpiexec/relay.h"

enum { FILES_PER_RANK = 3, SPARE_FILES = 24 };

typedef struct {
    const weft_program *program;
    weft_words places;
    const weft_processors *processors;
    int input, output[2], errors[2], socket[2];

    // Left by a child that could not execute its program.
    volatile int error;
    volatile bool in_folder;
} birth;

static struct rlimit users_file_limit;

// Open on /dev/null. Each rank gets its PMI socket under this number, which is low and which is not
// one of the descriptors that the user passed in.
static int nothing = -1;

static int prepare_files(int ranks) {
    nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    getrlimit(RLIMIT_NOFILE, &users_file_limit);
    rlim_t most = users_file_limit.rlim_max, needed = (rlim_t)ranks * FILES_PER_RANK + SPARE_FILES;
    weft_allow_descriptors();
    if (needed > most)
        return weft_fail(WEFT_ERR_SYSTEM,
                         "%d ranks on one host need %lu open files, but `ulimit -Hn` allows %lu",
                         ranks, (unsigned long)needed, (unsigned long)most);
    return WEFT_OK;
}

// Runs after vfork, on the supervisor's memory.
static WEFT_NOINLINE _Noreturn void become_rank(birth *child) {
    sigset_t none;
    sigemptyset(&none);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    dup2(child->input, STDIN_FILENO);
    dup2(child->output[1], STDOUT_FILENO);
    dup2(child->errors[1], STDERR_FILENO);
    dup2(child->socket[1], nothing);
    setrlimit(RLIMIT_NOFILE, &users_file_limit);
    if (child->processors)
        sched_setaffinity(0, sizeof *child->processors, child->processors->sets);
    sigprocmask(SIG_SETMASK, &none, NULL);
    child->in_folder = weft_program_execute(child->program, &child->places);
    child->error = errno;
    _exit(127);
}

static WEFT_NOINLINE pid_t give_birth(birth *child) {
    pid_t process = vfork();
    if (!process)
        become_rank(child);
    return process;
}

static int start_rank(weft_job *job, weft_rank *rank, birth *child) {
    if (pipe2(child->output, O_CLOEXEC) || pipe2(child->errors, O_CLOEXEC) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, child->socket))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start rank %d: %m", rank->number);
    weft_set_number("PMI_RANK", rank->number);
    weft_set_number("MPI_LOCALRANKID", rank->number);
    pid_t process = give_birth(child);
    if (process < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start rank %d: %m", rank->number);
    rank->process = process;
    job->running++;

    close(child->output[1]);
    close(child->errors[1]);
    close(child->socket[1]);
    int label = job->launch->label ? rank->number : -1;
    weft_relay_add(child->output[0], STDOUT_FILENO, label);
    weft_relay_add(child->errors[0], STDERR_FILENO, label);
    rank->stream.descriptor = child->socket[0];
    fcntl(child->socket[0], F_SETFL, O_NONBLOCK);
    struct epoll_event readable = {.events = EPOLLIN, .data.ptr = rank};
    if (epoll_ctl(job->events, EPOLL_CTL_ADD, child->socket[0], &readable))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot watch rank %d: %m", rank->number);
    return child->error ? weft_program_fail(child->program, child->in_folder, child->error) : 0;
}

static int prepare_environment(const weft_launch *launch, const weft_program *program, int size) {
    WEFT_TRY(weft_program_environment(launch, program));
    weft_set_number("PMI_FD", nothing);
    weft_set_number("PMI_SIZE", size);
    weft_set_number("MPI_LOCALNRANKS", size);
    weft_set_number("WEFT_CORES", weft_processor_count());
    weft_set_number("WEFT_LAUNCHER", getpid());

    // These describe the job in which this mpiexec was itself started.
    unsetenv("WEFT_BOOT");
    unsetenv("WEFT_PROGRAM");
    return WEFT_OK;
}

int weft_ranks_start(weft_job *job) {
    const weft_launch *launch = job->launch;
    int size = weft_launch_size(launch), number = 0, failure = WEFT_OK;
    weft_processors *sets;
    WEFT_TRY(prepare_files(size));
    WEFT_TRY(weft_bind(launch->binding, size, launch->report_binding, &sets));
    job->ranks = weft_alloc_zero(size, sizeof *job->ranks);
    job->size = size;

    for (int index = 0; index < launch->program_count && !failure; index++) {
        const weft_program *program = &launch->programs[index];
        failure = prepare_environment(launch, program, size);
        birth child = {.program = program, .places = weft_program_places(program)};
        for (int i = 0; i < program->ranks && !failure; i++, number++) {
            weft_rank *rank = &job->ranks[number];
            rank->number = number;
            rank->program = index;
            child.input = number == launch->input_rank ? job->supervision.input : nothing;
            child.processors = sets ? &sets[number] : NULL;
            failure = start_rank(job, rank, &child);
        }
        weft_words_free(&child.places);
    }
    free(sets);
    return failure;
}
