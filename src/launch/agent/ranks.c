#include "launch/agent/ranks.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/processors.h"
#include "boot/agent.h"
#include "boot/ancestry.h"
#include "launch/agent/agent.h"
#include "launch/agent/guard.h"
#include "launch/agent/input.h"
#include "launch/agent/output.h"
#include "launch/agent/pmi/server.h"
#include "launch/agent/program.h"
#include "launch/agent/shims.h"
#include "launch/agent/tree/setup.h"
#include "launch/agent/tree/tree.h"
#include "launch/install.h"
#include "launch/options/options.h"
#include "launch/reach.h"

enum { FILES_PER_RANK = 3, SPARE_FILES = 24 };

typedef struct {
    const weft_program *program;
    const weft_processors *processors;
    int input, output[2], errors[2], socket[2];
    volatile int failure; // left by a child that could not execute its program
} birth;

struct weft_ranks weft_ranks;

static int job_size, host_cores;

// Open on /dev/null. Each rank gets its PMI socket under this number, which is low and which is not
// one of the descriptors that the user passed in.
static int nothing = -1;

void weft_ranks_pack_job(weft_chars *packed, const weft_job_map *map, int cores) {
    weft_pack_number(packed, map->size);
    weft_pack_number(packed, map->universe);
    weft_pack_number(packed, cores);
}

static void unpack_job(const char **cursor) {
    job_size = (int)weft_unpack_number(cursor);
    weft_ranks.universe = (int)weft_unpack_number(cursor);
    host_cores = (int)weft_unpack_number(cursor);
}

void weft_ranks_pack_place(weft_chars *packed, const weft_place *place) {
    WEFT_EXTEND(*packed, place, sizeof *place);
    weft_pack_text(packed, place->processors);
}

static weft_place unpack_place(const char **cursor) {
    weft_place place;
    memcpy(&place, *cursor, sizeof place);
    *cursor += sizeof place;
    place.processors = weft_unpack_text(cursor);
    return place;
}

// Runs after vfork, on the supervisor's memory.
static WEFT_NOINLINE _Noreturn void become_rank(birth *child) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    dup2(child->input, STDIN_FILENO);
    dup2(child->output[1], STDOUT_FILENO);
    dup2(child->errors[1], STDERR_FILENO);
    if (!weft_agent.stands_in)
        dup2(child->socket[1], nothing);
    setrlimit(RLIMIT_NOFILE, &weft_users_file_limit);
    if (child->processors)
        sched_setaffinity(0, sizeof *child->processors, child->processors->sets);
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
    child->failure = weft_program_execute(child->program);
    _exit(WEFT_STATUS_CANNOT_RUN);
}

static WEFT_NOINLINE pid_t give_birth(birth *child) {
    pid_t process = vfork();
    if (!process)
        become_rank(child);
    return process;
}

static bool make_streams(birth *child, int rank) {
    child->input = rank == weft_launch.input_rank ? weft_input_open() : nothing;
    struct stat socket;
    if (child->input < 0 || pipe2(child->output, O_CLOEXEC) || pipe2(child->errors, O_CLOEXEC) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, child->socket) ||
        fstat(child->socket[1], &socket))
        return false;
    weft_agent_announce(weft_agent.id, rank, weft_agent.stands_in ? 0 : socket.st_ino);
    return true;
}

static void keep_streams(const birth *child, weft_rank *rank) {
    if (child->input != nothing && child->input != weft_guard.input)
        close(child->input);
    close(child->output[1]);
    close(child->errors[1]);
    close(child->socket[1]);
    weft_output_add(child->output[0], rank->number, STDOUT_FILENO);
    weft_output_add(child->errors[0], rank->number, STDERR_FILENO);
    fcntl(child->socket[0], F_SETFL, O_NONBLOCK);
    weft_server_attach(rank, child->socket[0]);
}

