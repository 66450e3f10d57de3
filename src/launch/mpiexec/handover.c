#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/local_socket.h"
#include "base/processors.h"
#include "base/setting.h"
#include "base/words.h"
#include "boot/spawn.h"
#include "control/command/server.h"
#include "launch/install.h"
#include "launch/mpiexec/job.h"
#include "launch/mpiexec/launch.h"

static char own_host[HOST_NAME_MAX + 1];
static weft_words rank_hosts; // the host of each rank; empty if the user names none
static weft_words command;    // for the next launcher

static int slurm_number(const char *variable) {
    return (int)strtol(weft_setting(variable, "0"), NULL, 10);
}

// A task that srun started beside others has its own host and no more.
static bool in_allocation(void) {
    return weft_setting("SLURM_JOB_ID", NULL) && slurm_number("SLURM_STEP_NUM_TASKS") <= 1;
}

// By name alone, since a resolver may hang or not know this host.
static bool is_here(const char *name) {
    size_t unqualified = strcspn(own_host, ".");
    return !strcasecmp(name, own_host) || !strcmp(name, "127.0.0.1") ||
           (strlen(name) == unqualified && !strncasecmp(name, own_host, unqualified));
}

int weft_deal_ranks(bool *elsewhere) {
    WEFT_TRY(weft_map_choose_hosts(&weft_run.map));
    WEFT_TRY(weft_map_place_ranks(&weft_run.map));
    bool names_hosts = false;
    for (int i = 0; i < weft_launch.program_count; i++)
        names_hosts |= weft_launch.programs[i].hosts.count > 0;
    gethostname(own_host, sizeof own_host - 1);
    *elsewhere = !names_hosts && in_allocation() && slurm_number("SLURM_JOB_NUM_NODES") > 1;
    for (int rank = 0; names_hosts && rank < weft_launch.size; rank++) {
        const weft_map_host *host = &weft_run.map.hosts.items[weft_run.map.places[rank].host];
        weft_words_add(&rank_hosts, host->name);
        *elsewhere |= !host->is_here;
    }
    return WEFT_OK;
}

// Lists each rank's host in a file that has no name to clean up, and that the next launcher
// inherits. With `in_runs`, neighbours on one host share a line, as HOST:COUNT.
static int write_hosts(bool in_runs, char **path) {
    int file = memfd_create("hosts", 0);
    for (int rank = 0, run; rank < rank_hosts.count; rank += run) {
        const char *host = rank_hosts.items[rank];
        for (run = 1; in_runs && rank + run < rank_hosts.count; run++) {
            if (strcmp(host, rank_hosts.items[rank + run]))
                break;
        }
        int written = in_runs ? dprintf(file, "%s:%d\n", host, run) : dprintf(file, "%s\n", host);
        if (written < 0)
            return weft_fail(WEFT_ERR_SYSTEM, "cannot list the hosts: %m");
    }
    *path = weft_format("/proc/self/fd/%d", file);
    return WEFT_OK;
}

#define ADD(...) weft_words_add(&command, weft_format(__VA_ARGS__))

// These leave the option out if it has no value.
static void add_text(const char *option, const char *value) {
    if (value) {
        weft_words_add(&command, option);
        weft_words_add(&command, value);
    }
}

static void add_number(const char *option, int value) {
    add_text(option, value ? weft_format("%d", value) : NULL);
}

static int begin_srun(void) {
    ADD("srun");
    ADD("--mpi=pmi2");
    ADD("--kill-on-bad-exit");
    ADD("--export=ALL");
    ADD("--overlap");
    add_number("--ntasks", weft_launch.size);
    add_text("--input",
             weft_launch.input_rank < 0 ? "none" : weft_format("%d", weft_launch.input_rank));
    if (weft_launch.size > slurm_number("SLURM_NTASKS") || weft_launch.ranks_per_host ||
        rank_hosts.count)
        ADD("--overcommit");
    if (weft_launch.label)
        ADD("--label");
    if (weft_launch.timeout)
        ADD("--time=0:%d", weft_launch.timeout);
    if (weft_launch.binding && !strcasecmp(weft_launch.binding, "none"))
        ADD("--cpu-bind=none");
    if (!rank_hosts.count) {
        add_number("--ntasks-per-node", weft_launch.ranks_per_host);
        return WEFT_OK;
    }

    // srun would take the allocation's own shape for a request, and find that it conflicts.
    char *path = NULL;
    WEFT_TRY(write_hosts(false, &path));
    setenv("SLURM_HOSTFILE", path, true);
    unsetenv("SLURM_NNODES");
    unsetenv("SLURM_JOB_NUM_NODES");
    unsetenv("SLURM_NTASKS_PER_NODE");
    ADD("--distribution=arbitrary");
    return WEFT_OK;
}