static int start_rank(const weft_place *place) {
    birth child = {.program = &weft_launch.programs[place->program]};
    weft_processors processors;
    if (!weft_agent.stands_in &&
        weft_place_prepare(place, job_size, weft_ranks.universe, &processors))
        child.processors = &processors;
    pid_t process = make_streams(&child, place->rank) ? give_birth(&child) : -1;
    if (process < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start rank %d: %m", place->rank);
    weft_rank *rank = &weft_ranks.items[weft_ranks.count++];
    *rank = (weft_rank){place->rank,
                        place->program,
                        process,
                        .running = true,
                        .is_proxy = weft_needs_proxy(),
                        .watch.descriptor = -1};
    keep_streams(&child, rank);
    return child.failure;
}

static int prepare_program(int program) {
    const weft_program *described = &weft_launch.programs[program];
    WEFT_TRY(weft_program_environment(described));
    if (weft_needs_proxy())
        weft_shims_prepare();
    if (weft_agent.stands_in)
        return WEFT_OK;
    WEFT_TRY(weft_check_reach(described->command.items[0], described->folder, true));
    weft_set_number("PMI_FD", nothing);
    weft_set_number("WEFT_CORES", host_cores);
    weft_set_number("WEFT_LAUNCHER", getpid());

    // These describe the job in which this mpiexec was itself started.
    unsetenv("WEFT_BOOT");
    unsetenv(WEFT_RANK_MARK);
    return WEFT_OK;
}

static int start_all(int count, const char *cursor) {
    unpack_job(&cursor);
    int needed = count * FILES_PER_RANK + SPARE_FILES;
    if ((rlim_t)needed > weft_users_file_limit.rlim_max)
        return weft_fail(WEFT_ERR_SYSTEM,
                         "%d ranks on one host need %d open files, but `ulimit -Hn` allows %d",
                         count, needed, (int)weft_users_file_limit.rlim_max);
    weft_ranks.items = WEFT_NEW(weft_rank, count);
    int prepared = -1;
    for (int i = 0; i < count; i++) {
        weft_place place = unpack_place(&cursor);
        if (place.program != prepared)
            WEFT_TRY(prepare_program(place.program));
        prepared = place.program;
        WEFT_TRY(weft_setup_check_folder(&weft_launch.programs[prepared]));
        WEFT_TRY(start_rank(&place));
    }
    return WEFT_OK;
}

void weft_ranks_start(const weft_tree_message *order) {
    if (!order->number)
        return;
    nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int failure = start_all(order->number, order->payload);
    weft_program_restore_environment();
    if (failure)
        weft_agent_fail(failure == WEFT_ERR_INPUT ? WEFT_STATUS_CANNOT_RUN : 1, "%s",
                        weft_error_text());
}

weft_rank *weft_ranks_find(int number) {
    for (int i = 0; i < weft_ranks.count; i++) {
        if (weft_ranks.items[i].number == number)
            return &weft_ranks.items[i];
    }
    return NULL;
}

void weft_ranks_report_exit(int rank, int status, int flags) {
    weft_output_drain(rank);
    weft_tree_up(
        (weft_tree_message){WEFT_REPORT_EXITED, .rank = rank, .number = status, .flags = flags});
}

static void report_exit(weft_rank *rank, int status) {
    rank->running = false;
    weft_server_serve(rank); // its last words may be an abort
    int flags =
        (rank->initialized ? WEFT_HAD_INITIALIZED : 0) | (rank->finalized ? WEFT_HAD_FINALIZED : 0);
    if (!rank->is_proxy)
        weft_ranks_report_exit(rank->number, status, flags);
    else if (status)
        weft_ranks_report_exit(rank->number, status, WEFT_OF_PROXY);
}

void weft_ranks_reaped(pid_t process, int status) {
    for (int i = 0; i < weft_ranks.count; i++) {
        weft_rank *rank = &weft_ranks.items[i];
        if (rank->running && rank->process == process)
            report_exit(rank, status);
    }
}

void weft_ranks_signal(int signal) {
    for (int i = 0; i < weft_ranks.count; i++) {
        const weft_rank *rank = &weft_ranks.items[i];
        bool has_left_group = !weft_signal_group(rank->process, signal) && rank->running;
        if (has_left_group)
            weft_signal_child(rank->process, signal);
    }
}

bool weft_ranks_have_processes(void) {
    for (int i = 0; i < weft_ranks.count; i++) {
        if (weft_has_child_in_group(weft_ranks.items[i].process))
            return true;
    }
    return false;
}