static int begin_hydra(void) {
    if (weft_launch.input_rank > 0)
        return weft_fail(WEFT_ERR_INPUT, "-stdin: across hosts, only rank 0 can read the input");
    if (weft_launch.input_rank < 0 && !freopen("/dev/null", "r", stdin))
        return weft_fail(WEFT_ERR_SYSTEM, "/dev/null: %m");
    char *path = NULL;
    if (rank_hosts.count)
        WEFT_TRY(write_hosts(true, &path));
    ADD("mpiexec.hydra");
    add_text("-f", path);
    add_number("-ppn", path ? 0 : weft_launch.ranks_per_host);
    add_text("-launcher", "rsh");
    add_text("-launcher-exec", weft_format("%s/libexec/weft/reach", weft_prefix()));
    if (weft_launch.label)
        ADD("-prepend-rank");
    add_text("-bind-to", weft_launch.binding);
    add_number("-usize", weft_launch.universe);
    add_number("-n", weft_launch.size);
    if (weft_launch.timeout)
        weft_set_number("MPIEXEC_TIMEOUT", weft_launch.timeout);
    return WEFT_OK;
}

// The copies get only what concerns a rank, so that they need none of the files that were read
// here.
static void add_program(const weft_program *program) {
    add_number("-n", program->ranks);
    for (int i = 0; i < program->settings.count; i++)
        add_text("-env", program->settings.items[i]);
    if (program->kept || weft_launch.kept)
        ADD("-envlist=%s", program->kept ?: weft_launch.kept);
    add_text("-wdir", program->folder);
    add_text("-path", program->path);
    ADD("--");
    for (int i = 0; i < program->command.count; i++)
        weft_words_add(&command, program->command.items[i]);
}

// Lets `weft ps` find a job that has no rank on this host. The next launcher inherits the socket.
static void advertise_job(const char *first_host) {
    int signpost = socket(AF_UNIX, SOCK_STREAM, 0);
    weft_local_address address =
        weft_local_name(WEFT_SIGNPOST_NAME, geteuid(), getpid(), signpost, first_host);
    weft_local_bind(signpost, &address);
}

int weft_hand_over(void) {
    if (rank_hosts.count && !is_here(rank_hosts.items[0]))
        advertise_job(rank_hosts.items[0]);
    bool slurm = in_allocation() && !weft_setting("WEFT_RSH", NULL);
    WEFT_TRY(slurm ? begin_srun() : begin_hydra());
    ADD("%s/bin/mpiexec", weft_prefix());
    ADD(WEFT_AS_RANK);
    for (int i = 0; i < weft_launch.settings.count; i++)
        add_text("-genv", weft_launch.settings.items[i]);
    for (int i = 0; i < weft_launch.program_count; i++) {
        if (i)
            ADD(WEFT_NEXT_PROGRAM);
        add_program(&weft_launch.programs[i]);
    }
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
    execvp(command.items[0], command.items);
    return weft_fail(WEFT_ERR_SYSTEM,
                     "other hosts are reached through %s, which cannot be run: %m%s",
                     command.items[0], slurm ? "" : "; install MPICH's launcher (Debian: mpich)");
}

int weft_become_rank(void) {
    int rank, index = 0;
    WEFT_TRY(weft_read_count("PMI_RANK", weft_setting("PMI_RANK", ""), 0, &rank));
    while (index + 1 < weft_launch.program_count && rank >= weft_launch.programs[index].ranks)
        rank -= weft_launch.programs[index++].ranks;
    WEFT_TRY(weft_program_environment(&weft_launch.programs[index]));
    weft_set_number("WEFT_PROGRAM", index);
    unsetenv("WEFT_LAUNCHER");
    unsetenv("WEFT_BOOT");
    return weft_program_execute(&weft_launch.programs[index]);
}
